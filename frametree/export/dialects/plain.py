"""The part of a spelling that every database reads alike. SQL gives null for the rest."""

import re

from frametree.features.feature import Feature
from frametree.text.one_value import MISSING_AMONG_VALUES
from frametree.text.spelling import Spelling

# So that, once a row has passed the guard, a digit tells a value from a gap.
GAP_WORDS = [word for word in MISSING_AMONG_VALUES if not re.search("[0-9]", word)]
_DAY, _MINUTE = "[0-9]{4}-[0-9]{2}-[0-9]{2}", "([01][0-9]|2[0-3])(:[0-5][0-9])"
_SECOND = "(:[0-5][0-9])([.][0-9]{1,6}0*)?"


def marks(spelling: Spelling) -> tuple[str, str]:
    """The decimal mark, and the one between thousands."""
    return (",", ".") if spelling.choice else (".", ",")


def units(spelling: Spelling) -> list[str]:
    """The plural first, if it has one."""
    forms = (spelling.unit + "s", spelling.unit) if spelling.unit else ()
    return [form for form in forms if re.match(spelling.pattern, f"1 {form}")]


def pattern(column: Feature) -> str:
    """With no backslash and no (?, on which databases differ."""
    spelling = column.raw.text_spelling
    assert spelling
    if spelling.kind == "time":
        return f"^{_MINUTE}{_SECOND}$"
    if spelling.kind == "instant":
        return f"^{_DAY}(T| ){_MINUTE}{_SECOND}(Z| UTC|[+-][01][0-9](:?[0-5][0-9])?)$"
    if spelling.kind == "datetime":
        return f"^{_DAY}((T| ){_MINUTE}({_SECOND})?){'?' * (column.part != 'hour')}$"
    mark, group = marks(spelling)
    if not column.from_text:  # A longer whole number would be compared as a double.
        return "^[+-]?[0-9]{1,15}" + "([.][0-9]*)?([eE][+-]?[0-9]+)?" * (mark == ".") + "$"
    digits = f"(([0-9]+|[1-9][0-9]{{0,2}}([{group}][0-9]{{3}})+)([{mark}][0-9]*)?|[{mark}][0-9]+)"
    if not spelling.unit:
        return f"^[+-]?{digits}([eE][+-]?[0-9]+)?$"
    unit = "|".join(re.sub("[$.]", r"[\g<0>]", form) for form in units(spelling))
    if spelling.needs_unit:
        return f"^[+-]?({digits} ?({unit})|0)$"
    return f"^[+-]?(({unit})?{digits}|{digits} ?({unit}))$"
