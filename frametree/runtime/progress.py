"""One progress bar for a whole fit, restarted at each stage."""

import sys
import threading
import time
from typing import Any, Self

_QUIET_SECONDS = 2.0  # a quicker fit shows no bar, unless one was asked for


class Progress:
    """A bar that any thread may advance.

    With `wanted=None` it shows only in a terminal or a notebook, and only once a fit proves slow.
    """

    def __init__(self, wanted: bool | None = False) -> None:
        watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        self._enabled = watched if wanted is None else wanted
        self._show_at = time.monotonic() + (0 if wanted else _QUIET_SECONDS)
        self._lock = threading.Lock()
        self._bar: Any = None
        self._stage: tuple[str, int | None] = ("", None)
        self._done = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def start(self, stage: str, rows: int | None = None) -> None:
        """Begin a stage that will take this many rows, if that is known."""
        self._stage = (stage, rows)
        self._done = 0
        self.advance(0)

    def advance(self, rows: int) -> None:
        if not self._enabled:
            return
        with self._lock:
            self._done += rows
            if time.monotonic() >= self._show_at:
                self._draw()

    def _draw(self) -> None:
        stage, total = self._stage
        if self._bar is None:
            from tqdm import tqdm

            self._bar = tqdm(desc=stage, total=total, unit=" rows", unit_scale=True, leave=False)
        elif self._done < self._bar.n or (self._bar.desc, self._bar.total) != self._stage:
            self._bar.desc = stage
            self._bar.total = total
            self._bar.reset()
        self._bar.update(self._done - self._bar.n)
