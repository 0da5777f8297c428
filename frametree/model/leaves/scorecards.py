"""A sum of broken lines and flags in each leaf. Most of it is shared by all the leaves."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self, cast

import numpy as np
import polars as pl

from frametree.encode.encoding import Encoding
from frametree.features.feature import NANOSECONDS, Feature
from frametree.features.terms import Indicator, indicator_text, knot_text, term_values, unit_text
from frametree.model import formula as form
from frametree.model.arrow_columns import require
from frametree.model.figures import ByLeaves
from frametree.model.grown import Grown
from frametree.model.header import Header
from frametree.model.leaves.base import Leaves
from frametree.model.leaves.constants import Constants
from frametree.model.leaves.equations import Coefficients, Equations, Piece
from frametree.model.leaves.shares import Shares
from frametree.model.shape import Shape
from frametree.model.split import Test
from frametree.model.summaries import NodeEquations
from frametree.options import Options
from frametree.runtime.compiled import Array
from frametree.runtime.tolerances import RESULT_TIE, SUM_TIE
from frametree.runtime.wording import lost_digits, number_text, shorten
from frametree.targets import Target
from frametree.targets.classes import Classes
from frametree.targets.numbers import Numbers

_SECONDS = {"day": 86_400, "hour": 3_600, "minute": 60, "second": 1}


@dataclass(frozen=True)
class Scorecards(Equations):
    """A regressor is a term, so a column may be several, each with its own range."""

    title: ClassVar = "scorecard"
    strengths: ClassVar = (0,)  # each change is shrunk by its own evidence
    least_slack: ClassVar = 0.002
    table_columns: ClassVar = Equations.table_columns | Shares.table_columns
    figure_columns: ClassVar = {"mean_error": pl.Float64()}  # the loss of the node's mean alone

    flags: tuple[Indicator, ...] = ()

    @classmethod
    def estimate(
        cls, grown: Grown, encoding: Encoding, strengths: Sequence[float], options: Options
    ) -> list[Self]:
        means, terms = cls._means(encoding.target_type, grown.nodes), encoding.regressors
        equations = _equations_of(grown)
        own = Coefficients(
            intercept=equations.intercept.copy(),
            slopes=equations.slopes.copy(),
            low=np.tile(terms.low, (len(grown.nodes), 1)),
            high=np.tile(terms.high, (len(grown.nodes), 1)),
            output_low=equations.output_low.copy(),
            output_high=equations.output_high.copy(),
            fill=terms.fill,
            extrapolate=False,
        )
        return [cls(means.target_type, means, encoding.roles.regressors, own, encoding.flags)]

    @staticmethod
    def _means(kind: Target, nodes: Array) -> Leaves:
        return Constants(cast(Numbers, kind), nodes["value"].copy())

    @classmethod
    def constant_loss(cls, grown: Grown) -> float | None:
        return float(_equations_of(grown).constant_loss[0])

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
    def from_table(cls, table: pl.DataFrame, header: Header, kind: Target) -> Self:
        own = super().from_table(table, header, kind)
        require(len(header.flags) == len(header.regressors), "coefficients", "lacks some terms")
        return replace(own, flags=header.flags)

    def check(self, table: pl.DataFrame, shape: Shape) -> None:
        super().check(table, shape)
        self.means.check(table, shape)
        for column, flag in zip(self.regressors, self.flags, strict=True):
            is_valid = flag == () or column.has_levels == (flag is not None)
            require(is_valid, "coefficients", f"has a term that does not suit {column.name!r}")

    def regressor_values(self, frame: pl.DataFrame, places: Sequence[int]) -> Array:
        matrix = np.zeros((len(self.regressors), frame.height))
        for column in dict.fromkeys(self.regressors[place] for place in places):
            own = [place for place in places if self.regressors[place].name == column.name]
            matrix[own] = term_values(column, [self.flags[j] for j in own], frame[column.source])
        return matrix.T.copy()

    def outputs(self, nodes: Array, regressors: Array, rows: Array) -> Array:
        return self.target_type.outputs_at(self.scores(nodes, regressors, rows))

    def _input(self, place: int) -> form.Formula:
        column, flag = self.regressors[place], self.flags[place]
        if flag is None:
            return super()._input(place)
        among = form.MemberOf(Test(column, math.nan, None, flag, True, 1.0), True)
        if_present = among if flag else form.IfPresent(column, False)
        raised = form.Coalesce((if_present, form.Constant(not flag)))
        return form.Choice(raised, form.Constant(1.0), form.Constant(0.0))

    def formula(self, shape: Shape) -> form.Formula:
        score = super().formula(shape)
        return score if self.target_type.loss.has_identity_link else form.Exp(score)

    def importances(self, table: pl.DataFrame, shape: Shape) -> tuple[Array, dict[str, float]]:
        """The columns share what the root's equation gains by how far their curves spread."""
        spreads: dict[str, float] = {}
        for place in self.regressors_at(np.array([0])):
            name, share = self.regressors[place].source, self.own.fill[place]
            swing = self.own.slopes[0, place] * (self.own.high - self.own.low)[0, place]
            before = spreads.get(name, 0.0)
            if self.flags[place] is None:  # the ranges of one line move together
                spreads[name] = before + swing * (1 / 12) ** 0.5
            else:
                spreads[name] = math.hypot(before, swing * (share * (1 - share)) ** 0.5)
        fitted, total = self.training_losses(table), sum(s * s for s in spreads.values())
        gain = max(self._constant_loss(table) - fitted[0], 0) / (total or 1)
        by_column = {name: gain * spread * spread for name, spread in spreads.items()}
        return np.maximum(shape.step_gains(fitted), 0), by_column

    def root_loss(self, table: pl.DataFrame) -> float:
        return float(table["mean_error"][0])

    def _constant_loss(self, table: pl.DataFrame) -> float:
        """As `root_loss`, without class weights."""
        return self.root_loss(table)

    def is_held(self, nodes: Array, regressors: Array) -> Array:
        """A line that levels off is no sign of new values, so only the sum counts."""
        score = self.scores(nodes, regressors, np.arange(len(nodes)))
        low, high = self.own.output_low[nodes], self.own.output_high[nodes]
        return np.asarray((score <= low) | (score >= high))

    # Wording

    def pieces(self, node: int) -> list[Piece]:
        return self._pieces(self.own.intercept[node], self.own.slopes[node])

    def _pieces(self, intercept: float, slopes: Array) -> list[Piece]:
        """Each line starts at 0, and rises by a slope over each range."""
        low, high, fill = self.own.low[0], self.own.high[0], self.own.fill
        found = [Piece(None, "baseline", intercept + slopes @ low)]
        curves = self._curves(slopes)
        for column in sorted(curves, key=lambda column: -np.ptp(curves[column][1])):
            own = [j for j in np.flatnonzero(slopes) if self.regressors[j].name == column.name]
            lines = [j for j in own if self.flags[j] is None]
            knots = np.unique([low[lines], high[lines]])
            for start, stop in itertools.pairwise(knots.tolist()):
                if slope := slopes[lines] @ ((low[lines] <= start) & (high[lines] >= stop)):
                    ends = f"from {knot_text(column, start)} to {knot_text(column, stop)}"
                    piece = Piece(column, ends, slope, np.diff(knots).min())
                    is_switch = column.whole_span == (0, 1)
                    found.append(Piece(column, "is 1", slope) if is_switch else piece)
            at_median = slopes[lines] @ (fill.clip(low, high) - low)[lines]
            for j in own:
                if (flag := self.flags[j]) is not None:
                    term = f"is {indicator_text(column, flag)}"
                    found.append(Piece(column, term, slopes[j] + at_median))
        return found

    def curves(self, node: int) -> dict[Feature, tuple[Array, Array]]:
        return self._curves(self.own.slopes[node])

    def _curves(self, slopes: Array) -> dict[Feature, tuple[Array, Array]]:
        columns = {self.regressors[j].name: self.regressors[j] for j in np.flatnonzero(slopes)}
        return {column: self._curve(slopes, column) for column in columns.values()}

    def _curve(self, slopes: Array, column: Feature) -> tuple[Array, Array]:
        """The knots or the levels, and what the column adds at each. A last NaN is a gap."""
        own = [j for j, regressor in enumerate(self.regressors) if regressor.name == column.name]
        lines = [j for j in own if self.flags[j] is None]
        if lines:
            low, high = self.own.low[0, lines], self.own.high[0, lines]
            knots = np.unique([low, high])
            added = (knots[:, None].clip(low, high) - low) @ slopes[lines]
            if not (gaps := [j for j in own if j not in lines]):
                return knots, added
            at_median = slopes[lines] @ (self.own.fill[lines].clip(low, high) - low)
            return np.append(knots, np.nan), np.append(added, slopes[gaps].sum() + at_median)
        flags = [self.flags[j] or ("missing",) for j in own]
        named = [level for flag in flags for level in flag]
        unnamed = column.levels if column.kind == "ordered" else ["others"]
        levels = list(dict.fromkeys([*unnamed, *named]))
        is_raised = np.array([[level in flag for flag in flags] for level in levels])
        return np.array(levels), is_raised @ slopes[own]

    def _changes(self, node: int, since: int = 0) -> list[str]:
        intercept, slopes = self.own.intercept, self.own.slopes
        change = intercept[node] - intercept[since], slopes[node] - slopes[since]
        offset, *pieces = self._pieces(*change)
        if not pieces and abs(offset.coefficient) <= RESULT_TIE * abs(intercept[0]):
            return ["no change"]
        return [_rounded(offset.coefficient), *(_phrase(piece, True) for piece in pieces)]

    def step_text(self, node: int, parent: int) -> str:
        return "; ".join(self._changes(node, parent))

    def text(self, node: int, digits: int = 6) -> str:
        baseline, *pieces = self.pieces(node)
        phrases = (_phrase(piece, True) for piece in pieces)
        return "; ".join([self._baseline_text(baseline.coefficient), *phrases])

    def _baseline_text(self, baseline: float) -> str:
        """With more digits where the target varies little beside its size."""
        span = self.own.output_high[0] - self.own.output_low[0]
        lost = lost_digits(abs(baseline), span / 10)
        return number_text(baseline, 3 + lost) if lost else _rounded(baseline, False)

    def outline_text(self, node: int, label: object) -> str:
        return "; ".join(self._changes(node))

    def picture_lines(self, node: int, label: object) -> list[tuple[str, bool]]:
        offset, *changes = self._changes(node)
        more = [f"and {len(changes) - 2} more"] * (len(changes) > 3)
        shown = changes[:2] + more if more else changes
        return [(offset, True), *((shorten(change, 27), False) for change in shown)]

    def shared_lines(self, node: int) -> list[str]:
        baseline, *pieces = self.pieces(node)
        start = (
            f"{self.wording.raw_prediction_name()} = {self._baseline_text(baseline.coefficient)}"
        )
        lines = [f"Shared equation: {start}" + ", plus" * bool(pieces)]
        for name, own in itertools.groupby(pieces, lambda one: one.column and one.column.name):
            lines.append(f"  {name}: {', '.join(_phrase(piece, False) for piece in own)}")
        return lines

    def held_text(self, node: int) -> str:
        return ""

    def validated_text(self, table: pl.DataFrame, loss: float, root: float) -> str:
        return self.wording.score_text(loss, self.root_loss(table) or root, table["weight"][0])

    def training_text(self, table: pl.DataFrame, shape: Shape, training: str) -> list[str]:
        loss, root = self.training_losses(table)[shape.is_leaf].sum(), self._constant_loss(table)
        score = self.wording.score_text(
            loss, root or 1, self.target_figures.sample_weights(table)[0]
        )
        return [f"{training} {score.removesuffix(',')}"] if root else []

    def notes(self, is_shrunk: bool) -> list[str]:
        how = "A row's changes add to the shared equation. Lines are level beyond their ends."
        return [how, *self.means.notes(False)]


