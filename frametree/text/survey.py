"""Decide whether a column of text holds numbers, times or levels, a batch at a time.

It is parsed if one spelling reads every value. Otherwise it holds levels, unless that would turn
a measurement with a few strays into categories.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple, cast

import polars as pl

from frametree.text import time_forms
from frametree.text.one_value import BLANKS, ISO
from frametree.text.parsing import QUICK_LOOK, Parser, are_plain_numbers, parse, present_values
from frametree.text.spelling import CURRENCY, SCALES, SPACES, Kind, Spelling
from frametree.text.strays import MANY_VALUES, are_amounts, are_times, units_of

FIRST_ROWS = 2000  # a column that no spelling reads by then is not looked at further
_SAMPLE = 400  # distinct values, and as many again of those that end a spelling's chance
_WIDEST_YEARS = 90  # years of two digits that span more may lie on both sides of a century
_SHARE_OF_ADDRESSES = 0.9  # more than grouped numbers such as 1.200.100.000 reach by chance
_WIDEST_FIRST = (pl.Float64, pl.Int128, pl.Datetime("ns"), pl.Datetime("ns", "UTC"), pl.Datetime)
_FIGURE = re.compile(r"\d|(?i:^-?inf$)")
_DECIMAL = re.compile(r"-?\d*\.?\d*")
_SCALE_LETTER = re.compile(rf"\d([{''.join(SCALES)}])(?!\w)")
_LIKE_A_TIME = re.compile(r"\d[-/.:年]\d|\d days?|[A-Za-z]{3}\.?[-/ ]?'?\d\d?\b|\b\d{4}\b")
_ZONE_NAME = re.compile(r".*\d[ T]\d\d?:\d\d[\d:.]*( ?[AP]M)? [A-Z]{3,4}( \d{4})?")  # as in CST
_ADDRESS = re.compile(r"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)(\.(?!$)|$)){4}")  # IPv4
# A bracket, a dash or a space after a currency, a mark between thousands, or one beyond ASCII.
_FORMATTED_AMOUNT = rf"\(|^[^\d]+[ -]|^- ?[^\d]+$|\d[ '’]\d|[−{SPACES.strip(' ')}]"
_POINT = Spelling("number", choice=False)
_COMMA = Spelling("number", choice=True)
_COMMA_NUMBER = re.compile(_COMMA.pattern)


class Problem(NamedTuple):
    """The reason why a column cannot be read. It is an error only if the column is used."""

    reason: str
    option: str = ""  # that settles it, if it has two readings
    advice: str = ""  # in place of the usual remedies


class Survey:
    """The evidence, gathered from batches of one column's text, for how to read it.

    The survey holds a sample of the distinct values, and its readers: the spellings that have read
    every value so far. With `fitted`, the column is being scored, and must be of that kind.
    """

    def __init__(self, name: str, fitted: Spelling | None = None) -> None:
        self.name = name
        self.fitted = fitted
        self.sample: dict[str, int] = {}  # each value's first row
        self._readers: dict[Spelling, set[pl.DataType]] = {}  # with the types that each gave
        self._tried: set[Spelling] = set()
        self.rows = 0
        self.is_plain = True  # whether every value is a bare number or an ISO date
        self._has_words = False  # such as "None", which is a level if no value stands beside it
        self._disputed: str | None = None  # a value that two of the readers read differently
        self._short_years: set[int] = set()
        self._contested: str | None = None  # a value that the fitted decimal mark reads otherwise
        self._has_formatted_amounts = False
        self._may_be_digits = fitted is None
        self.has_leading_zero = False
        self.lengths: set[int] = set()  # of its shortest and longest values

    @property
    def is_open(self) -> bool:
        """Whether more rows could still change the verdict."""
        return bool(self._readers) or not self.sample or self.rows < FIRST_ROWS

    @property
    def saw_only_words(self) -> bool:
        """Whether it stopped looking before the end, or may have, with no figure in sight."""
        return not self.is_open and not any(map(_FIGURE.search, self.sample))

    def add(self, text: pl.Series) -> None:
        """Survey the next rows of the column."""
        boundary = max(FIRST_ROWS - self.rows, 0)
        for piece in (text[:boundary], text[boundary:]):
            if len(piece) and self.is_open:
                self._add(piece.alias(""))
            self.rows += len(piece)

    def start_with_simple_numbers(self, cells: list[str | None]) -> bool:
        """Survey first rows that have only digits, a sign and a point, with no call to polars.

        Return False, and do nothing, if they leave more to find out.
        """
        first_row = dict(zip(reversed(cells), range(len(cells) - 1, -1, -1), strict=True))
        values = [cell for cell in dict.fromkeys(cells) if cell]
        sample = {value: first_row[value] for value in values[:_SAMPLE]}
        is_whole = "." not in "".join(values)
        if self.fitted or not values or (not is_whole and all(map(_COMMA_NUMBER.match, sample))):
            return False
        self.rows = len(cells)
        self.sample = sample
        self._tried = {_POINT, _COMMA}
        self._readers = {_POINT: {pl.Float64()}}
        if is_whole:
            self._readers = {_POINT: {pl.Int64()}, _COMMA: {pl.Int64()}}
        self._may_be_digits = "." not in "".join(values[:QUICK_LOOK])
        if self._may_be_digits:
            self.lengths = {min(map(len, values)), max(map(len, values))}
        return True

    def _add(self, text: pl.Series) -> None:
        is_varied = (
            len(self.sample) >= _SAMPLE and text.head(FIRST_ROWS).n_unique() > FIRST_ROWS / 2
        )
        # Varied numbers are quicker to parse whole than to reduce to their distinct values.
        is_numbers = is_varied and are_plain_numbers(text)
        rows = (text.is_not_null() if is_numbers else text.is_first_distinct()).arg_true()
        text = text[rows]
        is_numbers = is_numbers or are_plain_numbers(text)
        self.is_plain &= is_numbers or text.str.contains(ISO).all()
        values = present_values(text)
        rows = rows.filter(values.is_not_null())
        values = values.drop_nulls()
        if values.is_empty():
            self._has_words |= text.str.strip_chars(BLANKS).ne("").any()
            return
        if self._may_be_digits:
            self._note_digits(values)
        is_first = not self.sample
        self._add_to_sample(values, rows, _SAMPLE - len(self.sample))
        if is_first and is_numbers and not (self.fitted and self.fitted.kind != "number"):
            self._start_with_numbers()
        self._try(values, rows)
        if not self._readers:
            self._try_new_spellings(values, rows)
        if not (is_numbers or self.fitted or self._has_formatted_amounts):
            self._note_formatted_amounts(values)

    def _note_formatted_amounts(self, values: pl.Series) -> None:
        """Look at every value, since the sample may miss a rare negative amount."""
        if any(reader.kind == "number" for reader in self._readers):
            self._has_formatted_amounts = values.str.contains(_FORMATTED_AMOUNT).any()

    def _try_new_spellings(self, values: pl.Series, rows: pl.Series) -> None:
        """Try the spellings that the sample has come to suggest, as a first $ suggests one."""
        untried = [spelling for spelling in self._candidates() if spelling not in self._tried]
        if not untried:
            return
        self._readers = {spelling: set() for spelling in untried}
        self._tried.update(untried)
        if self.rows:  # the sample stands in for the earlier batches
            sample_rows = pl.Series(self.sample.values()) - self.rows
            self._try(pl.Series(list(self.sample)), sample_rows)
        self._try(values, rows)

    def _note_digits(self, values: pl.Series) -> None:
        """Note the lengths and leading zeros of whole numbers, which may be codes."""
        if not values.head(QUICK_LOOK).str.contains(r"^-?[0-9]+$").all():
            self._may_be_digits = self.has_leading_zero = False
            return
        lengths = values.str.len_bytes()
        self.lengths |= {cast(int, lengths.min()), cast(int, lengths.max())}
        zeros = values.filter(values.str.starts_with("0"))
        self.has_leading_zero |= zeros.str.contains(r"^[0-9]{2,}$").any()

    def _start_with_numbers(self) -> None:
        """Start with the readers of bare numbers, which most columns hold.

        The sample alone usually rules out a decimal comma.
        """
        self._readers = {_POINT: set()}
        if all(map(_COMMA_NUMBER.match, self.sample)):
            self._readers[_COMMA] = set()
        self._tried = {_POINT, _COMMA}

    def _try(self, values: pl.Series, rows: pl.Series) -> None:
        """Drop the readers that fail on these values, and note where the others disagree."""
        readings: dict[Spelling, pl.Series] = {}
        for spelling in list(self._readers):
            parsed = self._parse_or_drop(spelling, values, rows)
            if parsed is not None:
                self._readers[spelling].add(parsed.dtype)
                readings[spelling] = parsed
        for spelling, parsed in readings.items():
            opposite = replace(spelling, choice=not spelling.choice)
            if spelling.choice and not self._disputed:
                differs = parsed != readings.get(opposite, parsed)
                self._disputed = self._where_first(differs, values, rows)
            if self._has_other_mark(spelling) and not self._contested:
                differs = parsed != parse(values, opposite)
                self._contested = self._where_first(differs, values, rows)
            if spelling.kind in ("datetime", "instant"):
                short = parsed.filter(~values.str.contains(r"\d{4}"))
                self._short_years.update(short.dt.year().unique())

    def _parse_or_drop(
        self, spelling: Spelling, values: pl.Series, rows: pl.Series
    ) -> pl.Series | None:
        """Return the values parsed, or else drop the reader and sample what it could not read."""
        parsed = parse(values.head(QUICK_LOOK), spelling)
        if len(values) > QUICK_LOOK and not parsed.has_nulls():
            parsed = parse(values, spelling)
        if not parsed.has_nulls():
            return parsed
        unread = parsed.is_null().arg_true()
        self._add_to_sample(values[unread], rows[unread], _SAMPLE)
        del self._readers[spelling]
        return None

    def _where_first(self, mask: pl.Series, values: pl.Series, rows: pl.Series) -> str | None:
        """Say where the first value is for which the mask is true, if there is any."""
        if not mask.any():
            return None
        index = mask.arg_true()[0]
        return _row_holding(values[index], self.rows + rows[index])

    def _has_other_mark(self, spelling: Spelling) -> bool:
        """Tell whether this has another decimal mark than the tree was fitted on."""
        return self.fitted is not None and spelling.has_comma != self.fitted.has_comma

    def contested(self, spelling: Spelling) -> str | None:
        """Say where a value is that this spelling and the tree's read as different numbers."""
        return self._contested if self._has_other_mark(spelling) else None

    @property
    def is_disputed(self) -> bool:
        """Whether both choices read every value, and not alike."""
        return len(self._readers) > 1 and self._disputed is not None

    def _add_to_sample(self, values: pl.Series, rows: pl.Series, most: int) -> None:
        most = max(most, 0)
        for value, row in zip(values[:most].to_list(), rows[:most].to_list(), strict=True):
            self.sample.setdefault(value, self.rows + row)

    def _candidates(self) -> list[Spelling]:
        """Return the spellings that the sample suggests, in order of preference."""
        if self.fitted and self.fitted.kind in ("time", "duration"):
            return [self.fitted]
        candidates = []
        if any(value.lower() in ("true", "false") for value in self.sample):
            candidates.append(Spelling("boolean"))
        figures = [value for value in self.sample if _FIGURE.search(value)]
        if figures:
            units = [] if self.is_plain else units_of(figures)
            unit = units[0] if units else ""
            needs_unit = bool(unit) and not re.fullmatch(CURRENCY, unit)
            candidates += [Spelling("number", comma, unit, needs_unit) for comma in (False, True)]
        if any(not _DECIMAL.fullmatch(value) and _LIKE_A_TIME.search(value) for value in figures):
            kinds: tuple[Kind, ...] = ("datetime", "instant")
            candidates += [
                Spelling(kind, day_first, has_month_years=True)
                for kind in kinds
                for day_first in (False, True)
            ]
            candidates += [
                Spelling("time"),
                Spelling("duration"),
                Spelling("duration", in_minutes=True),
            ]
        if self.fitted:
            return [spelling for spelling in candidates if spelling.kind == self.fitted.kind]
        return candidates

    def shown_choice(self) -> dict[str, bool]:
        """Return `decimal_comma` or `day_first` with its value, if this column settles it."""
        readers = list(self._readers)
        is_shown = len(readers) == 1 and readers[0].choice is not None and not self._is_labels()
        return {readers[0].option: bool(readers[0].choice)} if is_shown else {}

    @property
    def example(self) -> str:
        """The longest value in the sample, quoted for a message."""
        return repr(max(self.sample, key=len)[:40])

    @property
    def has_sizes(self) -> bool:
        """Whether the sample has a number other than zero, and so could show a unit."""
        return bool(self._values_by_scale())

    def decide(
        self, binding: Mapping[str, bool], usual: Mapping[str, bool], may_guess: bool = True
    ) -> Parser | Problem | None:
        """Return the column's parser, or why it has none, or None if it holds levels.

        `binding` and `usual` give values of `decimal_comma` and `day_first`. The first must be
        obeyed, and the second only settles what the values leave in doubt. `may_guess` allows
        dates that read in both orders to be taken for the firsts of months.
        """
        if not self.sample:
            is_levels = self._has_words or self.fitted
            return None if is_levels else Parser(Spelling("number"), pl.Float64(), is_plain=True)
        if not self.fitted and self._is_labels():
            return None
        readers = _agreeing(self._readers, binding)
        likelier = [reader for reader in readers if self._is_likelier(reader, may_guess)]
        readers = likelier or readers
        if not readers:
            return self._judge_strays(binding)

        spelling = readers[0]
        if len(readers) > 1 and spelling.choice is not None:
            if self._disputed and spelling.option not in usual:
                return Problem(f"{self._disputed}, which can be read in two ways", spelling.option)
            spelling = _agreeing(readers, usual)[0]
        dtype = _widest(self._readers[spelling])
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
        if not self.fitted:
            spelling = self._with_forms_seen(spelling)
        return self._ambiguity(spelling) or Parser(spelling, dtype, self.is_plain)

    def _with_forms_seen(self, spelling: Spelling) -> Spelling:
        """Note which of the forms that SQL reads only on demand the column has."""
        if spelling.kind == "number":
            return replace(spelling, has_formatted_amounts=self._has_formatted_amounts)
        if spelling.kind not in ("datetime", "time"):
            return spelling
        return replace(
            spelling,
            has_month_names=time_forms.name_months(self.sample),
            has_worded_clocks=time_forms.have_worded_clocks(self.sample),
        )

    def _is_likelier(self, spelling: Spelling, may_guess: bool) -> bool:
        """Tell whether the values favour this spelling over others that read them too."""
        if spelling.in_minutes:
            return time_forms.are_minutes(self.name, self.sample)
        if spelling.kind != "datetime" or not (self._disputed and may_guess):
            return False
        return time_forms.are_firsts_of_months(parse(pl.Series(list(self.sample)), spelling))

    def _ambiguity(self, spelling: Spelling) -> Problem | None:
        """Return a problem if the spelling reads every value, but may read some wrongly."""
        years = self._short_years
        if years and max(years) - min(years) > _WIDEST_YEARS:
            return Problem(
                f"its years {max(years) % 100} and {min(years) % 100} leave the century in doubt, "
                "and need four digits"
            )
        scales = self._values_by_scale() if spelling.kind == "number" and not self.is_plain else {}
        # A scale is skipped: 1.5M beside 900, with no thousands between, may be metres.
        if scales and max(scales) - min(scales) >= len(scales):
            return Problem(f"it looks like numbers, but {self._where(scales[max(scales)])}")
        return None

    def _values_by_scale(self) -> dict[int, str]:
        """Return an example of each power of 1,000 in the sample: 0 for 900, and 2 for 1.5M."""
        examples = {}
        for value in self.sample:
            if re.search("[1-9]", value):
                letter = _SCALE_LETTER.search(value)
                exponent = int(SCALES[letter[1]].removeprefix("e")) if letter else 0
                examples[exponent // 3] = value
        return examples

    def _is_labels(self) -> bool:
        """Tell whether the values are levels, even though a spelling may read them all.

        Such are IP addresses, codes such as 007 beside 7, and a few sizes such as 36 months, 10K
        or 60:40.
        """
        sample = self.sample
        reader = next(iter(self._readers), None)
        are_few = len(sample) <= MANY_VALUES
        if reader and reader.kind != "number":
            return reader.in_minutes and are_few and not any("." in value for value in sample)
        addresses = [] if self.is_plain else list(filter(_ADDRESS.fullmatch, sample))
        if len(addresses) > _SHARE_OF_ADDRESSES * len(sample):
            return True
        if not reader:
            return False
        digits = list(filter(str.isdigit, sample))
        if len({value.lstrip("0") for value in digits}) < len(digits):
            return True
        if not are_few or (self.is_plain and not reader.unit):
            return False
        scales = self._values_by_scale()
        share_a_letter = len(scales) == 1 and 0 not in scales and not reader.unit
        return share_a_letter or (reader.needs_unit and any(map(str.islower, reader.unit)))

    def _where(self, value: str) -> str:
        return _row_holding(value, self.sample[value])

    def _judge_strays(self, binding: Mapping[str, bool]) -> Problem | None:
        """Decide on a column that no spelling reads whole: None for levels, or else a problem."""
        spellings = _agreeing(self._candidates(), binding)
        if not spellings:
            return Problem(self._where(next(iter(self.sample)))) if self.fitted else None
        # The unit may belong to the strays alone.
        spellings += [
            Spelling("number", spelling.choice) for spelling in spellings if spelling.unit
        ]
        sample = pl.Series(list(self.sample))
        readings = {spelling: parse(sample, spelling) for spelling in spellings}
        best = min(spellings, key=lambda spelling: readings[spelling].null_count())
        parsed = readings[best]
        strays = sample.filter(parsed.is_null()).to_list() or [sample[-1]]
        if self.fitted:
            return Problem(self._where(strays[0]))
        if len(sample) > MANY_VALUES and all(map(_ZONE_NAME.fullmatch, self.sample)):
            return Problem(f"it looks like dates or times, but {self._where(sample[0])}")
        if best.kind == "number" and are_amounts(self.name, self.sample, parsed, strays):
            return Problem(f"it looks like numbers, but {self._where(strays[0])}")
        if best.kind not in ("number", "boolean") and are_times(self.sample, parsed, strays):
            return Problem(f"it looks like dates or times, but {self._where(strays[0])}")
        return None


def are_measurements(name: str, levels: pl.Series) -> bool:
    """Tell whether a column's distinct values are numbers or dates with a few strays."""
    if len(levels) <= MANY_VALUES:
        return False
    has_digit = levels.str.contains(r"\d")
    words = levels.filter(~has_digit)
    figures = levels.filter(has_digit)
    if len(figures) < len(words):
        return False
    survey = Survey(name)
    survey.add(pl.concat([words[:MANY_VALUES], figures.gather_every(1 + len(figures) // _SAMPLE)]))
    return isinstance(survey.decide({}, {"decimal_comma": False}), Problem)


def _agreeing(spellings: Iterable[Spelling], choices: Mapping[str, bool]) -> list[Spelling]:
    """Return the spellings that do not contradict these values of their options."""
    return [
        spelling
        for spelling in spellings
        if spelling.choice in (None, choices.get(spelling.option, spelling.choice))
    ]


def _widest(dtypes: set[pl.DataType]) -> pl.DataType:
    """Return the type, among those that the batches gave, that can hold them all."""
    for wide in _WIDEST_FIRST:
        for dtype in dtypes:
            if dtype == wide:
                return dtype
    return next(iter(dtypes))


def _row_holding(value: str, row: int) -> str:
    return f"row {row + 1:,} holds {value[:40]!r}"
