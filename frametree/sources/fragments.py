"""The fragments of a table, in Arrow's sense: each is one file, read through pyarrow."""

import codecs
import contextlib
import copy
import re
import sys
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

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
# JSON has neither, so the largest float stands for infinity until the text is parsed.
_STAND_INS = {b"NaN": b"null", b"Infinity": repr(sys.float_info.max).encode(), b"": b""}
_SET_ASIDE = b"totals"  # the key of the schema's metadata that marks such a batch


def set_aside(batch: pa.Table) -> pa.Table:
    """Mark a batch as holding a text file's totals or notes, and not its data."""
    return batch.replace_schema_metadata({_SET_ASIDE: ""})


def is_set_aside(batch: Any) -> bool:
    """Tell whether `set_aside` has marked a batch."""
    return _SET_ASIDE in (batch.schema.metadata or {})


class Fragment:
    """One file of a table. A subclass reads one format."""

    schema: pa.Schema
    rows: int | None = None  # if that is known without reading them
    as_what = ""  # ends "Cannot read <location>" in an error

    def __init__(self, location: Location) -> None:
        self.location = location

    def batches(self, names: Sequence[str], rows: int) -> Iterator[Any]:
        """Yield Arrow tables or batches of about `rows` rows, with at least these columns."""
        raise NotImplementedError

    @property
    def is_held(self) -> bool:
        """Whether its rows are in memory, so that its file is not read again."""
        return False

    def failing(self) -> contextlib.AbstractContextManager[None]:
        """Return a context in which a library's error is reported by this file and its format."""
        return self.location.failing(as_what=self.as_what)


class _Span(NamedTuple):
    """A run of a file's rows."""

    offset: int
    length: int


class ParquetFragment(Fragment):
    """A Parquet file, or a span of its rows."""

    as_what = " as Parquet"

    def __init__(self, location: Location) -> None:
        super().__init__(location)
        self._int96_unit = "us"
        with self._open() as file:
            footer = file.metadata
            self.schema = file.schema_arrow
            int96_names = [column.path for column in file.schema if column.physical_type == "INT96"]
            self.logical_types = [str(column.logical_type) for column in file.schema]
        # Some writers leave the file's row count at zero, so the row groups are counted.
        self._heights = [footer.row_group(i).num_rows for i in range(footer.num_row_groups)]
        self.rows = sum(self._heights)
        self._span = _Span(0, self.rows)
        # Spark has no nanoseconds, so its files need not be searched for any.
        is_from_spark = any(b"spark" in key for key in footer.metadata or {})
        if int96_names and not is_from_spark and self._has_nanoseconds(int96_names):
            self._int96_unit = "ns"
            with self._open() as file:
                self.schema = file.schema_arrow

    def batches(self, names: Sequence[str], rows: int) -> Iterator[Any]:
        to_skip = self._span.offset
        to_read = self._span.length
        with self._open() as file:
            # One group at a time, since groups may have different dictionaries.
            for group, height in enumerate(self._heights):
                if to_skip >= height or to_read <= 0:
                    to_skip -= height
                    continue
                for batch in file.iter_batches(rows, [group], list(names)):
                    if to_skip < len(batch):
                        taken = batch.slice(to_skip, to_read)
                        yield taken
                        to_read -= len(taken)
                    to_skip = max(to_skip - len(batch), 0)
                    if to_read <= 0:
                        return

    def pieces(self, rows: int) -> Iterator["ParquetFragment"]:
        """Cut the file into spans of at most `rows` rows, between row groups where possible."""
        spans: list[_Span] = []
        offset = 0
        for height in self._heights:
            if spans and spans[-1].length + height <= rows:
                spans[-1] = _Span(spans[-1].offset, spans[-1].length + height)
            else:
                for start in range(0, height, rows):
                    spans.append(_Span(offset + start, min(rows, height - start)))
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
        """Tell whether these INT96 times would lose digits as microseconds.

        Microseconds are preferred, since they reach any year.
        """
        flat = [name for name in names if name in self.schema.names]
        with self._open("us") as coarse_file, self._open("ns") as fine_file:
            coarse_batches = coarse_file.iter_batches(columns=flat)
            fine_batches = fine_file.iter_batches(columns=flat)
            for coarse, fine in zip(coarse_batches, fine_batches, strict=True):
                for micro, nano in zip(coarse.columns, fine.columns, strict=True):
                    # Times past 2262 wrap around, and both of these wrap alike.
                    widened = pc.multiply(micro.view("int64"), 1000)
                    if pc.any(pc.not_equal(widened, nano.view("int64"))).as_py():
                        return True
        return False


