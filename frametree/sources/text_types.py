"""Give a column of text its type. What looks like numbers or dates never becomes categories."""

from collections.abc import Callable

import polars as pl
import pyarrow as pa

from frametree.features.feature import KIND_WORDS, Feature

MISSING_WORDS = ("", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "<NA>", "NaT", "\\N")
# Among text these may be real levels.
_ALSO_MISSING = (
    "na",
    "n/a",
    "n.a.",
    "nan",
    "-nan",
    "null",
    "none",
    "#na",
    "-",
    "--",
    "–",
    "—",
    "?",
    ".",
)

_DAY = r"\d{4}-\d\d-\d\d"
_CLOCK = r"\d\d:\d\d(:\d\d(\.\d{1,9})?)?"
_ZONE = r"(Z|[+-]\d\d(:?\d\d)?)"
_SHORT_HOUR = r"(^|[T ])(\d:)", "${1}0${2}"
_SPELLINGS = (  # that put the year first, each with its replacement
    (r"^(\d{4})[/.](\d\d?)[/.](\d)", "${1}-${2}-${3}"),
    (r"^(\d{4})-(0[1-9]|1[0-2])$", "${0}-01"),
    (r"^(\d{4})-(\d-)", "${1}-0${2}"),
    (r"^(\d{4}-\d\d)-(\d([T ]|$))", "${1}-0${2}"),
    _SHORT_HOUR,
    (" UTC$", "Z"),
)
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_GROUPED = r"[+-]?[1-9]\d{0,2}[.,]\d{3}"
_DIGITS = r"(\d[\d.,'’_\s]*|[.,]\d+)([eE][+-]?\d+)?"
_DATE_LIKE = (
    r"(?i)(\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}|\d{1,2}/\d{4}|\d{4}[-/](0\d|1[0-2])|\d{4}年\d+月(\d+日)?"
    rf"|([a-z]+,? )?(\d{{1,2}}(st|nd|rd|th)?\.?[-/ ]?{_MONTH},?[-/ ]?\d{{2,4}}"
    rf"|{_MONTH}[-/ ](\d{{1,2}}(st|nd|rd|th)?,?[-/ ])?\d{{2,4}}))([T, ].*)?"
    r"|(-?\d+ days?,? \+?)?\d+:\d\d(:\d\d([.,]\d+)?)? ?([ap]m)?"
)
_NUMBER_LIKE = (
    rf"['(+\-−]*\s*(\p{{Sc}}|[A-Z]{{1,2}}\$|[A-Z]{{3}}\s)?\s*[(+\-−]?"
    rf"{_DIGITS}\s*(\p{{Sc}}|%|[A-Z]{{3}})?[)\-]?"
)
_WITH_UNIT = rf"[+-]?{_DIGITS}\s?(?<unit>[^\d\s.,_\-/]{{1,8}})"
_MANY_AMOUNTS = 12


class Unreadable(Exception):
    """The reason, which becomes an error only if the column is used."""


def infer(cells: pl.Series, decimal_comma: bool) -> pl.Series:
    text = _without(cells.str.strip_chars(), MISSING_WORDS)
    values = _values(text)
    if text.count() and not values.count():
        return text
    for parse in _parsers(decimal_comma).values():
        if parse(values.drop_nulls().head(20)).has_nulls():
            continue
        if (parsed := parse(values)).null_count() == values.null_count():
            return parsed
    _check_is_text(values, decimal_comma)
    return text


def convert(cells: pl.Series, column: Feature, decimal_comma: bool) -> pl.Series:
    """Read as the kind that a tree was fitted on."""
    text = cells.str.strip_chars()
    if column.has_levels and column.label_type == "text":
        text = cells.zip_with(cells.is_in(column.levels).fill_null(False), text)
        return _without(text, tuple(set(MISSING_WORDS) - set(column.levels)))
    values = _values(_without(text, MISSING_WORDS))
    kind = column.label_type if column.has_levels else column.kind
    parsed = _parsers(decimal_comma).get(kind, _nothing)(values)
    if (bad := parsed.is_null() & values.is_not_null()).any():
        expected = KIND_WORDS[column.kind]
        raise Unreadable(
            f"{_example(values, bad)}, but the tree was fitted on {expected}. "
            f"{_REMEDIES.get(kind, '')}"
        )
    return parsed


def writes_decimal_commas(cells: pl.DataFrame, separator: str) -> bool | None:
    """Judged by numbers that cannot be grouped thousands, as 1,234 and 1.234 can.

    None if the file gives no sign and its separator, a semicolon, leaves both open.
    """

    def has_plain_decimals(mark: str) -> bool:
        for column in cells:
            marked = column.filter(column.str.contains(mark, literal=True)).str.strip_chars()
            is_decimal = _matches(marked, rf"[+-]?\d*[{mark}]\d+([eE][+-]?\d+)?")
            if (
                len(marked)
                and 2 * is_decimal.sum() >= len(marked)
                and not _matches(marked.filter(is_decimal), _GROUPED).all()
            ):
                return True
        return False

    commas = has_plain_decimals(",")
    if (commas or separator == ";") and not has_plain_decimals("."):
        return commas or None
    return False


