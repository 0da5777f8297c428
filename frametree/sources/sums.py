"""Tell whether the figures in a row of text are the sums of other rows."""

from typing import NamedTuple

import numpy as np
import polars as pl

from frametree.runtime.compiled import Array
from frametree.text.parsing import Parser, parse, present_values
from frametree.text.spelling import Spelling
from frametree.text.survey import FIRST_ROWS, Problem, Survey

_ROUNDING = 0.002  # of a sum, which the rounding of its addends may explain
_PRECISE = 100  # a figure of three digits seldom equals a sum by chance


class Figures(NamedTuple):
    """The numbers written in some rows, as matrices by row and by column of numbers."""

    values: Array  # 0 where a cell has none
    resolutions: Array  # what the last digit is worth, as 0.01 in 12.50


class Sums(NamedTuple):
    """The sums of some runs of rows, with a row for each run."""

    n_rows: Array  # in each run
    values: Array  # by run and by column of numbers
    n_addends: Array  # how many of the numbers in each sum are not 0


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


def figures_of(cells: pl.DataFrame, spellings: dict[str, Spelling]) -> Figures:
    """Parse the columns that have `spellings`."""
    return Figures(values_of(cells, spellings), resolutions_of(cells, spellings))


def values_of(cells: pl.DataFrame, spellings: dict[str, Spelling]) -> Array:
    """Return a matrix of these columns' numbers, with 0 where a cell has none."""
    values = np.zeros((len(cells), len(spellings)))
    for column, (name, spelling) in enumerate(spellings.items()):
        numbers = cells[name].cast(pl.Float64, strict=False)
        if spelling.has_comma or numbers.has_nulls():
            numbers = parse(present_values(cells[name]), spelling)
        values[:, column] = numbers.cast(pl.Float64).to_numpy()
    return np.nan_to_num(values, posinf=0, neginf=0)


def resolutions_of(cells: pl.DataFrame, spellings: dict[str, Spelling]) -> Array:
    """Return a matrix of what each figure's last digit is worth."""
    decimals = np.zeros((len(cells), len(spellings)))
    for column, (name, spelling) in enumerate(spellings.items()):
        fraction = cells[name].str.extract(r",(\d+)" if spelling.has_comma else r"\.(\d+)")
        decimals[:, column] = fraction.str.len_bytes().fill_null(0).to_numpy()
    return np.asarray(10.0**-decimals)


def adds_up(figures: Figures, sums: Sums) -> Array:
    """Tell for each row of `figures` whether it is the total of the matching run of rows.

    A total may also hold rates and keys. So one precise figure is enough, or half of them all.
    The total of a single row must repeat every figure.
    """
    n_figures = (figures.values != 0).sum(axis=1)
    is_equal = _is_equal(figures, sums)
    is_sum = is_equal & (sums.n_addends > 1)
    has_precise_sum = is_precise_sum(figures, sums).any(axis=1)
    sums_several_rows = has_precise_sum | (2 * is_sum.sum(axis=1) >= n_figures)
    repeats_one_row = (sums.n_rows == 1) & (is_equal.sum(axis=1) == n_figures)
    return np.asarray((n_figures > 0) & (sums_several_rows | repeats_one_row))


def is_precise_sum(figures: Figures, sums: Sums) -> Array:
    """Tell for each figure whether it is a sum, and too long to be one by chance."""
    is_long = np.abs(figures.values) >= _PRECISE * figures.resolutions
    return np.asarray(_is_equal(figures, sums) & (sums.n_addends > 1) & is_long)


def _is_equal(figures: Figures, sums: Sums) -> Array:
    """Tell for each figure whether it equals its sum but for rounding, and is not 0."""
    tolerance = figures.resolutions / 2 + _ROUNDING * np.abs(sums.values)
    is_near = np.abs(figures.values - sums.values) <= tolerance
    return np.asarray((figures.values != 0) & is_near)
