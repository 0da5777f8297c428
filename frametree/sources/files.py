"""List the files that a path, a glob or a folder stands for, with their formats and partitions."""

import codecs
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
_FIRST_BYTES = {
    "parquet": b"PAR1",
    "ipc": rb"ARROW1|\xff{4}",
    "jsonl": rb"\s*{",
    "json": rb"\s*\[\s*{",
}
# The documents, scripts and pictures that often lie beside data.
_NOT_DATA = re.compile(
    r"(?i)(readme|licen[cs]e|changelog|citation)(\.txt)?"
    r"|(meta(data)?|manifest|schema|datapackage|dataset_info)\.json"
    r"|.*\.(md|rst|pdf|docx?|pptx?|rtf|html?|png|jpe?g|gif|svg|webp|py|r|ipynb|sql|sh"
    r"|ya?ml|toml|ini|cfg|xml|names|log|bak|tmp|crc|md5|sha\d*)"
)
# By a name that a folder holds: what the folder is, and how to read it instead.
_TABLE_FORMATS = {
    "_delta_log": "a Delta table. Give that path by itself, with no pattern",
    "metadata/*.metadata.json": "an Iceberg table. Pass pl.scan_iceberg(...), a LazyFrame",
    ".hoodie": "a Hudi table. Read it with the hudi package, and pass "
    "pl.from_arrow(table.read_snapshot()).lazy(), a LazyFrame",
} | dict.fromkeys(
    ("_spark_metadata", "_committed_*", "_started_*"),
    "a Spark table with a log of commits. Pass the list of paths from its inputFiles() in Spark",
)
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_SNIFFED_BYTES = 1024  # read to tell the format of a file with no known suffix
_SNIFFED_JSON_BYTES = 1 << 20  # searched for a second row of JSON Lines


class File(NamedTuple):
    """A file of a table, with the values that its Hive folders, such as year=2024, give it."""

    location: Location
    format: str
    partitions: dict[str, str | None]  # from the folders below the path that the user gave
    root_partitions: dict[str, str | None]  # from that path itself


def compression_of(name: str) -> str | None:
    return COMPRESSIONS.get(PurePosixPath(name.lower()).suffix)


def format_suffix(name: str) -> str:
    """Return the suffix that tells a file's format, as .csv does in a.csv.gz."""
    path = PurePosixPath(name.lower())
    return (path.with_suffix("") if compression_of(name) else path).suffix


def format_of(name: str) -> str | None:
    return _FORMATS.get(format_suffix(name))


def open_stream(file: Location) -> Any:
    """Open a file for reading, and decompress it if its name says so."""
    return file.filesystem.open_input_stream(file.path, compression_of(file.name))


def file_type_at(location: Location, name: str = "") -> Any:
    """Return pyarrow's `FileType` for a location, or for the entry `name` within it."""
    path = f"{location.path}/{name}" if name else location.path
    with location.failing():
        return location.filesystem.get_file_info(path).type


def find_files(roots: Sequence[Location]) -> list[File]:
    """Return the files under each root, in name order. They must be distinct and of one format."""
    files = [file for root in roots for file in _files_under(root)]
    formats = {file.format: file.location.name for file in files}
    if len(formats) > 1:
        raise FrametreeError(
            f"{roots[0]} mixes {' and '.join(sorted(formats))} files: "
            f"{listing(list(formats.values()))}. Choose with a pattern, such as *.parquet."
        )
    by_real_path: dict[str, Location] = {}
    for file in files:
        location = file.location
        real = str(location) if location.store else os.path.realpath(location.path)
        first = by_real_path.setdefault(real, location)
        if first is not location:
            raise FrametreeError(f"{first} is also {location}, so its rows would count twice.")
    return files


def _files_under(root: Location) -> list[File]:
    """Return the data files that a file, a folder or a pattern stands for.

    A name that exists is never taken for a pattern.
    """
    file_type = file_type_at(root)
    if file_type == FileType.File:
        return [_file(root, root.path.rpartition("/")[0])]
    # The path divides into a folder that exists and a pattern below it.
    segments = root.path.split("/")
    n_fixed = len(segments)
    while file_type != FileType.Directory and glob.has_magic("/".join(segments[:n_fixed])):
        n_fixed -= 1
        file_type = file_type_at(root.at("/".join(segments[:n_fixed]) or "/"))
    base = root.at("/".join(segments[:n_fixed]))
    paths = []
    if file_type == FileType.Directory:
        _refuse_inside_a_table(base)
        pattern = segments[n_fixed:] or ["**"]
        paths = sorted(set(_walk(base, pattern)), key=lambda path: path.split("/"))
    if not paths:
        raise FrametreeError(f"No file found at {root}. Check the path.")
    return _data_files(paths, base)


def _data_files(paths: list[str], base: Location) -> list[File]:
    """Return the files that hold rows. Documents and empty files stay if there are no others."""
    paths = [path for path in paths if not _NOT_DATA.fullmatch(path.rpartition("/")[2])] or paths
    files = [_file(base.at(path), base.path) for path in paths]
    if any(format_of(path) not in (None, "jsonl") for path in paths):
        files = [file for file in files if not _is_one_json_object(file)]
    return [file for file in files if not _is_empty_text(file)] or files


