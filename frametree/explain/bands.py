"""The table of score bands: what the rows with the highest predictions show, and so on down."""

import numpy as np
import polars as pl

from frametree.explain.observing import confidence_interval
from frametree.explain.ranked_rows import Bands, RankedRows
from frametree.model.model import Model
from frametree.options.checks import check_count
from frametree.runtime.compiled import Array
from frametree.runtime.errors import FrametreeError
from frametree.sources.inputs import Data

_MOST_BANDS = 1000
_COLUMNS = (
    *("band", "rows", "share", "least", "prediction", "observed"),
    *("low", "high", "lift", "captured", "cumulative"),
)


def bands(model: Model, data: Data, n: int, by: str | None, label: object) -> pl.DataFrame:
    """Return a row for each band, or with `by` for each of that column's values and each band."""
    check_count("n", n, 1)
    if n > _MOST_BANDS:
        raise FrametreeError(f"n must be at most {_MOST_BANDS:,}, not {n:,}.")
    if by in _COLUMNS:
        raise FrametreeError(f"bands has a column {by!r} of its own. Rename the one in by=.")
    ranked = RankedRows(model, data, label, by)
    band, least = ranked.cut(n)
    if by is None:
        return _table(model, ranked.bands(band, len(least)), least)
    values, masks = ranked.groups()
    tables = [_table(model, ranked.bands(band, len(least), mask), least) for mask in masks]
    repeated = values.gather(np.repeat(np.arange(len(values)), len(least)))
    return pl.concat(tables).insert_column(0, repeated.alias(by))


def _table(model: Model, bands: Bands, least: Array) -> pl.DataFrame:
    observed = bands.observed
    low, high = confidence_interval(model, observed)
    # A share of a total means nothing if that total may as well be 0, or negative.
    is_positive = observed.mean[0] > 0 and low[0] > 0
    overall = observed.mean[0] if is_positive else np.nan
    total = bands.cumulative_total[-1] if is_positive else np.nan
    columns = {
        "band": np.arange(1, len(least) + 1),
        "rows": observed.rows[1:].round().astype(np.int64),
        "share": observed.share[1:],
        "least": least,
        "prediction": bands.prediction,
        "observed": observed.mean[1:],
        "low": low[1:],
        "high": high[1:],
        "lift": observed.mean[1:] / overall,
        "captured": bands.cumulative_total / total,
        "cumulative": bands.cumulative_mean,
    }
    return pl.DataFrame(columns, nan_to_null=True)
