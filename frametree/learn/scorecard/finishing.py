"""Turn a pruned tree's curves into the equations, terms and losses that its model holds."""

from dataclasses import replace

import numpy as np

from frametree.encode.block import Block
from frametree.encode.encoding import Encoding, Regressors
from frametree.features.terms import Term
from frametree.learn.scorecard.curve_estimates import CurveEstimates, as_regressors, curves_of
from frametree.learn.scorecard.rows import CardRows
from frametree.learn.scorecard.term_table import TermTable
from frametree.model.grown import Grown
from frametree.model.summaries import NodeEquations
from frametree.runtime.compiled import Array

_ROWS_AT_ONCE = 20_000


def finished(
    grown: Grown,
    leaf: Array,
    table: TermTable,
    terms: list[Term],
    rows: CardRows,
    block: Block,
    encoding: Encoding,
) -> tuple[Grown, Encoding]:
    """Return the tree with its equations, and an encoding whose regressors are their terms.

    `terms` describes all of `table` but the constant, and `leaf` is by row of the block.
    """
    curves = curves_of(grown)
    estimates = CurveEstimates(encoding.target_type, curves)
    slopes = curves.coefficients[:, 1:] / table.terms["span"][1:]
    used = _needed_terms(terms, slopes.any(axis=0))
    terms = [terms[index] for index in used]
    bounds = np.array([(term.fill, term.low, term.high, 1) for term in terms]).reshape(-1, 4)
    regressors = Regressors(*bounds.T.copy())
    slopes = slopes.take(used, axis=1)
    equations = NodeEquations(
        intercept=curves.coefficients[:, 0] - np.einsum("ij,j", slopes, regressors.low),
        slopes=slopes,
        output_low=curves.output_low,
        output_high=curves.output_high,
        fitted_loss=_fitted_losses(grown, leaf, estimates, rows, block, encoding),
        constant_loss=constant_losses(grown, leaf, block, encoding),
    )

    def predict() -> Array:
        scores = estimates.scores(leaf, as_regressors(rows, slice(None)), np.arange(len(leaf)))
        return encoding.target_type.loss.inverse_link(scores)

    roles = replace(
        encoding.roles,
        regressors=tuple(term.column for term in terms),
        target_type=encoding.roles.target_type.calibrate(block.recorded, predict, len(grown.nodes)),
    )
    indicators = tuple(term.indicator for term in terms)
    encoding = replace(encoding, roles=roles, regressors=regressors, indicators=indicators)
    return replace(grown, summary=equations), encoding


def _needed_terms(terms: list[Term], is_used: Array) -> Array:
    """Return the terms in use, and the codes that a line in use must know to set aside."""
    used = [term for term, is_so in zip(terms, is_used, strict=True) if is_so]
    lines = {term.column.name for term in used if term.indicator is None}
    is_code = [bool(term.indicator) and term.column.name in lines for term in terms]
    return np.flatnonzero(is_used | np.array(is_code, bool))


def _fitted_losses(
    grown: Grown,
    leaf: Array,
    estimates: CurveEstimates,
    rows: CardRows,
    block: Block,
    encoding: Encoding,
) -> Array:
    """Return by node the validation loss of its equation, without class weights as for new rows."""
    if not encoding.classes:  # whose validation loss is the deviance
        return np.where(grown.node_rows > 0, grown.nodes["error"], 0)
    weight = block.weight / encoding.classes.weights[block.target.astype(np.intp)]
    losses = np.zeros(len(grown.nodes))
    for start in range(0, len(leaf), _ROWS_AT_ONCE):
        run = slice(start, start + _ROWS_AT_ONCE)
        places, nodes = grown.shape.ancestry(leaf[run])
        outputs = estimates.outputs(nodes, as_regressors(rows, run), places)
        loss = encoding.target_type.validation_loss(outputs, block.target[run][places])
        losses += np.bincount(nodes, weight[run][places] * loss, len(losses))
    return losses


def constant_losses(grown: Grown, leaf: Array, block: Block, encoding: Encoding) -> Array:
    """Return by node the validation loss of its mean, with class weights as the folds have."""
    target_type = encoding.target_type
    shape = grown.shape
    n_nodes = len(grown.nodes)
    means = grown.nodes["value"]
    outputs = target_type.outputs_at(np.array([target_type.loss.link(mean) for mean in means]))
    if encoding.classes:
        cell = 2 * leaf + block.target.astype(np.intp)
        weights = shape.sum_up(np.bincount(cell, block.weight, 2 * n_nodes).reshape(-1, 2))
        by_class = [target_type.validation_loss(outputs, np.full(n_nodes, k)) for k in (0, 1)]
        return np.asarray(np.maximum((weights * np.transpose(by_class)).sum(axis=1), 0))
    # A deviance is that within each leaf, plus that of the leaves' means (Bregman, 1967).
    within = block.weight * target_type.validation_loss(outputs[leaf], block.target)
    leaves = np.flatnonzero(shape.is_leaf & (grown.node_rows > 0))
    places, nodes = shape.ancestry(leaves)
    between = target_type.validation_loss(outputs[nodes], means[leaves[places]])
    between = np.bincount(nodes, grown.nodes["weight"][leaves[places]] * between, n_nodes)
    return np.asarray(np.maximum(shape.sum_up(np.bincount(leaf, within, n_nodes)) + between, 0))
