"""CSV and TSV files as typed tables."""

import math
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import polars as pl

from frametree.errors import FrametreeError, listing, unknown
from frametree.features.feature import Feature
from frametree.forks import refuse_if_forked
from frametree.sources import text_types
from frametree.sources.files import find_files
from frametree.sources.source import Source, TextLayout, check_unique
from frametree.sources.text_table import TextOptions, read_cells
from frametree.sources.text_types import Unreadable


def read_text(
    path: str | os.PathLike[str],
    *,
    separator: str | None = None,
    header: bool | None = None,
    encoding: str | None = None,
    decimal_comma: bool | None = None,
    categories: str | Iterable[str] = (),
) -> pl.DataFrame:
    """Read a CSV or TSV file as `fit` does, for the files that need telling.

    With `header=False` the columns are column_1, column_2 and so on. `categories` names columns
    to keep as text though they look like numbers or dates. Anything left as None is found from
    the file, and a file that leaves it in doubt is refused.
    """
    refuse_if_forked()
    kept = (categories,) if isinstance(categories, str) else tuple(categories)
    options = TextOptions(separator, header, encoding, decimal_comma, kept)
    source = from_text(find_files(path), options, None)
    return source.collect(source.schema().names())


def from_text(
    files: Sequence[Path], options: TextOptions, wanted: Sequence[Feature] | None
) -> Source:
    """`wanted` gives a fitted tree's columns, whose kinds then say how to read them."""
    tables, separators = zip(
        *(_read_table(file, options, wanted is not None) for file in files), strict=True
    )
    for file, table in zip(files, tables, strict=True):
        if set(table.columns) != set(tables[0].columns):
            raise FrametreeError(
                f"{file} has other columns than {files[0]}: {listing(table.columns)}."
            )
    cells = pl.concat(tables, how="diagonal")
    for name in set(options.categories) - set(cells.columns):
        raise unknown("column", name, cells.columns)
    commas = options.decimal_comma
    if commas is None:
        commas = text_types.writes_decimal_commas(cells, separators[0])
    kinds = {column.source: column for column in wanted or ()}
    kinds |= {name: Feature(name, "category") for name in options.categories if name not in kinds}
    typed, unreadable = {}, {}
    for name in cells.columns:
        typed[name] = values = cells.get_column(name).alias("")
        try:
            if name in kinds:
                typed[name] = text_types.convert(values, kinds[name], bool(commas))
            elif wanted is None:
                typed[name] = text_types.infer(values, bool(commas))
            if commas is None and typed[name].dtype.is_float():
                text_types.check_not_grouped(values)
        except Unreadable as reason:
            unreadable[name] = str(reason)
    if wanted is None:
        _check_no_totals(files[-1], cells, typed.values())
    # An unnamed first column is where pandas and R write their row labels.
    index = ("",) if cells.columns[0] == "" else ()
    layout = TextLayout(cells, separators[0], bool(commas))
    return Source(
        "lazy", pl.DataFrame(typed), unreadable=unreadable, index_columns=index, text=layout
    )


def _check_no_totals(file: Path, cells: pl.DataFrame, typed: Iterable[pl.Series]) -> None:
    """A spreadsheet's last row of sums would be a huge outlier."""
    if cells.height < 3 or not any(
        re.search(r"(?i)\b(totals?|sum)\b", c or "") for c in cells.row(-1)
    ):
        return
    for values in (v.cast(pl.Float64) for v in typed if v.dtype.is_numeric()):
        if values[-1] and math.isclose(values[-1], values[:-1].sum(), rel_tol=1e-3):
            raise FrametreeError(
                f"The last row of {file} holds totals: "
                f"{listing(filter(None, cells.row(-1)), 4)}. Remove it."
            )


def _read_table(file: Path, options: TextOptions, every_row: bool) -> tuple[pl.DataFrame, str]:
    """A prediction takes `every_row`, even one with all cells empty, so that positions hold."""
    cells, separator = read_cells(file, options)
    is_filled = pl.any_horizontal(pl.all().str.strip_chars() != "").fill_null(False)
    below_header = is_filled.cum_max() | (options.header is False)
    above_padding = is_filled.cum_max(reverse=True) | (cells.width == 1)  # as spreadsheets leave
    cells = cells.filter(below_header & above_padding if every_row else is_filled)
    if cells.is_empty():
        raise FrametreeError(f"{file} is empty.")
    if options.header is False:
        names = [f"column_{index + 1}" for index in range(cells.width)]
        return cells.rename(dict(zip(cells.columns, names, strict=True))), separator
    cells = pl.DataFrame([column for column in cells if column.count()])
    names = [(name or "").strip() for name in cells.row(0)]
    if options.header is None and _starts_with_data(cells):
        raise FrametreeError(
            f"The first row of {file} looks like data and not a header: {listing(names, 5)}. Say "
            "which with read_text(path, header=False or True), or --no-header or --header."
        )
    if "" in names[1:]:
        raise FrametreeError(
            f"Column {names.index('', 1) + 1} of {file} has no name. If the first row, "
            f"{listing(filter(None, names), 3)}, is a title above the header, remove it; "
            "or else name the column."
        )
    check_unique(names)
    return pl.DataFrame(dict(zip(names, cells[1:], strict=True))), separator


def _starts_with_data(cells: pl.DataFrame) -> bool:
    """A header stands out, as a word above numbers or dates, or as a word that never recurs."""
    signs = 0
    for column in cells.head(1000):
        values = column.alias("").str.strip_chars()
        is_figure = values.str.contains(r"^[^\p{L}]*\d([^\p{L}]|[eETZ])*$")
        if values[0] is None or values[0] in text_types.MISSING_WORDS:
            continue
        if is_figure[0]:
            signs += 1
        elif 2 * is_figure.sum() > values.count() - 1:
            return False
        else:
            signs += (values == values[0]).sum() > 1
    return signs > 0
