"""The rows that an edit works from, read as the tree reads them and encoded as a fit would."""

import re
from collections.abc import Container
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl
import pyarrow as pa

from frametree.encode.batch import Block, encode_batch
from frametree.encode.counts import with_rows_repeated
from frametree.encode.encoding import Encoding, Regressors, merge_profiles, recode
from frametree.encode.roles import Roles, assign_roles, with_own_names
from frametree.features.calendar import PARTS
from frametree.features.feature import CODE, NANOSECONDS, Feature, kind_of
from frametree.features.labels import label_type_of
from frametree.features.reading import read, wrong_kind
from frametree.learn.adjusting import adjusted
from frametree.learn.scorecard.trainer import Scorecard
from frametree.model.labelled import amount_columns, labelled_in
from frametree.model.model import Model
from frametree.model.predict import leaf_ids
from frametree.options import Options, options_from
from frametree.runtime.compiled import Array
from frametree.runtime.errors import FrametreeError
from frametree.runtime.workers import Workers
from frametree.search.criteria import criterion_for
from frametree.search.criteria.base import Criterion
from frametree.sources.inputs import Data, open_source
from frametree.sources.source import Source
from frametree.text.levels import merged

_LABEL_DTYPES = {"text": pl.String(), "number": pl.Float64(), "boolean": pl.Boolean()}
_NO_FOLDS: dict[str, Any] = dict.fromkeys(("prune", "groups", "time", "ids", "first_split"))
_NO_FOLDS["folds"] = Options.folds


class Encoded(NamedTuple):
    block: Block
    encoding: Encoding
    options: Options

    @property
    def criterion(self) -> type[Criterion]:
        return criterion_for(self.encoding.criterion, self.options.leaf)

    def take(self, rows: Array) -> "Encoded":
        return self._replace(block=self.block.take(np.flatnonzero(rows)))


@dataclass(frozen=True)
class Sample:
    """Only rows that count: those with a target and some weight."""

    model: Model
    frame: pl.DataFrame  # as given, for routing
    source: Source  # in the tree's kinds of column, with each class as its place
    columns: dict[str, Feature]  # the tree's, with any new spellings of their levels
    part: int  # the most rows that one stands for
    dropped_target: int
    dropped_weight: int
    wholes: dict[object, Encoded] = field(default_factory=dict)  # no edit changes these
    cards: dict[int, Scorecard] = field(default_factory=dict)  # by the id of one of `wholes`
    routes: WeakKeyDictionary[Model, Array] = field(default_factory=WeakKeyDictionary)

    def rows_at(self, node: int) -> Array:
        if not node:
            return np.ones(self.frame.height, bool)
        if (leaf := self.routes.get(self.model)) is None:
            leaf = self.routes[self.model] = leaf_ids(self.model, self.frame)
        rows: Array = (node <= leaf) & (leaf < self.model.shape.subtree_end(node))
        if not rows.any():
            raise FrametreeError(f"No row of the data that has a target reaches node {node}.")
        return rows

    def options(self, **changes: Any) -> Options:
        return options_from(**options_of(self.model, by_place=True) | changes)

    def whole(self, calendar: bool = False) -> Encoded:
        """All rows, with the leaf size and shrinkage that the fit chose, and so with no folds."""
        header = self.model.header
        options = self.options(
            calendar=calendar or header.options["calendar"],
            min_samples_leaf=header.tuning.min_samples_leaf,
            shrinkage=header.tuning.shrinkage,
            **_NO_FOLDS,
        )
        key = options.calendar, *{(c.source, c.zone) for c in header.columns if c.part and c.zone}
        if key not in self.wholes:
            block, encoding, _ = self.encode(options, np.ones(self.frame.height, bool))
            with Workers(options.threads) as workers:
                self.wholes[key] = Encoded(*adjusted(block, encoding, workers), options)
        return self.wholes[key]

    def scorecard(self, whole: Encoded) -> Scorecard | None:
        """The trainer of the tree's equations, if it is a scorecard."""
        header = self.model.header
        if header.leaf == "scorecard" and id(whole) not in self.cards:
            self.cards[id(whole)] = Scorecard(*whole, Workers(1), header.tuning.least_gain)
        return self.cards.get(id(whole))

    def for_the_search(self, calendar: bool = False) -> Encoded:
        """A scorecard's splits are those of a model tree on its residuals."""
        if not (card := self.scorecard(whole := self.whole(calendar))):
            return whole
        unset: dict[str, Any] = dict.fromkeys(
            ("criterion", "exposure", "event", "entry", "label", "monotone")
        )
        return Encoded(*card.working, replace(whole.options, leaf="linear", **unset))

    def encode(
        self, options: Options, rows: Array, regressors: Regressors | None = None
    ) -> Encoded:
        """`regressors` are those of all rows, since a tree fills gaps alike in every node."""
        header = self.model.header
        source = replace(self.source, frame=self.source.frame.filter(rows))
        roles = self._as_in_the_tree(assign_roles(source, options)[1])
        if rows.all():
            roles = replace(roles, target_type=roles.target_type.settle(source.collect([])))
        with Workers(options.threads) as workers:
            block, profile = encode_batch(source.collect([]), roles, header.task, workers)
        if count := len(header.classes):  # a class that these rows lack keeps its place
            places = source.collect([]).get_column(header.target.name).to_numpy()
            block.target[:] = places
            profile.target = replace(
                profile.target,
                labels=pl.Series(range(count)),
                rows=np.bincount(places, minlength=count),
                weight=np.bincount(places, block.weight, count),
            )
        encoding = merge_profiles([profile], roles, options)
        encoding = replace(encoding, regressors=regressors or encoding.regressors)
        block = recode(block, profile, encoding, np.zeros(max(count, 1), np.int64))
        if encoding.classes:
            labels = self.model.target_type.labels.cast(self.model.table["value"].dtype)
            classes = replace(encoding.classes, labels=labels, focus=header.focus)
            roles = replace(roles, label_dtype=labels.dtype)
            encoding = replace(encoding, classes=classes, roles=roles)
        return Encoded(block, encoding, options)

    def _as_in_the_tree(self, roles: Roles) -> Roles:
        header = self.model.header
        zones = {column.source: column.zone for column in header.columns if column.part}
        features = (
            replace(column, zone=zones.get(column.source, column.zone)) if column.part else column
            for column in roles.features
        )
        units = {name: header.options[name] for name in ("groups", "ids")}
        kind = replace(
            roles.target_type,
            options={**roles.target_type.options, **units},
            settled=header.settled,
        )
        return replace(roles, target_type=kind, features=tuple(features), part=self.part)


