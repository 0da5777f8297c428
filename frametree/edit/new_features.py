"""Let an edit split on a column that the fit did not have."""

import re
from collections.abc import Container
from dataclasses import replace

from frametree.edit.fit_options import reserved_columns
from frametree.edit.reading import CachedData
from frametree.encode.batch import encode_batch
from frametree.encode.merging import merge_profiles
from frametree.encode.named_columns import spelled_as_in_table
from frametree.encode.roles import assign_roles
from frametree.features.calendar import PARTS
from frametree.features.feature import CODE, Feature
from frametree.model.model import Model
from frametree.options import options_from
from frametree.runtime.errors import FrametreeError
from frametree.runtime.workers import Workers
from frametree.sources.inputs import open_source
from frametree.sources.source import Source

_DERIVED_NAME = re.compile(rf"(?:{'|'.join([*PARTS, CODE])})\((.*)\)", re.DOTALL)
# The options that decide which rows count, and how a column is read.
_READING_OPTIONS = (
    *("weight", "count", "exposure", "event", "entry", "treatment", "control"),
    *("criterion", "category_guard"),
)


def with_features(model: Model, cached: CachedData, names: list[str]) -> Model:
    """Return the model with these features among its own, each read as a fit would read it."""
    header = model.header
    names = [name for name in names if _source_of(name, header.features) not in header.features]
    if not names:
        return model
    with open_source(cached.data) as source:
        names = list(dict.fromkeys(_source_of(name, source.schema()) for name in names))
        for name in set(names) & reserved_columns(model):
            raise FrametreeError(
                f"{name!r} gives this tree its target, weights, folds or ids, so it cannot be a "
                "feature. Copy it under another name, or fit again."
            )
        added = _describe(model, source, names)
    by_name = {column.name: column for column in added} | header.by_name
    columns = tuple(by_name[name] for name in sorted(by_name))
    return Model(model.table, replace(header, columns=columns, features=(*header.features, *names)))


def _source_of(name: str, columns: Container[str]) -> str:
    """Return the column that a name such as `month(date)` or `code(zip)` is derived from."""
    match = _DERIVED_NAME.fullmatch(name)
    return match[1] if match and name not in columns and match[1] in columns else name


def _describe(model: Model, source: Source, names: list[str]) -> tuple[Feature, ...]:
    """Return what a plain fit of the tree's target on just these columns would record of them."""
    header = model.header
    options = options_from(
        target=header.target.name,
        task=header.task,
        prune=None,
        **{option: header.options[option] for option in _READING_OPTIONS},
    )
    options = replace(spelled_as_in_table(options, source), features=names)
    source, roles = assign_roles(source, options)
    frame = source.collect(list(roles.dtypes))
    roles = replace(roles, target_type=replace(roles.target_type, settled=header.settled))
    with Workers(options.threads) as workers:
        _, profile = encode_batch(frame, roles, header.task, workers)
    return merge_profiles([profile], roles, options).features
