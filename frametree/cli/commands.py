"""The commands. The docstring of each is its text in `--help`."""

import contextlib
import io
from collections.abc import Iterator, Sequence
from typing import IO, Any, get_args

import polars as pl
import pyarrow as pa

import frametree
from frametree.cli import stdout
from frametree.explain.findings import Kind
from frametree.explain.plain import plain_rules
from frametree.features.feature import Feature
from frametree.model.frames import Compute, check_nothing_overwritten
from frametree.model.outputs import Request, output_of
from frametree.model.storage import check_replaceable
from frametree.options import DEFINITIONS
from frametree.precompile import VARIANTS, precompile
from frametree.runtime.compiled import cache
from frametree.runtime.errors import FrametreeError, unknown
from frametree.sources.file_table import FileTable
from frametree.sources.files import compression_of, format_suffix, open_stream
from frametree.sources.inputs import open_source
from frametree.sources.locations import Location, locate, read_stdin, replacing
from frametree.sources.paths import Paths
from frametree.sources.source import Source, reading
from frametree.sources.text import TextTable
from frametree.sources.text_options import TextOptions
from frametree.sources.writing import output_format, write_adding
from frametree.tree import Tree, load

_FINDINGS_STATUS = 3  # apart from 1 for an error, and 2 for wrong usage
FIT_FLAGS = {name: option for name, option in DEFINITIONS.items() if option.flag}


def _storage_options(args: Any) -> dict[str, Any]:
    if not all("=" in pair for pair in args.storage_options):
        raise FrametreeError("--storage-options takes pairs such as region=eu-west-1.")
    return dict(pair.split("=", 1) for pair in args.storage_options)


def _data(args: Any) -> Paths:
    """Return the data's paths, with the options for reading them as text."""
    names = ("separator", "header", "skip_rows", "sheet", "encoding", "decimal_comma", "day_first")
    text = TextOptions(
        **{name: getattr(args, name) for name in names},
        categories=tuple(args.categories),
        null_values=args.null_values and tuple(args.null_values),
        caller="command",
    )
    if args.data.count("-") > 1:
        raise FrametreeError("stdin can be read only once. Give - once.")
    paths = [read_stdin() if name == "-" else name for name in args.data]
    return Paths(paths, _storage_options(args), text)


def _files(source: Source) -> FileTable:
    assert isinstance(source.files, FileTable)
    return source.files


def _locations(source: Source) -> list[Location]:
    return [file.location for file in _files(source).fragments]


def _output(args: Any, inputs: Sequence[Location]) -> Location:
    """Locate the file to write, and refuse one that is also an input."""
    if args.output == "-":
        raise FrametreeError("A model cannot be written to stdout. Give -o a file's name.")
    output = locate(args.output, _storage_options(args))
    if any(map(output.is_same_file, inputs)):
        raise FrametreeError(f"Writing {args.output} would destroy an input. Choose another path.")
    return output


def fit(args: Any) -> None:
    """Fit a tree and save it."""
    options = {name: getattr(args, name) for name in FIT_FLAGS if name in args}
    if options.get("ids") == ["auto"]:
        options["ids"] = "auto"
    elif options.get("ids") == ["none"]:
        options["ids"] = None
    if options.get("count") == "none":
        options["count"] = False
    with open_source(_data(args)) as source:
        check_replaceable(_output(args, _locations(source)))
        tree = frametree.fit(source, args.target, **options)
    tree.save(args.output, storage_options=_storage_options(args))
    stdout.write(tree.describe())


def _output_options(args: Any) -> dict[str, Any]:
    """Return the options that shape a tree's outputs."""
    return {name: getattr(args, name) for name in ("label", "level", "top", "at", "prefix")}


def predict(args: Any) -> None:
    """Write the data with a prediction column added, or with other outputs."""
    tree = _load_tree(args)
    name = _output_name(args)
    paths = _data(args)
    columns, compute = _to_add(args, tree)
    with open_source(paths, columns) as source:
        inputs = [column.source for column in columns]
        source.require(inputs)
    stored = _locations(source)
    # A single file may be replaced, if the output holds all of it.
    is_whole = [str(file) for file in stored] == [str(paths.roots()[0])]
    protected = [locate(args.model, _storage_options(args))]
    if not is_whole:
        protected += stored

    def new_columns(rows: pl.DataFrame) -> pl.DataFrame:
        added = compute(source.prepared(rows, inputs))
        # Only what we add is ours to make safe. The cells that pass through stay as they were.
        added = stdout.for_a_spreadsheet(added) if output_format(name) == "text" else added
        check_nothing_overwritten(added.columns, source.schema())
        return added

    if args.output == "-":
        sink = stdout.whole_or_nothing()
    else:
        output = _output(args, protected)
        fewest_lines = 0
        if isinstance(source.files, TextTable) and output.is_same_file(stored[0]):
            with output.failing():
                fewest_lines = _filled_lines(open_stream(output))
            if args.header is False:  # a file with no header gains one
                fewest_lines += 1
        sink = _replacing_file(output, fewest_lines)
    with sink as stream, reading("or write the rows"):
        write_adding(_files(source), source.stored_names(inputs), new_columns, name, stream)


