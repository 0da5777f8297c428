"""Labels: which class each is, whatever its type or spelling, and which of two means yes."""

from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any

import numpy as np
import polars as pl

from frametree.features.feature import Feature, kind_of
from frametree.features.keys import level_keys
from frametree.features.labels import as_labels
from frametree.features.reading import read
from frametree.runtime.compiled import Array
from frametree.runtime.errors import FrametreeError, listing
from frametree.runtime.tolerances import SUM_TIE
from frametree.text.one_value import level_key
from frametree.text.parsing import by_distinct

YES = {"1", "yes", "y", "ja", "oui", "si", "sí", "sim"}
NO = {"0", "no", "n", "nein", "non", "não"}
_MANY_BLANKS = 10


def class_codes(target: Feature, labels: pl.Series, classes: pl.Series) -> Array:
    """A class that the tree never saw is -1."""
    name = target.name
    is_text = [series.dtype in (pl.String, pl.Categorical, pl.Enum) for series in (labels, classes)]
    if labels.dtype.is_temporal() or classes.dtype.is_temporal():
        suits = kind_of(labels.dtype) == kind_of(classes.dtype)
    else:
        if labels.dtype.is_numeric() and is_text[1]:
            return _spelled_codes(target, labels, classes)
        are_answers = labels.dtype == pl.Boolean and bool(target.matcher.synonyms)
        suits = is_text[0] or not is_text[1] or are_answers
    if not suits or labels.dtype.is_nested():
        raise _other_kind(name, labels, classes)
    if classes.dtype.is_temporal():
        labels, classes = labels.cast(classes.dtype).to_physical(), classes.to_physical()
    elif not is_text[1]:
        return _number_codes(name, labels, classes)
    keys, known = (by_distinct(as_labels(s), target.matcher.keys) for s in (labels, classes))
    return level_keys(keys, pl.Enum(known)).astype(np.float64)


def _other_kind(name: str, labels: pl.Series, classes: pl.Series) -> FrametreeError:
    return FrametreeError(
        f"The target {name!r} is {labels.dtype}, but the tree's classes are {classes.dtype}. "
        "Convert the column."
    )


def _spelled_codes(target: Feature, labels: pl.Series, classes: pl.Series) -> Array:
    """Match the numbers that a loader has made of classes such as 001, or of yes and no."""
    if target.matcher.synonyms and labels.cast(pl.Float64).is_in([0.0, 1.0]).all():
        return class_codes(target, labels.cast(pl.Boolean), classes)
    numbers = classes.cast(pl.String).cast(pl.Int64, strict=False)
    if numbers.has_nulls() or not numbers.is_unique().all():
        raise _other_kind(target.name, labels, classes)
    return _number_codes(target.name, labels, numbers)


def _number_codes(name: str, labels: pl.Series, classes: pl.Series) -> Array:
    """Classes that are numbers match by value, and Booleans are 0 and 1."""
    if classes.dtype == pl.Boolean and labels.dtype == pl.String:
        labels = read(Feature(name, "category", "boolean"), labels) == "true"
    labels, classes = (s.cast(pl.Int8) if s.dtype == pl.Boolean else s for s in (labels, classes))
    column = Feature(name, "category", "number", tuple(as_labels(classes, numeric=True)))
    codes = {text: k for k, level in enumerate(column.levels) for text in column.matching([level])}
    return read(column, labels).replace_strict(codes, default=-1).cast(pl.Float64).to_numpy()


def yes_class(classes: Sequence[Any]) -> int | None:
    """Of two classes, the one that is True, 1 or a word for yes."""
    if len(classes) != 2:
        return None
    keys = [*map(label_key, classes)]
    is_yes = [key in YES or (key == "t" and "f" in keys) for key in keys]
    return is_yes.index(True) if sum(is_yes) == 1 else None


def rarer_class(totals: Array) -> int | None:
    """Of two classes. The last, on a tie."""
    return int(totals[1] <= totals[0] * (1 + SUM_TIE)) if len(totals) == 2 else None


def refuse_ticks(what: str, labels: Collection[Any], rows: int, blanks: int) -> None:
    """Refuse a column that is ticked or left blank, whose blank rows would all be dropped."""
    if len(labels) == 1 and blanks >= max(_MANY_BLANKS, rows / 10):
        raise FrametreeError(
            f"{what} holds only {listing(labels)}, and is missing in {blanks:,} rows. "
            "If a gap means the other class, fill it in. If it means unknown, drop those rows."
        )


def needs_label(what: str, classes: Sequence[Any]) -> FrametreeError:
    return FrametreeError(
        f"{what} needs label=, one of {listing(classes)}, so that a retrain cannot change which "
        "class it means."
    )


def class_place(label: object, classes: Sequence[Any]) -> int:
    """The class that equals the label, or else the only one that it is a spelling of."""
    if isinstance(label, Hashable) and label in classes:
        return classes.index(label)
    keys: list[Callable[[Any], str]] = [str, lambda x: level_key(str(x), False, False), label_key]
    for key in keys:
        if len(fits := [k for k, own in enumerate(classes) if key(own) == key(label)]) == 1:
            return fits[0]
    raise FrametreeError(f"There is no class {label!r}. The classes are {listing(classes)}.")


def label_key(label: object) -> str:
    key = level_key(str(label), True, True)
    return {"true": "1", "false": "0"}.get(key, key)


def cost_matrix(entries: Sequence[tuple[int, int, float]], n_classes: int) -> Array | None:
    if not entries:
        return None
    matrix = 1 - np.eye(n_classes)
    for true, predicted, cost in entries:
        matrix[true, predicted] = cost
    return matrix