class Held:
    """Data for a run of edits to one tree, which is read and encoded only once."""

    def __init__(self, data: Data) -> None:
        self.data = data.read_all() if isinstance(data, pa.RecordBatchReader) else data
        self.samples: dict[object, Sample] = {}


def with_features(model: Model, held: Held, names: list[str]) -> Model:
    """With these columns, or those whose parts or codes they name, read as a fit would."""
    header = model.header

    def column_of(name: str, known: Container[str]) -> str:
        part = re.fullmatch(rf"(?:{'|'.join([*PARTS, CODE])})\((.*)\)", name, re.DOTALL)
        return part[1] if part and name not in known and part[1] in known else name

    if not (names := [n for n in names if column_of(n, header.features) not in header.features]):
        return model
    with open_source(held.data) as source:
        names = list(dict.fromkeys(column_of(name, source.schema()) for name in names))
        for name in set(names) & reserved(model):
            raise FrametreeError(
                f"{name!r} gives this tree its target, weights, folds or ids, so it cannot be a "
                "feature. Copy it under another name, or fit again."
            )
        unset = dict.fromkeys(
            ("monotone", "label", "class_weight", "costs", "regressors", "max_terms")
        )
        plain = {
            "leaf": "constant",
            "extrapolate": False,
            "calendar": False,
            "shrinkage": 0,
            "adjust": None,
        }
        alone = {**_NO_FOLDS, **unset, **plain, "features": names}
        options = with_own_names(options_from(**options_of(model) | alone), source)
        source, roles = assign_roles(source, replace(options, features=names))
        frame = source.collect(list(roles.dtypes))
    roles = replace(roles, target_type=replace(roles.target_type, settled=header.settled))
    with Workers(options.threads) as workers:
        _, profile = encode_batch(frame, roles, header.task, workers)
    found = {column.name: column for column in merge_profiles([profile], roles, options).features}
    columns = tuple(column for _, column in sorted((found | header.by_name).items()))
    return Model(model.table, replace(header, columns=columns, features=(*header.features, *names)))


def names_a_part(model: Model, name: str | None) -> bool:
    """Tell whether a feature's name is that of a calendar part, and not of a column or its code."""
    columns = model.header.features
    return name not in (None, *columns, *(f"{CODE}({column})" for column in columns))


def reserved(model: Model) -> set[str]:
    """The columns that have another role than a feature's."""
    options = options_from(**options_of(model))
    columns = (
        model.header.target,
        *amount_columns(model, "weight", "count"),
        *model.target_type.further,
    )
    units = options.fold_column, options.groups, *options.id_columns
    return {column.source for column in columns} | {str(n) for n in units if n is not None}


def index_of_periods(model: Model) -> list[str]:
    """The index that gave the folds, if one did. Other frames of the same rows may lack it."""
    header = model.header
    names = [name for kind, name in header.tuning.units if kind == "periods"]
    return [n for n in names if n not in model.columns and header.options["time"] == "auto"]


