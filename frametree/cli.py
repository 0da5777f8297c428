"""The `frametree` command."""

import argparse
import os
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

import polars as pl
import pyarrow as pa

import frametree
from frametree.compiled import cache
from frametree.errors import FrametreeError
from frametree.options import DEFINITIONS
from frametree.precompile import VARIANTS, precompile
from frametree.sources.atomic import replacing
from frametree.sources.files import find_files, format_of
from frametree.sources.inputs import TextPath, open_source
from frametree.sources.source import reading
from frametree.sources.text_table import TextOptions
from frametree.sources.writing import copy_adding, spreadsheet_text, writer_for
from frametree.tree import Tree, load
from frametree.wording import printable

_FLAGS = {name: option for name, option in DEFINITIONS.items() if option.flag}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}. See {self.prog} --help.\n")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="frametree", description="Fit, run and read CART decision trees.")
    parser.add_argument("--version", action="version", version=frametree.__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(run: Callable[[Any], None], *positionals: str) -> argparse.ArgumentParser:
        added = commands.add_parser(run.__name__[1:], help=run.__doc__, description=run.__doc__)
        added.set_defaults(run=run)
        for name in positionals:
            about = "a file, glob or folder of Parquet, Arrow IPC, CSV or TSV"
            added.add_argument(
                name, metavar=name.upper(), help=about if name == "data" else "a saved tree"
            )
        return added

    fit = command(_fit, "data")
    fit.add_argument("--target", required=True, metavar="COLUMN", help="the column to predict")
    fit.add_argument("-o", "--output", required=True, metavar="MODEL", help="the file to write")
    for name, option in _FLAGS.items():
        form: dict[str, Any] = {"type": option.flag}
        if option.flag == "columns":
            form = {"nargs": "+", "action": "extend", "metavar": "COLUMN"}
        elif option.flag == "switch":
            form = {"action": argparse.BooleanOptionalAction}
        flag = "--" + name.replace("_", "-")
        fit.add_argument(flag, help=option.about, default=argparse.SUPPRESS, **form)
    predict = command(_predict, "model", "data")
    predict.add_argument(
        "-o", "--output", required=True, metavar="OUT", help=".parquet, .arrow, .csv or .tsv"
    )
    predict.add_argument("--proba", action="store_true", help="add a column for each class instead")
    for reader in (fit, predict):
        text = reader.add_argument_group("text files")
        text.add_argument(
            "--separator",
            type=lambda s: "\t" if s in ("tab", r"\t") else s,
            help="one character, or tab",
        )
        text.add_argument(
            "--header",
            action=argparse.BooleanOptionalAction,
            help="without one, the columns are column_1, column_2, ...",
        )
        text.add_argument("--encoding", help="such as cp1252")
        text.add_argument("--decimal-comma", action=argparse.BooleanOptionalAction)
        text.add_argument(
            "--categories", nargs="+", default=(), metavar="COLUMN", help="keep as text"
        )
    show = command(_show, "model")
    show.add_argument("--format", choices=("text", "describe", "rules", "html"), default="text")
    sql = command(_sql, "model")
    sql.add_argument("--dialect", default="duckdb", help="duckdb, sqlite or postgres")
    sql.add_argument("--output", default="prediction", help="prediction or leaf")
    ahead = command(_compile)
    ahead.add_argument("criteria", nargs="*", help=f"by default all: {', '.join(VARIANTS)}")
    ahead.add_argument("--surrogates", action="store_true", help="for --missing surrogate too")
    return parser


def _data(given: Any) -> TextPath:
    options = given.separator, given.header, given.encoding, given.decimal_comma
    return TextPath(given.data, TextOptions(*options, tuple(given.categories)))


def _protect(output: str, inputs: Sequence[Path]) -> None:
    path = Path(output).expanduser()
    if path.exists() and any(path.samefile(file) for file in inputs):
        raise FrametreeError(f"Writing {output} would destroy an input. Choose another path.")


def _fit(given: Any) -> None:
    """Fit a tree and save it."""
    _protect(given.output, find_files(given.data))
    options = {name: getattr(given, name) for name in _FLAGS if name in given}
    tree = frametree.fit(_data(given), given.target, **options)
    tree.save(given.output)
    print(tree.describe())


def _predict(given: Any) -> None:
    """Write the data with a prediction column added."""
    tree, files = load(given.model), find_files(given.data)
    # A single file may be replaced, since the output holds all of it.
    _protect(given.output, [Path(given.model).expanduser(), *(files if len(files) > 1 else [])])
    source = open_source(_data(given), tree._model.inputs())
    write = writer_for(Path(given.output), source.text)
    scored: pl.LazyFrame = tree.predict_proba(source) if given.proba else tree.predict(source)
    if tree.classes and format_of(Path(given.output)) == "text":
        scored = _safe_for_spreadsheets(scored, tree, given.proba)

    def added(rows: pa.Table) -> pa.Table:
        if given.proba:
            return tree.predict_proba(rows)
        return pa.table({"prediction": tree.predict(rows)})

    is_one_file = Path(given.data).expanduser().is_file()
    with replacing(given.output) as draft, reading("or write the rows"):
        if is_one_file and not source.text and format_of(files[0]) == format_of(Path(given.output)):
            copy_adding(files[0], added, draft)
        else:
            write(scored, draft)


def _safe_for_spreadsheets(scored: pl.LazyFrame, tree: Tree, proba: bool) -> pl.LazyFrame:
    """Only the labels are ours to change. The cells that pass through stay as they were."""
    labels = [label for label in tree.classes or () if isinstance(label, str)]
    changed = {label: safe for label in labels if (safe := spreadsheet_text(label)) != label}
    if proba or not changed:
        return scored.rename(changed)
    return scored.with_columns(pl.col("prediction").cast(pl.String).replace(changed))


def _show(given: Any) -> None:
    """Print a saved tree."""
    tree = load(given.model)
    if given.format == "rules":
        for node, rule, _, *values in tree.rules().iter_rows():
            print(printable(f"[{node}] {rule} → {values[-1]}"))
    else:
        print(
            {"text": tree.to_text, "describe": tree.describe, "html": tree.to_html}[given.format]()
        )


def _sql(given: Any) -> None:
    """Print a saved tree as one SQL expression."""
    print(load(given.model).to_sql(given.dialect, given.output))


def _compile(given: Any) -> None:
    """Compile the inner loops now, so that no later run waits for them."""
    if (folder := cache.writable_folder()) is None:
        raise FrametreeError("No cache folder is writable. Name one in NUMBA_CACHE_DIR.")
    precompile(given.criteria or VARIANTS, given.surrogates)
    print(f"The compiled code is in {folder}")


def main(arguments: Sequence[str] | None = None) -> int:
    given = _parser().parse_args(arguments)
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    try:
        given.run(given)
        sys.stdout.flush()
    except BrokenPipeError:  # as when piped to head
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (FrametreeError, OSError, MemoryError) as error:
        print(f"frametree: {printable(str(error)) or 'out of memory'}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    return 0
