"""A sum of hinges and indicators in each leaf. Most of it is shared by all the leaves.

A hinge is a number clipped to a range, so a column's hinges add up to a piecewise linear curve.
Their ends are its knots.
"""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self, cast

import numpy as np
import polars as pl

from frametree.encode.encoding import Encoding
from frametree.features.feature import Feature
from frametree.features.terms import (
    Indicator,
    code_text,
    indicator_text,
    is_of_number,
    knot_text,
    term_values,
)
from frametree.model import formula as form
from frametree.model.arrow_columns import require
from frametree.model.figures import ByLeaves
from frametree.model.grown import Grown
from frametree.model.header import Header
from frametree.model.leaves.base import Leaves
from frametree.model.leaves.constants import Constants
from frametree.model.leaves.equations import LINE_EMS, Coefficients, Equations, ShownTerm
from frametree.model.leaves.phrases import TermWords, amount_text, term_words
from frametree.model.leaves.shares import Shares
from frametree.model.shape import Shape
from frametree.model.split import Test
from frametree.model.summaries import NodeEquations
from frametree.options import Options
from frametree.runtime.compiled import Array
from frametree.runtime.tolerances import RESULT_TIE, SUM_TIE
from frametree.runtime.wording import either, lost_digits, number_text, printable
from frametree.targets import Target
from frametree.targets.classes import Classes
from frametree.targets.numbers import Numbers

_MOST_PICTURED_CHANGES = 3
_MOST_NAMED_LEVELS = 3  # of an indicator. More are a group, which is listed once


