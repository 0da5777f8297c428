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
    """The `cart` accessor, which fits a tree on its frame or runs one on it.

    Importing frametree adds it to pandas DataFrames, and to polars DataFrames and LazyFrames.

    Examples
    --------
    >>> import polars as pl
    >>> import frametree
    >>> homes = pl.DataFrame({"area": [30, 40, 90, 120], "rent": [500.0, 500.0, 900.0, 900.0]})
    >>> tree = homes.cart.fit("rent")
    >>> homes.cart.predict(tree).to_list()
    [500.0, 500.0, 900.0, 900.0]
    """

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
        """Fit a decision tree on this frame, as `frametree.fit(frame, target, ...)` does.

        The docstring of `frametree.fit` describes each option.

        Parameters
        ----------
        target : str or int
            The column to predict.
        features, exclude, calendar, category_guard, missing : optional
            Which columns the tree may split on, and how.
        task, criterion, label : optional
            What it should predict.
        weight, count, exposure : optional
            What a row stands for.
        event, entry : optional
            The columns of a survival tree.
        treatment, control, adjust : optional
            The arms of an effect tree, and what its effects allow for.
        leaf, max_terms, regressors, extrapolate, shrinkage : optional
            What a leaf holds.
        prune, max_depth, max_leaf_nodes : optional
            How large the tree may be. By default, cross-validation chooses.
        min_samples_leaf, min_samples_split, min_weight_fraction_leaf, min_gain : optional
            How small a leaf, a node that is split, or a gain may be.
        time, ids, groups, folds, seed : optional
            Which rows are held out together.
        class_weight, costs : optional
            What a mistake costs.
        monotone, first_split : optional
            What the tree must obey.
        memory_limit, client, storage_options, threads, progress : optional
            Where and how the fit runs.

        Returns
        -------
        Tree
            The fitted tree.

        See Also
        --------
        frametree.fit : Fit a tree on data in any form.

        Examples
        --------
        >>> import polars as pl
        >>> import frametree
        >>> homes = pl.DataFrame({"area": [30, 40, 90, 120], "rent": [500.0, 500.0, 900.0, 900.0]})
        >>> homes.cart.fit("rent", max_depth=1)
        <Regression tree for rent: 4 rows, 2 leaves, depth 1>
        """
        arguments = dict(locals())
        del arguments["self"]
        return fit(self._frame, **arguments)

    def predict(self, tree: Tree) -> Any:
        """Predict each row's target, as `tree.predict(frame)` does.

        Parameters
        ----------
        tree : Tree
            A tree from `fit` or `load`.

        Returns
        -------
        Series or LazyFrame
            A Series of the frame's library, or a LazyFrame with `prediction` added.

        See Also
        --------
        frametree.Tree.predict : Do the same for data in any form.

        Examples
        --------
        >>> import polars as pl
        >>> import frametree as ft
        >>> homes = pl.DataFrame({"area": [30, 40, 90, 120], "rent": [500.0, 500.0, 900.0, 900.0]})
        >>> tree = ft.fit(homes, "rent")
        >>> homes.cart.predict(tree).to_list()
        [500.0, 500.0, 900.0, 900.0]
        """
        return _checked(tree).predict(self._frame)

    def predict_proba(self, tree: Tree) -> Any:
        """Predict the probability of each class, as `tree.predict_proba(frame)` does.

        Parameters
        ----------
        tree : Tree
            A tree from `fit` or `load`.

        Returns
        -------
        DataFrame or LazyFrame
            A column for each class. A LazyFrame has them added to its own.

        See Also
        --------
        frametree.Tree.predict_proba : Do the same for data in any form.

        Examples
        --------
        >>> import polars as pl
        >>> import frametree as ft
        >>> customers = pl.DataFrame(
        ...     {"calls": range(8), "left": ["no", "no", "no", "no", "yes", "yes", "no", "yes"]}
        ... )
        >>> tree = ft.fit(customers, "left", max_depth=1, prune=None)
        >>> customers.cart.predict_proba(tree).row(-1, named=True)
        {'no': 0.25, 'yes': 0.75}
        """
        return _checked(tree).predict_proba(self._frame)

    def apply(self, tree: Tree) -> Any:
        """Find the leaf that each row reaches, as `tree.apply(frame)` does.

        Parameters
        ----------
        tree : Tree
            A tree from `fit` or `load`.

        Returns
        -------
        Series or LazyFrame
            A Series of the leaves' node numbers, or a LazyFrame with `leaf` added.

        See Also
        --------
        frametree.Tree.apply : Do the same for data in any form.

        Examples
        --------
        >>> import polars as pl
        >>> import frametree as ft
        >>> homes = pl.DataFrame({"area": [30, 40, 90, 120], "rent": [500.0, 500.0, 900.0, 900.0]})
        >>> tree = ft.fit(homes, "rent")
        >>> homes.cart.apply(tree).to_list()
        [1, 1, 2, 2]
        """
        return _checked(tree).apply(self._frame)

    def explain(self, tree: Tree) -> Any:
        """Give each row the exact rule of its leaf, as `tree.explain(frame)` does.

        Parameters
        ----------
        tree : Tree
            A tree from `fit` or `load`.

        Returns
        -------
        Series or LazyFrame
            A Series of rules, or a LazyFrame with `rule` added.

        See Also
        --------
        frametree.Tree.explain : Do the same for data in any form.

        Examples
        --------
        >>> import polars as pl
        >>> import frametree as ft
        >>> homes = pl.DataFrame({"area": [30, 40, 90, 120], "rent": [500.0, 500.0, 900.0, 900.0]})
        >>> tree = ft.fit(homes, "rent")
        >>> homes.cart.explain(tree)[-1]
        'area > 65'
        """
        return _checked(tree).explain(self._frame)

    def score(self, tree: Tree, metric: str | None = None) -> float:
        """Measure how well a tree predicts this frame, as `tree.score(frame, metric)` does.

        Parameters
        ----------
        tree : Tree
            A tree from `fit` or `load`.
        metric : str, optional
            A metric of `Tree.score`. By default it is R² for numbers, and accuracy for classes.

        Returns
        -------
        float
            The score.

        See Also
        --------
        frametree.Tree.score : Do the same for data in any form.

        Examples
        --------
        >>> import polars as pl
        >>> import frametree as ft
        >>> customers = pl.DataFrame(
        ...     {"calls": range(8), "left": ["no", "no", "no", "no", "yes", "yes", "no", "yes"]}
        ... )
        >>> tree = ft.fit(customers, "left", max_depth=1, prune=None)
        >>> customers.cart.score(tree)
        0.875
        """
        return _checked(tree).score(self._frame, metric)


def _checked(tree: object) -> Tree:
    if not isinstance(tree, Tree):
        raise FrametreeError(f"Expected a Tree from fit or load, not a {type(tree).__name__}.")
    return tree


class _Uncached:
    """A descriptor that makes a new accessor on each use.

    polars would cache the accessor on its frame, and that cycle would delay freeing the frame.
    """

    def __get__(self, frame: object, owner: type) -> "Cart | type[Cart]":
        return Cart if frame is None else Cart(frame)


def register() -> None:
    """Add `cart` to the frames of pandas and polars."""
    for frame_type in (pl.DataFrame, pl.LazyFrame):
        frame_type.cart = _Uncached()  # type: ignore[union-attr]
    with warnings.catch_warnings(action="ignore"):  # a reload registers again
        pd.api.extensions.register_dataframe_accessor("cart")(Cart)
