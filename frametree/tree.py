"""The public `Tree`, and `load`.

`Tree` only delegates. Most of this file is its manual, which editors, `help` and the site's
reference all show. The overloads tell a type checker which kind of frame each kind of data gets.
"""

from collections.abc import Sequence
from functools import partial
from typing import IO, TYPE_CHECKING, Any, Literal, Never, get_args, overload

import pandas as pd
import polars as pl
import pyarrow as pa

from frametree.edit import (
    adjusted_rows,
    editing,
    fit_options,
    growing,
    node_rows,
    pruning,
    stability,
)
from frametree.edit.given_test import Cut
from frametree.explain import (
    bands,
    changes,
    comparison,
    drift,
    findings,
    html,
    importance,
    outline,
    rules,
    segments,
    shap,
    terms,
    validation,
)
from frametree.explain.plain import branch_text, plain_rules
from frametree.explain.plots.fit import plot_fit
from frametree.explain.plots.reports import plot_calibration, plot_changes, plot_gains
from frametree.explain.plots.split import plot_split
from frametree.explain.plots.summaries import plot_importance, plot_pruning
from frametree.explain.plots.survival import plot_survival
from frametree.explain.plots.terms import plot_terms
from frametree.explain.plots.tree import plot_tree
from frametree.explain.ranked_rows import grouping_columns
from frametree.explain.report import Report
from frametree.explain.watch.new_rows import of_new_rows
from frametree.export import one_row, python, sql
from frametree.export import polars as expression
from frametree.export.dialects import DialectName
from frametree.model import compare, frames, labelled, predict, storage
from frametree.model.contributions import Contributions
from frametree.model.intervals import Intervals
from frametree.model.model import Model
from frametree.model.outputs import OutputName, Request, output_of
from frametree.model.survival import SurvivalShares
from frametree.options import DEFINITIONS, CriterionName, Name, Names, Task
from frametree.options.checks import check_choice, check_count, check_name_or_none
from frametree.runtime import wording
from frametree.runtime.errors import FrametreeError, require
from frametree.runtime.forks import refuse_if_forked
from frametree.sources.inputs import Data, located
from frametree.sources.locations import PathLike, StorageOptions

if TYPE_CHECKING:
    from frametree.notebook.widget import Explorer

PlotKind = Literal[
    "tree",
    "pruning",
    "importance",
    "fit",
    "gains",
    "calibration",
    "changes",
    "split",
    "terms",
    "survival",
]
# The data for which an answer is a LazyFrame.
LazyData = pl.LazyFrame | PathLike | Sequence[PathLike]
_PRINTED_LEAVES = 100
_DRAWN_LEAVES = 24


class _AsFitted:
    """The default of an option of `grow`, which cannot be None because None lifts a limit."""

    def __repr__(self) -> str:
        return "AS_FITTED"


AS_FITTED: Any = _AsFitted()


