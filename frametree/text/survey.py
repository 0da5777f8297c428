"""Decide whether a column of text holds numbers, times or levels, a batch at a time.

It is parsed if one spelling reads every value. Otherwise it holds levels, unless that would turn
a measurement with a few strays into categories.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple, cast

import polars as pl

from frametree.text import time_forms
from frametree.text.one_value import BLANKS, ISO
from frametree.text.parsing import Parser, are_plain_numbers, parse, present_values
from frametree.text.spelling import CURRENCY, SCALES, Kind, Spelling

FIRST_ROWS = 2000  # a column that no spelling reads by then is not looked at further
_SAMPLE = 400  # distinct values, and as many again of those that end a spelling's chance
_MANY = 12  # more values than this are poor categories, if they are numbers or dates
_WIDEST_FIRST = (pl.Float64, pl.Int128, pl.Datetime("ns"), pl.Datetime("ns", "UTC"), pl.Datetime)
_UNIT = re.compile(
    rf"[(+−-]?({CURRENCY}|[A-Z]{{3}}(?=\s))?[\s(+−-]*[\d.,'’\s]*\d(?:\.(?!\s))?[KMB]?"
    rf"(?:\s?({CURRENCY}|%|°[CF]?|(?i:sq|cu|fl|square|cubic)\.?\s?[^\W\d]{{1,6}}\.?)"
    r"|(?:\s|(?=[a-zµ]))([^\W\d][\w/]{0,7})(?<![0-9])(?<!\dk))?\)?"
)
_FIGURE, _DECIMAL = re.compile(r"\d|(?i:^-?inf$)"), re.compile(r"-?\d*\.?\d*")
_LIKE_A_TIME = re.compile(r"\d[-/.:年]\d|\d days?|[A-Za-z]{3}\.?[-/ ]?'?\d\d?\b|\b\d{4}\b")
_CODE = re.compile(r"(?!\d+\.\d+[KMB]$)[^a-z]*(\d[^a-z]*[A-Z]|[A-Z][^a-z]*\d|\d[-/]\d)[^a-z]*")
_ZONE_NAME = re.compile(r".*\d[ T]\d\d?:\d\d[\d:.]*( ?[AP]M)? [A-Z]{3,4}( \d{4})?")  # as in CST
_ADDRESS = re.compile(r"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)(\.(?!$)|$)){4}")  # IPv4
_DIAGNOSIS = re.compile(r"V\d\d(\.\d\d?)?|E\d{3}(\.\d)?")  # ICD-9, whose other codes are decimals
_ID_NAME = re.compile(r"(\b|_)(?i:id|code|zip|no|key)$|[a-z](Id|ID|No|Code)$|(?i:(zip|post)code)")


class Problem(NamedTuple):
    """Why a column cannot be read. It is an error only if the column is used."""

    reason: str
    option: str = ""  # that settles it, if it has two readings
    advice: str = ""  # in place of the usual remedies


class Survey:
    """With `fitted`, the column is being scored, and must be of that kind."""

    def __init__(self, name: str, fitted: Spelling | None = None) -> None:
        self.name, self.fitted = name, fitted
        self.sample: dict[str, int] = {}  # each value's first row
        self._readers: dict[Spelling, set[pl.DataType]] = {}  # that have read every value
        self._tried: set[Spelling] = set()
        self.rows = 0
        self.is_plain = True  # whether every value is a bare number or an ISO date
        self._has_words = False  # such as "None", which is a level if no value stands beside it
        self._disputed: str | None = None  # a value that two of the readers read differently
        self._short_years: set[int] = set()
        self._contested: str | None = None  # a value that the fitted decimal mark reads otherwise
        self._may_be_digits = fitted is None
        self.has_leading_zero = False
        self.lengths: set[int] = set()  # of its shortest and longest values

    @property
    def is_open(self) -> bool:
        return bool(self._readers) or not self.sample or self.rows < FIRST_ROWS

    @property
    def saw_only_words(self) -> bool:
        """Whether it stopped looking before the end, or may have, with no figure in sight."""
        return not self.is_open and not any(map(_FIGURE.search, self.sample))

    def add(self, text: pl.Series) -> None:
        first = max(FIRST_ROWS - self.rows, 0)
        for some in (text[:first], text[first:]):
            if len(some) and self.is_open:
                self._add(some.alias(""))
            self.rows += len(some)

    def _add(self, text: pl.Series) -> None:
        is_varied = (
            len(self.sample) >= _SAMPLE and text.head(FIRST_ROWS).n_unique() > FIRST_ROWS / 2
        )
        is_numbers = is_varied and are_plain_numbers(text)
        rows = (text.is_not_null() if is_numbers else text.is_first_distinct()).arg_true()
        text = text[rows]
        is_numbers = is_numbers or are_plain_numbers(text)
        self.is_plain &= is_numbers or text.str.contains(ISO).all()
        values = present_values(text)
        rows, values = rows.filter(values.is_not_null()), values.drop_nulls()
        if values.is_empty():
            self._has_words |= text.str.strip_chars(BLANKS).ne("").any()
            return
        if self._may_be_digits:
            self._note_digits(values)
        is_first = not self.sample
        self._note(values, rows, _SAMPLE - len(self.sample))
        if is_first and is_numbers and not (self.fitted and self.fitted.kind != "number"):
            self._start_with_numbers()
        self._try(values, rows)
        # The values that ruled the spellings out may suggest another, as a first $ does.
        if not self._readers and (new := [s for s in self._candidates() if s not in self._tried]):
            self._readers = {spelling: set() for spelling in new}
            self._tried.update(new)
            if self.rows:
                self._try(pl.Series(list(self.sample)), pl.Series(self.sample.values()) - self.rows)
            self._try(values, rows)

    def _note_digits(self, values: pl.Series) -> None:
        if not values.head(20).str.contains(r"^-?[0-9]+$").all():
            self._may_be_digits = self.has_leading_zero = False
            return
        lengths = values.str.len_bytes()
        self.lengths |= {cast(int, lengths.min()), cast(int, lengths.max())}
        zeros = values.filter(values.str.starts_with("0"))
        self.has_leading_zero |= zeros.str.contains(r"^[0-9]{2,}$").any()

    def _start_with_numbers(self) -> None:
        """Most columns are bare numbers, and the sample alone rules out a decimal comma."""
        point, comma = Spelling("number", False), Spelling("number", True)
        may_group = all(map(re.compile(comma.pattern).match, self.sample))
        self._readers = {spelling: set() for spelling in [point] + [comma] * may_group}
        self._tried = {point, comma}

    def _try(self, values: pl.Series, rows: pl.Series) -> None:
        found: dict[Spelling, pl.Series] = {}
        for spelling in list(self._readers):
            for some in (values.head(20), values)[len(values) <= 20 :]:  # a few rule most out
                if (parsed := parse(some, spelling)).has_nulls():
                    unread = parsed.is_null().arg_true()
                    self._note(values[unread], rows[unread], _SAMPLE)
                    del self._readers[spelling]
                    break
            else:
                self._readers[spelling].add(parsed.dtype)
                found[spelling] = parsed
        for spelling, parsed in found.items():
            rival = found.get(replace(spelling, choice=not spelling.choice), parsed)
            if spelling.choice and not self._disputed and (parsed != rival).any():
                at = (parsed != rival).arg_true()[0]
                self._disputed = _held(values[at], self.rows + rows[at])
            if self._departs(spelling) and not self._contested:
                differs = parsed != parse(values, replace(spelling, choice=not spelling.choice))
                for at in differs.arg_true()[:1]:
                    self._contested = _held(values[at], self.rows + rows[at])
            if spelling.kind in ("datetime", "instant"):
                short = parsed.filter(~values.str.contains(r"\d{4}"))
                self._short_years.update(short.dt.year().unique())

    def _departs(self, spelling: Spelling) -> bool:
        """Tell whether this has another decimal mark than the tree was fitted on."""
        return self.fitted is not None and spelling.has_comma != self.fitted.has_comma

    def contested(self, spelling: Spelling) -> str | None:
        """Say where a value is that this spelling and the tree's read as different numbers."""
        return self._contested if self._departs(spelling) else None

    @property
    def is_disputed(self) -> bool:
        """Whether both choices read every value, and not alike."""
        return len(self._readers) > 1 and self._disputed is not None

    def _note(self, values: pl.Series, rows: pl.Series, most: int) -> None:
        most = max(most, 0)
        for value, row in zip(values[:most].to_list(), rows[:most].to_list(), strict=True):
            self.sample.setdefault(value, self.rows + row)

    def _candidates(self) -> list[Spelling]:
        """Those that the sample suggests. The earlier are preferred."""
        if self.fitted and self.fitted.kind in ("time", "duration"):
            return [self.fitted]
        figures = [value for value in self.sample if _FIGURE.search(value)]
        found = [Spelling("boolean")] * any(v.lower() in ("true", "false") for v in self.sample)
        if figures:
            unit = "" if self.is_plain else [*_units(figures), ""][0]
            needs_unit = bool(unit) and not re.fullmatch(CURRENCY, unit)
            found += [Spelling("number", comma, unit, needs_unit) for comma in (False, True)]
        if any(not _DECIMAL.fullmatch(v) and _LIKE_A_TIME.search(v) for v in figures):
            kinds: tuple[Kind, ...] = ("datetime", "instant")
            found += [
                Spelling(kind, day_first, has_month_years=True)
                for kind in kinds
                for day_first in (False, True)
            ]
            found += [Spelling("time"), Spelling("duration"), Spelling("duration", in_minutes=True)]
        return [s for s in found if not self.fitted or s.kind == self.fitted.kind]

    def shown_choice(self) -> dict[str, bool]:
        """The choice that this column's own values make."""
        readers = list(self._readers)
        is_shown = len(readers) == 1 and readers[0].choice is not None and not self._is_labels()
        return {readers[0].option: bool(readers[0].choice)} if is_shown else {}

    @property
    def example(self) -> str:
        return repr(max(self.sample, key=len)[:40])

    @property
    def has_sizes(self) -> bool:
        """Whether some number is not zero, which needs no unit."""
        return bool(self._scales())

    def decide(
        self, given: Mapping[str, bool], usual: Mapping[str, bool], may_guess: bool = True
    ) -> Parser | Problem | None:
        """None means levels. `given` choices bind, and `usual` ones settle what is in doubt.

        `may_guess` allows dates that read in both orders to be taken for the firsts of months.
        """
        if not self.sample:
            is_levels = self._has_words or self.fitted
            return None if is_levels else Parser(Spelling("number"), pl.Float64(), True)
        if not self.fitted and self._is_labels():
            return None
        readers = _agreeing(self._readers, given)
        likelier = [reader for reader in readers if self._is_likelier(reader, may_guess)]
        readers = likelier or readers
        if not readers:
            return self._strays(given)
        spelling = readers[0]
        if len(readers) > 1 and spelling.choice is not None:
            if self._disputed and spelling.option not in usual:
                return Problem(f"{self._disputed}, which can be read in two ways", spelling.option)
            spelling = _agreeing(readers, usual)[0]
        dtypes = self._readers[spelling]
        dtype = next((d for w in _WIDEST_FIRST for d in dtypes if d == w), next(iter(dtypes)))
        if len(readers) > 1 and spelling.choice is not None and not self._disputed:
            # The rows to come may show which. Among decimal commas, 900 may yet become 1.500.
            choice = usual.get(spelling.option)
            is_open = self.is_plain and not (choice and spelling.kind == "number")
            spelling = replace(spelling, choice=None if is_open else choice)
        if spelling.has_month_years and not (self.fitted and self.fitted.has_month_years):
            pairs = time_forms.months_with_numbers(self.sample)
            if pairs and not time_forms.are_years(pairs):
                return Problem(f"{self.example} may be a day with no year") if self.fitted else None
            spelling = replace(spelling, has_month_years=bool(pairs))
        return self._doubt(spelling) or Parser(spelling, dtype, self.is_plain)

    def _is_likelier(self, spelling: Spelling, may_guess: bool) -> bool:
        """Tell whether the values favour this spelling over others that read them too."""
        if spelling.in_minutes:
            return time_forms.are_minutes(self.name, self.sample)
        if spelling.kind != "datetime" or not (self._disputed and may_guess):
            return False
        return time_forms.are_firsts_of_months(parse(pl.Series(list(self.sample)), spelling))

    def _doubt(self, spelling: Spelling) -> Problem | None:
        years = self._short_years
        if years and max(years) - min(years) > 90:
            return Problem(
                f"its years {max(years) % 100} and {min(years) % 100} leave the century in doubt, "
                "and need four digits"
            )
        steps = self._scales() if spelling.kind == "number" and not self.is_plain else {}
        if steps and max(steps) - min(steps) >= len(steps):  # 1.5M beside 900 may be metres
            return Problem(f"it looks like numbers, but {self._where(steps[max(steps)])}")
        return None

    def _scales(self) -> dict[int, str]:
        """For each power of 1,000 that a letter or its absence gives, a value."""
        sizes = (v for v in self.sample if re.search("[1-9]", v))
        letters = {v: re.search(rf"\d([{''.join(SCALES)}])(?!\w)", v) for v in sizes}
        return {int(SCALES[s[1]][1]) // 3 if s else 0: value for value, s in letters.items()}

    def _is_labels(self) -> bool:
        """Addresses, codes such as 007 beside 7, or a few sizes such as 36 months, 10K or 60:40."""
        sample, reader = self.sample, next(iter(self._readers), None)
        if reader and reader.kind != "number":
            return reader.in_minutes and len(sample) <= _MANY and not any("." in v for v in sample)
        addresses = [] if self.is_plain else list(filter(_ADDRESS.fullmatch, sample))
        if len(addresses) > 0.9 * len(sample):
            return True
        digits = [value for value in sample if value.isdigit()]
        if not reader or len({value.lstrip("0") for value in digits}) < len(digits):
            return bool(reader)
        if len(sample) > _MANY:
            return False
        has_letter = len(steps := self._scales()) == 1 and 0 not in steps and not reader.unit
        return has_letter or (reader.needs_unit and any(map(str.islower, reader.unit)))

    def _where(self, value: str) -> str:
        return _held(value, self.sample[value])

    def _strays(self, given: Mapping[str, bool]) -> Problem | None:
        tried = _agreeing(self._candidates(), given)
        if not tried:
            return Problem(self._where(next(iter(self.sample)))) if self.fitted else None
        sample = pl.Series(list(self.sample))
        tried += [Spelling("number", s.choice) for s in tried if s.unit]
        readings = {spelling: parse(sample, spelling) for spelling in tried}
        best = min(tried, key=lambda spelling: readings[spelling].null_count())
        parsed = readings[best]
        strays = sample.filter(parsed.is_null()).to_list() or [sample[-1]]
        if self.fitted:
            return Problem(self._where(strays[0]))
        if len(sample) > _MANY and all(map(_ZONE_NAME.fullmatch, self.sample)):
            return Problem(f"it looks like dates or times, but {self._where(sample[0])}")
        if best.kind == "number":
            is_measurement = self._are_amounts(parsed, strays)
        else:
            is_measurement = best.kind != "boolean" and self._are_times(parsed, strays)
        what = "numbers" if best.kind == "number" else "dates or times"
        return (
            Problem(f"it looks like {what}, but {self._where(strays[0])}")
            if is_measurement
            else None
        )

    def _are_times(self, parsed: pl.Series, strays: list[str]) -> bool:
        if all(re.fullmatch(r"\d\d-\d\d-\d\d", value) for value in self.sample):
            fields = [sorted(map(int, stray.split("-"))) for stray in strays]
            if any(least > 12 or middle > 31 for least, middle, _ in fields):
                return False  # sort codes, since no slip explains that one
        is_months = all(len(re.findall(r"\d+", value)) <= 2 for value in self.sample)  # or 2019-20
        least = 0.9 if is_months else 0.5 if parsed.count() > _MANY else 0.75
        return parsed.count() >= least * len(parsed)

    def _are_amounts(self, parsed: pl.Series, strays: list[str]) -> bool:
        has_fractions = parsed.dtype.is_float() and (parsed != parsed.round()).any()
        # Lettering starts at a, whereas 2b or 3d alone may be a size.
        is_lettered = all(re.fullmatch(r"\d+[a-f]", stray) for stray in strays)
        is_lettered &= any(stray.endswith("a") for stray in strays) and not has_fractions
        if is_lettered or all(map(_DIAGNOSIS.fullmatch, strays)) or _ID_NAME.search(self.name):
            return False
        if len(_units(self.sample)) <= 3:  # as in 5 kg beside 300 g
            has_fractions |= any(_units([stray]) and "." in stray for stray in strays)
            strays = [stray for stray in strays if not (_units([stray]) or stray.isdigit())]
        amounts = len(parsed) - len(strays)
        are_codes = 2 * sum(bool(_CODE.fullmatch(stray)) for stray in strays) >= max(len(strays), 1)
        if has_fractions:
            least = 0.5 if amounts > _MANY else 0.75
            return amounts >= least * len(parsed) and not (are_codes and len(strays) > 2)
        return amounts > max(_MANY, len(strays) - 1) and not are_codes


def are_measurements(name: str, levels: pl.Series) -> bool:
    """Tell whether a column's distinct values are numbers or dates with a few strays."""
    if len(levels) <= _MANY:
        return False
    has_digit = levels.str.contains(r"\d")
    words, figures = levels.filter(~has_digit), levels.filter(has_digit)
    if len(figures) < len(words):
        return False
    survey = Survey(name)
    survey.add(pl.concat([words[:_MANY], figures.gather_every(1 + len(figures) // _SAMPLE)]))
    return isinstance(survey.decide({}, {"decimal_comma": False}), Problem)


def _units(values: Iterable[str]) -> list[str]:
    """The currencies and units beside numbers, in the singular and the commonest first."""
    matches = (found for value in values if len(value) < 60 and (found := _UNIT.fullmatch(value)))
    units = (
        re.sub(r"([a-z]{2})s$", r"\1", found[1] or found[2] or found[3] or "") for found in matches
    )
    return [unit for unit, _ in Counter(units).most_common() if unit]


def _agreeing(spellings: Iterable[Spelling], choices: Mapping[str, bool]) -> list[Spelling]:
    return [s for s in spellings if s.choice in (None, choices.get(s.option, s.choice))]


def _held(value: str, row: int) -> str:
    return f"row {row + 1:,} holds {value[:40]!r}"
