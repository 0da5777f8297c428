"""An equation in each leaf. `value` is still the node's mean."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple, Self, cast

import numpy as np
import polars as pl

from frametree.encode.batch import regressor_matrix
from frametree.encode.block import Block
from frametree.encode.encoding import Encoding
from frametree.features.feature import Feature
from frametree.model import formula as form
from frametree.model.arrow_columns import (
    as_lists,
    flattened,
    matrix_of,
    numbers_of,
    require,
    rows_as_lists,
)
from frametree.model.figures import ByLeaves
from frametree.model.grown import Grown
from frametree.model.header import Header
from frametree.model.leaves.base import Leaves
from frametree.model.leaves.constants import Constants
from frametree.model.leaves.pessimistic import error_bound
from frametree.model.leaves.ridge import ridge_slopes
from frametree.model.leaves.shares import Shares
from frametree.model.shape import Shape
from frametree.model.summaries import Moments
from frametree.options import Options
from frametree.runtime.compiled import Array, kernel_taking
from frametree.runtime.errors import FrametreeError
from frametree.runtime.tolerances import CONSISTENT, SUM_TIE
from frametree.runtime.wording import (
    PICTURE_DIGITS,
    lost_digits,
    name_text,
    number_text,
    shorten,
    width_of,
)
from frametree.targets import Target
from frametree.targets.numbers import Numbers

_LINE_EMS, _MOST_LINES = 27, 3
_MARGIN = 0.1  # of a node's range, on each side


class Coefficients(NamedTuple):
    """Inputs are held within low and high, and the result within output_low and output_high.

    With `extrapolate`, only missing and infinite inputs are.
    """

    intercept: Array
    slopes: Array
    low: Array
    high: Array
    output_low: Array
    output_high: Array
    fill: Array
    extrapolate: bool


class Piece(NamedTuple):
    """A part of an equation, as people read it."""

    column: Feature | None
    term: str
    coefficient: float
    span: float = 0.0  # for a slope: the narrowest range of its line


@dataclass(frozen=True)
class Equations(Leaves):
    title: ClassVar = "model tree"
    table_columns: ClassVar = {
        "intercept": pl.Float64(),
        "coefficients": pl.List(pl.Struct({"column": pl.String, "value": pl.Float64})),
        "input_low": pl.List(pl.Float64),
        "input_high": pl.List(pl.Float64),
        "output_low": pl.Float64(),
        "output_high": pl.Float64(),
    }

    target_type: Target
    means: Leaves  # each node's, as a leaf with no equation holds them
    regressors: tuple[Feature, ...]
    own: Coefficients

    @classmethod
    def estimate(
        cls, grown: Grown, encoding: Encoding, strengths: Sequence[float], options: Options
    ) -> list[Self]:
        moments = _moments_of(grown)
        mean = moments.mean
        margin = _MARGIN * (moments.high - moments.low)
        low, high = moments.low - margin, moments.high + margin
        ranges = low[:, :-1].copy(), high[:, :-1].copy(), low[:, -1].copy(), high[:, -1].copy()
        fill, found = encoding.regressors.fill / encoding.regressors.scale, []
        means = Constants(cast(Numbers, encoding.target_type), mean[:, -1].copy())
        for slopes in ridge_slopes(grown.shape, moments, strengths).swapaxes(0, 1):
            intercept = mean[:, -1] - (slopes * mean[:, :-1]).sum(axis=1)
            own = Coefficients(intercept, slopes.copy(), *ranges, fill, options.extrapolate)
            found.append(cls(means.target_type, means, encoding.roles.regressors, own))
        return found

    @classmethod
    def constant_loss(cls, grown: Grown) -> float | None:
        return float(_moments_of(grown).products[0, -1, -1])

    def completed(self, grown: Grown, by_leaves: ByLeaves) -> Self:
        """Widen the output ranges, so that they change no training row's fit."""
        free = replace(self, own=self.own._replace(extrapolate=True))
        measure = functools.partial(free._extremes, grown.shape)
        greatest, negative_least = by_leaves(measure, combine=np.maximum)
        high = np.maximum(self.own.output_high, greatest)
        low = np.minimum(self.own.output_low, -negative_least)
        return replace(self, own=self.own._replace(output_low=low, output_high=high))

    def figures(self, grown: Grown, by_leaves: ByLeaves) -> dict[str, Array]:
        weight, products = grown.nodes["weight"], _moments_of(grown).products
        signed = np.column_stack([-self.own.slopes, np.ones(len(weight))])
        fitted = np.einsum("ni,nij,nj->n", signed, products, signed)
        return {
            "observed": self.averages()[:, 0],
            "observed_variance": products[:, -1, -1] / weight,
            "fitted_error": np.maximum(fitted, grown.nodes["error"]),
        }

    def importances(self, table: pl.DataFrame, shape: Shape) -> tuple[Array, dict[str, float]]:
        """A split gains by parting two means or equations. A leaf's equation explains the rest.

        Its regressors share that by the square of how far each moves it over the leaf's range.
        """
        weight, value, own = table["weight"].to_numpy(), self.averages()[:, 0], self.own
        by_means = -shape.step_gains(weight * np.square(value - value[0]))
        swings = np.square(own.slopes * own.high - own.slopes * own.low)[shape.is_leaf]
        explained = table["weight"] * table["observed_variance"] - table["fitted_error"]
        within = explained.to_numpy()[shape.is_leaf]
        # Format 1 held no variance, so there each regressor is taken to be evenly spread.
        if_even = weight[shape.is_leaf] * swings.sum(axis=1) / (12 * (1 + 2 * _MARGIN) ** 2)
        within = np.maximum(np.where(np.isnan(within), if_even, within), 0)
        shares = swings / np.maximum(swings.sum(axis=1, keepdims=True), 1e-300)
        names = (regressor.name for regressor in self.regressors)
        gains = np.maximum(super().importances(table, shape)[0], by_means)
        return gains, dict(zip(names, within @ shares, strict=True))

    def _extremes(self, shape: Shape, leaf: Array, block: Block) -> Array:
        rows, nodes = shape.ancestry(leaf)
        fitted = self.predict(nodes, block.regressors, rows)
        extremes = np.full((2, len(shape.right)), -np.inf)
        np.maximum.at(extremes[0], nodes, fitted)
        np.maximum.at(extremes[1], nodes, -fitted)
        return extremes

    def loss_bound(self, shape: Shape, rows: Array, error: Array, confidence: float) -> Array:
        terms = 1 + np.count_nonzero(self.own.slopes, axis=1)
        return error_bound(shape, rows, error, terms, confidence)

    def to_columns(self, encoding: Encoding) -> dict[str, pl.Series]:
        own, scale = self.own, encoding.regressors.scale
        height, width = own.slopes.shape
        names = pl.Series([regressor.name for regressor in self.regressors], dtype=pl.String)
        terms = names.gather(np.tile(np.arange(width), height)).to_frame("column")
        terms = terms.with_columns(value=(own.slopes / scale).ravel() + 0.0)
        limit = np.finfo(float).max / np.maximum(scale, 1)
        return self.means.to_columns(encoding) | {
            "intercept": pl.Series(own.intercept),
            "coefficients": as_lists(terms.to_struct(), np.full(height, width)),
            "input_low": rows_as_lists(own.low.clip(-limit, limit) * scale),
            "input_high": rows_as_lists(own.high.clip(-limit, limit) * scale),
            "output_low": pl.Series(own.output_low),
            "output_high": pl.Series(own.output_high),
        }

    @classmethod
    def from_table(cls, table: pl.DataFrame, header: Header, kind: Target) -> Self:
        width = len(header.regressors)
        own = Coefficients(
            intercept=numbers_of(table, "intercept"),
            slopes=matrix_of(table, "coefficients", width, "value"),
            low=matrix_of(table, "input_low", width),
            high=matrix_of(table, "input_high", width),
            output_low=numbers_of(table, "output_low"),
            output_high=numbers_of(table, "output_high"),
            fill=np.array(header.fill, np.float64).reshape(width),
            extrapolate=bool(header.options["extrapolate"]),
        )
        means = (Shares if header.classes else Constants).from_table(table, header, kind)
        return cls(kind, means, tuple(header.by_name[name] for name in header.regressors), own)

    def check(self, table: pl.DataFrame, shape: Shape) -> None:
        own, names = self.own, flattened(table["coefficients"]).field("column").to_pylist()
        in_order = names == [regressor.name for regressor in self.regressors] * table.height
        require(in_order, "coefficients", "does not list the regressors in order")
        require((own.low <= own.high).all(), "input_low", "is above 'input_high'")
        require((own.output_low <= own.output_high).all(), "output_low", "is above 'output_high'")

    def compared(self) -> list[Array]:
        """By what they do over each node's range."""
        own = self.own
        middle = own.intercept + (own.slopes * (own.low / 2 + own.high / 2)).sum(axis=1)
        outputs = [*self.averages().T, own.output_low, own.output_high, middle]
        swing = own.slopes * (own.high - own.low)
        return [*own.low.T, *own.high.T, np.column_stack([*outputs, swing])]

    def regressors_at(self, nodes: Array) -> dict[int, Feature]:
        used = np.flatnonzero(self.own.slopes[nodes].any(axis=0))
        return {place: self.regressors[place] for place in used.tolist()}

    def averages(self) -> Array:
        return self.means.averages()

    def regressor_values(self, frame: pl.DataFrame, places: Sequence[int]) -> Array:
        matrix = np.zeros((frame.height, len(self.regressors)))
        columns = [(own := self.regressors[j], frame.get_column(own.source)) for j in places]
        matrix[:, places] = regressor_matrix(columns, frame.height)
        return matrix

    def scores(self, nodes: Array, regressors: Array, rows: Array) -> Array:
        result = np.empty(len(nodes))
        _evaluate(self.own, nodes.astype(np.int64, copy=False), regressors, rows, result)
        return result

    def outputs(self, nodes: Array, regressors: Array, rows: Array) -> Array:
        return self.scores(nodes, regressors, rows)[:, None]

    def held(self, nodes: Array, regressors: Array) -> Array:
        """The inputs as each row's node takes them: filled, and held within its ranges."""
        own = self.own
        held = np.where(np.isnan(regressors), own.fill, regressors)
        held = held.clip(own.low[nodes], own.high[nodes])
        return np.where(np.isfinite(regressors), regressors, held) if own.extrapolate else held

    def _input(self, place: int) -> form.Formula:
        own, x = self.own, form.Number(self.regressors[place])
        filled = form.Coalesce((x, form.Constant(float(own.fill[place]))))
        held = form.Clamp(filled, _by_leaf(own.low[:, place]), _by_leaf(own.high[:, place]))
        return form.IfFinite(x, held) if own.extrapolate else held

    def formula(self, shape: Shape) -> form.Formula:
        own, used = self.own, self.regressors_at(shape.is_leaf)
        terms = tuple((_by_leaf(own.slopes[:, j]), self._input(j)) for j in used)
        total = form.WeightedSum(_by_leaf(own.intercept), terms)
        held = form.Clamp(total, _by_leaf(own.output_low), _by_leaf(own.output_high))
        return total if own.extrapolate else held

    def explained_by_shap(self, label: object) -> Array:
        raise FrametreeError(
            "shap needs constant leaves. For equations, use contributions() or importance(data)."
        )

    def pieces(self, node: int) -> list[Piece]:
        slopes, used = self.own.slopes[node], self.regressors_at(np.array([node]))
        terms = [Piece(own, f"times {_input_text(own)}", slopes[j]) for j, own in used.items()]
        return [Piece(None, "baseline", self.own.intercept[node]), *terms]

    def curves(self, node: int) -> dict[Feature, tuple[Array, Array]]:
        """For each column, the ends of its ranges or its levels, and what it adds at each."""
        ends = np.array([self.own.low[node], self.own.high[node]])
        added = (ends - self.own.fill) * self.own.slopes[node]
        used = self.regressors_at(np.array([node]))
        return {column: (ends[:, j], added[:, j]) for j, column in used.items()}

    def _parts(self, node: int, digits: int) -> list[str]:
        """The intercept, then the terms from the one that moves the prediction most."""
        own = self.own
        slopes, span = own.slopes[node], own.output_high[node] - own.output_low[node]
        swing = np.abs(slopes * own.high[node] - slopes * own.low[node])
        digits += lost_digits(abs(own.intercept[node]), span)
        terms = [number_text(own.intercept[node], digits)]
        for j in np.argsort(-swing, kind="stable")[: np.count_nonzero(swing > SUM_TIE * span)]:
            sign, size = "-" if slopes[j] < 0 else "+", number_text(abs(slopes[j]), digits)
            terms.append(f"{sign} {size} * {_input_text(self.regressors[j])}")
        return terms

    def text(self, node: int, digits: int = 6) -> str:
        return " ".join(self._parts(node, digits))

    def picture_lines(self, node: int, label: object) -> list[tuple[str, bool]]:
        parts = self._parts(node, PICTURE_DIGITS)
        first, *terms = (shorten(part.replace(" * ", " × "), _LINE_EMS) for part in parts)
        lines = [first]
        for index, term in enumerate(terms):
            if width_of(f"{lines[-1]} {term}") <= _LINE_EMS:
                lines[-1] += f" {term}"
            elif len(lines) < _MOST_LINES:
                lines.append(term)
            else:
                lines[-1] += f" + {len(terms) - index} more"
                break
        return [(line, False) for line in lines]

    def gauge_title(self) -> str:
        return "mean, low to high"

    def rule_columns(self, leaves: Array, label: object) -> list[pl.Series]:
        return [
            *self.means.rule_columns(leaves, label),
            pl.Series("equation", [self.text(leaf) for leaf in leaves.tolist()]),
            pl.Series("held", [self.held_text(n) or None for n in leaves.tolist()], pl.String),
        ]

    def held_text(self, node: int) -> str:
        own = self.own
        if own.extrapolate:
            return ""
        ranges = [
            (_input_text(regressor), own.low[node, j], own.high[node, j])
            for j, regressor in self.regressors_at(np.array([node])).items()
        ]
        ranges.append(("the result", own.output_low[node], own.output_high[node]))
        return ", ".join(_range_text(*each) for each in ranges)

    def is_held(self, nodes: Array, regressors: Array) -> Array:
        own = self.own
        if own.extrapolate:
            return np.zeros(len(nodes), bool)
        inputs, slopes = self.held(nodes, regressors), own.slopes[nodes]
        is_outside = (inputs != regressors) & ~np.isnan(regressors) & (slopes != 0)
        total = own.intercept[nodes] + (slopes * inputs).sum(axis=1)
        held = total.clip(own.output_low[nodes], own.output_high[nodes])
        return np.asarray(is_outside.any(axis=1) | ~np.isclose(total, held, CONSISTENT, 0))

    def _error_of_mean(self, table: pl.DataFrame) -> float:
        """The root's `error` is that of its equation. Format 1 did not keep the variance."""
        return float((table["observed_variance"][0] or 0) * table["weight"][0])

    def validated_text(self, table: pl.DataFrame, loss: float, root: float) -> str:
        if total := self._error_of_mean(table):
            return self.wording.score_text(loss, total, table["weight"][0])
        return f"loss {loss / root:.0%} of one equation's,"

    def training_text(self, table: pl.DataFrame, shape: Shape, training: str) -> list[str]:
        left, total = self.training_losses(table)[shape.is_leaf].sum(), self._error_of_mean(table)
        return [f"{training} R² {1 - left / total:.3f}"] if total else []

    def notes(self, is_shrunk: bool) -> list[str]:
        held = "Inputs and results are held within each leaf's ranges, which rules() lists."
        return [] if self.own.extrapolate else [held]


