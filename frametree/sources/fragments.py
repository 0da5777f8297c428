"""One file of a table, read through pyarrow wherever it lies."""

import contextlib
import copy
import re
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from frametree.runtime.errors import FrametreeError
from frametree.sources.files import File, open_stream
from frametree.sources.locations import Location

_BUFFER_BYTES = 1 << 20  # without a buffer, pyarrow holds a column's whole row group
# Everything up to the next NaN or Infinity outside a string, as Python's json module writes them.
_NOT_FINITE = re.compile(rb'((?:[^"NI]++|"(?:[^"\\]++|\\.)*+")*+)(NaN|Infinity|)')
_STAND_INS = {b"NaN": b"null", b"Infinity": repr(sys.float_info.max).encode(), b"": b""}


class Fragment:
    schema: pa.Schema
    rows: int | None = None  # if that is known without reading them
    as_what = ""

    def __init__(self, location: Location) -> None:
        self.location = location

    def batches(self, names: Sequence[str], rows: int) -> Iterator[Any]:
        """Arrow tables or batches that have at least these columns, of about so many rows."""
        raise NotImplementedError

    @property
    def is_held(self) -> bool:
        """Whether its rows are in memory, so that its file is not read again."""
        return False

    def failing(self) -> contextlib.AbstractContextManager[None]:
        return self.location.failing(as_what=self.as_what)


class ParquetFragment(Fragment):
    as_what = " as Parquet"

    def __init__(self, location: Location) -> None:
        super().__init__(location)
        self._int96_unit = "us"
        with self._open() as file:
            footer, self.schema = file.metadata, file.schema_arrow
            old_times = [c.path for c in file.schema if c.physical_type == "INT96"]
            self.logical_types = [str(c.logical_type) for c in file.schema]
        # Some writers leave the file's own count at zero.
        self._heights = [footer.row_group(i).num_rows for i in range(footer.num_row_groups)]
        self.rows = sum(self._heights)
        self._span = 0, self.rows  # the offset and the length of the rows to be read
        is_sparks = any(b"spark" in key for key in footer.metadata or {})  # it has no nanoseconds
        if old_times and not is_sparks and self._has_nanoseconds(old_times):
            self._int96_unit = "ns"
            with self._open() as file:
                self.schema = file.schema_arrow

    def batches(self, names: Sequence[str], rows: int) -> Iterator[Any]:
        start, length = self._span
        with self._open() as file:
            for group, height in enumerate(self._heights):
                wanted = start < height and length > 0
                # One group at a time, since groups may have different dictionaries.
                for batch in file.iter_batches(rows, [group], list(names)) if wanted else ():
                    if start < len(batch):
                        yield (taken := batch.slice(start, length))
                        length -= len(taken)
                    start = max(start - len(batch), 0)
                    if length <= 0:
                        return
                start -= 0 if wanted else height

    def pieces(self, rows: int) -> Iterator["ParquetFragment"]:
        """Parts of at most so many rows. They keep to the edges of row groups where they can."""
        spans: list[tuple[int, int]] = []
        offset = 0
        for height in self._heights:
            if spans and spans[-1][1] + height <= rows:
                spans[-1] = (spans[-1][0], spans[-1][1] + height)
            else:
                spans += [(offset + at, min(rows, height - at)) for at in range(0, height, rows)]
            offset += height
        for span in spans:
            piece = copy.copy(self)
            piece._span = span
            yield piece

    @contextlib.contextmanager
    def _open(self, int96_unit: str | None = None) -> Iterator[pq.ParquetFile]:
        with self.failing(), self.location.filesystem.open_input_file(self.location.path) as file:
            yield pq.ParquetFile(
                file,
                buffer_size=_BUFFER_BYTES,
                pre_buffer=bool(self.location.store),
                coerce_int96_timestamp_unit=int96_unit or self._int96_unit,
                page_checksum_verification=True,
            )

    def _has_nanoseconds(self, names: list[str]) -> bool:
        """INT96 times are read as microseconds, which reach any year, unless that loses digits."""
        flat = [name for name in names if name in self.schema.names]
        with self._open("us") as coarse, self._open("ns") as fine:
            for pair in zip(*(f.iter_batches(columns=flat) for f in (coarse, fine)), strict=True):
                for micro, nano in zip(*(batch.columns for batch in pair), strict=True):
                    # Times past 2262 wrap around, and both of these wrap alike.
                    widened = pc.multiply(micro.view("int64"), 1000)
                    if pc.any(pc.not_equal(widened, nano.view("int64"))).as_py():
                        return True
        return False


