"""A digest of a saved model's values. It does not depend on their encoding or their printing."""

import hashlib
from collections.abc import Callable, Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

ValueBytes = Callable[[pa.Array], Iterable[bytes]]


def value_bytes(values: pa.Array) -> Iterator[bytes]:
    """Yield the bytes of values that are neither nested, null nor floats."""
    dtype = values.type
    if pa.types.is_large_string(dtype) or pa.types.is_string(dtype):
        yield np.asarray(pc.binary_length(values), "<i8").tobytes()
        yield b"".join(values.cast(pa.large_binary()).to_pylist())
        return
    # What gives the bytes their meaning: 5 may be 5 days, 5 ms or 0.05.
    yield type_name(dtype).encode()
    if pa.types.is_boolean(dtype):
        yield np.asarray(values).tobytes()
    elif len(values):
        width = dtype.byte_width
        yield values.buffers()[1].slice(values.offset * width, len(values) * width).to_pybytes()


def type_name(dtype: pa.DataType) -> str:
    """Return a type's name, spelled out here so that no release of Arrow can change it."""
    if pa.types.is_integer(dtype):
        name = "uint" if pa.types.is_unsigned_integer(dtype) else "int"
        return f"{name}{dtype.bit_width}"
    if pa.types.is_decimal(dtype):
        return f"decimal{dtype.bit_width}({dtype.precision}, {dtype.scale})"
    if pa.types.is_timestamp(dtype):
        zone = f", tz={dtype.tz}" if dtype.tz else ""
        return f"timestamp[{dtype.unit}{zone}]"
    if pa.types.is_time(dtype):
        return f"time{dtype.bit_width}[{dtype.unit}]"
    if pa.types.is_duration(dtype):
        return f"duration[{dtype.unit}]"
    return {pa.bool_(): "bool", pa.date32(): "date32[day]"}.get(dtype, "other")


def checksum(table: pa.Table, notes: Iterable[bytes], of_values: ValueBytes = value_bytes) -> bytes:
    """Return the SHA-256, in hexadecimal, of the notes and of each column's name and values."""
    digest = hashlib.sha256()
    chunks = list(notes)
    for name in table.schema.names:
        chunks += [name.encode(), *_contents(table[name].combine_chunks(), of_values)]
    for chunk in chunks:
        # With its length, so that no two sequences of chunks run together alike.
        digest.update(len(chunk).to_bytes(8, "little") + chunk)
    return digest.hexdigest().encode()


def _contents(array: pa.Array, of_values: ValueBytes) -> Iterator[bytes]:
    """Yield an array's mask of nulls, and then the bytes of its other values."""
    yield np.asarray(array.is_null()).tobytes()
    dtype = array.type
    array = array.drop_null()
    if pa.types.is_struct(dtype):
        for field in dtype:
            yield field.name.encode()
            yield from _contents(array.field(field.name), of_values)
    elif pa.types.is_large_list(dtype) or pa.types.is_list(dtype):
        yield np.asarray(array.value_lengths(), "<i8").tobytes()
        yield from _contents(array.flatten(), of_values)
    elif pa.types.is_floating(dtype):
        yield np.asarray(array, "<f8").tobytes()
    else:
        yield from of_values(array)
