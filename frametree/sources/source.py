"""What every kind of input is reduced to."""

import contextlib
import functools
import itertools
import pickle
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, Protocol

import polars as pl
import pyarrow as pa

from frametree.runtime.errors import FrametreeError, unknown
from frametree.text.parsing import Parser
from frametree.text.spelling import Spelling
from frametree.text.survey import Survey

Flavour = Literal["pandas", "polars", "arrow", "lazy"]
DeferredFrame = Callable[[], pl.DataFrame]
_COLUMN_GROUPS = 6
_SPOOL_BYTES = 32 * 10**6
ROWS_AT_ONCE = 250_000
UNNAMED_INDEX = r"__index_level_\d+__"
ROW_LABELS = "row labels"  # why an index is not a feature
NO_SUCH_TYPE = "polars has no type for"


class Omission(NamedTuple):
    """Part of a file that was not read as data."""

    what: str
    remedy: str = ""  # the option of `read_text` that reverses it


class Origin(NamedTuple):
    """How `read_text` typed a column, which its frame no longer shows."""

    spelling: Spelling
    is_guessed: bool  # its values read as well with the other decimal mark, or order of days
    text: pl.Series | None  # as written, if a tree may have taken it for another kind


class Files(Protocol):
    """Rows as files store them, and the step that reads them for a tree."""

    schema: pa.Schema

    def stored(self, names: Sequence[str], rows: int) -> Iterator[pa.Table]: ...

    def typed(self, stored: pa.Table, names: Sequence[str]) -> pl.DataFrame: ...

    def hold(self, limit: float) -> None: ...

    def where_else(self, name: str) -> str: ...


def _leave_out(names: list[str]) -> str:
    return "Give the values one plain type, or leave the column out."