class IpcFragment(Fragment):
    as_what = " as Arrow IPC"

    def __init__(self, location: Location) -> None:
        super().__init__(location)
        with self._open() as reader:
            self.schema = reader.schema

    def batches(self, names: Sequence[str], rows: int) -> Iterator[Any]:
        with self._open() as reader:
            if isinstance(reader, pa.ipc.RecordBatchFileReader):
                reader = map(reader.get_batch, range(reader.num_record_batches))
            yield from reader

    @contextlib.contextmanager
    def _open(self) -> Iterator[Any]:
        with self.failing(), self.location.filesystem.open_input_file(self.location.path) as file:
            is_file = file.read(6) == b"ARROW1"
            file.seek(0)
            yield pa.ipc.open_file(file) if is_file else pa.ipc.open_stream(file)


class DatasetFragment(Fragment):
    """A part of a pyarrow Dataset, whose schema includes its partitions."""

    def __init__(self, location: Location, fragment: ds.Fragment, schema: pa.Schema) -> None:
        super().__init__(location)
        self._fragment, self.schema = fragment, schema

    def batches(self, names: Sequence[str], rows: int) -> Iterator[Any]:
        with self.failing():
            yield from self._fragment.to_batches(
                schema=self.schema, columns=list(names), batch_size=rows, batch_readahead=1
            )


class InMemoryFragment(Fragment):
    """A file whose types are known only once all of it has been read."""

    def __init__(self, location: Location, table: pa.Table) -> None:
        super().__init__(location)
        self._table, self.schema, self.rows = table, table.schema, table.num_rows

    def batches(self, names: Sequence[str], rows: int) -> Iterator[Any]:
        yield self._table

    @property
    def is_held(self) -> bool:
        return True


class JsonLinesFragment(InMemoryFragment):
    def lines(self) -> Iterator[bytes]:
        """Each row as it was written."""
        for line in _json_content(self.location).split(b"\n"):
            if line := line.strip():
                if not (line.startswith(b"{") and line.endswith(b"}")):
                    raise FrametreeError(f"{self.location} has a line that is not a JSON object.")
                yield line


def _json_content(location: Location) -> bytes:
    with location.failing(as_what=" as JSON"), open_stream(location) as stream:
        return bytes(stream.read().removeprefix(b"\xef\xbb\xbf"))


def open_fragment(file: File) -> Fragment:
    """For the formats whose columns have types."""
    location = file.location
    if file.format in ("parquet", "ipc"):
        return ParquetFragment(location) if file.format == "parquet" else IpcFragment(location)
    if file.format == "orc":
        with location.failing(as_what=" as ORC"):
            dataset = ds.dataset(location.path, format="orc", filesystem=location.filesystem)
        return DatasetFragment(location, next(dataset.get_fragments()), dataset.schema)
    if file.format in ("jsonl", "json"):
        read = pl.read_ndjson if file.format == "jsonl" else pl.read_json
        content = _NOT_FINITE.sub(lambda m: m[1] + _STAND_INS[m[2]], _json_content(location))
        with location.failing(as_what=" as JSON Lines" if file.format == "jsonl" else " as JSON"):
            frame = read(content, infer_schema_length=None)
            frame = frame.cast(pl.Schema({n: _for_arrow(kind) for n, kind in frame.schema.items()}))
        infinite = {sign * sys.float_info.max: sign * float("inf") for sign in (1, -1)}
        frame = frame.with_columns(pl.col(pl.Float64).replace(infinite))
        table = frame.to_arrow(compat_level=pl.CompatLevel.oldest())
        return (JsonLinesFragment if file.format == "jsonl" else InMemoryFragment)(location, table)
    raise FrametreeError(
        f"{location} is of a type that frametree does not read. It reads Parquet, Arrow IPC, ORC, "
        "CSV, TSV, JSON, .xlsx and .xls. Read it with another library, and pass the frame."
    )


def _for_arrow(dtype: Any) -> Any:
    """Arrow has no integers of 128 bits, but its decimals hold them exactly."""
    if isinstance(dtype, pl.List):
        return pl.List(_for_arrow(dtype.inner))
    if isinstance(dtype, pl.Struct):
        return pl.Struct({field.name: _for_arrow(field.dtype) for field in dtype.fields})
    return pl.Decimal(38, 0) if dtype in (pl.Int128, pl.UInt128) else dtype
