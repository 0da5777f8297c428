"""Plain numbers and ISO dates in text. Local spellings belong to the file reader alone."""

import polars as pl

from frametree.features.feature import tick_nanoseconds
from frametree.features.labels import V

MISSING_WORDS = ("NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "<NA>", "NaT", "\\N")
# In lower case. Among text the later ones may be real levels.
MISSING_AMONG_VALUES = (
    *sorted({word.lower() for word in MISSING_WORDS}),
    *("", "n.a.", "-nan", "none", "#na", "-", "--", "–", "—", "?", ".", "..", "..."),
    *("#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!", "#spill!", "#calc!"),  # Excel
    *("0000-00-00", "0000-00-00 00:00:00"),  # MySQL
)
MANY_VALUES = 12  # more than this are poor categories, if they are numbers or dates
BLANKS = " \t\r\n\xa0"

_ISO = r"^\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,9})?)?)?"
_ZONE = r" ?(Z|UTC|[+-]\d\d(:?\d\d)?)$"


def without_missing_words(text: V) -> V:
    """Stripped, and null where it means that the value is missing."""
    text = text.str.strip_chars(BLANKS)
    is_missing = text.str.to_lowercase().is_in(MISSING_AMONG_VALUES)
    if isinstance(text, pl.Series):
        return text.set(is_missing.fill_null(False), None)
    return pl.when(~is_missing).then(text)


def plain_numbers(text: V) -> V:
    return text.str.strip_chars(BLANKS).cast(pl.Float64, strict=False)


def iso_nanoseconds(text: pl.Expr, zoned: bool) -> pl.Expr:
    """Since 1970, as Int128. Null for any other text, or if a zone is not as `zoned` says."""
    text = text.str.strip_chars(BLANKS)
    text = pl.when(text.str.contains(_ISO + (_ZONE if zoned else "$"))).then(text)
    local = text.str.extract(_ISO, 0)
    # A clock, or its seconds, may have been left off.
    padded = local + pl.lit("0000-00-00 00:00:00").str.slice(local.str.len_bytes())
    whole = padded.str.head(19).str.replace("T", " ", literal=True)
    moment = whole.str.to_datetime("%Y-%m-%d %H:%M:%S", time_unit="ms", strict=False)
    fraction = local.str.slice(20).str.pad_end(9, "0").cast(pl.Int128)
    nanoseconds = moment.to_physical().cast(pl.Int128) * 10**6 + fraction
    if not zoned:
        return nanoseconds
    offset = (
        text.str.slice(local.str.len_bytes()).str.replace_all(r"[^\d+-]", "").str.pad_end(5, "0")
    )
    hours_and_minutes = offset.cast(pl.Int128)
    size = hours_and_minutes.abs()
    minutes = (size // 100 * 60 + size % 100) * hours_and_minutes.sign()
    return nanoseconds - minutes * 60 * 10**9


def iso_times(text: pl.Series, dtype: pl.DataType) -> pl.Series:
    nanoseconds = iso_nanoseconds(pl.first(), zoned=bool(getattr(dtype, "time_zone", None)))
    ticks = (nanoseconds // tick_nanoseconds(dtype)).cast(pl.Int64, strict=False)
    return text.to_frame("").select(ticks.cast(dtype)).to_series()


def iso_type(text: pl.Series) -> pl.DataType:
    """The type that holds these values, if they are ISO dates."""
    text = text.str.strip_chars(BLANKS)
    if not text.str.contains(":", literal=True).any():
        return pl.Date()
    zone = "UTC" if text.str.contains(r":\d\d(\.\d+)?" + _ZONE).any() else None
    return pl.Datetime("ns" if text.str.contains(r"\.\d{7}").any() else "us", zone)


def parse_as(text: pl.Series, dtype: pl.DataType) -> pl.Series:
    """Null where a value is missing, or is not of the type."""
    if dtype.is_temporal():
        return iso_times(text, dtype)
    if dtype == pl.Boolean:
        return text.str.to_lowercase().replace_strict({"true": True, "false": False}, default=None)
    return text.str.strip_chars(BLANKS).cast(dtype, strict=False)


def typed_plainly(text: pl.Series) -> pl.Series:
    """Numbers, Booleans or ISO dates if all of them parse and no two merge; else the text."""
    if not text.count():
        return text
    for dtype in (pl.Int64(), pl.Float64(), pl.Boolean(), iso_type(text)):
        parsed = parse_as(text, dtype)
        if parsed.count() == text.count() and parsed.n_unique() == text.n_unique():
            return parsed
    return text