def read_sample(
    model: Model, data: Data, fold_columns: tuple[str, ...] = (), needs_amounts: bool = True
) -> Sample:
    if isinstance(data, Held):
        if (key := (frozenset(model.header.features), fold_columns)) not in data.samples:
            data.samples[key] = read_sample(model, data.data, fold_columns, needs_amounts)
        return replace(data.samples[key], model=model)
    header, target = model.header, model.header.target.name
    columns = [column for column in model.columns.values() if not column.is_derived]
    wanted = [*columns, header.target, *amount_columns(model, "weight", "count")]
    wanted += model.further
    optional = [*model.target_type.optional, *index_of_periods(model)]
    units = [Feature(name, "category") for name in (*fold_columns, *optional)]
    units = [unit for unit in units if unit.source not in model.columns]
    with open_source(data, [*wanted, *units], with_target=True) as source:
        if not needs_amounts:
            amounts = {role: header.options[role] for role in ("weight", "count")}
            absent = {role: name for role, name in amounts.items() if name not in source.schema()}
            header = replace(header, options=header.options | dict.fromkeys(absent))
            model = Model(model.table, header)
            wanted = [column for column in wanted if column.source not in absent.values()]
        fold_columns += tuple(name for name in optional if name in source.schema())
        names = list(dict.fromkeys([*(column.source for column in wanted), *fold_columns]))
        part = 1
        if header.options["count"]:
            source.require(names)
            source, part = with_rows_repeated(source, names, options_from(**options_of(model)))
        frame = source.collect(names)
    labelled = labelled_in(model, frame, [n for n in names if n != header.options["count"]])
    if header.options["count"]:
        labelled.block.weight[frame[header.options["count"]].to_numpy()[labelled.is_known] == 0] = 0
    has_weight = labelled.weight > 0
    if not has_weight.any():
        raise FrametreeError(f"There are no rows with some weight and a value for {target!r}.")
    frame = frame[np.flatnonzero(labelled.is_known)[has_weight]]
    typed = {name: frame.get_column(name) for name in names}
    label_dtypes, spelled = dict(source.label_dtypes), {}
    for column in columns:
        values = typed[column.source]
        if column.kind == "category" and column.has_text_levels:
            column, typed[column.source] = _as_levels(column, values)
        else:
            given = label_dtypes.get(column.source, values.dtype)
            typed[column.source] = _in_own_kind(column, values, given)
        label_dtypes[column.source] = _LABEL_DTYPES[column.label_type]
        spelled[column.source] = column
    if not model.target_type.further:
        found = labelled.block.target[has_weight]
        typed[target] = pl.Series(found.astype(np.int64) if header.classes else found)
    kept = {name: getattr(source, name) for name in ("offsets", "omissions", "index_columns")}
    codes = {one.source: one.code_length for one in columns if one.code_length is not None}
    own = Source("polars", pl.DataFrame(typed), label_dtypes, codes=codes, **kept)
    dropped = int((~labelled.is_known).sum()), int((~has_weight).sum())
    return Sample(model, frame, own, spelled, part, *dropped)


def _as_levels(column: Feature, values: pl.Series) -> tuple[Feature, pl.Series]:
    """A categorical of the levels as the tree shows them, which a fit takes as they are."""
    read(column, values.unique())  # which refuses values of another kind
    text = (values.fill_nan(None) if values.dtype.is_float() else values).cast(pl.String).alias("")
    counts = text.value_counts()
    matcher, shown = merged(column.matcher, counts[""], counts["count"].to_numpy, column.levels)
    levels = text.replace_strict(counts[""], shown, return_dtype=pl.String)
    return replace(column, matcher=matcher), levels.cast(pl.Categorical)


def _in_own_kind(column: Feature, values: pl.Series, label_dtype: pl.DataType) -> pl.Series:
    """Whatever `predict` accepts for a column, in a type that a fit takes for the same kind."""
    dtype = values.dtype
    is_alike = kind_of(dtype) == column.kind and (dtype == pl.Date) == column.dates
    if column.has_levels:
        is_alike &= label_type_of(label_dtype) == column.label_type
    if is_alike and (column.kind != "ordered" or set(column.levels) <= set(dtype.categories)):  # type: ignore[attr-defined]
        return values
    found = read(column, values)
    if column.kind == "ordered":
        by_key = {key: level for level in column.levels for key in column.matching([level])}
        if not set(found.drop_nulls().unique()) <= set(by_key):
            raise wrong_kind(column, dtype)
        return found.replace_strict(by_key, return_dtype=pl.String).cast(pl.Enum(column.levels))
    if column.has_levels:
        return found.cast(pl.Categorical)
    return _as_times(column, found) if column.is_temporal else found


def _as_times(column: Feature, nanoseconds: pl.Series) -> pl.Series:
    if column.dates:
        return (nanoseconds // NANOSECONDS["day"]).cast(pl.Int32).cast(pl.Date)
    if column.kind == "time":
        return nanoseconds.cast(pl.Int64).cast(pl.Time)
    ticks = (nanoseconds // NANOSECONDS["us"]).cast(pl.Int64)
    if column.kind == "duration":
        return ticks.cast(pl.Duration("us"))
    return ticks.cast(pl.Datetime("us", "UTC" if column.kind == "instant" else None))


def options_of(model: Model, by_place: bool = False) -> dict[str, Any]:
    """With `by_place`, the options name each class by its place."""
    header = model.header
    return {
        "target": header.target.name,
        "features": list(header.features),
        "task": header.task,
        "leaf": header.leaf,
        "regressors": list(header.regressors) if header.leaf == "linear" else None,
        **header.options,
        "monotone": dict(header.options["monotone"] or {}) or None,
        **model.target_type.fit_options(by_place),
    }
