"""The metrics of how well a score ranks positive rows above negative ones."""

from typing import NamedTuple

import numpy as np

from frametree.runtime.compiled import Array


class Ranked(NamedTuple):
    """A metric's value, with its derivatives by each rank's positive and negative weight."""

    value: float
    by_positive: Array
    by_negative: Array


class Ranking:
    """The weight of positive and of negative rows at each distinct score, from the highest down."""

    def __init__(self, score: Array, positive_weight: Array, negative_weight: Array) -> None:
        _, self.rank = np.unique(-score, return_inverse=True)  # of each row
        self._positives = np.bincount(self.rank, positive_weight)
        self._negatives = np.bincount(self.rank, negative_weight)
        self._positives_down_to = self._positives.cumsum()
        self._negatives_down_to = self._negatives.cumsum()
        self._all_positives = self._positives_down_to[-1]
        self._all_negatives = self._negatives_down_to[-1]

    def area_under_curve(self) -> Ranked:
        """Return how often a positive outranks a negative, with ties counting half.

        Its derivatives are the placements of DeLong et al. (1988).
        """
        beaten = 1 - (self._negatives_down_to - self._negatives / 2) / self._all_negatives
        beaten_by = (self._positives_down_to - self._positives / 2) / self._all_positives
        area = float(self._positives @ beaten / self._all_positives)
        return Ranked(
            area, (beaten - area) / self._all_positives, (beaten_by - area) / self._all_negatives
        )

    def kolmogorov_smirnov(self) -> Ranked:
        """Return the widest gap between the shares of positives and of negatives above a cut."""
        true_rate = self._positives_down_to / self._all_positives
        false_rate = self._negatives_down_to / self._all_negatives
        gaps = true_rate - false_rate
        cut = np.abs(gaps).argmax()
        sign = np.sign(gaps[cut])
        is_above = np.arange(len(gaps)) <= cut
        return Ranked(
            float(abs(gaps[cut])),
            sign * (is_above - true_rate[cut]) / self._all_positives,
            -sign * (is_above - false_rate[cut]) / self._all_negatives,
        )

    def average_precision(self) -> Ranked:
        """Return the mean, over the positives, of the precision of a cut at each one's score."""
        flagged = self._positives_down_to + self._negatives_down_to
        flagged[flagged == 0] = 1
        precision = self._positives_down_to / flagged
        recalled = self._positives / self._all_positives
        average = float(recalled @ precision)

        def from_here_down(values: Array) -> Array:
            return values[::-1].cumsum()[::-1]

        # A row changes the precision of every cut at or below it.
        by_positive = from_here_down(recalled * (1 - precision) / flagged)
        by_positive += (precision - average) / self._all_positives
        return Ranked(average, by_positive, -from_here_down(recalled * precision / flagged))
