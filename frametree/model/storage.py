"""A tree as an Arrow table, and as one Parquet file."""

import io
import os
from typing import IO

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow.fs import FileType

from frametree.model import migration
from frametree.model.checks import check_model
from frametree.model.checksum import checksum
from frametree.model.header import Header
from frametree.model.leaves import leaves_for
from frametree.model.model import Model
from frametree.model.table import table_schema, tree_columns_of, with_tree_columns
from frametree.runtime.errors import FrametreeError
from frametree.runtime.forks import refuse_if_forked
from frametree.sources.locations import Location, PathLike, StorageOptions, locate, replacing

FORMAT_VERSION = 4
_READABLE = {str(version).encode() for version in range(1, FORMAT_VERSION + 1)}
_VERSION = b"frametree.version"
_HEADER = b"frametree.header"
_CHECKSUM = b"frametree.checksum"
# What reading a header or a table of the wrong form may raise.
_MALFORMED = ValueError, KeyError, TypeError, IndexError, AttributeError
_MAGIC = b"PAR1"  # that a Parquet file begins and ends with
_TRAILER_BYTES = 8  # at its end: the length of its footer, and the magic


def node_table(model: Model) -> pl.DataFrame:
    """Return the node table as it is saved, with the levels and the path in the root's row."""
    header = model.header
    levels = {column.name: column.levels for column in (header.target, *header.columns)}
    return with_tree_columns(model.table, levels, header.tuning.path)


def to_arrow(model: Model) -> pa.Table:
    """Return the node table, with the format's version and the header in its metadata."""
    if model.table["value"].dtype in (pl.Int128, pl.UInt128):
        raise FrametreeError(
            "Arrow has no 128-bit integers, so a tree with such classes cannot be saved. "
            "Cast the target to Int64, a decimal or text, and fit again."
        )
    metadata = {_VERSION: str(FORMAT_VERSION), _HEADER: model.header.to_json()}
    table = node_table(model).to_arrow(compat_level=pl.CompatLevel.oldest())
    return table.replace_schema_metadata(metadata)


def from_arrow(table: pa.Table, name: str = "The table") -> Model:
    """Read a model of any format, and refuse one that is invalid. Messages call it `name`."""
    refuse_if_forked()
    metadata = (table.schema.metadata or {}) if isinstance(table, pa.Table) else {}
    if _VERSION not in metadata or _HEADER not in metadata:
        raise FrametreeError(
            f"{name} is not a frametree model: it lacks the metadata that to_arrow and save write."
        )
    version = metadata[_VERSION]
    if version not in _READABLE:
        raise FrametreeError(
            f"{name} has format version {version.decode(errors='replace')!r}, and this frametree "
            f"reads versions up to {FORMAT_VERSION}. Upgrade frametree."
        )
    try:
        return _checked_model(table, int(version))
    except (*_MALFORMED, pa.ArrowException, pl.exceptions.PolarsError) as error:
        raise FrametreeError(f"{name} is not a valid model: {error}.") from error


def _checked_model(table: pa.Table, version: int) -> Model:
    """Verify a table's checksum, bring it up to the current format, and check its tree."""
    metadata = table.schema.metadata
    if _CHECKSUM in metadata and metadata[_CHECKSUM] != _checksum(table):
        raise ValueError("its checksum does not match, so it was damaged or edited")
    nodes = pl.DataFrame(table)
    if nodes.is_empty():
        raise ValueError("it has no nodes")
    nodes, header_text = migration.migrated(version, nodes, metadata[_HEADER])
    levels, path = tree_columns_of(nodes)
    header = Header.from_json(header_text, levels, path)
    value_dtype = nodes["value"].dtype
    leaf_type = leaves_for(header.task, header.leaf)
    schema = table_schema(value_dtype, header.target_type(value_dtype), leaf_type)
    nodes = nodes.select(nodes[name].cast(dtype) for name, dtype in schema.items()).rechunk()
    model = Model(nodes, header)
    check_model(model)
    return model


