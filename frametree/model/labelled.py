"""Rows with a known target: reading them for a fitted tree, and scoring it."""

import numpy as np
import polars as pl

from frametree.compiled import Array
from frametree.data.batch import Block, read_weights
from frametree.data.columns import Column, kind_of, read
from frametree.data.inputs import Data, open_source
from frametree.data.keys import level_keys
from frametree.data.labels import as_labels
from frametree.data.target import as_numbers, without_nan
from frametree.errors import FrametreeError
from frametree.model.model import Model
from frametree.model.predict import regressors_of


def read_labelled(model: Model, data: Data, weighted: bool = False, inner: bool = True) -> Block:
    """Rows with a missing target are left out. Class -1 is one that the tree never saw.

    With `weighted`, rows count as they did in the fit, if the data has the weight column.
    """
    header = model.header
    columns = [*model.inputs(inner), header.target]
    weight_name = header.options["weight"] if weighted else None
    source = open_source(data, columns + ([Column(weight_name, "number")] if weight_name else []))
    weight_name = weight_name if weight_name in source.schema() else None
    names = [column.name for column in columns] + ([weight_name] if weight_name else [])
    frame = source.collect(names)
    labels = without_nan(frame.get_column(header.target.name))
    labelled = labels.is_not_null().to_numpy()
    if not labelled.any():
        raise FrametreeError(
            f"There are no rows with a value for the target {header.target.name!r}."
        )
    target = target_codes(model, labels)
    weight = read_weights(frame, weight_name, labelled)
    if weighted and header.classes:
        weight *= np.append(header.class_weights, 1)[np.where(labelled, target, -1).astype(int)]
    keys, regressors = model.reader.keys(frame), regressors_of(model, frame, inner)
    block = Block(keys, target, weight, np.empty(0, np.int32), regressors)
    return block if labelled.all() else block.take(np.flatnonzero(labelled))


def target_codes(model: Model, labels: pl.Series) -> Array:
    name, classes = model.header.target.name, model.classes
    if not model.header.classes:
        return as_numbers(name, labels)
    is_text = [series.dtype in (pl.String, pl.Categorical, pl.Enum) for series in (labels, classes)]
    if labels.dtype.is_temporal() or classes.dtype.is_temporal():
        suits = kind_of(labels.dtype) == kind_of(classes.dtype)
    else:
        suits = is_text[0] == is_text[1] or labels.dtype in (pl.Categorical, pl.Enum)
    if not suits or labels.dtype.is_nested():
        raise FrametreeError(
            f"The target {name!r} is {labels.dtype}, but the tree's classes are {classes.dtype}. "
            "Convert the column."
        )
    if classes.dtype.is_temporal():
        labels, classes = labels.cast(classes.dtype).to_physical(), classes.to_physical()
    elif not is_text[1]:
        return _number_codes(name, labels, classes)
    return level_keys(as_labels(labels), pl.Enum(as_labels(classes))).astype(np.float64)


def _number_codes(name: str, labels: pl.Series, classes: pl.Series) -> Array:
    """Classes that are numbers match by value, and Booleans are 0 and 1."""
    labels, classes = (s.cast(pl.Int8) if s.dtype == pl.Boolean else s for s in (labels, classes))
    column = Column(name, "category", "number", tuple(as_labels(classes, numeric=True)))
    codes = {
        text: code for code, level in enumerate(column.levels) for text in column.matching([level])
    }
    return read(column, labels).replace_strict(codes, default=-1).cast(pl.Float64).to_numpy()


def score_block(model: Model, block: Block) -> float:
    """R², or accuracy."""
    leaf = model.reader.router.leaves(block.keys)
    predicted = model.leaves.predict(leaf, block.regressors, np.arange(len(block)))
    if model.header.classes:
        return float(np.mean(predicted == block.target))
    residual = np.square(block.target - predicted).sum()
    if block.target.min() == block.target.max():
        return float(residual == 0)
    return float(1 - residual / np.square(block.target - block.target.mean()).sum())


def score(model: Model, data: Data) -> float:
    return score_block(model, read_labelled(model, data, inner=False))
