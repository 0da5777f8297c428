"""Rows with a known target: reading them for a fitted tree, and scoring it."""

import numpy as np

from frametree.encode.batch import Block, read_weights
from frametree.encode.target import without_nan
from frametree.errors import FrametreeError
from frametree.features.feature import Feature
from frametree.model.model import Model
from frametree.model.predict import regressors_of
from frametree.sources.inputs import Data, open_source


def read_labelled(model: Model, data: Data, weighted: bool = False, inner: bool = True) -> Block:
    """Rows with a missing target are left out. Class -1 is one that the tree never saw.

    With `weighted`, rows count as they did in the fit, if the data has the weight column.
    """
    header = model.header
    columns = [*model.inputs(inner), header.target]
    weight_name = header.options["weight"] if weighted else None
    source = open_source(data, columns + ([Feature(weight_name, "number")] if weight_name else []))
    weight_name = weight_name if weight_name in source.schema() else None
    names = [column.source for column in columns] + ([weight_name] if weight_name else [])
    frame = source.collect(names)
    labels = without_nan(frame.get_column(header.target.name))
    labelled = labels.is_not_null().to_numpy()
    if not labelled.any():
        raise FrametreeError(
            f"There are no rows with a value for the target {header.target.name!r}."
        )
    target = model.leaves.targets(header.target.name, labels)
    weight = read_weights(frame, weight_name, labelled)
    if weighted and header.class_weights:
        weight *= np.append(header.class_weights, 1)[np.where(labelled, target, -1).astype(int)]
    keys, regressors = model.encoder.keys(frame), regressors_of(model, frame, inner)
    block = Block(keys, target, weight, np.empty(0, np.int32), regressors)
    return block if labelled.all() else block.take(np.flatnonzero(labelled))


def score_block(model: Model, block: Block) -> float:
    """R², or accuracy."""
    leaf = model.encoder.router.leaves(block.keys)
    predicted = model.leaves.predict(leaf, block.regressors, np.arange(len(block)))
    return model.leaves.score(block.target, predicted)


def score(model: Model, data: Data) -> float:
    return score_block(model, read_labelled(model, data, inner=False))
