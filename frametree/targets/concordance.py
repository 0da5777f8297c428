"""The concordance index (Harrell et al., 1982), with weights and late entry."""

import numpy as np

from frametree.runtime.compiled import Array, kernel_taking
from frametree.runtime.errors import FrametreeError
from frametree.runtime.tolerances import SUM_TIE
from frametree.targets.lifetimes import FROM_THE_START, Lifetimes


def concordance(rows: Lifetimes, hazard: Array, weight: Array) -> float:
    """Return the share of comparable pairs in which the earlier event has the higher hazard.

    A pair is an event and a row that was then at risk and outlasted it. Tied hazards count half.
    """
    rank = np.unique(hazard, return_inverse=True)[1] + 1
    # Seen from the last time back, a late entry is a censored row of negative weight.
    is_late = rows.entry > FROM_THE_START
    time = np.append(rows.time, rows.entry[is_late])
    event = np.append(rows.event, np.zeros(is_late.sum()))
    signed_weight = np.append(weight, -weight[is_late])
    rank = np.append(rank, rank[is_late])
    order = np.lexsort((event, -time))  # at one time, censoring counts as later than an event
    weight_at_rank, fenwick_tree = np.zeros((2, rank.max() + 1))
    concordant, comparable = _count_pairs(
        time[order], event[order], rank[order], signed_weight[order], weight_at_rank, fenwick_tree
    )
    if comparable <= SUM_TIE * weight.max() ** 2:
        raise FrametreeError("Concordance needs an event, and a row that was watched for longer.")
    return concordant / comparable


@kernel_taking(lambda time, *_: 20 * len(time))
def _count_pairs(
    time: Array,
    event: Array,
    rank: Array,
    weight: Array,
    weight_at_rank: Array,
    fenwick_tree: Array,
) -> tuple[float, float]:
    """Return the weight of the concordant and of the comparable pairs, from the last time back.

    The two work arrays hold the weight of the rows that outlast the present one, by rank.
    """
    concordant = comparable = later_weight = 0.0
    n_later = 0
    for row in range(len(time)):
        if not event[row]:
            continue
        while time[n_later] > time[row] or not event[n_later]:
            later_weight += weight[n_later]
            weight_at_rank[rank[n_later]] += weight[n_later]
            index = rank[n_later]
            while index < len(fenwick_tree):
                fenwick_tree[index] += weight[n_later]
                index += index & -index
            n_later += 1
        lower_weight = weight_at_rank[rank[row]] / 2
        index = rank[row] - 1
        while index:
            lower_weight += fenwick_tree[index]
            index -= index & -index
        concordant += weight[row] * lower_weight
        comparable += weight[row] * later_weight
    return concordant, comparable
