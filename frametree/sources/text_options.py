"""What a user may say about a text file or a workbook."""

import shlex
from dataclasses import dataclass
from typing import Any

from frametree.options.checks import check_count
from frametree.runtime.errors import FrametreeError


@dataclass(frozen=True)
class TextOptions:
    """The options of `read_text`, which the command line also takes.

    None leaves the choice to the reader, which refuses a file that it cannot be sure of.
    """

    separator: str | None = None
    header: bool | None = None
    encoding: str | None = None
    decimal_comma: bool | None = None
    categories: tuple[str, ...] = ()
    day_first: bool | None = None
    null_values: tuple[str, ...] | None = None
    skip_rows: int | None = None
    sheet: str | None = None
    caller: str = "fit"  # or "read_text", or "command": whose terms a remedy is argument in

    def __post_init__(self) -> None:
        if self.skip_rows is not None:
            check_count("skip_rows", self.skip_rows, 0)
        if not isinstance(self.sheet, str | None):
            raise FrametreeError(f"sheet takes a sheet's name, not {self.sheet!r}.")

    def remedy(self, option: str, *values: Any) -> str:
        """Spell out how this caller would give the option one of these values, for a message."""
        if self.caller != "command":
            argument = f"{option}={' or '.join(map(repr, values))}"
            takes_it = self.caller == "read_text" or option == "exclude"
            return argument if takes_it else f"ft.read_text(path, {argument}) as the data"
        flag = option.replace("_", "-")
        if isinstance(values[0], bool):
            return " or ".join(f"--{flag}" if value else f"--no-{flag}" for value in values)
        listed = values[0] if isinstance(values[0], list) else values[:1]
        return f"--{flag} {shlex.join(map(str, listed))}"
