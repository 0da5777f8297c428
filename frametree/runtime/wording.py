"""Names and numbers as text."""

import math
import re
import sys
import unicodedata
from collections.abc import Sequence

PICTURE_DIGITS = 4  # significant digits, where room is short
_KEYWORDS = frozenset({"and", "or", "not", "in", "is", "null", "true", "false"})
_ASCII = str.maketrans({"├": "|", "└": "`", "│": "|", "─": "-", "→": "->", "…": "...", "≤": "<="})


def name_text(name: str) -> str:
    """Return a column's name as a rule shows it: in double quotes, unless it is a plain word."""
    is_plain = name.isidentifier() and name.lower() not in _KEYWORDS
    return name if is_plain else '"' + name.replace('"', '""') + '"'


def printable(text: str) -> str:
    """Spell out control characters, so that a name cannot steer a terminal or break XML."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ufffe\uffff]", lambda match: ascii(match[0])[1:-1], text)


def for_stdout(text: str) -> str:
    """Return text that stdout can encode, if need be with ASCII lines and escaped letters."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    try:
        text.encode(encoding)
    except UnicodeEncodeError:
        return text.translate(_ASCII).encode(encoding, "backslashreplace").decode(encoding)
    return text


def count_text(count: int, thing: str, plural: str = "") -> str:
    """Return a count with its noun, such as "1 row" or "2,000 rows"."""
    noun = thing if count == 1 else (plural or thing + "s")
    return f"{count:,} {noun}"


def number_text(value: float, digits: int = 6) -> str:
    """Round a number to so many significant digits, but never before its decimal point.

    >>> number_text(1234567.8), number_text(0.25), number_text(1.23456789e-9, 3)
    ('1234568', '0.25', '1.23e-09')
    """
    if 10**digits <= abs(value) < 1e15:
        return f"{value:.0f}"
    return f"{value + 0.0:.{min(digits, 17)}g}"


def lost_digits(size: float, span: float) -> int:
    """Count the leading digits that values of this size share, if they lie within this span."""
    return max(int(math.log10(size / span)) - 1, 0) if size > span > 0 else 0


def percent_text(share: float, decimals: int = 1) -> str:
    """Return a share as a percentage, which shows as 0% or 100% only if it is exactly that.

    >>> [percent_text(share) for share in (0, 0.0001, 0.265, 0.9999, 1)]
    ['0.0%', '<0.1%', '26.5%', '>99.9%', '100.0%']
    """
    step = 0.1 ** (decimals + 2)
    if math.isnan(share):
        return "-"
    if 0 < share < step / 2:
        return f"<{step:.{decimals}%}"
    if 1 - step / 2 <= share < 1:
        return f">{1 - step:.{decimals}%}"
    return f"{share:.{decimals}%}"


def either(levels: Sequence[str], more: int = 0) -> str:
    """Join the levels with commas and "or", ending with a count of any `more` that are left out.

    >>> either(["a"]), either(["a", "b", "c"]), either(["a", "b"], more=3)
    ('a', 'a, b or c', 'a, b or 3 more')
    """
    *first, last = [*levels, f"{more:,} more"] if more else levels
    return f"{', '.join(first)} or {last}" if first else last


def amount_text(amount: float) -> str:
    """Return an amount in full from 1,000 up, and below that to four significant digits."""
    if math.isnan(amount):
        return "-"
    return f"{amount:,.0f}" if abs(amount) >= 1000 else number_text(amount, 4)


def lift_text(lift: float) -> str:
    return "-" if math.isnan(lift) else f"{lift:.2f}"


def width_of(text: str) -> float:
    """Estimate the text's width in ems, generously, since the reader's font is unknown."""
    return sum(map(_width_of_letter, text))


def _width_of_letter(letter: str) -> float:
    if unicodedata.east_asian_width(letter) in "WF" or letter in "mwMW%@≤…":
        return 1.0
    if letter in "iljtfr.,:;'()| ":
        return 0.36
    return 0.74 if letter.isupper() else 0.63


def shorten(text: str, ems: float) -> str:
    """Fit the text to a width by cutting its middle, since long names differ at their ends."""
    text = printable(text)
    keep = min(len(text), int(3 * ems))  # no letter is narrower than a third of an em
    while width_of(_ends(text, keep)) > ems:
        keep -= 1
    return _ends(text, keep)


def _ends(text: str, keep: int) -> str:
    """Keep so many letters: two thirds of them from the start, and the rest from the end."""
    if keep == len(text):
        return text
    from_end = keep // 3
    return text[: keep - from_end] + "…" + text[len(text) - from_end :]
