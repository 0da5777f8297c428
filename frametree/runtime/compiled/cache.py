"""Compiled kernels on disk. The cache only saves time, so no failure here stops anything.

numba's own cache ignores a read-only folder, raises on a damaged file, and misses a change to a
callee in another file.
"""

import contextlib
import functools
import hashlib
import importlib.metadata
import os
import sys
import uuid
from pathlib import Path

_PACKAGE = Path(__file__).parents[2]
_DIGEST_BYTES = 32


def folders() -> list[Path]:
    """Return the cache's folders. All are read, and the first that is writable is written."""
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(chosen, "frametree")]
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return [_PACKAGE / "__pycache__", Path(user_cache, "frametree")]


@functools.cache
def _build() -> str:
    """Return a hash of every source file, since compiled code may read a constant from any."""
    contents = [path.read_bytes() for path in sorted(_PACKAGE.rglob("*.py"))]
    contents.append(f"{sys.version} {importlib.metadata.version('numba')}".encode())
    return hashlib.sha256(b"".join(contents)).hexdigest()[:12]


def _stem(kernel: str, variant: str) -> str:
    return f"{kernel}-{variant}-{_build()}"


def _name(kernel: str, variant: str, key: str) -> str:
    return f"{_stem(kernel, variant)}-{hashlib.sha256(key.encode()).hexdigest()[:12]}.nbc"


def holds(kernel: str, variant: str) -> bool:
    """Tell whether the cache has this variant of the kernel, for any signature."""
    for folder in folders():
        with contextlib.suppress(OSError):
            if any(folder.glob(f"{_stem(kernel, variant)}-*.nbc")):
                return True
    return False


def read(kernel: str, variant: str, key: str) -> bytes | None:
    """Return the compiled code, or None if no folder has a copy that matches its checksum."""
    for folder in folders():
        with contextlib.suppress(OSError):
            stored = (folder / _name(kernel, variant, key)).read_bytes()
            digest, content = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
            if hashlib.sha256(content).digest() == digest:
                return content
    return None


def write(kernel: str, variant: str, key: str, content: bytes) -> None:
    """Store the compiled code after its checksum, atomically, in the first folder that takes it."""
    for folder in folders():
        draft = folder / f"{uuid.uuid4().hex}.tmp"
        try:
            folder.mkdir(parents=True, exist_ok=True)
            draft.write_bytes(hashlib.sha256(content).digest() + content)
            draft.replace(folder / _name(kernel, variant, key))
            return
        except OSError:
            with contextlib.suppress(OSError):
                draft.unlink()


def writable_folder() -> Path | None:
    for folder in folders():
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                return folder
    return None
