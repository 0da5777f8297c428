"""The files that a path, a glob or a folder stands for, with their formats and partitions."""

import fnmatch
import glob
import itertools
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import Any, NamedTuple
from urllib.parse import unquote

from pyarrow.fs import FileSelector, FileType

from frametree.runtime.errors import FrametreeError, listing
from frametree.sources.locations import Location

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
_SUFFIXES = {
    "parquet": ".parquet .parq .pq",
    "ipc": ".arrow .arrows .feather .ipc",
    "orc": ".orc",
    "text": ".csv .tsv .tab .txt",
    "jsonl": ".jsonl .ndjson",
    "excel": ".xlsx .xlsm .xls",
    "unsupported": ".avro .xz .zip",
}
_FORMATS = {suffix: name for name, suffixes in _SUFFIXES.items() for suffix in suffixes.split()}
_STARTS = {"parquet": b"PAR1", "ipc": rb"ARROW1|\xff{4}", "jsonl": rb"\s*{", "json": rb"\s*\[\s*{"}
_NOTE = re.compile(
    r"(?i)(readme|licen[cs]e|changelog|citation)(\.txt)?"
    r"|(meta(data)?|manifest|schema|datapackage|dataset_info)\.json"
    r"|.*\.(md|rst|pdf|docx?|pptx?|rtf|html?|png|jpe?g|gif|svg|webp|py|r|ipynb|sql|sh"
    r"|ya?ml|toml|ini|cfg|xml|names|log|bak|tmp|crc|md5|sha\d*)"
)
_TABLES = {
    "_delta_log": "a Delta table. Give that path by itself, with no pattern",
    "metadata/*.metadata.json": "an Iceberg table. Pass pl.scan_iceberg(...), a LazyFrame",
    ".hoodie": "a Hudi table. Read it with the hudi package, and pass "
    "pl.from_arrow(table.read_snapshot()).lazy(), a LazyFrame",
} | dict.fromkeys(
    ("_spark_metadata", "_committed_*", "_started_*"),
    "a Spark table with a log of commits. Pass the list of paths from its inputFiles() in Spark",
)
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class File(NamedTuple):
    location: Location
    format: str
    partitions: dict[str, str | None]
    above: dict[str, str | None]  # the partitions that the given path itself names


def compression_of(name: str) -> str | None:
    return COMPRESSIONS.get(PurePosixPath(name.lower()).suffix)


def format_suffix(name: str) -> str:
    path = PurePosixPath(name.lower())
    return (path.with_suffix("") if compression_of(name) else path).suffix


def format_of(name: str) -> str | None:
    return _FORMATS.get(format_suffix(name))


def open_stream(file: Location) -> Any:
    return file.filesystem.open_input_stream(file.path, compression_of(file.name))


def file_type_at(location: Location, name: str = "") -> Any:
    with location.failing():
        return location.filesystem.get_file_info(location.path + (name and f"/{name}")).type


def find_files(roots: Sequence[Location]) -> list[File]:
    """In name order under each root. A name that exists is never a pattern."""
    files = [file for root in roots for file in _files_under(root)]
    if len(formats := {file.format: file.location.name for file in files}) > 1:
        raise FrametreeError(
            f"{roots[0]} mixes {' and '.join(sorted(formats))} files: "
            f"{listing(list(formats.values()))}. Choose with a pattern, such as *.parquet."
        )
    seen: dict[str, Location] = {}
    for location, *_ in files:
        real = str(location) if location.store else os.path.realpath(location.path)
        if seen.setdefault(real, location) is not location:
            raise FrametreeError(f"{seen[real]} is also {location}, so its rows would count twice.")
    return files


def _files_under(root: Location) -> list[File]:
    kind, parts = file_type_at(root), root.path.split("/")
    if kind == FileType.File:
        return [_file(root, root.path.rpartition("/")[0])]
    fixed = len(parts)
    while kind != FileType.Directory and glob.has_magic("/".join(parts[:fixed])):
        fixed -= 1
        kind = file_type_at(root.at("/".join(parts[:fixed]) or "/"))
    base, found = root.at("/".join(parts[:fixed])), []
    if kind == FileType.Directory:
        _refuse_inside_a_table(base)
        found = sorted(set(_walk(base, parts[fixed:] or ["**"])), key=lambda path: path.split("/"))
    if not found:
        raise FrametreeError(f"No file found at {root}. Check the path.")
    found = [p for p in found if not _NOTE.fullmatch(p.rpartition("/")[2])] or found
    files = [_file(root.at(p), base.path) for p in found]
    if any(format_of(p) not in (None, "jsonl") for p in found):
        files = [file for file in files if not _is_one_json_object(file)]
    return [file for file in files if not _is_empty_text(file)] or files


