"""Several files as one table. `stored` yields their Arrow rows, and `typed` converts them."""

import copy
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl
import pyarrow as pa

from frametree.features.feature import Feature
from frametree.runtime.errors import FrametreeError
from frametree.sources.arrays import Converted
from frametree.sources.fragments import Fragment, ParquetFragment, is_set_aside, set_aside
from frametree.sources.in_memory import index_columns, pandas_notes
from frametree.sources.schemas import declared_order, empty_table, misnamed, shared_schema
from frametree.sources.source import DeferredFrame, Source
from frametree.text.parsing import Parser
from frametree.text.survey import Survey

Partitions = Sequence[dict[str, str | None]]  # for each fragment, the values that its folders give
_TEXT_TYPES = pa.string(), pa.large_string(), pa.string_view()


class FileTable:
    """The fragments of a table under one schema, with a column for each Hive partition key.

    `wanted` gives a fitted tree's features. Without it, the table is read for a fit.
    """

    def __init__(
        self,
        fragments: Sequence[Fragment],
        partitions: Partitions,
        wanted: Sequence[Feature] | None,
    ) -> None:
        self.fragments = fragments
        self.schema = shared_schema(fragments)
        self._wanted = None if wanted is None else {feature.source: feature for feature in wanted}
        self._partitions: dict[str, pa.Array] = {}  # by key, a value for each fragment
        for name in dict.fromkeys(name for partition in partitions for name in partition):
            values = pl.Series([partition.get(name) for partition in partitions], dtype=pl.String)
            typed = self._type_partition(name, values)
            self._partitions[name] = typed.to_arrow(compat_level=pl.CompatLevel.oldest())
            if name not in self.schema.names:  # a column in the files takes precedence
                self.schema = self.schema.append(pa.field(name, self._partitions[name].type))
        ordered = (field.name for field in self.schema if getattr(field.type, "ordered", False))
        self._orders = {name: declared_order(fragments, name) for name in ordered}
        # Parquet keeps a dictionary only for text, so other categoricals are known by pandas'
        # notes. The ordered ones need no restoring, since they split as their values do.
        self._unordered = {
            note["field_name"]
            for note in pandas_notes(self.schema, "columns")
            if note["pandas_type"] == "categorical" and not note["metadata"]["ordered"]
        }

    def source(self) -> Source:
        """Return a `Source` that has the table's columns, and reads its rows on demand."""
        empty = self.converted(empty_table(self.schema), self.schema.names)
        empty.unreadable |= misnamed(self.fragments, self.schema.names)
        counts = [fragment.rows for fragment in self.fragments if fragment.rows is not None]
        return empty.source(
            "lazy",
            index_columns=index_columns(self.schema),
            pieces=self.pieces if isinstance(self.fragments[0], ParquetFragment) else None,
            files=self,
            rows=sum(counts) if len(counts) == len(self.fragments) else None,
        )

    def hold(self, limit: float) -> None:
        """Keep what is slow to read again, within this memory limit. Only text is slow."""

    def where_else(self, name: str) -> str:
        """Say how to reach a column that the table lacks, if a file has it elsewhere."""
        return ""

    def stored(self, names: Sequence[str], rows: int) -> Iterator[pa.Table]:
        """Yield these columns in the shared schema, in batches of about `rows` rows.

        A column that a fragment lacks is filled with its partition's value, or else with nulls.
        """
        schema = pa.schema(map(self.schema.field, names), self.schema.metadata)
        for index, fragment in enumerate(self.fragments):
            present = set(fragment.schema.names)
            # At least one column is read, to learn how many rows there are.
            to_read = [name for name in names if name in present] or fragment.schema.names[:1]
            partition = {name: values[index] for name, values in self._partitions.items()}
            for batch in fragment.batches(to_read, rows):
                columns = (
                    batch[name] if name in present else pa.repeat(partition.get(name), len(batch))
                    for name in names
                )
                with fragment.failing():
                    cast = list(map(_cast, columns, schema.types))
                table = pa.Table.from_arrays(cast, schema=schema)
                yield set_aside(table) if is_set_aside(batch) else table

    def typed(
        self, stored: pa.Table, names: Sequence[str], as_stored: bool = False
    ) -> pl.DataFrame:
        """Convert columns of a stored batch to a polars frame, and raise if one cannot be read."""
        converted = self.converted(stored, names, as_stored)
        for name, reason in converted.unreadable.items():
            raise FrametreeError(f"Column {name!r} cannot be read: {reason}. Leave it out.")
        return pl.DataFrame(converted.columns)

    def converted(
        self, stored: pa.Table, names: Sequence[str], as_stored: bool = False
    ) -> Converted:
        """Convert columns of a stored batch, restoring their categoricals and orders of levels.

        With `as_stored`, they stay as near to their stored types as polars allows, so that they
        can pass through a prediction.
        """
        converted = Converted(stored.num_rows)
        for name in names:
            values = stored[name]
            if pa.types.is_dictionary(values.type):
                if as_stored and values.type.value_type not in _TEXT_TYPES:
                    values = values.cast(values.type.value_type)
            elif name in self._unordered and not as_stored:
                values = values.combine_chunks().dictionary_encode()
            converted.add(name, values)
            if name in self._orders and converted.columns[name].dtype in (pl.Enum, pl.Categorical):
                converted.columns[name] = (
                    converted.columns[name].cast(pl.String).cast(self._orders[name])
                )
        return converted

    def pieces(self, names: Sequence[str], rows: int) -> list[DeferredFrame]:
        """Cut Parquet files into deferred reads of at most `rows` rows.

        Each carries only its own file, since it may be sent to another machine.
        """
        pieces: list[DeferredFrame] = []
        for index, fragment in enumerate(self.fragments):
            assert isinstance(fragment, ParquetFragment)
            partition = {name: values.take([index]) for name, values in self._partitions.items()}
            for piece in fragment.pieces(rows):
                table = copy.copy(self)
                table.fragments = [piece]
                table._partitions = partition
                pieces.append(functools.partial(table._read_all, names, rows))
        return pieces

    def _read_all(self, names: Sequence[str], rows: int) -> pl.DataFrame:
        return pl.concat(self.typed(batch, names) for batch in self.stored(names, rows))

    def _type_partition(self, name: str, values: pl.Series) -> pl.Series:
        """Parse a partition key's values if they are plain numbers or booleans.

        They then pass through a prediction with a type. They stay text where the tree has them as
        text, or where a prediction would rewrite them, as 01 to 1.
        """
        feature = (self._wanted or {}).get(name)
        if feature and feature.has_text_levels:
            return values
        survey = Survey(name)
        survey.add(values)
        parser = survey.decide({}, {"decimal_comma": False})
        if not isinstance(parser, Parser) or not (parser.is_plain or parser.dtype == pl.Boolean):
            return values
        parsed = parser(values)
        is_rewritten = parsed.dtype.is_numeric() and not parsed.cast(pl.String).equals(values)
        return values if is_rewritten and self._wanted is not None else parsed


def _cast(values: Any, dtype: pa.DataType) -> Any:
    """Cast an array to the shared type, also from all nulls or to a dictionary."""
    if values.type == dtype:
        return values
    if values.null_count == len(values):
        return pa.nulls(len(values), dtype)
    if pa.types.is_dictionary(dtype) and not pa.types.is_dictionary(values.type):
        values = values.cast(dtype.value_type).dictionary_encode()
    return values.cast(dtype)
