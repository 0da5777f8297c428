"""Make a fit search in a given way."""

import contextlib

import pytest

import frametree as ft
from frametree.encode import codes
from frametree.search import grower, strategy


@contextlib.contextmanager
def searching(min_histogram_rows):
    """Nodes of so many rows are tallied. With 0 none is, and with None the table decides."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(strategy, "FORCED", min_histogram_rows)
        yield patch


@contextlib.contextmanager
def using_histograms(fewest_rows, most_values=codes.MOST_VALUES):
    """Fails unless some tree is searched by tallies."""
    blocks, unsorted = [], grower.unsorted_block
    with searching(fewest_rows) as patch:
        patch.setattr(grower, "unsorted_block", lambda *a: blocks.append(1) or unsorted(*a))
        patch.setattr(codes, "MOST_VALUES", most_values)
        yield patch
    assert blocks


def by_sorting(frame, **options):
    with searching(0):
        return ft.fit(frame, "y", **options)
