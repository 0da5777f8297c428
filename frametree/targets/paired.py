"""Score two trees on the same rows, and keep what the error of each difference needs.

A difference is linearised: to first order it is a sum over the rows, of each one's weight times its
influence. Its variance is then that of a sum, by rows or by whole units.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from frametree.runtime import records
from frametree.runtime.compiled import Array
from frametree.runtime.pooling import pools_of
from frametree.runtime.tolerances import SUM_TIE
from frametree.runtime.workers import Workers
from frametree.targets.base import Target
from frametree.targets.derivatives import gradient
from frametree.targets.losses import absolute_error, poisson_deviance, squared_error
from frametree.targets.metrics import Linearised
from frametree.targets.rows import Outcomes

Part = TypeVar("Part")


class Predicted(NamedTuple):
    """One tree's predictions. Rows may share their outputs, as those of a constant leaf do."""

    outputs: Array
    decided: Array  # from `Target.decide`, for each row of outputs
    place: Array | None  # for each row, which outputs are its own, if they are shared

    def by_row(self) -> "Predicted":
        if self.place is None:
            return self
        return Predicted(self.outputs[self.place], self.decided[self.place], None)


class Difference(NamedTuple):
    metric: str
    score: float
    other: float
    variance: float  # of the difference, if the rows are independent
    by_pool: Array  # each pool's part of the difference's error


class Compared(NamedTuple):
    """The differences, over pools of rows. No pool spans two units."""

    differences: list[Difference]
    units: list[Array]  # by scheme of units: each pool's key
    weight: Array  # by pool
    effective_rows: float


class Tally(ABC, Generic[Part]):
    """Reduces each batch to a part, joins parts, and at the end compares the trees."""

    def __init__(self, target_type: Target, centre: float) -> None:
        self._target_type = target_type
        self._centre = centre  # a value near the targets

    @abstractmethod
    def part(self, first: Predicted, second: Predicted, rows: Outcomes, units: list[Array]) -> Part:
        """Reduce a batch. `units` has each row's key in each scheme of units."""

    @abstractmethod
    def joined(self, parts: Sequence[Part]) -> Part: ...

    @abstractmethod
    def compared(self, part: Part) -> Compared: ...


def tally_for(target_type: Target, centre: float) -> Tally[Any]:
    return (_Sums if target_type.has_summed_metrics else _Rows)(target_type, centre)


def _concatenated(lists: Sequence[list[Array]]) -> list[Array]:
    return [np.concatenate(arrays) for arrays in zip(*lists, strict=True)]


# Numbers and counts


class _Terms(NamedTuple):
    """What the metrics of numbers are sums of: each row's terms, or their totals.

    A loss is the first tree's, and its `saved` is how much less the second has.
    """

    weight: Any
    deviation: Any  # of the target, from the centre
    squared_deviation: Any
    squared: Any
    squared_saved: Any
    absolute: Any
    absolute_saved: Any
    # Only for counts.
    deviance: Any = None
    deviance_saved: Any = None
    expected: Any = None  # at the centre's rate
    deviance_of_centre: Any = None


class _Summed(NamedTuple):
    units: list[Array]
    sums: Array  # by term and pool
    products: Array  # of each two terms, over the rows


class _Sums(Tally[_Summed]):
    """Keeps only sums for each unit."""

    def part(
        self, first: Predicted, second: Predicted, rows: Outcomes, units: list[Array]
    ) -> _Summed:
        target = rows.target * rows.exposure
        one, other = (tree.by_row().decided * rows.exposure for tree in (first, second))
        deviation = target - self._centre
        terms = [np.ones(len(target)), deviation, np.square(deviation)]
        losses = [squared_error, absolute_error]
        is_poisson = not self._target_type.loss.has_identity_link
        for loss in [*losses, poisson_deviance] if is_poisson else losses:
            of_first = loss(target, one)
            terms += [of_first, of_first - loss(target, other)]
        if is_poisson:
            expected = self._centre * rows.exposure
            # The deviance of a negative number is not defined, and then that metric is left out.
            is_defined = np.minimum(target, other) >= 0
            terms[-1] = np.where(is_defined, terms[-1], np.nan)
            terms += [expected, poisson_deviance(target, expected)]
        weighted = np.array(terms)
        weighted *= rows.weight
        with np.errstate(over="ignore", invalid="ignore"):
            products = (weighted / rows.counts.clip(1)) @ weighted.T
        return self._pooled(_Summed(units, weighted, products))

    def joined(self, parts: Sequence[_Summed]) -> _Summed:
        units = _concatenated([part.units for part in parts])
        sums = np.hstack([part.sums for part in parts])
        return self._pooled(_Summed(units, sums, np.sum([part.products for part in parts], axis=0)))

    def _pooled(self, part: _Summed) -> _Summed:
        if not part.units:
            return part._replace(sums=part.sums.sum(axis=1, keepdims=True))
        pools = pools_of(part.units)
        units = [keys[pools.member] for keys in part.units]
        return _Summed(units, np.array([pools.sum(values) for values in part.sums]), part.products)

    def compared(self, part: _Summed) -> Compared:
        totals = part.sums.sum(axis=1)
        differences = []
        with np.errstate(divide="ignore", invalid="ignore"):
            for name, (score, other) in self._scores(totals).items():
                if np.isnan(other):
                    continue
                slopes = self._slopes(name, totals)
                used = np.flatnonzero(slopes)
                slopes = slopes[used]
                variance = max(slopes @ part.products[np.ix_(used, used)] @ slopes, 0)
                differences.append(
                    Difference(name, score, other, variance, slopes @ part.sums[used])
                )
        return Compared(differences, part.units, part.sums[0], totals[0] ** 2 / part.products[0, 0])

    def _slopes(self, name: str, totals: Array) -> Array:
        def difference(totals: Array) -> Any:
            score, other = self._scores(totals)[name]
            return score - other

        return np.nan_to_num(gradient(difference, totals), posinf=0, neginf=0)

    def _scores(self, totals: Array) -> dict[str, Array]:
        """Return each metric for both trees, as `metrics.py` has them for rows."""
        sums = _Terms(*totals)

        def of_both(loss: Any, saved: Any) -> Array:
            return np.array([loss, loss - saved])

        squared = of_both(sums.squared, sums.squared_saved)
        about_the_mean = sums.squared_deviation - sums.deviation**2 / sums.weight
        scores = {
            "r2": 1 - squared / _or_nan(about_the_mean, sums.squared_deviation),
            "rmse": np.sqrt(squared / sums.weight),
            "mae": of_both(sums.absolute, sums.absolute_saved) / sums.weight,
        }
        if sums.deviance is None:
            return scores
        deviance = of_both(sums.deviance, sums.deviance_saved)
        events = sums.deviation + self._centre * sums.weight
        # The overall rate saves just its own deviance from the centre's rate.
        saved = 2 * (events * np.log(events / sums.expected) - events + sums.expected)
        about_the_rate = _or_nan(sums.deviance_of_centre - saved, sums.deviance_of_centre)
        return scores | {"deviance": deviance / sums.weight, "d2": 1 - deviance / about_the_rate}


