"""Text files and sheets as one table, whose cells are text."""

import dataclasses
from collections.abc import Sequence

import polars as pl
import pyarrow as pa

from frametree.features.feature import Feature
from frametree.runtime.errors import FrametreeError, listing, unknown
from frametree.runtime.memory import default_limit
from frametree.sources.arrays import Converted
from frametree.sources.cells import Cells, Room
from frametree.sources.file_table import FileTable, Partitions
from frametree.sources.source import Omission, Source
from frametree.text.names import found_names
from frametree.text.one_value import BLANKS, MISSING_WORDS
from frametree.text.parsing import Parser, parse, present_values

_SHARE_FOR_CELLS = 0.25  # of the memory limit


class TextTable(FileTable):
    parts: Sequence[Cells]
    has_decimal_comma = False  # as far as the columns in use show
    parsers: dict[str, Parser] | None = None  # once they are known, for rows that are scored

    def __init__(
        self, parts: Sequence[Cells], partitions: Partitions, wanted: Sequence[Feature] | None
    ) -> None:
        super().__init__(parts, partitions, wanted)
        self.options, self.separators = parts[0].options, {fragment.separator for fragment in parts}
        names = set(self.schema.names)
        levels = [column.source for column in wanted or () if column.has_text_levels]
        self._levels = {*levels, *found_names(levels, names).values()}
        self._own = set(parts[0].schema.names)
        for fragment in parts:
            fragment.levels = {level.lower() for column in wanted or () for level in column.levels}
            if set(fragment.schema.names) != self._own:
                raise FrametreeError(
                    f"{fragment.location} has other columns than {parts[0].location}: "
                    f"{listing(fragment.schema.names)}."
                )
        self.hold(default_limit())
        found = found_names(self.options.categories, names)
        self._categories = {found.get(name, name) for name in self.options.categories}
        for name in self._categories - names:
            raise unknown("column", name, self.schema.names)

    def source(self) -> Source:
        return dataclasses.replace(super().source(), rows=None, is_from_text_file=True)

    def hold(self, limit: float) -> None:
        room = Room(_SHARE_FOR_CELLS * limit)
        if room.size and sum(fragment.location.size() for fragment in self.parts) > room.size:
            room.size = 0  # they would be read ahead in vain
        for fragment in self.parts:
            fragment.hold(room)

    def where_else(self, name: str) -> str:
        return self.parts[0].where_else(name)

    @property
    def rows(self) -> int:
        """Known after one pass, as are the omissions."""
        return sum(fragment.rows or 0 for fragment in self.parts)

    @property
    def omissions(self) -> tuple[Omission, ...]:
        return tuple(omission for fragment in self.parts for omission in fragment.omissions)

    def converted(
        self, stored: pa.Table, names: Sequence[str], as_stored: bool = False
    ) -> Converted:
        converted = super().converted(stored, names, as_stored)
        is_totals = b"totals" in (stored.schema.metadata or {})
        for name in () if as_stored else self._own.intersection(names):
            text = converted.columns[name]
            text = self._readable(name, text) if is_totals else text
            converted.columns[name] = self._as_told(name, text)
        return converted

    def _readable(self, name: str, text: pl.Series) -> pl.Series:
        """A row that was taken for a total may be data, so it is scored by what can be read."""
        if self.parsers is None:
            return text.clear(len(text))
        if name not in self.parsers:
            return text if name in self._levels else text.clear(len(text))
        return text.set(parse(present_values(text), self.parsers[name].spelling).is_null(), None)

    def _as_told(self, name: str, text: pl.Series) -> pl.Series:
        """Apply the options, and any override of the tree's, to a column's text."""
        gaps, fitted = self.options.null_values, (self._wanted or {}).get(name)
        is_category = self._wanted is None and name in self._categories
        is_trimmed = fitted and fitted.overrides.trimmed_cells and fitted.has_text_levels
        if not (is_trimmed or is_category or gaps):
            return text
        bare = text.str.strip_chars(BLANKS)
        if fitted and is_trimmed:
            text = bare = text.zip_with(text.is_in(fitted.levels).fill_null(False), bare)
            gaps = gaps or tuple(set(MISSING_WORDS) - {"None", *fitted.levels})
        text = bare if is_category else text
        is_gap = bare.is_in(["", *(gaps or ())]).fill_null(False)
        return text.set(is_gap, None).cast(pl.Categorical if is_category else pl.String)