def _file(location: Location, base: str) -> File:
    """Describe a file that lies at some depth in the folder `base`."""
    below = location.path[len(base) :].split("/")[:-1]
    upwards = itertools.takewhile(lambda folder: "=" in folder, reversed(base.split("/")))
    above = list(upwards)[::-1]
    file_format = format_of(location.name) or _format_by_content(location)
    return File(location, file_format, _partitions(below), _partitions(above))


def _is_one_json_object(file: File) -> bool:
    """Tell whether a .json file has one object. Beside data of another format, it is metadata."""
    if file.format != "jsonl" or not file.location.name.lower().endswith(".json"):
        return False
    with file.location.failing(), open_stream(file.location) as stream:
        return b"\n{" not in stream.read(_SNIFFED_JSON_BYTES)


def _is_empty_text(file: File) -> bool:
    """Tell whether a text file has no bytes, as Spark writes for a partition with no rows.

    An empty Parquet file is a broken one, and so is not passed over.
    """
    return file.format in ("text", "jsonl") and file.location.size() == 0


def _walk(folder: Location, pattern: list[str], ancestors: tuple[str, ...] = ()) -> Iterator[str]:
    """Yield the paths of the files in a folder that match a glob, given as its segments.

    `ancestors` holds the real paths of the folders above, to catch a loop of links.
    """
    real = os.path.realpath(folder.path)
    if not folder.store and real in ancestors:
        raise FrametreeError(f"{folder} links back to {real}, so its rows would count twice.")
    ancestors = (*ancestors, real)
    entries = _entries(folder)
    _refuse_a_table(folder, entries)
    is_recursive = pattern[0] == "**"
    if is_recursive:
        wanted, *rest = pattern[1:] or ["*"]
    else:
        wanted, *rest = pattern
    has_files = any(
        file_type == FileType.File and not _is_hidden(name) for name, file_type in entries.items()
    )
    for name, file_type in entries.items():
        entry = folder.at(f"{folder.path}/{name}")
        is_shown = not _is_hidden(name)
        # As in a shell, a hidden name matches only a pattern that starts as it does.
        matches = fnmatch.fnmatchcase(name, wanted) and (is_shown or wanted[0] == name[0])
        if file_type == FileType.NotFound and matches:
            raise FrametreeError(f"Cannot read {entry}: it is a broken link.")
        if file_type == FileType.File and matches and not rest:
            yield entry.path
        if file_type == FileType.Directory:
            if is_recursive and is_shown:
                yield from _walk(entry, pattern, ancestors)
            # A pattern that ends at partitions, or at nothing but folders, takes what they hold.
            takes_contents = not is_recursive and ("=" in name or not has_files)
            if matches and (rest or takes_contents):
                yield from _walk(entry, rest or ["**"], ancestors)


def _entries(folder: Location) -> dict[str, Any]:
    """Return the `FileType` of each name in a folder. A broken link is `NotFound`."""
    with folder.failing():
        listed = folder.filesystem.get_file_info(FileSelector(folder.path or "/"))
        # pyarrow passes over a link that leads nowhere.
        names = [] if folder.store else os.listdir(folder.path or "/")
    return dict.fromkeys(names, FileType.NotFound) | {info.base_name: info.type for info in listed}


def _is_hidden(name: str) -> bool:
    """Tell whether a name is that of a writer's marker, checksum or draft, such as _SUCCESS."""
    return name.startswith((".", "_", "~$")) and "=" not in name


def _refuse_a_table(folder: Location, entries: dict[str, Any]) -> None:
    """Raise if a folder is a table with a log of commits, such as a Delta or Iceberg table.

    Its files also hold rows that were deleted, replaced or never committed.
    """
    names = list(entries)
    if entries.get("metadata") == FileType.Directory:
        names += [f"metadata/{name}" for name in _entries(folder.at(f"{folder.path}/metadata"))]
    for marker, message in _TABLE_FORMATS.items():
        if fnmatch.filter(names, marker):
            raise FrametreeError(f"{folder} is {message}.")


def _refuse_inside_a_table(folder: Location) -> None:
    """Raise if a folder is a partition, or the data folder, of a table with a log of commits."""
    top = folder.at(re.sub(r"(/data)?(/[^/]*=[^/]*)*$", "", folder.path, count=1))
    if top.path != folder.path:
        markers = ("_delta_log", ".hoodie", "metadata", "_spark_metadata")
        present = [name for name in markers if file_type_at(top, name) == FileType.Directory]
        _refuse_a_table(top, dict.fromkeys(present, FileType.Directory))


def _partitions(folders: list[str]) -> dict[str, str | None]:
    """Return the keys and values of the folders that are named key=value."""
    pairs = (folder.split("=", 1) for folder in folders if "=" in folder)
    return {
        unquote(key): None if value in (_NULL_PARTITION, "") else unquote(value)
        for key, value in pairs
    }


def _format_by_content(file: Location) -> str:
    """Guess a file's format from its first bytes."""
    with file.failing(), open_stream(file) as stream:
        start = stream.read(_SNIFFED_BYTES).removeprefix(codecs.BOM_UTF8)
    for name, first in _FIRST_BYTES.items():
        if re.match(first, start):
            return name
    is_utf16 = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    is_text = is_utf16 or b"\0" not in start
    is_json = file.name.lower().endswith(".json")
    return "text" if is_text and not (is_json and start) else "unsupported"
