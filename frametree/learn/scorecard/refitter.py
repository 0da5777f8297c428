"""Estimate a scorecard again after an edit, and say what the edit's own search for splits is of."""

import functools

import numpy as np

from frametree.encode.block import Block
from frametree.encode.encoding import Encoding
from frametree.learn.learner import Refitter
from frametree.learn.scorecard.card_tree import NodeFitter
from frametree.learn.scorecard.columns import Columns, read_columns
from frametree.learn.scorecard.finishing import finished
from frametree.learn.scorecard.shared import Equation, SharedEquations
from frametree.learn.scorecard.working import working_residuals
from frametree.model.grown import Grown
from frametree.runtime.compiled import Array
from frametree.runtime.workers import Workers
from frametree.search.criteria import criterion_for
from frametree.search.grower import Problem
from frametree.search.layout import layout_of

_REGRESSORS = 6


class ScorecardRefitter(Refitter):
    """Chooses the terms afresh, with the least gain that the fit settled on."""

    @functools.cached_property
    def _columns(self) -> Columns:
        return read_columns(self.block, self.encoding, Workers(1))

    @functools.cached_property
    def _shared(self) -> SharedEquations:
        max_terms = self.options.max_terms
        least_gain = self.tuning.least_gain
        return SharedEquations(
            self._columns, self.block, self.encoding, max_terms, least_gain, Workers(1)
        )

    @functools.cached_property
    def _equation(self) -> Equation:
        return self._shared.without(None, np.arange(len(self.block)))

    @functools.cached_property
    def problem(self) -> Problem:
        """An exact search, which regresses the shared equation's residuals on its main columns."""
        rows = self._columns.rows
        table, coefficients, may_change, *_ = self._equation
        every_row = np.arange(len(self.block))
        loss = self.encoding.target_type.loss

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
        weight = rows.weight * hessian / np.average(hessian, weights=rows.weight)
        block = Block(self.block.keys, residual, weight, regressors, tags=self.block.tags)
        is_weighted = self.encoding.weighted or not loss.has_identity_link
        return Problem(
            block,
            layout_of(self.encoding).for_regression_on(block, is_weighted),
            criterion_for("squared_error", has_regressors=True),
            is_allowed=self.encoding.directions == 0,
        )

    def estimate(self, grown: Grown, leaf: Array) -> tuple[Grown, Encoding]:
        rows = self._columns.rows
        table = self._equation.table
        shrinkage = self.options.given_shrinkage
        fitter = NodeFitter(rows, self.encoding, self._equation, self._shared.max_terms, shrinkage)
        terms = self._columns.described(table)
        return finished(
            fitter.fit_given(grown, leaf), leaf, table, terms, rows, self.block, self.encoding
        )
