"""Estimate a scorecard again after an edit, and say what the edit's own search for splits is of."""

import functools

import numpy as np

from frametree.encode.encoding import Encoding
from frametree.learn.learner import Refitter
from frametree.learn.scorecard.card_tree import NodeFitter
from frametree.learn.scorecard.columns import Columns, read_columns
from frametree.learn.scorecard.exact_search import residual_problem
from frametree.learn.scorecard.finishing import finished
from frametree.learn.scorecard.shared import Equation, SharedEquations
from frametree.model.grown import Grown
from frametree.runtime.compiled import Array
from frametree.runtime.workers import Workers
from frametree.search.grower import Problem


class ScorecardRefitter(Refitter):
    """Chooses the terms afresh, with the least gain that the fit settled on."""

    @functools.cached_property
    def _columns(self) -> Columns:
        return read_columns(self.block, self.encoding, self.tuning.units, Workers(1))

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
        return residual_problem(self._columns.rows, self._equation, self.block, self.encoding)

    def estimate(self, grown: Grown, leaf: Array) -> tuple[Grown, Encoding]:
        rows = self._columns.rows
        table = self._equation.table
        shrinkage = self.options.given_shrinkage
        fitter = NodeFitter(rows, self.encoding, self._equation, self._shared.max_terms, shrinkage)
        terms = self._columns.described(table)
        return finished(
            fitter.fit_given(grown, leaf), leaf, table, terms, rows, self.block, self.encoding
        )
