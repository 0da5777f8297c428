"""The same tree on worker processes."""

import os
import signal

import dask
import polars as pl
import pyarrow.parquet as pq
import pytest
from distributed import Client, LocalCluster
from distributed.diagnostics.plugin import WorkerPlugin
from tables import friedman, messy, textbook

import frametree as ft
from frametree.search.shards import driver

pytestmark = [
    pytest.mark.slow,
    # distributed leaves sockets and coroutines for the garbage collector.
    pytest.mark.filterwarnings(
        "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
    ),
]
LEAST_ROWS = 200  # of a shard, and of a node that is finished in memory, under a tiny limit


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as local,
        Client(local) as client,
    ):
        yield client


def in_files(frame, folder):
    for index, half in enumerate(frame.iter_slices(frame.height // 2)):
        half.write_parquet(folder / f"{index}.parquet", row_group_size=700)
    return folder


@pytest.mark.parametrize(
    ("target", "options"), [("number", {"prune": None}), (3, {"folds": 2, "min_samples_leaf": 20})]
)
def test_workers_read_the_files(client, target, options, tmp_path, monkeypatch):
    frame = messy(0, 6000, target, weighted=True)
    expected = ft.fit(frame, "y", weight="w", max_depth=6, **options)
    read_here = []
    iter_batches = pq.ParquetFile.iter_batches

    def counted(*arguments, **keywords):
        for batch in iter_batches(*arguments, **keywords):
            read_here.append(len(batch))
            yield batch

    monkeypatch.setattr(pq.ParquetFile, "iter_batches", counted)
    tree = ft.fit(in_files(frame, tmp_path), "y", weight="w", max_depth=6, client=client, **options)
    assert tree == expected
    assert 0 < sum(read_here) < len(frame) / 2  # the first rows, which show what text means


def test_frames_and_model_trees(client):
    frame = friedman(3000, 5)
    assert textbook(frame.lazy(), client=client, max_depth=4) == textbook(frame, max_depth=4)
    options = {"leaf": "linear", "max_depth": 3}
    assert textbook(frame, client=client, **options) == textbook(frame, **options)


def test_errors_on_workers_arrive_as_themselves(client, tmp_path):
    frame = friedman(3000, 5).with_columns(w=pl.col("x0") - 0.001)
    with pytest.raises(ft.FrametreeError, match="weight column 'w' holds -"):
        ft.fit(in_files(frame, tmp_path), "y", weight="w", client=client)
    with pytest.raises(ft.FrametreeError, match="cannot stream"):
        ft.fit(tmp_path, "y", missing="surrogate", client=client)


def tasks_of_fit(client, frame, memory_limit=None, **options):
    """Return how many tasks the scheduler gets for a fit, which must give the tree of memory."""
    scheduler = client.cluster.scheduler
    before = scheduler.n_tasks
    tree = textbook(frame, client=client, memory_limit=memory_limit, **options)
    assert tree == textbook(frame, **options)
    return scheduler.n_tasks - before


def test_a_cluster_with_no_workers_yet():
    """A fit takes half of a thread's memory, which sets the number of shards and so of tasks."""
    frame = friedman(3000, 5)
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 50}
    actions = ("target", "spill", "pause", "terminate")  # on a worker that is over its limit
    with (
        dask.config.set({f"distributed.worker.memory.{action}": False for action in actions}),
        LocalCluster(n_workers=0, threads_per_worker=2, memory_limit="1200kB", **options) as local,
        Client(local, set_as_default=False) as client,
    ):
        local.adapt(minimum=0, maximum=1, interval="100ms", wait_count=1000)
        unasked, quarter, half = (
            tasks_of_fit(client, frame, limit, max_depth=2) for limit in (None, "300kB", "600kB")
        )
    assert unasked == quarter > half


class DieOnce(WorkerPlugin):
    """Kills the first worker that starts to divide a shard's rows."""

    def __init__(self, marker):
        self.marker = marker

    def transition(self, key, start, finish, **_):
        if "divide" in str(key) and finish == "executing":
            try:
                self.marker.touch(exist_ok=False)
            except FileExistsError:
                return
            os.kill(os.getpid(), signal.SIGKILL)


def test_a_worker_killed_in_mid_fit(client, tmp_path):
    frame = messy(1, 8000).sort("level")
    marker = tmp_path / "_killed"
    client.register_plugin(DieOnce(marker))
    tree = textbook(in_files(frame, tmp_path), client=client, max_depth=6)
    assert marker.exists()
    assert tree == textbook(frame, max_depth=6)


def test_tasks_grow_with_the_shards_and_not_their_square(client):
    options = {"memory_limit": 1, "min_samples_leaf": 20, "first_split": "x2"}
    few, many = (
        tasks_of_fit(client, friedman(LEAST_ROWS * shards, 5).sort("x4"), **options)
        for shards in (16, 48)
    )
    assert 16 * 20 < few < many < 1.4 * 3 * few, (few, many)


def test_nodes_with_shards_of_their_own(client, monkeypatch):
    monkeypatch.setattr(driver, "MOST_SHARING", 2)
    frame = messy(2, 9000, 3)
    options = {"folds": 2, "min_samples_leaf": 50, "max_leaf_nodes": 9}
    assert ft.fit(frame, "y", client=client, **options) == ft.fit(frame, "y", **options)


@pytest.mark.parametrize(
    "options",
    [
        {"exclude": ["customer", "n"]},
        {"exclude": ["day", "n"]},
        {"features": ["x0", "x3"], "count": "n"},
        {"features": ["x0", "x3"], "leaf": "scorecard"},
    ],
    ids=["periods", "ids", "counts", "scorecard"],
)
def test_the_folds_and_scorecards_are_those_of_memory(client, options, tmp_path):
    row = pl.int_range(3000)
    frame = friedman(3000, 5).with_columns(
        day=(row // 20).cast(pl.Date), customer=pl.format("c{}", row % 600), n=row % 3
    )
    expected = ft.fit(frame, "y", max_depth=3, **options)
    tree = ft.fit(in_files(frame, tmp_path), "y", max_depth=3, client=client, **options)
    assert tree == expected
    assert tree.describe() == expected.describe()
