"""Paths, globs and folders."""

import glob
import os
from pathlib import Path

from frametree.errors import FrametreeError
from frametree.sources.text_table import COMPRESSIONS

_FORMATS = (
    dict.fromkeys((".parquet", ".parq", ".pq"), "parquet")
    | dict.fromkeys((".arrow", ".feather", ".ipc"), "ipc")
    | dict.fromkeys((".csv", ".tsv", ".tab", ".txt"), "text")
)


def find_files(path: str | os.PathLike[str]) -> list[Path]:
    """The files that a path stands for, in name order. A name that exists is never a pattern."""
    root = Path(path).expanduser().absolute()
    if root.is_file():
        return [root]
    if root.is_dir():
        # Writers leave markers and checksums, such as _SUCCESS, beside the data.
        found = [
            file
            for file in root.rglob("*")
            if not any(part[0] in "._" and "=" not in part for part in file.relative_to(root).parts)
        ]
    else:
        found = [Path(name) for name in glob.glob(str(root), recursive=True)]
    files = sorted(file for file in found if file.is_file())
    if any(map(format_of, files)):  # then a note or a picture beside them is not data
        files = [file for file in files if format_of(file) or not file.suffix]
    if not files:
        raise FrametreeError(f"No file found at {os.fspath(path)}. Check the path.")
    if len(kinds := {format_of(file) or "parquet" for file in files}) > 1:
        raise FrametreeError(
            f"{os.fspath(path)} mixes {' and '.join(sorted(kinds))} files. Choose with a pattern, "
            "such as *.parquet."
        )
    return files


def format_of(file: Path) -> str | None:
    name = file.with_suffix("") if file.suffix.lower() in COMPRESSIONS else file
    return _FORMATS.get(name.suffix.lower())