@dataclass(frozen=True)
class Scorecards(Equations):
    """A scorecard's equation at each node.

    Each regressor is one term, a hinge or an indicator, so a column may be several regressors. A
    hinge has the same range at every node.
    """

    title: ClassVar = "scorecard"
    has_shared_equation: ClassVar = True
    table_columns: ClassVar = Equations.table_columns | Shares.table_columns
    figure_columns: ClassVar = {"mean_error": pl.Float64()}  # the loss of the node's mean alone

    indicators: tuple[Indicator, ...] = ()  # by regressor, with None for a hinge

    @classmethod
    def estimate(
        cls, grown: Grown, encoding: Encoding, strengths: Sequence[float], options: Options
    ) -> list[Self]:
        means = cls._means(encoding.target_type, grown.nodes)
        terms = encoding.regressors
        equations = _equations_of(grown)
        coefficients = Coefficients(
            intercept=equations.intercept.copy(),
            slopes=equations.slopes.copy(),
            low=np.tile(terms.low, (len(grown.nodes), 1)),
            high=np.tile(terms.high, (len(grown.nodes), 1)),
            output_low=equations.output_low.copy(),
            output_high=equations.output_high.copy(),
            fill=terms.fill,
            extrapolate=False,
        )
        return [
            cls(
                means.target_type,
                means,
                encoding.roles.regressors,
                coefficients,
                encoding.indicators,
            )
        ]

    @staticmethod
    def _means(target_type: Target, nodes: Array) -> Leaves:
        """Return the leaves that predict only each node's mean."""
        return Constants(cast(Numbers, target_type), nodes["value"].copy())

    def completed(self, grown: Grown, by_leaves: ByLeaves) -> Self:
        return self

    def figures(self, grown: Grown, by_leaves: ByLeaves) -> dict[str, Array]:
        fitted = _equations_of(grown).fitted_loss.copy()
        by_mean = _equations_of(grown).constant_loss.copy()
        nodes = grown.nodes.copy()
        nodes["error"] = by_mean
        figures = self.means.figures(replace(grown, nodes=nodes), by_leaves)
        return figures | {"fitted_error": fitted, "mean_error": by_mean}

    @classmethod
    def from_table(cls, table: pl.DataFrame, header: Header, target_type: Target) -> Self:
        equations = super().from_table(table, header, target_type)
        require(len(header.flags) == len(header.regressors), "coefficients", "lacks some terms")
        return replace(equations, indicators=header.flags)

    def check(self, table: pl.DataFrame, shape: Shape) -> None:
        super().check(table, shape)
        self.means.check(table, shape)
        for column, indicator in zip(self.regressors, self.indicators, strict=True):
            is_valid = indicator is not None if column.has_levels else is_of_number(indicator)
            require(is_valid, "coefficients", f"has a term that does not suit {column.name!r}")

    def regressor_values(self, frame: pl.DataFrame, positions: Sequence[int]) -> Array:
        matrix = np.zeros((len(self.regressors), frame.height))
        for column in dict.fromkeys(self.regressors[position] for position in positions):
            terms = [j for j in positions if self.regressors[j].name == column.name]
            indicators = [self.indicators[j] for j in terms]
            matrix[terms] = term_values(
                column, indicators, self._codes_of(column), frame[column.source]
            )
        return matrix.T.copy()

    def outputs(self, nodes: Array, regressors: Array, rows: Array) -> Array:
        return self.target_type.outputs_at(self.scores(nodes, regressors, rows))

    def _input(self, position: int) -> form.Formula:
        column = self.regressors[position]
        indicator = self.indicators[position]
        if indicator is None:
            hinges = [j for j in self._terms_of(column) if self.indicators[j] is None]
            ordinal = str(hinges.index(position) + 1)
            return form.Named("terms", (column.name, ordinal), super()._input(position))
        is_set: form.Formula
        if indicator and not column.has_levels:
            is_set = form.EqualsAny(form.Number(column), (float(indicator[0]),))
        elif indicator:
            test = Test(column, math.nan, None, levels=indicator, match_left=True, agreement=1.0)
            is_set = form.Coalesce((form.MemberOf(test, among=True), form.Constant(False)))
        else:  # the indicator of a missing value
            is_set = form.Coalesce((form.IfPresent(column, outcome=False), form.Constant(True)))
        group = self._group_numbers.get(position)
        words = ("group", str(group)) if group else ("is", *(indicator or ("", "missing")))
        one_or_zero = form.Choice(is_set, form.Constant(1), form.Constant(0))
        return form.Named("terms", (column.name, *words), one_or_zero)

    def _filled(self, position: int) -> form.Formula:
        column = self.regressors[position]
        filled = super()._filled(position)
        if not (codes := self._codes_of(column)):
            return filled
        fill = form.Constant(float(self.coefficients.fill[position]))
        return form.Choice(form.EqualsAny(form.Number(column), codes), fill, filled)

    def _codes_of(self, column: Feature) -> tuple[float, ...]:
        """Return the special codes of a number, which its hinges take for missing values."""
        indicators = (self.indicators[j] for j in self._terms_of(column) if not column.has_levels)
        return tuple(float(indicator[0]) for indicator in indicators if indicator)

    def formula(self, shape: Shape) -> form.Formula:
        score = self._score(shape)
        return score if self.target_type.loss.has_identity_link else form.Exp(score)

    def _score(self, shape: Shape) -> form.Formula:
        """Return the formula of the shared equation, plus the changes on the row's way down."""
        intercept = self.coefficients.intercept
        slopes = self.coefficients.slopes
        terms = {j: self._input(j) for j in self.regressors_at(shape.is_leaf)}

        def weighted_sum(intercept: Array, slopes: Array) -> form.WeightedSum:
            used = [j for j in terms if slopes[:, j].any()]
            products = tuple((form.coefficient(slopes[:, j]), terms[j]) for j in used)
            return form.WeightedSum(form.coefficient(intercept), products)

        total: form.Formula = weighted_sum(intercept[:1], slopes[:1])
        if len(intercept) > 1:
            changes = form.AlongPath(weighted_sum(intercept - intercept[0], slopes - slopes[0]))
            parts = (
                form.Named("sums", ("shared",), total),
                form.Named("sums", ("changes",), changes),
            )
            total = form.Sum(parts)
        return form.Named("sums", ("score",), self._held_result(total))

    def partial_sum(self, intercept: Array, positions: Iterable[int]) -> form.Formula:
        return form.AlongPath(self._weighted_sum(intercept, positions))

    def importances(self, table: pl.DataFrame, shape: Shape) -> tuple[Array, dict[str, float]]:
        """Share the gain of the root's equation among its columns, by their curves' variances."""
        spreads: dict[str, float] = {}
        for position in self.regressors_at(np.array([0])):
            name = self.regressors[position].source
            share = self.coefficients.fill[position]
            span = (self.coefficients.high - self.coefficients.low)[0, position]
            swing = self.coefficients.slopes[0, position] * span
            before = spreads.get(name, 0.0)
            # A hinge is taken to be uniform over its range, and a column's hinges move together.
            if self.indicators[position] is None:
                spreads[name] = before + swing * (1 / 12) ** 0.5
            else:
                spreads[name] = math.hypot(before, swing * (share * (1 - share)) ** 0.5)
        fitted = self.training_losses(table)
        total = sum(s * s for s in spreads.values())
        gain = max(self.loss_of_the_mean(table) - fitted[0], 0) / (total or 1)
        by_column = {name: gain * spread * spread for name, spread in spreads.items()}
        return np.maximum(shape.step_gains(fitted), 0), by_column

    def root_loss(self, table: pl.DataFrame) -> float:
        return float(table["mean_error"][0])

    def loss_of_the_mean(self, table: pl.DataFrame) -> float:
        """Return the loss of the overall mean, as `root_loss` does, but without class weights."""
        return self.root_loss(table)

    def is_held(self, nodes: Array, regressors: Array) -> Array:
        """Tell whether each row's sum was clipped. A clipped hinge is no sign of new values."""
        score = self.scores(nodes, regressors, np.arange(len(nodes)))
        low, high = self.coefficients.output_low[nodes], self.coefficients.output_high[nodes]
        return np.asarray((score <= low) | (score >= high))

    # Wording

    def shown_terms(self, node: int) -> list[ShownTerm]:
        return self._shown_terms(self.coefficients.intercept[node], self.coefficients.slopes[node])

    def _shown_terms(self, intercept: float, slopes: Array) -> list[ShownTerm]:
        """Return the baseline, and then each column's terms, from the widest curve down.

        A curve starts at 0, so the baseline takes in what each hinge adds at its low end.
        """
        shown = [ShownTerm(None, "baseline", intercept + slopes @ self.coefficients.low[0])]
        curves = self._curves(slopes)
        ranges = {column: np.ptp(added) for column, (_, added) in curves.items()}
        for column in sorted(curves, key=lambda column: -ranges[column]):
            shown += self._terms_of_column(slopes, column)
        return shown

    def _terms_of_column(self, slopes: Array, column: Feature) -> list[ShownTerm]:
        """Return a column's slope between each two knots, and then what each indicator adds."""
        terms = [j for j in self._terms_of(column) if slopes[j]]
        hinges = [j for j in terms if self.indicators[j] is None]
        low, high = self.coefficients.low[0, hinges], self.coefficients.high[0, hinges]
        knots = np.unique([low, high])
        shown = []
        for start, stop in itertools.pairwise(knots.tolist()):
            slope = slopes[hinges] @ ((low <= start) & (high >= stop))
            if not slope:
                continue
            if column.whole_span == (0, 1):
                shown.append(ShownTerm(column, "is 1", slope))
            else:
                ends = f"from {knot_text(column, start)} to {knot_text(column, stop)}"
                shown.append(ShownTerm(column, ends, slope, np.diff(knots).min()))
        at_median = self._added_at_median(slopes, hinges)
        for j in self._terms_of(column):
            indicator = self.indicators[j]
            is_code = bool(indicator and hinges)  # which is off the line, even if it adds nothing
            if indicator is not None and (slopes[j] or is_code):
                term = f"is {indicator_text(column, indicator)}"
                shown.append(ShownTerm(column, term, slopes[j] + at_median, 0, at_median, j))
        return shown

    def _added_at_median(self, slopes: Array, hinges: list[int]) -> float:
        """Return what a column's hinges add for a missing value, which they take as the median."""
        low, high = self.coefficients.low[0, hinges], self.coefficients.high[0, hinges]
        return float(slopes[hinges] @ (self.coefficients.fill[hinges].clip(low, high) - low))

    def fills(self) -> dict[str, float]:
        terms = zip(self.regressors, self.indicators, self.coefficients.fill.tolist(), strict=True)
        return {column.name: fill for column, indicator, fill in terms if indicator is None}

    def curves(self, node: int) -> dict[Feature, tuple[Array, Array]]:
        return self._curves(self.coefficients.slopes[node])

    def _curves(self, slopes: Array) -> dict[Feature, tuple[Array, Array]]:
        columns = {self.regressors[j].name: self.regressors[j] for j in np.flatnonzero(slopes)}
        return {column: self._curve(slopes, column) for column in columns.values()}

    def _terms_of(self, column: Feature) -> list[int]:
        return [j for j, regressor in enumerate(self.regressors) if regressor.name == column.name]

    def _curve(self, slopes: Array, column: Feature) -> tuple[Array, Array]:
        """Return a column's knots or levels, and what it adds at each. NaN means missing."""
        terms = self._terms_of(column)
        hinges = [j for j in terms if self.indicators[j] is None]
        if not hinges:
            return self._curve_of_levels(slopes, column, terms)
        low, high = self.coefficients.low[0, hinges], self.coefficients.high[0, hinges]
        knots = np.unique([low, high])
        added = (knots[:, None].clip(low, high) - low) @ slopes[hinges]
        missing_indicators = [j for j in terms if self.indicators[j] == ()]
        if not missing_indicators:
            return knots, added
        if_missing = slopes[missing_indicators].sum() + self._added_at_median(slopes, hinges)
        return np.append(knots, np.nan), np.append(added, if_missing)

    def _curve_of_levels(
        self, slopes: Array, column: Feature, terms: list[int]
    ) -> tuple[Array, Array]:
        """Return the curve of a column whose terms are all indicators."""
        groups = {j: (f"group {number}",) for j, number in self._group_numbers.items()}
        indicators = [groups.get(j) or self.indicators[j] or ("missing",) for j in terms]
        named = [level for indicator in indicators for level in indicator]
        unnamed = column.levels if column.kind == "ordered" else ["others"]
        levels = list(dict.fromkeys([*unnamed, *named]))
        is_set = np.array([[level in indicator for indicator in indicators] for level in levels])
        return np.array(levels), is_set @ slopes[terms]

    def _words(self, shown: Iterable[ShownTerm]) -> list[TermWords]:
        """Word terms. A group of levels goes by its number, and an idle code is left out."""
        words = []
        for term in shown:
            if term.position in self._group_numbers:
                term = term._replace(term=f"is in group {self._group_numbers[term.position]}")
            if term.position < 0 or term.coefficient != term.at_median:
                words.append(term_words(term))
        return words

    def term_table(self, node: int) -> list[tuple[str, str, str]]:
        baseline, *shown = self.shown_terms(node)
        terms = (term_words(term) for term in shown if term.coefficient != term.at_median)
        return [("baseline", self._baseline_text(baseline.coefficient), ""), *terms]

    @cached_property
    def _group_numbers(self) -> dict[int, int]:
        """By regressor, the number within its column of each group that is too long to repeat."""
        numbers = {}
        counts: Counter[str] = Counter()
        for j, column in self.regressors_at(np.arange(len(self.coefficients.slopes))).items():
            if column.kind == "category" and len(self.indicators[j] or ()) > _MOST_NAMED_LEVELS:
                counts[column.name] += 1
                numbers[j] = counts[column.name]
        return numbers

    def _changes(self, node: int, since: int = 0, ems: float | None = None) -> list[str]:
        """Word how a node's equation differs from an ancestor's: the offset, then each term."""
        intercept = self.coefficients.intercept
        slopes = self.coefficients.slopes
        offset, *shown = self._shown_terms(
            intercept[node] - intercept[since], slopes[node] - slopes[since]
        )
        if not shown and abs(offset.coefficient) <= RESULT_TIE * abs(intercept[0]):
            return ["no change"]
        terms = [words.shortened(ems) if ems else words for words in self._words(shown)]
        return [amount_text(offset.coefficient), *(words.phrase() for words in terms)]

    def step_text(self, node: int, parent: int) -> str:
        return "; ".join(self._changes(node, parent))

    def text(self, node: int, digits: int = 6) -> str:
        (_, baseline, _), *terms = self.term_table(node)
        return "; ".join([baseline, *(TermWords(*term).phrase() for term in terms)])

    def _baseline_text(self, baseline: float) -> str:
        """Word the baseline, with more digits where the target varies little beside its size."""
        span = self.coefficients.output_high[0] - self.coefficients.output_low[0]
        lost = lost_digits(abs(baseline), span / 10)
        return number_text(baseline, 3 + lost) if lost else amount_text(baseline, signed=False)

    def outline_heading(self) -> str:
        return f"change to the {self.wording.raw_prediction_name()}"

    def outline_text(self, node: int, label: object) -> str:
        return "; ".join(self._changes(node))

    def picture_lines(self, node: int, label: object) -> list[tuple[str, bool]]:
        offset, *changes = self._changes(node, ems=LINE_EMS)
        if len(changes) > _MOST_PICTURED_CHANGES:
            n_shown = _MOST_PICTURED_CHANGES - 1
            changes = [*changes[:n_shown], f"and {len(changes) - n_shown} more"]
        return [(offset, True), *((printable(change), False) for change in changes)]

    def shared_lines(self, node: int) -> list[str]:
        baseline, *shown = self.shown_terms(node)
        predicted = self.wording.raw_prediction_name()
        start = f"Shared equation: {predicted} = {self._baseline_text(baseline.coefficient)}"
        lines = [f"{start}, plus" if shown else start]
        by_column = itertools.groupby(shown, lambda term: term.column and term.column.name)
        for name, column_terms in by_column:
            phrases = (words.phrase(with_name=False) for words in self._words(column_terms))
            lines.append(f"  {name}: {', '.join(phrases)}")
        return lines + self._group_lines() + self._median_lines()

    def _group_lines(self) -> list[str]:
        return [
            f"Group {number} of {self.regressors[j].name}: {', '.join(self.indicators[j] or ())}"
            for j, number in self._group_numbers.items()
        ]

    def _median_lines(self) -> list[str]:
        """Say what each line takes a missing number for, and its special codes too."""
        used = self.regressors_at(np.arange(len(self.coefficients.slopes)))
        phrases = {}
        for j, column in used.items():
            if self.indicators[j] is None:
                phrase = f"{column.name} {knot_text(column, self.coefficients.fill[j])}"
                codes = [code_text(code) for code in self._codes_of(column)]
                phrases[column.name] = f"{phrase} (as does {either(codes)})" if codes else phrase
        return [f"A missing number counts as: {'; '.join(phrases.values())}"] if phrases else []

    def held_text(self, node: int) -> str:
        return ""

    def validated_constant_loss(self, table: pl.DataFrame, root: float) -> float:
        return self.root_loss(table) or root

    def training_text(self, table: pl.DataFrame, shape: Shape, training: str) -> list[str]:
        loss = self.training_losses(table)[shape.is_leaf].sum()
        root = self.loss_of_the_mean(table)
        weight = self.target_figures.sample_weights(table)[0]
        score = self.wording.score_text(loss, root or 1, weight)
        return [f"{training} {score.removesuffix(',')}"] if root else []

    def notes(self, is_shrunk: bool) -> list[str]:
        coefficients = self.coefficients
        notes = ["Lines start at 0, and are level beyond their ends."]
        if len(coefficients.intercept) > 1:
            notes.insert(0, "A row's changes add to the shared equation.")
        if self.target_type.loss.has_identity_link:
            ends = coefficients.output_low[0], coefficients.output_high[0]
            digits = 6 + lost_digits(abs(ends[1]), ends[1] - ends[0])
            low, high = (number_text(end, digits) for end in ends)
            notes.append(f"The sum is held within {low} to {high}.")
        return notes + self.means.notes(is_shrunk=False)


