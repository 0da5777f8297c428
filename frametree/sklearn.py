"""scikit-learn estimators over `frametree.fit`. The fitted `Tree` is their `tree_`."""

import io
from collections.abc import Mapping
from typing import Any, Literal, Self

import numpy as np
import pandas as pd
import polars as pl

from frametree.fitting import fit
from frametree.options import DEFINITIONS, CriterionName, Name, Names, Options
from frametree.runtime.compiled import Array
from frametree.runtime.errors import FrametreeError, require
from frametree.runtime.forks import refuse_if_forked
from frametree.tree import Tree

require("sklearn", "sklearn")

from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin  # noqa: E402
from sklearn.utils import check_array, check_consistent_length  # noqa: E402
from sklearn.utils.class_weight import compute_class_weight  # noqa: E402
from sklearn.utils.multiclass import check_classification_targets  # noqa: E402
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data  # noqa: E402


class _CART(BaseEstimator):  # type: ignore[misc]
    """What the regressor and the classifier share: reading `X`, fitting and pickling."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """Plain data, which skops can store with no type to trust but the estimator's own."""
        state = dict(super().__getstate__())
        if "tree_" in state:
            self.tree_.save(saved := io.BytesIO())
            state["tree_"] = saved.getvalue()
        # skops refuses a dict whose keys are pairs, and reads the key False back as True.
        dicts = [name for name, value in self.get_params().items() if isinstance(value, dict)]
        state["_dict_options"] = {name: list(state.pop(name).items()) for name in dicts}
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A pickle from 0.1.0 holds the tree and the dicts themselves."""
        state = dict(state)
        state |= {name: dict(items) for name, items in state.pop("_dict_options", {}).items()}
        if isinstance(state.get("tree_"), bytes):
            state["tree_"] = Tree(state["tree_"])
        for name in DEFINITIONS.keys() & self._get_param_names():
            state.setdefault(name, getattr(Options, name))  # it may be newer than the pickle
        super().__setstate__(state)

    @property
    def feature_importances_(self) -> Array:
        check_is_fitted(self)
        shares = dict(self.tree_.importance().iter_rows())
        return np.array([shares.get(name, 0.0) for name in self._names])

    def apply(self, X: Any) -> Array:
        frame = self._frame(X, reset=False)
        return np.asarray(self.tree_.apply(frame))

    def _frame(self, X: Any, reset: bool) -> Any:
        """Frames keep their names and types. An array's columns are x0, x1 and so on."""
        refuse_if_forked()
        if not reset:
            check_is_fitted(self)
        is_frame = isinstance(X, pd.DataFrame | pl.DataFrame)
        if is_frame:  # before 1.9, scikit-learn reads the names of a pandas frame alone
            header = pd.DataFrame(columns=X.columns)
            validate_data(self, header, reset=reset, skip_check_array=True)
        else:
            X = validate_data(self, X, reset=reset, dtype="numeric", ensure_all_finite=False)
        if reset:
            self._names = (
                [*map(str, X.columns)] if is_frame else [f"x{i}" for i in range(X.shape[1])]
            )
        if isinstance(X, pl.DataFrame):
            return X.rename(dict(zip(X.columns, self._names, strict=True)))
        if is_frame:
            return X.set_axis(self._names, axis=1)
        return pl.DataFrame(X.astype(float) if X.dtype == bool else X, self._names, orient="row")

    def _grow(
        self, frame: Any, y: Any, values: Array, weights: Array | None, **options: Any
    ) -> None:
        target = self._unused_name(getattr(y, "name", None) or "target")
        added, weight = {target: values}, None
        if weights is not None:
            added[weight := self._unused_name(f"{target}_weight")] = weights
        check_consistent_length(frame, *added.values())
        # `classes_` has every spelling, and those of a categorical do not merge.
        declared = [target] if isinstance(values[0], str) else []
        if isinstance(frame, pl.DataFrame):
            new = [pl.Series(n, v.tolist() if v.dtype == object else v) for n, v in added.items()]
            frame = frame.hstack(new).cast(dict.fromkeys(declared, pl.Categorical))
        else:
            more = pd.DataFrame(added).astype(dict.fromkeys(declared, "category"))
            frame = pd.concat([frame.reset_index(drop=True), more], axis=1).set_axis(frame.index)
        self.tree_ = fit(frame, target, weight=weight, **self.get_params() | options)

    def _unused_name(self, wanted: object) -> str:
        name = str(wanted)
        while name in self._names:
            name += "_"
        return name


