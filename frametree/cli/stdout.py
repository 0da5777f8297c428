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
from frametree.sources.writing import spreadsheet_text


def write(text: str, end: str = "\n") -> None:
    """Print the text. On a terminal, spell out any escape code in it, which would be obeyed."""
    if sys.stdout.isatty():
        text = re.sub(r"[^\t\n]+", lambda match: printable(match[0]), text)
    sys.stdout.write(text + end)


def write_json(result: pl.DataFrame | dict[str, Any]) -> None:
    """Print a dict, or a frame as a list of its rows, with null for NaN and infinity."""

    def finite(row: dict[str, Any]) -> dict[str, Any]:
        return {
            name: None if isinstance(value, float) and not math.isfinite(value) else value
            for name, value in row.items()
        }

    plain = (
        finite(result) if isinstance(result, dict) else [finite(row) for row in result.to_dicts()]
    )
    write(json.dumps(plain, default=str))


def write_table(table: pl.DataFrame, form: str) -> None:
    """Print a report as "json" or as "csv"."""
    if form == "json":
        write_json(table)
    else:
        write(for_a_spreadsheet(table).write_csv(), end="")


def for_a_spreadsheet(table: pl.DataFrame) -> pl.DataFrame:
    """Put any name or text that a spreadsheet would run as a formula in a form that it will not."""
    columns = {}
    for values in table:
        name = spreadsheet_text(values.name)
        if values.dtype in (pl.String, pl.Categorical, pl.Enum):
            values = values.alias("").cast(pl.String)
            safe = {text: spreadsheet_text(text) for text in values.drop_nulls().unique()}
            values = values.replace({text: new for text, new in safe.items() if new != text})
        columns[name] = values
    return pl.DataFrame(columns)


@contextlib.contextmanager
def whole_or_nothing() -> Iterator[IO[bytes]]:
    """Yield a file for UTF-8, and print it if the block succeeds.

    The file has no name, so it cannot be left behind.
    """
    with tempfile.TemporaryFile() as draft:
        yield draft
        draft.seek(0)
        if sys.stdout.isatty():
            with io.TextIOWrapper(draft, "utf-8", newline="\n") as lines:
                for line in lines:
                    write(line, end="")
        else:
            shutil.copyfileobj(draft, sys.stdout.buffer)
