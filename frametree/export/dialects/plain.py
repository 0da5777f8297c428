"""The forms of a spelling that every database reads alike. SQL gives null for the rest."""

import re
from collections.abc import Callable

from frametree.features.feature import Feature
from frametree.text.spelling import Spelling

_DAY = "[0-9]{4}-[0-9]{2}-[0-9]{2}"
_MINUTE = "([01][0-9]|2[0-3])(:[0-5][0-9])"
_SECOND = "(:[0-5][0-9])([.][0-9]{1,6}0*)?"


def marks(spelling: Spelling) -> tuple[str, str]:
    """Return the decimal mark, and the one between thousands."""
    return (",", ".") if spelling.choice else (".", ",")


def units(spelling: Spelling) -> list[str]:
    """Return the forms of the spelling's unit, with the plural first if it has one."""
    forms = (spelling.unit + "s", spelling.unit) if spelling.unit else ()
    return [form for form in forms if re.match(spelling.pattern, f"1 {form}")]


def pattern(column: Feature) -> str:
    """Return the pattern of plain text. It has no backslash or "(?", on which databases differ."""
    spelling = column.raw.text_spelling
    assert spelling
    if spelling.kind == "time":
        return f"^{_MINUTE}{_SECOND}$"
    if spelling.kind == "instant":
        return f"^{_DAY}(T| ){_MINUTE}{_SECOND}(Z| UTC|[+-][01][0-9](:?[0-5][0-9])?)$"
    if spelling.kind == "datetime":
        clock = f"((T| ){_MINUTE}({_SECOND})?)"
        return f"^{_DAY}{clock}$" if column.part == "hour" else f"^{_DAY}{clock}?$"
    mark, group = marks(spelling)
    if not column.from_text:  # A longer whole number would be compared as a double.
        fraction = "([.][0-9]*)?([eE][+-]?[0-9]+)?" if mark == "." else ""
        digits = "[0-9]{1,15}" if column.code_length is None else "[0-9]+"
        return f"^[+-]?{digits}{fraction}$"
    digits = f"(([0-9]+|[1-9][0-9]{{0,2}}([{group}][0-9]{{3}})+)([{mark}][0-9]*)?|[{mark}][0-9]+)"
    if not spelling.unit:
        return f"^[+-]?{digits}([eE][+-]?[0-9]+)?$"
    unit = "|".join(re.sub("[$.]", r"[\g<0>]", form) for form in units(spelling))
    if spelling.needs_unit:
        return f"^[+-]?({digits} ?({unit})|0)$"
    return f"^[+-]?(({unit})?{digits}|{digits} ?({unit}))$"


def without_unit(spelling: Spelling, text: str, quoted: Callable[[str], str]) -> str:
    """Return the SQL of a number's text with no unit. `quoted` writes a literal."""
    for unit in units(spelling):
        text = f"REPLACE({text}, {quoted(unit)}, '')"
    return text


def bare_number(spelling: Spelling, text: str, quoted: Callable[[str], str]) -> str:
    """Return the SQL of a number's text with a decimal point, and no unit or thousands marks."""
    mark, group = marks(spelling)
    text = f"REPLACE({without_unit(spelling, text, quoted)}, '{group}', '')"
    return text if mark == "." else f"REPLACE({text}, '{mark}', '.')"
