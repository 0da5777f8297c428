"""Gather the levels of a column of many into a few groups, by what they add to the equation.

Each level's effect is first shrunk as a random effect would be, by an estimate of their variance
from the moments (DerSimonian and Laird, 1986). So levels of few rows fall into the middle group.
"""

import itertools
from statistics import NormalDist

import numpy as np

from frametree.learn.scorecard.slots import FIRST_LEVEL
from frametree.learn.scorecard.term_table import TermTable, indicators
from frametree.runtime.compiled import Array
from frametree.significance import BEST_TERM_GAIN, chi_squared_z_score, critical_gain

_MOST_GROUPS = 10
_MOST_SHRINKAGE = 20  # times a group's own weight
_LEAST_Z_SCORE = 2.5  # of the levels' spread, for them to differ at all
_LEAST_SHARE = 0.005  # of the effects' variance, that parting a group must explain


def group_levels(descent: Array, weight: Array, noise: float, damping: float) -> TermTable:
    """Return an indicator for each group, but that nearest 0, which rare and new levels join.

    `descent` and `weight` are the sums of the residuals and of the Hessians, by slot. `damping` is
    added to each weight, where one event in a small level would seem far from chance.
    """
    slots = FIRST_LEVEL + np.flatnonzero(weight[FIRST_LEVEL:] > 1e-9 * weight.sum())
    no_groups = indicators(np.empty((0, len(weight))))
    if len(slots) < 2 or not noise:
        return no_groups
    n_slots = len(weight)
    weight = weight[slots]
    descent = descent[slots] - weight * (descent[slots].sum() / weight.sum())
    effects = _shrunk_effects(descent, weight, noise, damping)
    if not effects.any():
        return no_groups
    order = np.argsort(effects, stable=True)
    starts = _starts_of_groups(effects[order], weight[order], noise)
    group_weight, shrunk, unshrunk = (
        np.add.reduceat(amounts[order], starts) for amounts in (weight, weight * effects, descent)
    )
    values = np.zeros((len(starts), n_slots))
    values[np.searchsorted(starts, np.arange(len(order)), "right") - 1, slots[order]] = 1
    is_kept = np.arange(len(starts)) != np.abs(shrunk / group_weight).argmin()
    table = indicators(values[is_kept])
    # A group was chosen for its residuals, so its ridge takes off the share that chance explains.
    gains = unshrunk * (unshrunk / group_weight) / noise
    by_chance = _gains_by_chance(starts, len(order))
    # Where levels still scatter within their groups, that much noise did not go into choosing them.
    scatter = (descent * (descent / weight)).sum() / noise - gains.sum()
    by_chance *= np.clip(
        (len(order) - np.sqrt(2 * len(order)) - scatter) / (by_chance.sum() or 1), 0, 1
    )
    excess = by_chance / np.maximum(gains - by_chance, by_chance / _MOST_SHRINKAGE + 1e-300)
    table.terms["ridge"] = (group_weight * excess)[is_kept]
    return table


def _gains_by_chance(starts: Array, n_levels: int) -> Array:
    """Return what each run of sorted levels would gain, if their effects were only normal noise."""
    normal = NormalDist()
    densities = [normal.pdf(normal.inv_cdf(start / n_levels)) for start in starts[1:].tolist()]
    sums = n_levels * np.diff([0, *densities, 0])
    return np.asarray(np.square(sums) / np.diff(starts, append=n_levels))


def _shrunk_effects(descent: Array, weight: Array, noise: float, damping: float) -> Array:
    """Shrink each level by the spread of them all, or by its own evidence if that is stronger."""
    damped = weight + damping
    gains = descent * (descent / damped) / noise
    by_chance = (weight / damped).sum()
    trust = np.maximum(1 - critical_gain(len(gains)) / np.maximum(gains, 1e-300), 0)
    effects = trust * descent / damped
    if _are_spread(gains[trust == 0], (weight / damped)[trust == 0]) and gains.sum() > by_chance:
        ridge = (weight * (weight / damped)).sum() / (gains.sum() - by_chance)
        pooled = descent / (weight + ridge)
        effects = np.where(np.abs(pooled) > np.abs(effects), pooled, effects)
    return np.asarray(effects)


def _are_spread(gains: Array, by_chance: Array) -> bool:
    """Tell whether levels differ by more than chance, even without the few that stand out."""
    if len(gains) < 2:
        return True
    statistic = gains.sum() * len(gains) / by_chance.sum()
    return chi_squared_z_score(statistic, len(gains) - 1) > _LEAST_Z_SCORE


def _starts_of_groups(effects: Array, weight: Array, noise: float) -> Array:
    """Cut sorted effects, each time where that explains most, and return where the runs start."""
    running_weight = np.append(0, weight.cumsum())
    running_sum = np.append(0, (weight * effects).cumsum())
    least_gain = max(BEST_TERM_GAIN * noise, _LEAST_SHARE * (weight @ np.square(effects)))

    def best_cut(start: int, stop: int) -> tuple[float, int]:
        if stop - start < 2:
            return 0.0, start
        left = running_weight[start + 1 : stop] - running_weight[start]
        right = running_weight[stop] - running_weight[start + 1 : stop]
        left_mean = (running_sum[start + 1 : stop] - running_sum[start]) / left
        right_mean = (running_sum[stop] - running_sum[start + 1 : stop]) / right
        gains = np.square(left_mean - right_mean) / (1 / left + 1 / right)
        return float(gains.max()), start + 1 + int(gains.argmax())

    cuts = {(0, len(effects)): best_cut(0, len(effects))}
    while len(cuts) < _MOST_GROUPS:
        run = max(cuts, key=cuts.__getitem__)
        gain, cut = cuts[run]
        if gain <= least_gain:
            break
        del cuts[run]
        cuts |= {part: best_cut(*part) for part in itertools.pairwise((run[0], cut, run[1]))}
    return np.array(sorted(start for start, _ in cuts))
