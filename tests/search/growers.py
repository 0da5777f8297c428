"""Make a fit search in a given way."""

import contextlib

import pytest

import frametree as ft
from frametree.encode import codes
from frametree.search import grower, strategy


@contextlib.contextmanager
def searching(min_histogram_rows):
    """Search nodes of so many rows by histograms: none with 0, and as usual with None."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(strategy, "FORCED", min_histogram_rows)
        yield patch


@contextlib.contextmanager
def using_histograms(fewest_rows, most_values=codes.MOST_VALUES):
    """Search as `searching` does, and fail unless some tree is searched by histograms."""
    blocks = []
    unsorted = grower.unsorted_block
    with searching(fewest_rows) as patch:
        patch.setattr(grower, "unsorted_block", lambda *a: blocks.append(1) or unsorted(*a))
        patch.setattr(codes, "MOST_VALUES", most_values)
        yield patch
    assert blocks


def by_sorting(frame, **options):
    with searching(0):
        return ft.fit(frame, "y", **options)
