"""What each command does. Its docstring is its help."""

import contextlib
import io
from collections.abc import Iterator, Sequence
from typing import IO, Any

import polars as pl
import pyarrow as pa

import frametree
from frametree.cli import stdout
from frametree.model.frames import check_nothing_overwritten
from frametree.model.storage import check_replaceable
from frametree.options import DEFINITIONS
from frametree.precompile import VARIANTS, precompile
from frametree.runtime.compiled import cache
from frametree.runtime.errors import FrametreeError
from frametree.sources.file_table import FileTable
from frametree.sources.files import compression_of, format_suffix, open_stream
from frametree.sources.inputs import open_source
from frametree.sources.locations import Location, locate, read_stdin, replacing
from frametree.sources.paths import Paths
from frametree.sources.source import Source, reading
from frametree.sources.text import TextTable
from frametree.sources.text_options import TextOptions
from frametree.sources.writing import output_format, spreadsheet_text, write_adding
from frametree.tree import Tree, load

FIT_FLAGS = {name: option for name, option in DEFINITIONS.items() if option.flag}


def _storage(given: Any) -> dict[str, Any]:
    if not all("=" in pair for pair in given.storage_options):
        raise FrametreeError("--storage-options takes pairs such as region=eu-west-1.")
    return dict(pair.split("=", 1) for pair in given.storage_options)


def _data(given: Any) -> Paths:
    names = ("separator", "header", "skip_rows", "sheet", "encoding", "decimal_comma", "day_first")
    text = TextOptions(
        **{name: getattr(given, name) for name in names},
        categories=tuple(given.categories),
        null_values=given.null_values and tuple(given.null_values),
        caller="command",
    )
    if given.data.count("-") > 1:
        raise FrametreeError("stdin can be read only once. Give - once.")
    paths = [read_stdin() if name == "-" else name for name in given.data]
    return Paths(paths, _storage(given), text)


def _files(source: Source) -> FileTable:
    assert isinstance(source.files, FileTable)
    return source.files


def _output(given: Any, inputs: Sequence[Location]) -> Location:
    if given.output == "-":
        raise FrametreeError("A model cannot be written to stdout. Give -o a file's name.")
    output = locate(given.output, _storage(given))
    if any(map(output.is_same_file, inputs)):
        raise FrametreeError(f"Writing {given.output} would destroy an input. Choose another path.")
    return output


def fit(given: Any) -> None:
    """Fit a tree and save it."""
    options = {name: getattr(given, name) for name in FIT_FLAGS if name in given}
    if options.get("ids") in (["none"], ["auto"]):
        options["ids"] = "auto" if options["ids"] == ["auto"] else None
    options |= {"count": False} if options.get("count") == "none" else {}
    with open_source(_data(given)) as source:
        check_replaceable(_output(given, [part.location for part in _files(source).parts]))
        tree = frametree.fit(source, given.target, **options)
    tree.save(given.output, storage_options=_storage(given))
    stdout.write(tree.describe())


def predict(given: Any) -> None:
    """Write the data with a prediction column added."""
    tree, name, paths = _tree(given), _output_name(given), _data(given)
    is_text = output_format(name) == "text"
    with open_source(paths, tree._model.inputs()) as source:
        source.require(inputs := tree.inputs)
    stored = [part.location for part in _files(source).parts]
    # A single file may be replaced, if the output holds all of it.
    is_whole = [str(file) for file in stored] == [str(paths.roots()[0])]
    kept = [locate(given.model, _storage(given)), *([] if is_whole else stored)]
    labels = [label for label in tree.classes or () if isinstance(label, str) and is_text]
    safe = {label: text for label in labels if (text := spreadsheet_text(label)) != label}

    def added(rows: pl.DataFrame) -> pl.DataFrame:
        """Only the labels are ours to make safe. The cells that pass through stay as they were."""
        rows = source.prepared(rows, inputs)
        new: pl.DataFrame
        if given.proba:
            new = tree.predict_proba(rows).rename(safe)
        else:
            found = tree.predict(rows)
            new = (found.cast(pl.String).replace(safe) if safe else found).to_frame()
        check_nothing_overwritten(new.columns, source.schema())
        return pl.DataFrame(new)

    if given.output == "-":
        sink = stdout.whole_or_nothing()
    else:
        output, lines = _output(given, kept), 0
        if isinstance(source.files, TextTable) and output.is_same_file(stored[0]):
            with output.failing():  # a file with no header gains one
                lines = _filled_lines(open_stream(output)) + (given.header is False)
        sink = _file(output, lines)
    with sink as stream, reading("or write the rows"):
        write_adding(_files(source), source.stored_names(inputs), added, name, stream)


