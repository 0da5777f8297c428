"""What a tree remembers of a feature: its source column, and how that is read."""

import dataclasses
import functools
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import polars as pl
import polars.selectors as cs

from frametree.features.calendar import LEVELS, PARTS, zone_name
from frametree.features.labels import LabelType, NumberLevels, canonical_numbers
from frametree.runtime.wording import name_text
from frametree.text.levels import Matching
from frametree.text.spelling import Spelling

Kind = Literal["number", "datetime", "instant", "time", "duration", "category", "ordered"]

CODE = "code"
DECIMAL_DIGITS = 38  # the most that polars holds
_FEW_LEVELS = 30  # a model lists so many in full; more would swell it, and may be personal
NANOSECONDS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9, "day": 86_400 * 10**9}
KIND_WORDS: dict[Kind, str] = {
    "number": "numbers",
    "datetime": "dates or datetimes without a time zone",
    "instant": "datetimes with a time zone",
    "time": "times of day",
    "duration": "durations",
    "category": "categories",
    "ordered": "ordered categories",
}


@dataclass(frozen=True)
class Overrides:
    """Exceptions to the usual rules for new rows. A fit makes none, but a saved model may."""

    exact_name: bool = False  # the column is not found in another case, or with spaces
    own_choices: bool = False  # new rows may show another decimal mark, or be firsts of months
    plain_point: bool = False  # outside a file 2.500 is a decimal, whatever training's mark
    percent_as_plain: bool = False  # 20% is 20
    date_as_midnight: bool = False  # where the tree splits on the hour
    trimmed_cells: bool = False  # a file's levels are stripped, and words such as NA are missing
    all_levels: bool = False  # every level is listed, however many there are


class Reading(NamedTuple):
    """All that decides how a column's values are converted, and so the key of their cache."""

    kind: Kind
    label_type: LabelType
    dates: bool
    float_bits: int  # for levels that are numbers: the narrowest float that holds them, or 0
    spelling: Spelling | None
    from_text: bool
    matcher: Matching
    takes_numbers: bool
    needs_clock: bool

    @property
    def takes_answers(self) -> bool:
        """Whether numbers are 1 and 0 for levels that mean yes and no, and nothing else."""
        return bool(self.matcher.synonyms) and not self.takes_numbers


