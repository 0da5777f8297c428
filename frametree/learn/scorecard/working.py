"""The weighted least squares that stands in for the loss near one equation, on a sample of rows."""

from dataclasses import dataclass

import numpy as np

from frametree.encode.block import Block
from frametree.encode.encoding import Encoding
from frametree.learn.scorecard.gram import slot_gram
from frametree.learn.scorecard.newton import Weighted
from frametree.learn.scorecard.rows import CardRows
from frametree.learn.scorecard.selection import sum_of_squares
from frametree.learn.scorecard.stepwise import Noise
from frametree.learn.scorecard.term_table import CONSTANT, TermTable, sum_with
from frametree.runtime.compiled import Array, kernel_taking
from frametree.targets.losses import Loss
from frametree.targets.rows import exposure_of

RIDGE = 3.0  # in rows
_FLAG_VARIANCE = 2.0
_FLATTEST = 0.05  # of the mean Hessian, so that no row's working residual is huge


def working_residuals(loss: Loss, response: Array, score: Array) -> tuple[Array, Array]:
    """Return the residuals and Hessians of iteratively reweighted least squares."""
    gradient, hessian = loss.gradient_hessian(response, score)
    hessian = np.maximum(hessian, _FLATTEST * hessian.mean() or 1.0)
    return -gradient / hessian, hessian


@dataclass(frozen=True)
class Working:
    """The arrays are by row of the sample. Sums over it are on the scale of the whole block."""

    rows: CardRows
    sample: Array
    chances: Array
    weight: Array
    response: Array  # less the score of the mean
    noise: Noise  # of the sample
    inflation: float  # how many times the whole block's noise that is
    row_weight: float  # that one row has, or one unit of information if a row holds more

    @classmethod
    def near(
        cls, curve: Array, size: int, rows: CardRows, block: Block, encoding: Encoding
    ) -> "Working":
        loss = encoding.target_type.loss
        sample, chances = rows.sample(size)
        score = rows.scores(curve, sample)
        residual, hessian = working_residuals(loss, rows.response[sample], score)
        weight = rows.weight[sample] * hessian / chances
        squares = np.square(weight * residual)
        inflation = squares.sum() / (squares @ chances) if squares.any() else 1.0
        # Rows that stand for a count or an exposure are more precise, and not just more important.
        importance = rows.weight / exposure_of(block.recorded)
        n_rows = np.square(importance.sum()) / np.square(importance).sum()
        if encoding.roles.max_count > 1:
            n_rows = encoding.counted_rows * len(block) / encoding.rows
        # A sandwich estimate, which rows of extreme leverage sway less than they do the error.
        most_noise = np.inf if loss.has_identity_link else squares.sum() / weight.sum()
        row_weight = weight.sum() / max(n_rows, len(block))
        if not loss.has_identity_link and np.ndim(exposure_of(block.recorded)):
            row_weight = min(row_weight, _dispersion(weight * chances, residual) or row_weight)
        return cls(
            rows=rows,
            sample=sample,
            chances=chances,
            weight=weight,
            response=score - loss.link(rows.mean) + residual,
            noise=Noise(float(inflation / n_rows), float(most_noise)),
            inflation=float(inflation),
            row_weight=float(row_weight),
        )

    def gram(self, among: Array | slice = slice(None)) -> Array:
        """Return the Gram matrix of the sample, or of the part of it that a mask selects."""
        return slot_gram(self.rows, self.sample[among], self.weight[among], self.response[among])

    def weighted_sample(self) -> Weighted:
        weight = np.zeros(len(self.rows.weight))
        weight[self.sample] = self.rows.weight[self.sample] / self.chances
        return Weighted(self.rows, self.sample, weight)

    @property
    def flag_ridge(self) -> float:
        return RIDGE * _FLAG_VARIANCE * self.row_weight

    def with_ridges(self, table: TermTable, gram: Array) -> TermTable:
        """Give each term a ridge that weighs as much as a few rows."""
        variance = np.empty(len(table.terms))
        _variances(table, gram[CONSTANT], gram.diagonal().copy(), gram.diagonal(1).copy(), variance)
        terms = table.terms.copy()
        by_variance = RIDGE * self.row_weight * np.maximum(variance, 1e-6)
        terms["ridge"] = np.where(terms["is_hinge"], by_variance, self.flag_ridge)
        terms["ridge"][CONSTANT] = 1e-9 * self.row_weight
        return TermTable(terms, table.values)


def _dispersion(weight: Array, residual: Array) -> float:
    """Return Pearson's estimate."""
    return float(np.mean(weight * np.square(residual)))


@kernel_taking(lambda table, *_: 3 * len(table.values))
def _variances(
    table: TermTable, weight: Array, squares: Array, with_next: Array, variance: Array
) -> None:
    for index in range(len(variance)):
        term = table.terms[index]
        values = table.values[term["start"] : term["start"] + term["n_slots"]]
        first = term["first_slot"]
        mean = sum_with(table, index, weight) / weight[CONSTANT]
        mean_square = sum_of_squares(values, squares[first:], with_next[first:]) / weight[CONSTANT]
        variance[index] = mean_square - mean * mean
