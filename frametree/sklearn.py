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

_MOST_REPEATS = 10  # a larger whole weight is likelier to be a survey's


class _CART(BaseEstimator):  # type: ignore[misc]
    """What the regressor and the classifier share: reading `X`, fitting and pickling."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        """Return plain data, which skops can store with no type to trust but the estimator's."""
        state = dict(super().__getstate__())
        if "tree_" in state:
            saved = io.BytesIO()
            self.tree_.save(saved)
            state["tree_"] = saved.getvalue()
        # skops refuses a dict whose keys are pairs, and reads the key False back as True.
        dicts = [name for name, value in self.get_params().items() if isinstance(value, dict)]
        state["_dict_options"] = {name: list(state.pop(name).items()) for name in dicts}
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Restore the state. A pickle from 0.1.0 holds the tree and the dicts themselves."""
        state = dict(state)
        state |= {name: dict(items) for name, items in state.pop("_dict_options", {}).items()}
        if isinstance(state.get("tree_"), bytes):
            state["tree_"] = Tree(state["tree_"])
        for name in DEFINITIONS.keys() & self._get_param_names():
            state.setdefault(name, getattr(Options, name))  # it may be newer than the pickle
        super().__setstate__(state)

    @property
    def feature_importances_(self) -> Array:
        """Each column's share of the total gain, as `Tree.importance` gives it.

        Returns
        -------
        ndarray of shape (n_features,)
            The shares, in the order of the columns of `X`.

        Examples
        --------
        >>> from frametree.sklearn import CARTRegressor
        >>> model = CARTRegressor().fit([[30], [40], [90], [120]], [500, 500, 900, 900])
        >>> model.feature_importances_.tolist()
        [1.0]
        """
        check_is_fitted(self)
        shares = dict(self.tree_.importance().iter_rows())
        return np.array([shares.get(name, 0.0) for name in self._names])

    def apply(self, X: Any) -> Array:
        """Find the leaf that each row reaches.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            Rows with the columns that `fit` had.

        Returns
        -------
        ndarray of shape (n_samples,)
            Each leaf's `node` in `tree_.nodes`.

        Examples
        --------
        >>> from frametree.sklearn import CARTRegressor
        >>> model = CARTRegressor().fit([[30], [40], [90], [120]], [500, 500, 900, 900])
        >>> model.apply([[35], [100]]).tolist()
        [1, 2]
        """
        frame = self._frame(X, reset=False)
        return np.asarray(self.tree_.apply(frame))

    def _frame(self, X: Any, reset: bool) -> Any:
        """Check `X` and return it as a frame. `reset` records its columns, as a fit must.

        A frame keeps its names and types. An array's columns are x0, x1 and so on.
        """
        refuse_if_forked()
        if not reset:
            check_is_fitted(self)
        is_frame = isinstance(X, pd.DataFrame | pl.DataFrame)
        if is_frame:  # before 1.9, scikit-learn reads the names of a pandas frame alone
            header = pd.DataFrame(columns=X.columns)
            validate_data(self, header, reset=reset, skip_check_array=True)
        else:
            X = validate_data(self, X, reset=reset, dtype="numeric", ensure_all_finite=False)
        if reset and is_frame:
            self._names = [str(name) for name in X.columns]
        elif reset:
            self._names = [f"x{index}" for index in range(X.shape[1])]
        if isinstance(X, pl.DataFrame):
            return X.rename(dict(zip(X.columns, self._names, strict=True)))
        if is_frame:
            return X.set_axis(self._names, axis=1)
        return pl.DataFrame(X.astype(float) if X.dtype == bool else X, self._names, orient="row")

    def _grow(
        self, frame: Any, y: Any, values: Array, weights: Array | None, **options: Any
    ) -> None:
        """Add the target's `values` and any weights to the frame, and fit `tree_` on it."""
        target = self._unused_name(getattr(y, "name", None) or "target")
        added = {target: values}
        weight = None
        if weights is not None:
            weight = self._unused_name(f"{target}_weight")
            added[weight] = weights
        check_consistent_length(frame, *added.values())
        # `classes_` has every spelling, and those of a categorical do not merge.
        categorical = [target] if isinstance(values[0], str) else []
        if isinstance(frame, pl.DataFrame):
            series = [
                pl.Series(name, array.tolist() if array.dtype == object else array)
                for name, array in added.items()
            ]
            frame = frame.hstack(series).cast(dict.fromkeys(categorical, pl.Categorical))
        else:
            columns = pd.DataFrame(added).astype(dict.fromkeys(categorical, "category"))
            frame = pd.concat([frame.reset_index(drop=True), columns], axis=1).set_axis(frame.index)
        options["count" if self._takes_as_counts(weights) else "weight"] = weight
        self.tree_ = fit(frame, target, **self.get_params() | options)

    def _takes_as_counts(self, weights: Array | None) -> bool:
        """Tell whether the weights mean repeated rows, as those of bagging do.

        A scorecard's terms depend on how many rows there are. Folds would part a row's copies.
        """
        if weights is None or self.leaf != "scorecard" or self.prune is not None:
            return False
        return bool(np.isin(weights, range(_MOST_REPEATS + 1)).all())

    def _unused_name(self, wanted: object) -> str:
        """Return the wanted name, with underscores added until no feature has it."""
        name = str(wanted)
        while name in self._names:
            name += "_"
        return name


