"""Find what deserves a look before a tree is trusted."""

from typing import Literal, NamedTuple

import polars as pl

from frametree.explain.description import dates_text, new_rows_text
from frametree.explain.importance import by_gain
from frametree.explain.report import Report
from frametree.folds.clocks import PARTS_JOINED_BY
from frametree.model.model import Model
from frametree.model.validation import Score, lower_scores, tuned_score
from frametree.runtime.wording import name_text, percent_text
from frametree.targets.leaks import FEWEST_ROWS, Leak

Kind = Literal[
    "leak", "new_rows", "dates", "events", "shift", "unseen", "range", "missing", "score"
]

_LEAK_DEPTH = 5  # of the splits on one column that are credited to it
_ROWS_PER_LEAF = 10  # with fewer, leaves would explain much of the variance by chance


class Finding(NamedTuple):
    """A row of the frame that `check` gives."""

    kind: Kind
    column: str | None
    value: float
    message: str


def as_frame(findings: list[Finding]) -> pl.DataFrame:
    schema = {"kind": pl.String, "column": pl.String, "value": pl.Float64, "message": pl.String}
    return Report(findings, schema, orient="row")


def of_the_fit(model: Model) -> list[Finding]:
    """Return the findings that need no new rows. watch/ has those that do."""
    return _leak(model) + _new_rows(model) + _dates(model) + _events(model)


def _leak(model: Model) -> list[Finding]:
    """Return a finding if one column alone gives the outcome away."""
    header = model.header
    if len(header.features) < 2 or model.table["rows"][0] < FEWEST_ROWS:
        return []
    leak = model.target_type.leak() or _leak_in_tree(model)
    if leak is None:
        return []
    if leak.column not in (*header.features, *header.regressors):  # it was left out, as an id
        return []
    message = (
        f"{name_text(leak.column)} alone explains {percent_text(leak.share, 0)} of "
        f"{name_text(leak.outcome)}. If it is known only afterwards, leave it out with exclude=."
    )
    return [Finding("leak", leak.column, leak.share, message)]


def _leak_in_tree(model: Model) -> Leak | None:
    """Return the tree's leading column, if it explains a suspect share of the target's variance."""
    shape = model.shape
    squares = model.figures.total_squares(model.table)
    root_feature = model.table["feature"][0]
    if not squares[0] or model.header.tuning.lacks_events:
        return None
    if model.regressors():
        column, importance = by_gain(model).row(0)
        unexplained = model.leaves.training_losses(model.table)[shape.is_leaf].sum()
        share = importance * (1 - unexplained / model.leaves.loss_of_the_mean(model.table))
    elif root_feature is None:
        return None
    else:
        # Keep the top splits, as far as they stay on the root's column.
        is_on_other_column = (model.table["feature"] != root_feature).fill_null(True).to_numpy()
        kept, top = shape.collapse(is_on_other_column | (shape.depth >= _LEAK_DEPTH))
        if top.is_leaf.sum() * _ROWS_PER_LEAF > model.table["rows"][0]:
            return None
        column = model.columns[root_feature].source
        share = float(1 - squares[kept[top.is_leaf]].sum() / squares[0])
    is_suspect = share >= model.target_type.leak_share
    return Leak(column, share, model.header.target.name) if is_suspect else None


def _new_rows(model: Model) -> list[Finding]:
    """Return a finding for each kind of new rows on which the fit scored notably lower."""
    scores = model.header.tuning.scores
    findings = []
    for score in lower_scores(scores):
        tuned = tuned_score(scores)
        assert tuned is not None
        message = (
            f"The fit's skill is {tuned.skill:.2f} on {new_rows_text(tuned)}, but "
            f"{score.skill:.2f} on {new_rows_text(score)}. {_remedy(model, score)}"
        )
        findings.append(Finding("new_rows", score.column, tuned.skill - score.skill, message))
    return findings


def _remedy(model: Model, score: Score) -> str:
    """Name the option that fits a tree for the rows of this score."""
    if score.column is None:
        return (
            "Neighbouring rows are alike. If new rows come later, number the rows in a column, and "
            "name it in time=; if they are of new units, name those in groups=."
        )
    if score.kind == "later":
        year, *_ = score.column.split(PARTS_JOINED_BY)
        column = score.column if score.column in model.columns else year
        return f"If new rows come later, fit with time={column!r}."
    if score.kind == "ahead":
        advice = "Every row to come gets the level of the last dates, so refit often"
        if score.column not in model.columns or len(model.header.features) == 1:
            return f"{advice}."
        return f"{advice}, or fit with time={score.column!r}, exclude={score.column!r}."
    header = model.header
    options = header.options
    must_stay = options["first_split"], *(options["monotone"] or ()), *(options["adjust"] or ())
    if len(header.features) == 1 or score.column in must_stay:
        return "Expect the lower one wherever new rows bring new values."
    ids = options["ids"] if isinstance(options["ids"], list) else []
    option = f"ids={[score.column, *ids]}" if header.tuning.units else f"groups={score.column!r}"
    return f"If new rows bring new values, {option} holds them out, and does not split on them."


def _dates(model: Model) -> list[Finding]:
    """Return a finding if what explains the training dates does not carry over to others."""
    tuning = model.header.tuning
    if tuning.skill_by_dates is None:
        return []
    within, across = tuning.skill_by_dates
    _, column = tuning.units[0]
    message = (
        f"Within these dates a tree could explain {within:.0%} of the target, but only "
        f"{max(across, 0):.0%} in other periods of {dates_text(column)}. This tree keeps "
        "what carries over; time=None describes these dates."
    )
    return [Finding("dates", column, within - across, message)]


def _events(model: Model) -> list[Finding]:
    """Return a finding if one fold held all the events."""
    if not model.header.tuning.lacks_events:
        return []
    column = dict(model.header.tuning.units).get("periods")
    message = "All the events lie in one fold, so no split could be tested on other rows."
    if column:
        message += f" The folds are periods of {dates_text(column)}; time=None gives random folds."
    return [Finding("events", column, 0.0, message)]