def _or_nan(spread: Any, scale: Any) -> Any:
    """Return NaN for a spread that is only rounding, as that of a constant target is."""
    return spread if np.real(spread) > SUM_TIE * np.real(scale) else np.nan


# Classes, survival and effects


class _Kept(NamedTuple):
    units: list[Array]
    trees: tuple[Predicted, Predicted]
    rows: Outcomes


class _Rows(Tally[_Kept]):
    """Keeps the rows, since a rank depends on them all. Those that are alike are pooled."""

    def part(
        self, first: Predicted, second: Predicted, rows: Outcomes, units: list[Array]
    ) -> _Kept:
        return self._pooled(_Kept(units, (first, second), rows))

    def joined(self, parts: Sequence[_Kept]) -> _Kept:
        first, second = (_joined_predictions([part.trees[i] for part in parts]) for i in (0, 1))
        batches = [part.rows for part in parts]
        recorded: list[Any] = [rows.recorded for rows in batches if rows.recorded]
        rows = Outcomes(
            target=np.concatenate([rows.target for rows in batches]),
            weight=np.concatenate([rows.weight for rows in batches]),
            exposure=np.concatenate([rows.exposure for rows in batches]),
            counts=np.concatenate([rows.counts for rows in batches]),
            recorded=records.concatenate(recorded) if recorded else None,
        )
        units = _concatenated([part.units for part in parts])
        return self._pooled(_Kept(units, (first, second), rows))

    def _pooled(self, part: _Kept) -> _Kept:
        """Pool the rows of one class and unit that reach the same two constant leaves."""
        (first, second), rows = part.trees, part.rows
        if rows.recorded or first.place is None or second.place is None:
            return part
        n_classes = first.outputs.shape[1]
        cell = first.place.astype(np.int64) * len(second.outputs) + second.place
        cell = cell * n_classes + rows.target.astype(np.int64)
        pools = pools_of([cell, *part.units])
        weight = pools.sum(rows.weight)
        squared_weight = pools.sum(_squared_weights(rows))
        effective_rows = np.square(weight) / np.where(weight > 0, squared_weight, 1)
        kept = pools.member
        return _Kept(
            [keys[kept] for keys in part.units],
            (first._replace(place=first.place[kept]), second._replace(place=second.place[kept])),
            Outcomes(rows.target[kept], weight, rows.exposure[kept], effective_rows, None),
        )

    def compared(self, part: _Kept) -> Compared:
        rows = part.rows
        squared_weights = _squared_weights(rows)
        effective_rows = rows.weight.sum() ** 2 / squared_weights.sum()
        differences = list(self._differences(part, squared_weights))
        return Compared(differences, part.units, rows.weight, effective_rows)

    def _differences(self, part: _Kept, squared_weights: Array) -> Iterator[Difference]:
        def linearised(tree: Predicted) -> dict[str, Linearised]:
            outputs, decided, _ = tree.by_row()
            return self._target_type.linearised(outputs, decided, part.rows)

        with Workers() as workers:
            of_first, of_second = workers.map(linearised, part.trees)
        for name, first in of_first.items():
            second = of_second[name]
            influence = first.influence - second.influence
            variance = float(squared_weights @ np.square(influence))
            yield Difference(
                name, first.value, second.value, variance, part.rows.weight * influence
            )


def _squared_weights(rows: Outcomes) -> Array:
    """Return for each row the sum of the squared weights of those that it stands for."""
    return np.asarray(np.square(rows.weight) / np.where(rows.counts > 0, rows.counts, 1))


def _joined_predictions(parts: list[Predicted]) -> Predicted:
    places = [part.place for part in parts if part.place is not None]
    if places:
        return parts[0]._replace(place=np.concatenate(places))
    outputs, decided = _concatenated([[part.outputs, part.decided] for part in parts])
    return Predicted(outputs, decided, None)
