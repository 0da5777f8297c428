"""Estimate a scorecard's own terms again, and choose none."""

import numpy as np

from frametree.encode.block import Block
from frametree.encode.encoding import Encoding
from frametree.features.terms import Term
from frametree.learn.scorecard.card_tree import NodeFitter
from frametree.learn.scorecard.columns import signs_of
from frametree.learn.scorecard.finishing import finished
from frametree.learn.scorecard.gram import RESPONSE, squared_error
from frametree.learn.scorecard.newton import Weighted
from frametree.learn.scorecard.rows import CardRows, card_rows
from frametree.learn.scorecard.shared import GRAM_ROWS, Equation, fit_terms
from frametree.learn.scorecard.stepwise import NOISE_FLOOR
from frametree.learn.scorecard.term_table import CONSTANT, TermTable, indicators, joined, placed
from frametree.learn.scorecard.working import Working
from frametree.model.grown import Grown
from frametree.model.leaves.scorecards import Scorecards
from frametree.runtime.compiled import Array
from frametree.runtime.errors import FrametreeError


def with_kept_terms(
    grown: Grown,
    leaf: Array,
    card: Scorecards,
    values: Array,
    block: Block,
    encoding: Encoding,
    shrinkage: float,
) -> tuple[Grown, Encoding]:
    """Fit the card's shared terms, and at each node those that it changes, to a block's rows.

    `values` are the rows' regressors, as the card reads them. Each term is made a column of its
    own, with two slots.
    """
    if encoding.classes and not np.ptp(block.target):
        raise FrametreeError("keep=True needs rows of both classes, and these have only one.")
    terms = _terms_of(card, encoding)
    rows = _with_a_column_for_each(card_rows(block, encoding), terms, values)
    table = _table_of(terms, encoding)
    slopes = card.coefficients.slopes
    is_shared = np.append(True, slopes[0] != 0)
    equation = _shared_equation(rows, table, np.flatnonzero(is_shared), block, encoding)
    changes = np.column_stack([np.ones(len(slopes), bool), slopes != slopes[grown.shape.parent]])
    fitter = NodeFitter(rows, encoding, equation, len(terms), shrinkage)
    return finished(
        fitter.fit_given(grown, leaf, changes), leaf, table, terms, rows, block, encoding
    )


def _terms_of(card: Scorecards, encoding: Encoding) -> list[Term]:
    features = {feature.name: feature for feature in encoding.features}
    held = card.coefficients
    return [
        Term(features[column.name], held.low[0, j], held.high[0, j], held.fill[j], indicator)
        for j, (column, indicator) in enumerate(zip(card.regressors, card.indicators, strict=True))
    ]


def _with_a_column_for_each(rows: CardRows, terms: list[Term], values: Array) -> CardRows:
    places = np.zeros((len(values), 1 + len(terms)), np.float32)
    for j, term in enumerate(terms):
        held = np.where(np.isnan(values[:, j]), term.fill, values[:, j]).clip(term.low, term.high)
        places[:, 1 + j] = (held - term.low) / (term.high - term.low)
    return rows._replace(places=places, first_slot=np.append(0, 1 + 2 * np.arange(len(terms) + 1)))


def _table_of(terms: list[Term], encoding: Encoding) -> TermTable:
    directions = dict(zip((f.name for f in encoding.features), signs_of(encoding), strict=True))
    tables = [indicators(np.ones((1, 1)))]
    for column, term in enumerate(terms, start=1):
        table = indicators(np.array([[0.0, 1.0]]))
        table.terms["is_hinge"] = term.indicator is None
        table.terms["span"] = term.high - term.low
        table.terms["sign"] = directions[term.column.name] * (term.indicator != ())
        tables.append(placed(table, column, first_slot=2 * column - 1))
    return joined(tables)


def _shared_equation(
    rows: CardRows, table: TermTable, chosen: Array, block: Block, encoding: Encoding
) -> Equation:
    """Fit the chosen terms, and then again with the ridges and noise that the first fit shows."""
    coefficients = np.zeros(len(table.terms))
    coefficients[CONSTANT] = encoding.target_type.loss.link(rows.mean)
    every_row = Weighted(rows, np.arange(len(block)), rows.weight)
    noise = 0.0
    for _ in range(2):
        curve = table.curve(coefficients, rows.n_slots)
        working = Working.near(curve, GRAM_ROWS, rows, block, encoding)
        gram = working.gram()
        table = working.with_ridges(table, gram)
        curve[CONSTANT] -= encoding.target_type.loss.link(rows.mean)
        error = max(squared_error(gram, curve), NOISE_FLOOR * gram[RESPONSE, RESPONSE])
        noise = min(working.noise.share * error, working.noise.most) / working.inflation
        coefficients = fit_terms(every_row, table, chosen, coefficients, gram, noise)
    return Equation(table, coefficients, np.zeros(len(coefficients), bool), noise)
