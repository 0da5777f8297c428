"""Say why the target's mean moved between two tables, by the decomposition of Kitagawa (1955)."""

from typing import NamedTuple

import numpy as np
import polars as pl

from frametree.explain.observing import Novelty, confidence_interval, observed_in
from frametree.explain.plain import plain_rules
from frametree.explain.ranked_rows import shown_output
from frametree.explain.report import Report
from frametree.model.model import Model
from frametree.runtime.compiled import Array
from frametree.runtime.errors import FrametreeError
from frametree.sources.inputs import Data


class _Period(NamedTuple):
    """One table's figures, by node."""

    share: Array
    mean: Array  # NaN where it has no rows
    to_low: Array  # from the mean to the ends of its interval
    to_high: Array


def changes(model: Model, before: Data, after: Data, label: object) -> pl.DataFrame:
    """Return each leaf's part of the change: through its share, and through its own mean."""
    if not model.figures.is_a_mean:
        raise FrametreeError(
            f"changes shares out a mean, and is not for {model.wording.title.lower()} trees. "
            "Compare segments(before) with segments(after)."
        )
    shown_output(model, label)  # which refuses many classes with no focus
    novelty = Novelty(model)
    old = _read(model, "before", before, label, novelty)
    new = _read(model, "after", after, label, novelty)

    # A segment that only one table has is taken to have kept its mean, and so is all mix.
    old_mean = np.nan_to_num(np.where(old.share > 0, old.mean, new.mean))
    new_mean = np.where(new.share > 0, new.mean, old_mean)
    middle_mean = old_mean / 2 + new_mean / 2
    middle_share = old.share / 2 + new.share / 2
    mix = (new.share - old.share) * (middle_mean - middle_mean[0]) + 0.0
    rate = middle_share * (new_mean - old_mean)
    by_node = {
        "share_before": old.share,
        "share_after": new.share,
        "before": old.mean,
        "after": new.mean,
        "mix": mix,
        "rate": rate,
        # The two means' intervals are combined as Newcombe (1998) does for proportions.
        "low": rate - middle_share * np.hypot(new.to_low, old.to_high),
        "high": rate + middle_share * np.hypot(new.to_high, old.to_low),
    }
    leaves = np.flatnonzero(model.shape.is_leaf)
    leaves = leaves[np.argsort(-np.abs(mix + rate)[leaves], kind="stable")]
    table = pl.DataFrame(
        {name: values[leaves] for name, values in by_node.items()}, nan_to_null=True
    )
    words = pl.Series("segment", plain_rules(model, leaves.tolist(), novelty))
    return Report(model.table[leaves].select("node", words).hstack(table))


def _read(model: Model, name: str, data: Data, label: object, novelty: Novelty) -> _Period:
    try:
        observed = observed_in(model, data, label, novelty)
    except FrametreeError as error:
        raise FrametreeError(f"In {name}: {error}") from None
    low, high = confidence_interval(model, observed)
    return _Period(observed.share, observed.mean, observed.mean - low, high - observed.mean)
