"""Files as one table. Its rows come as they are stored, and `typed` reads them for a tree."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl
import pyarrow as pa

from frametree.features.feature import Feature
from frametree.runtime.errors import FrametreeError
from frametree.sources.arrays import Converted
from frametree.sources.arrow_input import index_columns, pandas_notes
from frametree.sources.parts import Part, Span
from frametree.sources.schemas import declared_order, empty_table, shared_schema
from frametree.sources.source import DeferredFrame, Source
from frametree.text.parsing import Parser
from frametree.text.survey import Survey

Partitions = Sequence[dict[str, str | None]]


class FileTable:
    """`wanted` gives a fitted tree's features. Without it, the table is read for a fit."""

    def __init__(
        self, parts: Sequence[Part], partitions: Partitions, wanted: Sequence[Feature] | None
    ) -> None:
        self.parts, self.schema = parts, shared_schema(parts)
        self._wanted = None if wanted is None else {feature.source: feature for feature in wanted}
        self._partitions: dict[str, pa.Array] = {}
        for name in dict.fromkeys(name for found in partitions for name in found):
            values = pl.Series([found.get(name) for found in partitions], dtype=pl.String)
            typed = self._type_partition(name, values)
            self._partitions[name] = typed.to_arrow(compat_level=pl.CompatLevel.oldest())
            if name not in self.schema.names:  # a file's own column comes first
                self.schema = self.schema.append(pa.field(name, self._partitions[name].type))
        self._types = dict(zip(self.schema.names, self.schema.types, strict=True))
        ordered = (n for n, kind in self._types.items() if getattr(kind, "ordered", False))
        self._orders = {name: declared_order(parts, name) for name in ordered}
        # Parquet keeps only a text dictionary. Other ordered levels split as their values do.
        self._unordered = {
            note["field_name"]
            for note in pandas_notes(self.schema, "columns")
            if note["pandas_type"] == "categorical" and not note["metadata"]["ordered"]
        }

    def source(self) -> Source:
        empty = self.converted(empty_table(self.schema), self.schema.names)
        counts = [part.rows for part in self.parts if part.rows is not None]
        return Source(
            "lazy",
            pl.DataFrame(empty.columns),
            empty.label_dtypes,
            empty.unreadable,
            index_columns(self.schema),
            pieces=self.pieces
            if any(part.spans(1 << 60) != [None] for part in self.parts)
            else None,
            files=self,
            offsets=empty.offsets,
            rows=sum(counts) if len(counts) == len(self.parts) else None,
        )

    def stored(self, names: Sequence[str], rows: int) -> Iterator[pa.Table]:
        for index, part in enumerate(self.parts):
            yield from self._stored_in(part, index, names, rows, None)

    def typed(
        self, stored: pa.Table, names: Sequence[str], as_stored: bool = False
    ) -> pl.DataFrame:
        converted = self.converted(stored, names, as_stored)
        for name, reason in converted.unreadable.items():
            raise FrametreeError(f"Column {name!r} cannot be read: {reason}. Leave it out.")
        return pl.DataFrame(converted.columns)

    def converted(
        self, stored: pa.Table, names: Sequence[str], as_stored: bool = False
    ) -> Converted:
        """With `as_stored`, as near as polars can hold the columns, for them to pass through."""
        converted = Converted(stored.num_rows)
        for name in names:
            values = stored[name]
            if pa.types.is_dictionary(values.type):
                is_text = values.type.value_type in (
                    pa.string(),
                    pa.large_string(),
                    pa.string_view(),
                )
                values = (
                    values.cast(values.type.value_type) if as_stored and not is_text else values
                )
            elif name in self._unordered and not as_stored:
                values = values.combine_chunks().dictionary_encode()
            converted.add(name, values)
            if name in self._orders and converted.columns[name].dtype in (pl.Enum, pl.Categorical):
                converted.columns[name] = (
                    converted.columns[name].cast(pl.String).cast(self._orders[name])
                )
        return converted

    def pieces(self, names: Sequence[str], rows: int) -> list[DeferredFrame]:
        """Each carries only its own file, since it may be sent to another machine."""
        pieces: list[DeferredFrame] = []
        for index, part in enumerate(self.parts):
            alone = object.__new__(type(self))
            own = {name: values.take([index]) for name, values in self._partitions.items()}
            alone.__dict__ = self.__dict__ | {"parts": [part], "_partitions": own}
            pieces += [functools.partial(alone._piece, names, rows, s) for s in part.spans(rows)]
        return pieces

    def _piece(self, names: Sequence[str], rows: int, span: Span | None) -> pl.DataFrame:
        stored = self._stored_in(self.parts[0], 0, names, rows, span)
        return pl.concat(self.typed(batch, names) for batch in stored)

    def _stored_in(
        self, part: Part, index: int, names: Sequence[str], rows: int, span: Span | None
    ) -> Iterator[pa.Table]:
        present = set(part.schema.names)
        schema = pa.schema(map(self.schema.field, names), self.schema.metadata)
        own = [name for name in names if name in present] or part.schema.names[:1]
        for batch in part.batches(own, rows, span):

            def column(name: str, batch: Any = batch) -> Any:
                if name in present:
                    return batch[name]
                value = self._partitions[name][index] if name in self._partitions else None
                return pa.repeat(value, batch.num_rows)

            with part.failing():
                columns = [_cast(column(name), self._types[name]) for name in names]
            table = pa.Table.from_arrays(columns, schema=schema)
            is_totals = b"totals" in (batch.schema.metadata or {})
            yield table.replace_schema_metadata({"totals": ""}) if is_totals else table

    def _type_partition(self, name: str, values: pl.Series) -> pl.Series:
        """Typed here if they are plain, so that they pass through a prediction with a type."""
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


def _cast(values: Any, kind: pa.DataType) -> Any:
    if values.type == kind:
        return values
    if pa.types.is_null(values.type):
        return pa.nulls(len(values), kind)
    if pa.types.is_dictionary(kind) and not pa.types.is_dictionary(values.type):
        values = values.cast(kind.value_type).dictionary_encode()
    return values.cast(kind)
