"""Text files and sheets as one table, whose cells are text."""

import dataclasses
from collections.abc import Sequence

import polars as pl
import pyarrow as pa

from frametree.features.feature import Feature
from frametree.runtime.errors import FrametreeError, listing, unknown
from frametree.runtime.memory import default_limit
from frametree.sources.arrays import Converted
from frametree.sources.block_cache import Allowance
from frametree.sources.cells import Cells
from frametree.sources.file_table import FileTable, Partitions
from frametree.sources.fragments import is_set_aside
from frametree.sources.source import Omission, Source
from frametree.text.names import match_names
from frametree.text.one_value import BLANKS, MISSING_WORDS
from frametree.text.parsing import Parser, parse, present_values

_SHARE_FOR_CELLS = 0.25  # of the memory limit


class TextTable(FileTable):
    """A table of text files or sheets, which must all have the same columns."""

    fragments: Sequence[Cells]
    has_decimal_comma = False  # as far as the columns in use show
    parsers: dict[str, Parser] | None = None  # once they are known, for rows that are scored

    def __init__(
        self, fragments: Sequence[Cells], partitions: Partitions, wanted: Sequence[Feature] | None
    ) -> None:
        super().__init__(fragments, partitions, wanted)
        first = fragments[0]
        self.options = first.options
        self.separators = {fragment.separator for fragment in fragments}
        names = set(self.schema.names)
        with_levels = [column.source for column in wanted or () if column.has_text_levels]
        self._with_levels = {*with_levels, *match_names(with_levels, names).values()}
        self._in_files = set(first.schema.names)  # the columns that are not partitions
        for fragment in fragments:
            fragment.levels = {level.lower() for column in wanted or () for level in column.levels}
            if set(fragment.schema.names) != self._in_files:
                raise FrametreeError(
                    f"{fragment.location} has other columns than {first.location}: "
                    f"{listing(fragment.schema.names)}."
                )
        self.hold(default_limit())
        aliases = match_names(self.options.categories, names)
        self._categories = {aliases.get(name, name) for name in self.options.categories}
        for name in self._categories - names:
            raise unknown("column", name, self.schema.names)

    def source(self) -> Source:
        return dataclasses.replace(super().source(), rows=None, is_from_text_file=True)

    def hold(self, limit: float) -> None:
        n_bytes = _SHARE_FOR_CELLS * limit
        if n_bytes and sum(fragment.location.size() for fragment in self.fragments) > n_bytes:
            n_bytes = 0  # they would be read ahead in vain
        allowance = Allowance(n_bytes)
        for fragment in self.fragments:
            fragment.hold(allowance)

    def where_else(self, name: str) -> str:
        return self.fragments[0].where_else(name)

    @property
    def rows(self) -> int:
        """The number of rows, which is known after one pass."""
        return sum(fragment.rows or 0 for fragment in self.fragments)

    @property
    def omissions(self) -> tuple[Omission, ...]:
        """What the files held besides data, which is known after one pass."""
        return tuple(omission for fragment in self.fragments for omission in fragment.omissions)

    def converted(
        self, stored: pa.Table, names: Sequence[str], as_stored: bool = False
    ) -> Converted:
        converted = super().converted(stored, names, as_stored)
        if as_stored:
            return converted
        is_aside = is_set_aside(stored)
        for name in self._in_files.intersection(names):
            text = converted.columns[name]
            if is_aside:
                text = self._readable(name, text)
            converted.columns[name] = self._with_options(name, text)
        return converted

    def _readable(self, name: str, text: pl.Series) -> pl.Series:
        """Null the cells of totals and notes that the tree cannot read, or all without `parsers`.

        A row that was taken for a total may be data, so it is scored by what can be read.
        """
        if self.parsers is None:
            return text.clear(len(text))
        if name not in self.parsers:
            return text if name in self._with_levels else text.clear(len(text))
        return text.set(parse(present_values(text), self.parsers[name].spelling).is_null(), None)

    def _with_options(self, name: str, text: pl.Series) -> pl.Series:
        """Apply the options, and any override of the tree's, to a column's text."""
        missing_words = self.options.null_values
        fitted = (self._wanted or {}).get(name)
        is_category = self._wanted is None and name in self._categories
        is_trimmed = fitted and fitted.overrides.trimmed_cells and fitted.has_text_levels
        if not (is_trimmed or is_category or missing_words):
            return text
        bare = text.str.strip_chars(BLANKS)
        if fitted and is_trimmed:
            # A cell that is a level as it stands keeps its blanks.
            bare = text.zip_with(text.is_in(fitted.levels).fill_null(False), bare)
            missing_words = missing_words or tuple(set(MISSING_WORDS) - {"None", *fitted.levels})
        if is_trimmed or is_category:
            text = bare
        is_missing = bare.is_in(["", *(missing_words or ())]).fill_null(False)
        return text.set(is_missing, None).cast(pl.Categorical if is_category else pl.String)
