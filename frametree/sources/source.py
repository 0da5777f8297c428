"""`Source`, to which every input is reduced, and the passes over its rows."""

import contextlib
import functools
import itertools
import math
import pickle
import re
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, Protocol

import polars as pl
import pyarrow as pa

from frametree.runtime.errors import FrametreeError, unknown
from frametree.runtime.workers import Workers
from frametree.text.parsing import Parser
from frametree.text.spelling import Spelling
from frametree.text.survey import Survey

Flavour = Literal["pandas", "polars", "arrow", "lazy"]
DeferredFrame = Callable[[], pl.DataFrame]
_COLUMN_GROUPS = 6  # a slice of a scan is read in this many steps, to bound its memory
_THREADED_ROWS = 20_000  # from which columns of text are parsed side by side
_SPOOL_BYTES = 32 * 10**6  # of spooled rows stay in memory, and more go to disk
ROWS_AT_ONCE = 250_000
UNNAMED_INDEX = r"__index_level_\d+__"
ROW_LABELS = "row labels"  # why an index is not a feature
NO_SUCH_TYPE = "polars has no type for"


class Omission(NamedTuple):
    """Rows, lines or sheets of a file that were not read as data."""

    what: str
    remedy: str = ""  # the option of `read_text` that reverses it


class Origin(NamedTuple):
    """How `read_text` typed a column, which its frame no longer shows."""

    spelling: Spelling
    is_guessed: bool  # its values read as well with the other decimal mark, or order of days
    text: pl.Series | None  # as written, if a tree may have taken it for another kind


class Files(Protocol):
    """Rows as files store them, and the step that converts them. `FileTable` implements it."""

    schema: pa.Schema

    def stored(self, names: Sequence[str], rows: int) -> Iterator[pa.Table]: ...

    def typed(self, stored: pa.Table, names: Sequence[str]) -> pl.DataFrame: ...

    def hold(self, limit: float) -> None: ...

    def where_else(self, name: str) -> str: ...


def _leave_out(names: list[str]) -> str:
    """Return the default advice for unreadable columns."""
    return "Give the values one plain type, or leave the column out."


