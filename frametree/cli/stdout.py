"""What the commands print: exact in a pipe or a file, and harmless on a terminal."""

import contextlib
import io
import json
import math
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from typing import IO, Any

import polars as pl

from frametree.runtime.wording import printable


def write(text: str, end: str = "\n") -> None:
    """A terminal would obey an escape code in a name or a level, so there it is spelled out."""
    if sys.stdout.isatty():
        text = re.sub(r"[^\t\n]+", lambda found: printable(found[0]), text)
    sys.stdout.write(text + end)


def write_json(found: pl.DataFrame | dict[str, Any]) -> None:
    """A frame is a list of its rows. JSON has no NaN or infinity, so they are null."""

    def finite(row: dict[str, Any]) -> dict[str, Any]:
        return {
            name: None if isinstance(value, float) and not math.isfinite(value) else value
            for name, value in row.items()
        }

    plain = finite(found) if isinstance(found, dict) else [*map(finite, found.to_dicts())]
    write(json.dumps(plain, default=str))


@contextlib.contextmanager
def whole_or_nothing() -> Iterator[IO[bytes]]:
    """A file for UTF-8, printed if the block succeeds. It has no name to be left behind under."""
    with tempfile.TemporaryFile() as draft:
        yield draft
        draft.seek(0)
        if sys.stdout.isatty():
            with io.TextIOWrapper(draft, "utf-8", newline="\n") as lines:
                for line in lines:
                    write(line, end="")
        else:
            shutil.copyfileobj(draft, sys.stdout.buffer)
