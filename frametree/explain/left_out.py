"""The rows and columns that a fit left out unasked."""

import re

from frametree.model.header import Header
from frametree.runtime.wording import count_text, name_text
from frametree.sources.source import ROW_LABELS, UNNAMED_INDEX

_MOST_NAMED = 8


def left_out_text(header: Header) -> list[str]:
    """Return one sentence for the foot of an outline or a picture, or none if all was used."""
    parts = [*_dropped_rows(header), *(omission.what for omission in header.omissions)]
    columns = [f"{_column_text(name)} ({why})" for name, why in header.skipped.items()]
    if "ids" in header.automatic:
        columns += [f"{name_text(name)} (an id)" for name in header.options["ids"]]
    named = _briefly(columns) + _briefly(parts)
    return [f"Left out: {'; '.join(named)}."] if named else []


def left_out_lines(header: Header) -> list[str]:
    """Return the lines of `describe`, each with the option that reverses it if there is one."""
    lines = [f"Dropped: {rows}" for rows in _dropped_rows(header)]
    for what, remedy in header.omissions:
        lines.append(f"Skipped: {what}" + f"; in read_text, {remedy}" * bool(remedy))
    for name, why in header.skipped.items():
        remedy = "; features= can name it" * (why == ROW_LABELS)
        lines.append(f"Skipped: column {name_text(name)} ({why}){remedy}")
    return lines


def _dropped_rows(header: Header) -> list[str]:
    dropped = {"a missing target": header.dropped_target, "weight 0": header.dropped_weight}
    return [f"{count_text(rows, 'row')} with {why}" for why, rows in dropped.items() if rows]


def _column_text(name: str) -> str:
    if re.fullmatch(UNNAMED_INDEX, name):
        return "the index"
    return name_text(name) if name else "the unnamed column"


def _briefly(parts: list[str]) -> list[str]:
    more = len(parts) - _MOST_NAMED
    return parts[:_MOST_NAMED] + [f"{more:,} more, which describe() lists"] * (more > 0)
