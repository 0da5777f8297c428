"""Shards in a temporary folder, mapped into memory only while a task reads them."""

import contextlib
import io
import itertools
import os
import pickle
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from frametree.errors import FrametreeError
from frametree.grow.shards.runner import Handle, Runner
from frametree.progress import Progress
from frametree.workers import Workers

_SMALL_BYTES = 4096


class _File:
    """Deleted once nothing refers to it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        weakref.finalize(self, _delete, path)


class _Spilled:
    """A pickle in memory, whose large arrays are files."""

    def __init__(self) -> None:
        self.pickled = b""
        self.files: list[_File] = []


class SpillRunner(Runner):
    on_disk = True

    def __init__(self, workers: Workers, progress: Progress, folder: Path) -> None:
        super().__init__(workers, progress)
        self._folder, self._names = folder, itertools.count()

    def store(self, value: Any) -> Handle:
        spilled, buffer = _Spilled(), io.BytesIO()

        def divert(part: Any) -> Any:
            if not isinstance(part, np.ndarray) or part.nbytes < _SMALL_BYTES:
                return None
            spilled.files.append(self._file_of(part))
            return len(spilled.files) - 1, part.dtype, part.shape

        pickler = type("Pickler", (pickle.Pickler,), {"persistent_id": staticmethod(divert)})
        pickler(buffer).dump(value)
        spilled.pickled = buffer.getvalue()
        return spilled

    def open(self, handle: Handle) -> Any:
        if not isinstance(handle, _Spilled):
            return handle

        def restore(reference: tuple[int, Any, tuple[int, ...]]) -> Any:
            file = handle.files[reference[0]]
            mapped = np.memmap(file.path, reference[1], "r+", shape=reference[2])
            mapped.spill_file = file  # type: ignore[attr-defined]
            return mapped.view(np.ndarray)

        unpickler = type(
            "Unpickler", (pickle.Unpickler,), {"persistent_load": staticmethod(restore)}
        )
        return unpickler(io.BytesIO(handle.pickled)).load()

    def _file_of(self, array: Any) -> _File:
        mapped = array.base
        if hasattr(mapped, "spill_file") and mapped.shape == array.shape:
            known: _File = mapped.spill_file  # changed in place, if at all
            return known
        file = _File(self._folder / str(next(self._names)))
        with _writing(self._folder):
            file.path.write_bytes(np.ascontiguousarray(array).data)
        return file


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


def _delete(path: Path) -> None:
    with contextlib.suppress(OSError):
        os.unlink(path)
