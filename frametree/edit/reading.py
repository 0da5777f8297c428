"""Read the data that is given to an edit, as the tree reads new rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from frametree.edit.fit_options import date_index_of, options_of
from frametree.edit.retyping import as_trained_levels, in_trained_kind
from frametree.edit.sample import Sample
from frametree.encode.counts import with_rows_repeated
from frametree.features.feature import Feature
from frametree.model.labelled import amount_columns, labelled_in
from frametree.model.model import Model
from frametree.options import options_from
from frametree.runtime.errors import FrametreeError
from frametree.sources.inputs import Data, open_source, repeatable
from frametree.sources.source import Source

_LABEL_DTYPES = {"text": pl.String(), "number": pl.Float64(), "boolean": pl.Boolean()}


class CachedData:
    """Data for a run of edits to one tree, which is read and encoded only once."""

    def __init__(self, data: Data) -> None:
        self.data = repeatable(data)
        self.samples: dict[object, Sample] = {}


def cached(data: Data) -> CachedData:
    """Return the data in a form that can be read more than once."""
    return data if isinstance(data, CachedData) else CachedData(data)


def read_sample(
    model: Model, data: Data, fold_columns: Sequence[str] = (), needs_amounts: bool = True
) -> Sample:
    """Read every column of the fit, and these `fold_columns` too.

    Unless `needs_amounts`, the data may lack the fit's column of weights or of counts.
    """
    if isinstance(data, CachedData):
        key = frozenset(model.header.features), tuple(fold_columns), needs_amounts
        if key not in data.samples:
            data.samples[key] = read_sample(model, data.data, fold_columns, needs_amounts)
        return replace(data.samples[key], model=model)
    optional_columns = [*model.target_type.group_columns, *date_index_of(model)]
    as_text = [
        Feature(name, "category")
        for name in (*fold_columns, *optional_columns)
        if name not in model.columns
    ]
    with open_source(data, [*_needed_columns(model), *as_text], with_target=True) as source:
        if not needs_amounts:
            model = _without_absent_amounts(model, source.schema())
        names = [column.source for column in _needed_columns(model)]
        names += [*fold_columns, *(name for name in optional_columns if name in source.schema())]
        names = list(dict.fromkeys(names))
        max_count = 1
        if model.header.options["count"]:
            source.require(names)
            source, max_count = with_rows_repeated(source, names, options_from(**options_of(model)))
        frame = source.collect(names)
    return _sample_of(model, frame, names, source, max_count)


def _plain_columns(model: Model) -> list[Feature]:
    return [column for column in model.columns.values() if not column.is_derived]


def _needed_columns(model: Model) -> list[Feature]:
    amounts = amount_columns(model, "weight", "count")
    return [*_plain_columns(model), model.header.target, *amounts, *model.companion_columns]


def _without_absent_amounts(model: Model, schema: pl.Schema) -> Model:
    """Return the model as if it were fitted without the weights or counts that the data lacks."""
    options = model.header.options
    absent = {option: None for option in ("weight", "count") if options[option] not in schema}
    return Model(model.table, replace(model.header, options=options | absent))


def _sample_of(
    model: Model, frame: pl.DataFrame, names: list[str], source: Source, max_count: int
) -> Sample:
    """Keep the rows that count, and convert their columns to the kinds that training had."""
    header = model.header
    count = header.options["count"]
    labelled = labelled_in(model, frame, [name for name in names if name != count])
    has_weight = labelled.weight > 0
    if count:
        has_weight &= frame[count].to_numpy()[labelled.is_known] != 0
    if not has_weight.any():
        raise FrametreeError(
            f"There are no rows with some weight and a value for {header.target.name!r}."
        )
    frame = frame[np.flatnonzero(labelled.is_known)[has_weight]]

    values = {name: frame.get_column(name) for name in names}
    label_dtypes = dict(source.label_dtypes)
    columns = {}
    for column in _plain_columns(model):
        name = column.source
        if column.kind == "category" and column.has_text_levels:
            column, values[name] = as_trained_levels(column, values[name])
        else:
            label_dtype = label_dtypes.get(name, values[name].dtype)
            values[name] = in_trained_kind(column, values[name], label_dtype)
        label_dtypes[name] = _LABEL_DTYPES[column.label_type]
        columns[name] = column
    if not model.target_type.companion_columns:  # with which it would have been recoded
        target = labelled.block.target[has_weight]
        values[header.target.name] = pl.Series(
            target.astype(np.int64) if header.classes else target
        )
    typed_source = Source(
        "polars",
        pl.DataFrame(values),
        label_dtypes,
        codes={
            name: column.code_length
            for name, column in columns.items()
            if column.code_length is not None
        },
        offsets=source.offsets,
        omissions=source.omissions,
        index_columns=source.index_columns,
    )
    return Sample(
        model,
        frame,
        typed_source,
        columns,
        max_count,
        dropped_target=int((~labelled.is_known).sum()),
        dropped_weight=int((~has_weight).sum()),
    )
