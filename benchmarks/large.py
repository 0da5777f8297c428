"""Tables larger than memory, Dask's traffic, and growth at ten times the usual size.

    python benchmarks/large.py [streaming] [cluster] [tasks] [growth]

`streaming` writes 8 GB of Parquet to the temporary folder, and its fits spill twice that.
"""

import collections
import contextlib
import resource
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow.parquet as pq
from common import TEXTBOOK, friedman, in_new_process, race, show, watch_memory
from distributed import Client, LocalCluster, WorkerPlugin

import frametree as ft
from frametree.runtime.compiled.kernels import always_compiling

DEPTH_10 = {"max_depth": 10, "min_samples_leaf": 5, **TEXTBOOK}
MEMORY_CAP = 8 * 10**9


def write_millions(folder, count):
    """A file for each million rows, each one row group, as pyarrow writes by default."""
    folder.mkdir()
    for seed in range(count):
        pq.write_table(friedman(1_000_000, seed=seed).to_arrow(), folder / f"{seed:02}.parquet")
    return folder


def fit_files(folder, lazily, options):
    with always_compiling():  # load the kernels
        ft.fit(friedman(5000), "y", **options | {"memory_limit": "1MB"})
    start = time.perf_counter()
    with watch_memory() as memory:
        tree = ft.fit(pl.scan_parquet(folder) if lazily else folder, "y", **options)
    return time.perf_counter() - start, memory["peak"], tree.n_leaves


def in_memory_seconds(millions, options):
    fit = partial(ft.fit, friedman(millions * 10**6), "y", **options)
    return race({"fit": fit}, 2)[0]["fit"] / millions


def streaming():
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        folders = {count: write_millions(Path(scratch, str(count)), count) for count in (8, 50)}
        for count, lazily, name, limit, options in [
            (8, False, "depth 8", "256MB", DEPTH_10 | {"max_depth": 8}),
            (8, True, "depth 8, from a LazyFrame", "256MB", DEPTH_10 | {"max_depth": 8}),
            (8, False, "default", "256MB", {}),
            (50, False, "depth 10", "1GB", DEPTH_10),
        ]:
            limited = options | {"memory_limit": limit}
            seconds, peak, leaves = in_new_process(fit_files, folders[count], lazily, limited)
            each = [in_new_process(in_memory_seconds, n, options) for n in (1, 8)]
            rows.append(
                {
                    "rows": f"{count},000,000",
                    "options": name,
                    "limit": limit,
                    "peak MB": f"{peak / 1e6:.0f}",
                    "seconds": f"{seconds:.0f}",
                    "leaves": f"{leaves:,}",
                    "per row, x 1M in memory": f"{seconds / count / each[0]:.1f}",
                    "x 8M in memory": f"{seconds / count / each[1]:.1f}",
                }
            )
    show("Streaming 20 columns from Parquet", rows)


class Traffic(WorkerPlugin):
    """Notes the size of each task's result, and the bytes fetched from other workers."""

    name = "traffic"

    def setup(self, worker):
        self.worker, self.results = worker, collections.defaultdict(list)
        worker.transfer_incoming_log = collections.deque()

    def transition(self, key, start, finish, **_):
        if (start, finish) == ("executing", "memory"):
            self.results[key.split("-")[1]].append(self.worker.state.tasks[key].nbytes)


def traffic(dask_worker):
    received = sum(entry["total"] for entry in dask_worker.transfer_incoming_log)
    return dask_worker.plugins["traffic"].results, received


@contextlib.contextmanager
def two_workers():
    local = {"host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, threads_per_worker=1, **local) as pool, Client(pool) as client:
        yield client


def cluster():
    """Each depth is a fit of its own, so the differences are the cost of one level."""
    rows, table = [], pl.concat([friedman(1_000_000, seed=seed) for seed in range(4)])
    with tempfile.TemporaryDirectory() as scratch, two_workers() as client:
        folder = write_millions(Path(scratch, "table"), 4)
        fit = partial(ft.fit, folder, "y", client=client, memory_limit="200MB", **TEXTBOOK)
        fit(max_depth=5)
        for depth in (1, 2, 3, 10):
            client.register_plugin(Traffic())
            start = time.perf_counter()
            tree = fit(max_depth=depth)
            seconds = time.perf_counter() - start
            results, received = zip(*client.run(traffic).values(), strict=True)
            shards = sum(len(found["encode"]) for found in results)
            statistics = [
                size for found in results for size in found["build_histograms"] + found["measure"]
            ]
            rows.append(
                {
                    "depth": depth,
                    "shards": shards,
                    "passes": len(statistics) // shards,
                    "statistics per shard, kB": f"{sum(statistics) / shards / 1e3:,.0f}",
                    "between workers, MB": f"{sum(received) / 1e6:,.1f}",
                    "seconds": f"{seconds:.1f}",
                    "same tree": tree == ft.fit(table, "y", max_depth=depth, **TEXTBOOK),
                }
            )
    show("4,000,000 x 20 (672 MB) on two Dask workers", rows)


def tasks():
    """Whole trees with leaves of 200 rows or more, in shards of about 1,000 rows."""
    rows = []
    with two_workers() as client:
        for shards in (32, 320):
            client.register_plugin(Traffic())
            table, options = friedman(1000 * shards), {"min_samples_leaf": 200, **TEXTBOOK}
            tree = ft.fit(table, "y", client=client, memory_limit=2_520_000, **options)
            results = [found for found, _ in client.run(traffic).values()]
            count = sum(len(sizes) for found in results for sizes in found.values())
            rows.append(
                {
                    "shards": sum(len(found["encode"]) for found in results),
                    "tasks": f"{count:,}",
                    "for each shard": count // shards,
                    "same tree": tree == ft.fit(table, "y", **options),
                }
            )
    show("Dask's tasks", rows)


def sized(rows=20_000, columns=20, levels=100, classes=10):
    frame, level = friedman(rows, columns), np.random.default_rng(0).integers(0, levels, rows)
    y = (frame["y"] + level % 7).rank("ordinal").cast(int) * classes // (rows + 1)
    return frame.with_columns(level=level.astype(str), y=y.cast(str).cast(pl.Categorical))


def default_fit(size):
    ft.fit(sized(rows=2000), "y")
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
    fit = partial(ft.fit, sized(**size), "y")
    with watch_memory() as memory:
        seconds = race({"fit": fit}, 2)[0]["fit"]
    return seconds, memory["peak"] - memory["start"]


def growth():
    usual = {"rows": 50_000, "columns": 20, "levels": 300, "classes": 30}
    sizes = {"50,000 x 20, 300 levels, 30 classes": usual}
    sizes |= {f"ten times the {name}": usual | {name: 10 * size} for name, size in usual.items()}
    found = {name: in_new_process(default_fit, size) for name, size in sizes.items()}
    base = next(iter(found.values()))[0]
    rows = [
        {
            "table": name,
            "seconds": f"{s:.2g}",
            "x the first": f"{s / base:.1f}",
            "extra MB": f"{b / 1e6:.0f}",
        }
        for name, (s, b) in found.items()
    ]
    show("The default fit, with memory capped at 8 GB", rows)


if __name__ == "__main__":
    sections = {section.__name__: section for section in (streaming, cluster, tasks, growth)}
    for name in sys.argv[1:] or sections:
        sections[name]()
