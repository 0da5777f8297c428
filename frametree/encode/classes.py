"""Find each row's class among those of a fitted tree, whatever the types of the two."""

import numpy as np
import polars as pl

from frametree.encode.keys import level_keys
from frametree.features.feature import Feature, kind_of
from frametree.features.labels import as_labels
from frametree.features.reading import read
from frametree.runtime.compiled import Array
from frametree.runtime.errors import FrametreeError
from frametree.text.parsing import by_distinct


def class_codes(target: Feature, labels: pl.Series, classes: pl.Series) -> Array:
    """A class that the tree never saw is -1."""
    name = target.name
    is_text = [series.dtype in (pl.String, pl.Categorical, pl.Enum) for series in (labels, classes)]
    if labels.dtype.is_temporal() or classes.dtype.is_temporal():
        suits = kind_of(labels.dtype) == kind_of(classes.dtype)
    else:
        suits = is_text[0] or not is_text[1]
    if not suits or labels.dtype.is_nested():
        raise FrametreeError(
            f"The target {name!r} is {labels.dtype}, but the tree's classes are {classes.dtype}. "
            "Convert the column."
        )
    if classes.dtype.is_temporal():
        labels, classes = labels.cast(classes.dtype).to_physical(), classes.to_physical()
    elif not is_text[1]:
        return _number_codes(name, labels, classes)
    keys, known = (by_distinct(as_labels(s), target.matcher.keys) for s in (labels, classes))
    return level_keys(keys, pl.Enum(known)).astype(np.float64)


def _number_codes(name: str, labels: pl.Series, classes: pl.Series) -> Array:
    """Classes that are numbers match by value, and Booleans are 0 and 1."""
    labels, classes = (s.cast(pl.Int8) if s.dtype == pl.Boolean else s for s in (labels, classes))
    column = Feature(name, "category", "number", tuple(as_labels(classes, numeric=True)))
    codes = {
        text: code for code, level in enumerate(column.levels) for text in column.matching([level])
    }
    return read(column, labels).replace_strict(codes, default=-1).cast(pl.Float64).to_numpy()
