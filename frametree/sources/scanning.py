"""Scan files as a LazyFrame with columns added, safe from a sink onto one of those files."""

import contextlib
import os
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import polars as pl
import pyarrow as pa
from polars.io.plugins import register_io_source

from frametree.runtime.errors import FrametreeError
from frametree.sources.file_table import FileTable
from frametree.sources.fragments import Fragment
from frametree.sources.locations import OneFile
from frametree.sources.schemas import empty_table
from frametree.sources.source import ROWS_AT_ONCE, Source

MOST_HELD_BYTES = 64 * 10**6  # files up to this size in all are cheap to keep in memory


class _Stamp(NamedTuple):
    """What shows that a file has changed."""

    size: int
    modified_ns: int


def scan_adding(
    source: Source,
    inputs: list[str],
    compute: Callable[[pl.DataFrame], pl.DataFrame],
    added: pl.Schema,
    keep: bool,
) -> pl.LazyFrame:
    """Scan the files with the columns that `compute` makes of `inputs`, whose schema is `added`.

    With `keep`, the files' columns pass through too. Only those that a query asks for are read,
    so an unreadable one stops nothing else.
    """
    files = source.files
    assert isinstance(files, FileTable)
    kept = files.schema.names if keep else []
    converted = files.converted(empty_table(files.schema), kept, as_stored=True)
    schema = pl.DataFrame(converted.columns).schema
    on_disk = _hold_if_small(files)
    unread = {fragment.location.path for fragment in files.fragments if not fragment.is_held}
    stamps = {path: _stamp(path) for path in on_disk if path in unread}

    def scan(
        selected: list[str] | None, predicate: pl.Expr | None, most: int | None, _: int | None
    ) -> Iterator[pl.DataFrame]:
        """Yield the `selected` columns of the first `most` rows, as polars asks of a source."""
        selected = selected or [*kept, *added]
        passing = [name for name in selected if name not in added]
        n_read = 0
        with _unchanged(stamps):
            for stored in files.stored(list(dict.fromkeys(passing + inputs)), ROWS_AT_ONCE):
                if most is not None:
                    stored = stored[: most - n_read]
                answers = compute(files.typed(stored, inputs))
                both = files.typed(stored, passing, as_stored=True).to_dict() | answers.to_dict()
                rows = pl.DataFrame({name: both[name] for name in selected})
                yield rows if predicate is None else rows.filter(predicate)
                n_read += stored.num_rows
                if n_read == most:
                    return

    query = register_io_source(scan, schema={**schema, **added})
    return _guarded_from_sinks(query, on_disk) if on_disk else query


def _hold_if_small(files: FileTable) -> list[str]:
    """Read small local files now, so that no sink can harm them. Return the paths of the others."""
    local = [fragment for fragment in files.fragments if _is_local(fragment)]
    paths = [fragment.location.path for fragment in local]
    # The files of a pyarrow Dataset are opened by pyarrow itself.
    is_ours = all(fragment.location.filesystem for fragment in local)
    if not is_ours or sum(map(os.path.getsize, paths)) > MOST_HELD_BYTES:
        return paths
    for fragment, path in zip(local, paths, strict=True):
        with fragment.failing():
            held = OneFile(pa.py_buffer(Path(path).read_bytes()))
        fragment.location = replace(fragment.location, filesystem=held)
    return []


def _is_local(fragment: Fragment) -> bool:
    return not fragment.location.store and os.path.isfile(fragment.location.path)


def _guarded_from_sinks(query: pl.LazyFrame, paths: list[str]) -> pl.LazyFrame:
    """Add a scan of no rows from these files, which makes polars refuse them as a sink.

    polars cannot see what our own scan reads, and would drop one with `head(0)` from the plan.
    """
    names = sorted({*paths, *map(os.path.realpath, paths)})
    schema = query.collect_schema()
    named = pl.scan_parquet(names, schema=schema, n_rows=0, glob=False, hive_partitioning=False)
    return pl.concat([query, named])


def _stamp(path: str) -> _Stamp | None:
    """Return a file's size and the time of its last change, or None if it is gone."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return _Stamp(status.st_size, status.st_mtime_ns)


@contextlib.contextmanager
def _unchanged(stamps: dict[str, _Stamp | None]) -> Iterator[None]:
    """Fail if a file has changed, as it does under a sink that reaches it by another name."""

    def check() -> None:
        for path, stamp in stamps.items():
            if _stamp(path) != stamp:
                raise FrametreeError(
                    f"{path} changed after the query was made, so the result is not complete. "
                    "Write a result to a new file, and never to a link to its input."
                )

    check()
    try:
        yield
    finally:  # a file that is cut short may also fail to parse, and this names the cause
        check()
