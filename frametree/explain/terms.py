"""A tree's equations as a table of terms."""

import numpy as np
import polars as pl

from frametree.features.terms import unit_text
from frametree.model.leaves import equations_of
from frametree.model.model import Model

_TERMS = {
    "node": pl.Int64,
    "column": pl.String,
    "term": pl.String,
    "coefficient": pl.Float64,
    "fill": pl.Float64,
}


def terms(model: Model, node: int | None) -> pl.DataFrame:
    """Return a row for each term of one node's equation, or of every leaf's."""
    equations = equations_of(model.leaves, "terms()")
    if node is not None:
        model.check_node(node)
    nodes = np.flatnonzero(model.shape.is_leaf).tolist() if node is None else [int(node)]
    fills = equations.fills()
    rows = []
    for listed_node in nodes:
        for column, term, coefficient, span, *_ in equations.shown_terms(listed_node):
            per = f"per {unit_text(column)} " if column and span else ""
            name = column and column.name
            rows.append((listed_node, name, per + term, float(coefficient), fills.get(name or "")))
    return pl.DataFrame(rows, _TERMS, orient="row")
