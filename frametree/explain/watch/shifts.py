"""Measure how far two histograms of rows differ."""

import numpy as np

from frametree.model.model import Model
from frametree.runtime.compiled import Array
from frametree.runtime.wording import percent_text
from frametree.significance import histograms_differ, stability_index_by_chance

_LEAST_SHIFT = 0.1  # the customary limit of a stable population's index
_MOST_BINS = 20  # more are pooled, since small leaves were fitted to their training rows


def dropped_rows(model: Model) -> int:
    return model.header.dropped_target + model.header.dropped_weight


def shares_text(new_share: float, old_share: float) -> str:
    return f"{percent_text(new_share)} of the rows, against {percent_text(old_share)} in training"


def stability_index(old: Array, new: Array, uncertain_rows: int, n_tests: int) -> float:
    """Return two histograms' population stability index, or 0 if it is small or may be chance.

    So many `uncertain_rows` of training are first moved to where they agree best with the new.
    They stand for the rows that the fit dropped, and for levels that a sample has or lacks by luck.
    """
    if not (old.sum() and new.sum()):
        return 0.0
    if len(old) > _MOST_BINS:
        # Neighbours are pooled into bins with about equal numbers of training rows.
        middles = old.cumsum() - old / 2
        pooled_bin = ((_MOST_BINS - 1) * middles / old.sum()).astype(int)
        old = np.bincount(pooled_bin, old)
        new = np.bincount(pooled_bin, new)
    is_filled = old + new > 0
    old = old[is_filled]
    new = new[is_filled]

    # A row that moves changes two bins.
    change = new / new.sum() * old.sum() - old
    old = old + change * min(2 * uncertain_rows / (np.abs(change).sum() or 1), 1)

    old_share = _smoothed_shares(old)
    new_share = _smoothed_shares(new)
    index = float((new_share - old_share) @ np.log(new_share / old_share))
    by_chance = stability_index_by_chance(len(old), old.sum(), new.sum())
    is_large = index - by_chance >= _LEAST_SHIFT
    return index if is_large and histograms_differ(old, new, n_tests) else 0.0


def _smoothed_shares(histogram: Array) -> Array:
    """Return the bins' shares with half a row added to each, so that none has a log of zero."""
    smoothed = histogram + 0.5
    return np.asarray(smoothed / smoothed.sum())