def _moments_of(grown: Grown) -> Moments:
    assert isinstance(grown.summary, Moments)
    return grown.summary


def _by_leaf(values: Array) -> form.ByLeaf:
    return form.ByLeaf(pl.Series(values))


def _range_text(name: str, low: float, high: float) -> str:
    digits = 6 + lost_digits(abs(high), high - low)
    return f"{name} within {number_text(low, digits)} to {number_text(high, digits)}"


def _input_text(regressor: Feature) -> str:
    name, unit = name_text(regressor.name), "days" if regressor.unit == "day" else "seconds"
    return f"{unit}({name})" if regressor.is_temporal else name


@kernel_taking(lambda own, nodes, *_: 3 * len(nodes) * (1 + len(own.fill)))
def _evaluate(own: Coefficients, nodes: Array, regressors: Array, rows: Array, out: Array) -> None:
    """`Equations.formula` as a loop, since cross-validation runs it at every node of every row."""
    for i in range(len(nodes)):
        node = nodes[i]
        total = own.intercept[node]
        for j in range(regressors.shape[1]):
            x = regressors[rows[i], j]
            if not (own.extrapolate and np.isfinite(x)):
                x = own.fill[j] if np.isnan(x) else x
                x = min(max(x, own.low[node, j]), own.high[node, j])
            total += own.slopes[node, j] * x
        if not own.extrapolate:
            total = min(max(total, own.output_low[node]), own.output_high[node])
        out[i] = total
