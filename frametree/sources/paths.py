"""Make a source of paths, a pyarrow Dataset or a Delta table."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow.dataset as ds
import pyarrow.fs

from frametree.features.feature import Feature
from frametree.runtime.errors import FrametreeError, require
from frametree.runtime.workers import Workers
from frametree.sources.excel import Sheet
from frametree.sources.file_table import FileTable
from frametree.sources.files import file_type_at, find_files
from frametree.sources.fragments import DatasetFragment, Fragment, InMemoryFragment, open_fragment
from frametree.sources.in_memory import from_stream
from frametree.sources.locations import Location, PathLike, StorageOptions, locate
from frametree.sources.schemas import empty_table
from frametree.sources.source import Source
from frametree.sources.text import TextTable
from frametree.sources.text_file import TextFile
from frametree.sources.text_options import TextOptions

# deltalake's names for the options that pyarrow spells otherwise.
_DELTA_OPTIONS = {
    "access_key": "access_key_id",
    "secret_key": "secret_access_key",
    "endpoint_override": "endpoint_url",
    "anonymous": "skip_signature",
    "request_timeout": "timeout",
}


@dataclass(frozen=True)
class Paths:
    """Paths or URLs, with how to reach them, and how to read them if they are text."""

    paths: Sequence[PathLike | Location] = field(repr=False)
    storage_options: StorageOptions = field(default=None, repr=False)
    text: TextOptions = field(default_factory=TextOptions)

    def roots(self) -> list[Location]:
        """Return the location of each path, which may be a file, a folder or a pattern."""
        return [
            path if isinstance(path, Location) else locate(path, self.storage_options)
            for path in self.paths
        ]


def from_paths(paths: Paths, wanted: Sequence[Feature] | None) -> Source:
    """Open the files that the paths stand for, as one table."""
    roots = paths.roots()
    if len(roots) == 1 and _is_delta_table(roots[0]):
        return _from_delta_path(roots[0], wanted)
    files = find_files(roots)
    # A partition in the user's path is a column only if a fitted tree needs it.
    needed = {feature.source for feature in wanted or ()}
    partitions = []
    for file in files:
        from_root = {key: value for key, value in file.root_partitions.items() if key in needed}
        partitions.append(from_root | file.partitions)
    if reader := {"text": TextFile, "excel": Sheet}.get(files[0].format):
        cells = [reader(file.location, paths.text, is_fit=wanted is None) for file in files]
        return TextTable(cells, partitions, wanted).source()
    with Workers() as workers:
        return FileTable(workers.map(open_fragment, files), partitions, wanted).source()


def _is_delta_table(root: Location) -> bool:
    folder = pyarrow.fs.FileType.Directory
    return bool(file_type_at(root) == folder and file_type_at(root, "_delta_log") == folder)


def _from_delta_path(root: Location, wanted: Sequence[Feature] | None) -> Source:
    """Open a Delta table's folder, with the storage options put in deltalake's terms."""
    deltalake = require("deltalake", "delta")
    options = {_DELTA_OPTIONS.get(name, name): str(value) for name, value in root.options.items()}
    for name in options.keys() & {"timeout", "connect_timeout"}:
        options[name] = f"{round(1000 * float(options[name]))}ms"
    if endpoint := options.get("endpoint_url"):
        url = f"{options.pop('scheme', 'https')}://{endpoint}"
        options |= {"endpoint_url": url, "allow_http": str(url.startswith("http:"))}
    with root.failing(as_what=" as a Delta table"):
        table = deltalake.DeltaTable(str(root), storage_options=options or None)
    return from_delta(table, wanted, pyarrow.fs.SubTreeFileSystem(root.path, root.filesystem))


def from_delta(table: Any, wanted: Sequence[Feature] | None, filesystem: Any = None) -> Source:
    """Open a `deltalake.DeltaTable`, whose files are read through `filesystem` if one is given."""
    try:
        dataset = table.to_pyarrow_dataset(filesystem=filesystem)
    except require("deltalake.exceptions", "delta").DeltaError as error:
        raise FrametreeError(
            f"Cannot read this Delta table: {error} Pass DeltaTable(path).scan() as the data."
        ) from None
    # The log gives files in no fixed order, and random folds depend on the order of rows.
    in_order = sorted(dataset.get_fragments(), key=lambda fragment: fragment.path)
    return from_dataset(dataset, wanted, in_order)


def from_dataset(
    dataset: ds.Dataset, wanted: Sequence[Feature] | None, arrow_fragments: Any = None
) -> Source:
    """Open a pyarrow Dataset. `arrow_fragments` may give its fragments in another order."""
    try:
        arrow_fragments = arrow_fragments or dataset.get_fragments()
    except ValueError:  # it has a filter, of which its fragments would know nothing
        return from_stream(dataset.scanner().to_reader(), "lazy")
    fragments: list[Fragment] = []
    for arrow_fragment in arrow_fragments:
        location = Location(None, getattr(arrow_fragment, "path", "the dataset"))
        fragments.append(DatasetFragment(location, arrow_fragment, dataset.schema))
    if not fragments:
        fragments = [InMemoryFragment(Location(None, "the dataset"), empty_table(dataset.schema))]
    return FileTable(fragments, [], wanted).source()
