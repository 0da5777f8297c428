"""A path or a URL, as a pyarrow filesystem and a path within it."""

import contextlib
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import pyarrow as pa
import pyarrow.fs

from frametree.errors import FrametreeError, listing

StorageOptions = Mapping[str, Any] | None
PathLike = str | os.PathLike[str]

_STORES = {
    "s3": "s3",
    "s3a": "s3",
    "gs": "gs",
    "gcs": "gs",
    "az": "az",
    "abfs": "az",
    "abfss": "az",
}
# pyarrow's names for the options that pandas and polars spell otherwise.
_OPTION_NAMES = {
    "key": "access_key",
    "access_key_id": "access_key",
    "secret": "secret_key",
    "secret_access_key": "secret_key",
    "token": "session_token",
    "endpoint": "endpoint_override",
    "endpoint_url": "endpoint_override",
    "region_name": "region",
    "anon": "anonymous",
    "storage_account_name": "account_name",
    "storage_account_key": "account_key",
}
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
        return Location(
            pyarrow.fs.LocalFileSystem(), Path(local).expanduser().absolute().as_posix()
        )
    if scheme not in _STORES:
        raise FrametreeError(f"Cannot open a {scheme}:// URL, only {listing([*_STORES, 'file'])}.")
    store, rest, options = _STORES[scheme], text[len(scheme) + 3 :], _options(storage_options)
    if store == "az" and (found := re.fullmatch(r"([\w-]+)@(\w+)\.[\w.]+(/.*)?", rest)):
        rest, options = found[1] + (found[3] or ""), {"account_name": found[2]} | options
    if re.search(r"^[^/]*[:@]|\?.*(sig|key|token|credential)\w*=", rest, re.IGNORECASE):
        raise FrametreeError(
            "Give credentials in storage_options or the environment, not in a URL."
        )
    location = Location(None, rest.rstrip("/"), store, options)
    with location.failing("open"):
        return replace(location, filesystem=_filesystem(store, rest, dict(options)))


def _options(given: StorageOptions) -> dict[str, Any]:
    options = {**(given or {})}
    options |= options.pop("client_kwargs", {})
    bare = {re.sub("^(aws|azure|google)_", "", name.lower()): v for name, v in options.items()}
    return {_OPTION_NAMES.get(name, name): v for name, v in bare.items() if name != "allow_http"}


def _filesystem(store: str, path: str, options: dict[str, Any]) -> Any:
    if store == "az":
        options.setdefault("account_name", os.environ.get("AZURE_STORAGE_ACCOUNT_NAME"))
        if not options["account_name"]:
            raise FrametreeError("An az:// URL needs the storage option account_name.")
        return pyarrow.fs.AzureFileSystem(**options)
    if store == "gs":
        return pyarrow.fs.GcsFileSystem(**options)
    if endpoint := options.get("endpoint_override") or os.environ.get("AWS_ENDPOINT_URL"):
        options.setdefault("scheme", urlsplit(endpoint).scheme if "://" in endpoint else "https")
        options["endpoint_override"] = endpoint.rpartition("://")[2]
    elif "region" not in options:
        options["region"] = pyarrow.fs.resolve_s3_region(path.partition("/")[0])
    return pyarrow.fs.S3FileSystem(**options)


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