@dataclass(frozen=True)
class ClassScorecards(Scorecards):
    """A scorecard for two classes, whose sum is the log-odds of the focus class."""

    target_type: Classes

    @staticmethod
    def _means(target_type: Target, nodes: Array) -> Leaves:
        target_type = cast(Classes, target_type)
        mean = nodes["value"]
        shares = np.column_stack([1 - mean, mean] if target_type.focus else [mean, 1 - mean])
        return Shares(target_type, shares * nodes["weight"][:, None], shares)

    def _log_odds(self, shape: Shape) -> list[form.Formula]:
        """Return the formula of each class's log-odds."""
        score = self._score(shape)
        if self.target_type.focus:
            return [form.Negative(score), score]
        return [score, form.Negative(score)]

    def formula(self, shape: Shape) -> form.Formula:
        target_type = self.target_type
        costs = (
            1 - np.eye(2)
            if target_type.costs is None
            else target_type.costs / target_type.costs.max()
        )
        # As `decide` does, a tie goes to the first class.
        cut = math.log((costs[0, 1] + SUM_TIE) / (costs[1, 0] - SUM_TIE))
        first = form.ByLeaf(target_type.as_series(np.full(len(shape.right), 0)))
        last = form.ByLeaf(target_type.as_series(np.full(len(shape.right), 1)))
        return form.Choice(form.Exceeds(self._log_odds(shape)[1], cut), last, first)

    def output_formulas(self, shape: Shape) -> list[form.Formula]:
        return [form.Logistic(log_odds) for log_odds in self._log_odds(shape)]

    def loss_of_the_mean(self, table: pl.DataFrame) -> float:
        return float(self.means.training_losses(table)[0])

    def gauge_title(self) -> str:
        return "class mix"


def _equations_of(grown: Grown) -> NodeEquations:
    assert isinstance(grown.summary, NodeEquations)
    return grown.summary