class CARTRegressor(RegressorMixin, _CART):  # type: ignore[misc]
    """A regression tree, or with `leaf="linear"` a model tree. The options are those of `fit`."""

    def __init__(
        self,
        *,
        time: Name | None = "auto",
        ids: Names | None = "auto",
        count: Name | Literal[False] | None = None,
        calendar: bool | Literal["auto"] = "auto",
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
        monotone: Mapping[Any, int] | None = None,
        first_split: Name | None = None,
        seed: int = 0,
        threads: int | None = None,
    ) -> None:
        self.time = time
        self.ids = ids
        self.count = count
        self.calendar = calendar
        self.leaf = leaf
        self.max_terms = max_terms
        self.regressors = regressors
        self.extrapolate = extrapolate
        self.criterion = criterion
        self.max_depth = max_depth
        self.max_leaf_nodes = max_leaf_nodes
        self.min_samples_leaf = min_samples_leaf
        self.min_samples_split = min_samples_split
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.min_gain = min_gain
        self.prune = prune
        self.folds = folds
        self.shrinkage = shrinkage
        self.category_guard = category_guard
        self.missing = missing
        self.monotone = monotone
        self.first_split = first_split
        self.seed = seed
        self.threads = threads

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        frame = self._frame(X, reset=True)
        weights = _weights(sample_weight, len(frame))
        self._grow(frame, y, _target(y, np.float64), weights, task="regression")
        return self

    def predict(self, X: Any) -> Array:
        frame = self._frame(X, reset=False)
        return np.array(self.tree_.predict(frame))


class CARTClassifier(ClassifierMixin, _CART):  # type: ignore[misc]
    """A classification tree. The options are those of `fit`."""

    def __init__(
        self,
        *,
        time: Name | None = "auto",
        ids: Names | None = "auto",
        count: Name | Literal[False] | None = None,
        calendar: bool | Literal["auto"] = "auto",
        leaf: Literal["constant", "linear", "scorecard"] = "constant",
        max_terms: int | None = None,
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
        seed: int = 0,
        threads: int | None = None,
    ) -> None:
        self.time = time
        self.ids = ids
        self.count = count
        self.calendar = calendar
        self.leaf = leaf
        self.max_terms = max_terms
        self.criterion = criterion
        self.max_depth = max_depth
        self.max_leaf_nodes = max_leaf_nodes
        self.min_samples_leaf = min_samples_leaf
        self.min_samples_split = min_samples_split
        self.min_weight_fraction_leaf = min_weight_fraction_leaf
        self.min_gain = min_gain
        self.prune = prune
        self.folds = folds
        self.shrinkage = shrinkage
        self.category_guard = category_guard
        self.missing = missing
        self.label = label
        self.class_weight = class_weight
        self.costs = costs
        self.monotone = monotone
        self.first_split = first_split
        self.seed = seed
        self.threads = threads

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        frame, labels = self._frame(X, reset=True), _target(y, None)
        check_classification_targets(labels)
        self.classes_ = np.unique(labels)
        weights = _weights(sample_weight, len(labels))
        check_consistent_length(labels, weights)
        present = np.unique(labels if weights is None else labels[weights > 0]).tolist()
        self._grow(
            frame, y, labels, weights, task="classification", **self._options_for(labels, present)
        )
        return self

    def _options_for(self, labels: Array, present: list[Any]) -> dict[str, Any]:
        """A fold or a bootstrap sample may lack a class that the options name."""
        options: dict[str, Any] = {"label": None} if len(present) < 2 else {}
        if isinstance(self.class_weight, dict):
            # Called for its check: it refuses a stray name only beside a class that has no weight.
            compute_class_weight(self.class_weight, classes=self.classes_, y=labels)
            options["class_weight"] = {k: w for k, w in self.class_weight.items() if k in present}
        if isinstance(self.costs, dict):
            options["costs"] = {
                pair: cost
                for pair, cost in self.costs.items()
                if not isinstance(pair, tuple) or all(label in present for label in pair)
            }
        return options

    def predict(self, X: Any) -> Array:
        frame = self._frame(X, reset=False)
        return np.array(self.tree_.predict(frame)).astype(self.classes_.dtype)

    def predict_proba(self, X: Any) -> Array:
        frame = self._frame(X, reset=False)
        # The tree lacks any class whose rows all had weight 0.
        shares = np.zeros((len(frame), len(self.classes_)))
        known = np.searchsorted(self.classes_, np.array(self.tree_.classes, self.classes_.dtype))
        shares[:, known] = self.tree_.predict_proba(frame).to_numpy()
        return shares


def _weights(given: Any, rows: int) -> Array | None:
    if given is None:
        return None
    each = np.full(rows, given) if np.isscalar(given) else given
    weights: Array = check_array(each, ensure_2d=False, input_name="sample_weight")
    if weights.ndim > 1 or not weights.any():
        raise FrametreeError("sample_weight must give each row one weight, not all zero.")
    return weights


def _target(y: Any, dtype: Any) -> Array:
    if y is None:
        raise FrametreeError("fit requires y to be passed, but the target y is None.")
    return np.asarray(
        check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=dtype, input_name="y")
    )
