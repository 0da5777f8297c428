"""The names that suggest that a row is a total. `totals.py` asks the data whether it is one."""

import re
from collections.abc import Collection

import polars as pl

# A number, a date or a time: it has a digit, and no letters but an exponent's or ISO 8601's.
FIGURE = re.compile(r"[^A-Za-z]*\d([^A-Za-z]|[eETZ])*")
_TOTAL = r"((grand|sub)[ -]?)?totals?"
BARE_TOTAL = re.compile(rf"(?i)^[\s*]*{_TOTAL}[\s*:]*$")
# The word comes first or last, beside at most a group's name: Total for East, or East total.
TOTAL = re.compile(
    rf"(?i)^[\s*]*{_TOTAL}\b\S*( +\S+){{0,7}}\s*$|^\s*(\S+ +){{1,7}}{_TOTAL}[\s*:]*$"
)


def is_mentioned(text: str) -> bool:
    """Tell whether raw text has the word "total". This is far quicker than searching each cell."""
    return bool(pl.Series([text]).str.contains("(?i)total").item())


def labels_of(cells: pl.DataFrame, positions: list[str], levels: Collection[str]) -> pl.Series:
    """Return the total's name that each row has in one of these columns, or null.

    `levels` are names, in lower case, that are known to be data.
    """
    labels = pl.Series("label", dtype=pl.String).extend_constant(None, len(cells))
    if not cells["may_be_total"].any():
        return labels
    mentions = pl.any_horizontal(pl.col(positions).str.contains("(?i)total"))
    rows = cells.select(mentions.arg_true()).to_series()
    if rows.is_empty():
        return labels
    texts = [pl.col(position).str.strip_chars() for position in positions]
    names = [pl.when(text.str.contains(TOTAL.pattern)).then(text) for text in texts]
    known = list(levels)
    label = pl.coalesce(pl.when(~name.str.to_lowercase().is_in(known)).then(name) for name in names)
    return labels.scatter(rows, cells[rows].select(label).to_series())
