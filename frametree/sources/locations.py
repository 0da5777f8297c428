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

# The object store that each URL scheme names.
_STORES = {
    "s3": "s3",
    "s3a": "s3",
    "gs": "gs",
    "gcs": "gs",
    "az": "az",
    "abfs": "az",
    "abfss": "az",
}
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
_PYARROW_NAMES = {other: name for name, others in _OTHER_NAMES.items() for other in others}
# By store and option, the environment variables that give it, in order of precedence.
_VARIABLES = {
    ("s3", "endpoint_override"): ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"),
    ("s3", "region"): ("AWS_REGION", "AWS_DEFAULT_REGION"),
    ("az", "account_name"): ("AZURE_STORAGE_ACCOUNT_NAME",),
}
_FIRST_BYTES = {b"\x1f\x8b": "gzip", b"BZh": "bz2", b"\x28\xb5\x2f\xfd": "zstd"}
_SECRET = re.compile("key|secret|token|password")
_AZURE_CONTAINER = re.compile(r"(?P<container>[\w-]+)@(?P<account>\w+)\.[\w.]+(?P<path>/.*)?")
_CREDENTIAL_IN_URL = re.compile(r"^[^/]*[:@]|\?.*(sig|key|token|credential)\w*=", re.IGNORECASE)


@dataclass(frozen=True)
class Location:
    """A path within a pyarrow filesystem, and the options with which that was opened."""

    filesystem: Any = field(repr=False)
    path: str
    store: str = ""  # such as "s3"; empty for a local path
    options: Mapping[str, Any] = field(default_factory=dict, repr=False)

    def __str__(self) -> str:
        return f"{self.store}://{self.path}" if self.store else self.path

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    def at(self, path: str) -> "Location":
        """Return the location of another path in the same filesystem."""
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
        """Turn a library's error into one that names this location, with no credential in it."""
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
    """Return the location of a local path or a URL. The file need not exist."""
    text = os.fspath(path)
    url = re.match(r"([A-Za-z][\w+]+)://", text)
    scheme = url[1].lower() if url else ""
    if scheme in ("", "file"):
        local = pyarrow.fs.FileSystem.from_uri(text)[1] if scheme else text
        local = Path(local).expanduser().absolute().as_posix()
        return Location(pyarrow.fs.LocalFileSystem(), local)
    if scheme not in _STORES:
        raise FrametreeError(f"Cannot open a {scheme}:// URL, only {listing([*_STORES, 'file'])}.")
    return _in_store(_STORES[scheme], text.partition("://")[2], {**(storage_options or {})})


def _in_store(store: str, path: str, user_options: dict[str, Any]) -> Location:
    """Connect to an object store. `path` is the URL without its scheme."""
    if store == "az" and (azure := _AZURE_CONTAINER.fullmatch(path)):
        path = azure["container"] + (azure["path"] or "")
        user_options = {"account_name": azure["account"]} | user_options
    if _CREDENTIAL_IN_URL.search(path):
        raise FrametreeError(
            "Give credentials in storage_options or the environment, not in a URL."
        )
    options = _pyarrow_options(store, user_options)
    location = Location(None, path.rstrip("/"), store, options)
    with location.failing("open"):
        if store == "s3" and not options.keys() & {"region", "endpoint_override"}:
            options["region"] = pyarrow.fs.resolve_s3_region(path.partition("/")[0])
        return replace(location, filesystem=getattr(pyarrow.fs, _FILESYSTEMS[store])(**options))


def _pyarrow_options(store: str, user_options: dict[str, Any]) -> dict[str, Any]:
    """Return the arguments of the store's filesystem: the user's, over the environment's."""
    # pyarrow's constructors have no signature to inspect, but the docstring lists their arguments.
    known = re.findall(r"(?m)^ {0,4}(\w+) ?: ", getattr(pyarrow.fs, _FILESYSTEMS[store]).__doc__)
    options = _from_environment(store)
    user_options |= user_options.pop("client_kwargs", None) or {}
    for spelled, value in user_options.items():
        bare = re.sub("^(aws|azure|google)_", "", spelled.lower())
        if value is None or bare == "allow_http":
            continue
        name = _PYARROW_NAMES.get(bare, bare)
        if name not in known:
            raise FrametreeError(
                f"{store}:// has no storage option {spelled!r}. It takes {', '.join(known)}."
            )
        options[name] = _from_text(name, value) if isinstance(value, str) else value
    if store == "az" and "account_name" not in options:
        raise FrametreeError("An az:// URL needs the storage option account_name.")
    endpoint = options.get("endpoint_override", "")
    if "://" in endpoint:
        options["scheme"], options["endpoint_override"] = endpoint.split("://", 1)
    return options


def _from_environment(store: str) -> dict[str, Any]:
    """Return the store's options that environment variables set."""
    options = {}
    for (owner, name), variables in _VARIABLES.items():
        values = [os.environ[variable] for variable in variables if os.getenv(variable)]
        if owner == store and values:
            options[name] = values[0]
    return options


def _from_text(name: str, text: str) -> Any:
    """Parse an option that is a number or a boolean. polars and the command line give only text."""
    if name.endswith(("_timeout", "_frequency")) and re.fullmatch(r"\d+(\.\d+)?s?", text):
        seconds = text.removesuffix("s")
        return float(seconds) if "." in seconds else int(seconds)
    return {"true": True, "false": False}.get(text.lower(), text)


@contextlib.contextmanager
def replacing(final: Location) -> Iterator[Path]:
    """Yield a temporary path to write. It becomes the final one only if the block succeeds."""
    drafting = _uploading if final.store else _renaming
    try:
        with drafting(final) as draft:
            yield draft
    except (OSError, pa.ArrowException) as error:
        with final.failing("write"):
            raise error


@contextlib.contextmanager
def _uploading(final: Location) -> Iterator[Path]:
    """Yield a local draft, and then upload it. A store shows an object only once it is complete."""
    with tempfile.TemporaryDirectory(prefix="frametree-") as folder:
        draft = Path(folder, "draft")
        yield draft
        pyarrow.fs.copy_files(str(draft), final.path, destination_filesystem=final.filesystem)


@contextlib.contextmanager
def _renaming(location: Location) -> Iterator[Path]:
    """Yield a draft beside the final file, and then move it there in one atomic step."""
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
    """One file's bytes, behind as much of a pyarrow filesystem as it takes to read them."""

    content: pa.Buffer

    def get_file_info(self, path: str) -> Any:
        return pyarrow.fs.FileInfo(path, pyarrow.fs.FileType.File, size=self.content.size)

    def open_input_file(self, path: str) -> Any:
        return pa.BufferReader(self.content)

    def open_input_stream(self, path: str, compression: str | None) -> Any:
        """Open the bytes. With no name to go by, a compression is known by its first bytes."""
        start = self.content[:10].to_pybytes()
        compressions = (name for first, name in _FIRST_BYTES.items() if start.startswith(first))
        return pa.input_stream(self.content, next(compressions, None))


class _Stdin(Location):
    def __str__(self) -> str:
        return "stdin"


def read_stdin() -> Location:
    """Copy stdin to disk, so that it can be read more than once, and return its location.

    The copy has no name, so not even a killed process leaves it behind.
    """
    if sys.stdin is None:
        raise FrametreeError("stdin is closed.")
    with tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(sys.stdin.buffer, copy)
        copy.flush()
        if not copy.tell():
            raise FrametreeError("stdin is empty.")
        content = mmap.mmap(copy.fileno(), 0, access=mmap.ACCESS_READ)
    return _Stdin(OneFile(pa.py_buffer(content)), "stdin", store="stdin")