def _output_name(given: Any) -> str:
    """A file's name, whose ending says how to write the predictions."""
    if given.output == "-":
        return f"stdout.{given.format or 'csv'}"
    if given.format and format_suffix(given.output) != f".{given.format}":
        raise FrametreeError(
            f"--format {given.format} does not match {given.output}, whose name sets its format. "
            "Leave one of them out."
        )
    return str(given.output)


@contextlib.contextmanager
def _file(output: Location, fewest_lines: int) -> Iterator[IO[bytes]]:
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
    """In any encoding: the zero bytes are those of UTF-16 and UTF-32."""
    with io.TextIOWrapper(stream, "latin-1") as lines:
        return sum(bool(line.strip(" \t\n\0")) for line in lines)


def _tree(given: Any) -> Tree:
    return load(given.model, storage_options=_storage(given))


def show(given: Any) -> None:
    """Print a saved tree."""
    tree = _tree(given)
    if given.format == "json":
        stdout.write_json(tree.rules())
    elif given.format == "rules":
        for leaf in tree.rules().iter_rows(named=True):
            stdout.write(f"[{leaf['node']}] {leaf['rule']} → {leaf.get('equation', leaf['value'])}")
    else:
        ways: dict[str, Any] = {
            "text": tree.to_text,
            "describe": tree.describe,
            "html": tree.to_html,
        }
        stdout.write(ways[given.format]())


def sql(given: Any) -> None:
    """Print a saved tree as one SQL expression."""
    tree = _tree(given)
    stdout.write(tree.to_sql(given.dialect, given.output, given.label))


def python(given: Any) -> None:
    """Print a saved tree as a Python module."""
    stdout.write(_tree(given).to_python(), end="")


def score(given: Any) -> None:
    """Print a saved tree's score on the data."""
    tree = _tree(given)
    found = tree.score(_data(given), given.metric)
    if given.format == "json":
        metric = given.metric or tree._model.target_type.default_metric
        stdout.write_json({"metric": metric, "score": found})
    else:
        stdout.write(str(found))


def segments(given: Any) -> None:
    """Print what the data shows in each leaf, or with no data what training did."""
    tree = _tree(given)
    found = tree.segments(_data(given) if given.data else None, given.label, at=given.at)
    if given.format == "json":
        stdout.write_json(found)
    else:
        texts = pl.col(pl.String, pl.Categorical, pl.Enum).cast(pl.String)
        safe = texts.map_elements(spreadsheet_text, pl.String)
        stdout.write(found.with_columns(safe).write_csv(), end="")


def check(given: Any) -> None:
    """Print how the data is unlike training, or with no data the fit's findings. Exit 3 if any."""
    found = _tree(given).check(_data(given) if given.data else None)
    given.status = 3 if found.height else 0  # set first, so that a closed pipe cannot hide it
    if given.format == "json":
        stdout.write_json(found)
    else:
        for kind, message in found.select("kind", "message").iter_rows():
            stdout.write(f"{kind}: {message}")


def compile_(given: Any) -> None:
    """Compile the inner loops now, so that no later run waits for them."""
    if (folder := cache.writable_folder()) is None:
        raise FrametreeError("No cache folder is writable. Name one in NUMBA_CACHE_DIR.")
    precompile(given.criteria or VARIANTS, given.surrogates)
    stdout.write(f"The compiled code is in {folder}")