def _to_add(args: Any, tree: Tree) -> tuple[list[Feature], Compute]:
    """Return the columns that `predict` reads, and the function that gives those it adds."""
    model = tree._model
    if not args.proba:
        request = Request(args.add or "prediction", **_output_options(args))
        output = output_of(model, request, plain_rules)
        return output.inputs(model), output.compute
    if args.add or args.label is not None or args.at:
        raise FrametreeError("--proba adds only a column for each class. Use --add proba instead.")

    def probabilities(rows: pl.DataFrame) -> pl.DataFrame:
        return tree.predict_proba(rows).rename(lambda name: args.prefix + name)

    return model.inputs(), probabilities


def _output_name(args: Any) -> str:
    """Return a file's name whose ending says how to write the predictions, even for stdout."""
    if args.output == "-":
        return f"stdout.{args.format or 'csv'}"
    if args.format and format_suffix(args.output) != f".{args.format}":
        raise FrametreeError(
            f"--format {args.format} does not match {args.output}, whose name sets its format. "
            "Leave one of them out."
        )
    return str(args.output)


@contextlib.contextmanager
def _replacing_file(output: Location, fewest_lines: int) -> Iterator[IO[bytes]]:
    """Yield a stream that replaces the output, unless it ends with too few lines of text."""
    compression = compression_of(output.name)
    with replacing(output) as draft:
        with pa.output_stream(draft, compression) as stream:
            yield stream
        if fewest_lines and _filled_lines(pa.input_stream(draft, compression)) < fewest_lines:
            raise FrametreeError(
                f"Writing over {output} would lose the lines around its table, such as a title or "
                "a footer. Give -o another path."
            )


def _filled_lines(stream: Any) -> int:
    """Count the lines that are not blank, in any encoding: UTF-16 and UTF-32 add zero bytes."""
    with io.TextIOWrapper(stream, "latin-1") as lines:
        return sum(bool(line.strip(" \t\n\0")) for line in lines)


def _load_tree(args: Any) -> Tree:
    return load(args.model, storage_options=_storage_options(args))


def show(args: Any) -> None:
    """Print a saved tree."""
    tree = _load_tree(args)
    if args.format == "json":
        stdout.write_json(tree.rules())
    elif args.format == "rules":
        for leaf in tree.rules().iter_rows(named=True):
            stdout.write(f"[{leaf['node']}] {leaf['rule']} → {leaf.get('equation', leaf['value'])}")
    else:
        printers: dict[str, Any] = {
            "text": tree.to_text,
            "describe": tree.describe,
            "html": tree.to_html,
        }
        stdout.write(printers[args.format]())


def sql(args: Any) -> None:
    """Print a saved tree as one SQL expression, or with --table as a whole SELECT."""
    outputs = args.output or ["prediction"]
    options = _output_options(args)
    stdout.write(_load_tree(args).to_sql(args.dialect, outputs, table=args.table, **options))


def python(args: Any) -> None:
    """Print a saved tree as a Python module."""
    stdout.write(_load_tree(args).to_python(), end="")


def score(args: Any) -> None:
    """Print a saved tree's score on the data."""
    tree = _load_tree(args)
    value = tree.score(_data(args), args.metric)
    if args.format == "json":
        metric = args.metric or tree._model.target_type.default_metric
        stdout.write_json({"metric": metric, "score": value})
    else:
        stdout.write(str(value))


def segments(args: Any) -> None:
    """Print what the data shows in each leaf, or with no data what training did."""
    tree = _load_tree(args)
    table = tree.segments(_data(args) if args.data else None, args.label, at=args.at)
    stdout.write_table(table, args.format)


def bands(args: Any) -> None:
    """Print what the data shows in each band of the prediction, from the highest down."""
    table = _load_tree(args).bands(_data(args), args.n, args.by, label=args.label)
    stdout.write_table(table, args.format)


def compare(args: Any) -> None:
    """Print two saved trees' scores on the data, with the interval of each difference."""
    other = load(args.other, storage_options=_storage_options(args))
    stdout.write_table(_load_tree(args).compare(other, _data(args)), args.format)


def check(args: Any) -> None:
    """Print how the data is unlike training, or with no data the fit's findings. Exit 3 if any."""
    tree = _load_tree(args)
    header = tree._model.header
    known = [*get_args(Kind), *header.features, *header.regressors, tree.target]
    known += [score.column for score in header.tuning.scores if score.column]
    for name in args.ignore:
        if name not in known:
            raise unknown("kind of finding or column", name, dict.fromkeys(known))
    findings = tree.check(_data(args) if args.data else None)
    findings = findings.remove(pl.any_horizontal(pl.col("kind", "column").is_in(args.ignore)))
    # The status is set first, so that a closed pipe cannot hide it.
    args.status = _FINDINGS_STATUS if findings.height else 0
    if args.format == "json":
        stdout.write_json(findings)
    else:
        for kind, message in findings.select("kind", "message").iter_rows():
            stdout.write(f"{kind}: {message}")


def compile_(args: Any) -> None:
    """Compile the inner loops now, so that no later run waits for them."""
    if (folder := cache.writable_folder()) is None:
        raise FrametreeError("No cache folder is writable. Name one in NUMBA_CACHE_DIR.")
    precompile(args.criteria or VARIANTS, args.surrogates)
    stdout.write(f"The compiled code is in {folder}")
