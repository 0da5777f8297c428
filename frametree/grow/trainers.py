"""Read the source once, and hand its rows to the trainer that suits their size."""

import contextlib
from collections.abc import Iterator

import numpy as np

from frametree.criteria import criterion_for
from frametree.data.batch import encode_batch
from frametree.data.encoding import merge_profiles, recode
from frametree.data.roles import Roles
from frametree.data.source import Source
from frametree.grow.in_memory import InMemory
from frametree.options import Options
from frametree.progress import Progress
from frametree.workers import Workers


@contextlib.contextmanager
def open_trainer(
    source: Source, roles: Roles, options: Options, progress: Progress
) -> Iterator[InMemory]:
    with Workers(options.threads) as workers:
        block, profile = encode_batch(
            source.collect(list(roles.dtypes)), roles, options.task, workers
        )
        encoding = merge_profiles([profile], roles, options)
        block = recode(block, profile, encoding, np.zeros(max(encoding.n_classes, 1), np.int64))
        criterion = criterion_for(encoding.criterion, options.leaf)
        yield InMemory(block, encoding, criterion, options, workers, progress)
