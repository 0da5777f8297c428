"""Find a file's separator and its header, from its first lines."""

import contextlib
import csv
import functools
import io
import itertools
import re
import statistics
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import polars as pl

from frametree.sources.total_names import BARE_TOTAL, FIGURE
from frametree.text.one_value import MISSING_AMONG_VALUES

HEAD_ROWS = 200  # from which a file's layout is judged
_MOST_TITLE_LINES = 12  # further down, a blank line no longer suggests that a header follows
_SEPARATORS = "\t;|,"  # the comma last, since it also turns up inside names and numbers
_END = "\x1f\x1f"  # a line put after the last, which an unclosed quote swallows
_PADDED_NUMBERS = r"\d\.?  +[-.\d]"  # two numbers with several spaces between them
# Signs of columns between spaces: a run of spaces, or numbers side by side.
_ALIGNED = r"\S  +\S|(^| )[-.\d]+ [-.\d]+\s+\S|\.\d+ [-.\d]+\s"


def single_spaced(text: str) -> str:
    """Leave one space between the cells of columns that were aligned, and none around a line."""
    spaced = pl.Series([text.replace("\t", " ")])
    single = spaced.str.replace_all(r'("[^"\r\n]*")|( ) +', "${1}${2}")
    return str(single.str.replace_all(r"(?mR)^ | $", "").item())


def split_head(lines: Iterable[str], separator: str) -> Iterator[list[str]]:
    """Split a file's first lines, whose lengths differ and show where its table starts.

    Raise `csv.Error` at the end if a quote is still open.
    """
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
    """Return the separator that gives most rows the same number of cells.

    A space, which means any run of blanks, needs more evidence than the others.
    DuckDB's sniffer and Python's each go wrong on a title, a ragged row or decimal commas.
    """

    @functools.cache
    def agreeing_rows(separator: str) -> int:
        marks = " \t" if separator == " " else separator
        if not any(mark in line for mark in marks for line in lines):
            return 0
        lengths: list[int] = []
        with contextlib.suppress(csv.Error):  # the lines may end within quotes
            lengths.extend(len(row) for row in split_head(lines, separator) if row)
        width = _usual_length(lengths)
        return lengths.count(width) if width > 1 else 0

    def most_have(pattern: str) -> bool:
        return 2 * sum(bool(re.search(pattern, line)) for line in lines) > len(lines)

    best = max(_SEPARATORS, key=agreeing_rows)
    n_by_best = agreeing_rows(best)
    n_by_spaces = agreeing_rows(" ")
    if best == "\t" and n_by_spaces >= n_by_best and most_have(_PADDED_NUMBERS):
        return " "
    if 2 * n_by_best < n_by_spaces and most_have(_ALIGNED) and len(lines[0].split()) != 1:
        return " "
    return best if n_by_best else ","


class Header(NamedTuple):
    """A table's column names, and where they stand among the first rows."""

    names: list[str]  # for each position in a row, and "" where there is none
    columns: list[str]  # the names of the columns that have a name or values
    end: int  # the index of the first row below it
    titles: int  # how many filled lines lie above it
    like_data: list[str]  # its cells, if they may as well be a row of the table


def find_header(rows: list[list[str]], has_header: bool | None, may_have_titles: bool) -> Header:
    """Find the header among a file's first rows, at least one of which must have a filled cell.

    If `has_header` is False, the columns are numbered instead.
    """
    rows = [list(map(str.strip, row)) for row in rows]
    filled = [index for index, row in enumerate(rows) if any(row)]
    lengths = [len(rows[index]) for index in filled]
    width = _usual_length(lengths)
    top = filled[0]  # the header's index
    if may_have_titles and has_header is not False:
        top = _below_titles(rows, _below_comments(rows, filled), width)
    elif has_header is not False and len(filled) > 1 and len(rows[top]) == width - 1:
        top = filled[1]  # so that a header with no cell for the row labels is found above it
    names = rows[top]
    body = [row for row in rows[top + 1 :] if len(row) >= width]
    like_data = []
    if has_header is False:
        width = max(length for length in lengths if length == width or lengths.count(length) > 1)
        names = [f"column_{index + 1}" for index in range(width)]
        top = -1
    elif _is_data(names, body):
        row_above = rows[top - 1] if top else []
        if names_above := _header_above(row_above, [names, *body], width):
            body = [names, *body]
            names = names_above
            top -= 1
        else:
            like_data = names
    elif not any(names[width:]) and lengths.count(len(names)) == 1:
        names = names[:width]  # the header alone ends in separators
    unnamed = [index for index, name in enumerate(names) if not name]
    used = {index for index in unnamed if any(any(row[index : index + 1]) for row in body)}
    names = _distinct(names, used)
    return Header(
        names=names,
        columns=[name for index, name in enumerate(names) if name or index in used],
        end=top + 1,
        titles=sum(index < top for index in filled),
        like_data=like_data,
    )


