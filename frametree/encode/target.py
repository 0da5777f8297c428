"""The target: its task, its classes and their weights and costs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from frametree.options import Options, Task, combinations
from frametree.runtime.compiled import Array
from frametree.runtime.errors import FrametreeError, listing
from frametree.targets.amounts import as_numbers
from frametree.targets.labels import class_index, needs_label, rarer_class, yes_class

MAX_CLASSES = 5_000
_MOST_CODES = 10  # more distinct integers than this are counts or amounts
_ROWS_PER_CODE = 5  # integers that recur less often than this are taken for numbers
_MOST_COUNTED = 2**16  # whole numbers below this are counted in a table, with no sort


@dataclass(frozen=True)
class TargetProfile:
    """What one batch shows of the target."""

    whole: bool  # whether every value is a whole number
    low: float
    high: float
    # While the target could be classes: its sorted values, and the rows and weight of each.
    labels: pl.Series | None = None
    rows: Array | None = None
    weight: Array | None = None


def encode_target(
    name: str, values: pl.Series, weight: Array, task: Task | None
) -> tuple[Array, TargetProfile]:
    """Return a batch's target as floats, with its profile.

    While the target could be classes, the floats are indices of the profile's `labels`.
    """
    dtype = values.dtype
    whole = False
    low = high = 0.0
    if task == "regression" or dtype.is_numeric() or (dtype.is_temporal() and task is None):
        numbers = as_numbers(name, values)
        whole = dtype.is_integer() or (
            dtype.is_float() and bool((numbers == numbers.round()).all())
        )
        low, high = numbers.min(initial=np.inf), numbers.max(initial=-np.inf)
        is_undecided = task is None and whole and _has_few_values(values, low, high)
        if task != "classification" and not is_undecided:
            return numbers, TargetProfile(whole, low, high)
    is_small = whole and 0 <= low <= high < _MOST_COUNTED
    ids = numbers.astype(np.intp) if is_small else _label_ids(name, values)
    rows = np.bincount(ids)
    used_ids = np.flatnonzero(rows)
    if is_small or dtype == pl.Boolean:
        labels = pl.Series(used_ids).cast(dtype)
    else:
        example_row = np.empty(len(rows), np.intp)
        example_row[ids] = np.arange(len(ids))
        labels = values[example_row[used_ids]]
    _check_class_count(name, labels)
    if dtype == pl.Categorical:  # whose codes are in no order
        labels = labels.cast(pl.String)
        order = labels.arg_sort().to_numpy()
        labels = labels[order]
        used_ids = used_ids[order]
    index_of_id = np.zeros(len(rows))
    index_of_id[used_ids] = np.arange(len(used_ids))
    label_weights = np.bincount(ids, weight)[used_ids]
    return index_of_id[ids], TargetProfile(whole, low, high, labels, rows[used_ids], label_weights)


def _has_few_values(values: pl.Series, low: float, high: float) -> bool:
    """Tell whether whole numbers are few enough to be class codes. A narrow range settles it."""
    return high < low + _MOST_CODES <= _MOST_COUNTED or not _exceeds(values, _MOST_CODES)


def _label_ids(name: str, values: pl.Series) -> Array:
    """Return a small id for each row's label. Except for a Categorical, they sort as labels do."""
    if values.dtype == pl.Boolean:
        return values.to_numpy().astype(np.intp)
    if values.dtype not in (pl.Categorical, pl.Enum):
        _check_class_count(name, values)
        if values.dtype != pl.String:
            return values.rank("dense").to_numpy().astype(np.intp)
        values = values.cast(pl.Enum(values.unique().sort()))
    return values.to_physical().to_numpy().astype(np.intp)


