"""The commands' arguments."""

import argparse
from collections.abc import Callable
from typing import Any, NoReturn

import frametree
from frametree.cli import commands
from frametree.export.dialects import DIALECTS
from frametree.precompile import VARIANTS
from frametree.runtime.wording import printable


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {printable(message)}. See {self.prog} --help.\n")


def make_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="frametree", description="Fit, run and read CART decision trees.")
    parser.add_argument("--version", action="version", version=frametree.__version__)
    choices = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(run: Callable[[Any], None], *positionals: str) -> argparse.ArgumentParser:
        title = run.__name__.removesuffix("_")
        added = choices.add_parser(title, help=run.__doc__, description=run.__doc__)
        added.set_defaults(run=run)
        for name in positionals:
            if name == "data":
                about = "files, globs, folders or URLs, or - for stdin"
                data = added.add_argument(name, metavar="DATA", nargs="+", help=about)
                # Not nargs="*", which would refuse data that comes after an option.
                data.required = run not in (commands.segments, commands.check)
            else:
                added.add_argument(name, metavar="MODEL", help="a saved tree")
        if positionals:
            added.add_argument(
                "--storage-options", nargs="+", default=[], metavar="KEY=VALUE", help="for URLs"
            )
        return added

    fit = command(commands.fit, "data")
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
    predict = command(commands.predict, "model", "data")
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
    score = command(commands.score, "model", "data")
    score.add_argument("--metric", help="such as auc or rmse; by default accuracy, r2 or d2")
    score.add_argument("--format", choices=("text", "json"), default="text")
    segments = command(commands.segments, "model", "data")
    segments.add_argument("--label", help="the class whose rate is shown")
    segments.add_argument("--at", nargs="+", type=float, metavar="TIME", help="for survival")
    segments.add_argument("--format", choices=("csv", "json"), default="csv")
    check = command(commands.check, "model", "data")
    check.add_argument("--format", choices=("text", "json"), default="text")
    for reader in (fit, predict, score, segments, check):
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
        text.add_argument("--skip-rows", type=int, metavar="N", help="the lines above the header")
        text.add_argument("--sheet", metavar="NAME", help="of a workbook")
        text.add_argument("--encoding", help="such as cp1252")
        text.add_argument("--decimal-comma", action=argparse.BooleanOptionalAction)
        text.add_argument("--day-first", action=argparse.BooleanOptionalAction)
        text.add_argument("--null-values", nargs="+", metavar="WORD", help="that mean missing")
        text.add_argument(
            "--categories", nargs="+", default=(), metavar="COLUMN", help="keep as text"
        )
    show = command(commands.show, "model")
    show.add_argument(
        "--format",
        choices=("text", "describe", "rules", "json", "html"),
        default="text",
        help="json gives the rules",
    )
    sql = command(commands.sql, "model")
    sql.add_argument("--dialect", default="duckdb", help=", ".join(DIALECTS))
    sql.add_argument("--output", default="prediction", help="prediction, leaf or proba")
    sql.add_argument("--label", help="the class whose probability --output proba gives")
    command(commands.python, "model")
    ahead = command(commands.compile_)
    ahead.add_argument("criteria", nargs="*", help=f"by default all: {', '.join(VARIANTS)}")
    ahead.add_argument("--surrogates", action="store_true", help="for --missing surrogate too")
    return parser
