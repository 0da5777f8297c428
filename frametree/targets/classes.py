"""A target of classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import polars as pl

from frametree.runtime.compiled import Array, kernel
from frametree.runtime.errors import FrametreeError, listing
from frametree.runtime.tolerances import SUM_TIE
from frametree.runtime.wording import lift_text, number_text, percent_text, printable, shorten
from frametree.targets import intervals
from frametree.targets.base import Cells, Observed, Outcomes, Subtrees, Target, cell, ratio
from frametree.targets.labels import class_codes, class_place, cost_matrix, needs_label, yes_class
from frametree.targets.links import LOGIT, Link
from frametree.targets.metrics import FOR_CLASSES

_BRIER_SHARE = 0.1  # beside costs, so that a split which changes only probabilities still counts
_LISTED_CLASSES = 20


@dataclass(frozen=True)
class Classes(Target):
    title: ClassVar = "Classification"
    metrics: ClassVar = FOR_CLASSES
    leak_share: ClassVar = 0.95
    is_judged_as_grown: ClassVar = False

    classes: pl.Series
    factors: Array  # by class: what `class_weight` multiplied its rows' weights by
    listed_costs: tuple[tuple[int, int, float], ...]
    focus: int | None  # the class whose rate people want
    is_focus_named: bool = False
    is_balanced: bool = False
    is_by_labels: bool = False  # its folds counted wrong labels, and not the Brier score
    implied: int | None = None  # the class that shap and monotone mean, if it is not the focus

    @property
    def labels(self) -> pl.Series:
        return self.classes

    @cached_property
    def costs(self) -> Array | None:
        return cost_matrix(self.listed_costs, len(self.classes))

    def encoded(self, values: pl.Series, strict: bool) -> Array:
        places = class_codes(self.column, values, self.classes)
        if strict and (is_new := places < 0).any():
            raise FrametreeError(
                f"The target {self.column.name!r} holds "
                f"{listing(values.filter(is_new).unique().sort())}, and the tree's classes are "
                f"{listing(self.classes)}. Drop those rows, or fit again."
            )
        return places

    def fit_options(self, by_place: bool) -> dict[str, Any]:
        labels = range(len(self.classes)) if by_place else self.classes.to_list()
        weights = {name: w for name, w in zip(labels, self.factors.tolist(), strict=True) if w != 1}
        costs = {(labels[true], labels[given]): cost for true, given, cost in self.listed_costs}
        label = self.focus if self.is_focus_named else None
        if self.options["monotone"]:
            label = self.focus if self.implied is None else self.implied
        return {
            "label": None if label is None else labels[label],
            "class_weight": "balanced" if self.is_balanced else weights or None,
            "costs": costs or None,
        }

    def decide(self, outputs: Array) -> Array:
        """The class of least expected cost; the first of those that tie within rounding."""
        costs = self.costs
        risk = -outputs if costs is None else outputs @ (costs / max(costs.max(), 1e-300))
        return np.asarray((risk <= risk.min(axis=1, keepdims=True) + SUM_TIE).argmax(axis=1))

    def as_series(self, decided: Array) -> pl.Series:
        return self.classes[decided]

    def class_names(self) -> list[str]:
        return [*map(str, self.classes)]

    def followed(self, label: object) -> int | None:
        if label is None:
            return self.focus
        return class_place(label, self.classes.to_list())

    def meant(self, label: object, what: str) -> int:
        classes, place = self.classes.to_list(), self.followed(label)
        if label is None and what == "shap":
            if self.implied is not None:
                return self.implied
            if place is None and len(classes) != 2:
                return -1
        is_yes = yes_class(classes) == place
        if place is None or not (is_yes or self.is_focus_named or label is not None):
            raise needs_label(what, classes)
        return place

    @property
    def link(self) -> Link:
        return LOGIT

    def response(self, target: Array) -> Array:
        return np.asarray(target == self.focus, np.float64)

    def outputs_at(self, score: Array) -> Array:
        return LOGIT.mean(score[:, None] * ([-1, 1] if self.focus else [1, -1]))

    def score_name(self) -> str:
        return f"log-odds of {self.rated(None)}"

    def losses_by_class(self, outputs: Array) -> Array:
        """The Brier score, or with costs the label's. Both are proper.

        A last column is for a class that the tree never saw, whose place is -1.
        """
        brier = np.empty((len(outputs), len(self.classes) + 1))
        _brier_scores(np.ascontiguousarray(outputs), brier)
        if self.costs is None:
            return brier
        costs = np.pad(self.costs.T, ((0, 0), (0, 1)), constant_values=1)
        return np.asarray(costs[self.decide(outputs)] + _BRIER_SHARE * brier)

    def loss(self, outputs: Array, target: Array) -> Array:
        return self.losses_by_class(outputs)[np.arange(len(target)), target.astype(np.intp)]

    def totals(self, table: pl.DataFrame) -> Array:
        """By node and class: the training rows' own weight."""
        weights = table["class_weights"].list.to_array(len(self.classes)).to_numpy()
        return np.asarray(weights / self.factors)

    def summarise(self, leaf: Array, nodes: int, rows: Outcomes, centre: float) -> Array:
        width = len(self.classes)
        cells = leaf.astype(np.int64) * width + rows.target.astype(np.int64)
        by_class = np.bincount(cells, rows.weight, nodes * width).reshape(nodes, width)
        return np.column_stack([*rows.sizes_by_leaf(leaf, nodes), by_class])

    def observe(self, shape: Subtrees, summary: Array, shown: Array, centre: float) -> Observed:
        sums = shape.sum_up(summary)
        return _observed(sums[:, 0], ratio(np.square(sums[:, 1]), sums[:, 2]), sums[:, 3:], shown)

    def in_training(self, table: pl.DataFrame, shown: Array) -> Observed:
        rows, effective = table["rows"].to_numpy(), table["effective_rows"].to_numpy()
        return _observed(rows, effective, self.totals(table), shown)

    def own_weights(self, table: pl.DataFrame) -> Array:
        return np.asarray(self.totals(table).sum(axis=1))

    def spread(self, table: pl.DataFrame) -> Array:
        weight = (totals := self.totals(table)).sum(axis=1)
        return np.asarray(weight - np.square(totals).sum(axis=1) / np.where(weight > 0, weight, 1))

    def interval(self, seen: Observed) -> tuple[Array, Array]:
        return intervals.for_share(seen.mean, seen.effective)

    def segment_figures(
        self, seen: Observed, leaves: Array, label: object, at: Any
    ) -> dict[str, Array]:
        figures = super().segment_figures(seen, leaves, label, at)
        if self.followed(label) is None:
            return figures
        return figures | _weights_of_evidence(seen.events[leaves], seen.weight[leaves])

    def named_classes(self, shown: Array) -> list[pl.Series]:
        return [self.classes[shown].alias("class")]

    def gains(self, seen: Observed, leaves: Array, label: object) -> tuple[Array, Array]:
        if self.followed(label) is None:
            raise FrametreeError('plot("gains") follows one class. Name it with label=.')
        return super().gains(seen, leaves, label)

    def mix(self, table: pl.DataFrame, outputs: Array, label: object) -> Array:
        if self.followed(label) is None:
            return outputs
        totals = self.totals(table)
        return np.asarray(totals / np.maximum(totals.sum(axis=1, keepdims=True), 1e-300))

    def rated(self, label: object) -> str | None:
        if (place := self.followed(label)) is None:
            return None
        rated, name = self.classes[place], self.column.name
        if not isinstance(rated, bool) and any(map(str.isalpha, str(rated))):
            return str(rated)
        return name if rated == 1 and self.classes.to_list() == [0, 1] else f"{name} = {rated}"

    def node_text(self, seen: Observed, node: int, label: object, is_leaf: bool) -> str:
        if (rated := self.rated(label)) is None or not seen.rows[node]:
            return ""
        share = percent_text(seen.weight[node] / seen.weight[0])
        lift = lift_text(seen.mean[node] / (seen.overall[node] or np.nan))
        aside = f" ({share} of rows, lift {lift})" if is_leaf else ""
        return f", {percent_text(seen.mean[node])} {rated}{aside}"

    def cells(self, training: Observed, held_out: Observed | None, label: object) -> Cells:
        rated = self.rated(label)
        short = f"{rated[:9]}…{rated[-6:]}" if rated and len(rated) > 16 else rated
        heading = "right" if short is None else f"% {printable(short)}"
        cells = {heading: cell(training.mean, percent_text)}
        if held_out is not None:
            cells["held out"] = cell(held_out.mean, percent_text)
        if rated is not None:
            cells["lift"] = cell(training.lift, lift_text)
            cells["share"] = cell(training.share, percent_text)
        return cells

    def score_text(self, loss: float, root: float, weight: float) -> str:
        if self.listed_costs or self.is_by_labels:
            return f"loss {loss / root:.0%} of the root's,"
        weight *= 2 if len(self.classes) == 2 else 1
        name = " ".join([*self.adjustments(), "Brier score"])
        return f"{name} {loss / weight:.3g}, from {root / weight:.3g},"

    def quantity(self, label: object) -> str:
        rated = self.rated(label)
        return self.column.name if rated is None else f"probability of {shorten(rated, 20)}"

    def gains_axes(self, label: object) -> tuple[str, str]:
        name = f"{self.column.name} = {self.classes[self.followed(label) or 0]}"
        return "rows", f"share of {shorten(name, 25)} captured"

    def description(self, table: pl.DataFrame) -> list[str]:
        pairs = zip(self.classes[:_LISTED_CLASSES], self.totals(table[:1])[0], strict=False)
        listed = ", ".join(f"{label} ({number_text(weight)})" for label, weight in pairs)
        more = len(self.classes) - _LISTED_CLASSES
        lines = [f"Classes: {listed}" + (f" and {more:,} more" if more > 0 else "")]
        if self.focus is None:
            return lines
        classes, why = self.classes.to_list(), "as label= asks"
        if not self.is_focus_named:
            other = classes[1 - self.focus]
            other = other if isinstance(other, int | float) else str(other)
            why = "which means yes" if yes_class(classes) == self.focus else "the rarer"
            why += f"; label={other!r} reverses it"
        return [*lines, f"Focus class: {classes[self.focus]}, {why}"]

    def adjustments(self) -> Sequence[str]:
        return ["class-weighted"] * bool(np.ptp(self.factors))


