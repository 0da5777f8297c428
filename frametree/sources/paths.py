"""Whatever a path or a list of paths holds, as a source."""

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
        options = self.storage_options
        return [p if isinstance(p, Location) else locate(p, options) for p in self.paths]


def from_paths(paths: Paths, wanted: Sequence[Feature] | None) -> Source:
    roots = paths.roots()
    kinds = (file_type_at(roots[0], name) for name in ("", "_delta_log"))
    if len(roots) == 1 and all(kind == pyarrow.fs.FileType.Directory for kind in kinds):
        return _from_delta_path(roots[0], wanted)
    files = find_files(roots)
    needed, is_fit = {feature.source for feature in wanted or ()}, wanted is None
    partitions = [{k: v for k, v in f.above.items() if k in needed} | f.partitions for f in files]
    if reader := {"text": TextFile, "excel": Sheet}.get(files[0].format):
        cells = [reader(file.location, paths.text, is_fit) for file in files]
        return TextTable(cells, partitions, wanted).source()
    with Workers() as workers:
        return FileTable(workers.map(open_fragment, files), partitions, wanted).source()


def _from_delta_path(root: Location, wanted: Sequence[Feature] | None) -> Source:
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
    try:
        dataset = table.to_pyarrow_dataset(filesystem=filesystem)
    except require("deltalake.exceptions", "delta").DeltaError as error:
        raise FrametreeError(
            f"Cannot read this Delta table: {error} Pass DeltaTable(path).scan() as the data."
        ) from None
    # The log gives files in no fixed order, and random folds depend on the order of rows.
    return from_dataset(dataset, wanted, sorted(dataset.get_fragments(), key=lambda f: f.path))


def from_dataset(
    dataset: ds.Dataset, wanted: Sequence[Feature] | None, fragments: Any = None
) -> Source:
    try:
        fragments = fragments or dataset.get_fragments()
    except ValueError:  # it has a filter, of which its fragments would know nothing
        return from_stream(dataset.scanner().to_reader(), "lazy")
    fragments: list[Fragment] = [
        DatasetFragment(Location(None, getattr(own, "path", "the dataset")), own, dataset.schema)
        for own in fragments
    ]
    fragments = fragments or [
        InMemoryFragment(Location(None, "the dataset"), empty_table(dataset.schema))
    ]
    return FileTable(fragments, [], wanted).source()
