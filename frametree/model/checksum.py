"""A digest of a saved model's values. It does not depend on their encoding or their printing."""

import hashlib
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

ValueBytes = Callable[[pa.Array], Iterable[bytes]]


def value_bytes(values: pa.Array) -> Iterator[bytes]:
    """For values that are neither nested, null nor floats."""
    kind = values.type
    if pa.types.is_large_string(kind) or pa.types.is_string(kind):
        yield np.asarray(pc.binary_length(values), "<i8").tobytes()
        yield b"".join(values.cast(pa.large_binary()).to_pylist())
        return
    # What gives the bytes their meaning: 5 may be 5 days, 5 ms or 0.05.
    yield type_name(kind).encode()
    if pa.types.is_boolean(kind):
        yield np.asarray(values).tobytes()
    elif len(values):
        width = kind.byte_width
        yield values.buffers()[1].slice(values.offset * width, len(values) * width).to_pybytes()


def type_name(kind: pa.DataType) -> str:
    """Spelled out here, so that no release of Arrow can change it."""
    if pa.types.is_integer(kind):
        return f"{'u' * pa.types.is_unsigned_integer(kind)}int{kind.bit_width}"
    if pa.types.is_decimal(kind):
        return f"decimal{kind.bit_width}({kind.precision}, {kind.scale})"
    if pa.types.is_timestamp(kind):
        return f"timestamp[{kind.unit}{f', tz={kind.tz}' if kind.tz else ''}]"
    if pa.types.is_time(kind):
        return f"time{kind.bit_width}[{kind.unit}]"
    if pa.types.is_duration(kind):
        return f"duration[{kind.unit}]"
    return {pa.bool_(): "bool", pa.date32(): "date32[day]"}.get(kind, "other")


def checksum(table: pa.Table, notes: Iterable[bytes], of_values: ValueBytes = value_bytes) -> bytes:
    digest, parts = hashlib.sha256(), list(notes)
    for name in table.schema.names:
        parts += [name.encode(), *_contents(table[name].combine_chunks(), of_values)]
    for part in parts:
        digest.update(len(part).to_bytes(8, "little") + part)
    return digest.hexdigest().encode()


def _contents(array: pa.Array, of_values: ValueBytes) -> Iterator[bytes]:
    yield np.asarray(array.is_null()).tobytes()
    array, kind = array.drop_null(), array.type
    if pa.types.is_struct(kind):
        for field in kind:
            yield field.name.encode()
            yield from _contents(array.field(field.name), of_values)
    elif pa.types.is_large_list(kind) or pa.types.is_list(kind):
        yield np.asarray(array.value_lengths(), "<i8").tobytes()
        yield from _contents(array.flatten(), of_values)
    elif pa.types.is_floating(kind):
        yield np.asarray(array, "<f8").tobytes()
    else:
        yield from of_values(array)
