"""What a user may say about a text file or a workbook."""

import shlex
from dataclasses import dataclass
from typing import Any

from frametree.options.checks import check_count
from frametree.runtime.errors import FrametreeError


@dataclass(frozen=True)
class TextOptions:
    """None leaves the choice to the reader, which refuses a file that it cannot be sure of."""

    separator: str | None = None
    header: bool | None = None
    encoding: str | None = None
    decimal_comma: bool | None = None
    categories: tuple[str, ...] = ()
    day_first: bool | None = None
    null_values: tuple[str, ...] | None = None
    skip_rows: int | None = None
    sheet: str | None = None
    caller: str = "fit"  # or "read_text", or "command": whose terms a remedy is given in

    def __post_init__(self) -> None:
        if self.skip_rows is not None:
            check_count("skip_rows", self.skip_rows, 0)
        if not isinstance(self.sheet, str | None):
            raise FrametreeError(f"sheet takes a sheet's name, not {self.sheet!r}.")

    def remedy(self, option: str, *values: Any) -> str:
        """How this caller gives the option one of these values."""
        if self.caller != "command":
            given = f"{option}={' or '.join(map(repr, values))}"
            is_own = self.caller == "read_text" or option == "exclude"
            return given if is_own else f"ft.read_text(path, {given}) as the data"
        flag = option.replace("_", "-")
        if isinstance(values[0], bool):
            return " or ".join(f"--{flag}" if value else f"--no-{flag}" for value in values)
        listed = values[0] if isinstance(values[0], list) else values[:1]
        return f"--{flag} {shlex.join(map(str, listed))}"
