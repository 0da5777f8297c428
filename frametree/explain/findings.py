"""What deserves a look before a tree is trusted."""

from typing import NamedTuple

import polars as pl

from frametree.explain.importance import by_gain
from frametree.model.model import Model
from frametree.runtime.wording import name_text, percent_text
from frametree.targets.leaks import FEWEST_ROWS, Leak

_LEAK_DEPTH = 5
_ROWS_PER_LEAF = 10


class Finding(NamedTuple):
    """A row of the frame that `check` gives."""

    kind: str
    column: str | None
    value: float
    message: str


def as_frame(findings: list[Finding]) -> pl.DataFrame:
    schema = {"kind": pl.String, "column": pl.String, "value": pl.Float64, "message": pl.String}
    return pl.DataFrame(findings, schema, orient="row")


def of_the_fit(model: Model) -> list[Finding]:
    return [*_leak(model), *_dates(model), *_events(model)]


def _leak(model: Model) -> list[Finding]:
    header, rows = model.header, model.table["rows"][0]
    if len(header.features) < 2 or rows < FEWEST_ROWS:
        return []
    if (leak := model.target_type.leak()) is None:
        leak = Leak(*_best_column(model), header.target.name)
        if not leak.share >= model.target_type.leak_share:
            return []
    if leak.column not in (*header.features, *header.regressors):  # it was left out, as an id
        return []
    message = (
        f"{name_text(leak.column)} alone explains {percent_text(leak.share, 0)} of "
        f"{name_text(leak.outcome)}. If it is known only afterwards, leave it out with exclude=."
    )
    return [Finding("leak", leak.column, leak.share, message)]


def _best_column(model: Model) -> tuple[str, float]:
    """The share of the variance that the top splits explain, as far as they keep to one column."""
    shape, spread = model.shape, model.figures.total_squares(model.table)
    if not spread[0]:
        return "", 0.0
    if model.regressors():
        column, share = by_gain(model).row(0)
        left = model.leaves.training_losses(model.table)[shape.is_leaf].sum()
        return column, share * (1 - left / spread[0])
    names = model.table["feature"]
    if names[0] is None:
        return "", 0.0
    is_other = (names != names[0]).fill_null(True).to_numpy() | (shape.depth >= _LEAK_DEPTH)
    kept, top = shape.collapse(is_other)
    is_sound = top.is_leaf.sum() * _ROWS_PER_LEAF <= model.table["rows"][0]
    share = 1 - spread[kept[top.is_leaf]].sum() / spread[0]
    return model.columns[names[0]].source, float(share * is_sound)


def _dates(model: Model) -> list[Finding]:
    tuning = model.header.tuning
    if tuning.skill_by_dates is None:
        return []
    (within, across), column = tuning.skill_by_dates, dict(tuning.units)["periods"]
    message = (
        f"Within these dates a tree could explain {within:.0%} of the target, but only "
        f"{max(across, 0):.0%} in other periods of {name_text(column)}. This tree keeps "
        "what carries over; time=None describes these dates."
    )
    return [Finding("dates", column, within - across, message)]


def _events(model: Model) -> list[Finding]:
    if not model.header.tuning.lacks_events:
        return []
    periods = dict(model.header.tuning.units).get("periods")
    message = "All the events lie in one fold, so no split could be tested on other rows."
    if periods:
        message += f" The folds are periods of {name_text(periods)}; time=None gives random folds."
    return [Finding("events", periods, 0.0, message)]