class IpcFragment(Fragment):
    """An Arrow IPC file, in either the file or the stream format."""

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
    """A fragment of a pyarrow Dataset, whose schema includes its partitions."""

    def __init__(self, location: Location, fragment: ds.Fragment, schema: pa.Schema) -> None:
        super().__init__(location)
        self._fragment = fragment
        self.schema = schema

    def batches(self, names: Sequence[str], rows: int) -> Iterator[Any]:
        with self.failing():
            yield from self._fragment.to_batches(
                schema=self.schema, columns=list(names), batch_size=rows, batch_readahead=1
            )


class InMemoryFragment(Fragment):
    """A file that is held whole, since its types are known only once all of it has been read."""

    def __init__(self, location: Location, table: pa.Table) -> None:
        super().__init__(location)
        self._table = table
        self.schema = table.schema
        self.rows = table.num_rows

    def batches(self, names: Sequence[str], rows: int) -> Iterator[Any]:
        yield self._table

    @property
    def is_held(self) -> bool:
        return True


class JsonLinesFragment(InMemoryFragment):
    """A JSON Lines file, whose lines can be copied to an output unchanged."""

    def lines(self) -> Iterator[bytes]:
        """Yield each row as it was written."""
        for line in _json_content(self.location).split(b"\n"):
            if line := line.strip():
                if not (line.startswith(b"{") and line.endswith(b"}")):
                    raise FrametreeError(f"{self.location} has a line that is not a JSON object.")
                yield line


def _json_content(location: Location) -> bytes:
    with location.failing(as_what=" as JSON"), open_stream(location) as stream:
        return bytes(stream.read().removeprefix(codecs.BOM_UTF8))


def open_fragment(file: File) -> Fragment:
    """Open a file of any format whose columns have types, which is all but text and Excel."""
    location = file.location
    if file.format == "parquet":
        return ParquetFragment(location)
    if file.format == "ipc":
        return IpcFragment(location)
    if file.format == "orc":
        with location.failing(as_what=" as ORC"):
            dataset = ds.dataset(location.path, format="orc", filesystem=location.filesystem)
        return DatasetFragment(location, next(dataset.get_fragments()), dataset.schema)
    if file.format == "jsonl":
        return JsonLinesFragment(location, _read_json(location, has_lines=True))
    if file.format == "json":
        return InMemoryFragment(location, _read_json(location, has_lines=False))
    raise FrametreeError(
        f"{location} is of a type that frametree does not read. It reads Parquet, Arrow IPC, ORC, "
        "CSV, TSV, JSON, .xlsx and .xls. Read it with another library, and pass the frame."
    )


def _read_json(location: Location, has_lines: bool) -> pa.Table:
    """Read JSON Lines, or an array of objects. NaN becomes null, and Infinity is kept."""
    read = pl.read_ndjson if has_lines else pl.read_json
    content = _json_content(location)
    content = _NOT_FINITE.sub(lambda match: match[1] + _STAND_INS[match[2]], content)
    with location.failing(as_what=" as JSON Lines" if has_lines else " as JSON"):
        frame = read(content, infer_schema_length=None)
        dtypes = {name: _for_arrow(dtype) for name, dtype in frame.schema.items()}
        frame = frame.cast(pl.Schema(dtypes))
    infinite = {sign * sys.float_info.max: sign * float("inf") for sign in (1, -1)}
    frame = frame.with_columns(pl.col(pl.Float64).replace(infinite))
    return frame.to_arrow(compat_level=pl.CompatLevel.oldest())


def _for_arrow(dtype: Any) -> Any:
    """Replace 128-bit integers, which Arrow lacks, with decimals, which hold them exactly."""
    if isinstance(dtype, pl.List):
        return pl.List(_for_arrow(dtype.inner))
    if isinstance(dtype, pl.Struct):
        return pl.Struct({field.name: _for_arrow(field.dtype) for field in dtype.fields})
    return pl.Decimal(38, 0) if dtype in (pl.Int128, pl.UInt128) else dtype
