"""Word the rows and columns that a fit left out without being asked."""

import re

from frametree.model.header import Header
from frametree.runtime.wording import count_text, name_text
from frametree.sources.source import ROW_LABELS, UNNAMED_INDEX

_MOST_NAMED = 8


def left_out_text(header: Header) -> list[str]:
    """Return one sentence for the foot of an outline or a picture, or none if all was used."""
    rows = _dropped_rows(header) + [omission.what for omission in header.omissions]
    columns = [f"{_column_text(name)} ({why})" for name, why in header.skipped.items()]
    if "ids" in header.automatic:
        columns += [f"{name_text(name)} (an id)" for name in header.options["ids"]]
    named = _first_few(columns) + _first_few(rows)
    return [f"Left out: {'; '.join(named)}."] if named else []


def left_out_lines(header: Header) -> list[str]:
    """Return the lines of `describe`, each with the option that reverses it if there is one."""
    lines = [f"Dropped: {rows}" for rows in _dropped_rows(header)]
    for omission in header.omissions:
        remedy = f"; in read_text, {omission.remedy}" if omission.remedy else ""
        lines.append(f"Skipped: {omission.what}{remedy}")
    for name, why in header.skipped.items():
        remedy = "; features= can name it" if why == ROW_LABELS else ""
        lines.append(f"Skipped: column {name_text(name)} ({why}){remedy}")
    return lines


def _dropped_rows(header: Header) -> list[str]:
    dropped = {"a missing target": header.dropped_target, "weight 0": header.dropped_weight}
    return [f"{count_text(rows, 'row')} with {why}" for why, rows in dropped.items() if rows]


def _column_text(name: str) -> str:
    if re.fullmatch(UNNAMED_INDEX, name):
        return "the index"
    return name_text(name) if name else "the unnamed column"


def _first_few(phrases: list[str]) -> list[str]:
    """Return the first few phrases, and then one that counts the rest."""
    n_more = len(phrases) - _MOST_NAMED
    if n_more <= 0:
        return phrases
    return [*phrases[:_MOST_NAMED], f"{n_more:,} more, which describe() lists"]
