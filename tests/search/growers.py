"""Make a fit search in a given way."""

import contextlib
import io

import pytest

import frametree as ft
from frametree.encode import codes
from frametree.search import strategy


@contextlib.contextmanager
def searching(min_histogram_rows):
    """Search nodes of so many rows by histograms: none with 0, and as usual with None."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(strategy, "FORCED", min_histogram_rows)
        yield patch


def by_histograms(fewest_rows, frame, most_values=codes.MOST_VALUES, **options):
    """Fit as `searching` does, and fail if the progress bar shows that the rows were sorted."""
    with searching(fewest_rows) as patch, contextlib.redirect_stderr(io.StringIO()) as bar:
        patch.setattr(codes, "MOST_VALUES", most_values)
        tree = ft.fit(frame, "y", progress=True, **options)
    assert "Growing" in bar.getvalue()
    assert "Sorting" not in bar.getvalue()
    return tree


def by_sorting(frame, **options):
    with searching(0):
        return ft.fit(frame, "y", **options)
