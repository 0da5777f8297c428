"""Names and numbers as text."""

import math
import re
import sys
import unicodedata
from collections.abc import Sequence

PICTURE_DIGITS = 4
_WORDS = frozenset({"and", "or", "not", "in", "is", "null", "true", "false"})
_ASCII = str.maketrans({"├": "|", "└": "`", "│": "|", "─": "-", "→": "->", "…": "...", "≤": "<="})


def name_text(name: str) -> str:
    is_plain = name.isidentifier() and name.lower() not in _WORDS
    return name if is_plain else '"' + name.replace('"', '""') + '"'


def printable(text: str) -> str:
    """With control characters spelled out, so that a name cannot steer a terminal or break XML."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ufffe\uffff]", lambda found: ascii(found[0])[1:-1], text)


def for_stdout(text: str) -> str:
    """Unchanged if stdout can encode it; else with ASCII lines, and other letters escaped."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    try:
        text.encode(encoding)
    except UnicodeEncodeError:
        return text.translate(_ASCII).encode(encoding, "backslashreplace").decode(encoding)
    return text


def count_text(count: int, thing: str, plural: str = "") -> str:
    return f"{count:,} {thing if count == 1 else plural or thing + 's'}"


def number_text(value: float, digits: int = 6) -> str:
    """Rounded, but never in the whole part.

    >>> number_text(1234567.8), number_text(0.25), number_text(1.23456789e-9, 3)
    ('1234568', '0.25', '1.23e-09')
    """
    if 10**digits <= abs(value) < 1e15:
        return f"{value:.0f}"
    return f"{value + 0.0:.{min(digits, 17)}g}"


def lost_digits(size: float, span: float) -> int:
    """The leading digits that values of this size share, if they lie within this span."""
    return max(int(math.log10(size / span)) - 1, 0) if size > span > 0 else 0


def percent_text(share: float, decimals: int = 1) -> str:
    """A share that rounds to none or all, and is not, says so.

    >>> [percent_text(share) for share in (0, 0.0001, 0.265, 0.9999, 1)]
    ['0.0%', '<0.1%', '26.5%', '>99.9%', '100.0%']
    """
    step = 0.1 ** (decimals + 2)
    if math.isnan(share):
        return "-"
    if 0 < share < step / 2 or 1 - step / 2 <= share < 1:
        return f"<{step:.{decimals}%}" if share < 0.5 else f">{1 - step:.{decimals}%}"
    return f"{share:.{decimals}%}"


def either(levels: Sequence[str], more: int = 0) -> str:
    """
    >>> either(["a"]), either(["a", "b", "c"]), either(["a", "b"], more=3)
    ('a', 'a, b or c', 'a, b or 3 more')
    """
    *first, last = [*levels, f"{more:,} more"] if more else levels
    return f"{', '.join(first)} or {last}" if first else last


def amount_text(amount: float) -> str:
    if math.isnan(amount):
        return "-"
    return f"{amount:,.0f}" if abs(amount) >= 1000 else number_text(amount, 4)


def lift_text(lift: float) -> str:
    return "-" if math.isnan(lift) else f"{lift:.2f}"


def width_of(text: str) -> float:
    """In ems, and generous, since the reader's font is unknown."""
    return sum(map(_width_of_letter, text))


def _width_of_letter(letter: str) -> float:
    if unicodedata.east_asian_width(letter) in "WF" or letter in "mwMW%@≤…":
        return 1.0
    return 0.36 if letter in "iljtfr.,:;'()| " else 0.74 if letter.isupper() else 0.63


def shorten(text: str, ems: float) -> str:
    """Cut from the middle, since long names tend to differ at their ends."""
    text = printable(text)
    keep = min(len(text), int(3 * ems))
    while width_of(short := _ends(text, keep)) > ems:
        keep -= 1
    return short


def _ends(text: str, keep: int) -> str:
    return (
        text
        if keep == len(text)
        else text[: keep - keep // 3] + "…" + text[len(text) - keep // 3 :]
    )
