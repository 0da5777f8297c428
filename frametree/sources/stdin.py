"""Standard input as a file that can be read in several passes."""

import mmap
import shutil
import sys
import tempfile
from typing import Any

import pyarrow as pa
from pyarrow.fs import FileInfo, FileType

from frametree.errors import FrametreeError
from frametree.sources.locations import Location

_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"BZh": "bz2", b"\x28\xb5\x2f\xfd": "zstd"}


class OneFile:
    """As much of a pyarrow filesystem as it takes to read one file."""

    def __init__(self, content: pa.Buffer) -> None:
        self._content = content

    def get_file_info(self, path: str) -> FileInfo:
        return FileInfo(path, FileType.File, size=self._content.size)

    def open_input_file(self, path: str) -> Any:
        return pa.BufferReader(self._content)

    def open_input_stream(self, path: str, compression: str | None) -> Any:
        """With no name to go by, a compression is known by its first bytes."""
        start = self._content[:10].to_pybytes()
        found = (name for first, name in _COMPRESSIONS.items() if start.startswith(first))
        return pa.input_stream(self._content, next(found, None))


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
