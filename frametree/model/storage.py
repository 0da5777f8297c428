"""A tree as an Arrow table, and as one Parquet file."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from frametree.atomic import replacing
from frametree.errors import FrametreeError
from frametree.model.header import Header
from frametree.model.model import Model
from frametree.model.table import check_table, table_schema

FORMAT_VERSION = 1
_VERSION, _HEADER, _CHECKSUM = b"frametree.version", b"frametree.header", b"frametree.checksum"
_MALFORMED = (
    ValueError,
    KeyError,
    TypeError,
    IndexError,
    AttributeError,
    pl.exceptions.PolarsError,
)


def to_arrow(model: Model) -> pa.Table:
    metadata = {_VERSION: str(FORMAT_VERSION), _HEADER: model.header.to_json()}
    table = model.table.to_arrow(compat_level=pl.CompatLevel.oldest())
    return table.replace_schema_metadata(metadata)


def from_arrow(table: pa.Table, name: str = "The table") -> Model:
    metadata = (table.schema.metadata or {}) if isinstance(table, pa.Table) else {}
    if _VERSION not in metadata or _HEADER not in metadata:
        raise FrametreeError(
            f"{name} is not a frametree model: it lacks the metadata that to_arrow and save write."
        )
    if (version := metadata[_VERSION].decode(errors="replace")) != str(FORMAT_VERSION):
        raise FrametreeError(
            f"{name} has format version {version!r}, and this frametree reads version "
            f"{FORMAT_VERSION}. Upgrade frametree."
        )
    try:
        if _CHECKSUM in metadata and metadata[_CHECKSUM] != _checksum(table):
            raise ValueError("its checksum does not match, so it was damaged or edited")
        header = Header.from_json(metadata[_HEADER])
        nodes = pl.DataFrame(table)
        schema = table_schema(nodes["value"].dtype)
        nodes = nodes.select(nodes[name].cast(dtype) for name, dtype in schema.items()).rechunk()
        check_table(nodes, header)
        model = Model(nodes, header)
        _ = model.leaves, model.classes
    except _MALFORMED as error:
        raise FrametreeError(f"{name} is not a valid model: {error}.") from error
    return model


def save(model: Model, path: str | os.PathLike[str]) -> None:
    path, table = _path_text(path), to_arrow(model)
    table = table.replace_schema_metadata({**table.schema.metadata, _CHECKSUM: _checksum(table)})
    with replacing(path) as draft:
        pq.write_table(table, draft, compression="zstd", write_page_checksum=True)


def load(path: str | os.PathLike[str]) -> Model:
    name = _path_text(path)
    try:
        content = pa.BufferReader(Path(path).expanduser().read_bytes())
        table = pq.ParquetFile(content, page_checksum_verification=True).read(use_threads=False)
        table.validate(full=True)
    except (OSError, ValueError, pa.ArrowException) as error:
        cause = getattr(error, "strerror", None) or f"it is damaged or not Parquet ({error})"
        raise FrametreeError(f"Cannot load {name}: {cause}.".replace("\n", " ")) from error
    metadata = table.schema.metadata or {}
    if metadata.get(_VERSION) == str(FORMAT_VERSION).encode() and _CHECKSUM not in metadata:
        raise FrametreeError(
            f"{name} has no checksum, so save did not write it. If you trust it, read it with "
            "pyarrow and use Tree.from_arrow."
        )
    return from_arrow(table, name)


def _path_text(path: object) -> str:
    if not isinstance(path, str | os.PathLike):
        raise FrametreeError(
            f"A tree is saved to a path, not a {type(path).__name__}. For a buffer, use to_arrow()."
        )
    return str(os.fspath(path))


def _checksum(table: pa.Table) -> bytes:
    """Over the values, not their encoding, so that it holds in any version of Arrow."""
    digest = hashlib.sha256()
    parts = [table.schema.metadata[_VERSION], table.schema.metadata[_HEADER]]
    for name in table.schema.names:
        parts += [name.encode(), *_contents(table[name].combine_chunks())]
    for part in parts:
        digest.update(len(part).to_bytes(8, "little") + part)
    return digest.hexdigest().encode()


def _contents(array: pa.Array) -> Iterator[bytes]:
    yield np.asarray(array.is_null()).tobytes()
    array, kind = array.drop_null(), array.type
    if pa.types.is_struct(kind):
        for field in kind:
            yield field.name.encode()
            yield from _contents(array.field(field.name))
    elif pa.types.is_large_list(kind) or pa.types.is_list(kind):
        yield np.asarray(array.value_lengths(), "<i8").tobytes()
        yield from _contents(array.flatten())
    elif pa.types.is_floating(kind):
        yield np.asarray(array, "<f8").tobytes()
    else:
        values = pl.Series(array)
        yield b"" if values.dtype == pl.String else str(kind).encode()
        text = values.to_physical().cast(pl.String)
        yield text.str.len_bytes().to_numpy().astype("<i8").tobytes()
        yield text.str.join().item().encode()
