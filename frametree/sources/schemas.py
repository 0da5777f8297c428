"""Find one schema for files whose columns, types and orders of levels may differ."""

import graphlib
import itertools
from collections.abc import Sequence

import polars as pl
import pyarrow as pa

from frametree.runtime.errors import FrametreeError, listing
from frametree.sources.arrays import from_array
from frametree.sources.fragments import Fragment
from frametree.sources.source import ROWS_AT_ONCE, check_unique
from frametree.text.names import match_names


def shared_schema(fragments: Sequence[Fragment]) -> pa.Schema:
    """Return the schema that has every fragment's columns, each in a type that holds them all."""
    fields: dict[str, pa.Field] = {}
    first_typed: dict[str, Fragment] = {}  # that gave each column a type, to name in an error
    _untype_empty_columns(fragments)
    for fragment in _of_each_schema(fragments):
        check_unique(fragment.schema.names)
        for field in fragment.schema:
            earlier = fields.setdefault(field.name, field)
            if pa.types.is_null(earlier.type) or field.name not in first_typed:
                first_typed[field.name] = fragment
            if len(fragments) > 1:
                wider = _wider(earlier, field, first_typed[field.name], fragment)
                fields[field.name] = earlier.with_type(wider).with_nullable(True)
    return pa.schema(fields.values(), fragments[0].schema.metadata)


def misnamed(fragments: Sequence[Fragment], names: Sequence[str]) -> dict[str, str]:
    """Return a reason for each column that some file spells differently, and so seems to lack.

    Two spellings that stand together in one file are two columns.
    """
    distinct = _of_each_schema(fragments)
    name_sets = [set(fragment.schema.names) for fragment in distinct]
    reasons = {}
    for fragment, present in zip(distinct, name_sets, strict=True):
        for name, other in match_names(names, present).items():
            if not any({name, other} <= name_set for name_set in name_sets):
                reasons[name] = f"{fragment.location} calls it {other!r}, so give it one name"
    return reasons


def _of_each_schema(fragments: Sequence[Fragment]) -> list[Fragment]:
    """Return one fragment for each distinct schema."""
    if len(fragments) == 1:  # a wide schema is slow to serialise
        return list(fragments)
    by_schema = {fragment.schema.serialize().to_pybytes(): fragment for fragment in fragments}
    return list(by_schema.values())


def _untype_empty_columns(fragments: Sequence[Fragment]) -> None:
    """Give the null type to an empty float column that is not numeric in another fragment.

    pandas writes a column with no values as floats, whatever it holds in other files.
    """
    if len(fragments) == 1:
        return
    fields = (field for fragment in _of_each_schema(fragments) for field in fragment.schema)
    not_numeric = {field.name for field in fields if not _is_number_or_null(field.type)}
    for fragment in fragments:
        for index, field in enumerate(fragment.schema):
            if field.name in not_numeric and field.type == pa.float64():
                batches = fragment.batches([field.name], ROWS_AT_ONCE)
                if all(batch[field.name].null_count == len(batch) for batch in batches):
                    fragment.schema = fragment.schema.set(index, field.with_type(pa.null()))


def _is_number_or_null(dtype: pa.DataType) -> bool:
    return bool(
        pa.types.is_floating(dtype) or pa.types.is_integer(dtype) or pa.types.is_null(dtype)
    )


def _wider(earlier: pa.Field, field: pa.Field, first: Fragment, fragment: Fragment) -> pa.DataType:
    """Return a type that holds both fields' values, or raise an error that names their files."""
    if earlier.type == pa.null():
        return field.type
    if field.type in (earlier.type, pa.null()):
        return earlier.type
    dtypes = [earlier.type, field.type]
    if any(map(pa.types.is_dictionary, dtypes)):
        value_type = _wider(_decoded(earlier), _decoded(field), first, fragment)
        is_ordered = any(getattr(dtype, "ordered", False) for dtype in dtypes)
        return pa.dictionary(pa.int32(), value_type, is_ordered)
    alike = _made_alike(dtypes)
    try:
        schemas = [pa.schema({"": dtype}) for dtype in alike]
        wider = pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        first_dtype = _in_polars(first.schema.field(field.name).type)
        raise FrametreeError(
            f"Column {field.name!r} is {first_dtype} in {first.location} but "
            f"{_in_polars(field.type)} in {fragment.location}. Give it one kind."
        ) from None
    # pyarrow would put an Int32 beside a Float32 in a type too narrow for it.
    return pa.float64() if pa.types.is_floating(wider) else wider


def _decoded(field: pa.Field) -> pa.Field:
    """Return a dictionary field with the type of its values."""
    return field.with_type(getattr(field.type, "value_type", field.type))


def _made_alike(dtypes: list[pa.DataType]) -> list[pa.DataType]:
    """Remove the differences that pyarrow will not unify: time zones, dates and string views."""
    zones = [getattr(dtype, "tz", None) for dtype in dtypes]
    if all(zones):
        dtypes = [pa.timestamp(dtype.unit, zones[0]) for dtype in dtypes]
    dtypes = [pa.timestamp("ms") if pa.types.is_date(dtype) else dtype for dtype in dtypes]
    return [pa.large_string() if dtype == pa.string_view() else dtype for dtype in dtypes]


def _in_polars(dtype: pa.DataType) -> pl.DataType:
    return from_array(pa.nulls(0, dtype)).values.dtype


def declared_order(fragments: Sequence[Fragment], name: str) -> pl.Enum:
    """Return the levels of an ordered column, in an order that agrees with every file's."""
    orders = {tuple(order): None for fragment in fragments for order in _orders(fragment, name)}
    sorter = graphlib.TopologicalSorter(dict.fromkeys(itertools.chain(*orders), ()))
    for order in orders:
        for lower, higher in itertools.pairwise(order):
            sorter.add(higher, lower)
    try:
        return pl.Enum(list(sorter.static_order()))
    except graphlib.CycleError as error:
        raise FrametreeError(
            f"The files order the levels of {name!r} differently: {listing(error.args[1][:-1])}. "
            "Give them one order."
        ) from None


def _orders(fragment: Fragment, name: str) -> list[list[str]]:
    """Return the lists of levels, each in order, that a fragment has for a column."""
    if name not in fragment.schema.names:
        return []
    field = fragment.schema.field(name)
    if any(key.startswith(b"_PL_ENUM") for key in field.metadata or {}):  # as polars notes an Enum
        dtype = pl.DataFrame(pa.schema([field]).empty_table()).dtypes[0]
        if isinstance(dtype, pl.Enum):
            return [dtype.categories.to_list()]
    orders: list[list[str]] = []
    for batch in fragment.batches([name], ROWS_AT_ONCE):
        values = from_array(batch[name]).values
        if isinstance(values.dtype, pl.Enum):
            orders.append(values.dtype.categories.to_list())
        else:  # a file with no order of its own
            orders += [[level] for level in values.drop_nulls().unique().cast(pl.String).sort()]
    return orders


def empty_table(schema: pa.Schema) -> pa.Table:
    """Return a table of no rows. `Schema.empty_table` fails on unions and on some dictionaries."""
    return pa.Table.from_arrays([pa.nulls(0, dtype) for dtype in schema.types], schema=schema)
