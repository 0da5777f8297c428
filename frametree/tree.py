"""The public Tree. It delegates, and computes nothing."""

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
from frametree.explain import (
    drift,
    findings,
    html,
    importance,
    outline,
    plot,
    plot_fit,
    plot_segments,
    rules,
    segments,
    shap,
    survival,
    terms,
    watch,
)
from frametree.explain.plain import branch_text, plain_rules
from frametree.export import one_row, python, sql
from frametree.export import polars as expression
from frametree.export.dialects import DialectName
from frametree.model import compare, frames, intervals, labelled, predict, storage
from frametree.model.model import Model
from frametree.options import DEFINITIONS, CriterionName, Name, Names, Task
from frametree.options.checks import check_choice, check_count
from frametree.runtime import wording
from frametree.runtime.errors import FrametreeError, require
from frametree.runtime.forks import refuse_if_forked
from frametree.sources.inputs import Data, located
from frametree.sources.locations import PathLike, StorageOptions

if TYPE_CHECKING:
    from frametree.notebook.widget import Explorer

PlotKind = Literal["tree", "pruning", "importance", "fit", "gains", "split", "terms", "survival"]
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
    """A fitted tree: immutable, comparable with `==` and picklable. From `fit` or `load`."""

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

    @property
    def nodes(self) -> pl.DataFrame:
        """The node table: a row for each node, in preorder."""
        return storage.node_table(self._model)

    @property
    def n_leaves(self) -> int:
        return self._model.n_leaves

    @property
    def depth(self) -> int:
        return int(self._model.shape.depth.max())

    @property
    def task(self) -> Task:
        return self._model.header.task

    @property
    def target(self) -> str:
        return self._model.header.target.name

    @property
    def features(self) -> list[str]:
        """The columns that the fit could split on. Prediction needs only those that it did."""
        return list(self._model.header.features)

    @property
    def classes(self) -> list[Any] | None:
        """The labels in sorted order, or None for regression."""
        return self._model.target_type.labels.to_list() or None

    @property
    def pruning_path(self) -> pl.DataFrame:
        """The weakest-link subtrees: `alpha`, `leaves`, `error`, and `cv_error` and `cv_se`."""
        return pruning.pruning_path(self._model)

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
    def predict(self, data: Data, *, storage_options: StorageOptions = None) -> Any: ...
    def predict(self, data: Data, *, storage_options: StorageOptions = None) -> Any:
        """A Series for pandas or polars, an array for Arrow, and for a LazyFrame or a path a
        LazyFrame with a `prediction` column added. A dict of single values gives a single value.

        >>> import frametree as ft
        >>> tree = ft.fit(pl.DataFrame({"x": [1, 2, 3, 4], "y": ["a", "a", "b", "b"]}), "y")
        >>> tree.predict(pl.DataFrame({"x": [0.5, 7.0]})).to_list()
        ['a', 'b']
        """
        data = located(data, storage_options)
        if one_row.is_row(data):
            return one_row.answer(self._model, "predict", data)
        model, compute = self._model, partial(predict.predictions, self._model)
        return frames.answer(data, model.inputs(), compute, "series", model.categories)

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
        """Each row's leaf, as its `node` in the node table. Answers as `predict` does."""
        data = located(data, storage_options)
        if one_row.is_row(data):
            return one_row.answer(self._model, "apply", data)
        model = self._model
        return frames.answer(data, model.split_inputs, partial(predict.leaves, model), "series")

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
        """A frame of the kind that came in, with a column for each of `classes`."""
        data = located(data, storage_options)
        if one_row.is_row(data):
            return one_row.answer(self._model, "predict_proba", data)
        model = self._model
        return frames.answer(data, model.inputs(), partial(predict.probabilities, model), "frame")

    def score(
        self, data: Data, metric: str | None = None, *, storage_options: StorageOptions = None
    ) -> float:
        """R² or accuracy, unweighted, over the rows that have a target. With an exposure it is
        "d2", the share of the Poisson deviance explained.

        A named metric counts rows by the fit's weight column, if the data has it: "r2", "rmse",
        "mae", "deviance" or "d2"; for classes "accuracy", "auc", "log_loss" or "brier".
        """
        data = located(data, storage_options)
        data = adjusted_rows.to_judge(self._model, data, is_weighted=metric is not None)
        return labelled.score(self._model, data, metric)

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
        """`low` and `high`, between which this share of new rows will have their own target."""
        data = located(data, storage_options)
        intervals.check_level(model := self._model, level)
        inputs = [*model.inputs(), *model.further]
        return frames.answer(data, inputs, partial(intervals.intervals, model, level), "frame")

    def expr(
        self,
        output: Literal["prediction", "leaf", "segment", "proba"] = "prediction",
        *,
        label: object = None,
    ) -> pl.Expr:
        """The tree as a native polars expression, named as its `output`.

        "segment" is the leaf's plain rule. "proba" is a struct, or the probability of `label`.

        >>> import frametree as ft
        >>> table = pl.DataFrame({"x": [1, 2, 3, 4], "y": [0.0, 0.0, 8.0, 8.0]})
        >>> table.lazy().select(ft.fit(table, "y").expr()).collect()["prediction"].to_list()
        [0.0, 0.0, 8.0, 8.0]
        """
        return expression.expression(self._model, output, label, plain_rules)

    def where(self, node: int) -> pl.Expr:
        """True for exactly the rows that reach the node, and never null."""
        return expression.where(self._model, node)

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
        """A smaller tree, with no refit. Give one of:

        alpha: the best subtree when each leaf costs this much `error`.
        leaves: the largest tree on the pruning path with at most so many leaves.
        validation: held-out rows; a subtree goes if its node is no worse on them.
        confidence: C4.5's pessimistic pruning, usually 0.25; lower prunes more.
        node: make this node a leaf, or each of a list of nodes.
        """
        validation = located(validation, storage_options)
        ways: list[tuple[Any, Any]] = [
            (pruning.by_alpha, alpha),
            (pruning.by_leaves, leaves),
            (pruning.by_validation, validation),
            (pruning.by_confidence, confidence),
            (pruning.by_node, node),
        ]
        given = [(way, value) for way, value in ways if value is not None]
        if len(given) != 1:
            raise FrametreeError(
                "prune takes exactly one of alpha=, leaves=, validation=, confidence= and node=."
            )
        way, value = given[0]
        return Tree(way(self._model, value))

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
        """The rows that reach a node, in the kind of frame that came in; lazily for a path."""
        data = located(data, storage_options)
        return node_rows.rows_at(self._model, data, node)

    def competitors(
        self, data: Data, node: int = 0, *, storage_options: StorageOptions = None
    ) -> pl.DataFrame:
        """Each feature's best split of a node, best first: `feature`, `split`, `gain`, `rows_left`.

        >>> import frametree as ft
        >>> table = pl.DataFrame({"a": [1, 2, 3, 4], "b": [1, 2, 2, 2], "y": [0.0, 0.0, 6.0, 6.0]})
        >>> ft.fit(table, "y", prune=None).competitors(table).select("feature", "gain").rows()
        [('a', 36.0), ('b', 12.0)]
        """
        data = located(data, storage_options)
        return editing.competitors(self._model, data, node, partial(branch_text, node=1))

    def split(
        self,
        data: Data,
        node: int,
        column: Name | None = None,
        at: Any = None,
        *,
        keep: bool = False,
        storage_options: StorageOptions = None,
    ) -> "Tree":
        """A new tree in which the node has this one split, with every figure taken from `data`.

        `at` is a cut, or the levels that go left. Without it the column's best split is made, and
        without `column` the best of all. `keep` keeps the branches below, refitted. A column that
        the fit did not have becomes a feature.

        >>> import frametree as ft
        >>> table = pl.DataFrame({"x": [1, 2, 3, 4], "y": [0.0, 0.0, 6.0, 6.0]})
        >>> ft.fit(table, "y", prune=None).split(table, 0, "x", at=3).predict(table).to_list()
        [2.0, 2.0, 2.0, 6.0]
        """
        data = located(data, storage_options)
        return Tree(editing.split(self._model, data, node, column, at, keep))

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
        """A new tree with the node's subtree fitted afresh, by the tree's options and these.

        Size limits count from that node, and None lifts one. Every figure is taken from `data`.
        """
        arguments = dict(locals())
        changes = {
            name: value
            for name, value in arguments.items()
            if name in DEFINITIONS and name != "storage_options" and value is not AS_FITTED
        }
        data = located(data, storage_options)
        return Tree(growing.grow(self._model, data, node, changes | fixed_options))

    def refit(self, data: Data, *, storage_options: StorageOptions = None) -> "Tree":
        """The same splits, with every count and estimate taken from `data`."""
        data = located(data, storage_options)
        return Tree(editing.refit(self._model, data))

    @property
    def inputs(self) -> list[str]:
        """The columns that prediction needs."""
        return [column.source for column in self._model.inputs()]

    @property
    def options(self) -> dict[str, Any]:
        """The target and options of the fit, for `ft.fit(data, **tree.options)`."""
        return fit_options.options_of(self._model)

    def describe(self) -> str:
        """How the tree was fitted, how each column was read, and what was dropped or skipped."""
        return outline.describe(self._model)

    def to_text(self, max_leaves: int | None = None, *, label: object = None, node: int = 0) -> str:
        """The outline that `print` shows, from `node` down: all of it, or `max_leaves`."""
        if max_leaves is not None:
            check_count("max_leaves", max_leaves, 1)
        return outline.Text(outline.outline(self._model, max_leaves, label, node))

    def rules(self, label: object = None) -> pl.DataFrame:
        """A row for each leaf: `node`, `rule`, `rows` and `value`. Classes add the `probability`
        of a `class`, `label` or the focus, and a model tree its `equation` and ranges `held`."""
        return rules.rules(self._model, label)

    def segments(
        self,
        data: Data = None,
        label: object = None,
        *,
        at: Any = None,
        storage_options: StorageOptions = None,
    ) -> pl.DataFrame:
        """A row for each leaf, highest first, with its rule in plain words and what its rows show.

        The rows are those of training, or of `data`. Only held-out rows give honest intervals.
        `at` gives the times at which a survival tree shows the share surviving.
        """
        data = located(data, storage_options)
        return segments.segments(
            self._model, adjusted_rows.comparable(self._model, data), label, at
        )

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
        """Each row's chance of outlasting each time in `at`, and its `median`, from its leaf."""
        data = located(data, storage_options)
        model = self._model
        return frames.answer(data, model.inputs(), survival.survival(model, at), "frame")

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
        """Each row's rule, as `rules` words it. Answers as `predict` does."""
        data = located(data, storage_options)
        if one_row.is_row(data):
            return rules.explanation(self._model, one_row.answer(self._model, "apply", data))
        model = self._model
        return frames.answer(data, model.split_inputs, rules.explainer(model), "series")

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
        """Exact SHAP values: a column for each feature and `baseline`, which sum to the prediction.

        For classification they explain the probability of `label`. Of two classes, that can be
        left out if the fit named one, or one is True, 1 or yes. Of more, it is then the last.
        """
        data = located(data, storage_options)
        model = self._model
        return frames.answer(data, model.split_inputs, shap.Shap(model, label), "frame alone")

    def terms(self, node: int | None = None) -> pl.DataFrame:
        """Each leaf's equation, or one node's: `node`, `column`, `term` and `coefficient`."""
        return terms.terms(self._model, node)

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
        """For equations: a column for each input, `baseline` and `clamp`, which sum to the
        prediction, or to its log-odds or logarithm. A typical row's inputs add nothing."""
        data = located(data, storage_options)
        model = self._model
        return frames.answer(data, model.inputs(), terms.Contributions(model), "frame alone")

    def importance(
        self,
        data: Data = None,
        *,
        metric: str | None = None,
        repeats: int = 5,
        seed: int = 0,
        storage_options: StorageOptions = None,
    ) -> pl.DataFrame:
        """Each feature's share of the gain; or, given data, the loss added by shuffling it.

        That is the tree's own validation loss, unless `metric` names one of those of `score`.
        """
        data = located(data, storage_options)
        if data is None and metric is not None:
            raise FrametreeError("importance needs data to measure a metric on.")
        if data is None:
            return importance.by_gain(self._model)
        data = adjusted_rows.to_judge(self._model, data)
        return importance.by_permutation(self._model, data, repeats, seed, metric)

    def drift(self, data: Data, *, storage_options: StorageOptions = None) -> pl.DataFrame:
        """Each node's rows and error on new data beside those of training, with counts of
        unseen levels and newly missing values. The data need not have the target."""
        data = located(data, storage_options)
        return drift.drift(self._model, data)

    def check(self, data: Data = None, *, storage_options: StorageOptions = None) -> pl.DataFrame:
        """What deserves a look: `kind`, `column`, `value` and `message`. Empty if nothing does.

        The findings are those of the fit; or, given data, the ways in which it is unlike training.
        """
        data = located(data, storage_options)
        model = self._model
        found = findings.of_the_fit(model) if data is None else watch.of_new_rows(model, data)
        return findings.as_frame(found)

    def stability(
        self,
        data: Data,
        repeats: int = 30,
        seed: int = 0,
        *,
        storage_options: StorageOptions = None,
    ) -> pl.DataFrame:
        """Each split, searched for again on resamples: how often its column wins, the middle 90%
        of its cuts, and the `runner_up`. Groups, ids, periods and copies are drawn whole."""
        data = located(data, storage_options)
        return stability.stability(self._model, data, repeats, seed, branch_text)

    def to_sql(
        self,
        dialect: DialectName = "duckdb",
        output: Literal["prediction", "leaf", "proba"] = "prediction",
        label: object = None,
    ) -> str:
        """One SQL expression for "duckdb", "sqlite", "postgres", "mysql", "spark", "clickhouse",
        "bigquery" or "snowflake".

        `output` may be "leaf", or "proba" for the probability of `label`, which can be left out
        if the fit named one, or one of two classes is True, 1 or yes.
        """
        return sql.to_sql(self._model, dialect, output, label)

    def to_python(self) -> str:
        """The source of a module that needs only the standard library.

        Its `predict`, `apply` and, for classes, `predict_proba` take one row as a dict.
        """
        return python.to_python(self._model)

    def to_html(
        self,
        max_leaves: int = _DRAWN_LEAVES,
        *,
        data: Data = None,
        label: object = None,
        node: int = 0,
        storage_options: StorageOptions = None,
    ) -> str:
        """The self-contained picture that a notebook shows. A larger tree shows its top.

        With `data`, its figures stand beside those of training. `node` shows that subtree.
        It is a string, and displays by itself.
        """
        data = located(data, storage_options)
        check_count("max_leaves", max_leaves, 1)
        data = adjusted_rows.comparable(self._model, data)
        return html.to_html(self._model, max_leaves, data, label, node)

    def explore(
        self, data: Data = None, *, held_out: Data = None, storage_options: StorageOptions = None
    ) -> "Explorer":
        """A notebook widget that opens branches and, given `data`, edits them.

        Its `tree` is the tree as edited, and its `code` the Python that repeats the edits. The
        figures of `held_out` rows stand beside those of training.
        """
        require("anywidget", "notebook")
        from frametree.notebook.widget import Explorer

        return Explorer(self, located(data, storage_options), located(held_out, storage_options))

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
        """Draw with matplotlib, and return the Axes.

        "fit" draws over `data`, along one or two `columns`. "importance" shuffles `data` if given.
        "tree" and "gains" put `data` beside training. "split" draws a `node`'s cut over `data`,
        and "tree" its subtree.
        """
        data = located(data, storage_options)
        check_choice("kind", kind, get_args(PlotKind))
        check_count("max_leaves", max_leaves, 1)
        if node != 0 and kind not in ("tree", "split"):
            raise FrametreeError(
                f'plot("{kind}") is of the whole tree. Drop node=, or draw "tree" or "split".'
            )
        if kind in ("tree", "gains"):
            data = adjusted_rows.comparable(self._model, data)
        if kind == "tree":
            return plot.plot_tree(self._model, max_leaves, data, label, node, ax)
        if kind == "gains":
            return plot_segments.plot_gains(self._model, data, label, ax)
        if kind == "split":
            return plot_segments.plot_split(self._model, data, node, ax)
        if kind == "terms":
            return terms.plot_terms(self._model, columns, ax)
        if kind == "survival":
            return survival.plot_survival(self._model, data, ax)
        if kind == "pruning":
            return plot.plot_pruning(self._model, self.pruning_path, ax)
        if kind == "fit":
            return plot_fit.plot_fit(self._model, data, columns, label, ax)
        measure = "share of the gain" if data is None else "loss added when shuffled"
        return plot.plot_importance(self.importance(data), measure, ax)

    def to_arrow(self) -> pa.Table:
        """The node table, with all else that the tree knows in its schema metadata."""
        return storage.to_arrow(self._model)

    @classmethod
    def from_arrow(cls, table: pa.Table) -> "Tree":
        """The inverse of `to_arrow`. A table that is not a whole tree is refused."""
        return cls(storage.from_arrow(table))

    def save(self, path: PathLike | IO[bytes], *, storage_options: StorageOptions = None) -> None:
        """Write one Parquet file, whole or not at all, to a path, a URL or a binary file object."""
        storage.save(self._model, path, storage_options)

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
        return self.to_html()

    def __repr__(self) -> str:
        return wording.for_stdout(f"<{wording.printable(outline.headline(self._model))}>")


def load(path: PathLike | IO[bytes] | bytes, *, storage_options: StorageOptions = None) -> Tree:
    """Read a tree that `Tree.save` wrote. No code in the file is run."""
    return Tree(storage.load(path, storage_options))
