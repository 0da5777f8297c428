"""Find the rows at the foot of a table that are not data: notes, and statistics such as a mean."""

import re
from collections.abc import Collection

import numpy as np
import polars as pl

from frametree.runtime.compiled import Array
from frametree.sources.sums import (
    Figures,
    Sums,
    adds_up,
    number_spellings,
    resolutions_of,
    values_of,
)
from frametree.sources.total_names import FIGURE, TOTAL

# How a line that is surely a note starts: a comment, a rule, a database's row count, a source.
_NOTE = re.compile(
    r"(?i)#( |$)|©|\*+ ?[a-z]|[-=_]{3,}$|\(\d+ rows?\b|\d+ rows? (selected|in set)"
    r"|(data )?(source|(foot)?note)s?(:|$)|(last updated|generated|exported|completion time)\b.*\d"
)
_AVERAGE = re.compile(r"(?i)\W*(all|average|avg|mean|median)\W*")
_STATISTIC = re.compile(r"(?i)\W*(sum(me)?|std|st\.? ?dev)\W*")
# These may be data, as the name Max is, so they count only beside a total or another statistic.
_ALSO_A_NAME = re.compile(r"(?i)\W*(min(imum)?|max(imum)?|count)\W*")
_FEWEST_ROWS = 10  # above a statistic that no total stands beside
_BESIDE = 8  # rows that are fewer than this apart may belong to one group of statistics


def find_footnotes(
    rows: list[list[str]], width: int, levels: Collection[str], is_whole: bool, has_comma: bool
) -> list[int]:
    """Return the indices of the notes among a table's last rows. Only totals may lie among them.

    `levels` are known to be data. `is_whole` says that these are all the table's rows.
    """
    foot = _Foot(rows, width, levels, is_whole, has_comma)
    first_note = len(rows)
    for index in reversed(foot.filled[1:]):
        if index in foot.totals:
            continue
        if foot.is_statistic(index):
            first_note = index
        elif foot.has_cells(index):
            break
        elif foot.starts_notes(index):
            first_note = index
    return [index for index in foot.filled if index >= first_note and index not in foot.totals]


class _Foot:
    """A table's last rows, and the tests that tell its notes from its data.

    A row's label is its first cell. Rows are referred to by their indices.
    """

    def __init__(
        self,
        rows: list[list[str]],
        width: int,
        levels: Collection[str],
        is_whole: bool,
        has_comma: bool,
    ) -> None:
        self._rows = rows
        self._width = width
        self._levels = levels
        self._is_whole = is_whole
        self._has_comma = has_comma
        self.filled = [index for index, row in enumerate(rows) if "".join(row).strip()]
        self._labels = {index: rows[index][0].strip() for index in self.filled}
        # Prose has a space after its commas, which tells it from cells unless they have one too.
        full_width = [rows[index] for index in self.filled if len(rows[index]) == width]
        upper_half = full_width[: (len(self.filled) + 1) // 2]
        self._is_spaced = any(cell[:1] == " " for row in upper_half for cell in row[1:])
        self._body = [index for index in self.filled if self.has_cells(index)]
        self.totals = {index for index in self._body if TOTAL.search(self._labels[index])}

    def has_cells(self, index: int) -> bool:
        """Tell a row of cells from one cell, or from prose that its commas or spaces have split."""
        row = self._rows[index]
        if len(row) != self._width and _NOTE.match(" ".join(row)):
            return False
        return any(cell.strip() and (self._is_spaced or cell[0] != " ") for cell in row[1:])

    def _is_new(self, index: int) -> bool:
        """Tell whether a row's label is neither a known level nor the label of a row above."""
        label = self._labels[index]
        above = (self._labels[other] for other in self._body if other < index)
        return label.lower() not in self._levels and label not in above

    def starts_notes(self, index: int) -> bool:
        """Tell whether a line with no cells is surely a note, and so are the lines below it."""
        if _NOTE.match(" ".join(self._rows[index]).strip()):
            return True
        label = self._labels[index]
        longest = max((len(self._labels[other]) for other in self._body), default=0)
        is_sentence = label.count(" ") > 1 and len(label) > 2 * longest
        is_set_off = index - 1 not in self._labels or index - 1 in self.totals
        is_words = bool(label) and not FIGURE.fullmatch(label) and self._is_new(index)
        return is_words and (is_sentence or is_set_off)

    def is_statistic(self, index: int) -> bool:
        """Tell whether a row is a statistic of those above it, by its label and its figures."""
        label = self._labels[index]
        has_words = re.search("[a-z]{3}", "".join(self._rows[index][1:]))
        if has_words or not self._is_new(index):
            return False
        if self._names_a_statistic(index):
            near = (other for other in self.filled if 0 < abs(index - other) < _BESIDE)
            if any(other in self.totals or self._names_a_statistic(other) for other in near):
                return True
        above = [other for other in self._body if other < index and other not in self.totals]
        if len(above) < _FEWEST_ROWS:
            return label.lower() == "all" and len(above) > 1 and self._is_sum(index, above)
        if _AVERAGE.fullmatch(label):
            return self._lies_among(index, above) or self._is_sum(index, above)
        return bool(_STATISTIC.fullmatch(label)) or (not label and self._is_sum(index, above))

    def _names_a_statistic(self, index: int) -> bool:
        label = self._labels[index]
        is_named = any(name.fullmatch(label) for name in (_AVERAGE, _STATISTIC, _ALSO_A_NAME))
        return is_named and self._is_new(index)

    def _figures(self, index: int, above: list[int]) -> tuple[Array, Figures]:
        """Return a matrix of the numbers in the rows `above`, and the figures of this row."""
        padding = [""] * self._width
        padded = [(self._rows[other] + padding)[: self._width] for other in (*above, index)]
        cells = pl.DataFrame(padded, orient="row")
        spellings = number_spellings(cells[:-1], self._has_comma)
        values = values_of(cells, spellings)
        return values[:-1], Figures(values[-1:], resolutions_of(cells[-1:], spellings))

    def _lies_among(self, index: int, above: list[int]) -> bool:
        """Tell whether a row could be an average of those above, or of more if some are unseen."""
        others, figures = self._figures(index, above)
        values = figures.values
        is_within = (others.min(axis=0) <= values) & (values <= others.max(axis=0))
        return not self._is_whole or bool((is_within | (values == 0)).all())

    def _is_sum(self, index: int, above: list[int]) -> bool:
        """Tell whether a row is the sum of those above, or exceeds it if some are unseen."""
        addends, figures = self._figures(index, above)
        sums = Sums(
            n_rows=np.array([len(above)]),
            values=addends.sum(axis=0),
            n_addends=np.count_nonzero(addends, axis=0),
        )
        if not self._is_whole:
            are_sizes = (addends >= 0).all(axis=0) & (sums.n_addends >= _FEWEST_ROWS)
            return bool((are_sizes & (figures.values >= sums.values)).any())
        return bool(adds_up(figures, sums)[0])
