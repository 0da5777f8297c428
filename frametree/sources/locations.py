"""A path, a URL or stdin, as a pyarrow filesystem and a path within it."""

import contextlib
import mmap
import os
import re
import shutil
import sys
import tempfile
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.fs

from frametree.runtime.errors import FrametreeError, listing

StorageOptions = Mapping[str, Any] | None
PathLike = str | os.PathLike[str]

_STORES = {"s3": "s3", "s3a": "s3", "gs": "gs", "gcs": "gs"}
_STORES |= {"az": "az", "abfs": "az", "abfss": "az"}
_FILESYSTEMS = {"s3": "S3FileSystem", "gs": "GcsFileSystem", "az": "AzureFileSystem"}
# What pandas and polars call pyarrow's options.
_OTHER_NAMES = {
    "access_key": ("key", "access_key_id"),
    "secret_key": ("secret", "secret_access_key"),
    "session_token": ("token",),
    "endpoint_override": ("endpoint", "endpoint_url"),
    "region": ("region_name",),
    "anonymous": ("anon", "skip_signature"),
    "account_name": ("storage_account_name",),
    "account_key": ("storage_account_key",),
}
_OWN_NAMES = {other: name for name, others in _OTHER_NAMES.items() for other in others}
_VARIABLES = {
    ("s3", "endpoint_override"): ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"),
    ("s3", "region"): ("AWS_REGION", "AWS_DEFAULT_REGION"),
    ("az", "account_name"): ("AZURE_STORAGE_ACCOUNT_NAME",),
}
_FIRST_BYTES = {b"\x1f\x8b": "gzip", b"BZh": "bz2", b"\x28\xb5\x2f\xfd": "zstd"}
_SECRET = re.compile("key|secret|token|password")


@dataclass(frozen=True)
class Location:
    filesystem: Any = field(repr=False)
    path: str
    store: str = ""  # such as "s3"; empty on this machine
    options: Mapping[str, Any] = field(default_factory=dict, repr=False)

    def __str__(self) -> str:
        return f"{self.store}://{self.path}" if self.store else self.path

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    def at(self, path: str) -> "Location":
        return replace(self, path=path)

    def size(self) -> int:
        with self.failing():
            return int(self.filesystem.get_file_info(self.path).size)

    def is_same_file(self, other: "Location") -> bool:
        if self.store or other.store:
            return str(self) == str(other)
        return os.path.exists(self.path) and os.path.samefile(self.path, other.path)

    @contextlib.contextmanager
    def failing(self, verb: str = "read", as_what: str = "") -> Iterator[None]:
        """Report a library's error by this location, with no credential in it."""
        try:
            yield
        except FrametreeError:
            raise
        except Exception as error:  # each format's library has errors of its own
            cause = getattr(error, "strerror", None) or str(error).strip().partition("\n")[0]
            for name, value in self.options.items():
                if _SECRET.search(name) and value:
                    cause = cause.replace(str(value), "***")
            message = f"Cannot {verb} {self}{as_what}: {cause.rstrip('.')}."
            raise FrametreeError(message) from (None if self.options else error)


def locate(path: PathLike, storage_options: StorageOptions = None) -> Location:
    text = os.fspath(path)
    scheme = found[1].lower() if (found := re.match(r"([A-Za-z][\w+]+)://", text)) else ""
    if scheme in ("", "file"):
        local = pyarrow.fs.FileSystem.from_uri(text)[1] if scheme else text
        local = Path(local).expanduser().absolute().as_posix()
        return Location(pyarrow.fs.LocalFileSystem(), local)
    if scheme not in _STORES:
        raise FrametreeError(f"Cannot open a {scheme}:// URL, only {listing([*_STORES, 'file'])}.")
    store, rest, given = _STORES[scheme], text[len(scheme) + 3 :], {**(storage_options or {})}
    if store == "az" and (found := re.fullmatch(r"([\w-]+)@(\w+)\.[\w.]+(/.*)?", rest)):
        rest, given = found[1] + (found[3] or ""), {"account_name": found[2]} | given
    if re.search(r"^[^/]*[:@]|\?.*(sig|key|token|credential)\w*=", rest, re.IGNORECASE):
        raise FrametreeError(
            "Give credentials in storage_options or the environment, not in a URL."
        )
    location = Location(None, rest.rstrip("/"), store, options := _options(store, given))
    with location.failing("open"):
        if store == "s3" and not options.keys() & {"region", "endpoint_override"}:
            options["region"] = pyarrow.fs.resolve_s3_region(rest.partition("/")[0])
        return replace(location, filesystem=getattr(pyarrow.fs, _FILESYSTEMS[store])(**options))


