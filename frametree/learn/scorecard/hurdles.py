"""What a term of a date must gain, whatever the folds would allow for other terms."""

from collections.abc import Iterable

import numpy as np

from frametree.folds.clocks import clock_of_periods, columns_of_clock
from frametree.folds.rows import Rows
from frametree.folds.value_sums import sum_by_value
from frametree.runtime.compiled import Array
from frametree.significance import critical_gain

_TESTS_PER_PART = 4  # a calendar part's terms act like so many independent tests


def hurdles_of(rows: Rows, units: Iterable[tuple[str, str]]) -> Array:
    """Return by feature the least gain of its terms. `units` has each scheme's kind and column.

    A date's many parts are so many chances to fit noise. Where the fit is tuned for later rows, the
    evidence for a term of that date is its days and not its rows: a line through the last storm
    would be kept by every row to come.
    """
    encoding = rows.encoding
    design_effects: dict[str, float] = {}
    for kind, name in units:
        if kind == "periods" and (clock := clock_of_periods(name, encoding)):
            design_effect = sum_by_value(rows, clock.times).design_effect()
            design_effects |= dict.fromkeys(columns_of_clock(name), design_effect)
    n_parts = sum(bool(feature.part) for feature in encoding.features)
    n_columns = sum(feature.name in design_effects for feature in encoding.features)
    by_chance = critical_gain(_TESTS_PER_PART * (max(n_columns, 1) + n_parts))
    hurdles = np.zeros(len(encoding.features))
    for index, feature in enumerate(encoding.features):
        if feature.source in design_effects and feature.part != "hour":  # hours vary within a day
            hurdles[index] = by_chance * design_effects[feature.source]
        elif feature.part or feature.kind in ("datetime", "instant"):
            hurdles[index] = by_chance
    return hurdles
