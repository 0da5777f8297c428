"""Shards in a temporary file, mapped into memory only while a task reads them.

The file has no name, so the system frees it however the process ends.
"""

import contextlib
import io
import mmap
import pickle
import tempfile
import threading
import weakref
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any, NamedTuple

import numpy as np

from frametree.runtime.compiled import Array
from frametree.runtime.errors import FrametreeError
from frametree.runtime.progress import Progress
from frametree.runtime.workers import Workers
from frametree.search.shards.runner import Handle, Runner

_SMALL_BYTES = 4096  # a smaller array stays in its pickle


@dataclass(eq=False)
class _Extent:
    """One array's range of the file. It is used again once nothing refers to it."""

    start: int
    size: int


class _Mapping(mmap.mmap):
    """A mapped extent, which keeps the extent in use for as long as an array views it."""

    extent: _Extent


class SpillFile:
    """A file of arrays, to which several threads may write."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self._lock = threading.Lock()
        self._in_use: weakref.WeakSet[_Extent] = weakref.WeakSet()

    def write(self, array: Array) -> _Extent:
        content = np.ascontiguousarray(array).data
        with self._lock, _writing():
            extent = _Extent(self._first_free_offset(array.nbytes), array.nbytes)
            self._in_use.add(extent)
            self._stream.seek(extent.start)
            self._stream.write(content)
            self._stream.flush()
        return extent

    def map(self, extent: _Extent) -> _Mapping:
        mapping = _Mapping(self._stream.fileno(), extent.size, offset=extent.start)
        mapping.extent = extent
        return mapping

    def _first_free_offset(self, size: int) -> int:
        """Return the first offset that can be mapped and has so many free bytes."""
        start = 0
        for extent in sorted(self._in_use, key=lambda extent: extent.start):
            if start + size <= extent.start:
                break
            start = extent.start + extent.size + -extent.size % mmap.ALLOCATIONGRANULARITY
        return start


class _Spilled(NamedTuple):
    """A pickle in memory, whose large arrays lie in the file."""

    pickled: bytes
    extents: list[_Extent]


class _Pickler(pickle.Pickler):
    def __init__(self, buffer: io.BytesIO, file: SpillFile) -> None:
        super().__init__(buffer, pickle.HIGHEST_PROTOCOL)
        self._file = file
        self.extents: list[_Extent] = []

    def persistent_id(self, value: Any) -> Any:
        if not isinstance(value, np.ndarray) or value.nbytes < _SMALL_BYTES:
            return None
        # An array that is already in the file was changed in place, if at all.
        extent = value.base.extent if isinstance(value.base, _Mapping) else self._file.write(value)
        self.extents.append(extent)
        return len(self.extents) - 1, value.shape, value.dtype


class _Unpickler(pickle.Unpickler):
    def __init__(self, spilled: _Spilled, file: SpillFile) -> None:
        super().__init__(io.BytesIO(spilled.pickled))
        self._extents = spilled.extents
        self._file = file

    def persistent_load(self, reference: Any) -> Any:
        index, shape, dtype = reference
        return np.ndarray(shape, dtype, self._file.map(self._extents[index]))


class SpillRunner(Runner):
    """The runner for shards on disk."""

    def __init__(self, workers: Workers, progress: Progress, file: SpillFile) -> None:
        super().__init__(workers, progress)
        self._file = file

    def store(self, value: Any) -> Handle:
        buffer = io.BytesIO()
        pickler = _Pickler(buffer, self._file)
        pickler.dump(value)
        return _Spilled(buffer.getvalue(), pickler.extents)

    def open(self, handle: Handle) -> Any:
        return _Unpickler(handle, self._file).load() if isinstance(handle, _Spilled) else handle


@contextlib.contextmanager
def spill_file() -> Iterator[SpillFile]:
    with _writing():
        stream = tempfile.TemporaryFile(prefix="frametree-")  # noqa: SIM115
    try:
        yield SpillFile(stream)
    finally:
        with contextlib.suppress(OSError):  # a full disk, which `write` has reported
            stream.close()


@contextlib.contextmanager
def _writing() -> Iterator[None]:
    """Turn a failure to write into an error that says what to do."""
    try:
        yield
    except OSError as error:
        raise FrametreeError(
            f"Cannot spill rows to {tempfile.gettempdir()}: {error.strerror}. Free some disk "
            "space, set TMPDIR to a larger disk, or raise memory_limit."
        ) from error
