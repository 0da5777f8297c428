"""One schema for files whose columns, types and orders of levels may differ."""

import graphlib
import itertools
from collections.abc import Sequence

import polars as pl
import pyarrow as pa

from frametree.runtime.errors import FrametreeError, listing
from frametree.sources.arrays import from_array
from frametree.sources.fragments import Fragment
from frametree.sources.source import ROWS_AT_ONCE, check_unique
from frametree.text.names import found_names


def shared_schema(fragments: Sequence[Fragment]) -> pa.Schema:
    fields: dict[str, pa.Field] = {}
    first_seen: dict[str, Fragment] = {}
    _untype_empty_columns(fragments)
    for fragment in _of_each_schema(fragments):
        check_unique(fragment.schema.names)
        for field in fragment.schema:
            earlier = fields.setdefault(field.name, field)
            if pa.types.is_null(earlier.type) or field.name not in first_seen:
                first_seen[field.name] = fragment
            if len(fragments) > 1:
                wider = _wider(earlier, field, first_seen[field.name], fragment)
                fields[field.name] = earlier.with_type(wider).with_nullable(True)
    return pa.schema(fields.values(), fragments[0].schema.metadata)


def misnamed(fragments: Sequence[Fragment], names: Sequence[str]) -> dict[str, str]:
    """The columns that some file spells another way, and so would seem to lack, with the reason."""
    schemas = [(fragment, set(fragment.schema.names)) for fragment in _of_each_schema(fragments)]
    return {
        name: f"{fragment.location} calls it {other!r}, so give it one name"
        for fragment, own in schemas
        for name, other in found_names(names, own).items()
        if not any({name, other} <= both for _, both in schemas)
    }


def _of_each_schema(fragments: Sequence[Fragment]) -> list[Fragment]:
    return list(
        {fragment.schema.serialize().to_pybytes(): fragment for fragment in fragments}.values()
    )


def _untype_empty_columns(fragments: Sequence[Fragment]) -> None:
    """pandas writes a column with no values as floats, whatever it holds in other months."""
    fields = (field for fragment in _of_each_schema(fragments) for field in fragment.schema)
    numbers = pa.types.is_floating, pa.types.is_integer, pa.types.is_null
    others = {f.name for f in fields if not any(is_such(f.type) for is_such in numbers)}
    for fragment in fragments if len(fragments) > 1 else ():
        for place, field in enumerate(fragment.schema):
            if field.name in others and field.type == pa.float64():
                batches = fragment.batches([field.name], ROWS_AT_ONCE)
                if all(batch[field.name].null_count == len(batch) for batch in batches):
                    fragment.schema = fragment.schema.set(place, field.with_type(pa.null()))


def _wider(earlier: pa.Field, field: pa.Field, first: Fragment, fragment: Fragment) -> pa.DataType:
    a, b = kinds = earlier.type, field.type
    if a == b or pa.null() in kinds:
        return b if a == pa.null() else a
    if any(map(pa.types.is_dictionary, kinds)):
        plain = (f.with_type(getattr(f.type, "value_type", f.type)) for f in (earlier, field))
        is_ordered = any(getattr(kind, "ordered", False) for kind in kinds)
        return pa.dictionary(
            pa.int32(), _wider(next(plain), next(plain), first, fragment), is_ordered
        )
    zones = [getattr(kind, "tz", None) for kind in kinds]
    alike = [pa.timestamp(kind.unit, zones[0]) if all(zones) else kind for kind in kinds]
    alike = [pa.timestamp("ms") if pa.types.is_date(kind) else kind for kind in alike]
    alike = [pa.large_string() if kind == pa.string_view() else kind for kind in alike]
    try:
        schemas = [pa.schema({"": kind}) for kind in alike]
        wider = pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        kinds = first.schema.field(field.name).type, b
        one, other = (from_array(pa.nulls(0, kind))[0].dtype for kind in kinds)
        raise FrametreeError(
            f"Column {field.name!r} is {one} in {first.location} but {other} in {fragment.location}. "
            "Give it one kind."
        ) from None
    # pyarrow would put an Int32 beside a Float32 in a type too narrow for it.
    return pa.float64() if pa.types.is_floating(wider) else wider


def declared_order(fragments: Sequence[Fragment], name: str) -> pl.Enum:
    """The order that agrees with every file's own."""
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
    if name not in fragment.schema.names:
        return []
    field = fragment.schema.field(name)
    if any(key.startswith(b"_PL_ENUM") for key in field.metadata or {}):  # as polars notes an Enum
        dtype = pl.DataFrame(pa.schema([field]).empty_table()).dtypes[0]
        if isinstance(dtype, pl.Enum):
            return [dtype.categories.to_list()]
    orders: list[list[str]] = []
    for batch in fragment.batches([name], ROWS_AT_ONCE):
        values = from_array(batch[name])[0]
        if isinstance(values.dtype, pl.Enum):
            orders.append(values.dtype.categories.to_list())
        else:  # a file with no order of its own
            orders += [[level] for level in values.drop_nulls().unique().cast(pl.String).sort()]
    return orders


def empty_table(schema: pa.Schema) -> pa.Table:
    """`Schema.empty_table` fails on unions and on some dictionaries."""
    return pa.Table.from_arrays([pa.nulls(0, kind) for kind in schema.types], schema=schema)