class Tree:
    """A fitted decision tree. Get one from `fit` or `load`, and not from this constructor.

    A tree is immutable, so each pruning or edit returns a new one. It can be pickled. Two trees are
    `==` when their splits and options are the same, and their values equal to rounding. `print`
    shows an outline of up to 100 leaves, and a notebook shows a picture.

    Its members, by task:

    - Inspect: `describe`, `nodes`, `n_leaves`, `depth`, `task`, `target`, `features`, `inputs`,
      `classes`, `options`, `validation`.
    - Predict and score: `predict`, `predict_proba`, `apply`, `interval`, `survival`, `score`,
      `bands`, `compare`.
    - Explain: `rules`, `segments`, `changes`, `explain`, `importance`, `shap`, `terms`,
      `contributions`.
    - Show: `to_text`, `to_html`, `plot`, `explore`.
    - Prune and edit: `prune`, `pruning_path`, `rows`, `competitors`, `split`, `grow`, `refit`.
    - Monitor: `check`, `drift`, `stability`.
    - Export and save: `expr`, `where`, `to_sql`, `to_python`, `save`, `to_arrow`, `from_arrow`.

    Examples
    --------
    >>> import polars as pl
    >>> import frametree as ft
    >>> homes = pl.DataFrame({"area": [30, 40, 90, 120], "rent": [500.0, 500.0, 900.0, 900.0]})
    >>> tree = ft.fit(homes, "rent")
    >>> tree
    <Regression tree for rent: 4 rows, 2 leaves, depth 1>
    >>> tree == ft.fit(homes.reverse(), "rent")
    True
    """

    __slots__ = ("_held",)

    def __init__(self, model: Model | pa.Table | bytes) -> None:
        self._held = model

    @property
    def _model(self) -> Model:
        # A pickle is opened on first use: an error while unpickling would hang a process pool.
        refuse_if_forked()
        if isinstance(self._held, bytes):
            self._held = storage.load(self._held, None)
        elif not isinstance(self._held, Model):
            self._held = storage.from_arrow(self._held)
        return self._held

    # Inspect

    def describe(self) -> str:
        """Say how the tree was fitted, how each column was read, and what was dropped or skipped.

        Returns
        -------
        str
            The report. Where the fit chose for itself, it names the option that reverses the
            choice.

        Examples
        --------
        >>> import polars as pl
        >>> import frametree as ft
        >>> homes = pl.DataFrame({"area": [30, 40, 90, 120], "rent": [500.0, 500.0, 900.0, 900.0]})
        >>> tree = ft.fit(homes, "rent")
        >>> print(*tree.describe().splitlines()[-2:], sep="\\n")
        column  read as  missing  splits
        area    number         0       1
        """
        return outline.describe(self._model)

    @property
    def nodes(self) -> pl.DataFrame:
        """The node table, which is also what `save` writes.

        Returns
        -------
        polars.DataFrame
            A row for each node, in preorder, with the root at 0. See docs/node-table.md#columns.

        Examples
        --------
        >>> import polars as pl
        >>> import frametree as ft
        >>> homes = pl.DataFrame({"area": [30, 40, 90, 120], "rent": [500.0, 500.0, 900.0, 900.0]})
        >>> tree = ft.fit(homes, "rent")
        >>> tree.nodes.select("node", "feature", "threshold", "rows", "value").rows()
        [(0, 'area', 65.0, 4, 700.0), (1, None, None, 2, 500.0), (2, None, None, 2, 900.0)]
        """
        return storage.node_table(self._model)

    @property
    def n_leaves(self) -> int:
        """The number of leaves.

        Returns
        -------
        int
            1 for a tree with no split.

        Examples
        --------
        >>> import polars as pl
        >>> import frametree as ft
        >>> homes = pl.DataFrame({"area": [30, 40, 90, 120], "rent": [500.0, 500.0, 900.0, 900.0]})
        >>> tree = ft.fit(homes, "rent")
        >>> tree.n_leaves
        2
        """
        return self._model.n_leaves

    @property
    def depth(self) -> int:
        """The number of splits on the longest path from the root to a leaf.

        Returns
        -------
        int
            0 for a tree with no split.

        Examples
        --------
        >>> import polars as pl
        >>> import frametree as ft
        >>> homes = pl.DataFrame({"area": [30, 40, 90, 120], "rent": [500.0, 500.0, 900.0, 900.0]})
        >>> tree = ft.fit(homes, "rent")
        >>> tree.depth
        1
        """
        return int(self._model.shape.depth.max())

    @property
    def task(self) -> Task:
        """Whether the tree predicts numbers or classes.

        Returns
        -------
        {"regression", "classification"}
            Survival trees and effect trees are "regression".

        Examples
        --------
        >>> import polars as pl
        >>> import frametree as ft
        >>> homes = pl.DataFrame({"area": [30, 40, 90, 120], "rent": [500.0, 500.0, 900.0, 900.0]})
        >>> tree = ft.fit(homes, "rent")
        >>> tree.task
        'regression'
        """
        return self._model.header.task

    @property
    def target(self) -> str:
        """The name of the column that the tree predicts.

        Returns
        -------
        str
            The name, as text even if a pandas frame had it as an integer.

        Examples
        --------
        >>> import polars as pl
        >>> import frametree as ft
        >>> homes = pl.DataFrame({"area": [30, 40, 90, 120], "rent": [500.0, 500.0, 900.0, 900.0]})
        >>> tree = ft.fit(homes, "rent")
        >>> tree.target
        'rent'
        """
        return self._model.header.target.name

    @property
    def features(self) -> list[str]:
        """The columns that the fit could split on, whether or not it did.

        Returns
        -------
        list of str
            Their names. The edits need them all, whereas prediction needs only `inputs`.

        Examples
        --------
        >>> import polars as pl
        >>> import frametree as ft
        >>> homes = pl.DataFrame(
        ...     {"area": [30, 40, 90, 120], "rooms": [1, 2, 2, 2], "rent": [5.0, 5.0, 11.0, 11.0]}
        ... )
        >>> tree = ft.fit(homes, "rent", prune=None)
        >>> tree.features
        ['area', 'rooms']
        """
        return list(self._model.header.features)

    @property
    def inputs(self) -> list[str]:
        """The columns that prediction needs.

        Returns
        -------
        list of str
            The names of the columns in the tree's splits, surrogates and equations.

        Examples
        --------
        >>> import polars as pl
        >>> import frametree as ft
        >>> homes = pl.DataFrame(
        ...     {"area": [30, 40, 90, 120], "rooms": [1, 2, 2, 2], "rent": [5.0, 5.0, 11.0, 11.0]}
        ... )
        >>> tree = ft.fit(homes, "rent", prune=None)
        >>> tree.inputs
        ['area']
        """
        return [column.source for column in self._model.inputs()]

    @property
    def classes(self) -> list[Any] | None:
        """The labels of the classes.

        Returns
        -------
        list or None
            The labels in sorted order, which is that of `predict_proba`. It is None for regression.

        Examples
        --------
        >>> import polars as pl
        >>> import frametree as ft
        >>> customers = pl.DataFrame(
        ...     {"calls": range(8), "left": ["no", "no", "no", "no", "yes", "yes", "no", "yes"]}
        ... )
        >>> tree = ft.fit(customers, "left", max_depth=1, prune=None)
        >>> tree.classes
        ['no', 'yes']
        """
        return self._model.target_type.labels.to_list() or None

    @property
    def options(self) -> dict[str, Any]:
        """The target and the options of the fit.

        Returns
        -------
        dict
            `ft.fit(data, **tree.options)` repeats the fit, but no later pruning or edit.

        Examples
        --------
        >>> import polars as pl
        >>> import frametree as ft
        >>> homes = pl.DataFrame({"area": [30, 40, 90, 120], "rent": [500.0, 500.0, 900.0, 900.0]})
        >>> tree = ft.fit(homes, "rent")
        >>> tree.options["criterion"]
        'squared_error'
        >>> ft.fit(homes, **tree.options) == tree
        True
        """
        return fit_options.options_of(self._model)

    @property
    def validation(self) -> pl.DataFrame:
        """The cross-validated skill, for each kind of new rows that the fit was tested on.

        The fit is tuned for what is certain, such as a date or a customer's id. It cannot know
        whether new rows will bring other countries or later years, so it scores its chosen settings
        on those too. See docs/honesty.md#which-new-rows.

        Returns
        -------
        polars.DataFrame
            A row for each kind of folds. It is empty if the tree has no cross-validated score.

            - `kind`: `"random"` rows; `"later"`, for consecutive periods of `column`; `"ahead"`,
              for its last periods, predicted from the first alone; `"new"`, for whole values of
              `column`; or `"order"`, for consecutive blocks of the table.
            - `column`: the column that the folds follow. The parts of a date are joined by `+`.
            - `skill`: the share of a constant's held-out squared error that the tree removes; for
              counts and survival, of its deviance.
            - `low`, `high`: its 95% interval, which counts whole units, and not rows. For periods
              and blocks it is for the skill in one more of them.
            - `tuned`: whether these folds chose the tree.

            A tree that was pruned after the fit, or saved by 0.3.0 or before, has one row at most,
            and no interval.

        See Also
        --------
        score : Judge the tree on rows that you held out.
        pruning_path : Give the cross-validated loss of every subtree.

        Examples
        --------
        >>> import polars as pl
        >>> import frametree as ft
        >>> shop = pl.Series([row % 40 for row in range(400)])
        >>> sales = pl.DataFrame({"shop": "s" + shop.cast(pl.String), "sold": shop * 7 % 40.0})
        >>> tree = ft.fit(sales, "sold")
        >>> tree.validation.select("kind", "column", pl.col("skill") > 0.5, "tuned").rows()
        [('random', None, True, True), ('new', 'shop', False, False)]
        """
        return validation.validation(self._model)

    # Predict and score

    @overload
    def predict(
        self, data: pl.DataFrame, *, storage_options: StorageOptions = None
    ) -> pl.Series: ...
    @overload
    def predict(
        self, data: LazyData, *, storage_options: StorageOptions = None
    ) -> pl.LazyFrame: ...
    @overload
    def predict(
        self, data: pd.DataFrame, *, storage_options: StorageOptions = None
    ) -> "pd.Series[Any]": ...
    @overload
    def predict(
        self,
        data: Data,
        *,
        output: OutputName | Sequence[OutputName] | None = None,
        label: object = None,
        level: float = 0.9,
        top: int = 3,
        at: Any = None,
        prefix: str = "",
        storage_options: StorageOptions = None,
    ) -> Any: ...
    def predict(
        self,
        data: Data,
        *,
        output: OutputName | Sequence[OutputName] | None = None,
        label: object = None,
        level: float = 0.9,
        top: int = 3,
        at: Any = None,
        prefix: str = "",
        storage_options: StorageOptions = None,
    ) -> Any:
        """Predict each row's target.

        For a yes/no target you usually want `predict_proba`: the likelier label of a rare event may
        be "no" in every leaf.

        Parameters
        ----------
        data : DataFrame, LazyFrame, Arrow data, path or dict
            Rows with the columns in `inputs`, in any form that `fit` takes, or one row as a dict of
            single values. See docs/reference/tables.md#at-prediction.
        output : str or list of str, optional
            What to give in place of the prediction alone. See docs/using.md#outputs.

            - "prediction": the number or the label.
            - "proba": the probability of `label`. With many classes and no `label`, there is a
              column such as `proba_red` for each.
            - "leaf", "segment": the leaf's `node`, and its rule in plain words.
            - "interval": `low` and `high`, as `interval` gives them.
            - "reasons": for equations, `reason_1` and so on. They name the columns that raise the
              prediction most, by `contributions`, and are null where no more do.
            - "survival": a column such as `survival_12` for each time in `at`.
        label : value, optional
            The class for "proba" and "reasons". It can be left out if the fit named one, or one of
            two classes is True, 1 or yes.
        level : float, default 0.9
            For "interval", the share of new rows that should fall inside.
        top : int, default 3
            For "reasons", how many to give, up to 20.
        at : time or list of times, optional
            For "survival", the times.
        prefix : str, default ""
            What goes before the name of each output.
        storage_options : dict, optional
            Credentials and settings for a URL, as in `fit`.

        Returns
        -------
        Series, Array, DataFrame, Table, LazyFrame, dict or single value
            The number or the label. With `exposure` it is a rate, with `event` a relative hazard,
            and with `treatment` an effect. The form follows that of `data`:

            - A pandas or polars DataFrame gets a Series of its library. pandas keeps its index.
            - Arrow data gets an Arrow array.
            - A LazyFrame or a path gets a LazyFrame with the column `prediction` added. A column
              that already has that name is an error, and is never overwritten.
            - One row as a dict gets a single value.

            With `output` or `prefix`, a frame gets a frame of those columns, a LazyFrame or a path
            has them added, and one row gets a dict.

        See Also
        --------
        predict_proba : Give the probability of each class.
        expr : Make the same predictions inside a polars query.

        Examples
        --------
        >>> import polars as pl
        >>> import frametree as ft
        >>> homes = pl.DataFrame({"area": [30, 40, 90, 120], "rent": [500.0, 500.0, 900.0, 900.0]})
        >>> tree = ft.fit(homes, "rent")
        >>> tree.predict(pl.DataFrame({"area": [35, 100]})).to_list()
        [500.0, 900.0]
        >>> tree.predict({"area": 35})
        500.0
        >>> tree.predict(homes.lazy()).collect().columns
        ['area', 'rent', 'prediction']
        >>> tree.predict({"area": 35}, output=["prediction", "segment"], prefix="rent_")
        {'rent_prediction': 500.0, 'rent_segment': 'area ≤ 65'}
        """
        data = located(data, storage_options)
        if output is not None or label is not None or at is not None or prefix:
            names = "prediction" if output is None else output
            return self._outputs(data, Request(names, label, level, top, at, prefix))
        if one_row.is_row(data):
            return one_row.answer(self._model, "predict", data)
        model = self._model
        compute = partial(predict.predictions, model)
        return frames.answer(data, model.inputs(), compute, "series", model.categories)

    def _outputs(self, data: Data, request: Request) -> Any:
        model = self._model
        if one_row.is_row(data):
            return one_row.outputs(model, request, plain_rules, data)
        output = output_of(model, request, plain_rules)
        return frames.answer(data, output.inputs(model), output.compute, "frame")

    @overload
    def predict_proba(
        self, data: pl.DataFrame, *, storage_options: StorageOptions = None
    ) -> pl.DataFrame: ...
    @overload
    def predict_proba(
        self, data: LazyData, *, storage_options: StorageOptions = None
    ) -> pl.LazyFrame: ...
    @overload
    def predict_proba(
        self, data: pd.DataFrame, *, storage_options: StorageOptions = None
    ) -> pd.DataFrame: ...
    @overload
    def predict_proba(self, data: Data, *, storage_options: StorageOptions = None) -> Any: ...
    def predict_proba(self, data: Data, *, storage_options: StorageOptions = None) -> Any:
        """Predict the probability of each class, for each row.

        Parameters
        ----------
        data : DataFrame, LazyFrame, Arrow data, path or dict
            Rows with the columns in `inputs`, or one row as a dict of single values.
        storage_options : dict, optional
            Credentials and settings for a URL, as in `fit`.

        Returns
        -------
        DataFrame, Table, LazyFrame or dict
            A column for each of `classes`, named by its label as text, in the kind of frame that
            came in. A LazyFrame or a path gets a LazyFrame with them added, and one row gets a
            dict.

        Examples
        --------
        >>> import polars as pl
        >>> import frametree as ft
        >>> customers = pl.DataFrame(
        ...     {"calls": range(8), "left": ["no", "no", "no", "no", "yes", "yes", "no", "yes"]}
        ... )
        >>> tree = ft.fit(customers, "left", max_depth=1, prune=None)
        >>> tree.predict_proba(pl.DataFrame({"calls": [1, 7]})).to_dicts()
        [{'no': 1.0, 'yes': 0.0}, {'no': 0.25, 'yes': 0.75}]
        """
        data = located(data, storage_options)
        if one_row.is_row(data):
            return one_row.answer(self._model, "predict_proba", data)
        model = self._model
        return frames.answer(data, model.inputs(), partial(predict.probabilities, model), "frame")

    @overload
    def apply(self, data: pl.DataFrame, *, storage_options: StorageOptions = None) -> pl.Series: ...
    @overload
    def apply(self, data: LazyData, *, storage_options: StorageOptions = None) -> pl.LazyFrame: ...
    @overload
    def apply(
        self, data: pd.DataFrame, *, storage_options: StorageOptions = None
    ) -> "pd.Series[Any]": ...
    @overload
    def apply(self, data: Data, *, storage_options: StorageOptions = None) -> Any: ...
    def apply(self, data: Data, *, storage_options: StorageOptions = None) -> Any:
        """Find the leaf that each row reaches.

        Parameters
        ----------
        data : DataFrame, LazyFrame, Arrow data, path or dict
            Rows with the columns in `inputs`, or one row as a dict of single values.
        storage_options : dict, optional
            Credentials and settings for a URL, as in `fit`.

        Returns
        -------
        Series, Array, LazyFrame or int
            The leaf's `node` in the node table, named `leaf`, in the form that `predict` gives.

        Examples
        --------
        >>> import polars as pl
        >>> import frametree as ft
        >>> homes = pl.DataFrame({"area": [30, 40, 90, 120], "rent": [500.0, 500.0, 900.0, 900.0]})
        >>> tree = ft.fit(homes, "rent")
        >>> tree.apply(homes).to_list()
        [1, 1, 2, 2]
        """
        data = located(data, storage_options)
        if one_row.is_row(data):
            return one_row.answer(self._model, "apply", data)
        model = self._model
        return frames.answer(data, model.split_inputs, partial(predict.leaves, model), "series")

    @overload
    def interval(
        self, data: pl.DataFrame, level: float = 0.9, *, storage_options: StorageOptions = None
    ) -> pl.DataFrame: ...
    @overload
    def interval(
        self, data: LazyData, level: float = 0.9, *, storage_options: StorageOptions = None
    ) -> pl.LazyFrame: ...
    @overload
    def interval(
        self, data: pd.DataFrame, level: float = 0.9, *, storage_options: StorageOptions = None
    ) -> pd.DataFrame: ...
    @overload
    def interval(
        self, data: Data, level: float = 0.9, *, storage_options: StorageOptions = None
    ) -> Any: ...
    def interval(
        self, data: Data, level: float = 0.9, *, storage_options: StorageOptions = None
    ) -> Any:
        """Give a prediction interval for each row.

        This is for a cross-validated tree of numbers or counts, and not for survival or effect
        trees. See docs/using.md#intervals.

        Parameters
        ----------
        data : DataFrame, LazyFrame, Arrow data, path or dict
            Rows with the columns in `inputs`, or one row as a dict of single values.
        level : float, default 0.9
            The share of new rows that should fall inside. It is above 0 and at most 0.999.
            A level of 0.9 needs a fit on 19 rows, and one of 0.99 on 199.
        storage_options : dict, optional
            Credentials and settings for a URL, as in `fit`.

        Returns
        -------
        DataFrame, Table, LazyFrame or dict
            `low` and `high`, which bound the row's own target, or with an exposure its count. They
            come in the kind of frame that came in, and are added to a LazyFrame or a path's rows.

        See Also
        --------
        segments : Give an interval for each leaf's mean or rate.

        Examples
        --------
        >>> import polars as pl
        >>> import frametree as ft
        >>> rents = [480.0, 850.0, 500.0, 900.0, 520.0, 950.0]
        >>> homes = pl.DataFrame({"area": [30, 90] * 150, "rent": rents * 50})
        >>> tree = ft.fit(homes, "rent")
        >>> tree.interval(pl.DataFrame({"area": [30, 90]})).select(pl.all().round()).rows()
        [(476.0, 524.0), (849.0, 952.0)]
        """
        data = located(data, storage_options)
        if one_row.is_row(data):
            return self._outputs(data, Request("interval", level=level))
        model = self._model
        inputs = [*model.inputs(), *model.companion_columns]
        return frames.answer(data, inputs, Intervals(model, level), "frame")

    @overload
    def survival(
        self, data: pl.DataFrame, at: Any, *, storage_options: StorageOptions = None
    ) -> pl.DataFrame: ...
    @overload
    def survival(
        self, data: LazyData, at: Any, *, storage_options: StorageOptions = None
    ) -> pl.LazyFrame: ...
    @overload
    def survival(
        self, data: pd.DataFrame, at: Any, *, storage_options: StorageOptions = None
    ) -> pd.DataFrame: ...
    @overload
    def survival(self, data: Data, at: Any, *, storage_options: StorageOptions = None) -> Any: ...
    def survival(self, data: Data, at: Any, *, storage_options: StorageOptions = None) -> Any:
        """Give each row's chance of lasting beyond some times, from a survival tree.

        Parameters
        ----------
        data : DataFrame, LazyFrame, Arrow data, path or dict
            Rows with the columns in `inputs`, or one row as a dict of single values.
        at : time or list of times
            Numbers on the target's clock, or durations if the target is one.
        storage_options : dict, optional
            Credentials and settings for a URL, as in `fit`.

        Returns
        -------
        DataFrame, Table, LazyFrame or dict
            A column such as `survival_12` for each time, and the `median` time, from the curve of
            the row's leaf. They come in the kind of frame that came in, and are added to a
            LazyFrame or a path's rows. A figure that the curve does not reach is null; see
            docs/survival.md.

        Examples
        --------
        >>> import polars as pl
        >>> import frametree as ft
        >>> customers = pl.DataFrame(
        ...     {
        ...         "plan": ["a", "a", "a", "a", "b", "b", "b", "b"],
        ...         "months": [1, 2, 3, 9, 5, 9, 9, 9],
        ...         "left": [1, 1, 1, 0, 1, 1, 1, 0],
        ...     }
        ... )
        >>> tree = ft.fit(customers, "months", event="left", prune=None, category_guard=False)
        >>> chances = tree.survival(pl.DataFrame({"plan": ["a", "b"]}), at=6)
        >>> chances["survival_6"].round(2).to_list()
        [0.25, 0.75]
        """
        data = located(data, storage_options)
        model = self._model
        return one_row.or_frame(data, model.inputs(), SurvivalShares(model, at), "frame")

    def score(
        self, data: Data, metric: str | None = None, *, storage_options: StorageOptions = None
    ) -> float:
        """Measure how well the tree predicts the rows that have a target.

        Parameters
        ----------
        data : DataFrame, LazyFrame, Arrow data or path
            Rows with the target and the columns in `inputs`. Use rows that the fit never saw.
        metric : str, optional
            The first of each list is the default.

            - Numbers: "r2", "rmse", "mae", "deviance" (Poisson's) or "d2". "d2" is the share of the
              Poisson deviance explained, and is the default with an `exposure`.
            - Classes: "accuracy", "auc", "ks", "average_precision", "log_loss" or "brier". "ks" is
              the Kolmogorov–Smirnov statistic, and "average_precision" is that of the focus class.
              With more than two classes, those two and "auc" are means of each against the rest.
            - A survival tree: "concordance", which is Harrell's.
            - An effect tree: "qini". See docs/effects.md.

            A named metric counts rows by the fit's weight column, if the data has it. With no
            `metric`, R² and accuracy are unweighted.
        storage_options : dict, optional
            Credentials and settings for a URL, as in `fit`.

        Returns
        -------
        float
            The score.

        Examples
        --------
        >>> import polars as pl
        >>> import frametree as ft
        >>> customers = pl.DataFrame(
        ...     {"calls": range(8), "left": ["no", "no", "no", "no", "yes", "yes", "no", "yes"]}
        ... )
        >>> tree = ft.fit(customers, "left", max_depth=1, prune=None)
        >>> tree.score(customers)
        0.875
        >>> round(tree.score(customers, "auc"), 2)
        0.9
        """
        data = located(data, storage_options)
        data = adjusted_rows.to_judge(self._model, data, is_weighted=metric is not None)
        return labelled.score(self._model, data, metric)

    def bands(
        self,
        data: Data,
        n: int = 10,
        by: Name | None = None,
        *,
        label: object = None,
        storage_options: StorageOptions = None,
    ) -> pl.DataFrame:
        """Rank rows by their predictions, and say what each band of them shows.

        This is the table for choosing a cut-off or a budget. See docs/judging.md#bands.

        Parameters
        ----------
        data : DataFrame, LazyFrame, Arrow data or path
            Rows with the target, of any number. Use rows that the fit never saw.
        n : int, default 10
            The most bands, up to 1,000. They have about equal shares. Rows of one prediction stay
            together, so a tree of few leaves has fewer bands.
        by : name, optional
            A column of up to 1,000 values, such as the month. The same bands are repeated for each
            value, and their shares and lifts are within it.
        label : value, optional
            The class whose probability ranks the rows, in place of the focus class.
        storage_options : dict, optional
            Credentials and settings for a URL, as in `fit`.

        Returns
        -------
        polars.DataFrame
            A row for each band, highest first, after the column `by` if there is one.

            - `band`: its number, from 1.
            - `rows`, `share`: its rows, and its share of the weight or exposure.
            - `least`: its cut-off, which is the least prediction in it.
            - `prediction`: its mean prediction.
            - `observed`, `low`, `high`: its mean, rate, relative hazard or effect, with the 95%
              interval that `segments` gives.
            - `lift`: `observed`, over that of all the rows.
            - `captured`: the share of all the events, or of the total, in this band and those
              above. It and `lift` are null unless the overall figure is clearly above 0.
            - `cumulative`: what is observed in this band and those above, together.

        See Also
        --------
        segments : Give the same figures for each leaf.
        plot : Draw "gains" or "calibration".

        Examples
        --------
        >>> import polars as pl
        >>> import frametree as ft
        >>> customers = pl.DataFrame(
        ...     {"calls": range(8), "left": ["no", "no", "no", "no", "yes", "yes", "no", "yes"]}
        ... )
        >>> tree = ft.fit(customers, "left", max_depth=1, prune=None)
        >>> tree.bands(customers).select("band", "rows", "observed", "captured").rows()
        [(1, 4, 0.75, 1.0), (2, 4, 0.0, 1.0)]
        """
        check_name_or_none("by", by)
        name = None if by is None else str(by)
        data = located(data, storage_options)
        data = adjusted_rows.in_batches(self._model, data, grouping_columns(name))
        return Report(bands.bands(self._model, data, n, name, label))

    def compare(
        self, other: "Tree", data: Data, *, storage_options: StorageOptions = None
    ) -> pl.DataFrame:
        """Score this tree and another on the same rows, and say whether they differ beyond chance.

        See docs/judging.md#champion-and-challenger.

        Parameters
        ----------
        other : Tree
            A tree of the same target, with any kind of leaf.
        data : DataFrame, LazyFrame, Arrow data or path
            Rows that neither fit saw, with the target and both trees' inputs. If this tree's folds
            held out whole ids, groups or periods, the rows need that column too. They count by
            this tree's weights.
        storage_options : dict, optional
            Credentials and settings for a URL, as in `fit`.

        Returns
        -------
        polars.DataFrame
            A row for each metric of `score` that the rows allow. The Poisson deviance is listed
            only if this tree is of counts.

            - `metric`, `score`, `other`: its name, this tree's value, and the other's.
            - `difference`: `score` less `other`. For a loss, a negative one favours this tree.
            - `low`, `high`: the difference's paired 95% interval. It counts whole units where the
              fit had them, and is null if there is only one.

        Examples
        --------
        >>> import polars as pl
        >>> import frametree as ft
        >>> homes = pl.DataFrame({"area": range(30, 70), "rent": [500.0] * 20 + [900.0] * 20})
        >>> tree = ft.fit(homes, "rent", prune=None)
        >>> mae = tree.compare(tree.prune(leaves=1), homes).row(-1, named=True)
        >>> mae["metric"], mae["difference"], mae["high"] < 0
        ('mae', -200.0, True)
        """
        if not isinstance(other, Tree):
            raise FrametreeError(
                f"compare takes another Tree and then the data, not a {type(other).__name__} first."
            )
        columns = comparison.columns_to_compare(self._model, other._model)
        data = adjusted_rows.in_batches(self._model, located(data, storage_options), columns)
        return comparison.compare(self._model, other._model, data)

    # Explain

    def rules(self, label: object = None) -> pl.DataFrame:
        """List each leaf's exact rule.

        A rule gives each cut as stored, and says where missing values go, so it is for an audit.
        For an audience, `segments` has the same leaves in plain words, with their observed figures.
        `explain` has these same rules, but one for each row of some data. See
        docs/reading.md#rules.

        Parameters
        ----------
        label : value, optional
            The class whose figures are shown, in place of the focus class.

        Returns
        -------
        polars.DataFrame
            A row for each leaf, in the order of the nodes.

            - `node`, `rule`: the leaf, and the condition that its rows meet.
            - `rows`, `value`: its training rows, and its prediction.
            - `class`, `probability`: for classes, a class and its predicted probability.
            - `equation`, `held`: for a model tree or a scorecard, the equation, and the ranges that
              its inputs and result are held within.

        See Also
        --------
        segments : Describe each leaf in plain words, with what its rows show.
        explain : Give each row the rule of its leaf.

        Examples
        --------
        >>> import polars as pl
        >>> import frametree as ft
        >>> homes = pl.DataFrame({"area": [30, 40, 90, 120], "rent": [500.0, 500.0, 900.0, 900.0]})
        >>> tree = ft.fit(homes, "rent")
        >>> tree.rules().rows()
        [(1, '(area <= 65 or area is null)', 2, 500.0), (2, 'area > 65', 2, 900.0)]
        """
        return Report(rules.rules(self._model, label))

    def segments(
        self,
        data: Data = None,
        label: object = None,
        *,
        at: Any = None,
        storage_options: StorageOptions = None,
    ) -> pl.DataFrame:
        """Describe each leaf in plain words, with what its rows show.

        This is the table for those who will act on the tree. Its words are simpler than the exact
        ones of `rules`, and it can take its figures from new rows. See docs/reading.md#segments.

        Parameters
        ----------
        data : DataFrame, LazyFrame, Arrow data or path, optional
            Rows with the target, of any number, to take the figures from. By default they are those
            of training. Only held-out rows give honest intervals.
        label : value, optional
            The class whose figures are shown, in place of the focus class.
        at : time or list of times, optional
            For a survival tree, the times at which to show the share surviving.
        storage_options : dict, optional
            Credentials and settings for a URL, as in `fit`.

        Returns
        -------
        polars.DataFrame
            A row for each leaf, from the highest prediction down.

            - `node`, `segment`: the leaf, and its rule in plain words.
            - `class`: the focus class, or with many classes and no `label`, the leaf's own.
            - `rows`, `share`: its rows, and its share of the weight or exposure.
            - `prediction`: its value, or the class's probability. For a model tree, its mean.
            - `observed`: the mean, or the class's rate. With `data`, `train_observed` is
              training's.
            - `low`, `high`: a 95% interval. It is Wilson's for a share, Student's for a mean, and
              the score interval for a Poisson rate. Weights count as effective rows. With both
              weights and exposures it needs `data`.
            - `lift`: `observed`, over that of all the rows.
            - `events`, `captured`: the class's rows, and their cumulative share. A Poisson tree has
              `events` and `exposure`.
            - `woe`, `iv`: the log of the share of non-events over the share of events, and the
              information value. A count of 0 is taken as half a row.

            In a survival tree, `observed` is the relative hazard, and these are added:

            - `events`, `median`: the leaf's events, and its median time by Kaplan–Meier.
            - `survival_12`, `mean_12`: for a time in `at`, here 12, the share surviving and the
              mean time up to it.

            In an effect tree, `observed` is the effect, and these are added. A segment that lacks
            an arm has nulls.

            - `treated`, `control`: the arms' plain means.
            - `treated_rows`, `control_rows`, `treated_arm`, `control_arm`: their rows and their
              names.

        See Also
        --------
        rules : List each leaf's exact rule.
        explain : Give each row the rule of its leaf.

        Examples
        --------
        >>> import polars as pl
        >>> import frametree as ft
        >>> customers = pl.DataFrame(
        ...     {"calls": range(8), "left": ["no", "no", "no", "no", "yes", "yes", "no", "yes"]}
        ... )
        >>> tree = ft.fit(customers, "left", max_depth=1, prune=None)
        >>> tree.segments().select("segment", "rows", "observed").rows()
        [('calls > 3', 4, 0.75), ('calls ≤ 3', 4, 0.0)]
        """
        data = located(data, storage_options)
        return segments.segments(
            self._model, adjusted_rows.comparable(self._model, data), label, at
        )

    def changes(
        self,
        before: Data,
        after: Data,
        label: object = None,
        *,
        storage_options: StorageOptions = None,
    ) -> pl.DataFrame:
        """Say why the target's mean moved between two tables, segment by segment.

        Fit the tree on both tables together, and without their dates. This is not for survival or
        effect trees. See docs/changes.md.

        Parameters
        ----------
        before, after : DataFrame, LazyFrame, Arrow data or path
            The two tables, with the target and the columns in `inputs`.
        label : value, optional
            The class whose rate is explained, in place of the focus class.
        storage_options : dict, optional
            Credentials and settings for a URL, as in `fit`.

        Returns
        -------
        polars.DataFrame
            A row for each leaf, from the largest part of the change down. All of `mix` and `rate`
            sum to the whole change.

            - `node`, `segment`: the leaf, and its rule in plain words.
            - `share_before`, `share_after`: its share of each table's weight or exposure.
            - `before`, `after`: its mean or rate in each. It is null where the leaf has no rows.
            - `mix`: the part that comes from its change in share, since its mean is not the overall
              one. A leaf that only one table reaches is all mix.
            - `rate`: the part that comes from the change in its own mean.
            - `low`, `high`: the 95% interval for `rate`.

        See Also
        --------
        plot : Draw "changes" as a waterfall.

        Examples
        --------
        >>> import polars as pl
        >>> import frametree as ft
        >>> may = pl.DataFrame({"area": [30, 40, 90, 120], "rent": [500.0, 500.0, 900.0, 900.0]})
        >>> june = pl.DataFrame({"area": [30, 40, 90, 120], "rent": [500.0, 500.0, 950.0, 950.0]})
        >>> tree = ft.fit(pl.concat([may, june]), "rent", max_depth=1, prune=None)
        >>> tree.changes(may, june).select("segment", "mix", "rate").rows()
        [('area > 65', 0.0, 25.0), ('area ≤ 65', 0.0, 0.0)]
        """
        before = located(before, storage_options)
        after = located(after, storage_options)
        return changes.changes(self._model, before, after, label)

    @overload
    def explain(
        self, data: pl.DataFrame, *, storage_options: StorageOptions = None
    ) -> pl.Series: ...
    @overload
    def explain(
        self, data: LazyData, *, storage_options: StorageOptions = None
    ) -> pl.LazyFrame: ...
    @overload
    def explain(
        self, data: pd.DataFrame, *, storage_options: StorageOptions = None
    ) -> "pd.Series[Any]": ...
    @overload
    def explain(self, data: Data, *, storage_options: StorageOptions = None) -> Any: ...
    def explain(self, data: Data, *, storage_options: StorageOptions = None) -> Any:
        """Give each row the exact rule of the leaf that it reaches.

        `rules` and `segments` have a row for each leaf. This has one for each row of `data`.

        Parameters
        ----------
        data : DataFrame, LazyFrame, Arrow data, path or dict
            Rows with the columns in `inputs`, or one row as a dict of single values.
        storage_options : dict, optional
            Credentials and settings for a URL, as in `fit`.

        Returns
        -------
        Series, Array, LazyFrame or str
            The rule as `rules` words it, and for a model tree the ranges that it holds values
            within. It is named `rule`, and has the form that `predict` gives.

        See Also
        --------
        shap : Share each prediction among the columns.

        Examples
        --------
        >>> import polars as pl
        >>> import frametree as ft
        >>> homes = pl.DataFrame({"area": [30, 40, 90, 120], "rent": [500.0, 500.0, 900.0, 900.0]})
        >>> tree = ft.fit(homes, "rent")
        >>> tree.explain({"area": 100})
        'area > 65'
        """
        data = located(data, storage_options)
        if one_row.is_row(data):
            return rules.explanation(self._model, one_row.answer(self._model, "apply", data))
        model = self._model
        return frames.answer(data, model.split_inputs, rules.explainer(model), "series")

    def importance(
        self,
        data: Data = None,
        *,
        metric: str | None = None,
        repeats: int = 5,
        seed: int = 0,
        storage_options: StorageOptions = None,
    ) -> pl.DataFrame:
        """Rank the features by how much the tree relies on them.

        Parameters
        ----------
        data : DataFrame, LazyFrame, Arrow data or path, optional
            Held-out rows with the target, in which each column is shuffled in turn.
        metric : str, optional
            With `data`, a metric of `score`. By default the measure is the tree's mean validation
            loss; see docs/reference/methods.md#the-validation-loss.
        repeats : int, default 5
            The number of times that each column is shuffled.
        seed : int, default 0
            The seed of the shuffles.
        storage_options : dict, optional
            Credentials and settings for a URL, as in `fit`.

        Returns
        -------
        polars.DataFrame
            `feature` and `importance`, greatest first. Without `data`, that is the column's share
            of the total gain, where what a leaf's equation explains is shared among its regressors.
            With `data`, it is how much worse the measure gets when the column is shuffled.

        Examples
        --------
        >>> import polars as pl
        >>> import frametree as ft
        >>> homes = pl.DataFrame(
        ...     {"area": [30, 40, 90, 120], "rooms": [1, 2, 2, 2], "rent": [5.0, 5.0, 11.0, 11.0]}
        ... )
        >>> tree = ft.fit(homes, "rent", prune=None)
        >>> tree.importance().rows()
        [('area', 1.0), ('rooms', 0.0)]
        """
        data = located(data, storage_options)
        if data is None and metric is not None:
            raise FrametreeError("importance needs data to measure a metric on.")
        if data is None:
            return importance.by_gain(self._model)
        data = adjusted_rows.to_judge(self._model, data)
        return importance.by_permutation(self._model, data, repeats, seed, metric)

    @overload
    def shap(
        self, data: pl.DataFrame, label: object = None, *, storage_options: StorageOptions = None
    ) -> pl.DataFrame: ...
    @overload
    def shap(
        self, data: LazyData, label: object = None, *, storage_options: StorageOptions = None
    ) -> pl.LazyFrame: ...
    @overload
    def shap(
        self, data: pd.DataFrame, label: object = None, *, storage_options: StorageOptions = None
    ) -> pd.DataFrame: ...
    @overload
    def shap(
        self, data: Data, label: object = None, *, storage_options: StorageOptions = None
    ) -> Any: ...
    def shap(
        self, data: Data, label: object = None, *, storage_options: StorageOptions = None
    ) -> Any:
        """Share each row's prediction among the features, by exact TreeSHAP values.

        This is for constant leaves. See docs/reading.md#shap-values.

        Parameters
        ----------
        data : DataFrame, LazyFrame, Arrow data or path
            Rows with the columns in `inputs`.
        label : value, optional
            The class whose probability is explained. Of two classes, it can be left out if the fit
            named one, or one is True, 1 or yes. Of more, it is then the last.
        storage_options : dict, optional
            Credentials and settings for a URL, as in `fit`.

        Returns
        -------
        DataFrame, Table or LazyFrame
            A column for each feature and `baseline`, which sum to the prediction, in the kind of
            frame that came in. A LazyFrame or a path gets a LazyFrame of these columns alone.

        See Also
        --------
        contributions : Do the like for a scorecard or a model tree.

        Examples
        --------
        >>> import polars as pl
        >>> import frametree as ft
        >>> homes = pl.DataFrame({"area": [30, 40, 90, 120], "rent": [500.0, 500.0, 900.0, 900.0]})
        >>> tree = ft.fit(homes, "rent")
        >>> tree.shap(pl.DataFrame({"area": [100]})).to_dicts()
        [{'area': 200.0, 'baseline': 700.0}]
        """
        data = located(data, storage_options)
        model = self._model
        return frames.answer(data, model.split_inputs, shap.Shap(model, label), "frame alone")

    def terms(self, node: int | None = None) -> pl.DataFrame:
        """List the terms of the equations in a scorecard or a model tree.

        Parameters
        ----------
        node : int, optional
            One node whose equation is wanted. By default, every leaf's is listed.

        Returns
        -------
        polars.DataFrame
            A row for each leaf and term: `node`, `column`, `term`, `coefficient` and `fill`. A
            broken line is its slopes over ranges. The `baseline` row has no column. A missing
            number counts as `fill`. But where a scorecard lists "is missing", or a code, such a row
            gets that coefficient in place of the column's line.

        Examples
        --------
        >>> import polars as pl
        >>> import frametree as ft
        >>> homes = pl.DataFrame({"area": [30, 50, 70, 90], "rent": [400.0, 600.0, 800.0, 1000.0]})
        >>> tree = ft.fit(homes, "rent", leaf="linear", prune=None)
        >>> tree.terms().select("term", pl.col("coefficient").round(2)).rows()
        [('baseline', 100.0), ('times area', 10.0)]
        """
        return Report(terms.terms(self._model, node))

    @overload
    def contributions(
        self, data: pl.DataFrame, *, storage_options: StorageOptions = None
    ) -> pl.DataFrame: ...
    @overload
    def contributions(
        self, data: LazyData, *, storage_options: StorageOptions = None
    ) -> pl.LazyFrame: ...
    @overload
    def contributions(
        self, data: pd.DataFrame, *, storage_options: StorageOptions = None
    ) -> pd.DataFrame: ...
    @overload
    def contributions(self, data: Data, *, storage_options: StorageOptions = None) -> Any: ...
    def contributions(self, data: Data, *, storage_options: StorageOptions = None) -> Any:
        """Share each row's prediction among the inputs of a scorecard or a model tree.

        A contribution is measured against a typical row, so the largest are a decision's reason
        codes. `predict(data, output="reasons")` names them. See docs/scorecards.md.

        Parameters
        ----------
        data : DataFrame, LazyFrame, Arrow data, path or dict
            Rows with the columns in `inputs`, or one row as a dict of single values.
        storage_options : dict, optional
            Credentials and settings for a URL, as in `fit`.

        Returns
        -------
        DataFrame, Table, LazyFrame or dict
            A column for each input, `baseline` and `clamp`, which sum to the prediction, or to its
            log-odds or logarithm. `clamp` is the change made by holding the result within its
            range. A LazyFrame or a path gets a LazyFrame of these columns alone.

        See Also
        --------
        shap : Do the like for constant leaves.

        Examples
        --------
        >>> import polars as pl
        >>> import frametree as ft
        >>> homes = pl.DataFrame({"area": [30, 50, 70, 90], "rent": [400.0, 600.0, 800.0, 1000.0]})
        >>> tree = ft.fit(homes, "rent", leaf="linear", prune=None)
        >>> tree.contributions(pl.DataFrame({"area": [80]})).select(pl.all().round(2)).to_dicts()
        [{'area': 200.0, 'baseline': 700.0, 'clamp': 0.0}]
        """
        data = located(data, storage_options)
        model = self._model
        return one_row.or_frame(data, model.inputs(), Contributions(model), "frame alone")

    # Show

    def to_text(self, max_leaves: int | None = None, *, label: object = None, node: int = 0) -> str:
        """Write the tree as the outline that `print` shows.

        Parameters
        ----------
        max_leaves : int, optional
            The most leaves to show. By default, all of them.
        label : value, optional
            The class whose figures are shown, in place of the focus class.
        node : int, default 0
            The top of the subtree to show. Shares, lifts and the score stay those of the whole
            tree.

        Returns
        -------
        str
            The outline. The number in brackets on each line is the node's.

        Examples
        --------
        >>> import polars as pl
        >>> import frametree as ft
        >>> homes = pl.DataFrame({"area": [30, 40, 90, 120], "rent": [500.0, 500.0, 900.0, 900.0]})
        >>> tree = ft.fit(homes, "rent")
        >>> print(tree.to_text())
        Regression tree for rent: 4 rows, 2 leaves, depth 1
        [0] all rows: 4 rows
        ├─ [1] area ≤ 65: 2 rows → 500
        └─ [2] area > 65: 2 rows → 900
        Cross-validated R² 1.000 on random folds.
        """
        if max_leaves is not None:
            check_count("max_leaves", max_leaves, 1)
        return outline.Text(outline.outline(self._model, max_leaves, label, node))

    def to_html(
        self,
        max_leaves: int = _DRAWN_LEAVES,
        *,
        data: Data = None,
        label: object = None,
        node: int = 0,
        storage_options: StorageOptions = None,
    ) -> str:
        """Draw the tree as the picture that a notebook shows.

        Parameters
        ----------
        max_leaves : int, default 24
            The most leaves to draw. A larger tree shows the splits with most to gain below them.
        data : DataFrame, LazyFrame, Arrow data or path, optional
            Rows with the target, whose figures stand beside those of training.
        label : value, optional
            The class whose figures are shown, in place of the focus class.
        node : int, default 0
            The top of the subtree to show. Shares, lifts and the score stay those of the whole
            tree.
        storage_options : dict, optional
            Credentials and settings for a URL, as in `fit`.

        Returns
        -------
        str
            HTML and SVG with no script or network, for light and dark themes. In a notebook it
            displays by itself. Hover for a full name or cut.

        Examples
        --------
        >>> import polars as pl
        >>> import frametree as ft
        >>> homes = pl.DataFrame({"area": [30, 40, 90, 120], "rent": [500.0, 500.0, 900.0, 900.0]})
        >>> tree = ft.fit(homes, "rent")
        >>> "<svg" in tree.to_html()
        True
        """
        data = located(data, storage_options)
        check_count("max_leaves", max_leaves, 1)
        data = adjusted_rows.comparable(self._model, data)
        return html.to_html(self._model, max_leaves, data, label, node)

    def plot(
        self,
        kind: PlotKind = "tree",
        data: Data = None,
        columns: Name | Sequence[Name] | None = None,
        *,
        max_leaves: int = _DRAWN_LEAVES,
        node: int = 0,
        label: object = None,
        ax: Any = None,
        storage_options: StorageOptions = None,
    ) -> Any:
        """Draw the tree, or a view of it, with matplotlib.

        This needs the `plot` extra.

        Parameters
        ----------
        kind : str, default "tree"
            What to draw.

            - "tree": the tree, with the figures of any `data` beside those of training.
            - "pruning": the pruning path.
            - "importance": the 20 greatest importances, by shuffling if there is `data`.
            - "fit": the prediction, or the focus class's probability, over `data`, along one or two
              `columns`. Other columns are averaged out by the training weights.
            - "gains": the cumulative gains of `data`, ranked by prediction, beside those of
              training for constant leaves. For an effect tree it is the Qini curve.
            - "calibration": what each of ten `bands` of `data` showed, against its prediction.
            - "changes": the waterfall of `changes`, for `data=(before, after)`.
            - "split": the column of `node` against the target in `data`, with its cut.
            - "terms": for equations, each column's shared curve, and that of each of the eight
              largest segments that changes it. A diamond at the right edge is what a missing value
              adds.
            - "survival": the survival curves of the eight largest segments, from training or
              `data`, with their 95% bands and the rows at risk.
        data : DataFrame, LazyFrame, Arrow data or path, optional
            Rows with the target. "fit", "calibration" and "split" need them, and so do the gains
            of equations.
        columns : name or list of names, optional
            The columns to draw, for "fit" and "terms". "fit" defaults to the most important.
        max_leaves : int, default 24
            For "tree", the most leaves to draw.
        node : int, default 0
            For "tree", the top of the subtree to draw. For "split", the node whose cut is drawn.
        label : value, optional
            For "tree", "fit", "gains", "calibration" and "changes", the class to show in place of
            the focus class.
        ax : matplotlib.axes.Axes, optional
            The Axes to draw on. By default a new figure is made.
        storage_options : dict, optional
            Credentials and settings for a URL, as in `fit`.

        Returns
        -------
        matplotlib.axes.Axes
            The Axes. Save the picture with its `figure.savefig`.

        Examples
        --------
        >>> import matplotlib.pyplot as plt
        >>> import polars as pl
        >>> import frametree as ft
        >>> homes = pl.DataFrame({"area": [30, 40, 90, 120], "rent": [500.0, 500.0, 900.0, 900.0]})
        >>> tree = ft.fit(homes, "rent")
        >>> ax = tree.plot("fit", homes, "area")
        >>> ax.get_xlabel()
        'area'
        >>> plt.close(ax.figure)
        """
        check_choice("kind", kind, get_args(PlotKind))
        check_count("max_leaves", max_leaves, 1)
        if node != 0 and kind not in ("tree", "split"):
            raise FrametreeError(
                f'plot("{kind}") is of the whole tree. Drop node=, or draw "tree" or "split".'
            )
        if kind == "changes":
            if not (isinstance(data, list | tuple) and len(data) == 2):
                raise FrametreeError('plot("changes") needs two tables, as data=(before, after).')
            table = self.changes(data[0], data[1], label, storage_options=storage_options)
            return plot_changes(self._model, table, label, ax)
        data = located(data, storage_options)
        if kind == "tree":
            data = adjusted_rows.comparable(self._model, data)
            return plot_tree(self._model, max_leaves, data, label, node, ax)
        if kind == "gains":
            data = None if data is None else adjusted_rows.in_batches(self._model, data, ())
            return plot_gains(self._model, data, label, ax)
        if kind == "calibration":
            if data is None:
                raise FrametreeError('plot("calibration") needs rows with a target. Pass data=.')
            table = self.bands(data, label=label)
            return plot_calibration(self._model, table, label, ax)
        if kind == "split":
            return plot_split(self._model, data, node, ax)
        if kind == "terms":
            return plot_terms(self._model, columns, ax)
        if kind == "survival":
            return plot_survival(self._model, data, ax)
        if kind == "pruning":
            return plot_pruning(self._model, self.pruning_path, ax)
        if kind == "fit":
            return plot_fit(self._model, data, columns, label, ax)
        measure = "share of the gain" if data is None else "loss added when shuffled"
        return plot_importance(self.importance(data), measure, ax)

    def explore(
        self, data: Data = None, *, held_out: Data = None, storage_options: StorageOptions = None
    ) -> "Explorer":
        """Open the tree in a notebook widget, in which you fold branches and edit them by clicking.

        This needs the `notebook` extra. See docs/notebook.md.

        Parameters
        ----------
        data : DataFrame, LazyFrame, Arrow data or path, optional
            The whole table, with the columns that `refit` needs. Without it, nothing can be edited.
        held_out : DataFrame, LazyFrame, Arrow data or path, optional
            Rows with the target, whose figures stand beside those of training.
        storage_options : dict, optional
            Credentials and settings for a URL, as in `fit`.

        Returns
        -------
        Explorer
            The widget. Its `tree` is the tree as edited, and its `code` the Python that repeats the
            edits.

        Examples
        --------
        >>> import polars as pl
        >>> import frametree as ft
        >>> homes = pl.DataFrame({"area": [30, 40, 90, 120], "rent": [500.0, 500.0, 900.0, 900.0]})
        >>> tree = ft.fit(homes, "rent")
        >>> tree.explore(homes)
        <Explorer of <Regression tree for rent: 4 rows, 2 leaves, depth 1>>
        """
        require("anywidget", "notebook")
        from frametree.notebook.widget import Explorer

        return Explorer(self, located(data, storage_options), located(held_out, storage_options))

    # Prune and edit

    def prune(
        self,
        *,
        alpha: float | None = None,
        leaves: int | None = None,
        validation: Data = None,
        confidence: float | None = None,
        node: int | Sequence[int] | None = None,
        storage_options: StorageOptions = None,
    ) -> "Tree":
        """Cut the tree back, with no refit.

        Give exactly one of `alpha`, `leaves`, `validation`, `confidence` and `node`. A
        cross-validated tree does not keep the nodes that its fit pruned, so it cannot be made
        larger this way.

        Parameters
        ----------
        alpha : float, optional
            Keep the best subtree when each leaf costs this much `error`.
        leaves : int, optional
            Keep the largest tree on the pruning path that has at most this many leaves.
        validation : DataFrame, LazyFrame, Arrow data or path, optional
            Held-out rows. A subtree goes if its node alone is no worse on them. See
            docs/reference/methods.md#held-out-rows.
        confidence : float, optional
            Prune as C4.5 does. It is above 0 and at most 0.5, and usually 0.25; lower prunes more.
            See docs/reference/methods.md#pessimistic-pruning.
        node : int or list of int, optional
            Make this node a leaf, or each of these.
        storage_options : dict, optional
            Credentials and settings for a URL, as in `fit`.

        Returns
        -------
        Tree
            The smaller tree.

        See Also
        --------
        pruning_path : List the subtrees that `alpha` and `leaves` choose among.

        Examples
        --------
        >>> import polars as pl
        >>> import frametree as ft
        >>> homes = pl.DataFrame({"area": [30, 40, 90, 120], "rent": [5.0, 7.0, 12.0, 16.0]})
        >>> tree = ft.fit(homes, "rent", prune=None)
        >>> tree.n_leaves, tree.prune(leaves=2).n_leaves, tree.prune(node=1).n_leaves
        (4, 2, 3)
        """
        validation = located(validation, storage_options)
        methods: list[tuple[Any, Any]] = [
            (pruning.by_alpha, alpha),
            (pruning.by_leaves, leaves),
            (pruning.by_validation, validation),
            (pruning.by_confidence, confidence),
            (pruning.by_node, node),
        ]
        chosen = [(method, value) for method, value in methods if value is not None]
        if len(chosen) != 1:
            raise FrametreeError(
                "prune takes exactly one of alpha=, leaves=, validation=, confidence= and node=."
            )
        method, value = chosen[0]
        return Tree(method(self._model, value))

    @property
    def pruning_path(self) -> pl.DataFrame:
        """The weakest-link sequence of subtrees, down to the root.

        It shows what a smaller tree would cost. See docs/pruning.md#the-pruning-path.

        Returns
        -------
        polars.DataFrame
            A row for each subtree, largest first.

            - `alpha`: the least cost of a leaf, in units of `error`, at which this subtree is best.
            - `leaves`, `error`: its size and its total training error.
            - `cv_error`, `cv_se`: if the fit was cross-validated, its total held-out loss, and the
              standard error of that, which counts whole ids, groups, periods or copies.

        Examples
        --------
        >>> import polars as pl
        >>> import frametree as ft
        >>> homes = pl.DataFrame({"area": [30, 40, 90, 120], "rent": [5.0, 7.0, 12.0, 16.0]})
        >>> tree = ft.fit(homes, "rent", prune=None)
        >>> tree.pruning_path.select("alpha", "leaves", "error").rows()
        [(0.0, 4, 0.0), (2.0, 3, 2.0), (8.0, 2, 10.0), (64.0, 1, 74.0)]
        """
        return pruning.pruning_path(self._model)

    @overload
    def rows(
        self, data: pl.DataFrame, node: int, *, storage_options: StorageOptions = None
    ) -> pl.DataFrame: ...
    @overload
    def rows(
        self, data: LazyData, node: int, *, storage_options: StorageOptions = None
    ) -> pl.LazyFrame: ...
    @overload
    def rows(
        self, data: pd.DataFrame, node: int, *, storage_options: StorageOptions = None
    ) -> pd.DataFrame: ...
    @overload
    def rows(self, data: Data, node: int, *, storage_options: StorageOptions = None) -> Any: ...
    def rows(self, data: Data, node: int, *, storage_options: StorageOptions = None) -> Any:
        """Select the rows that reach a node.

        Parameters
        ----------
        data : DataFrame, LazyFrame, Arrow data or path
            Rows with the columns in `inputs`.
        node : int
            The node's number, as in the outline.
        storage_options : dict, optional
            Credentials and settings for a URL, as in `fit`.

        Returns
        -------
        DataFrame, Table or LazyFrame
            Those rows with all their columns, in the kind of frame that came in. A path gives a
            LazyFrame.

        See Also
        --------
        where : Give the same filter as a polars expression.

        Examples
        --------
        >>> import polars as pl
        >>> import frametree as ft
        >>> homes = pl.DataFrame({"area": [30, 40, 90, 120], "rent": [500.0, 500.0, 900.0, 900.0]})
        >>> tree = ft.fit(homes, "rent")
        >>> tree.rows(homes, 2)["area"].to_list()
        [90, 120]
        """
        data = located(data, storage_options)
        return node_rows.rows_at(self._model, data, node)

    def competitors(
        self, data: Data, node: int = 0, *, storage_options: StorageOptions = None
    ) -> pl.DataFrame:
        """Find each feature's best split of a node.

        The search keeps to the fit's least leaf size, and ignores its limits on depth, leaves and
        gain.

        Parameters
        ----------
        data : DataFrame, LazyFrame, Arrow data or path
            The whole table, with the target and every feature. See docs/editing.md#the-data.
        node : int, default 0
            The node to split. It may be a leaf.
        storage_options : dict, optional
            Credentials and settings for a URL, as in `fit`.

        Returns
        -------
        polars.DataFrame
            A row for each feature and calendar part, best first. One with no split that gains has
            0 and nulls.

            - `feature`, `split`: the column, and the condition of the left branch.
            - `gain`: the fall in `error`, after the category guard's discount.
            - `rows_left`: the rows that go left. With `missing="surrogate"`, missing values count
              on the heavier side.

        See Also
        --------
        split_candidates : List every split of one column.

        Examples
        --------
        >>> import polars as pl
        >>> import frametree as ft
        >>> homes = pl.DataFrame(
        ...     {"area": [30, 40, 90, 120], "rooms": [1, 2, 2, 2], "rent": [5.0, 5.0, 11.0, 11.0]}
        ... )
        >>> tree = ft.fit(homes, "rent", prune=None)
        >>> tree.competitors(homes).select("split", pl.col("gain").round()).rows()
        [('area ≤ 65', 36.0), ('rooms is 1', 12.0)]
        """
        data = located(data, storage_options)
        return Report(editing.competitors(self._model, data, node, partial(branch_text, node=1)))

    def split(
        self,
        data: Data,
        node: int,
        column: Name | None = None,
        at: Any = None,
        *,
        side: Literal["left", "right"] = "left",
        missing: Literal["left", "right"] | None = None,
        keep: bool = False,
        storage_options: StorageOptions = None,
    ) -> "Tree":
        """Give a node the split that you choose.

        Parameters
        ----------
        data : DataFrame, LazyFrame, Arrow data or path
            The whole table, with the target and every feature. See docs/editing.md#the-data.
        node : int
            The node to split. It may be a leaf.
        column : name, optional
            The column to split on. By default it is the best of the features. A column that the fit
            did not have becomes a feature.
        at : value or list of levels, optional
            Where to split. By default it is the column's best split, as `competitors` finds it.

            - For numbers, `hour(t)` and `day(t)`: a number. Values up to and including it go left.
            - For dates, times and durations: a value of that kind, or for dates and times ISO text.
              The same values go left.
            - For categories, ordered or not, `weekday(t)` and `month(t)`: the level or the list of
              levels that go left, such as `["Sat", "Sun"]`. Any other goes right, even a new one.

            It is stored as given. It ignores size limits, but needs rows on both sides.
        side : {"left", "right"}, default "left"
            For unordered levels, the side to which those in `at` go. All others take the other.
        missing : {"left", "right"}, optional
            With `at`, the side for missing values. By default they go as in a fit.
        keep : bool, default False
            Whether both branches below the node stay on their sides, with their splits and node
            numbers. Otherwise they are dropped.
        storage_options : dict, optional
            Credentials and settings for a URL, as in `fit`.

        Returns
        -------
        Tree
            A new tree, with every figure taken from `data`.

        Examples
        --------
        >>> import polars as pl
        >>> import frametree as ft
        >>> homes = pl.DataFrame({"area": [30, 40, 90, 120], "rent": [500.0, 500.0, 900.0, 900.0]})
        >>> tree = ft.fit(homes, "rent")
        >>> tree.split(homes, 0, "area", at=100).predict(homes).round().to_list()
        [633.0, 633.0, 633.0, 900.0]
        """
        data = located(data, storage_options)
        return Tree(editing.split(self._model, data, node, column, Cut(at, side, missing), keep))

    def grow(
        self,
        data: Data,
        node: int,
        *,
        features: Names | None = AS_FITTED,
        exclude: Names | None = AS_FITTED,
        groups: Name | None = AS_FITTED,
        time: Name | None = AS_FITTED,
        ids: Names | None = AS_FITTED,
        calendar: bool | Literal["auto"] = AS_FITTED,
        criterion: CriterionName | None = AS_FITTED,
        max_depth: int | None = AS_FITTED,
        max_leaf_nodes: int | None = AS_FITTED,
        min_samples_leaf: float | None = AS_FITTED,
        min_samples_split: int | None = AS_FITTED,
        min_weight_fraction_leaf: float | None = AS_FITTED,
        min_gain: float | None = AS_FITTED,
        prune: Literal["cv", "1se", "pessimistic"] | None = AS_FITTED,
        folds: int | str = AS_FITTED,
        category_guard: bool = AS_FITTED,
        missing: Literal["learn", "surrogate"] = AS_FITTED,
        first_split: Name | None = AS_FITTED,
        seed: int = AS_FITTED,
        threads: int | None = AS_FITTED,
        progress: bool | None = AS_FITTED,
        storage_options: StorageOptions = None,
        **fixed_options: Never,
    ) -> "Tree":
        """Fit the subtree below a node afresh.

        The options mean what they do in `fit`, and one that is left out stays as the tree has it.

        Parameters
        ----------
        data : DataFrame, LazyFrame, Arrow data or path
            The whole table, with the target and every feature. See docs/editing.md#the-data.
        node : int
            The node whose rows are fitted. It may be a leaf.
        features, exclude : name, list of names or polars selector, optional
            The columns to split on. `exclude`, and a selector given as `features`, choose among the
            tree's features. A name in `features` may be of a column that the fit did not have.
        calendar, category_guard, missing, criterion : optional
            How splits are searched for.
        max_depth, max_leaf_nodes, min_samples_leaf, min_samples_split : optional
            Limits on size, which count from `node`. None lifts a limit, but makes
            `min_samples_leaf` automatic. If the fit gave it as a share, it stays as many rows.
        min_weight_fraction_leaf, min_gain : float, optional
            Further limits, which None also lifts.
        prune, folds, time, ids, groups, seed : optional
            How the branch is pruned, and on which folds.
        first_split : name, optional
            The column that `node` must split on. It may be one that the fit did not have.
        threads, progress : optional
            How the fit runs.
        storage_options : dict, optional
            Credentials and settings for a URL, as in `fit`.
        **fixed_options
            The options that belong to the whole tree, which are refused unless they repeat its own
            values: `target`, `task`, `weight`, `count`, `exposure`, `event`, `entry`, `treatment`,
            `control`, `adjust`, `leaf`, `max_terms`, `regressors`, `extrapolate`, `shrinkage`,
            `label`, `class_weight`, `costs` and `monotone`. `memory_limit` and `client` are refused
            too.

        Returns
        -------
        Tree
            A new tree, with every figure taken from `data`.

        Examples
        --------
        >>> import polars as pl
        >>> import frametree as ft
        >>> homes = pl.DataFrame({"area": [30, 40, 90, 120], "rent": [500.0, 600.0, 900.0, 1100.0]})
        >>> stump = ft.fit(homes, "rent", max_depth=1, prune=None)
        >>> stump.grow(homes, 2, max_depth=1).predict(homes).to_list()
        [550.0, 550.0, 900.0, 1100.0]
        """
        arguments = dict(locals())
        changes = {
            name: value
            for name, value in arguments.items()
            if name in DEFINITIONS and name != "storage_options" and value is not AS_FITTED
        }
        data = located(data, storage_options)
        return Tree(growing.grow(self._model, data, node, changes | fixed_options))

    def refit(
        self, data: Data, *, keep: bool = False, storage_options: StorageOptions = None
    ) -> "Tree":
        """Keep the splits, and take every count and estimate from new rows.

        See docs/editing.md#refitting.

        Parameters
        ----------
        data : DataFrame, LazyFrame, Arrow data or path
            The whole table, with the target and every feature. See docs/editing.md#the-data.
        keep : bool, default False
            For a scorecard: keep its terms too, with their knots and groups, and estimate only
            their sizes. Otherwise they are chosen afresh. Other trees have none to choose.
        storage_options : dict, optional
            Credentials and settings for a URL, as in `fit`.

        Returns
        -------
        Tree
            A new tree with the same splits.

        Examples
        --------
        >>> import polars as pl
        >>> import frametree as ft
        >>> homes = pl.DataFrame({"area": [30, 40, 90, 120], "rent": [500.0, 500.0, 900.0, 900.0]})
        >>> tree = ft.fit(homes, "rent")
        >>> next_year = homes.with_columns(pl.col("rent") + 50)
        >>> tree.refit(next_year).predict(homes).to_list()
        [550.0, 550.0, 950.0, 950.0]
        """
        data = located(data, storage_options)
        return Tree(editing.refit(self._model, data, keep))

    # Monitor

    def check(self, data: Data = None, *, storage_options: StorageOptions = None) -> pl.DataFrame:
        """List what deserves a look, in the fit or in new rows.

        Parameters
        ----------
        data : DataFrame, LazyFrame, Arrow data or path, optional
            New rows to compare with those of training. They need not have the target. Without them,
            the findings are those of the fit.
        storage_options : dict, optional
            Credentials and settings for a URL, as in `fit`.

        Returns
        -------
        polars.DataFrame
            A row for each finding: `kind`, `column`, `value` and `message`. It is empty if there is
            none. The kinds for a fit are in docs/honesty.md, and those for new rows in
            docs/monitoring.md.

        See Also
        --------
        drift : Show where in the tree a change lies.

        Examples
        --------
        >>> import polars as pl
        >>> import frametree as ft
        >>> homes = pl.DataFrame({"area": [30, 90] * 100, "rent": [500.0, 900.0] * 100})
        >>> tree = ft.fit(homes, "rent")
        >>> tree.check(homes).is_empty()
        True
        >>> tree.check(pl.DataFrame({"area": [30, 90, None] * 100}))["kind"].to_list()
        ['shift', 'missing']
        """
        data = located(data, storage_options)
        if data is None:
            return findings.as_frame(findings.of_the_fit(self._model))
        return findings.as_frame(of_new_rows(self._model, data))

    def drift(self, data: Data, *, storage_options: StorageOptions = None) -> pl.DataFrame:
        """Compare each node's rows and error on new data with those of training.

        Parameters
        ----------
        data : DataFrame, LazyFrame, Arrow data or path
            New rows with the columns in `inputs`. They need not have the target.
        storage_options : dict, optional
            Credentials and settings for a URL, as in `fit`.

        Returns
        -------
        polars.DataFrame
            A row for each node.

            - `node`, `feature`: the node, and the column that it splits on.
            - `train_rows`, `rows`, `train_share`, `share`: the rows that reach it, and their share
              of all.
            - `train_error`, `error`: their mean validation loss, weighted as in the fit. If the
              data has the target but not the weight column, `train_error` is null. Both are null in
              a survival or effect tree, where `segments(data)` shows the change.
            - `unseen_levels`: the rows whose level in the node's column is not one that the model
              lists; see docs/node-table.md#what-a-model-holds. It is null for a column of over 30
              levels.
            - `newly_missing`: the rows that lack the node's column, or a leaf's regressor, where no
              training row did.
            - `held`: the rows whose inputs or result a model tree held within its leaf's range.

        See Also
        --------
        check : Report only the changes that are too large for chance.

        Examples
        --------
        >>> import polars as pl
        >>> import frametree as ft
        >>> homes = pl.DataFrame({"area": [30, 40, 90, 120], "rent": [500.0, 500.0, 900.0, 900.0]})
        >>> tree = ft.fit(homes, "rent")
        >>> new = pl.DataFrame({"area": [35, 80, 95, 110]})
        >>> tree.drift(new).select("node", "train_share", "share").rows()
        [(0, 1.0, 1.0), (1, 0.5, 0.25), (2, 0.5, 0.75)]
        """
        data = located(data, storage_options)
        return drift.drift(self._model, data)

    def stability(
        self,
        data: Data,
        repeats: int = 30,
        seed: int = 0,
        *,
        storage_options: StorageOptions = None,
    ) -> pl.DataFrame:
        """Search for each split again on bootstrap resamples, to see which would recur.

        Groups, ids, periods and copies that the folds held out whole are drawn whole.

        Parameters
        ----------
        data : DataFrame, LazyFrame, Arrow data or path
            The whole table, with the columns that `refit` needs and any that shaped the folds.
        repeats : int, default 30
            The number of resamples of each node's rows.
        seed : int, default 0
            The seed of the resamples.
        storage_options : dict, optional
            Credentials and settings for a URL, as in `fit`.

        Returns
        -------
        polars.DataFrame
            A row for each inner node.

            - `node`, `split`: the node, and the condition of its left branch.
            - `same_column`: the share of the resamples in which its column gave the best split.
            - `cut_low`, `cut_high`: the middle 90% of that column's best cuts, in the unit of the
              node table's `threshold`. They are null for levels.
            - `runner_up`: the other column that won most often; or, if none ever did, the next
              best.

        Examples
        --------
        >>> import polars as pl
        >>> import frametree as ft
        >>> homes = pl.DataFrame({"area": range(30, 70), "rent": [500.0] * 20 + [900.0] * 20})
        >>> tree = ft.fit(homes, "rent")
        >>> tree.stability(homes, repeats=5).select("split", "same_column").rows()
        [('area ≤ 49', 1.0)]
        """
        data = located(data, storage_options)
        return Report(stability.stability(self._model, data, repeats, seed, branch_text))

    # Export and save

    def expr(
        self,
        output: OutputName = "prediction",
        *,
        label: object = None,
        level: float = 0.9,
        top: int = 3,
        at: Any = None,
        prefix: str = "",
    ) -> pl.Expr:
        """Turn the tree into a native polars expression.

        See docs/using.md#as-a-polars-expression.

        Parameters
        ----------
        output : str, default "prediction"
            What the expression gives.

            - "prediction": the number or the label.
            - "proba": the probability of `label`, or else a struct with that of each class.
            - "leaf", "segment": the leaf's `node`, and its rule in plain words.
            - "interval": a struct of `low` and `high`.
            - "reasons": for equations, a struct of `reason_1` and so on. They name the columns that
              raise the prediction most, and are null where no more do.
            - "survival": the share surviving to `at`. For a list of times, it is a struct with a
              field such as `survival_12` for each.
        label : value, optional
            The class for "proba" and "reasons".
        level : float, default 0.9
            For "interval", the share of new rows that should fall inside.
        top : int, default 3
            For "reasons", how many to give, up to 20.
        at : time or list of times, optional
            For "survival", the times.
        prefix : str, default ""
            What goes before the name of the expression, and of each field of a struct.

        Returns
        -------
        polars.Expr
            The expression, named as its `output`. `.struct.unnest()` makes columns of a struct.

        Examples
        --------
        >>> import polars as pl
        >>> import frametree as ft
        >>> homes = pl.DataFrame({"area": [30, 40, 90, 120], "rent": [500.0, 500.0, 900.0, 900.0]})
        >>> tree = ft.fit(homes, "rent")
        >>> homes.lazy().select(tree.expr(), tree.expr("segment")).collect().row(0)
        (500.0, 'area ≤ 65')
        """
        request = Request(output, label, level, top, at, prefix)
        return expression.expression(self._model, request, plain_rules)

    def where(self, node: int) -> pl.Expr:
        """Turn the path to a node into a polars filter.

        Parameters
        ----------
        node : int
            The node's number, as in the outline.

        Returns
        -------
        polars.Expr
            True for exactly the rows that reach the node, and never null.

        Examples
        --------
        >>> import polars as pl
        >>> import frametree as ft
        >>> homes = pl.DataFrame({"area": [30, 40, 90, 120], "rent": [500.0, 500.0, 900.0, 900.0]})
        >>> tree = ft.fit(homes, "rent")
        >>> homes.filter(tree.where(2))["area"].to_list()
        [90, 120]
        """
        return expression.where(self._model, node)

    def to_sql(
        self,
        dialect: DialectName = "duckdb",
        output: OutputName | Sequence[OutputName] = "prediction",
        label: object = None,
        *,
        table: str | Sequence[str] | None = None,
        level: float = 0.9,
        top: int = 3,
        at: Any = None,
        prefix: str = "",
    ) -> str:
        """Turn the tree into SQL: one short expression, or a whole SELECT.

        The expression is for typed columns. The SELECT also reads numbers and dates that are held
        as text, gives several outputs at once, and works out each term of a scorecard only once.
        See docs/sql.md.

        Parameters
        ----------
        dialect : str, default "duckdb"
            "duckdb", "sqlite", "postgres" or "postgresql", "mysql" or "mariadb", "spark" or
            "databricks", "clickhouse", "bigquery" or "snowflake". See docs/reference/dialects.md.
        output : str or list of str, default "prediction"
            "prediction", "proba", "leaf", "segment", "interval", "reasons" or "survival", as in
            `predict`. More than one column needs `table`.
        label : value, optional
            The class for "proba" and "reasons". It can be left out if the fit named one, or one of
            two classes is True, 1 or yes.
        table : str or list of str, optional
            The table to select from. Its name is quoted whole, so give a qualified one in parts,
            as `("sales", "customers")`.
        level : float, default 0.9
            For "interval", the share of new rows that should fall inside.
        top : int, default 3
            For "reasons", how many to give, up to 20.
        at : time or list of times, optional
            For "survival", the times.
        prefix : str, default ""
            What goes before the name of each output.

        Returns
        -------
        str
            An expression, for a table that has the columns in `inputs`. With `table`, a SELECT of
            all that table's columns, and then the outputs.

        Examples
        --------
        >>> import polars as pl
        >>> import frametree as ft
        >>> homes = pl.DataFrame({"area": [30, 40, 90, 120], "rent": [500.0, 500.0, 900.0, 900.0]})
        >>> tree = ft.fit(homes, "rent")
        >>> print(tree.to_sql("spark", "leaf"))
        CASE
          WHEN TYPEOF(`area`) RLIKE 'string|char' AND `area` IS NOT NULL THEN NULL
          WHEN `area` > 65.0e0 AND NOT ISNAN(`area`) THEN 2
          ELSE 1
        END
        >>> import sqlite3
        >>> database = sqlite3.connect(":memory:")
        >>> _ = database.execute("CREATE TABLE homes AS SELECT 100 AS area")
        >>> query = tree.to_sql("sqlite", ["prediction", "segment"], table="homes")
        >>> database.execute(query).fetchone()
        (100, 900.0, 'area > 65')
        >>> database.close()
        """
        request = Request(output, label, level, top, at, prefix)
        return sql.to_sql(self._model, dialect, request, table, plain_rules)

    def to_python(self) -> str:
        """Turn the tree into a Python module that needs only the standard library.

        See docs/using.md#as-plain-python.

        Returns
        -------
        str
            The module's source. Its `predict`, `apply` and, for classes, `predict_proba` take one
            row as a dict.

        Examples
        --------
        >>> import polars as pl
        >>> import frametree as ft
        >>> homes = pl.DataFrame({"area": [30, 40, 90, 120], "rent": [500.0, 500.0, 900.0, 900.0]})
        >>> tree = ft.fit(homes, "rent")
        >>> module = {}
        >>> exec(tree.to_python(), module)  # or write it to a file, and import that
        >>> module["predict"]({"area": 100})
        900.0
        """
        return python.to_python(self._model)

    def save(self, path: PathLike | IO[bytes], *, storage_options: StorageOptions = None) -> None:
        """Write the tree to one Parquet file, which `load` reads.

        A save that fails or is killed leaves the old file whole. See docs/node-table.md#the-file.

        Parameters
        ----------
        path : path, URL or binary file object
            Where to write. It replaces a model, an empty file, or Parquet that was cut short. Any
            other file is refused.
        storage_options : dict, optional
            Credentials and settings for a URL, as in `fit`.

        Examples
        --------
        >>> import io
        >>> import polars as pl
        >>> import frametree as ft
        >>> homes = pl.DataFrame({"area": [30, 40, 90, 120], "rent": [500.0, 500.0, 900.0, 900.0]})
        >>> tree = ft.fit(homes, "rent")
        >>> file = io.BytesIO()  # or a path, such as "rent.parquet"
        >>> tree.save(file)
        >>> pl.read_parquet(file.getvalue())["rows"].to_list()
        [4, 2, 2]
        """
        storage.save(self._model, path, storage_options)

    def to_arrow(self) -> pa.Table:
        """Turn the tree into an Arrow table, which `from_arrow` reads.

        Returns
        -------
        pyarrow.Table
            The node table, with all else that the tree knows in its schema metadata.

        Examples
        --------
        >>> import polars as pl
        >>> import frametree as ft
        >>> homes = pl.DataFrame({"area": [30, 40, 90, 120], "rent": [500.0, 500.0, 900.0, 900.0]})
        >>> tree = ft.fit(homes, "rent")
        >>> tree.to_arrow()["rows"].to_pylist()
        [4, 2, 2]
        """
        return storage.to_arrow(self._model)

    @classmethod
    def from_arrow(cls, table: pa.Table) -> "Tree":
        """Rebuild a tree from the table that `to_arrow` gave.

        Parameters
        ----------
        table : pyarrow.Table
            The node table, with its metadata. A table that is not one whole tree is refused.

        Returns
        -------
        Tree
            The tree.

        Examples
        --------
        >>> import polars as pl
        >>> import frametree as ft
        >>> homes = pl.DataFrame({"area": [30, 40, 90, 120], "rent": [500.0, 500.0, 900.0, 900.0]})
        >>> tree = ft.fit(homes, "rent")
        >>> ft.Tree.from_arrow(tree.to_arrow()) == tree
        True
        """
        return cls(storage.from_arrow(table))

    # Python's protocols

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Tree):
            return NotImplemented
        return compare.same_tree(self._model, other._model)

    def __hash__(self) -> int:
        return hash((self.target, self._model.shape.right.tobytes()))

    def __reduce__(self) -> tuple[Any, ...]:
        return Tree, (self.to_arrow(),)

    def __str__(self) -> str:
        return wording.for_stdout(outline.outline(self._model, _PRINTED_LEAVES))

    def _repr_html_(self) -> str:
        return str(self.to_html())  # marimo shows nothing for a subclass of str

    def _repr_pretty_(self, printer: Any, is_cycle: bool) -> None:
        """Give IPython the outline, for wherever a notebook is read as plain text."""
        is_inside_another = len(printer.stack) > 1
        printer.text(repr(self) if is_inside_another else self.to_text(_DRAWN_LEAVES))

    def __repr__(self) -> str:
        return wording.for_stdout(f"<{wording.printable(outline.headline(self._model))}>")


def load(path: PathLike | IO[bytes] | bytes, *, storage_options: StorageOptions = None) -> Tree:
    """Read a tree that `Tree.save` wrote, in this release or an earlier one.

    No code in the file is run. A truncated, altered, foreign or newer file is refused.

    Parameters
    ----------
    path : path, URL, binary file object or bytes
        The saved tree.
    storage_options : dict, optional
        Credentials and settings for a URL, as in `fit`.

    Returns
    -------
    Tree
        The tree.

    Examples
    --------
    >>> import io
    >>> import polars as pl
    >>> import frametree as ft
    >>> homes = pl.DataFrame({"area": [30, 40, 90, 120], "rent": [500.0, 500.0, 900.0, 900.0]})
    >>> tree = ft.fit(homes, "rent")
    >>> file = io.BytesIO()  # or a path, such as "rent.parquet"
    >>> tree.save(file)
    >>> ft.load(file.getvalue()) == tree
    True
    """
    return Tree(storage.load(path, storage_options))
