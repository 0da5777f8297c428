"""What must not change a tree."""

import duckdb
import numpy as np
import polars as pl
import pytest
from tables import friedman, messy, partition_of, penguins, splits_of, textbook

import frametree as ft

TARGETS = ["number", 2, 4]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("target", TARGETS)
def test_integer_weights_equal_repeated_rows(target, seed):
    frame = messy(seed, 80, target)
    counts = np.random.default_rng(seed).integers(0, 4, 80)
    weighted = textbook(frame.with_columns(w=counts), weight="w")
    repeated = textbook(frame[np.repeat(np.arange(80), counts)])
    assert splits_of(weighted) == splits_of(repeated)
    np.testing.assert_allclose(weighted.nodes["error"], repeated.nodes["error"], atol=1e-9)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("target", TARGETS)
def test_order_of_rows_and_columns(target, seed):
    frame = messy(seed, 150, target, weighted=True)
    shuffled = frame.sample(fraction=1, shuffle=True, seed=seed).select(reversed(frame.columns))
    assert textbook(shuffled, weight="w") == textbook(frame, weight="w")


@pytest.mark.parametrize("target", ["species", "body_mass_g"])
@pytest.mark.parametrize("options", [{}, {"prune": None}])
def test_frame_library_and_chunking(target, options, tmp_path):
    frame = penguins()
    frame.write_parquet(tmp_path / "p.parquet", row_group_size=50)
    arrow = frame.to_arrow()
    sources = [
        frame.lazy(),
        frame.to_pandas(),
        frame.to_pandas(use_pyarrow_extension_array=True),
        pl.concat(frame.iter_slices(7), rechunk=False),
        arrow,
        arrow.to_reader(max_chunksize=40),
        duckdb.read_parquet(str(tmp_path / "p.parquet")),
        tmp_path / "p.parquet",
    ]
    expected = ft.fit(frame, target, **options)
    for source in sources:
        assert ft.fit(source, target, **options) == expected


@pytest.mark.parametrize("options", [{"prune": None}, {}, {"prune": None, "max_leaf_nodes": 30}])
def test_threads(options):
    frame = messy(0, 70_000, weighted=True)
    trees = [ft.fit(frame, "y", weight="w", threads=n, max_depth=9, **options) for n in (1, 2, 5)]
    assert trees[0].nodes.equals(trees[1].nodes)
    assert trees[0].nodes.equals(trees[2].nodes)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e12, 0), (3.7, 1e6), (1e-60, 0)])
def test_scale_and_shift(scale, shift, seed):
    frame = messy(seed, 120, weighted=seed > 1)
    weight = "w" if seed > 1 else None
    moved = frame.with_columns(pl.col("smooth", "tied", "nan", "y") * scale + shift)
    moved = moved.with_columns(pl.col("^w$") * 1e-7)
    before, after = textbook(frame, weight=weight), textbook(moved, weight=weight)
    assert partition_of(after, moved) == partition_of(before, frame)


def test_the_frame_is_never_changed():
    frame = friedman(300).with_columns(w=pl.lit(2.0), c=(pl.col("y") > 14).cast(int))
    pandas = frame.to_pandas()
    before = frame.to_numpy().copy()
    for data in (frame, pandas):
        ft.fit(data, "c", weight="w", class_weight={1: 3}).predict(data)
        ft.fit(data, "y", weight="w", leaf="linear").prune(validation=data)
        np.testing.assert_array_equal(data.to_numpy(), before)


def test_equality_notices_a_change():
    frame = friedman(200)
    tree = textbook(frame, max_depth=3)
    assert tree != textbook(frame.with_columns(pl.col("y") + 1e-6), max_depth=3)
    assert tree != textbook(frame.with_columns(pl.col("x3") * 2), max_depth=3)
    assert tree != tree.prune(leaves=5)
    assert tree != "tree"
    assert len({tree, textbook(frame, max_depth=3)}) == 1