@dataclass(frozen=True)
class Feature:
    """A source column and a reading of it. The target and the regressors are features too."""

    source: str  # the column's name
    kind: Kind
    label_type: LabelType = "text"
    # A model leaves out rare levels that no split names, so there may be fewer than `n_levels`.
    levels: tuple[str, ...] = field(default=(), hash=False)
    n_levels: int = 0
    missing: int = 0  # the number of missing values in training
    part: str = ""  # the calendar part, such as "hour"
    zone: str = ""  # the time zone that the part is taken in
    # Set for digits that may be codes: the length to which zeros pad them, or 0.
    code_length: int | None = field(default=None, compare=False)
    as_code: bool = False  # such a column as levels, beside the feature that has it as a number
    # The least and greatest values, if all were whole numbers; for datetimes, whole days.
    whole_span: tuple[float, float] | None = field(default=None, compare=False)
    # pandas holds dates as datetimes, so this must not make two trees differ.
    dates: bool = field(default=False, compare=False)
    # How training spelled its numbers or times. None if a frame held them typed, so that any
    # unit was dropped unseen.
    spelling: Spelling | None = field(default=None, compare=False)
    from_text: bool = field(default=False, compare=False)  # a loader would leave them as text
    matcher: Matching = field(default=Matching(), compare=False)  # for levels that are text
    has_twin: bool = field(default=False, compare=False)  # another name differs only by case
    from_file: bool = field(default=False, compare=False)  # frametree itself read the text
    overrides: Overrides = field(default=Overrides(), compare=False)

    @property
    def name(self) -> str:
        """The feature's name in the node table, such as "hour(start)"."""
        if self.as_code:
            return f"{CODE}({self.source})"
        return f"{self.part}({self.source})" if self.part else self.source

    @property
    def is_derived(self) -> bool:
        """Whether it is a second view of a column that is a feature too."""
        return bool(self.part) or self.as_code

    @property
    def title(self) -> str:
        """The name in plain words, where a code's levels show by themselves what it is."""
        return self.source if self.as_code else self.name

    @property
    def text(self) -> str:
        """The name, quoted where a rule needs that."""
        return f"{self.part}({name_text(self.source)})" if self.part else name_text(self.source)

    @property
    def kind_text(self) -> str:
        """The kind of value that training held, in words, for an error message."""
        spelling = self.spelling
        text = KIND_WORDS[self.kind]
        if spelling and spelling.order_text:
            return f"{text}, written {spelling.order_text}"
        return f"{text} in {spelling.unit!r}" if spelling and spelling.unit else text

    @property
    def raw(self) -> "Feature":
        """The feature that a calendar part is taken from, or else this feature itself."""
        if not self.part:
            return self
        kind: Kind = "instant" if self.zone else "datetime"
        return dataclasses.replace(self, kind=kind, part="", zone="", levels=(), whole_span=None)

    def as_levels(self) -> "Feature":
        """Return the view of a column of digits that has a level for each number."""
        return Feature(
            self.source, "category", "number", code_length=self.code_length, as_code=True
        )

    def calendar_parts(self, zone: str) -> list["Feature"]:
        """Return a feature for each calendar part that this column has, taken in the zone."""
        return [
            dataclasses.replace(
                self,
                part=part,
                zone=zone_name(zone),
                kind="ordered" if part in LEVELS else "number",
                levels=LEVELS.get(part, ()),
            )
            for part in PARTS
            if self.kind in ("datetime", "instant") and not (self.dates and part == "hour")
        ]

    @property
    def needs_exact_name(self) -> bool:
        return self.has_twin or self.overrides.exact_name

    @property
    def has_levels(self) -> bool:
        return self.kind in ("category", "ordered")

    @property
    def has_text_levels(self) -> bool:
        return self.has_levels and self.label_type == "text" and not self.part

    @property
    def lists_its_levels(self) -> bool:
        """Whether a model keeps levels that no split names. Many may be people's addresses."""
        return self.kind == "ordered" or self.n_levels <= _FEW_LEVELS or self.overrides.all_levels

    @property
    def is_temporal(self) -> bool:
        return self.kind != "number" and not self.has_levels

    @property
    def unit(self) -> str:
        """The unit of a temporal column in `threshold` and in leaf equations."""
        return "day" if self.kind in ("datetime", "instant") else "s"

    @property
    def reading(self) -> Reading:
        """The settings by which the source column's values are converted."""
        bits = self._number_levels.float_bits if self.label_type == "number" else 0
        spelling = self.raw.text_spelling
        # As a plain number, 1.500 would be a thousand times too small.
        has_comma = spelling is not None and spelling.has_comma and not self.keeps_point
        is_local = spelling is not None and bool(spelling.unit or spelling.order_text)
        return Reading(
            kind=self.raw.kind,
            label_type=self.label_type,
            dates=self.dates,
            float_bits=bits,
            spelling=spelling,
            from_text=self.from_text or has_comma or (self.from_file and is_local),
            matcher=self.matcher,
            takes_numbers=self._takes_numbers,
            needs_clock=self.part == "hour" and not self.overrides.date_as_midnight,
        )

    @property
    def text_spelling(self) -> Spelling | None:
        """The spelling by which text is read as numbers or times, or None for levels."""
        if self.kind in ("category", "ordered"):
            return None
        return self.spelling or Spelling(self.kind)

    @property
    def keeps_point(self) -> bool:
        """Whether it reads only plain numbers outside a file, though training had commas."""
        return self.overrides.plain_point and bool(self.spelling and self.spelling.has_comma)

    @functools.cached_property
    def _takes_numbers(self) -> bool:
        """Whether a loader could have made numbers of some levels, and lost nothing by it."""
        if not self.matcher.ignores_zeros:
            return False
        keys = pl.Series(self.matching(self.levels), dtype=pl.String)
        numbers = keys.filter(keys.cast(pl.Float64, strict=False).is_finite())
        return len(numbers) > 0 and canonical_numbers(numbers).equals(numbers)

    @functools.cached_property
    def _number_levels(self) -> NumberLevels:
        return NumberLevels(self.levels)

    def matching(self, levels: Iterable[str]) -> list[str]:
        """Return the keys that `read` gives for the values that have one of these levels."""
        if self.label_type != "number":
            return [self.matcher.key(level) for level in levels]
        return [text for level in levels for text in self._number_levels.matching[level]]

    def read_as(self, fitted: "Feature") -> "Feature":
        """Return this feature with the settings by which a tree's own feature reads values."""
        if self.as_code:  # whose levels match by value, however the number is spelled
            return self
        kept = ("dates", "spelling", "from_text", "matcher", "has_twin", "from_file", "overrides")
        return dataclasses.replace(self, **{name: getattr(fitted, name) for name in kept})

    def with_levels(self, levels: Iterable[str]) -> "Feature":
        """Return this feature with these levels, and with only the aliases that spell them."""
        levels = tuple(levels)
        matcher = self.matcher
        if matcher.aliases:
            keys = set(map(matcher.key, levels))
            aliases = tuple(alias for alias in matcher.aliases if matcher.key(alias) in keys)
            matcher = dataclasses.replace(matcher, aliases=aliases)
        return dataclasses.replace(self, levels=levels, matcher=matcher)


def col(name: str) -> pl.Expr:
    """Select a column as `pl.col` does, but without expanding "*" and "^...$"."""
    return cs.by_name(name).as_expr()


def kind_of(dtype: pl.DataType) -> Kind | None:
    """Return the kind of a column of this type, or None if it cannot be a feature."""
    if dtype.is_numeric() or dtype == pl.Null:
        return "number"
    if isinstance(dtype, pl.Datetime):
        return "instant" if dtype.time_zone else "datetime"
    return _KINDS.get(dtype.base_type())


_KINDS: dict[Any, Kind] = {
    pl.Date: "datetime",
    pl.Time: "time",
    pl.Duration: "duration",
    pl.String: "category",
    pl.Boolean: "category",
    pl.Categorical: "category",
    pl.Enum: "ordered",
}


def tick_nanoseconds(dtype: pl.DataType) -> int:
    """Return the length of one step of a temporal type's physical integer."""
    return NANOSECONDS["day" if dtype == pl.Date else getattr(dtype, "time_unit", "ns")]
