"""Survey many columns at once, since a call to polars costs more than a short column's cells."""

from collections.abc import Sequence

import polars as pl

from frametree.text.survey import Survey

# No leading zero, which may mark a code, and too few digits to pass Int64.
_SIMPLE_NUMBER = r"^-?(0|[1-9][0-9]{0,17})(\.[0-9]+)?$"


def start_together(surveys: Sequence[Survey], columns: Sequence[pl.Series]) -> None:
    """Give new surveys their first rows, at most `FIRST_ROWS`, as `add` would give them.

    The columns are stacked into one, in which those of simple numbers are found by one search.
    """
    if not surveys:
        return
    stacked = pl.concat(columns, rechunk=True)
    is_simple = stacked.str.contains(_SIMPLE_NUMBER).fill_null(True).to_numpy()
    are_simple = map(all, is_simple.reshape(len(columns), -1).tolist())
    for survey, text, is_numbers in zip(surveys, columns, are_simple, strict=True):
        if not (is_numbers and survey.start_with_simple_numbers(text.to_list())):
            survey.add(text)
