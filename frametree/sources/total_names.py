"""The names that suggest that a row is a total. `totals.py` asks the data whether it is one."""

import re
from collections.abc import Collection

import polars as pl

FIGURE = re.compile(r"[^A-Za-z]*\d([^A-Za-z]|[eETZ])*")
_BARE = r"^[\s*]*((grand|sub)[ -]?)?totals?[\s*:]*$"
_QUALIFIED = r"^[\s*]*((grand|sub)[ -]?totals?\b|totals?(: *\w| for | \(| - ))"
_OF_GROUP = r"^\s*([^\s]+ ){1,3}(sub-?)?totals?[\s*:]*$"
BARE_TOTAL = re.compile(f"(?i){_BARE}")
TOTAL = re.compile(f"(?i){_BARE}|{_QUALIFIED}")
ANY_TOTAL = re.compile(f"{TOTAL.pattern}|{_OF_GROUP}")


def is_mentioned(text: str) -> bool:
    """Search a file's raw text, which is far quicker than searching each cell."""
    return bool(pl.Series([text]).str.contains("(?i)total").item())


def labels_of(cells: pl.DataFrame, places: list[str], levels: Collection[str]) -> pl.Series:
    """Return the total's name that each row has in one of these columns, or null.

    `levels` are names, in lower case, that are known to be data.
    """
    labels = pl.Series("label", dtype=pl.String).extend_constant(None, len(cells))
    if not cells["may_be_total"].any():
        return labels
    mentions = pl.any_horizontal(pl.col(places).str.contains("(?i)total"))
    rows = cells.select(mentions.arg_true()).to_series()
    if rows.is_empty():
        return labels
    texts = [pl.col(place).str.strip_chars() for place in places]
    first_words = pl.coalesce(pl.when(text.str.contains(r"\pL")).then(text) for text in texts)
    names = [
        pl.when(first_words.str.contains(f"(?i){_OF_GROUP}")).then(first_words),
        *(pl.when(text.str.contains(TOTAL.pattern)).then(text) for text in texts),
    ]
    known = list(levels)
    label = pl.coalesce(pl.when(~name.str.to_lowercase().is_in(known)).then(name) for name in names)
    return labels.scatter(rows, cells[rows].select(label).to_series())
