"""Bring one batch into the encoding that all the batches share."""

from dataclasses import replace

import numpy as np
import polars as pl

from frametree.encode.batch import Profile
from frametree.encode.block import Block
from frametree.encode.encoding import Encoding, Regressors
from frametree.encode.folds import random_folds, shuffled
from frametree.encode.target import indices_among, sum_by_class
from frametree.features.keys import MISSING, level_keys
from frametree.runtime.compiled import Array


def class_rows(profile: Profile, encoding: Encoding) -> Array:
    """Count a batch's rows in each class. Regression counts as one class."""
    if encoding.classes is None:
        return np.array([profile.rows])
    labels = _shown_labels(profile, encoding)
    return sum_by_class(labels, encoding.classes.labels, profile.target.rows).astype(np.int64)


def recode(block: Block, profile: Profile, encoding: Encoding, earlier: Array) -> Block:
    """Renumber a block's levels and classes in place, and return it with its folds.

    `earlier` sums `class_rows` over the batches before this one.
    """
    _recode_keys(block, profile, encoding)
    classes = _recode_target(block, profile, encoding)
    _recode_regressors(block.regressors, encoding.regressors)
    fold = _assign_folds(block, profile, encoding, classes, earlier)
    return replace(block, fold=fold.astype(np.int8)[:, None])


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


def _recode_target(block: Block, profile: Profile, encoding: Encoding) -> Array:
    """Turn indices of the batch's labels into classes or numbers, and apply the class weights.

    Return each row's class, which is 0 for regression.
    """
    classes = np.zeros(len(block), np.int16)
    labels = _shown_labels(profile, encoding)
    if labels is None:
        return classes
    codes = block.target.astype(np.intp)
    if encoding.classes is None:
        block.target[:] = labels.cast(pl.Float64).to_numpy()[codes]
        return classes
    classes = indices_among(labels, encoding.classes.labels).astype(np.int16)[codes]
    block.target[:] = classes
    if (encoding.classes.weights != 1).any():
        block.weight[:] *= encoding.classes.weights[classes]
    return classes


def _recode_regressors(values: Array, regressors: Regressors) -> None:
    """Fill, clip and scale the values in place."""
    np.copyto(values, regressors.fill, where=np.isnan(values))
    np.clip(values, regressors.low, regressors.high, out=values)
    values /= regressors.scale


def _assign_folds(
    block: Block, profile: Profile, encoding: Encoding, classes: Array, earlier: Array
) -> Array:
    """Return each row's fold: from the user's column, or else at random."""
    if encoding.roles.fold:
        folds = indices_among(profile.fold_labels, encoding.fold_labels).astype(np.int32)
        return np.asarray(folds[block.fold])
    if not encoding.n_folds:
        return block.fold
    if encoding.roles.count:  # dealing in turn would make all folds alike
        hashes = shuffled(np.arange(len(block)) + earlier.sum(), encoding.seed)
        return hashes % np.uint64(encoding.n_folds)
    target_type = encoding.target_type
    if target_type.stratifies_folds:  # such rows are one batch
        strata = np.asarray(target_type.strata(block.target, block.recorded), np.int16)
        return random_folds(strata, np.zeros(target_type.n_strata), encoding.n_folds, encoding.seed)
    return random_folds(classes, earlier, encoding.n_folds, encoding.seed)


def _shown_labels(profile: Profile, encoding: Encoding) -> pl.Series | None:
    """Return the batch's labels, each spelled as its class is."""
    labels = profile.target.labels
    matcher = encoding.roles.target.matcher
    if labels is None or encoding.classes is None or not matcher.trims:
        return labels
    classes = encoding.classes.labels
    return matcher.keys(labels).replace_strict(matcher.keys(classes), classes)