def _exceeds(values: pl.Series, limit: int) -> bool:
    """Tell whether there are more than `limit` distinct values."""
    if len(values) <= limit:
        return False
    # Sorted or lopsided rows may open with few values, so the quick look is spread over them all.
    sample = values[np.arange(0, len(values), max(len(values) // (20 * limit), 1))]
    return sample.n_unique() > limit or values.n_unique() > limit


def _check_class_count(name: str, values: pl.Series) -> None:
    if _exceeds(values, MAX_CLASSES):
        raise FrametreeError(
            f"The target {name!r} has more than {MAX_CLASSES:,} classes, which is the limit. "
            "If it holds numbers, convert it; if it is an id, choose another target."
        )


def union(by_batch: list[pl.Series]) -> pl.Series:
    """Return the sorted distinct values of several batches, each of which is so already."""
    return by_batch[0] if len(by_batch) == 1 else pl.concat(by_batch).unique().sort()


def indices_among(values: pl.Series, among: pl.Series) -> Array:
    """Return each value's index in `among`, which must hold each of them once."""
    if values.equals(among, check_dtypes=True):
        return np.arange(len(among))
    indexed = among.alias("value").to_frame().with_row_index("index")
    wanted = values.cast(among.dtype).alias("value").to_frame()
    joined = wanted.join(indexed, "value", how="left", maintain_order="left")
    return joined["index"].to_numpy().astype(np.int64)


def sum_by_class(labels: pl.Series | None, classes: pl.Series, amounts: Array | None) -> Array:
    """Sum the amounts of a batch's labels by the class that each label is."""
    if labels is None:
        return np.zeros(len(classes))
    return np.bincount(indices_among(labels, classes), amounts, len(classes))


def decide_classes(
    name: str, profiles: Sequence[TargetProfile], task: Task | None, rows: int, has_missing: bool
) -> pl.Series | None:
    """Return the sorted classes, or None for regression. Refuse integers that could be either."""
    by_batch = [profile.labels for profile in profiles if profile.labels is not None]
    if len(by_batch) < len(profiles):
        return None
    labels = pl.concat(by_batch).unique().sort()
    if labels.dtype.is_float() and has_missing and all(profile.whole for profile in profiles):
        # pandas holds integers as floats where some are missing.
        labels = labels.cast(pl.Int64) if labels.abs().le(2**53).all() else labels
    if task == "classification" or not labels.dtype.is_numeric():
        _check_class_count(name, labels)
        return labels
    if not labels.dtype.is_integer():
        return None
    if set(labels) <= {0, 1}:
        return labels
    if 2 <= len(labels) <= _MOST_CODES and rows >= _ROWS_PER_CODE * len(labels):
        raise FrametreeError(
            f"The target {name!r} holds the integers {listing(labels)}, which could be class "
            'codes or counts. Say which with task="classification" or task="regression".'
        )
    return None


def check_options_suit(options: Options, classes: pl.Series | None) -> None:
    """Refuse the options that do not go with a target of these classes, or of numbers."""
    if classes is not None:
        by_count = {1: combinations.ONE_CLASS, 2: combinations.TWO_CLASSES}
        trait = by_count.get(len(classes), combinations.MANY_CLASSES)
        options.refuse_incompatible(trait, n_classes=len(classes))
    elif options.event is None and options.treatment is None:
        options.refuse_incompatible(combinations.NUMBERS)


def focus_class(options: Options, classes: Sequence[Any], totals: Array) -> int | None:
    """Return the class that is named; or of two, the one that means yes, else the rarer."""
    if options.label is not None:
        return class_index(options.label, classes)
    if (yes := yes_class(classes)) is not None:
        return yes
    if options.monotone and len(classes) == 2:
        raise needs_label("monotone=", classes)
    return rarer_class(totals)


def class_weights(options: Options, classes: list[Any], totals: Array) -> Array:
    """Return the factor that `class_weight` gives each class. `totals` is its rows' weight."""
    if options.class_weight == "balanced":
        even = totals.sum() / np.count_nonzero(totals)
        return np.asarray(even / np.where(totals > 0, totals, even))
    weights = np.ones(len(classes))
    for label, weight in dict(options.class_weight or {}).items():
        if weight == 0:
            raise FrametreeError(
                f"class_weight gives {label!r} no weight. Filter its rows instead."
            )
        weights[_class_index("class_weight", label, classes)] = weight
    return weights


def cost_entries(options: Options, classes: list[Any]) -> tuple[tuple[int, int, float], ...]:
    """Return the listed costs as (true, predicted, cost), with classes by index."""
    entries = []
    for (true, predicted), cost in (options.costs or {}).items():
        if true == predicted and cost:
            raise FrametreeError(
                f"costs charges {cost} for rightly predicting {true!r}. Make it 0."
            )
        true_index = _class_index("costs", true, classes)
        predicted_index = _class_index("costs", predicted, classes)
        entries.append((true_index, predicted_index, float(cost)))
    return tuple(sorted(entries))


def altered_priors(costs: Array | None, classes: list[Any]) -> Array:
    """Return the factor by which each class counts in the search: the mean cost of mistaking it.

    These are the altered priors of Breiman et al. (1984).
    """
    if costs is None or len(classes) < 2:
        return np.ones(len(classes))
    priors: Array = costs.sum(axis=1) / (len(classes) - 1)
    if not priors.all():
        raise FrametreeError(
            f"costs makes every mistake on {classes[int(priors.argmin())]!r} free, so the class "
            "could never matter. Give one of them a cost, or filter its rows."
        )
    return priors


def _class_index(option: str, label: object, classes: list[Any]) -> int:
    if label not in classes:
        raise FrametreeError(f"{option} names {label!r}, but the classes are {listing(classes)}.")
    return classes.index(label)