def _distinct(written: list[str], used: set[int]) -> list[str]:
    """Number the repeated names as pandas does, and name the unnamed columns that are `used`.

    The first column may stay unnamed, since it then holds row labels.
    """
    names = []
    reserved = set(written)
    taken = set()
    for index, name in enumerate(written):
        if not name and index > 0 and index in used:
            name = f"column_{index + 1}"
        if name and name in taken:
            others = (f"{name}.{count}" for count in itertools.count(1))
            name = next(other for other in others if other not in reserved and other not in taken)
        names.append(name)
        taken.add(name)
    return names


def _usual_length(lengths: list[int]) -> int:
    """Return the commonest length of a row, ignoring a run of one-cell notes at the foot.

    A tie goes to the lowest row, which is the least likely to be a title.
    """
    upwards = lengths[::-1] or [1]
    without_notes = list(itertools.dropwhile(lambda length: length == 1, upwards))
    return statistics.mode(without_notes if len(without_notes) > 2 else upwards)


def _header_above(names: list[str], body: list[list[str]], width: int) -> list[str]:
    """Return the names in a row that was taken for a title, or none unless they fit the data."""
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
    """Return `filled` without the first lines that start with #, unless one is the header."""
    comments = list(itertools.takewhile(lambda index: rows[index][0].startswith("#"), filled))
    if not 0 < len(comments) < len(filled):
        return filled
    for skipped in (len(comments), len(comments) - 1):  # the last of them may be the header
        first, *body = rows[filled[skipped] :]
        # Among words alone, one such line is likelier to be the header.
        is_header = any(_words_above_figures(first, body)) or skipped > 1
        if is_header and not _is_data(first, body):
            return filled[skipped:]
    return filled


def _below_titles(rows: list[list[str]], filled: list[int], width: int) -> int:
    """Return the index of the first of the `filled` rows that is not a title.

    A title has another length than the table's rows, fills few cells, or is a comment or a total.
    """
    fullest = max(sum(map(bool, rows[index])) for index in filled)

    def is_title(row: list[str]) -> bool:
        names_all_but_first = bool(row[1:width]) and all(row[1:width])
        is_sparse = 2 * sum(map(bool, row)) <= fullest and not names_all_but_first
        is_comment = row[0].startswith(("# ", "##", "```"))
        is_total = BARE_TOTAL.match(row[0]) and any(map(FIGURE.fullmatch, row))
        is_wide = any(row[width:]) and sum(len(other) == len(row) for other in rows) == 1
        return bool(len(row) < width or is_wide or is_comment or is_sparse or is_total)

    top = next((index for index in filled if not is_title(rows[index])), filled[0])
    # Details such as "Exported,2024-01-31" can fill a narrow table, but a blank line follows them.
    for index in filled:
        follows_a_blank = top < index <= _MOST_TITLE_LINES and not any(rows[index - 1])
        if follows_a_blank and not is_title(rows[index]):
            words = list(_words_above_figures(rows[index], rows[index + 1 :]))
            return index if words and all(words) else top
    return top


def _words_above_figures(row: list[str], body: list[list[str]]) -> Iterator[bool]:
    """Tell whether `row` has a word, for each column of `body` that is mostly numbers or dates."""
    columns = itertools.zip_longest(*body, fillvalue="")
    for cell, below in zip(row, columns, strict=False):
        n_figures = sum(bool(FIGURE.fullmatch(value)) for value in below)
        if 2 * n_figures > sum(map(bool, below)):
            yield not (FIGURE.fullmatch(cell) or cell.lower() in MISSING_AMONG_VALUES)


def _is_data(row: list[str], body: list[list[str]]) -> bool:
    """Tell whether a row looks like one of the `body` below it, and not like a header.

    A header has a word above figures, or is a run of years, or is words that never recur.
    """
    if any(_words_above_figures(row, body)):
        return False
    figures = [cell for cell in row if FIGURE.fullmatch(cell)]
    years = [int(cell) for cell in figures if re.fullmatch(r"(1[89]|20)\d\d", cell)]
    steps = {later - earlier for earlier, later in itertools.pairwise(years)}
    recurs = any(
        cell and cell == other for below in body for cell, other in zip(row, below, strict=False)
    )
    is_years = len(years) == len(figures) and len(steps) == 1 and not recurs
    return not is_years and bool(figures or recurs)
