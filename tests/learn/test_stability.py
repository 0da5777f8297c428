import datetime

import numpy as np
import polars as pl
import pytest

import frametree as ft
from frametree.search import strategy


def steps(rows, seed=0, noise=1.0):
    rng = np.random.default_rng(seed)
    x, other = rng.random((2, rows))
    return pl.DataFrame({"x": x, "other": other, "y": (x > 0.5) + noise * rng.normal(size=rows)})


def test_a_clear_split_is_stable_and_a_twin_shares_it():
    table = steps(1000, noise=0.3)
    tree = ft.fit(table, "y", max_depth=1)
    found = tree.stability(table).row(0, named=True)
    assert found["split"] == tree.competitors(table)["split"][0]
    assert (found["node"], found["same_column"], found["runner_up"]) == (0, 1, "other")
    assert 0.48 < found["cut_low"] < found["cut_high"] < 0.52

    table = steps(1000).with_columns(twin=pl.col("x") + (pl.col("other") - 0.5) / 20)
    tree = ft.fit(table, "y", max_depth=1)
    found = tree.stability(table)
    assert 0.2 < found["same_column"][0] < 0.9
    assert {found["runner_up"][0], *tree.inputs} == {"x", "twin"}
    assert found.equals(tree.stability(table.to_pandas()))
    assert not found.equals(tree.stability(table, seed=1))


@pytest.mark.parametrize("kind", ["groups", "ids", "time", "copies"])
def test_units_are_drawn_whole(kind, tmp_path):
    """Forty copies of each row would otherwise pin the cut down."""
    units = steps(20 if kind == "time" else 60, noise=0.8).with_row_index("unit")
    table = pl.concat([units] * 40)
    if kind == "time":
        table = table.with_columns(datetime.date(2024, 1, 1) + pl.duration(days="unit"))
        table = table.drop("unit").rename({"literal": "unit"})
    options = {"features": ["x", "other"], "max_depth": 1, "first_split": "x"}
    by_rows = ft.fit(table, "y", prune=None, **options).stability(table)
    tree = ft.fit(table, "y", **options, **({} if kind == "copies" else {kind: "unit"}))
    by_units = tree.stability(table)
    width = pl.col("cut_high") - pl.col("cut_low")
    assert by_units.select(width).item() > 2 * by_rows.select(width).item()
    table.write_csv(tmp_path / "rows.csv")
    assert tree.stability(tmp_path / "rows.csv").equals(by_units)


def test_levels_unreached_nodes_and_a_lone_leaf():
    table = steps(600, noise=0.1).with_columns(
        side=pl.col("x") > 0.5, y=pl.col("y") + (pl.col("other") > 0.5) / 2
    )
    tree = ft.fit(table, "y", exclude="x", max_depth=2)
    found = tree.stability(table.filter("side"), repeats=3)
    assert found["node"].to_list() == [0, 1, 4]
    assert found["same_column"].sort().to_list() == [None, 0, 1]
    assert found["cut_low"][0] is None
    assert tree.prune(leaves=1).stability(table).equals(found.clear())
    with pytest.raises(ft.FrametreeError, match="repeats"):
        tree.stability(table, repeats=0)


def test_resamples_of_codes_are_searched_as_those_of_keys_are(monkeypatch):
    table = steps(6000).with_columns(
        level=(pl.col("other") * 9).cast(int).cast(str),
        twin=pl.when(pl.col("other") > 0.02).then(pl.col("x").round(2)),
    )
    tree = ft.fit(table, "y", max_depth=2, prune=None)
    monkeypatch.setattr(strategy, "FORCED", 0)
    by_keys = tree.stability(table, repeats=8)
    monkeypatch.setattr(strategy, "FORCED", 50)
    assert tree.stability(table, repeats=8).equals(by_keys)
