"""`frame.cart`, on pandas and polars frames."""

import warnings
from typing import Any

import pandas as pd
import polars as pl

from frametree.fitting import fit
from frametree.options import Options, takes_options
from frametree.runtime.errors import FrametreeError
from frametree.tree import Tree


class Cart:
    """Fit a tree on this frame, or run one on it."""

    def __init__(self, frame: Any) -> None:
        self._frame = frame

    @takes_options
    def fit(self, options: Options) -> Tree:
        """The same as `frametree.fit(frame, target, ...)`."""
        return fit(self._frame, **vars(options))

    def predict(self, tree: Tree) -> Any:
        """The same as `tree.predict(frame)`."""
        return _checked(tree).predict(self._frame)

    def predict_proba(self, tree: Tree) -> Any:
        """The same as `tree.predict_proba(frame)`."""
        return _checked(tree).predict_proba(self._frame)

    def apply(self, tree: Tree) -> Any:
        """The same as `tree.apply(frame)`."""
        return _checked(tree).apply(self._frame)

    def explain(self, tree: Tree) -> Any:
        """The same as `tree.explain(frame)`."""
        return _checked(tree).explain(self._frame)

    def score(self, tree: Tree, metric: str | None = None) -> float:
        """The same as `tree.score(frame, metric)`."""
        return _checked(tree).score(self._frame, metric)


def _checked(tree: object) -> Tree:
    if not isinstance(tree, Tree):
        raise FrametreeError(f"Expected a Tree from fit or load, not a {type(tree).__name__}.")
    return tree


class _Uncached:
    """polars would cache the accessor on its frame, and the cycle would delay freeing it."""

    def __get__(self, frame: object, owner: type) -> "Cart | type[Cart]":
        return Cart if frame is None else Cart(frame)


def register() -> None:
    for frame_type in (pl.DataFrame, pl.LazyFrame):
        frame_type.cart = _Uncached()  # type: ignore[union-attr]
    with warnings.catch_warnings(action="ignore"):  # a reload registers again
        pd.api.extensions.register_dataframe_accessor("cart")(Cart)
