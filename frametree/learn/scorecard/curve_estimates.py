"""A fitted scorecard's predictions from its curves by slot, which is how its folds are scored."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from frametree.encode.encoding import Encoding
from frametree.learn.scorecard.rows import CardRows
from frametree.learn.scorecard.term_table import interpolated
from frametree.model.grown import Grown
from frametree.model.leaves.estimates import Estimates
from frametree.model.leaves.pessimistic import error_bound
from frametree.model.shape import Shape
from frametree.model.summaries import NodeCurves
from frametree.options import Options
from frametree.runtime.compiled import Array, kernel_taking, unsigned
from frametree.targets import Target


@dataclass(frozen=True)
class CurveEstimates(Estimates):
    """Its regressors are those that `as_regressors` gives."""

    strengths: ClassVar = (0,)  # each change is shrunk by its own evidence
    least_slack: ClassVar = 0.002
    has_useful_root: ClassVar = True
    has_unsteady_splits: ClassVar = True

    target_type: Target
    nodes: NodeCurves

    @classmethod
    def estimate(
        cls, grown: Grown, encoding: Encoding, strengths: Sequence[float], options: Options
    ) -> list[Self]:
        return [cls(encoding.target_type, curves_of(grown))]

    @classmethod
    def constant_loss(cls, grown: Grown) -> float | None:
        return float(curves_of(grown).constant_loss[0])

    def loss_bound(self, shape: Shape, rows: Array, error: Array, confidence: float) -> Array:
        n_terms = 1 + np.count_nonzero(self.nodes.coefficients[:, 1:], axis=1)
        return error_bound(shape, rows, error, n_terms, confidence)

    def averages(self) -> Array:
        raise AssertionError("A scorecard's rows always have regressors.")

    def scores(self, nodes: Array, regressors: Array, rows: Array) -> Array:
        scores = np.empty(len(nodes))
        _sum_curves(self.nodes.curves, nodes.astype(np.int64, copy=False), regressors, rows, scores)
        return scores.clip(self.nodes.output_low[0], self.nodes.output_high[0])

    def outputs(self, nodes: Array, regressors: Array, rows: Array) -> Array:
        return self.target_type.outputs_at(self.scores(nodes, regressors, rows))


def as_regressors(rows: CardRows, chosen: Array | slice) -> Array:
    """Return the places of some rows among the slots of all the columns."""
    return np.asarray(rows.places[chosen] + rows.first_slot[:-1].astype(np.float64))


def curves_of(grown: Grown) -> NodeCurves:
    assert isinstance(grown.summary, NodeCurves)
    return grown.summary


@kernel_taking(lambda curves, nodes, places, *_: 5 * len(nodes) * places.shape[1])
def _sum_curves(curves: Array, nodes: Array, places: Array, rows: Array, scores: Array) -> None:
    for i in range(len(nodes)):
        curve = curves[unsigned(nodes[i])]
        row_places = places[unsigned(rows[i])]
        score = 0.0
        for column in range(len(row_places)):
            score += interpolated(curve, 0, row_places[column])
        scores[i] = score
