"""`frame.cart`, on pandas and polars frames."""

import warnings
from collections.abc import Mapping
from typing import Any, Literal

import pandas as pd
import polars as pl

from frametree.fitting import fit
from frametree.options import CriterionName, Name, Names, Task, explains_wrong_calls
from frametree.runtime.errors import FrametreeError
from frametree.tree import Tree


class Cart:
    """Fit a tree on this frame, or run one on it."""

    def __init__(self, frame: Any) -> None:
        self._frame = frame

    @explains_wrong_calls
    def fit(
        self,
        target: Name,
        *,
        features: Names | None = None,
        exclude: Names | None = None,
        weight: Name | None = None,
        exposure: Name | None = None,
        event: Name | None = None,
        entry: Name | None = None,
        treatment: Name | None = None,
        control: Any = None,
        adjust: Names | None = None,
        groups: Name | None = None,
        time: Name | None = "auto",
        ids: Names | None = "auto",
        count: Name | Literal[False] | None = None,
        calendar: bool | Literal["auto"] = "auto",
        task: Task | None = None,
        leaf: Literal["constant", "linear", "scorecard"] = "constant",
        max_terms: int | None = None,
        regressors: Names | None = None,
        extrapolate: bool = False,
        criterion: CriterionName | None = None,
        max_depth: int | None = None,
        max_leaf_nodes: int | None = None,
        min_samples_leaf: float | None = None,
        min_samples_split: int = 2,
        min_weight_fraction_leaf: float = 0.0,
        min_gain: float = 0.0,
        prune: Literal["cv", "1se", "pessimistic"] | None = "cv",
        folds: int | str = 5,
        shrinkage: float | Literal["auto", "cv"] = "auto",
        category_guard: bool = True,
        missing: Literal["learn", "surrogate"] = "learn",
        label: Any = None,
        class_weight: Literal["balanced"] | Mapping[Any, float] | None = None,
        costs: Mapping[tuple[Any, Any], float] | None = None,
        monotone: Mapping[Any, int] | None = None,
        first_split: Name | None = None,
        memory_limit: int | str | None = None,
        client: Any = None,
        storage_options: Mapping[str, Any] | None = None,
        seed: int = 0,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> Tree:
        """The same as `frametree.fit(frame, target, ...)`."""
        arguments = dict(locals())
        del arguments["self"]
        return fit(self._frame, **arguments)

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
