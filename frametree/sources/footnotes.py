"""The rows at the foot of a table that are not data: notes, and statistics such as a mean."""

import re
from collections.abc import Collection

import numpy as np
import polars as pl

from frametree.runtime.compiled import Array
from frametree.sources.sums import adds_up, figures_of, number_spellings, units_of
from frametree.sources.total_names import FIGURE, TOTAL

_NOTE = re.compile(
    r"(?i)#( |$)|©|\*+ ?[a-z]|[-=_]{3,}$|\(\d+ rows?\b|\d+ rows? (selected|in set)"
    r"|(data )?(source|(foot)?note)s?(:|$)|(last updated|generated|exported|completion time)\b.*\d"
)
_AVERAGE = re.compile(r"(?i)\W*(all|average|avg|mean|median)\W*")
_STATISTIC = re.compile(r"(?i)\W*(sum(me)?|std|st\.? ?dev)\W*")
_ALSO_A_NAME = re.compile(r"(?i)\W*(min(imum)?|max(imum)?|count)\W*")
_FEWEST_ROWS = 10  # above a statistic that no total stands beside
_BESIDE = 8  # rows


def find_footnotes(
    rows: list[list[str]], width: int, levels: Collection[str], is_whole: bool, has_comma: bool
) -> list[int]:
    """Return the places of the notes among a table's last rows. Only totals may lie among them.

    `levels` are known to be data. `is_whole` says that these are all the table's rows.
    """
    foot = _Foot(rows, width, levels, is_whole, has_comma)
    first_note = len(rows)
    for place in reversed(foot.filled[1:]):
        if place in foot.totals:
            continue
        if foot.is_statistic(place):
            first_note = place
        elif foot.has_cells(place):
            break
        elif foot.starts_notes(place):
            first_note = place
    return [place for place in foot.filled if place >= first_note and place not in foot.totals]


class _Foot:
    def __init__(
        self,
        rows: list[list[str]],
        width: int,
        levels: Collection[str],
        is_whole: bool,
        has_comma: bool,
    ) -> None:
        self._rows, self._width, self._levels = rows, width, levels
        self._is_whole, self._has_comma = is_whole, has_comma
        self.filled = [place for place, row in enumerate(rows) if "".join(row).strip()]
        self._labels = {place: rows[place][0].strip() for place in self.filled}
        # Prose has a space after its commas, which tells it from cells unless they have one too.
        even = [rows[place] for place in self.filled if len(rows[place]) == width]
        upper = even[: (len(self.filled) + 1) // 2]
        self._is_spaced = any(cell[:1] == " " for row in upper for cell in row[1:])
        self._body = [place for place in self.filled if self.has_cells(place)]
        self.totals = {place for place in self._body if TOTAL.search(self._labels[place])}

    def has_cells(self, place: int) -> bool:
        """Tell a row of cells from one cell, or from prose that its commas or spaces have split."""
        row = self._rows[place]
        if len(row) != self._width and _NOTE.match(" ".join(row)):
            return False
        return any(cell.strip() and (self._is_spaced or cell[0] != " ") for cell in row[1:])

    def _is_new(self, place: int) -> bool:
        label = self._labels[place]
        above = (self._labels[other] for other in self._body if other < place)
        return label.lower() not in self._levels and label not in above

    def starts_notes(self, place: int) -> bool:
        """Tell whether a line with no cells is surely a note, and so are the lines below it."""
        if _NOTE.match(" ".join(self._rows[place]).strip()):
            return True
        label = self._labels[place]
        longest = max((len(self._labels[other]) for other in self._body), default=0)
        is_sentence = label.count(" ") > 1 and len(label) > 2 * longest
        is_set_off = place - 1 not in self._labels or place - 1 in self.totals
        is_words = bool(label) and not FIGURE.fullmatch(label) and self._is_new(place)
        return is_words and (is_sentence or is_set_off)

    def is_statistic(self, place: int) -> bool:
        label = self._labels[place]
        has_words = re.search("[a-z]{3}", "".join(self._rows[place][1:]))
        if has_words or not self._is_new(place):
            return False
        if self._names_a_statistic(place):
            near = (other for other in self.filled if 0 < abs(place - other) < _BESIDE)
            if any(other in self.totals or self._names_a_statistic(other) for other in near):
                return True
        above = [other for other in self._body if other < place and other not in self.totals]
        if len(above) < _FEWEST_ROWS:
            return label.lower() == "all" and len(above) > 1 and self._sums(place, above)
        if _AVERAGE.fullmatch(label):
            return self._lies_among(place, above) or self._sums(place, above)
        return bool(_STATISTIC.fullmatch(label)) or (not label and self._sums(place, above))

    def _names_a_statistic(self, place: int) -> bool:
        label = self._labels[place]
        is_named = any(name.fullmatch(label) for name in (_AVERAGE, _STATISTIC, _ALSO_A_NAME))
        return is_named and self._is_new(place)

    def _figures(self, place: int, above: list[int]) -> tuple[Array, Array, Array]:
        """Return the figures of the rows above, and this row's with their last digits' worth."""
        padded = [(self._rows[at] + [""] * self._width)[: self._width] for at in (*above, place)]
        cells = pl.DataFrame(padded, orient="row")
        spellings = number_spellings(cells[:-1], self._has_comma)
        figures = figures_of(cells, spellings)
        return figures[:-1], figures[-1:], units_of(cells[-1:], spellings)

    def _lies_among(self, place: int, above: list[int]) -> bool:
        """Tell whether a row could be an average of those above, or of more if some are unseen."""
        others, figures, _ = self._figures(place, above)
        is_within = (others.min(axis=0) <= figures) & (figures <= others.max(axis=0))
        return not self._is_whole or bool((is_within | (figures == 0)).all())

    def _sums(self, place: int, above: list[int]) -> bool:
        """Tell whether a row is the sum of those above, or exceeds it if some are unseen."""
        addends, figures, units = self._figures(place, above)
        sums, counts = addends.sum(axis=0), np.count_nonzero(addends, axis=0)
        if not self._is_whole:
            are_sizes = (addends >= 0).all(axis=0) & (counts >= _FEWEST_ROWS)
            return bool((are_sizes & (figures >= sums)).any())
        return bool(adds_up(figures, units, sums, counts, np.array([len(above)]))[0])