class CARTRegressor(RegressorMixin, _CART):  # type: ignore[misc]
    """A regression tree, a model tree or a scorecard, as a scikit-learn estimator.

    It takes the options of `frametree.fit` that suit a pipeline, with the same meanings and
    defaults. An option that names a column names one of `X`. It needs the `sklearn` extra. See
    docs/using.md#in-scikit-learn.

    Parameters
    ----------
    calendar, category_guard, missing : optional
        Which splits are tried.
    criterion : {"squared_error", "absolute_error", "poisson"}, optional
        The error that each split lowers. By default it is "squared_error".
    count : name or False, optional
        A column of how many identical rows each stands for.
    leaf, max_terms, regressors, extrapolate, shrinkage : optional
        What a leaf holds.
    prune, max_depth, max_leaf_nodes : optional
        How large the tree may be. By default, cross-validation chooses.
    min_samples_leaf, min_samples_split, min_weight_fraction_leaf, min_gain : optional
        How small a leaf, a node that is split, or a gain may be.
    time, ids, folds, seed : optional
        Which rows the tree's own cross-validation holds out together.
    monotone, first_split : optional
        What the tree must obey.
    threads : int, optional
        The number of threads.

    Attributes
    ----------
    tree_ : frametree.Tree
        The fitted tree, to print, explain or export.
    feature_importances_ : ndarray of shape (n_features,)
        Each column's share of the total gain.
    n_features_in_ : int
        The number of columns in `X`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names. It is set only if `X` was a frame whose names are all text.

    See Also
    --------
    frametree.fit : Fit a tree on a table. Its docstring describes each option.

    Examples
    --------
    >>> from frametree.sklearn import CARTRegressor
    >>> model = CARTRegressor().fit([[30], [40], [90], [120]], [500, 500, 900, 900])
    >>> model.predict([[35], [100]]).tolist()
    [500.0, 900.0]
    >>> model.tree_
    <Regression tree for target: 4 rows, 2 leaves, depth 1>
    """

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
        """Fit the tree.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            A pandas or polars frame, which may hold text, dates and missing values, or an array of
            numbers. An array's columns are named `x0`, `x1` and so on.
        y : array-like of shape (n_samples,)
            The numbers to predict.
        sample_weight : float or array-like of shape (n_samples,), optional
            The rows' weights, which are the `weight` of `frametree.fit`.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> from frametree.sklearn import CARTRegressor
        >>> model = CARTRegressor().fit([[30], [40], [90], [120]], [500, 500, 900, 900])
        >>> model.tree_.n_leaves
        2
        """
        frame = self._frame(X, reset=True)
        weights = _weights(sample_weight, len(frame))
        self._grow(frame, y, _target(y, np.float64), weights, task="regression")
        return self

    def predict(self, X: Any) -> Array:
        """Predict each row's target.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            Rows with the columns that `fit` had.

        Returns
        -------
        ndarray of shape (n_samples,)
            The predictions.

        Examples
        --------
        >>> from frametree.sklearn import CARTRegressor
        >>> model = CARTRegressor().fit([[30], [40], [90], [120]], [500, 500, 900, 900])
        >>> model.predict([[35], [100]]).tolist()
        [500.0, 900.0]
        """
        frame = self._frame(X, reset=False)
        return np.array(self.tree_.predict(frame))


