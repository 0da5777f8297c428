"""Brackets and streaming give the tree that the sweep gives."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import polars as pl
import psutil
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tables import ROOT, as_levels, friedman, messy, needing_the_disk, penguins, python, textbook

import frametree as ft
from frametree.runtime import memory
from frametree.search import budget
from frametree.sources.lazy_input import from_lazy

TINY = 30_000  # bytes; shards and finished nodes then have their least size


@pytest.fixture(autouse=True)
def spill_folder(tmp_path, monkeypatch):
    """Fails the test if a spill file is left behind."""
    folder = tmp_path / "spill"
    folder.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    yield folder
    assert not list(folder.iterdir())


def leave_little_memory(monkeypatch):
    monkeypatch.setattr("frametree.search.trainers.default_limit", lambda: TINY)
    monkeypatch.setattr("frametree.search.trainers.SMALLEST_ALLOWANCE", TINY)


@given(
    seed=st.integers(0, 1000),
    case=st.sampled_from(
        [("squared_error", "number"), ("poisson", "count"), ("gini", 2), ("entropy", 4)]
    ),
    weighted=st.booleans(),
    guard=st.booleans(),
    min_leaf=st.sampled_from([1, 3, 25]),
    shard_rows=st.integers(30, 400),
)
def test_any_shard_boundaries(seed, case, weighted, guard, min_leaf, shard_rows):
    frame = messy(seed, 300, case[1], weighted)
    options = {"criterion": case[0], "weight": "w" if weighted else None, "max_depth": 5}
    options |= {"min_samples_leaf": min_leaf, "category_guard": guard}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(budget.Budget, "shard_rows", shard_rows)
        patch.setattr(budget.Budget, "node_rows", 4)
        assert textbook(frame, memory_limit=TINY, **options) == textbook(frame, **options)


def test_task_and_dropped_rows_are_judged_on_all_shards():
    y = [None] * 400 + [0] * 400 + [1] * 400 + list(range(400))
    frame = pl.DataFrame({"x": range(1600), "y": y})
    tree = textbook(frame, memory_limit=TINY, max_depth=3)
    assert tree == textbook(frame, max_depth=3)
    assert "400 rows with a missing target" in tree.describe()
    assert textbook(frame[:1200], memory_limit=TINY).classes == [0, 1]


def test_files_and_one_shot_streams(tmp_path):
    frame = pl.concat([penguins()] * 3).sort("island", maintain_order=True)
    frame.write_parquet(tmp_path / "hive", partition_by="island")
    expected = textbook(frame, "species")
    scan = pl.scan_parquet(tmp_path / "hive")
    for source in (tmp_path / "hive", scan, scan.filter(pl.col("species") != "")):
        assert textbook(source, "species", memory_limit=TINY) == expected
    stream = frame.to_arrow().to_reader(max_chunksize=70)
    assert textbook(stream, "species", memory_limit=TINY) == expected


def test_only_a_row_by_row_query_is_read_in_slices(tmp_path):
    friedman(10_000).write_parquet(tmp_path / "table.parquet")
    scan = pl.scan_parquet(tmp_path / "table.parquet")
    assert from_lazy(scan.with_columns(z=pl.col("x0") * 2)).pieces
    for query in (
        scan.unique(),
        scan.sort("y"),
        scan.join(scan, "y"),
        scan.with_columns(pl.col("y").shuffle()),
    ):
        assert not from_lazy(query).pieces


def test_the_source_is_read_once():
    batch_sizes = []
    frame = friedman(1500, 5)
    counted = pl.col("y").map_batches(
        lambda s: batch_sizes.append(len(s)) or s, pl.Float64, is_elementwise=True
    )
    unstable = frame.lazy().unique().with_columns(counted)
    assert textbook(unstable, memory_limit=TINY, max_depth=4) == textbook(frame, max_depth=4)
    assert sum(batch_sizes) == 1500


def test_model_trees_stream_only_when_asked(monkeypatch):
    train, test = friedman(12_000, 5), friedman(5000, 5, seed=1)
    options = {"leaf": "linear", "min_samples_leaf": 60, "folds": 2}
    exact = ft.fit(train, "y", **options)
    streamed = ft.fit(train, "y", memory_limit="2MB", **options)
    assert streamed != exact
    assert abs(streamed.score(test) - exact.score(test)) < 0.005
    assert streamed.nodes["error"][0] == pytest.approx(exact.nodes["error"][0])
    leaves = streamed.nodes.filter(pl.col("left").is_null())
    assert streamed.apply(train).value_counts().sort("leaf")["count"].equals(leaves["rows"])
    leave_little_memory(monkeypatch)
    assert ft.fit(train.lazy(), "y", **options) == exact


def test_a_sampled_split_sees_periodic_rows_and_keeps_the_leaf_size():
    frame = friedman(1200, 5)
    options = {"leaf": "linear", "memory_limit": TINY, "max_depth": 1}
    odd = pl.int_range(1200) % 2
    periodic = frame.select("x0", g="n" + odd.cast(str), y=pl.col("x0") * (odd - 0.5))
    assert textbook(periodic, **options).score(periodic) == pytest.approx(1)
    for seed in range(6):
        step = friedman(1200, 5, seed).select("x0", y=pl.col("x1") + 50 * (pl.col("x0") > 0.7))
        assert textbook(step, min_samples_leaf=400, **options).nodes["rows"][1:].min() >= 400


def test_it_streams_by_itself_when_memory_is_short(monkeypatch):
    frame = friedman(1000, 5)
    expected = textbook(frame, max_depth=3)
    leave_little_memory(monkeypatch)
    assert textbook(frame.lazy(), max_depth=3) == expected
    with needing_the_disk():
        textbook(frame.lazy(), max_depth=3)


@pytest.mark.parametrize(
    "option", [{"criterion": "absolute_error"}, {"missing": "surrogate"}, {"monotone": {"x0": 1}}]
)
def test_an_option_that_cannot_stream_says_so_before_reading(option):
    unread = pl.col("y").map_batches(lambda _: pytest.fail("rows were read"), pl.Float64)
    with pytest.raises(ft.FrametreeError, match=f"{next(iter(option))}.*cannot stream"):
        ft.fit(friedman(1000).lazy().with_columns(unread), "y", memory_limit=TINY, **option)


def test_limits_of_streaming(monkeypatch):
    monkeypatch.setattr(budget, "SMALLEST_ALLOWANCE", 50_000)
    frame = friedman(2000, 5)
    with pytest.raises(ft.FrametreeError, match="nodes alone"):
        textbook(frame, memory_limit=TINY)
    with pytest.raises(ft.FrametreeError, match=r"'id' has more than \d+ levels"):
        textbook(frame.with_columns(id=as_levels(range(2000))), memory_limit=TINY)
    with pytest.raises(ft.FrametreeError, match="'wide' has values too wide"):
        textbook(frame.with_columns(wide=pl.lit(2**100, pl.Int128)), memory_limit=TINY)


def test_a_full_disk_is_a_clear_error(monkeypatch):
    if not os.path.exists("/dev/full"):
        pytest.skip("there is no device that is always full")
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **_: open("/dev/full", "r+b"))  # noqa: SIM115
    with pytest.raises(ft.FrametreeError, match=r"No space left.*TMPDIR"):
        textbook(friedman(1000), memory_limit=TINY)


def test_a_failing_source_leaves_no_spill_files():
    batch = friedman(1000).to_arrow().to_batches()[0]

    def batches():
        yield from [batch] * 3
        raise OSError("the line dropped")

    with pytest.raises(ft.FrametreeError, match="the line dropped"):
        textbook(pa.RecordBatchReader.from_batches(batch.schema, batches()), memory_limit=TINY)


def open_in(folder, pid):
    files = []
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):  # it was closed meanwhile
            files.append(link.readlink())
    return [file for file in files if file.parent == folder]


ON_LINUX = pytest.mark.skipif(sys.platform != "linux", reason="it looks into /proc")
STALLED = """
import time, pyarrow as pa
from tables import friedman, textbook
batch = friedman(3000).to_arrow().to_batches()[0]
def batches():
    yield from [batch] * 30
    print("spilled", flush=True)
    time.sleep(100)
