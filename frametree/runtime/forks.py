"""Refuse to run in a forked child where polars would hang.

A fork copies no threads, so polars waits for ever in a child whose parent had used it.
"""

import contextlib
import os
import re
from pathlib import Path

from frametree.runtime.errors import FrametreeError

# The threads of polars' pool, of its streaming engine, and of the runtime that even reading a
# file's schema starts.
_POLARS_THREAD = re.compile(rb"polars-\d|async-executor|tokio-(rt|runtime)-w")
_polars_has_run = False
_is_stranded = False


def refuse_if_forked() -> None:
    """Raise an error if this process was forked after polars had started its threads.

    Every way into the package calls this before it touches polars.
    """
    global _polars_has_run
    if _is_stranded:
        raise FrametreeError(
            "This process was forked after polars had started its threads, so frametree would "
            'hang here. Start workers with multiprocessing.get_context("spawn"), or leave all '
            "work with frametree and polars, load() included, until after the fork."
        )
    _polars_has_run = True


def _before_fork() -> None:
    """Note whether the program has used polars by itself, which Linux shows in thread names."""
    global _polars_has_run
    for name in Path("/proc/self/task").glob("*/comm"):
        with contextlib.suppress(OSError):  # the thread has ended
            _polars_has_run |= bool(_POLARS_THREAD.match(name.read_bytes()))


def _in_child() -> None:
    global _is_stranded
    _is_stranded = _polars_has_run


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_child=_in_child)