@dataclass(frozen=True)
class Source:
    flavour: Flavour
    frame: pl.DataFrame | pl.LazyFrame
    # Categoricals hold text in polars. These are the types that their labels had before.
    label_dtypes: dict[str, pl.DataType] = field(default_factory=dict)
    # Columns that could not be converted, with the reason. Only using one is an error.
    unreadable: dict[str, str] = field(default_factory=dict)
    # Columns of a file that hold a pandas index, and are features only when named.
    index_columns: tuple[str, ...] = ()
    pandas_index: Any = None
    # A stream that can be read once. `frame` then has its columns and no rows.
    stream: Iterator[pl.DataFrame] | None = None
    # For files: cuts these columns into reads of about so many rows, to be run anywhere.
    pieces: Callable[[Sequence[str], int], list[DeferredFrame]] | None = None
    offsets: dict[str, str] = field(default_factory=dict)  # fixed zones, which `frame` holds as UTC
    files: Files | None = None  # `frame` then has their columns and no rows
    rows: int | None = None  # in the files, if that is known
    remedy: Callable[[list[str]], str] = _leave_out  # for these unreadable columns
    omissions: tuple[Omission, ...] = ()
    # What has been seen of the text columns, and how those with numbers or times are then read.
    surveys: dict[str, Survey] = field(default_factory=dict)
    parsers: dict[str, Parser] = field(default_factory=dict)
    origins: dict[str, Origin] = field(default_factory=dict)
    is_from_text_file: bool = False
    codes: dict[str, int] = field(default_factory=dict)  # see `Feature.code_length`
    aliases: dict[str, str] = field(default_factory=dict)  # a tree's name, and the table's own
    repeat: Callable[[pl.DataFrame], pl.DataFrame] | None = None  # rows that stand for many
    declared_levels: dict[str, pl.Series] = field(default_factory=dict)  # of pandas categoricals

    def is_index(self, name: str) -> bool:
        """Tell whether a column holds row labels.

        polars and DuckDB show an unnamed pandas index under the name that Arrow gave it. In a text
        file, pandas and R write their labels in an unnamed first column.
        """
        if name in ("", "column0", "column00"):  # DuckDB gives the last two, and with no header all
            first, *others = self.stored_schema
            return name == first and not any(other in ("column1", "column01") for other in others)
        is_unnamed = re.fullmatch(rf"{UNNAMED_INDEX}|Unnamed: 0(\.\d+)?", name)
        return name in self.index_columns or bool(is_unnamed)

    def has_foreign_type(self, name: str) -> bool:
        return self.unreadable.get(name, "").startswith(NO_SUCH_TYPE)

    @functools.cached_property
    def stored_schema(self) -> pl.Schema:
        with reading():
            return self.frame.collect_schema()

    def schema(self) -> pl.Schema:
        """Of the frames that `prepared` gives."""
        if not (self.parsers or self.aliases):
            return self.stored_schema
        aliased = {name: self.stored_schema[own] for name, own in self.aliases.items()}
        parsed = {name: parser.dtype for name, parser in self.parsers.items()}
        return pl.Schema({**self.stored_schema, **aliased, **parsed})

    def stored_names(self, names: Iterable[str]) -> list[str]:
        return list(dict.fromkeys(self.aliases.get(name, name) for name in names))

    def prepared(self, stored: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
        """With these columns under the tree's names, and their text parsed."""
        return _prepared(self.aliases, self.parsers, self.repeat, names, stored)

    def deferred(self, names: Sequence[str], rows: int) -> list[DeferredFrame]:
        """`pieces`, prepared wherever they are run."""
        assert self.pieces is not None
        prepare = functools.partial(_prepared, self.aliases, self.parsers, self.repeat, names)
        pieces = self.pieces(self.stored_names(names), rows)
        return [functools.partial(_then, piece, prepare) for piece in pieces]

    def require(self, names: Iterable[str]) -> None:
        schema, names = self.schema(), list(dict.fromkeys(names))
        for name in names:
            if name not in schema:
                hint = self.files.where_else(name) if self.files else ""
                raise FrametreeError(f"{unknown('column', name, schema)} {hint}".rstrip())
        if bad := [name for name in names if name in self.unreadable]:
            reasons = (f"Column {name!r} cannot be read: {self.unreadable[name]}." for name in bad)
            raise FrametreeError(" ".join([*reasons, self.remedy(bad)]))

    @property
    def is_held(self) -> bool:
        return isinstance(self.frame, pl.DataFrame) and self.stream is None and not self.files

    def head(self, names: Sequence[str], rows: int) -> Iterator[pl.DataFrame]:
        """At most one frame, of the first rows."""
        if self.pieces and not self.files:  # a query in batches would read far ahead
            stored = collect_slice(select(self.frame.lazy(), self.stored_names(names)), 0, rows)
            return iter([self.prepared(stored, names)])
        first: list[pl.DataFrame] = []
        for frame in self._frames(names, rows):
            first.append(frame)
            if sum(map(len, first)) >= rows:
                break
        return iter([pl.concat(first).head(rows)] if first else [])

    def previewed(
        self, names: Sequence[str], needed: Sequence[str], look: Callable[[pl.DataFrame], bool]
    ) -> "Source":
        """Show `look` the rows until it gives False. The source comes back unread.

        One that must be run only once is kept as it is read, with the columns that are `needed`.
        """
        if self.files or self.pieces or self.is_held:
            all(map(look, self.batches(names, ROWS_AT_ONCE)))
            return self
        raw = replace(self, parsers={}, aliases={})
        frames = raw.batches(self.stored_names(needed), ROWS_AT_ONCE // 10)
        spool = tempfile.SpooledTemporaryFile(_SPOOL_BYTES)  # noqa: SIM115
        for frame in frames:
            pickle.dump(frame, spool)
            if not look(self.prepared(frame, names)):
                break
        empty = pl.DataFrame(schema=self.stored_schema)
        return replace(self, frame=empty, stream=itertools.chain(_replayed(spool), frames))

    def known_rows(self) -> int | None:
        """The row count, if that needs no pass over the data."""
        if self.files or self.repeat:
            return self.rows
        if self.pieces:
            with reading():
                return int(self.frame.lazy().select(pl.len()).collect().item())
        return self.frame.height if isinstance(self.frame, pl.DataFrame) and self.is_held else None

    def collect(self, names: Sequence[str]) -> pl.DataFrame:
        """A frame with at least these columns, and with its height even if there are none."""
        self.require(names)
        with reading():
            if self.stream is not None or self.files:
                names = list(dict.fromkeys(names)) or self.schema().names()[:1]
                empty = select(pl.LazyFrame(schema=self.schema()), names).collect()
                empty = self.repeat(empty) if self.repeat else empty
                return pl.concat([empty, *self._frames(names, ROWS_AT_ONCE)])
            if isinstance(self.frame, pl.DataFrame):
                return self.prepared(self.frame, names)
            stored = self.stored_names(names) or self.schema().names()[:1]
            return self.prepared(select(self.frame, stored).collect(), names)

    def batches(self, names: Sequence[str], rows: int) -> Iterator[pl.DataFrame]:
        """One pass over the source, in frames of at most `rows` rows."""
        return _regroup(self._frames(names, rows), rows)

    def _frames(self, names: Sequence[str], rows: int) -> Iterator[pl.DataFrame]:
        asked = set(names)
        names = [name for name in self.schema() if name in asked]
        stored = self.stored_names(names)
        with reading():
            if files := self.files:
                frames: Iterable[pl.DataFrame] = (
                    files.typed(batch, stored) for batch in files.stored(stored, rows)
                )
            elif self.stream is not None:
                frames = self.stream
            elif isinstance(self.frame, pl.DataFrame):
                frames = [self.frame]
            else:
                frames = select(self.frame, stored).collect_batches(chunk_size=rows)
            for frame in frames:
                for some in frame.iter_slices(rows):
                    some = self.prepared(some, names)
                    some = pl.DataFrame({name: some.get_column(name) for name in names})
                    yield from some.iter_slices(rows)  # again, since rows may be repeated


def _prepared(
    aliases: dict[str, str],
    parsers: dict[str, Parser],
    repeat: Callable[[pl.DataFrame], pl.DataFrame] | None,
    names: Sequence[str],
    frame: pl.DataFrame,
) -> pl.DataFrame:
    changed = {}
    for name in filter(lambda name: name in aliases or name in parsers, names):
        values = frame.get_column(aliases.get(name, name)).alias(name)
        changed[name] = parsers[name](values) if name in parsers else values
    frame = pl.DataFrame(frame.to_dict() | changed) if changed else frame
    return repeat(frame) if repeat else frame


def _replayed(spool: "tempfile.SpooledTemporaryFile[bytes]") -> Iterator[pl.DataFrame]:
    with spool:
        end = spool.tell()
        spool.seek(0)
        while spool.tell() < end:
            yield pickle.load(spool)


def _then(piece: DeferredFrame, prepare: Callable[[pl.DataFrame], pl.DataFrame]) -> pl.DataFrame:
    return prepare(piece())


def select(frame: pl.LazyFrame, names: Sequence[str]) -> pl.LazyFrame:
    """In the frame's own order, which a scan can give without another stage and its buffers."""
    wanted = set(names)
    return frame.select(pl.selectors.by_name(*(n for n in frame.collect_schema() if n in wanted)))


def collect_slice(frame: pl.LazyFrame, start: int, rows: int) -> pl.DataFrame:
    """A few columns at a time: from a cold disk, polars fetches their whole row group."""
    names, part = frame.collect_schema().names(), frame.slice(start, rows)
    step = -(-len(names) // _COLUMN_GROUPS)
    groups = (select(part, names[i : i + step]).collect() for i in range(0, len(names), step))
    with reading():
        return functools.reduce(pl.DataFrame.hstack, groups)


def _regroup(frames: Iterator[pl.DataFrame], rows: int) -> Iterator[pl.DataFrame]:
    waiting: list[pl.DataFrame] = []
    height = 0
    for frame in frames:
        if waiting and height + frame.height > rows:
            yield pl.concat(waiting)
            waiting, height = [], 0
        waiting.append(frame)
        height += frame.height
    if waiting:
        yield pl.concat(waiting)


@contextlib.contextmanager
def reading(what: str = "the data") -> Iterator[None]:
    try:
        yield
    except (
        pl.exceptions.PolarsError,
        pl.exceptions.PanicException,
        pa.ArrowException,
        OSError,
    ) as error:
        cause = str(error).strip().partition("\n")[0]
        raise FrametreeError(f"Cannot read {what}: {cause}") from error


def check_unique(names: Iterable[str]) -> None:
    seen = set()
    for name in names:
        if name in seen:
            raise FrametreeError(f"There are duplicate columns named {name!r}. Rename or drop one.")
        seen.add(name)
