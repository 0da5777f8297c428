"""A large tree's expression goes down a level at a time, and agrees with the compiled walk."""

import datetime
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_series_equal
from tables import friedman, messy, python, textbook, with_gaps

from frametree.export.polars import MAX_NESTED_LEAVES


def assert_same_answers(tree, frame):
    assert tree.n_leaves > MAX_NESTED_LEAVES
    for engine in ("in-memory", "streaming"):
        found = frame.lazy().select(tree.expr("leaf"), tree.expr()).collect(engine=engine)
        assert_series_equal(found["leaf"], tree.apply(frame))
        assert_series_equal(found["prediction"], tree.predict(frame), rel_tol=1e-9, abs_tol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("number", {}),
        (4, {}),
        ("number", {"missing": "surrogate"}),
        ("number", {"leaf": "linear", "regressors": "smooth", "min_samples_leaf": 4}),
    ],
)
def test_gaps_cuts_and_unseen_levels(target, options):
    tree, new = textbook(messy(0, 4000, target), **options), messy(1, 4000)
    cuts = tree.nodes.filter(feature="smooth")["threshold"].to_numpy()
    edges = np.resize([np.inf, -np.inf, np.nan, *cuts, *np.nextafter(cuts, np.inf)], 4000)
    unseen = pl.col("level", "grade").cast(str).replace({"e": "new", "top": "new"})
    assert_same_answers(tree, new)
    assert_same_answers(tree, new.with_columns(unseen, smooth=edges))
    assert_same_answers(tree, new.clear())
    assert_same_answers(tree, new.clear(1))


@pytest.mark.parametrize(
    "value",
    [
        lambda i: 2**62 + i,
        lambda i: Decimal(10**20) + Decimal(i) / 100,
        lambda i: datetime.datetime(2500, 1, 1) + datetime.timedelta(microseconds=i),
    ],
    ids=["integers", "decimals", "times"],
)
def test_values_that_a_float_cannot_tell_apart(value):
    rng = np.random.default_rng(0)
    rows = with_gaps(rng, np.arange(700))
    frame = friedman(700).select("x0", "y", fine=pl.Series(map(value, range(700))).gather(rows))
    tree = textbook(frame)
    assert tree.nodes.filter(feature="fine").height > 100
    assert_same_answers(tree, frame)


def test_in_groups_filters_and_streams(tmp_path):
    frame = friedman(1000).with_columns(group=pl.int_range(1000) % 3)
    tree = textbook(frame)
    assert_same_answers(tree, frame)
    means = [
        frame.group_by("group").agg(y.mean().alias("y")).sort("group")["y"]
        for y in (tree.expr(), pl.col("y"))
    ]
    assert_series_equal(*means)
    frame.write_parquet(tmp_path / "rows.parquet")
    query = pl.scan_parquet(tmp_path / "rows.parquet").filter(tree.expr() > 15)
    assert query.collect().equals(frame.filter(pl.col("y") > 15))
    plan = query.show_graph(plan_stage="physical", engine="streaming", raw_output=True)
    assert "in-memory-map" not in plan


MEASURE = """
import resource, sys
import numpy as np, polars as pl, frametree as ft

rng = np.random.default_rng(0)
frame = pl.DataFrame({"x": rng.random(50_000), "y": rng.random(50_000) < 0.5})
tree = ft.fit(frame, "y", prune=None)
assert tree.n_leaves > 10_000 and tree.depth > 100, (tree.n_leaves, tree.depth)
before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
assert frame.select(tree.expr()).to_series().equals(frame["y"])
added = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
print(added * (1 if sys.platform == "darwin" else 1024))
"""


@pytest.mark.slow
def test_a_large_deep_tree_takes_little_memory():
    pytest.importorskip("resource")
    assert int(python(MEASURE).stdout) < 300e6  # nested cases take over a gigabyte