def save(model: Model, file: PathLike | IO[bytes], storage_options: StorageOptions) -> None:
    """Write a model as one Parquet file, with a checksum."""
    is_path = isinstance(file, str | os.PathLike)
    if not is_path and (isinstance(file, io.TextIOBase) or not hasattr(file, "write")):
        raise FrametreeError(
            f"A tree is saved to a path or a binary file, not a {type(file).__name__}."
        )
    table = to_arrow(model)
    table = table.replace_schema_metadata({**table.schema.metadata, _CHECKSUM: _checksum(table)})
    content = io.BytesIO()
    # Neighbouring steps of a pruning path share their high bytes, which then compress.
    fields = table["pruning_path"].type.value_type
    steps = [f"pruning_path.list.element.{field.name}" for field in fields]
    pq.write_table(
        table,
        content,
        compression="zstd",
        write_page_checksum=True,
        use_dictionary=False,
        use_byte_stream_split=steps,
    )
    if isinstance(file, str | os.PathLike):
        location = locate(file, storage_options)
        check_replaceable(location)
        with replacing(location) as draft:
            draft.write_bytes(content.getvalue())
    else:
        file.write(content.getvalue())


def check_replaceable(location: Location) -> None:
    """Refuse to overwrite any file but a model, or Parquet that was cut short.

    The model need not be fit to load.
    """
    with location.failing("write"):
        info = location.filesystem.get_file_info(location.path)
        if info.type != FileType.File or not info.size:
            return
        with location.filesystem.open_input_file(location.path) as file:
            if _is_model_or_cut_short(file, info.size):
                return
    raise FrametreeError(
        f"{location} is not a frametree model, and saving would destroy it. "
        "Choose another path, or delete the file first."
    )


def _is_model_or_cut_short(file: pa.NativeFile, size: int) -> bool:
    if file.read(len(_MAGIC)) != _MAGIC:
        return False
    trailer = file.read_at(_TRAILER_BYTES, max(size - _TRAILER_BYTES, 0))
    if trailer[4:] != _MAGIC:
        return True
    footer_bytes = min(int.from_bytes(trailer[:4], "little") + _TRAILER_BYTES, size)
    return _VERSION in file.read_at(footer_bytes, size - footer_bytes)


def load(file: PathLike | IO[bytes] | bytes, storage_options: StorageOptions) -> Model:
    """Read a model that `save` wrote, and refuse one that is damaged or has no checksum."""
    refuse_if_forked()
    name = "The content"
    content = file
    if isinstance(file, str | os.PathLike):
        location = locate(file, storage_options)
        name = str(location)
        with location.failing("load"), location.filesystem.open_input_file(location.path) as stream:
            content = stream.read()
    elif hasattr(file, "read") and not isinstance(file, io.TextIOBase):
        content = file.read()
    if not isinstance(content, bytes | bytearray | memoryview):
        raise FrametreeError(
            f"A tree is loaded from a path, a binary file or bytes, not a {type(file).__name__}."
        )
    try:
        table = pq.ParquetFile(
            pa.BufferReader(content),
            page_checksum_verification=True,
            thrift_string_size_limit=min(max(len(content), 1), 2**31 - 1),  # a header of any size
        ).read(use_threads=False)
        table.validate(full=True)
    except (OSError, ValueError, pa.ArrowException) as error:
        cause = "is damaged" if bytes(content[:4]) == _MAGIC else "is not a Parquet file"
        raise FrametreeError(f"{name} {cause} ({' '.join(str(error).split())}).") from error
    metadata = table.schema.metadata or {}
    if metadata.get(_VERSION) in _READABLE and _CHECKSUM not in metadata:
        raise FrametreeError(
            f"{name} has no checksum, so save did not write it. If you trust it, read it with "
            "pyarrow and use Tree.from_arrow."
        )
    return from_arrow(table, name)


def _checksum(table: pa.Table) -> bytes:
    version, header = (table.schema.metadata[key] for key in (_VERSION, _HEADER))
    return checksum(table, [version, header], migration.checksum_bytes(int(version)))