@dataclass(frozen=True)
class ClassScorecards(Scorecards):
    """The sum is the log-odds of the focus class."""

    target_type: Classes

    @staticmethod
    def _means(kind: Target, nodes: Array) -> Leaves:
        kind, mean = cast(Classes, kind), nodes["value"]
        shares = np.column_stack([1 - mean, mean] if kind.focus else [mean, 1 - mean])
        return Shares(kind, shares * nodes["weight"][:, None], shares)

    def _log_odds(self, shape: Shape) -> list[form.Formula]:
        score = Equations.formula(self, shape)
        return (
            [form.Negative(score), score]
            if self.target_type.focus
            else [score, form.Negative(score)]
        )

    def formula(self, shape: Shape) -> form.Formula:
        kind = self.target_type
        costs = 1 - np.eye(2) if kind.costs is None else kind.costs / kind.costs.max()
        # As `decide` does, a tie goes to the first class.
        cut = math.log((costs[0, 1] + SUM_TIE) / (costs[1, 0] - SUM_TIE))
        first, last = (form.ByLeaf(kind.as_series(np.full(len(shape.right), k))) for k in (0, 1))
        return form.Choice(form.Exceeds(self._log_odds(shape)[1], cut), last, first)

    def output_formulas(self, shape: Shape) -> list[form.Formula]:
        return [form.Logistic(log_odds) for log_odds in self._log_odds(shape)]

    def _constant_loss(self, table: pl.DataFrame) -> float:
        return float(self.means.training_losses(table)[0])

    def gauge_title(self) -> str:
        return "class mix"


