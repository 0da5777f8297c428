"""Class labels: which class each is, whatever its type or spelling, and which of two means yes."""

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
    """Return each label's index among the classes, or -1 for a class that the tree never saw."""
    if (codes := exact_codes(labels, classes)) is not None:
        return codes
    if labels.dtype.is_temporal() or classes.dtype.is_temporal():
        if kind_of(labels.dtype) != kind_of(classes.dtype):
            raise _mismatched_types(target.name, labels, classes)
        integers = labels.cast(classes.dtype).to_physical()
        return _match_as_text(target, integers, classes.to_physical())
    if labels.dtype.is_nested():
        raise _mismatched_types(target.name, labels, classes)
    if not _is_text(classes):
        return _match_as_numbers(target.name, labels, classes)
    if labels.dtype.is_numeric():
        return _match_numbers_to_text(target, labels, classes)
    is_yes_or_no = labels.dtype == pl.Boolean and bool(target.matcher.synonyms)
    if not (_is_text(labels) or is_yes_or_no):
        raise _mismatched_types(target.name, labels, classes)
    return _match_as_text(target, labels, classes)


def exact_codes(labels: pl.Series, classes: pl.Series) -> Array | None:
    """Return each label's index if every one is a class as it stands, which is quick to see."""
    if labels.dtype != classes.dtype or labels.has_nulls():
        return None
    if labels.dtype == pl.String:
        codes = labels.cast(pl.Enum(classes), strict=False).to_physical()
        return None if codes.has_nulls() else codes.to_numpy().astype(np.float64)
    if len(classes) == 2 and (labels.dtype == pl.Boolean or labels.dtype.is_integer()):
        is_first, is_second = (labels == label for label in classes)
        return is_second.cast(pl.Float64).to_numpy() if (is_first | is_second).all() else None
    return None


def _is_text(values: pl.Series) -> bool:
    return values.dtype in (pl.String, pl.Categorical, pl.Enum)


def _mismatched_types(name: str, labels: pl.Series, classes: pl.Series) -> FrametreeError:
    return FrametreeError(
        f"The target {name!r} is {labels.dtype}, but the tree's classes are {classes.dtype}. "
        "Convert the column."
    )


def _match_as_text(target: Feature, labels: pl.Series, classes: pl.Series) -> Array:
    label_keys = by_distinct(as_labels(labels), target.matcher.keys)
    class_keys = by_distinct(as_labels(classes), target.matcher.keys)
    return level_keys(label_keys, pl.Enum(class_keys)).astype(np.float64)


def _match_numbers_to_text(target: Feature, labels: pl.Series, classes: pl.Series) -> Array:
    """Match the numbers that a loader has made of classes such as 001, or of yes and no."""
    if target.matcher.synonyms and labels.cast(pl.Float64).is_in([0.0, 1.0]).all():
        return class_codes(target, labels.cast(pl.Boolean), classes)
    numbers = classes.cast(pl.String).cast(pl.Int64, strict=False)
    if numbers.has_nulls() or not numbers.is_unique().all():
        raise _mismatched_types(target.name, labels, classes)
    return _match_as_numbers(target.name, labels, numbers)


def _match_as_numbers(name: str, labels: pl.Series, classes: pl.Series) -> Array:
    """Match classes that are numbers by their values, with Booleans as 0 and 1."""
    if classes.dtype == pl.Boolean and labels.dtype == pl.String:
        labels = read(Feature(name, "category", "boolean"), labels) == "true"
    if labels.dtype == pl.Boolean:
        labels = labels.cast(pl.Int8)
    if classes.dtype == pl.Boolean:
        classes = classes.cast(pl.Int8)
    column = Feature(name, "category", "number", tuple(as_labels(classes, numeric=True)))
    codes = {
        text: index
        for index, level in enumerate(column.levels)
        for text in column.matching([level])
    }
    return read(column, labels).replace_strict(codes, default=-1).cast(pl.Float64).to_numpy()


def yes_class(classes: Sequence[Any]) -> int | None:
    """Return the index of the one class of two that is True, 1 or a word for yes."""
    if len(classes) != 2:
        return None
    keys = [label_key(label) for label in classes]
    is_yes = [key in YES or (key == "t" and "f" in keys) for key in keys]
    return is_yes.index(True) if sum(is_yes) == 1 else None


def rarer_class(totals: Array) -> int | None:
    """Return the index of the rarer class of two, which on a tie is the last."""
    if len(totals) != 2:
        return None
    return int(totals[1] <= totals[0] * (1 + SUM_TIE))


def refuse_ticks(description: str, labels: Collection[Any], rows: int, blanks: int) -> None:
    """Refuse a column that is ticked or left blank, whose blank rows would all be dropped."""
    if len(labels) == 1 and blanks >= max(_MANY_BLANKS, rows / 10):
        raise FrametreeError(
            f"{description} holds only {listing(labels)}, and is missing in {blanks:,} rows. "
            "If a gap means the other class, fill it in. If it means unknown, drop those rows."
        )


def needs_label(caller: str, classes: Sequence[Any]) -> FrametreeError:
    return FrametreeError(
        f"{caller} needs label=, one of {listing(classes)}, so that a retrain cannot change which "
        "class it means."
    )


def class_index(label: object, classes: Sequence[Any]) -> int:
    """Return the index of the class that equals the label, or of the only one that it spells."""
    if isinstance(label, Hashable) and label in classes:
        return classes.index(label)
    from_strict_to_loose: list[Callable[[Any], str]] = [str, _trimmed_key, label_key]
    for key in from_strict_to_loose:
        matches = [index for index, name in enumerate(classes) if key(name) == key(label)]
        if len(matches) == 1:
            return matches[0]
    raise FrametreeError(f"There is no class {label!r}. The classes are {listing(classes)}.")


def _trimmed_key(label: object) -> str:
    return level_key(str(label), False, False)


def label_key(label: object) -> str:
    """Return what a label's spellings have in common. True and False are 1 and 0."""
    key = level_key(str(label), True, True)
    return {"true": "1", "false": "0"}.get(key, key)


def cost_matrix(entries: Sequence[tuple[int, int, float]], n_classes: int) -> Array | None:
    """Return the costs by true and then predicted class, where an unlisted error costs 1."""
    if not entries:
        return None
    matrix = 1 - np.eye(n_classes)
    for true, predicted, cost in entries:
        matrix[true, predicted] = cost
    return matrix