def _options(store: str, given: dict[str, Any]) -> dict[str, Any]:
    """As pyarrow takes them, with what the environment adds."""
    # Its constructors have no signature to inspect, but the docstring lists their arguments.
    known = re.findall(r"(?m)^ {0,4}(\w+) ?: ", getattr(pyarrow.fs, _FILESYSTEMS[store]).__doc__)
    options: dict[str, Any] = {}
    for (owner, name), variables in _VARIABLES.items():
        if owner == store and (value := next(filter(None, map(os.getenv, variables)), None)):
            options[name] = value
    given |= given.pop("client_kwargs", None) or {}
    for spelled, value in given.items():
        bare = re.sub("^(aws|azure|google)_", "", spelled.lower())
        if value is not None and bare != "allow_http":
            if (name := _OWN_NAMES.get(bare, bare)) not in known:
                raise FrametreeError(
                    f"{store}:// has no storage option {spelled!r}. It takes {', '.join(known)}."
                )
            options[name] = _from_text(name, value) if isinstance(value, str) else value
    if store == "az" and "account_name" not in options:
        raise FrametreeError("An az:// URL needs the storage option account_name.")
    if "://" in (endpoint := options.get("endpoint_override", "")):
        options["scheme"], options["endpoint_override"] = endpoint.split("://", 1)
    return options


def _from_text(name: str, text: str) -> Any:
    """polars and the command line give every option as text."""
    if name.endswith(("_timeout", "_frequency")) and re.fullmatch(r"\d+(\.\d+)?s?", text):
        return (float if "." in text else int)(text.removesuffix("s"))
    return {"true": True, "false": False}.get(text.lower(), text)


@contextlib.contextmanager
def replacing(final: Location) -> Iterator[Path]:
    """Yield a temporary path to write. It becomes the final one only if the block succeeds."""
    try:
        with (_uploading if final.store else _renaming)(final) as draft:
            yield draft
    except (OSError, pa.ArrowException) as error:
        with final.failing("write"):
            raise error


@contextlib.contextmanager
def _uploading(final: Location) -> Iterator[Path]:
    """A store shows an object only once its upload is complete."""
    with tempfile.TemporaryDirectory(prefix="frametree-") as folder:
        yield (draft := Path(folder, "draft"))
        pyarrow.fs.copy_files(str(draft), final.path, destination_filesystem=final.filesystem)


@contextlib.contextmanager
def _renaming(location: Location) -> Iterator[Path]:
    final = Path(location.path).resolve()
    if final.exists() and not final.is_file():
        raise FrametreeError(
            f"Cannot write {location}: it is not a regular file. Give a file name."
        )
    draft = final.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        draft.touch()
        if final.exists():
            shutil.copymode(final, draft)
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(final)
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


class OneFile(NamedTuple):
    """As much of a pyarrow filesystem as it takes to read one file."""

    content: pa.Buffer

    def get_file_info(self, path: str) -> Any:
        return pyarrow.fs.FileInfo(path, pyarrow.fs.FileType.File, size=self.content.size)

    def open_input_file(self, path: str) -> Any:
        return pa.BufferReader(self.content)

    def open_input_stream(self, path: str, compression: str | None) -> Any:
        """With no name to go by, a compression is known by its first bytes."""
        start = self.content[:10].to_pybytes()
        found = (name for first, name in _FIRST_BYTES.items() if start.startswith(first))
        return pa.input_stream(self.content, next(found, None))


class _Stdin(Location):
    def __str__(self) -> str:
        return "stdin"


def read_stdin() -> Location:
    """The copy on disk has no name, so not even a killed process leaves it behind."""
    if sys.stdin is None:
        raise FrametreeError("stdin is closed.")
    with tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(sys.stdin.buffer, copy)
        copy.flush()
        if not copy.tell():
            raise FrametreeError("stdin is empty.")
        content = mmap.mmap(copy.fileno(), 0, access=mmap.ACCESS_READ)
    return _Stdin(OneFile(pa.py_buffer(content)), "stdin", store="stdin")
