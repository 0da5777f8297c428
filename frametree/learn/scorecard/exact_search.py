"""A scorecard's splits as a problem for the exact grower, which edits and surrogates need."""

from dataclasses import replace

import numpy as np

from frametree.encode.block import Block
from frametree.encode.encoding import Encoding
from frametree.learn.scorecard.rows import CardRows
from frametree.learn.scorecard.shared import Equation
from frametree.learn.scorecard.working import working_residuals
from frametree.runtime.compiled import Array
from frametree.search.criteria import criterion_for
from frametree.search.grower import Problem
from frametree.search.layout import layout_of

_REGRESSORS = 6


def residual_problem(
    rows: CardRows, equation: Equation, block: Block, encoding: Encoding
) -> Problem:
    """Return a model tree's regression of the shared equation's residuals on its main columns."""
    table, coefficients, may_change, *_ = equation
    every_row = np.arange(len(block))
    loss = encoding.target_type.loss

    def scores_of(is_wanted: Array | bool) -> Array:
        return rows.scores(table.curve(coefficients * is_wanted, rows.n_slots), every_row)

    score = scores_of(True)

    def regressor_of(column: int) -> Array:
        """Return a number's whole line, and else the column's curve."""
        terms = table.terms
        is_line = (terms["column"] == column) & terms["is_hinge"] & (terms["side"] == 0)
        if not is_line.any():
            return scores_of(terms["column"] == column)
        return rows.scores(table.curve(is_line * 1.0, rows.n_slots), every_row)

    columns = np.unique(table.terms["column"][may_change]).tolist()
    columns.sort(key=lambda column: -scores_of(table.terms["column"] == column).std())
    curves = [regressor_of(column) for column in columns[:_REGRESSORS]]
    scaled = [(curve - curve.mean()) / curve.std() for curve in curves if curve.std()]
    regressors = np.array(scaled).reshape(-1, len(score)).T.copy()
    residual, hessian = working_residuals(loss, rows.response, score)
    weight = rows.weight * hessian
    residuals = Block(block.keys, residual, weight, regressors, tags=block.tags)
    is_weighted = encoding.weighted or not loss.has_identity_link
    layout = layout_of(encoding).for_regression_on(residuals, is_weighted)
    if layout.counted_row_weight:  # where only weight can count the rows
        layout = replace(layout, counted_row_weight=float(weight.sum() / rows.weight.sum()))
    return Problem(
        residuals,
        layout,
        criterion_for("squared_error", has_regressors=True),
        is_allowed=encoding.directions == 0,
    )