def _file(location: Location, base: str) -> File:
    below = location.path[len(base) :].split("/")[:-1]
    above = [*itertools.takewhile(lambda folder: "=" in folder, base.split("/")[::-1])][::-1]
    kind = format_of(location.name) or _format_by_content(location)
    return File(location, kind, _partitions(below), _partitions(above))


def _is_one_json_object(file: File) -> bool:
    """Beside data of another format, that describes the data and holds no rows."""
    if file.format != "jsonl" or not file.location.name.lower().endswith(".json"):
        return False
    with file.location.failing(), open_stream(file.location) as stream:
        return b"\n{" not in stream.read(1 << 20)


def _is_empty_text(file: File) -> bool:
    """Spark writes such a file for a part with no rows. An empty Parquet file is a broken one."""
    return file.format in ("text", "jsonl") and file.location.size() == 0


def _walk(folder: Location, pattern: list[str], ancestors: tuple[str, ...] = ()) -> Iterator[str]:
    if not folder.store and (real := os.path.realpath(folder.path)) in ancestors:
        raise FrametreeError(f"{folder} links back to {real}, so its rows would count twice.")
    entries, ancestors = _entries(folder), (*ancestors, os.path.realpath(folder.path))
    _refuse_a_table(folder, entries)
    is_deep = pattern[0] == "**"
    wanted, *rest = (pattern[1:] or ["*"]) if is_deep else pattern
    has_files = any(k == FileType.File and not _is_hidden(n) for n, k in entries.items())
    for name, kind in entries.items():
        entry = folder.at(f"{folder.path}/{name}")
        is_shown = not _is_hidden(name)
        matches = fnmatch.fnmatchcase(name, wanted) and (is_shown or wanted[0] == name[0])
        if kind == FileType.NotFound and matches:
            raise FrametreeError(f"Cannot read {entry}: it is a broken link.")
        if kind == FileType.File and matches and not rest:
            yield entry.path
        if kind == FileType.Directory:
            if is_deep and is_shown:
                yield from _walk(entry, pattern, ancestors)
            # A pattern that ends at partitions, or at nothing but folders, takes what they hold.
            if matches and (rest or (not is_deep and ("=" in name or not has_files))):
                yield from _walk(entry, rest or ["**"], ancestors)


def _entries(folder: Location) -> dict[str, Any]:
    with folder.failing():
        listed = folder.filesystem.get_file_info(FileSelector(folder.path or "/"))
        # pyarrow passes over a link that leads nowhere.
        names = [] if folder.store else os.listdir(folder.path or "/")
    return dict.fromkeys(names, FileType.NotFound) | {info.base_name: info.type for info in listed}


def _is_hidden(name: str) -> bool:
    """Writers leave markers, checksums and unfinished work, such as _SUCCESS, beside the data."""
    return name.startswith((".", "_", "~$")) and "=" not in name


def _refuse_a_table(folder: Location, entries: dict[str, Any]) -> None:
    """Such a table's files also hold rows that were deleted, replaced or never committed."""
    names = list(entries)
    if entries.get("metadata") == FileType.Directory:
        names += [f"metadata/{name}" for name in _entries(folder.at(f"{folder.path}/metadata"))]
    for marker, message in _TABLES.items():
        if fnmatch.filter(names, marker):
            raise FrametreeError(f"{folder} is {message}.")


def _refuse_inside_a_table(folder: Location) -> None:
    top = folder.at(re.sub(r"(/data)?(/[^/]*=[^/]*)*$", "", folder.path, count=1))
    if top.path != folder.path:
        names = ("_delta_log", ".hoodie", "metadata", "_spark_metadata")
        _refuse_a_table(
            top, {n: k for n in names if (k := file_type_at(top, n)) == FileType.Directory}
        )


def _partitions(folders: list[str]) -> dict[str, str | None]:
    pairs = (folder.partition("=") for folder in folders if "=" in folder)
    return {unquote(k): None if v in (_NULL_PARTITION, "") else unquote(v) for k, _, v in pairs}


def _format_by_content(file: Location) -> str:
    with file.failing(), open_stream(file) as stream:
        start = stream.read(1024).removeprefix(b"\xef\xbb\xbf")
    for name, first in _STARTS.items():
        if re.match(first, start):
            return name
    is_text = b"\0" not in start or start.startswith((b"\xff\xfe", b"\xfe\xff"))
    is_json = file.name.lower().endswith(".json")
    return "text" if is_text and not (is_json and start) else "unsupported"
