"""The forms of a spelling that every database reads alike. SQL gives null for the rest."""

import re

from frametree.features.feature import Feature
from frametree.text.one_value import MISSING_AMONG_VALUES
from frametree.text.spelling import Spelling

# None has a digit, so that in a row that has passed the guard, text with a digit is a value.
MISSING_WORDS = [word for word in MISSING_AMONG_VALUES if not re.search("[0-9]", word)]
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
        return "^[+-]?[0-9]{1,15}" + fraction + "$"
    digits = f"(([0-9]+|[1-9][0-9]{{0,2}}([{group}][0-9]{{3}})+)([{mark}][0-9]*)?|[{mark}][0-9]+)"
    if not spelling.unit:
        return f"^[+-]?{digits}([eE][+-]?[0-9]+)?$"
    unit = "|".join(re.sub("[$.]", r"[\g<0>]", form) for form in units(spelling))
    if spelling.needs_unit:
        return f"^[+-]?({digits} ?({unit})|0)$"
    return f"^[+-]?(({unit})?{digits}|{digits} ?({unit}))$"
