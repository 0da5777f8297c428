"""Shards in a temporary folder, mapped into memory only while a task reads them."""

import contextlib
import io
import itertools
import mmap
import os
import pickle
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from frametree.errors import FrametreeError
from frametree.grow.shards.runner import Handle, Runner
from frametree.progress import Progress
from frametree.workers import Workers

_SMALL_BYTES = 4096
_ALIGNMENT = 64


class _File:
    """Deleted once nothing refers to it."""

    def __init__(self, path: Path) -> None:
        self.path = str(path)
        weakref.finalize(self, _delete, self.path)


class _Mapping(mmap.mmap):
    file: _File


class _Spilled(NamedTuple):
    """A pickle in memory, whose large arrays lie in files."""

    pickled: bytes
    files: list[_File]


class _Writer(pickle.Pickler):
    def __init__(self, buffer: io.BytesIO, file: _File, stream: BinaryIO) -> None:
        super().__init__(buffer, pickle.HIGHEST_PROTOCOL)
        self.files, self._stream = [file], stream

    def persistent_id(self, part: Any) -> Any:
        if not isinstance(part, np.ndarray) or part.nbytes < _SMALL_BYTES:
            return None
        if isinstance(part.base, _Mapping):  # already in a file, and changed in place if at all
            self.files.append(part.base.file)
            offset = part.ctypes.data - np.frombuffer(part.base, np.uint8).ctypes.data
            return len(self.files) - 1, part.shape, part.dtype, offset
        offset = self._stream.tell()
        self._stream.write(np.ascontiguousarray(part).data)
        self._stream.write(bytes(-part.nbytes % _ALIGNMENT))
        return 0, part.shape, part.dtype, offset


class _Reader(pickle.Unpickler):
    def __init__(self, spilled: _Spilled) -> None:
        super().__init__(io.BytesIO(spilled.pickled))
        self._files = spilled.files
        self._mappings: dict[_File, _Mapping] = {}

    def persistent_load(self, reference: Any) -> Any:
        index, shape, dtype, offset = reference
        if (file := self._files[index]) not in self._mappings:
            with open(file.path, "r+b", buffering=0) as stream:
                self._mappings[file] = _Mapping(stream.fileno(), 0)
            self._mappings[file].file = file
        return np.ndarray(shape, dtype, self._mappings[file], offset)


class SpillRunner(Runner):
    def __init__(self, workers: Workers, progress: Progress, folder: Path) -> None:
        super().__init__(workers, progress)
        self._folder, self._names = folder, itertools.count()

    def store(self, value: Any) -> Handle:
        file, buffer = _File(self._folder / str(next(self._names))), io.BytesIO()
        with _writing(self._folder), open(file.path, "wb") as stream:
            writer = _Writer(buffer, file, stream)
            writer.dump(value)
        return _Spilled(buffer.getvalue(), writer.files)

    def open(self, handle: Handle) -> Any:
        return _Reader(handle).load() if isinstance(handle, _Spilled) else handle


@contextlib.contextmanager
def spill_folder() -> Iterator[Path]:
    """Readable by this user alone, and removed however the fit ends."""
    with _writing(Path(tempfile.gettempdir())):
        folder = tempfile.TemporaryDirectory(prefix="frametree-", ignore_cleanup_errors=True)
    with folder as name:
        yield Path(name)


@contextlib.contextmanager
def _writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise FrametreeError(
            f"Cannot spill rows to {folder}: {error.strerror}. Free some disk space, set TMPDIR to "
            "a larger disk, or raise memory_limit."
        ) from error


def _delete(path: str) -> None:
    with contextlib.suppress(OSError):
        os.unlink(path)
