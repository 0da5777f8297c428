"""Digits held as text are offered to the search as a number and as levels."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from engines import EXPORTS, run_export
from tables import partition_of, textbook, with_gaps, written

import frametree as ft


def addresses(first=1200, rows=3000, codes=40, seed=0):
    """The effect of a code has nothing to do with its size."""
    rng = np.random.default_rng(seed)
    place, x = rng.integers(0, codes, rows), rng.random(rows)
    effect = np.random.default_rng(1).integers(0, 3, codes)
    y = 4 * effect[place] + 2 * (x > 0.5) + rng.normal(0, 0.5, rows)
    zips = with_gaps(rng, first + 7 * place, 0.02).cast(pl.String).str.zfill(5)
    return pl.DataFrame({"zip": zips, "x": x, "y": y})


def as_numbers(frame):
    return frame.cast({"zip": pl.Int64})


def split_features(tree):
    return set(tree.nodes["feature"].drop_nulls())


@pytest.mark.parametrize("first", [1200, 51200])
def test_codes_give_the_tree_of_a_categorical(first):
    frame = addresses(first)
    tree, told = ft.fit(frame, "y"), ft.fit(frame.cast({"zip": pl.Categorical}), "y")
    assert split_features(tree) == {"code(zip)", "x"}
    assert partition_of(tree, frame) == partition_of(told, frame)
    assert tree.segments()["segment"].equals(told.segments()["segment"])
    assert 3 * tree.n_leaves < ft.fit(as_numbers(frame), "y").n_leaves
    assert tree.features == ["zip", "x"]
    assert tree.importance()["feature"].to_list() == ["zip", "x"]


def test_leading_zeros_make_codes_in_any_source(tmp_path):
    frame = addresses()
    path = written(tmp_path, "data.csv", frame.write_csv(null_value="NA"))
    frame.write_parquet(tmp_path / "data.parquet")
    assert ft.read_text(path).equals(frame)
    expected = ft.fit(frame, "y")
    assert "zip is 01" in str(expected)
    others = pd.read_csv(path, dtype=str), frame.to_arrow().to_reader(500), frame.lazy()
    for source in (path, ft.read_text(path), tmp_path / "data.parquet", *others):
        assert ft.fit(source, "y") == expected
    assert ft.fit(path, "y", memory_limit="100kB") == expected
    for rows in (path, pd.read_csv(path), as_numbers(frame)):
        assert expected.score(rows) == expected.score(frame)


def test_digits_stay_numbers_where_nothing_says_otherwise(tmp_path):
    frame = addresses(51200)
    expected = ft.fit(as_numbers(frame), "y")
    for source in (frame.cast(pl.String), written(tmp_path, "data.csv", frame.write_csv())):
        assert ft.fit(source, "y") == expected
    assert textbook(addresses(), max_depth=4) == textbook(as_numbers(addresses()), max_depth=4)
    assert "code(zip)" not in split_features(ft.fit(frame, "y", monotone={"zip": 1}))


def test_an_amount_held_as_text_is_still_cut_as_a_number():
    rng = np.random.default_rng(0)
    age = rng.integers(18, 80, 3000)
    frame = pl.DataFrame({"age": age, "y": (age > 40) * 3 + rng.normal(size=3000)})
    tree = ft.fit(frame.cast({"age": pl.String}), "y")
    assert tree.nodes.select("feature", "threshold").row(0) == ("age", 40.5)


def test_thousands_of_keys():
    train, test = (addresses(100_000, 80_000, 8000, seed) for seed in (0, 2))
    assert ft.fit(train, "y").score(test) > 0.9


def test_an_id_of_digits_is_left_out_both_ways():
    frame = addresses(codes=300).rename({"zip": "customer_id"})
    assert split_features(ft.fit(frame, "y")) <= {"x"}


@pytest.mark.parametrize("route", EXPORTS)
@pytest.mark.parametrize("leaf", ["constant", "scorecard"])
def test_every_export_reads_a_code_typed_or_as_text(leaf, route):
    tree = ft.fit(addresses(rows=600, codes=8), "y", leaf=leaf)
    tree.save(file := io.BytesIO())
    tree, new = ft.load(file.getvalue()), addresses(rows=60, codes=10, seed=3)
    assert "code(zip)" in tree.describe()
    expected = pytest.approx(tree.predict(new).to_list())
    assert run_export(tree, new, route) == expected
    assert run_export(tree, as_numbers(new), route) == expected


@pytest.mark.parametrize("route", ["expr", "python", "duckdb", "sqlite", "postgres"])
def test_codes_too_long_for_a_float(route):
    frame = addresses(2**60, rows=600, codes=8)
    tree = ft.fit(frame, "y")
    assert "code(zip)" in split_features(tree)
    assert run_export(tree, frame, route, "leaf") == tree.apply(frame).to_list()


@pytest.mark.parametrize("load", [pl.DataFrame.clone, as_numbers])
@pytest.mark.parametrize("options", [{}, {"leaf": "scorecard"}, {"missing": "surrogate"}])
def test_edits_and_reports_keep_both_views(options, load):
    tree, frame = ft.fit(addresses(), "y", **options), load(addresses())
    assert tree.refit(frame).score(frame) == pytest.approx(tree.score(frame), abs=0.01)
    assert {"zip", "code(zip)"} <= set(tree.competitors(frame)["feature"])
    assert tree.prune(node=0).grow(frame, 0).score(frame) > tree.score(frame) - 0.02
    by_hand = tree.split(frame, 0, "zip", at=["01200", 1214])
    assert by_hand.nodes["levels"][0].to_list() == ["01200", "01214"]
    assert tree.split(frame, 0, "zip", at=1300).nodes["threshold"][0] == 1300
    assert by_hand.stability(frame, repeats=2).height == 1
    assert by_hand.drift(frame)["rows"].equals(by_hand.nodes["rows"])
    assert tree.check(frame).is_empty()
    assert by_hand.segments(frame)["rows"].sum() == frame.height


@pytest.mark.parametrize("is_file", [False, True])
def test_a_target_of_codes_asks_for_the_task(is_file, tmp_path):
    frame = pl.DataFrame({"x": np.arange(240) // 20})
    frame = frame.with_columns(y=(pl.col("x") + 1).cast(pl.String).str.zfill(3))
    data = written(tmp_path, "data.csv", frame.write_csv()) if is_file else frame
    with pytest.raises(ft.FrametreeError, match=r"'001'.*task=\"classification\""):
        ft.fit(data, "y")
    assert ft.fit(data, "y", task="regression").score(data) > 0.99
    tree = ft.fit(data, "y", task="classification")
    assert tree.classes == frame["y"].unique().sort().to_list()
    assert tree.score(data) == tree.score(frame.cast(pl.Int64)) == 1