class CARTClassifier(ClassifierMixin, _CART):  # type: ignore[misc]
    """A classification tree or a scorecard, as a scikit-learn estimator.

    It takes the options of `frametree.fit` that suit a pipeline, with the same meanings and
    defaults. An option that names a column names one of `X`. It needs the `sklearn` extra. See
    docs/using.md#in-scikit-learn.

    Parameters
    ----------
    calendar, category_guard, missing : optional
        Which splits are tried.
    criterion : {"gini", "entropy"}, optional
        The error that each split lowers. In a default fit it is "entropy".
    label : value, optional
        The focus class.
    count : name or False, optional
        A column of how many identical rows each stands for.
    leaf, max_terms, shrinkage : optional
        What a leaf holds.
    prune, max_depth, max_leaf_nodes : optional
        How large the tree may be. By default, cross-validation chooses.
    min_samples_leaf, min_samples_split, min_weight_fraction_leaf, min_gain : optional
        How small a leaf, a node that is split, or a gain may be.
    time, ids, folds, seed : optional
        Which rows the tree's own cross-validation holds out together.
    class_weight, costs : optional
        What a mistake costs. A fold or a bootstrap sample may lack a class. Unlike `frametree.fit`,
        the estimator then ignores its `costs`, and its `class_weight` if every class that is there
        has one.
    monotone, first_split : optional
        What the tree must obey.
    threads : int, optional
        The number of threads.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels in sorted order.
    tree_ : frametree.Tree
        The fitted tree, to print, explain or export.
    feature_importances_ : ndarray of shape (n_features,)
        Each column's share of the total gain.
    n_features_in_ : int
        The number of columns in `X`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names. It is set only if `X` was a frame whose names are all text.

    See Also
    --------
    frametree.fit : Fit a tree on a table. Its docstring describes each option.

    Examples
    --------
    >>> from frametree.sklearn import CARTClassifier
    >>> model = CARTClassifier(prune=None).fit([[0], [1], [5], [6]], ["no", "no", "yes", "yes"])
    >>> model.predict([[1], [7]]).tolist()
    ['no', 'yes']
    >>> model.tree_
    <Classification tree for target: 4 rows, 2 leaves, depth 1>
    """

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
        """Fit the tree.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            A pandas or polars frame, which may hold text, dates and missing values, or an array of
            numbers. An array's columns are named `x0`, `x1` and so on.
        y : array-like of shape (n_samples,)
            The labels. As scikit-learn requires, each spelling is a class of its own.
        sample_weight : float or array-like of shape (n_samples,), optional
            The rows' weights, which are the `weight` of `frametree.fit`.

        Returns
        -------
        self
            The fitted estimator.

        Examples
        --------
        >>> from frametree.sklearn import CARTClassifier
        >>> model = CARTClassifier(prune=None).fit([[0], [1], [5], [6]], ["no", "no", "yes", "yes"])
        >>> model.classes_.tolist()
        ['no', 'yes']
        """
        frame = self._frame(X, reset=True)
        labels = _target(y, None)
        check_classification_targets(labels)
        self.classes_ = np.unique(labels)
        weights = _weights(sample_weight, len(labels))
        check_consistent_length(labels, weights)
        present = np.unique(labels if weights is None else labels[weights > 0]).tolist()
        if self.leaf == "scorecard" and len(present) > 2:
            raise FrametreeError(
                'Only binary classification is supported. leaf="scorecard" takes two classes, '
                f"and the target has {len(present)}."
            )
        self._grow(
            frame, y, labels, weights, task="classification", **self._options_for(labels, present)
        )
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = self.leaf != "scorecard"
        return tags

    def _options_for(self, labels: Array, present: list[Any]) -> dict[str, Any]:
        """Return the options that name classes, less the classes that are not `present`.

        A fold or a bootstrap sample may lack a class, and `fit` would refuse its name.
        """
        options: dict[str, Any] = {"label": None} if len(present) < 2 else {}
        if isinstance(self.class_weight, dict):
            # Called for its check: it refuses a stray name only beside a class that has no weight.
            compute_class_weight(self.class_weight, classes=self.classes_, y=labels)
            options["class_weight"] = {
                label: weight for label, weight in self.class_weight.items() if label in present
            }
        if isinstance(self.costs, dict):
            options["costs"] = {
                pair: cost
                for pair, cost in self.costs.items()
                if not isinstance(pair, tuple) or all(label in present for label in pair)
            }
        return options

    def predict(self, X: Any) -> Array:
        """Predict each row's class.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            Rows with the columns that `fit` had.

        Returns
        -------
        ndarray of shape (n_samples,)
            The labels, each of which is among `classes_`.

        Examples
        --------
        >>> from frametree.sklearn import CARTClassifier
        >>> model = CARTClassifier(prune=None).fit([[0], [1], [5], [6]], ["no", "no", "yes", "yes"])
        >>> model.predict([[1], [7]]).tolist()
        ['no', 'yes']
        """
        frame = self._frame(X, reset=False)
        return np.array(self.tree_.predict(frame)).astype(self.classes_.dtype)

    def predict_proba(self, X: Any) -> Array:
        """Predict the probability of each class, for each row.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            Rows with the columns that `fit` had.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The probabilities, in the order of `classes_`.

        Examples
        --------
        >>> from frametree.sklearn import CARTClassifier
        >>> model = CARTClassifier(prune=None).fit([[0], [1], [5], [6]], ["no", "no", "yes", "yes"])
        >>> model.predict_proba([[1], [7]]).tolist()
        [[1.0, 0.0], [0.0, 1.0]]
        """
        frame = self._frame(X, reset=False)
        # The tree lacks any class whose rows all had weight 0.
        shares = np.zeros((len(frame), len(self.classes_)))
        known = np.searchsorted(self.classes_, np.array(self.tree_.classes, self.classes_.dtype))
        shares[:, known] = self.tree_.predict_proba(frame).to_numpy()
        return shares


def _weights(sample_weight: Any, rows: int) -> Array | None:
    """Check `sample_weight`, which may be one number for all rows, and return it as an array."""
    if sample_weight is None:
        return None
    if np.isscalar(sample_weight):
        sample_weight = np.full(rows, sample_weight)
    weights: Array = check_array(sample_weight, ensure_2d=False, input_name="sample_weight")
    if weights.ndim > 1 or not weights.any():
        raise FrametreeError("sample_weight must give each row one weight, not all zero.")
    return weights


def _target(y: Any, dtype: Any) -> Array:
    """Check `y` as scikit-learn does, and return it as a flat array."""
    if y is None:
        raise FrametreeError("fit requires y to be passed, but the target y is None.")
    return np.asarray(
        check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=dtype, input_name="y")
    )