def _equations_of(grown: Grown) -> NodeEquations:
    assert isinstance(grown.summary, NodeEquations)
    return grown.summary


def _rounded(amount: float, signed: bool = True) -> str:
    rounded = float(f"{amount:.2e}")
    text = f"{rounded:,.0f}" if 1000 <= abs(rounded) < 1e15 else number_text(rounded, 3)
    return "+" * (signed and rounded >= 0) + text


def _phrase(piece: Piece, with_name: bool) -> str:
    """A slope is given for a round step that suits its range."""
    assert piece.column is not None
    name = f"{piece.column.name} " * with_name
    if not piece.span:
        return f"{_rounded(piece.coefficient)} if {name + piece.term if name else piece.term[3:]}"
    size, unit = 1.0, unit_text(piece.column)
    if piece.column.is_temporal:
        per_second = NANOSECONDS["s"] / NANOSECONDS[piece.column.unit]
        unit = next((u for u, s in _SECONDS.items() if s * per_second <= piece.span), "second")
        size = _SECONDS[unit] * per_second
    step = 10.0 ** math.floor(math.log10(piece.span / size / 2))
    step = max(step, 1) if piece.column.whole_span or piece.column.is_temporal else step
    per = unit if step == 1 else f"{step:,.12g}" + f" {unit}s" * (unit != "unit")
    return f"{name}{_rounded(piece.coefficient * step * size)} per {per} {piece.term}"