def _observed(rows: Array, effective: Array, totals: Array, shown: Array) -> Observed:
    weight = totals.sum(axis=1)
    rate = ratio(totals[np.arange(len(shown)), shown], weight)
    overall = ratio(totals[0, shown], weight[0])
    return Observed(rows, weight, effective, rate, rate * (1 - rate), overall)


def _weights_of_evidence(events: Array, weight: Array) -> dict[str, Array]:
    """A count of zero is taken as half a row, so that the logarithm stays finite."""
    others, half = np.maximum(weight - events, 0), min(0.5, weight[weight > 0].min(initial=1) / 2)
    floored_events, floored_others = (
        np.where(amount > 0, amount, half) / (amount.sum() or np.nan) for amount in (events, others)
    )
    woe = np.where(weight > 0, np.log(floored_others / floored_events), 0)
    return {
        "events": events.round(9),
        "captured": (events / (events.sum() or np.nan)).cumsum(),
        "woe": woe,
        "iv": np.abs((floored_others - floored_events) * woe),
    }


@kernel
def _brier_scores(shares: Array, scores: Array) -> None:
    for node in range(len(shares)):
        squares = 0.0
        for label in range(shares.shape[1]):
            squares += shares[node, label] * shares[node, label]
        for label in range(shares.shape[1]):
            scores[node, label] = 1 - 2 * shares[node, label] + squares
        scores[node, shares.shape[1]] = 1 + squares
