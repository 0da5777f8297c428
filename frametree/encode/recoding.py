"""Bring one batch into the encoding that all the batches share."""

import numpy as np
import polars as pl

from frametree.encode.batch import Profile
from frametree.encode.block import Block
from frametree.encode.encoding import Encoding, Regressors
from frametree.encode.tags import POSITION, source_tag
from frametree.encode.target import indices_among
from frametree.features.keys import MISSING, level_keys
from frametree.runtime.compiled import Array


def recode(block: Block, profile: Profile, encoding: Encoding, first_row: int = 0) -> Block:
    """Renumber a block's levels, classes and given folds, and return it. Its arrays are reused.

    `first_row` counts the rows of the batches before this one.
    """
    _recode_keys(block, profile, encoding)
    _recode_target(block, profile, encoding)
    _recode_regressors(block.regressors, encoding.regressors)
    tags = dict(block.tags)
    if encoding.roles.fold:
        given = source_tag(encoding.roles.fold.name)
        tags[given] = indices_among(profile.fold_labels, encoding.fold_labels)[tags[given]]
    if encoding.n_folds:
        dtype = np.uint32 if encoding.rows < 2**32 else np.uint64
        tags[POSITION] = np.arange(first_row, first_row + len(block), dtype=dtype)
    return block.with_tags(tags)


def _recode_keys(block: Block, profile: Profile, encoding: Encoding) -> None:
    """Make the keys that index the batch's vocabularies index those of the table."""
    for index, batch_levels in profile.vocabularies.items():
        levels = encoding.vocabularies[index]
        if index in encoding.respelled:
            matcher = encoding.features[index].matcher
            new_keys = level_keys(matcher.keys(batch_levels), pl.Enum(matcher.keys(levels)))
        elif len(batch_levels) < len(levels):
            new_keys = indices_among(batch_levels, levels)
        else:
            continue
        new_keys = np.append(new_keys, MISSING)
        block.keys[index] = new_keys[np.minimum(block.keys[index], len(batch_levels))]


def _recode_target(block: Block, profile: Profile, encoding: Encoding) -> None:
    """Turn indices of the batch's labels into classes or numbers, and apply the class weights."""
    labels = _shown_labels(profile, encoding)
    if labels is None:
        return
    codes = block.target.astype(np.intp)
    if encoding.classes is None:
        block.target[:] = labels.cast(pl.Float64).to_numpy()[codes]
        return
    classes = indices_among(labels, encoding.classes.labels).astype(np.int16)[codes]
    block.target[:] = classes
    if (encoding.classes.weights != 1).any():
        block.weight[:] *= encoding.classes.weights[classes]


def _recode_regressors(values: Array, regressors: Regressors) -> None:
    """Fill, clip and scale the values in place."""
    np.copyto(values, regressors.fill, where=np.isnan(values))
    np.clip(values, regressors.low, regressors.high, out=values)
    values /= regressors.scale


def _shown_labels(profile: Profile, encoding: Encoding) -> pl.Series | None:
    """Return the batch's labels, each spelled as its class is."""
    labels = profile.target.labels
    matcher = encoding.roles.target.matcher
    if labels is None or encoding.classes is None or not matcher.trims:
        return labels
    classes = encoding.classes.labels
    return matcher.keys(labels).replace_strict(matcher.keys(classes), classes)
