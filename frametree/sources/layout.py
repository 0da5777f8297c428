"""What a file's first lines show: its separator, and which row is its header."""

import contextlib
import csv
import io
import itertools
import re
import statistics
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import polars as pl

from frametree.sources.total_names import BARE_TOTAL, FIGURE
from frametree.text.one_value import MISSING_AMONG_VALUES

HEAD_ROWS = 200
_MOST_TITLE_LINES = 12
_SEPARATORS = "\t;|,"  # the comma last, since it also turns up inside names and numbers
_END = "\x1f\x1f"  # a line put after the last, which an unclosed quote swallows


def single_spaced(text: str) -> str:
    """Leave one space between the cells of columns that were aligned, and none around a line."""
    spaced = pl.Series([text.replace("\t", " ")])
    single = spaced.str.replace_all(r'("[^"\r\n]*")|( ) +', "${1}${2}")
    return str(single.str.replace_all(r"(?mR)^ | $", "").item())


def split_head(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    """Split a file's first lines, whose lengths differ and show where its table starts."""
    if separator == " ":
        lines = io.StringIO(single_spaced("".join(lines)), newline="")
    rows = csv.reader(itertools.chain(lines, [_END]), delimiter=separator)
    last = next(rows)
    for row in rows:
        yield last
        last = row
    if last != [_END]:
        raise csv.Error(repr(last[-1].removesuffix(_END)[:40]))


def find_separator(lines: list[str]) -> str:
    """The one that gives most rows the same number of cells.

    DuckDB's sniffer and Python's each go wrong on a title, a ragged row or decimal commas.
    """

    def agreeing_rows(separator: str) -> int:
        widths: list[int] = []
        with contextlib.suppress(csv.Error):  # the lines may end within quotes
            widths.extend(len(row) for row in split_head(lines, separator) if row)
        return widths.count(usual) if (usual := _usual(widths)) > 1 else 0

    def most_have(pattern: str) -> bool:
        return 2 * sum(bool(re.search(pattern, line)) for line in lines) > len(lines)

    best = max(_SEPARATORS, key=agreeing_rows)
    count, spaced = agreeing_rows(best), agreeing_rows(" ")
    if best == "\t" and spaced >= count and most_have(r"\d\.?  +[-.\d]"):
        return " "
    is_bare = 2 * count < spaced and most_have(r"\S  +\S|(^| )[-.\d]+ [-.\d]+\s+\S|\.\d+ [-.\d]+\s")
    return " " if is_bare and len(lines[0].split()) != 1 else best if count else ","


class Header(NamedTuple):
    names: list[str]  # for each place in a row, and "" where there is none
    columns: list[str]  # those that have a name or values
    end: int  # the first row below it
    titles: int  # filled lines above it
    like_data: list[str]  # its cells, if they may as well be a row of the table


def find_header(rows: list[list[str]], has_header: bool | None, may_have_titles: bool) -> Header:
    """Some row must have a filled cell."""
    rows = [[cell.strip() for cell in row] for row in rows]
    filled = [place for place, row in enumerate(rows) if any(row)]
    lengths = [len(rows[place]) for place in filled]
    width, like_data = _usual(lengths), []
    top = filled[0]
    if may_have_titles and has_header is not False:
        top = _below_titles(rows, _below_comments(rows, filled), width)
    elif has_header is not False and len(filled) > 1 and len(rows[top]) == width - 1:
        top = filled[1]  # so that a header with no cell for the row labels is found above it
    names, body = rows[top], [row for row in rows[top + 1 :] if len(row) >= width]
    if has_header is False:
        width = max(n for n in lengths if n == width or lengths.count(n) > 1)
        names, top = [f"column_{place + 1}" for place in range(width)], -1
    elif _is_data(names, body):
        if above := _header_above(rows[top - 1] if top else [], [names, *body], width):
            names, top, body = above, top - 1, [names, *body]
        else:
            like_data = names
    elif not any(names[width:]) and lengths.count(len(names)) == 1:
        names = names[:width]
    used = {place for row in body for place, cell in enumerate(row) if cell}
    names = _distinct(names, used)
    columns = [name for place, name in enumerate(names) if name or place in used]
    return Header(names, columns, top + 1, sum(place < top for place in filled), like_data)


def _distinct(written: list[str], used: set[int]) -> list[str]:
    """A repeated name is numbered as pandas does it. A first column may keep having none."""
    names, own, taken = [], set(written), set()
    for place, name in enumerate(written):
        name = name or (f"column_{place + 1}" if place and place in used else "")
        if name and name in taken:
            others = (f"{name}.{count}" for count in itertools.count(1))
            name = next(other for other in others if other not in own and other not in taken)
        names.append(name)
        taken.add(name)
    return names


def _usual(lengths: list[int]) -> int:
    """The commonest length of a row, but for a run of notes at the foot."""
    table = list(itertools.dropwhile(lambda length: length == 1, reversed(lengths)))
    return statistics.mode(table if len(table) > 2 else reversed(lengths or [1]))


def _header_above(names: list[str], body: list[list[str]], width: int) -> list[str]:
    """The names in a row that was taken for a title, if they fit the data right below it."""
    if len(names) >= width:
        is_title = names[1:].count("") > 1 and (not names[1] or FIGURE.fullmatch(names[1]))
        return [] if is_title or not any(names) else names
    # R gives its row labels no header cell, and other writers end only the data rows.
    if len(names) != max(width - 1, 2) or not all(names):
        return []
    if not any(row[-1] for row in body):
        return [*names, ""]
    return ["", *names] if len({row[0] for row in body}) == len(body) else []


def _below_comments(rows: list[list[str]], filled: list[int]) -> list[int]:
    """Pass over the first lines that start with #. The last of them may be the header."""
    comments = len(list(itertools.takewhile(lambda at: rows[at][0].startswith("#"), filled)))
    for skipped in (comments, comments - 1) if 0 < comments < len(filled) else ():
        first, *body = rows[filled[skipped] :]
        # Among words alone, one such line is likelier to be the header.
        is_header = any(_words_above_figures(first, body)) or skipped > 1
        if is_header and not _is_data(first, body):
            return filled[skipped:]
    return filled


def _below_titles(rows: list[list[str]], filled: list[int], width: int) -> int:
    """A title has other separators than the table, or fills few of its cells, or is a comment."""
    fullest = max(sum(map(bool, rows[place])) for place in filled)

    def is_title(row: list[str]) -> bool:
        is_sparse = 2 * sum(map(bool, row)) <= fullest and not all(row[1:width] or [""])
        is_comment = row[0].startswith(("# ", "##", "```"))
        is_total = BARE_TOTAL.match(row[0]) and any(map(FIGURE.fullmatch, row))
        is_wide = any(row[width:]) and sum(len(other) == len(row) for other in rows) == 1
        return bool(len(row) < width or is_wide or is_comment or is_sparse or is_total)

    top = next((place for place in filled if not is_title(rows[place])), filled[0])
    # Details such as "Exported,2024-01-31" can fill a narrow table, but a gap then follows them.
    for place in filled:
        if (
            top < place <= _MOST_TITLE_LINES
            and not any(rows[place - 1])
            and not is_title(rows[place])
        ):
            words = list(_words_above_figures(rows[place], rows[place + 1 :]))
            return place if words and all(words) else top
    return top


def _words_above_figures(row: list[str], body: list[list[str]]) -> Iterator[bool]:
    """For each column that is mostly numbers or dates: whether the row has a word there."""
    columns = itertools.zip_longest(*body, fillvalue="")
    return (
        not (FIGURE.fullmatch(cell) or cell.lower() in MISSING_AMONG_VALUES)
        for cell, below in zip(row, columns, strict=False)
        if 2 * sum(bool(FIGURE.fullmatch(value)) for value in below) > sum(map(bool, below))
    )


def _is_data(row: list[str], body: list[list[str]]) -> bool:
    """A header is a word above figures, or a run of years, or words that never recur."""
    figures = [cell for cell in row if FIGURE.fullmatch(cell)]
    years = [int(cell) for cell in figures if re.fullmatch(r"(1[89]|20)\d\d", cell)]
    steps = {later - earlier for earlier, later in itertools.pairwise(years)}
    recurs = any(
        cell and cell == other for below in body for cell, other in zip(row, below, strict=False)
    )
    is_years = len(years) == len(figures) and len(steps) == 1 and not recurs
    return not (is_years or any(_words_above_figures(row, body))) and bool(figures or recurs)
