"""An equation in each leaf. `value` is still the node's mean."""

import functools
from collections.abc import Iterable, Sequence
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

LINE_EMS = 27  # the width of an equation in a picture
_NAME_EMS = 18
_MOST_LINES = 3
_MARGIN = 0.1  # the share of a node's range by which it is widened on each side


class Coefficients(NamedTuple):
    """Each node's equation, and the ranges that it is clipped to.

    Inputs are held within low and high, and the result within output_low and output_high. With
    `extrapolate`, only missing and infinite inputs are.
    """

    intercept: Array
    slopes: Array  # by node and regressor, as are low and high
    low: Array
    high: Array
    output_low: Array
    output_high: Array
    fill: Array  # by regressor: what replaces a missing value
    extrapolate: bool


class ShownTerm(NamedTuple):
    """One term of an equation, as people read it."""

    column: Feature | None  # None for the baseline
    term: str
    coefficient: float
    span: float = 0.0  # for a scorecard's slope: the least spacing of its column's knots
    # For an indicator of a gap or a code: the part of the coefficient that the median would add.
    at_median: float = 0.0
    position: int = -1  # of an indicator, among the regressors


@dataclass(frozen=True)
class Equations(Leaves):
    """The linear regression of a model tree at each node."""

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
    means: Leaves  # the nodes' means or class shares, as constant leaves
    regressors: tuple[Feature, ...]
    coefficients: Coefficients

    @classmethod
    def estimate(
        cls, grown: Grown, encoding: Encoding, strengths: Sequence[float], options: Options
    ) -> list[Self]:
        moments = _moments_of(grown)
        mean = moments.mean
        margin = _MARGIN * (moments.high - moments.low)
        low, high = moments.low - margin, moments.high + margin
        # The last variable of the moments is the target.
        flat = Coefficients(
            intercept=mean[:, -1],
            slopes=np.zeros_like(mean[:, :-1]),
            low=low[:, :-1].copy(),
            high=high[:, :-1].copy(),
            output_low=low[:, -1].copy(),
            output_high=high[:, -1].copy(),
            fill=encoding.regressors.fill / encoding.regressors.scale,
            extrapolate=options.extrapolate,
        )
        means = Constants(cast(Numbers, encoding.target_type), mean[:, -1].copy())
        estimates = []
        for slopes in ridge_slopes(grown.shape, moments, strengths).swapaxes(0, 1):
            intercept = mean[:, -1] - (slopes * mean[:, :-1]).sum(axis=1)
            coefficients = flat._replace(intercept=intercept, slopes=slopes.copy())
            estimates.append(cls(means.target_type, means, encoding.roles.regressors, coefficients))
        return estimates

    @classmethod
    def constant_loss(cls, grown: Grown) -> float | None:
        return float(_moments_of(grown).products[0, -1, -1])

    def completed(self, grown: Grown, by_leaves: ByLeaves) -> Self:
        """Widen the output ranges, so that they change no training row's fit."""
        unclipped = replace(self, coefficients=self.coefficients._replace(extrapolate=True))
        measure = functools.partial(unclipped._extremes, grown.shape)
        greatest, negative_least = by_leaves(measure, combine=np.maximum)
        high = np.maximum(self.coefficients.output_high, greatest)
        low = np.minimum(self.coefficients.output_low, -negative_least)
        return replace(
            self, coefficients=self.coefficients._replace(output_low=low, output_high=high)
        )

    def figures(self, grown: Grown, by_leaves: ByLeaves) -> dict[str, Array]:
        weight = grown.nodes["weight"]
        products = _moments_of(grown).products
        to_residual = np.column_stack([-self.coefficients.slopes, np.ones(len(weight))])
        fitted = np.einsum("ni,nij,nj->n", to_residual, products, to_residual)
        return {
            "observed": self.averages()[:, 0],
            "observed_variance": products[:, -1, -1] / weight,
            "fitted_error": np.maximum(fitted, grown.nodes["error"]),
        }

    def importances(self, table: pl.DataFrame, shape: Shape) -> tuple[Array, dict[str, float]]:
        """Return each split's gain, and each regressor's share of what the leaves explain.

        A split gains by separating two means or two equations, whichever is more. A leaf's
        regressors share its gain by the square of how far each moves the equation over its range.
        """
        coefficients = self.coefficients
        slopes = coefficients.slopes
        weight = table["weight"].to_numpy()
        value = self.averages()[:, 0]
        by_means = -shape.step_gains(weight * np.square(value - value[0]))
        by_equations, _ = super().importances(table, shape)
        swings = np.square(slopes * coefficients.high - slopes * coefficients.low)[shape.is_leaf]
        explained = table["weight"] * table["observed_variance"] - table["fitted_error"]
        within = explained.to_numpy()[shape.is_leaf]
        # Format 1 held no variance, so there each regressor is taken to be uniform over its range.
        if_uniform = weight[shape.is_leaf] * swings.sum(axis=1) / (12 * (1 + 2 * _MARGIN) ** 2)
        within = np.maximum(np.where(np.isnan(within), if_uniform, within), 0)
        shares = swings / np.maximum(swings.sum(axis=1, keepdims=True), 1e-300)
        names = (regressor.name for regressor in self.regressors)
        return np.maximum(by_equations, by_means), dict(zip(names, within @ shares, strict=True))

    def _extremes(self, shape: Shape, leaf: Array, block: Block) -> Array:
        """Return by node the greatest prediction for its rows, and the negative of the least."""
        rows, nodes = shape.ancestry(leaf)
        fitted = self.predict(nodes, block.regressors, rows)
        extremes = np.full((2, len(shape.right)), -np.inf)
        np.maximum.at(extremes[0], nodes, fitted)
        np.maximum.at(extremes[1], nodes, -fitted)
        return extremes

    def loss_bound(self, shape: Shape, rows: Array, error: Array, confidence: float) -> Array:
        terms = 1 + np.count_nonzero(self.coefficients.slopes, axis=1)
        return error_bound(shape, rows, error, terms, confidence)

    def to_columns(self, encoding: Encoding) -> dict[str, pl.Series]:
        coefficients = self.coefficients
        scale = encoding.regressors.scale
        height, width = coefficients.slopes.shape
        names = pl.Series([regressor.name for regressor in self.regressors], dtype=pl.String)
        terms = names.gather(np.tile(np.arange(width), height)).to_frame("column")
        terms = terms.with_columns(value=(coefficients.slopes / scale).ravel() + 0.0)
        limit = np.finfo(float).max / np.maximum(scale, 1)  # so that scaling cannot overflow
        return self.means.to_columns(encoding) | {
            "intercept": pl.Series(coefficients.intercept),
            "coefficients": as_lists(terms.to_struct(), np.full(height, width)),
            "input_low": rows_as_lists(coefficients.low.clip(-limit, limit) * scale),
            "input_high": rows_as_lists(coefficients.high.clip(-limit, limit) * scale),
            "output_low": pl.Series(coefficients.output_low),
            "output_high": pl.Series(coefficients.output_high),
        }

    @classmethod
    def from_table(cls, table: pl.DataFrame, header: Header, target_type: Target) -> Self:
        width = len(header.regressors)
        coefficients = Coefficients(
            intercept=numbers_of(table, "intercept"),
            slopes=matrix_of(table, "coefficients", width, "value"),
            low=matrix_of(table, "input_low", width),
            high=matrix_of(table, "input_high", width),
            output_low=numbers_of(table, "output_low"),
            output_high=numbers_of(table, "output_high"),
            fill=np.array(header.fill, np.float64).reshape(width),
            extrapolate=bool(header.options["extrapolate"]),
        )
        means = (Shares if header.classes else Constants).from_table(table, header, target_type)
        regressors = tuple(header.by_name[name] for name in header.regressors)
        return cls(target_type, means, regressors, coefficients)

    def check(self, table: pl.DataFrame, shape: Shape) -> None:
        coefficients = self.coefficients
        names = flattened(table["coefficients"]).field("column").to_pylist()
        in_order = names == [regressor.name for regressor in self.regressors] * table.height
        require(in_order, "coefficients", "does not list the regressors in order")
        require((coefficients.low <= coefficients.high).all(), "input_low", "is above 'input_high'")
        is_range = (coefficients.output_low <= coefficients.output_high).all()
        require(is_range, "output_low", "is above 'output_high'")

    def compared(self) -> list[Array]:
        """Return what the equations do over each node's range, in place of their coefficients."""
        coefficients = self.coefficients
        slopes = coefficients.slopes
        low, high = coefficients.low, coefficients.high
        middle = coefficients.intercept + (slopes * (low / 2 + high / 2)).sum(axis=1)
        outputs = [*self.averages().T, coefficients.output_low, coefficients.output_high, middle]
        swing = slopes * (high - low)
        return [*low.T, *high.T, np.column_stack([*outputs, swing])]

    def regressors_at(self, nodes: Array) -> dict[int, Feature]:
        used = np.flatnonzero(self.coefficients.slopes[nodes].any(axis=0))
        return {position: self.regressors[position] for position in used.tolist()}

    def averages(self) -> Array:
        return self.means.averages()

    def regressor_values(self, frame: pl.DataFrame, positions: Sequence[int]) -> Array:
        matrix = np.zeros((frame.height, len(self.regressors)))
        used = [self.regressors[position] for position in positions]
        columns = [(column, frame.get_column(column.source)) for column in used]
        matrix[:, positions] = regressor_matrix(columns, frame.height)
        return matrix

    def scores(self, nodes: Array, regressors: Array, rows: Array) -> Array:
        """Return the value of the equation for each row, at the matching node."""
        result = np.empty(len(nodes))
        _evaluate(self.coefficients, nodes.astype(np.int64, copy=False), regressors, rows, result)
        return result

    def outputs(self, nodes: Array, regressors: Array, rows: Array) -> Array:
        return self.scores(nodes, regressors, rows)[:, None]

    def held(self, nodes: Array, regressors: Array) -> Array:
        """Return the inputs as each row's node takes them: filled, and clipped to its ranges."""
        coefficients = self.coefficients
        held = np.where(np.isnan(regressors), coefficients.fill, regressors)
        held = held.clip(coefficients.low[nodes], coefficients.high[nodes])
        if coefficients.extrapolate:
            return np.where(np.isfinite(regressors), regressors, held)
        return held

    def _input(self, position: int) -> form.Formula:
        """Return the formula of one column of `held`."""
        coefficients = self.coefficients
        number = form.Number(self.regressors[position])
        low, high = coefficients.low[:, position], coefficients.high[:, position]
        held = form.Clamp(self._filled(position), form.coefficient(low), form.coefficient(high))
        return form.IfFinite(number, held) if coefficients.extrapolate else held

    def _filled(self, position: int) -> form.Formula:
        fill = form.Constant(float(self.coefficients.fill[position]))
        return form.Coalesce((form.Number(self.regressors[position]), fill))

    def formula(self, shape: Shape) -> form.Formula:
        total = self._weighted_sum(self.coefficients.intercept, self.regressors_at(shape.is_leaf))
        return form.Named("sums", ("score",), form.AtLeaf(self._held_result(total)))

    def partial_sum(self, intercept: Array, positions: Iterable[int]) -> form.Formula:
        """Return the formula of these intercepts, by node, plus only these regressors' terms."""
        return form.AtLeaf(self._weighted_sum(intercept, positions))

    def _weighted_sum(self, intercept: Array, positions: Iterable[int]) -> form.WeightedSum:
        slopes = self.coefficients.slopes
        terms = tuple((form.coefficient(slopes[:, j]), self._input(j)) for j in positions)
        return form.WeightedSum(form.coefficient(intercept), terms)

    def _held_result(self, total: form.Formula) -> form.Formula:
        coefficients = self.coefficients
        if coefficients.extrapolate:
            return total
        low = form.coefficient(coefficients.output_low)
        high = form.coefficient(coefficients.output_high)
        return form.Clamp(total, low, high)

    def explained_by_shap(self, label: object) -> Array:
        raise FrametreeError(
            "shap needs constant leaves. For equations, use contributions() or importance(data)."
        )

    def shown_terms(self, node: int) -> list[ShownTerm]:
        """Return a node's baseline, and then each term of its equation."""
        slopes = self.coefficients.slopes[node]
        used = self.regressors_at(np.array([node]))
        terms = [
            ShownTerm(column, f"times {_input_text(column)}", slopes[j])
            for j, column in used.items()
        ]
        return [ShownTerm(None, "baseline", self.coefficients.intercept[node]), *terms]

    def fills(self) -> dict[str, float]:
        """Return by column the number that a missing value counts as."""
        fills = zip(self.regressors, self.coefficients.fill.tolist(), strict=True)
        return {column.name: fill for column, fill in fills}

    def curves(self, node: int) -> dict[Feature, tuple[Array, Array]]:
        """Return for each column its knots or its levels, and what it adds at each."""
        ends = np.array([self.coefficients.low[node], self.coefficients.high[node]])
        added = (ends - self.coefficients.fill) * self.coefficients.slopes[node]
        used = self.regressors_at(np.array([node]))
        return {column: (ends[:, j], added[:, j]) for j, column in used.items()}

    def _term_texts(self, node: int, digits: int, name_ems: float | None = None) -> list[str]:
        """Word the intercept, and then the terms from the one that moves the prediction most."""
        coefficients = self.coefficients
        slopes = coefficients.slopes[node]
        span = coefficients.output_high[node] - coefficients.output_low[node]
        swing = np.abs(slopes * coefficients.high[node] - slopes * coefficients.low[node])
        digits += lost_digits(abs(coefficients.intercept[node]), span)
        terms = [number_text(coefficients.intercept[node], digits)]
        n_shown = np.count_nonzero(swing > SUM_TIE * span)
        for j in np.argsort(-swing, kind="stable")[:n_shown]:
            sign = "-" if slopes[j] < 0 else "+"
            size = number_text(abs(slopes[j]), digits)
            name = _input_text(self.regressors[j])
            terms.append(
                f"{sign} {size} × {shorten(name, name_ems)}"
                if name_ems
                else f"{sign} {size} * {name}"
            )
        return terms

    def text(self, node: int, digits: int = 6) -> str:
        return " ".join(self._term_texts(node, digits))

    def picture_lines(self, node: int, label: object) -> list[tuple[str, bool]]:
        first, *terms = self._term_texts(node, PICTURE_DIGITS, _NAME_EMS)
        lines = [first]
        for index, term in enumerate(terms):
            if width_of(f"{lines[-1]} {term}") <= LINE_EMS:
                lines[-1] += f" {term}"
            elif len(lines) < _MOST_LINES:
                lines.append(term)
            else:
                lines[-1] += f" + {len(terms) - index} more"
                break
        return [(line, False) for line in lines]

    def term_table(self, node: int) -> list[tuple[str, str, str]]:
        baseline, *shown = self.shown_terms(node)
        terms = [
            (_input_text(column), f"{coefficient:+.4g}", "per unit")
            for column, _, coefficient, *_ in shown
            if column
        ]
        return [("baseline", number_text(baseline.coefficient), ""), *terms]

    def gauge_title(self) -> str:
        return "mean, low to high"

    def rule_columns(self, leaves: Array, label: object) -> list[pl.Series]:
        return [
            *self.means.rule_columns(leaves, label),
            pl.Series("equation", [self.text(leaf) for leaf in leaves.tolist()]),
            pl.Series("held", [self.held_text(n) or None for n in leaves.tolist()], pl.String),
        ]

    def held_text(self, node: int) -> str:
        coefficients = self.coefficients
        if coefficients.extrapolate:
            return ""
        ranges = [
            (_input_text(regressor), coefficients.low[node, j], coefficients.high[node, j])
            for j, regressor in self.regressors_at(np.array([node])).items()
        ]
        ranges.append(("the result", coefficients.output_low[node], coefficients.output_high[node]))
        return ", ".join(_range_text(name, low, high) for name, low, high in ranges)

    def is_held(self, nodes: Array, regressors: Array) -> Array:
        coefficients = self.coefficients
        if coefficients.extrapolate:
            return np.zeros(len(nodes), bool)
        inputs = self.held(nodes, regressors)
        slopes = coefficients.slopes[nodes]
        is_outside = (inputs != regressors) & ~np.isnan(regressors) & (slopes != 0)
        total = coefficients.intercept[nodes] + (slopes * inputs).sum(axis=1)
        held = total.clip(coefficients.output_low[nodes], coefficients.output_high[nodes])
        return np.asarray(is_outside.any(axis=1) | ~np.isclose(total, held, CONSISTENT, 0))

    def loss_of_the_mean(self, table: pl.DataFrame) -> float:
        """Return the squared error about the overall mean, or 0 for a model of format 1.

        The root's `error` will not do, since it is that of the root's equation.
        """
        return float((table["observed_variance"][0] or 0) * table["weight"][0])

    def validated_constant_loss(self, table: pl.DataFrame, root: float) -> float:
        return self.loss_of_the_mean(table)

    def training_text(self, table: pl.DataFrame, shape: Shape, training: str) -> list[str]:
        unexplained = self.training_losses(table)[shape.is_leaf].sum()
        total = self.loss_of_the_mean(table)
        return [f"{training} R² {1 - unexplained / total:.3f}"] if total else []

    def notes(self, is_shrunk: bool) -> list[str]:
        held = "Inputs and results are held within each leaf's ranges, which rules() lists."
        return [] if self.coefficients.extrapolate else [held]