def check_not_grouped(cells: pl.Series) -> None:
    if (grouped := _matches(cells.str.strip_chars(), _GROUPED)).any():
        raise Unreadable(
            f"{_example(cells, grouped)}, where the mark could be a thousands separator or a "
            "decimal one. Say which with decimal_comma=True or False, or --[no-]decimal-comma."
        )


def _without(text: pl.Series, words: tuple[str, ...]) -> pl.Series:
    return text.set(text.is_in(words).fill_null(False), None)


def _values(text: pl.Series) -> pl.Series:
    short = text.filter(text.str.len_bytes() <= 4).unique()
    return _without(text, tuple(short.filter(short.str.to_lowercase().is_in(_ALSO_MISSING))))


def _matches(values: pl.Series, pattern: str) -> pl.Series:
    return values.str.contains(f"^(?:{pattern})$").fill_null(False)


def _only(values: pl.Series, pattern: str) -> pl.Series:
    return values.set(~_matches(values, pattern), None)


def _parsers(decimal_comma: bool) -> dict[str, Callable[[pl.Series], pl.Series]]:
    """Each gives null for a value that it cannot read."""
    return {
        "number": lambda values: _numbers(values, decimal_comma),
        "boolean": lambda values: _only(values.str.to_lowercase(), "true|false") == "true",
        "datetime": lambda values: _datetimes(values, None),
        "instant": lambda values: _datetimes(values, "UTC"),
        "time": _times,
    }


def _nothing(values: pl.Series) -> pl.Series:
    return values.clear(len(values))


def _numbers(values: pl.Series, decimal_comma: bool) -> pl.Series:
    if decimal_comma:
        values = _only(values, r"[^.]*").str.replace(",", ".", literal=True)
    floats = values.cast(pl.Float64, strict=False)
    if floats.count() and (floats == floats.floor()).all():
        for dtype in (pl.Int64, pl.Int128):
            if (whole := values.cast(dtype, strict=False)).count() == floats.count():
                return whole
    return floats


def _datetimes(values: pl.Series, zone: str | None) -> pl.Series:
    for pattern, standard in _SPELLINGS:
        values = values.str.replace(pattern, standard)
    if zone is None and _matches(values.drop_nulls(), _DAY).all():
        return values.str.to_date("%Y-%m-%d", strict=False)
    values = _only(values, rf"{_DAY}[T ]{_CLOCK}{_ZONE}" if zone else rf"{_DAY}([T ]{_CLOCK})?")
    unit = "ns" if values.str.contains(r"\.\d{7}").any() else "us"
    try:
        return pl.Series(values.to_arrow().cast(pa.timestamp(unit, zone)))
    except pa.ArrowInvalid as error:
        raise Unreadable(f"it holds a date that does not exist ({error}).") from None


def _times(values: pl.Series) -> pl.Series:
    padded = _only(values.str.replace(*_SHORT_HOUR), _CLOCK).str.replace(r"^(.{5})$", "${1}:00")
    return padded.str.to_time("%H:%M:%S%.f", strict=False)


_AS_CATEGORIES = "If these are categories, say so with read_text(categories=) or --categories."
_REMEDIES = {
    "number": "Remove currency signs, units, thousands separators and stray words, or set "
    "decimal_comma (--decimal-comma).",
    "datetime": "Write dates year first, as 2024-01-31 or 2024-01-31 14:30:00, all with a time "
    "zone or all without: day-first and month-first dates cannot be told apart.",
}


def _check_is_text(values: pl.Series, decimal_comma: bool) -> None:
    """Refuse a column of which half the rows, or nearly all the values, are dates or numbers."""
    half, most = values.count() / 2, 0.75 * values.drop_nulls().n_unique()
    # Codes such as 007 are no sign of a number.
    numeric = _matches(values, _NUMBER_LIKE) & ~_matches(values, r"0\d+")
    units = values.str.extract(f"^{_WITH_UNIT}$", 3)
    if (
        units.drop_nulls().n_unique() <= 2
        and values.filter(units.is_not_null()).n_unique() > _MANY_AMOUNTS
    ):
        numeric |= units.is_not_null()
    for kind, alike in (("datetime", _matches(values, _DATE_LIKE)), ("number", numeric)):
        if alike.sum() >= half or values.filter(alike).n_unique() >= most:
            bad = _parsers(decimal_comma)[kind](values).is_null() & values.is_not_null()
            bad = stray if (stray := bad & ~alike).any() and alike.sum() > bad.sum() else bad
            what = "numbers" if kind == "number" else "dates or times"
            raise Unreadable(
                f"it looks like {what}, but {_example(values, bad)}. "
                f"{_REMEDIES[kind]} {_AS_CATEGORIES}"
            )


def _example(values: pl.Series, chosen: pl.Series) -> str:
    row = chosen.arg_true()[0]
    return f"data row {row + 1:,} holds {values[row][:40]!r}"
