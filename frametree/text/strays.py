"""Tell a column of measurements with a few strays from a column of levels.

A stray is a value that the column's best spelling cannot read. Every count here is of distinct
values.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable

import polars as pl

from frametree.text.spelling import CURRENCY

MANY_VALUES = 12  # more values than this are poor categories, if they are numbers or dates
# The share of the values that must be readable. It takes more where they are few, and most where
# they are months, which look like codes such as 2019-20.
_SHARE_OF_MANY = 0.5
_SHARE_OF_FEW = 0.75
_SHARE_OF_MONTHS = 0.9
_MOST_UNITS = 3  # one quantity may come in so many, as in 5 kg beside 300 g
_MOST_CODES = 2  # among decimals, so many strays that look like codes may still be slips
_LONGEST_AMOUNT = 59  # characters; longer text is not worth a match against the pattern below

_AMOUNT = re.compile(
    rf"[(+−-]?({CURRENCY}|[A-Z]{{3}}(?=\s))?[\s(+−-]*[\d.,'’\s]*\d(?:\.(?!\s))?[KMB]?"
    rf"(?:\s?({CURRENCY}|%|°[CF]?|(?i:sq|cu|fl|square|cubic)\.?\s?[^\W\d]{{1,6}}\.?)"
    r"|(?:\s|(?=[a-zµ]))([^\W\d][\w/]{0,7})(?<![0-9])(?<!\dk))?\)?"
)
_CODE = re.compile(r"(?!\d+\.\d+[KMB]$)[^a-z]*(\d[^a-z]*[A-Z]|[A-Z][^a-z]*\d|\d[-/]\d)[^a-z]*")
_DIAGNOSIS = re.compile(r"V\d\d(\.\d\d?)?|E\d{3}(\.\d)?")  # ICD-9, whose other codes are decimals
_ID_NAME = re.compile(r"(\b|_)(?i:id|code|zip|no|key)$|[a-z](Id|ID|No|Code)$|(?i:(zip|post)code)")


def are_times(values: Collection[str], parsed: pl.Series, strays: list[str]) -> bool:
    """Tell whether the values are dates or times despite the strays, which are null in `parsed`."""
    if all(re.fullmatch(r"\d\d-\d\d-\d\d", value) for value in values):
        fields = [sorted(map(int, stray.split("-"))) for stray in strays]
        if any(least > 12 or middle > 31 for least, middle, _ in fields):
            return False  # sort codes, since no order of the fields gives a month and a day
    if all(len(re.findall(r"\d+", value)) <= 2 for value in values):
        share = _SHARE_OF_MONTHS
    else:
        share = _share_needed(parsed.count())
    return parsed.count() >= share * len(parsed)


def are_amounts(name: str, values: Collection[str], parsed: pl.Series, strays: list[str]) -> bool:
    """Tell whether the values are amounts despite the strays, and not codes that have digits."""
    has_fractions = parsed.dtype.is_float() and (parsed != parsed.round()).any()
    if _are_lettered(strays) and not has_fractions:
        return False
    if all(map(_DIAGNOSIS.fullmatch, strays)) or _ID_NAME.search(name):
        return False
    if len(units_of(values)) <= _MOST_UNITS:
        # A stray in another unit, or in none, is an amount all the same.
        has_fractions |= any(units_of([stray]) and "." in stray for stray in strays)
        strays = [stray for stray in strays if not (units_of([stray]) or stray.isdigit())]
    n_amounts = len(parsed) - len(strays)
    n_codes = sum(bool(_CODE.fullmatch(stray)) for stray in strays)
    are_codes = 2 * n_codes >= max(len(strays), 1)
    if has_fractions:
        are_enough = n_amounts >= _share_needed(n_amounts) * len(parsed)
        return are_enough and not (are_codes and len(strays) > _MOST_CODES)
    return n_amounts > MANY_VALUES and n_amounts >= len(strays) and not are_codes


def _are_lettered(strays: list[str]) -> bool:
    """Tell whether these are subdivisions such as 2a and 2b. Alone, 2b or 3d may be a size."""
    starts_at_a = any(stray.endswith("a") for stray in strays)
    return starts_at_a and all(re.fullmatch(r"\d+[a-f]", stray) for stray in strays)


def _share_needed(n_readable: int) -> float:
    return _SHARE_OF_MANY if n_readable > MANY_VALUES else _SHARE_OF_FEW


def units_of(values: Iterable[str]) -> list[str]:
    """Return the currencies and units beside numbers, in the singular and the commonest first."""
    counts: Counter[str] = Counter()
    for value in values:
        if len(value) <= _LONGEST_AMOUNT and (match := _AMOUNT.fullmatch(value)):
            unit = match[1] or match[2] or match[3] or ""
            counts[re.sub(r"([a-z]{2})s$", r"\1", unit)] += 1
    return [unit for unit, _ in counts.most_common() if unit]