def _moments_of(grown: Grown) -> Moments:
    assert isinstance(grown.summary, Moments)
    return grown.summary


def _range_text(name: str, low: float, high: float) -> str:
    digits = 6 + lost_digits(abs(high), high - low)
    return f"{name} within {number_text(low, digits)} to {number_text(high, digits)}"


def _input_text(regressor: Feature) -> str:
    """Return a regressor's name in an equation, with the unit of a time."""
    name = name_text(regressor.name)
    unit = "days" if regressor.unit == "day" else "seconds"
    return f"{unit}({name})" if regressor.is_temporal else name


@kernel_taking(lambda coefficients, nodes, *_: 3 * len(nodes) * (1 + len(coefficients.fill)))
def _evaluate(
    coefficients: Coefficients, nodes: Array, regressors: Array, rows: Array, out: Array
) -> None:
    """Evaluate `Equations.formula` in a loop. Cross-validation does so at every node of a path."""
    for i in range(len(nodes)):
        node = nodes[i]
        total = coefficients.intercept[node]
        for j in range(regressors.shape[1]):
            x = regressors[rows[i], j]
            if not (coefficients.extrapolate and np.isfinite(x)):
                x = coefficients.fill[j] if np.isnan(x) else x
                x = min(max(x, coefficients.low[node, j]), coefficients.high[node, j])
            total += coefficients.slopes[node, j] * x
        if not coefficients.extrapolate:
            total = min(max(total, coefficients.output_low[node]), coefficients.output_high[node])
        out[i] = total
