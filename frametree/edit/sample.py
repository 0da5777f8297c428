"""The rows that an edit works from, and their encoding as a fit would have made it."""

from dataclasses import dataclass, field, replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl

from frametree.edit.fit_options import WITHOUT_FOLDS, options_of
from frametree.encode.batch import Profile, encode_batch
from frametree.encode.block import Block
from frametree.encode.encoding import Encoding, Regressors
from frametree.encode.merging import merge_profiles
from frametree.encode.recoding import recode
from frametree.encode.roles import Roles, assign_roles
from frametree.features.feature import Feature
from frametree.learn.learner import Refitter
from frametree.learn.learners import learner_for
from frametree.model.model import Model
from frametree.model.predict import leaf_ids
from frametree.options import Options, options_from
from frametree.runtime.compiled import Array
from frametree.runtime.errors import FrametreeError
from frametree.runtime.workers import Workers
from frametree.sources.source import Source


@dataclass(frozen=True)
class Sample:
    """The rows of some data that count for a tree: those with a target and some weight.

    A run of edits shares one, with each new `model` in turn, and so shares its caches.
    """

    model: Model
    frame: pl.DataFrame  # as it was given, for routing
    source: Source  # in the tree's kinds of column, with each class as its index
    columns: dict[str, Feature]  # the tree's, with any new spellings of their levels
    max_count: int  # the most rows that one stands for
    dropped_target: int
    dropped_weight: int
    _refitters: dict[object, Refitter] = field(default_factory=dict)
    _leaves: WeakKeyDictionary[Model, Array] = field(default_factory=WeakKeyDictionary)

    def rows_at(self, node: int) -> Array:
        """Tell which rows reach a node, and refuse a node that none does."""
        if node == 0:
            return np.ones(self.frame.height, bool)
        if self.model not in self._leaves:
            self._leaves[self.model] = leaf_ids(self.model, self.frame)
        reaches = self.model.shape.is_within(self._leaves[self.model], node)
        if not reaches.any():
            raise FrametreeError(f"No row of the data that has a target reaches node {node}.")
        return reaches

    def options(self, **changes: Any) -> Options:
        """Return the fit's options, with these changes, for a fit on `source`."""
        return options_from(**options_of(self.model, by_index=True) | changes)

    def refitter(self, needs_calendar: bool = False) -> Refitter:
        """Encode all the rows, with no folds, for the leaf size and shrinkage that the fit chose.

        With `needs_calendar`, they have calendar parts even if the fit had none.
        """
        header = self.model.header
        options = self.options(
            calendar=needs_calendar or header.options["calendar"],
            min_samples_leaf=header.tuning.min_samples_leaf,
            shrinkage=header.tuning.shrinkage,
            **WITHOUT_FOLDS,
        )
        zones = {
            (column.source, column.zone) for column in header.columns if column.part and column.zone
        }
        key = options.calendar, frozenset(zones)
        if key not in self._refitters:
            block, encoding = self.encode(options, np.ones(self.frame.height, bool))
            self._refitters[key] = learner_for(options).refitter(block, encoding, header.tuning)
        return self._refitters[key]

    def encode(
        self, options: Options, is_kept: Array, regressors: Regressors | None = None
    ) -> tuple[Block, Encoding]:
        """Encode some of the rows.

        `regressors` are those of all the rows, since every node fills missing values alike.
        """
        header = self.model.header
        n_classes = len(header.classes)
        source = replace(self.source, frame=self.source.frame.filter(is_kept))
        frame = source.collect([])
        _, roles = assign_roles(source, options)
        roles = self._as_in_the_tree(roles)
        if is_kept.all():
            roles = replace(roles, target_type=roles.target_type.settle(frame))
        with Workers(options.threads) as workers:
            block, profile = encode_batch(frame, roles, header.task, workers)
        if n_classes:
            _restore_classes(block, profile, frame.get_column(header.target.name), n_classes)
        encoding = merge_profiles([profile], roles, options)
        encoding = replace(encoding, regressors=regressors or encoding.regressors)
        block = recode(block, profile, encoding)
        if encoding.classes:
            labels = self.model.target_type.labels.cast(self.model.table["value"].dtype)
            encoding = replace(
                encoding,
                classes=replace(encoding.classes, labels=labels, focus=header.focus),
                roles=replace(roles, label_dtype=labels.dtype),
            )
        return block, encoding

    def _as_in_the_tree(self, roles: Roles) -> Roles:
        """Give new roles what the fit had settled: time zones, groups, and the target's reading."""
        header = self.model.header
        zones = {column.source: column.zone for column in header.columns if column.part}
        features = tuple(
            replace(feature, zone=zones.get(feature.source, feature.zone))
            if feature.part
            else feature
            for feature in roles.features
        )
        grouping = {option: header.options[option] for option in ("groups", "ids")}
        options = {**roles.target_type.options, **grouping}
        target_type = replace(roles.target_type, options=options, settled=header.settled)
        return replace(roles, target_type=target_type, features=features, max_count=self.max_count)


def _restore_classes(block: Block, profile: Profile, target: pl.Series, n_classes: int) -> None:
    """Number the classes as the tree does, in place, even where these rows lack some of them."""
    indices = target.to_numpy()
    block.target[:] = indices
    profile.target = replace(
        profile.target,
        labels=pl.Series(range(n_classes)),
        rows=np.bincount(indices, minlength=n_classes),
        weight=np.bincount(indices, block.weight, n_classes),
    )
