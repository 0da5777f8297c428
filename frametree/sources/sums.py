"""Whether the figures in a row of text are the sums of other rows."""

import numpy as np
import polars as pl

from frametree.runtime.compiled import Array
from frametree.text.parsing import Parser, parse, present_values
from frametree.text.spelling import Spelling
from frametree.text.survey import FIRST_ROWS, Problem, Survey

_ROUNDING = 0.002  # of a sum, which the rounding of its addends may explain
_PRECISE = 100  # a figure of three digits seldom equals a sum by chance


def number_spellings(cells: pl.DataFrame, has_decimal_comma: bool) -> dict[str, Spelling]:
    """Find the columns of numbers, judging by the first rows. Stray words do not matter here."""
    spellings = {}
    for text in cells.head(FIRST_ROWS):
        survey = Survey(text.name)
        survey.add(text)
        verdict = survey.decide({}, {"decimal_comma": has_decimal_comma})
        if isinstance(verdict, Problem):
            spellings[text.name] = Spelling("number", has_decimal_comma)
        elif isinstance(verdict, Parser) and verdict.spelling.kind == "number":
            spellings[text.name] = verdict.spelling
    return spellings


def figures_of(cells: pl.DataFrame, spellings: dict[str, Spelling]) -> Array:
    """Return a matrix of these columns' numbers, with 0 where a cell has none."""
    figures = np.zeros((len(cells), len(spellings)))
    for column, (name, spelling) in enumerate(spellings.items()):
        numbers = cells[name].cast(pl.Float64, strict=False)
        if spelling.has_comma or numbers.has_nulls():
            numbers = parse(present_values(cells[name]), spelling)
        figures[:, column] = numbers.cast(pl.Float64).to_numpy()
    return np.nan_to_num(figures, posinf=0, neginf=0)


def units_of(cells: pl.DataFrame, spellings: dict[str, Spelling]) -> Array:
    """Return a matrix of what each figure's last digit is worth."""
    decimals = np.zeros((len(cells), len(spellings)))
    for column, (name, spelling) in enumerate(spellings.items()):
        fraction = cells[name].str.extract(r",(\d+)" if spelling.has_comma else r"\.(\d+)")
        decimals[:, column] = fraction.str.len_bytes().fill_null(0).to_numpy()
    return np.asarray(10.0**-decimals)


def adds_up(figures: Array, units: Array, sums: Array, addends: Array, rows: Array) -> Array:
    """Tell for each row of `figures` whether it is the total of some `rows`, which have `sums`.

    A total may also hold rates and keys. So one precise figure is enough, or half of them all.
    The total of a single row must repeat every figure.
    """
    is_given = figures != 0
    is_equal = _is_equal(figures, units, sums)
    is_sum = is_equal & (addends > 1)
    is_precise = is_precise_sum(figures, units, sums, addends)
    given = is_given.sum(axis=1)
    of_several = is_precise.any(axis=1) | (2 * is_sum.sum(axis=1) >= given)
    of_one = (rows == 1) & (is_equal.sum(axis=1) == given)
    return np.asarray((given > 0) & (of_several | of_one))


def is_precise_sum(figures: Array, units: Array, sums: Array, addends: Array) -> Array:
    """Tell for each figure whether it is a sum, and too long to be one by chance."""
    is_long = np.abs(figures) >= _PRECISE * units
    return np.asarray(_is_equal(figures, units, sums) & (addends > 1) & is_long)


def _is_equal(figures: Array, units: Array, sums: Array) -> Array:
    is_near = np.abs(figures - sums) <= units / 2 + _ROUNDING * np.abs(sums)
    return np.asarray((figures != 0) & is_near)