@dataclass(frozen=True)
class Source:
    """Any input, not yet read: its columns, the means to read its rows, and how to parse them.

    The rows lie in `files` or `stream` if either is set, and otherwise in `frame`. "Stored" names
    and values are the input's, and `prepared` turns them into those that a tree sees.
    """

    flavour: Flavour  # the type of frame in which answers are given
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
    remedy: Callable[[list[str]], str] = _leave_out  # gives the advice for unreadable columns
    omissions: tuple[Omission, ...] = ()
    # What has been seen of the text columns, and how those with numbers or times are then read.
    surveys: dict[str, Survey] = field(default_factory=dict)
    parsers: dict[str, Parser] = field(default_factory=dict)
    origins: dict[str, Origin] = field(default_factory=dict)
    is_from_text_file: bool = False
    codes: dict[str, int] = field(default_factory=dict)  # see `Feature.code_length`
    aliases: dict[str, str] = field(default_factory=dict)  # from a tree's name to the stored one
    # Repeats the rows that stand for many, when a column counts them.
    repeat: Callable[[pl.DataFrame], pl.DataFrame] | None = None
    declared_levels: dict[str, pl.Series] = field(default_factory=dict)  # of pandas categoricals

    def is_index(self, name: str) -> bool:
        """Tell whether a column holds row labels.

        polars and DuckDB show an unnamed pandas index under the name that Arrow gave it. In a text
        file, pandas and R write their labels in an unnamed first column.
        """
        # DuckDB calls an unnamed first column column0. A column1 shows that there was no header.
        if name in ("", "column0", "column00"):
            first, *others = self.stored_schema
            return name == first and not any(other in ("column1", "column01") for other in others)
        is_unnamed = re.fullmatch(rf"{UNNAMED_INDEX}|Unnamed: 0(\.\d+)?", name)
        return name in self.index_columns or bool(is_unnamed)

    def has_foreign_type(self, name: str) -> bool:
        """Tell whether a column is unreadable because polars has no such type."""
        return self.unreadable.get(name, "").startswith(NO_SUCH_TYPE)

    @functools.cached_property
    def stored_schema(self) -> pl.Schema:
        with reading():
            return self.frame.collect_schema()

    def schema(self) -> pl.Schema:
        """Return the schema of the frames that `prepared` gives."""
        if not (self.parsers or self.aliases):
            return self.stored_schema
        aliased = {name: self.stored_schema[stored] for name, stored in self.aliases.items()}
        parsed = {name: parser.dtype for name, parser in self.parsers.items()}
        return pl.Schema({**self.stored_schema, **aliased, **parsed})

    def stored_names(self, names: Iterable[str]) -> list[str]:
        """Return the input's names for these columns, each once."""
        return list(dict.fromkeys(self.aliases.get(name, name) for name in names))

    def prepared(self, stored: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
        """Give these columns the tree's names, parse their text, and repeat any counted rows."""
        return _prepared(self.aliases, self.parsers, self.repeat, names, stored)

    def deferred(self, names: Sequence[str], rows: int) -> list[DeferredFrame]:
        """Return the reads that `pieces` gives, each of which also prepares its rows."""
        assert self.pieces is not None
        prepare = functools.partial(_prepared, self.aliases, self.parsers, self.repeat, names)
        pieces = self.pieces(self.stored_names(names), rows)
        return [functools.partial(_read_and_prepare, piece, prepare) for piece in pieces]

    def require(self, names: Iterable[str]) -> None:
        """Raise unless each of these columns exists and can be read."""
        schema = self.schema()
        names = list(dict.fromkeys(names))
        for name in names:
            if name not in schema:
                hint = self.files.where_else(name) if self.files else ""
                raise FrametreeError(f"{unknown('column', name, schema)} {hint}".rstrip())
        if bad := [name for name in names if name in self.unreadable]:
            reasons = (f"Column {name!r} cannot be read: {self.unreadable[name]}." for name in bad)
            raise FrametreeError(" ".join([*reasons, self.remedy(bad)]))

    @property
    def is_held(self) -> bool:
        """Whether all the rows are in `frame`, in memory."""
        return isinstance(self.frame, pl.DataFrame) and self.stream is None and not self.files

    def head(self, names: Sequence[str], rows: int) -> Iterator[pl.DataFrame]:
        """Return an iterator over at most one frame, which has the first `rows` rows."""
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
        """Pass batches of these columns to `look` until it returns False, and use up no rows.

        Return the source to use from then on. A stream or a query must be run only once, so the
        `needed` columns of its batches are spooled, to be replayed.
        """
        if self.files or self.pieces or self.is_held:
            for frame in self.batches(names, ROWS_AT_ONCE):
                if not look(frame):
                    break
            return self
        raw = replace(self, parsers={}, aliases={})
        frames = raw.batches(self.stored_names(needed), ROWS_AT_ONCE // 10)
        spool = Spool()
        for frame in frames:
            spool.add(frame)
            if not look(self.prepared(frame, names)):
                break
        empty = pl.DataFrame(schema=self.stored_schema)
        return replace(self, frame=empty, stream=itertools.chain(spool.replay(), frames))

    def known_rows(self) -> int | None:
        """Return the row count, if that needs no pass over the data."""
        if self.files or self.repeat:
            return self.rows
        if self.pieces:
            with reading():
                return int(self.frame.lazy().select(pl.len()).collect().item())
        return self.frame.height if isinstance(self.frame, pl.DataFrame) and self.is_held else None

    def collect(self, names: Sequence[str]) -> pl.DataFrame:
        """Read a frame that has at least these columns, and its height even if none is named."""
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
        """Make one pass over the source, in frames of at most `rows` rows."""
        return _regroup(self._frames(names, rows), rows)

    def _frames(self, names: Sequence[str], rows: int) -> Iterator[pl.DataFrame]:
        """Yield these columns, prepared and in the source's order, in frames that may be small."""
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
                for chunk in frame.iter_slices(rows):
                    selected = self.prepared(chunk, names)
                    if selected.columns != names:
                        selected = pl.DataFrame({name: selected.get_column(name) for name in names})
                    yield from selected.iter_slices(rows)  # again, since rows may be repeated


def _prepared(
    aliases: dict[str, str],
    parsers: dict[str, Parser],
    repeat: Callable[[pl.DataFrame], pl.DataFrame] | None,
    names: Sequence[str],
    frame: pl.DataFrame,
) -> pl.DataFrame:
    """Do the work of `Source.prepared`, in a form that is sent to a worker without the source."""

    def prepare(name: str) -> pl.Series:
        values = (
            frame.get_column(aliases[name]).alias(name)
            if name in aliases
            else frame.get_column(name)
        )
        return parsers[name](values) if name in parsers else values

    changing = [name for name in names if name in aliases or name in parsers]
    is_long = frame.height >= _THREADED_ROWS and len(changing) > 1
    with Workers(None if is_long else 1) as workers:
        changed = dict(zip(changing, workers.map(prepare, changing), strict=True))
    frame = pl.DataFrame(frame.to_dict() | changed) if changed else frame
    return repeat(frame) if repeat else frame


class Spool:
    """Frames that are kept to be read once more. It is closed then, or when it is dropped."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_SPOOL_BYTES)  # noqa: SIM115
        self._close = weakref.finalize(self, self._file.close)

    def add(self, frame: pl.DataFrame) -> None:
        pickle.dump(frame, self._file)

    def replay(self) -> Iterator[pl.DataFrame]:
        end = self._file.tell()
        self._file.seek(0)
        while self._file.tell() < end:
            yield pickle.load(self._file)
        self._close()


def _read_and_prepare(
    piece: DeferredFrame, prepare: Callable[[pl.DataFrame], pl.DataFrame]
) -> pl.DataFrame:
    return prepare(piece())


def select(frame: pl.LazyFrame, names: Sequence[str]) -> pl.LazyFrame:
    """Select columns in the frame's order, which a scan can give with no more buffers."""
    wanted = set(names)
    in_order = [name for name in frame.collect_schema() if name in wanted]
    return frame.select(pl.selectors.by_name(*in_order))


def collect_slice(frame: pl.LazyFrame, start: int, rows: int) -> pl.DataFrame:
    """Collect a slice of a scan, a few columns at a time.

    That saves memory, since from a cold disk polars fetches the columns' whole row group.
    """
    names = frame.collect_schema().names()
    sliced = frame.slice(start, rows)
    step = math.ceil(len(names) / _COLUMN_GROUPS)
    groups = (select(sliced, names[i : i + step]).collect() for i in range(0, len(names), step))
    with reading():
        return functools.reduce(pl.DataFrame.hstack, groups)


def _regroup(frames: Iterator[pl.DataFrame], rows: int) -> Iterator[pl.DataFrame]:
    """Join consecutive frames into frames of at most `rows` rows."""
    waiting: list[pl.DataFrame] = []
    height = 0
    for frame in frames:
        if waiting and height + frame.height > rows:
            yield pl.concat(waiting)
            waiting = []
            height = 0
        waiting.append(frame)
        height += frame.height
    if waiting:
        yield pl.concat(waiting)


@contextlib.contextmanager
def reading(what: str = "the data") -> Iterator[None]:
    """Turn an error of polars, pyarrow or the system into a `FrametreeError`."""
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
    """Raise if two columns have the same name."""
    earlier = set()
    for name in names:
        if name in earlier:
            raise FrametreeError(f"There are duplicate columns named {name!r}. Rename or drop one.")
        earlier.add(name)
