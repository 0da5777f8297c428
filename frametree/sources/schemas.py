"""One schema for files whose columns, types and orders of levels may differ."""

import graphlib
import itertools
from collections.abc import Sequence

import polars as pl
import pyarrow as pa

from frametree.runtime.errors import FrametreeError, listing
from frametree.sources.arrays import from_array
from frametree.sources.parts import Part
from frametree.sources.source import ROWS_AT_ONCE, check_unique
from frametree.text.names import found_names


def shared_schema(parts: Sequence[Part]) -> pa.Schema:
    fields: dict[str, pa.Field] = {}
    first_seen: dict[str, Part] = {}
    _untype_empty_columns(parts)
    for part in _of_each_schema(parts):
        check_unique(part.schema.names)
        for field in part.schema:
            earlier = fields.setdefault(field.name, field)
            if pa.types.is_null(earlier.type) or field.name not in first_seen:
                first_seen[field.name] = part
            if len(parts) > 1:
                wider = _wider(earlier, field, first_seen[field.name], part)
                fields[field.name] = earlier.with_type(wider).with_nullable(True)
    return pa.schema(fields.values(), parts[0].schema.metadata)


def misnamed(parts: Sequence[Part], names: Sequence[str]) -> dict[str, str]:
    """The columns that some file spells another way, and so would seem to lack, with the reason."""
    schemas = [(part, set(part.schema.names)) for part in _of_each_schema(parts)]
    return {
        name: f"{part.location} calls it {other!r}, so give it one name"
        for part, own in schemas
        for name, other in found_names(names, own).items()
        if not any({name, other} <= both for _, both in schemas)
    }


def _of_each_schema(parts: Sequence[Part]) -> list[Part]:
    return list({part.schema.serialize().to_pybytes(): part for part in parts}.values())


def _untype_empty_columns(parts: Sequence[Part]) -> None:
    """pandas writes a column with no values as floats, whatever it holds in other months."""
    fields = (field for part in _of_each_schema(parts) for field in part.schema)
    numbers = pa.types.is_floating, pa.types.is_integer, pa.types.is_null
    others = {f.name for f in fields if not any(is_such(f.type) for is_such in numbers)}
    for part in parts if len(parts) > 1 else ():
        for place, field in enumerate(part.schema):
            if field.name in others and field.type == pa.float64():
                batches = part.batches([field.name], ROWS_AT_ONCE)
                if all(batch[field.name].null_count == len(batch) for batch in batches):
                    part.schema = part.schema.set(place, field.with_type(pa.null()))


def _wider(earlier: pa.Field, field: pa.Field, first: Part, part: Part) -> pa.DataType:
    a, b = kinds = earlier.type, field.type
    if a == b or pa.null() in kinds:
        return b if a == pa.null() else a
    if any(map(pa.types.is_dictionary, kinds)):
        plain = (f.with_type(getattr(f.type, "value_type", f.type)) for f in (earlier, field))
        is_ordered = any(getattr(kind, "ordered", False) for kind in kinds)
        return pa.dictionary(pa.int32(), _wider(next(plain), next(plain), first, part), is_ordered)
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
            f"Column {field.name!r} is {one} in {first.location} but {other} in {part.location}. "
            "Give it one kind."
        ) from None
    # pyarrow would put an Int32 beside a Float32 in a type too narrow for it.
    return pa.float64() if pa.types.is_floating(wider) else wider


def declared_order(parts: Sequence[Part], name: str) -> pl.Enum:
    """The order that agrees with every file's own."""
    orders = {tuple(order): None for part in parts for order in _orders(part, name)}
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


def _orders(part: Part, name: str) -> list[list[str]]:
    if name not in part.schema.names:
        return []
    field = part.schema.field(name)
    if any(key.startswith(b"_PL_ENUM") for key in field.metadata or {}):  # as polars notes an Enum
        dtype = pl.DataFrame(pa.schema([field]).empty_table()).dtypes[0]
        if isinstance(dtype, pl.Enum):
            return [dtype.categories.to_list()]
    orders: list[list[str]] = []
    for batch in part.batches([name], ROWS_AT_ONCE):
        values = from_array(batch[name])[0]
        if isinstance(values.dtype, pl.Enum):
            orders.append(values.dtype.categories.to_list())
        else:  # a file with no order of its own
            orders += [[level] for level in values.drop_nulls().unique().cast(pl.String).sort()]
    return orders


def empty_table(schema: pa.Schema) -> pa.Table:
    """`Schema.empty_table` fails on unions and on some dictionaries."""
    return pa.Table.from_arrays([pa.nulls(0, kind) for kind in schema.types], schema=schema)
