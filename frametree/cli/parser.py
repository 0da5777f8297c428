"""The commands' arguments."""

import argparse
import functools
from collections.abc import Callable
from typing import Any, NoReturn, get_args

import frametree
from frametree.cli import commands
from frametree.export.dialects import DIALECTS
from frametree.model.outputs import OutputName
from frametree.precompile import VARIANTS
from frametree.runtime.wording import printable


class _Parser(argparse.ArgumentParser):
    """A parser that reports wrong usage in one line."""

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {printable(message)}. See {self.prog} --help.\n")


def make_parser() -> argparse.ArgumentParser:
    """Return the parser of the whole command line. It sets `run` to the command's function."""
    parser = _Parser(prog="frametree", description="Fit, run and read CART decision trees.")
    parser.add_argument("--version", action="version", version=frametree.__version__)
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    command = functools.partial(_add_command, subparsers)

    fit = command(commands.fit, "data")
    _add_fit_options(fit)

    predict = command(commands.predict, "model", "data")
    _add_predict_options(predict)

    score = command(commands.score, "model", "data")
    score.add_argument("--metric", help="such as auc or rmse; by default accuracy, r2 or d2")
    score.add_argument("--format", choices=("text", "json"), default="text")

    segments = command(commands.segments, "model", "data")
    segments.add_argument("--label", help="the class whose rate is shown")
    segments.add_argument("--at", nargs="+", type=float, metavar="TIME", help="for survival")

    bands = command(commands.bands, "model", "data")
    bands.add_argument("-n", type=int, default=10, help="the most bands; by default 10")
    bands.add_argument("--by", metavar="COLUMN", help="repeat the bands for each of its values")
    bands.add_argument("--label", help="the class whose probability ranks the rows")

    compare = command(commands.compare, "model", "other", "data")

    for report in (segments, bands, compare):
        report.add_argument("--format", choices=("csv", "json"), default="csv")

    check = command(commands.check, "model", "data")
    check.add_argument("--format", choices=("text", "json"), default="text")
    check.add_argument(
        "--ignore",
        nargs="+",
        action="extend",
        default=[],
        metavar="NAME",
        help="kinds of finding, such as shift, or columns",
    )

    for reader in (fit, predict, score, segments, bands, compare, check):
        _add_text_options(reader)

    show = command(commands.show, "model")
    show.add_argument(
        "--format",
        choices=("text", "describe", "rules", "json", "html"),
        default="text",
        help="json gives the rules",
    )

    sql = command(commands.sql, "model")
    sql.add_argument("--dialect", default="duckdb", help=", ".join(DIALECTS))
    sql.add_argument("--table", nargs="+", metavar="NAME", help="or its parts, as: sales customers")
    _add_output_options(sql, "--output")

    command(commands.python, "model")

    ahead = command(commands.compile_)
    ahead.add_argument("criteria", nargs="*", help=f"by default all: {', '.join(VARIANTS)}")
    ahead.add_argument("--surrogates", action="store_true", help="for --missing surrogate too")
    return parser


def _add_command(
    subparsers: Any, run: Callable[[Any], None], *positionals: str
) -> argparse.ArgumentParser:
    """Add a command that has the name and docstring of `run`, and takes a model, data or both."""
    title = run.__name__.removesuffix("_")
    command: argparse.ArgumentParser = subparsers.add_parser(
        title, help=run.__doc__, description=run.__doc__
    )
    command.set_defaults(run=run)
    for name in positionals:
        if name == "data":
            about = "files, globs, folders or URLs, or - for stdin"
            data = command.add_argument(name, metavar="DATA", nargs="+", help=about)
            # Not nargs="*", which would refuse data that comes after an option.
            data.required = run not in (commands.segments, commands.check)
        else:
            command.add_argument(name, metavar=name.upper(), help="a saved tree")
    if positionals:
        command.add_argument(
            "--storage-options", nargs="+", default=[], metavar="KEY=VALUE", help="for URLs"
        )
    return command


def _add_fit_options(fit: argparse.ArgumentParser) -> None:
    fit.add_argument("--target", required=True, metavar="COLUMN", help="the column to predict")
    fit.add_argument("-o", "--output", required=True, metavar="MODEL", help="the file to write")
    for name, option in commands.FIT_FLAGS.items():
        form: dict[str, Any] = {"type": option.flag}
        if option.flag == "columns":
            form = {"nargs": "+", "action": "extend", "metavar": "COLUMN"}
        elif option.flag == "switch":
            form = {"action": argparse.BooleanOptionalAction}
        flag = "--" + name.replace("_", "-")
        fit.add_argument(flag, help=option.about, default=argparse.SUPPRESS, **form)


def _add_predict_options(predict: argparse.ArgumentParser) -> None:
    predict.add_argument(
        "-o",
        "--output",
        default="-",
        metavar="OUT",
        help=".parquet, .arrow, .csv, .tsv, .jsonl, or compressed as .csv.gz; by default stdout",
    )
    predict.add_argument(
        "--format", choices=("csv", "tsv", "jsonl"), help="on stdout; by default csv"
    )
    predict.add_argument("--proba", action="store_true", help="add a column for each class instead")
    _add_output_options(predict, "--add")


def _add_output_options(command: argparse.ArgumentParser, flag: str) -> None:
    """Add the flag that lists a tree's outputs, and the options that shape them."""
    outputs = command.add_argument_group("outputs")
    outputs.add_argument(
        flag,
        type=lambda names: names.split(","),
        action="extend",
        metavar="NAME,...",
        help=f"any of {', '.join(get_args(OutputName))}; by default prediction",
    )
    outputs.add_argument("--label", help="the class for proba and reasons")
    outputs.add_argument("--level", type=float, default=0.9, help="of an interval; by default 0.9")
    outputs.add_argument("--top", type=int, default=3, help="how many reasons; by default 3")
    outputs.add_argument("--at", nargs="+", type=float, metavar="TIME", help="for survival")
    outputs.add_argument("--prefix", default="", help="for the names of the outputs")


def _add_text_options(reader: argparse.ArgumentParser) -> None:
    """Add the options for reading text files to a command that takes data."""
    text = reader.add_argument_group("text files")
    text.add_argument(
        "--separator",
        type=lambda name: "\t" if name in ("tab", r"\t") else name,
        help="one character, or tab",
    )
    text.add_argument(
        "--header",
        action=argparse.BooleanOptionalAction,
        help="without one, the columns are column_1, column_2, ...",
    )
    text.add_argument("--skip-rows", type=int, metavar="N", help="the lines above the header")
    text.add_argument("--sheet", metavar="NAME", help="of a workbook")
    text.add_argument("--encoding", help="such as cp1252")
    text.add_argument("--decimal-comma", action=argparse.BooleanOptionalAction)
    text.add_argument("--day-first", action=argparse.BooleanOptionalAction)
    text.add_argument("--null-values", nargs="+", metavar="WORD", help="that mean missing")
    text.add_argument("--categories", nargs="+", default=(), metavar="COLUMN", help="keep as text")
