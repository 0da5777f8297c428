"""Text files and sheets as a typed table. One pass decides the types, and later ones apply them."""

import dataclasses
import math
import re
from collections.abc import Iterator, Sequence

import polars as pl
import pyarrow as pa

from frametree.errors import FrametreeError, listing, unknown
from frametree.features.feature import Feature
from frametree.features.parsing import BLANKS, MISSING_WORDS, without_missing_words
from frametree.sources.arrays import Converted
from frametree.sources.file_table import FileTable, Partitions
from frametree.sources.source import Source
from frametree.sources.spellings import Numbers, Spelling, present_values, recalled
from frametree.sources.text_columns import Problem, Survey
from frametree.sources.text_file import Cells

_CHOICES = ("decimal_comma", "day_first")
_TOTAL = re.compile(r"(?i)\b(totals?|sum)\b")
_TOTAL_ALONE = re.compile(r"(?i)\W*(grand )?(totals?|sum)\W*")


class TextTable(FileTable):
    parts: Sequence[Cells]

    def __init__(
        self, parts: Sequence[Cells], partitions: Partitions, wanted: Sequence[Feature] | None
    ) -> None:
        super().__init__(parts, partitions, wanted)
        self.options, self.separator = parts[0].options, parts[0].separator
        self._own = parts[0].schema.names
        for part in parts:
            if set(part.schema.names) != set(self._own):
                raise FrametreeError(
                    f"{part.location} has other columns than {parts[0].location}: "
                    f"{listing(part.schema.names)}."
                )
        for name in set(self.options.categories) - set(self.schema.names):
            raise unknown("column", name, self.schema.names)
        surveys = {
            name: Survey(name, (self._wanted or {}).get(name))
            for name in self._own
            if self._may_be_typed(name)
        }
        self._rows = sum(self._survey(part, surveys) for part in parts)
        shown = self._shown_choices(list(surveys.values()))
        # With nothing else to go by, only semicolons leave the decimal mark in doubt.
        default = {"decimal_comma": False} if self.separator != ";" else {}
        self.choices = default | shown
        self._decided = {
            name: survey.decide(self._given_choices(name), default | self._habit(survey) | shown)
            for name, survey in surveys.items()
        }

    def source(self) -> Source:
        problems = {n: found for n, found in self._decided.items() if isinstance(found, Problem)}
        spellings = {
            n: found[0] for n, found in self._decided.items() if found and n not in problems
        }
        return dataclasses.replace(
            super().source(),
            unreadable={name: problem.reason for name, problem in problems.items()},
            remedy=lambda names: self._remedy({name: problems[name] for name in names}),
            # An unnamed first column is where pandas and R write their row labels.
            index_columns=("",),
            rows=self._rows,
            notes=tuple(note for part in self.parts for note in part.notes),
            choices={
                n: s.remembered
                for n, s in spellings.items()
                if isinstance(s, Spelling) and s.remembered
            },
            is_typed=True,
        )

    def stored(self, names: Sequence[str], rows: int) -> Iterator[pa.Table]:
        """A fit leaves a row of totals out. A prediction keeps it, marked to be read as empty."""
        for index, part in enumerate(self.parts):
            seen = 0
            for batch in self._stored_in(part, index, names, rows, None):
                seen += batch.num_rows
                if part.totals_row == seen - 1 and batch.num_rows:
                    yield batch[:-1]
                    if self._wanted is not None:
                        yield batch[-1:].replace_schema_metadata({"totals": ""})
                else:
                    yield batch

    def converted(
        self, stored: pa.Table, names: Sequence[str], as_stored: bool = False
    ) -> Converted:
        converted = super().converted(stored, names, as_stored)
        is_totals = b"totals" in (stored.schema.metadata or {})
        for name in set(names).intersection(self._own):
            text = converted.columns[name]
            if as_stored:
                converted.columns[name] = text.replace("", None)
            else:
                converted.columns[name] = self._typed(
                    name, text.clear(len(text)) if is_totals else text
                )
        return converted

    def _typed(self, name: str, text: pl.Series) -> pl.Series:
        decided = self._decided.get(name)
        if decided is not None and not isinstance(decided, Problem):
            spelling, dtype = decided
            if not text.count():
                return pl.Series(dtype=dtype).extend_constant(None, len(text))
            return spelling.parse(present_values(self._without_nulls(text))).cast(dtype)
        stripped, fitted = (
            self._without_nulls(text).str.strip_chars(BLANKS),
            (self._wanted or {}).get(name),
        )
        words = {""}
        if fitted:  # a level is what it was in training, whatever it looks like
            stripped = text.zip_with(text.is_in(fitted.levels).fill_null(False), stripped)
            words = {"", *(MISSING_WORDS if self.options.null_values is None else ())} - set(
                fitted.levels
            )
        return stripped.set(stripped.is_in(list(words)).fill_null(False), None)

    def _without_nulls(self, text: pl.Series) -> pl.Series:
        if not self.options.null_values:
            return text
        return text.set(
            text.str.strip_chars(BLANKS).is_in(self.options.null_values).fill_null(False), None
        )

    def _may_be_typed(self, name: str) -> bool:
        if self._wanted is None:
            return name not in self.options.categories
        feature = self._wanted.get(name)
        return feature is not None and not (feature.has_levels and feature.label_type == "text")

    def _survey(self, part: Cells, surveys: dict[str, Survey]) -> int:
        """Returns the file's rows. The last is held back, since it may hold totals."""

        def add(batch: pa.Table) -> None:
            for name, survey in surveys.items() if batch.num_rows else ():
                survey.add(self._without_nulls(pl.Series(batch[name])))

        rows, last = 0, None
        for batch in filter(len, part.batches(self._own, 0)):
            add(last) if last else None
            rows, last = rows + batch.num_rows, batch
        if last and _holds_totals(part, last[-1:].to_pylist()[0], rows):
            part.totals_row, last, rows = rows - 1, last[:-1], rows - (self._wanted is None)
            part.notes.append(f"the row of totals that ends {part.location.name}")
        add(last) if last else None
        return rows

    def _given_choices(self, name: str) -> dict[str, bool]:
        given = {option: getattr(self.options, option) for option in _CHOICES}
        # Dates keep the order of training. Numbers need not, since they show their own mark.
        order = {k: v for k, v in self._fitted_choices(name).items() if k == "day_first"}
        return order | {option: value for option, value in given.items() if value is not None}

    def _fitted_choices(self, name: str) -> dict[str, bool]:
        feature = (self._wanted or {}).get(name)
        return recalled(feature.choice)[0] if feature else {}

    def _habit(self, survey: Survey) -> dict[str, bool]:
        """Training settles a doubt, except that 1.100 between commas is an ordinary decimal."""
        is_ordinary = self.separator == "," and "." in (survey.disputed or "")
        return {} if is_ordinary else self._fitted_choices(survey.name)

    def _shown_choices(self, surveys: list[Survey]) -> dict[str, bool]:
        """What the file's other columns show."""
        shown = {choice for survey in surveys for choice in survey.settled()}
        usual = {option: value for option, value in shown if (option, not value) not in shown}
        given = self.options.decimal_comma
        return usual | ({} if given is None else {"decimal_comma": given})

    def _remedy(self, problems: dict[str, Problem]) -> str:
        remedy = self.options.remedy
        options = dict.fromkeys(problem.option for problem in problems.values() if problem.option)
        advice = [f"Say which with {remedy(option, True, False)}." for option in options]
        if strays := [name for name, problem in problems.items() if not problem.option]:
            ways = [f"list the words that mean missing with {remedy('null_values', ['WORD'])}"]
            if self._wanted is None:
                ways.append(f"keep the text with {remedy('categories', strays)}")
            if self._wanted is None and self.options.caller != "read_text":
                ways.append(f"leave it out with {remedy('exclude', strays)}")
            advice.append(f"Mend the file, or {', or '.join(ways)}.")
        return " ".join(advice)


def _holds_totals(part: Cells, last: dict[str, str | None], rows: int) -> bool:
    """A label such as "Total" needs one true sum beside it, and a longer one needs all of them."""
    labels = {name: cell for name, cell in last.items() if cell and _TOTAL.search(cell)}
    if rows < 3 or not labels:
        return False
    matches = []
    cells = pl.concat(pl.DataFrame(batch) for batch in part.batches(list(last), 0))
    for name, column in zip(last, cells, strict=True):
        if name in labels and (column == labels[name]).sum() > 1:
            return False
        text = without_missing_words(column)
        readings = (Numbers(comma, None).parse(text).cast(pl.Float64) for comma in (False, True))
        numbers = min(readings, key=pl.Series.null_count)
        if numbers[-1] is not None:
            is_sum = math.isclose(numbers[-1], numbers[:-1].sum(), rel_tol=1e-3)
            matches.append(is_sum and (numbers[:-1] != 0).sum() > 1)
    return any(matches) and (all(matches) or any(map(_TOTAL_ALONE.fullmatch, labels.values())))
