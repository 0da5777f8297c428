"""The public functions that start from a table: `fit` and `split_candidates`."""

from collections.abc import Mapping
from typing import Any, Literal

import polars as pl

from frametree.encode.roles import open_for_fit
from frametree.explain.candidates import candidates
from frametree.learn.build import build_model, estimated_columns
from frametree.learn.inputs import summarise_inputs
from frametree.learn.learners import learner_for
from frametree.learn.split_columns import split_columns
from frametree.model.figures import routed
from frametree.options import (
    CriterionName,
    Name,
    Names,
    Options,
    Task,
    explains_wrong_calls,
    options_from,
)
from frametree.runtime.progress import Progress
from frametree.search.trainers import open_trainer
from frametree.sources.inputs import Data, located, open_source
from frametree.tree import Tree


@explains_wrong_calls
def fit(
    data: Data,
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
    """Fit a decision tree that predicts the column `target` from the other columns.

    The table needs no encoding or imputing. By default the tree is grown large, and then pruned
    and shrunk by cross-validation. `prune=None, category_guard=False` gives textbook CART.

    The options are keyword-only, and are grouped below by the question that they answer. A fit is
    called cross-validated if `prune` is "cv" or "1se".

    Parameters
    ----------
    data : DataFrame, LazyFrame, Arrow data or path
        A pandas or polars frame; an Arrow table, stream or dataset; a DuckDB relation; an iterable
        of frames or Arrow batches; a dict of lists or a list of dicts; or a path, glob, folder or
        URL, or a list of them. See docs/reference/tables.md#sources.
    target : str or int
        The column to predict. Rows with a missing target are dropped.

    Which columns may it split on?
    ------------------------------
    features : name, list of names or polars selector, optional
        The columns to split on. By default, all the others. The target, weight, count, exposure,
        event, entry, treatment, id, group and fold columns are never features.
    exclude : name, list of names or polars selector, optional
        Columns to leave out, such as those that are known only after the outcome.
    calendar : bool or "auto", default "auto"
        Whether to split on the hour, weekday, day and month of a date as well. "auto" does so in a
        cross-validated fit. See docs/reference/tables.md#calendar-parts.
    category_guard : bool, default True
        Whether to discount the gain that a column of many levels earns by chance. See
        docs/reference/defaults.md#the-category-guard.
    missing : {"learn", "surrogate"}, default "learn"
        Where a row goes if it lacks a split's column: to the side that suited such rows in
        training, or the way that other columns suggest. See docs/reference/methods.md#surrogates.

    What should it predict?
    -----------------------
    task : {"regression", "classification"}, optional
        By default the target's type decides. See docs/reference/tables.md#the-target.
    criterion : {"squared_error", "absolute_error", "poisson", "gini", "entropy"}, optional
        The error that each split lowers. Regression defaults to "squared_error". Classes default
        to "entropy", or to "gini" with a `min_gain` above 0 or in a fit that is not
        cross-validated. See docs/reference/methods.md#criteria.
    label : value, optional
        The focus class, whose rate every node shows; see docs/reading.md#the-focus-class. With
        `event` it is the value that means an event, and with `treatment` the class to count.

    What does a row stand for?
    --------------------------
    weight : name, optional
        A column of how much each row matters, such as a survey weight. A row of weight 3 counts
        three times in every mean and error, but is still one row in leaf sizes and folds, and
        does not narrow an interval as three would. Weight 0 drops the row. A negative, null or
        infinite weight is an error.
    count : name or False, optional
        A column of how many identical rows each stands for, as after a GROUP BY. Unlike a weight,
        a count of 3 is three rows: in leaf sizes, folds, intervals and scores. By default, whole
        weights are taken for counts if the table looks summed, and False keeps them as weights.
        See docs/honesty.md#counts.
    exposure : name, optional
        A column of how long, or how much, each row was at risk, for a target that counts events.
        Unlike a weight or a count, it changes what is predicted: the tree uses "poisson", and gives
        a rate, such as claims per year. Exposure 0 drops the row, which must have no events.

    How long until it happens?
    --------------------------
    event : name, optional
        A column of whether the event happened. The target is then the time until it did, or until
        watching stopped. See docs/survival.md.
    entry : name, optional
        With `event`, a column of the time at which watching began, on the target's clock. See
        docs/survival.md#late-entry.

    Whom did a treatment help?
    --------------------------
    treatment : name, optional
        A column with each row's arm, of two. The tree then predicts the treatment's effect on the
        target. See docs/effects.md.
    control : value, optional
        The arm to compare with. By default it is False, 0, a word for no or "control".
    adjust : name, list of names or polars selector, optional
        The columns, known before the treatment, that the effects allow for. See
        docs/effects.md#arms-that-differ.

    What does a leaf hold?
    ----------------------
    leaf : {"constant", "linear", "scorecard"}, default "constant"
        One value; a linear equation of its own (see docs/model-trees.md); or a few changes to an
        equation that all leaves share (see docs/scorecards.md).
    max_terms : int, optional
        The most terms in a leaf's equation. By default the fit chooses.
    regressors : name, list of names or polars selector, optional
        The columns in the equations of linear leaves. By default they are chosen among the numbers
        and times that are features. See docs/reference/methods.md#regressors.
    extrapolate : bool, default False
        Whether a linear leaf may follow its equation far beyond its training range.
    shrinkage : float, "auto" or "cv", default "auto"
        How strongly each node's prediction is pulled toward its ancestors'. 0 gives plain means and
        rates, and "cv" lets the folds choose. "auto" is "cv" in a cross-validated fit, and
        otherwise 0. See docs/pruning.md#shrinkage.

    How large may it be?
    --------------------
    prune : {"cv", "1se", "pessimistic", None}, default "cv"
        How the grown tree is cut back. "cv" keeps the smallest subtree whose held-out loss is close
        to the lowest, and "1se" may keep a smaller one. "pessimistic" needs no folds, and None
        keeps the grown tree. See docs/pruning.md#choosing-the-size.
    max_depth : int, optional
        The greatest depth of a leaf. The root has depth 0.
    max_leaf_nodes : int, optional
        Grow best-first to this many leaves.
    min_samples_leaf : int or float, optional
        The fewest rows in a leaf, whatever their weight. Under 1, it is a share of the rows. By
        default the fit chooses; see docs/reference/defaults.md#leaf-size.
    min_samples_split : int, default 2
        The fewest rows in a node that is split, whatever their weight.
    min_weight_fraction_leaf : float, default 0.0
        The least share of the weight in a leaf, after class weights and altered priors. It is at
        most 0.5.
    min_gain : float, default 0.0
        A split must lower its node's total `error` by this much, and by more than rounding.

    Which rows are held out together?
    ---------------------------------
    time : name, "auto" or None, default "auto"
        A date, a year, a counter or any other ordered column, whose consecutive periods are the
        folds. Use it when the tree will meet later rows. The column stays a feature. "auto" looks
        for dates, and None neither tunes for nor tests any. See docs/reference/defaults.md#periods.
    ids : name, list of names, "auto" or None, default "auto"
        Columns that name a row or a person. They are never split on, and where an id recurs, its
        rows share a fold. "auto" looks for such columns, unless `features` lists the features.
        None takes none for an id, and tests no new values. See docs/reference/defaults.md#ids.
    groups : name, optional
        One column whose rows share a fold, such as a patient or a store. Unlike `ids`, it is never
        found by itself, and it turns off the search that `time="auto"` makes.
    folds : int or name, default 5
        The number of folds. Or it is a column with a fold for each value: then you assign the rows,
        where with `time`, `ids` and `groups` the fit does. A fold column overrides whatever the fit
        would find, and is refused beside a `time` or `groups` column.
    seed : int, default 0
        The seed of the random folds. A row's fold follows from it and the row's values, so the
        order of the rows plays no part.

    What does a mistake cost?
    -------------------------
    class_weight : "balanced" or dict, optional
        `{class: weight}`, which multiplies each row's weight, and so moves the probabilities.
        "balanced" gives every class the same total weight.
    costs : dict, optional
        `{(true, predicted): cost}`, where an error that is not listed costs 1. Unlike
        `class_weight`, it leaves the probabilities alone. See
        docs/options.md#class-weights-and-costs.

    What must the tree obey?
    ------------------------
    monotone : dict, optional
        `{column: 1}` for a prediction that never falls as the column rises, or -1 for one that
        never rises. See docs/options.md#monotone-constraints.
    first_split : name, optional
        The column that the root must split on. See docs/reference/methods.md#the-first-split.

    Where and how does it run?
    --------------------------
    memory_limit : int or str, optional
        Bytes, or a size such as "512MB". A table that does not fit is streamed. By default it is
        half of the free memory, or of what a container's cap leaves. See docs/large-data.md.
    client : distributed.Client, optional
        A Dask cluster to fit on. See docs/large-data.md#dask.
    storage_options : dict, optional
        Credentials and settings for a URL. See docs/reference/formats.md#object-stores.
    threads : int, optional
        The number of threads. By default, as many as polars uses.
    progress : bool, optional
        Whether to show a bar. By default one shows after two seconds, on a terminal or in a
        notebook.

    Returns
    -------
    Tree
        The fitted tree. `memory_limit`, `client`, `storage_options`, `threads` and `progress` are
        neither saved with it nor compared by `==`.

    Raises
    ------
    FrametreeError
        If the data or an option is wrong, or two options do not combine. See docs/combinations.md.

    See Also
    --------
    read_text : Read a file that needs to be told its separator, encoding or the like.
    Tree.describe : Say what the fit chose, and how it read each column.

    Examples
    --------
    >>> import polars as pl
    >>> import frametree as ft
    >>> homes = pl.DataFrame({"area": [30, 40, 90, 120], "rent": [500.0, 500.0, 900.0, 900.0]})
    >>> print(ft.fit(homes, "rent"))
    Regression tree for rent: 4 rows, 2 leaves, depth 1
    [0] all rows: 4 rows
    ├─ [1] area ≤ 65: 2 rows → 500
    └─ [2] area > 65: 2 rows → 900
    Cross-validated R² 1.000 on random folds.

    With an exposure, the tree predicts a rate, here of claims per year:

    >>> policies = pl.DataFrame(
    ...     {"age": [20, 25, 50, 60], "years": [1.0, 3.0, 4.0, 6.0], "claims": [1, 3, 1, 1]}
    ... )
    >>> tree = ft.fit(policies, "claims", exposure="years", max_depth=1, prune=None)
    >>> tree.predict(policies).round(2).to_list()
    [1.0, 1.0, 0.2, 0.2]
    """
    arguments = dict(locals())
    del arguments["data"]
    return _fit(data, Options(**arguments))


def _fit(data: Data, options: Options) -> Tree:
    """Read the data, grow and prune a tree on it, and name the tree's splits and leaves."""
    with open_source(located(data, options.storage_options)) as source:
        if source.files and options.memory_bytes:
            source.files.hold(options.memory_bytes)
        source, roles, options = open_for_fit(source, options)
        with (
            Progress(options.progress) as progress,
            open_trainer(source, roles, options, progress) as trainer,
        ):
            if source.files:
                source.files.hold(0)
            grown, tuning, encoding, total = learner_for(options).fit(trainer)
            by_leaves = routed(total, grown.router(encoding))
            columns = estimated_columns(grown, encoding, tuning.shrinkage, options, by_leaves)
            inputs = summarise_inputs(grown, encoding)
    del trainer, total, by_leaves  # and with them the rows, before the node table takes its room
    columns |= split_columns(grown, encoding)
    return Tree(build_model(grown, columns, tuning, inputs, encoding, options).trimmed())


def split_candidates(
    data: Data,
    target: Name,
    column: Name,
    *,
    weight: Name | None = None,
    task: Task | None = None,
    criterion: CriterionName | None = None,
    min_samples_leaf: float | None = None,
    min_gain: float = 0.0,
    class_weight: Literal["balanced"] | Mapping[Any, float] | None = None,
    costs: Mapping[tuple[Any, Any], float] | None = None,
    storage_options: Mapping[str, Any] | None = None,
    **other_options: Any,
) -> pl.LazyFrame:
    """List every candidate split of one column, with its gain.

    This shows why a cut won, and what a rounder one would lose. It knows nothing of any tree. For
    a node of one, pass `tree.rows(data, node)` and the tree's `task` and `criterion`.

    Parameters
    ----------
    data : DataFrame, LazyFrame, Arrow data or path
        The rows to split, in any form that `fit` takes.
    target : str or int
        The column to predict.
    column : str or int
        The column to split on.
    weight : name, optional
        A column of row weights.
    task : {"regression", "classification"}, optional
        By default the target's type decides.
    criterion : {"squared_error", "poisson", "gini", "entropy"}, optional
        The error whose fall is the gain. Classes default to "gini" here, whereas a default `fit`
        uses "entropy".
    min_samples_leaf : int or float, optional
        Leave out the splits that have fewer rows on a side. Under 1, it is a share of the rows.
    min_gain : float, default 0.0
        Leave out the splits that gain less.
    class_weight, costs : optional
        As in `fit`.
    storage_options : dict, optional
        Credentials and settings for a URL, as in `fit`.
    **other_options
        Any other option of `fit`. Those that do not bear on one split are ignored. Equations in the
        leaves, "absolute_error", surrogates, `monotone`, `count`, `exposure`, `event` and
        `treatment` are refused.

    Returns
    -------
    polars.LazyFrame
        A row for each split.

        - `threshold`, `lower`, `upper`: for a cut, its value and those of its two neighbours.
        - `levels`: for a category, the levels that go left. Every subset of up to 12 levels is
          listed, and beyond that the prefixes by mean, or by the share of the first class.
        - `missing_left`: whether missing values go left. It is null if no value is missing.
        - `rows_left`, `rows_right`: the rows on each side.
        - `gain`: the fall in `error`, before the category guard's discount.

    See Also
    --------
    Tree.competitors : Give the best split of each feature at a node.

    Examples
    --------
    >>> import polars as pl
    >>> import frametree as ft
    >>> homes = pl.DataFrame({"area": [30, 40, 90, 120], "rent": [500.0, 500.0, 900.0, 900.0]})
    >>> splits = ft.split_candidates(homes, "rent", "area")
    >>> splits.select("threshold", "rows_left", pl.col("gain").round()).collect().rows()
    [(35.0, 1, 53333.0), (65.0, 2, 160000.0), (105.0, 3, 53333.0)]
    """
    arguments = dict(locals())
    del arguments["data"], arguments["column"], arguments["other_options"]
    return candidates(data, column, options_from(**arguments | other_options))