textbook(pa.RecordBatchReader.from_batches(batch.schema, batches()), memory_limit=300_000)
"""


@pytest.mark.slow
@ON_LINUX
@pytest.mark.parametrize("sent", ["SIGTERM", "SIGKILL"])
def test_a_killed_fit_leaves_no_rows_behind(sent, spill_folder):
    environment = os.environ | {"TMPDIR": str(spill_folder), "PYTHONPATH": str(ROOT / "tests")}
    command = [sys.executable, "-c", STALLED]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as child:
        assert child.stdout.readline() == b"spilled\n"
        was_open = open_in(spill_folder, child.pid)
        child.send_signal(getattr(signal, sent))
    assert was_open
    assert not list(spill_folder.iterdir())


PEAK = """
import re, sys, frametree as ft
def peak():
    return 1024 * int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
options = dict(target="y", max_depth=3, prune=None, threads=2)
ft.fit({small!r}, memory_limit="1MB", **options)
before = peak()
ft.fit({large!r}, memory_limit={limit!r}, **options)
print(peak() - before)
"""


@ON_LINUX
@pytest.mark.slow
def test_memory_limit_bounds_memory(tmp_path):
    paths = {"small": str(tmp_path / "small.parquet"), "large": str(tmp_path / "large.parquet")}
    for path, rows in zip(paths.values(), (30_000, 3_000_000), strict=True):
        friedman(rows).write_parquet(path, row_group_size=50_000, compression="uncompressed")
    textbook(
        paths["small"], memory_limit="1MB", max_depth=3
    )  # so that the children compile nothing
    limited, free = (int(python(PEAK.format(**paths, limit=n)).stdout) for n in ("120MB", None))
    assert limited < 120e6 < 360e6 < free


@ON_LINUX
@pytest.mark.slow
def test_memory_limit_bounds_many_classes(tmp_path):
    path = str(tmp_path / "classes.parquet")
    friedman(10_000, 5).with_columns(y=as_levels(np.arange(10_000) % 473)).write_parquet(path)
    for limit, options in (("200MB", {}), ("200MB", {"prune": None}), ("1MB", {"prune": None})):
        with pytest.raises(ft.FrametreeError, match="nodes alone"):
            ft.fit(path, "y", memory_limit=limit, min_samples_leaf=1, **options)
    script = PEAK.replace("max_depth=3, prune=None", "min_samples_leaf=7").replace(
        '"1MB"', '"200MB", max_depth=2'
    )
    assert int(python(script.format(small=path, large=path, limit="200MB")).stdout) < 200e6


@pytest.mark.parametrize(
    ("groups", "file"),
    [
        ("4:memory:/pod/box\n0::/", "memory/pod/box/memory.limit_in_bytes"),
        ("4:cpu,memory:/hidden/from/the/box", "memory/memory.limit_in_bytes"),
        ("0::/pod/box", "pod/memory.max"),
        ("0::/", "memory.max"),
    ],
)
def test_the_default_limit_is_under_a_containers_cap(groups, file, monkeypatch):
    cap = psutil.Process().memory_info().rss + 4 * 10**8
    files = {"/proc/self/cgroup": groups, f"/sys/fs/cgroup/{file}": f"{cap}\n"}
    monkeypatch.setattr(Path, "read_text", lambda path: files.get(path.as_posix(), "max"))
    assert memory.default_limit() == pytest.approx(2 * 10**8, rel=0.1)


@ON_LINUX
def test_ctrl_c_stops_the_threads_and_cleans_up(spill_folder):
    threads = set(threading.enumerate())
    has_ended = threading.Event()

    def new_threads():
        """Those of earlier tests may end at any time."""
        return set(threading.enumerate()) - threads

    def interrupt_once_busy():
        while not has_ended.wait(0.001):
            if len(new_threads()) > 1 and open_in(spill_folder, os.getpid()):
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
                return

    def fit_until_interrupted():
        try:
            for _ in range(20):
                textbook(friedman(3000), memory_limit=TINY, threads=2)
        finally:
            has_ended.set()

    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    threading.Thread(target=interrupt_once_busy).start()
    with pytest.raises(KeyboardInterrupt):
        fit_until_interrupted()
    deadline = time.monotonic() + 10  # a thread that was only starting cannot be joined yet
    while new_threads() and time.monotonic() < deadline:
        time.sleep(0.01)
    assert not new_threads()
