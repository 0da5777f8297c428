"""`check(data)`: silent on rows like those of training, and not on others."""

import functools
import io
import json

import numpy as np
import polars as pl
import pytest
from alarms import FITS, TARGETS, customers, fitted
from tables import ROOT

import frametree as ft
from frametree.cli import main
from frametree.explain.watch import new_rows

X, SOME = pl.col("x"), pl.int_range(pl.len()) % 10 == 0


def rows(count, seed=1):
    return customers(np.random.default_rng(seed), count)


@functools.cache
def usual(**options):
    return fitted(rows(3000, 0), "amount", **options)


def kinds(tree, data):
    return set(tree.check(data).select("kind", "column").iter_rows())


def baselines(tree):
    return json.loads(tree.to_arrow().schema.metadata[b"frametree.header"])["baselines"]


@pytest.mark.slow
@pytest.mark.parametrize("fit", FITS)
@pytest.mark.parametrize("trained", [100, 2000])
def test_fresh_rows_give_no_finding_19_times_in_20(trained, fit):
    rng, fresh, alarms = np.random.default_rng(trained), rows(30_000), []
    for target in TARGETS * 2:
        tree = fitted(customers(rng, trained), target, **FITS[fit])
        batches = (fresh.slice(rng.integers(10_000), size) for size in (3, 40, 500, 20_000))
        alarms += [not tree.check(batch).is_empty() for batch in batches]
    assert np.mean(alarms) <= 0.05


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (X + 1, {("shift", None), ("shift", "x")}),
        (X * 3, {("shift", None), ("shift", "x")}),
        (pl.when(~SOME).then(X), {("missing", "x")}),
        (pl.when(~SOME).then("plan").otherwise(pl.lit("new")), {("unseen", "plan")}),
        (pl.lit("2th plan").alias("plan"), {("shift", "plan")}),
    ],
)
def test_a_change_is_found_in_its_own_column_without_the_target(change, expected):
    found = kinds(usual(), rows(1000).with_columns(change).drop("amount"))
    assert expected <= found
    assert {column for _, column in found} <= {None, change.meta.output_name()}


@pytest.mark.parametrize("options", [{}, {"prune": None, "max_leaf_nodes": 8}])
def test_a_worse_score_is_found_and_a_slight_one_is_not(options):
    tree, new = usual(**options), rows(20_000)
    assert kinds(tree, new.with_columns(pl.col("amount") + 1)) == {("score", "amount")}
    assert kinds(tree, new.with_columns(pl.col("amount") + 0.1)) == set()


def test_a_kind_of_target_may_have_no_loss_to_compare():
    arm = pl.int_range(pl.len()) % 2
    tree = fitted(rows(3000, 0).with_columns(arm=arm), "amount", treatment="arm")
    assert kinds(tree, rows(1000).with_columns(pl.col("amount") + 9, arm=arm)) == set()


@pytest.mark.parametrize(
    "options",
    [{"class_weight": "balanced"}, {"weight": "skewed"}, {"costs": {(True, False): 5}}],
    ids=lambda options: next(iter(options)),
)
def test_weights_and_costs_count_as_in_the_fit(options):
    tree, new = fitted(rows(3000, 0), "rare", **options), rows(20_000)
    assert kinds(tree, new) == set()
    assert kinds(tree, new.with_columns(~pl.col("rare"))) == {("score", "rare")}


def test_a_row_with_a_count_stands_for_so_many():
    def counted(table):
        return table.group_by(X.round(), "rare", maintain_order=True).len("n")

    tree, new = ft.fit(counted(rows(20_000, 0)), "rare", count="n"), rows(20_000)
    assert kinds(tree, counted(new)) == kinds(tree, counted(new).drop("rare")) == set()
    assert ("shift", "x") in kinds(tree, counted(new.with_columns(X + 1)).drop("rare"))


@pytest.mark.parametrize("features", [["x", "income"], ["plan"]])
def test_an_equation_with_no_split_has_its_inputs_watched(features):
    options = {"leaf": "linear", "regressors": ["x", "income"], "max_depth": 0}
    tree, new = ft.fit(rows(3000, 0), "skewed", features=features, **options), rows(5000)
    assert kinds(tree, new) == set()
    assert (("shift", "x") in kinds(tree, new.with_columns(X + 1))) == ("x" in features)


@pytest.mark.parametrize(
    "typed",
    [
        X.cast(pl.Float32),
        X / 1000 + 40.7,
        (X * 100).cast(pl.Int32),
        X.cast(pl.Decimal(9, 2)),
        (X * 1e6).cast(pl.Int64).cast(pl.Duration("ms")),
        (X * 1e12 + 4e13).cast(pl.Int64).cast(pl.Time),
        X.clip(-2, 2).round().cast(pl.Int8).cast(str).cast(pl.Enum(["-2", "-1", "0", "1", "2"])),
        X > 0,
    ],
)
def test_each_type_of_input_is_compared(typed):
    tree = ft.fit(rows(3000, 0).with_columns(typed), "amount", features=["x"], max_depth=1)
    assert kinds(tree, rows(5000).with_columns(typed)) == set()
    assert ("shift", "x") in kinds(tree, rows(5000).with_columns(X + 1).with_columns(typed))


def test_rows_that_the_fit_dropped_are_no_news():
    def hidden(table):
        return table.with_columns(pl.when(X < 0.5).then("amount"))

    assert kinds(fitted(hidden(rows(3000, 0)), "amount"), hidden(rows(5000))) == set()


def test_batches_files_and_a_saved_tree_agree(tmp_path, monkeypatch):
    new = rows(1000).with_columns(X + 1)
    expected = usual().check(new)
    usual().save(saved := io.BytesIO())
    new.write_csv(tmp_path / "new.csv")
    monkeypatch.setattr(new_rows, "ROWS_AT_ONCE", 70)
    for data in (new.lazy(), new.to_pandas(), tmp_path / "new.csv"):
        found = ft.load(saved.getvalue()).check(data)
        assert found.drop("value").equals(expected.drop("value"))
        assert found["value"].to_list() == pytest.approx(expected["value"].to_list())
    with pytest.raises(ft.FrametreeError, match="no rows"):
        usual().check(new.clear())


def test_the_summary_is_the_same_in_any_blocks_and_after_a_refit():
    table, expected = rows(3000, 0), baselines(usual(max_depth=3))
    assert baselines(usual(max_depth=3).refit(table)) == expected
    # A block holds a fixed number of cells, so these columns leave it a third of the rows.
    idle = {f"idle {index}": SOME for index in range(500)}
    wide = table.select("x", "income", "plan", "town", "amount", **idle)
    assert baselines(ft.fit(wide, "amount", max_depth=3)) == expected


def test_the_summary_is_of_inputs_and_holds_no_value_of_theirs():
    table, found = rows(3000, 0), baselines(usual())
    assert set(found) == set(usual().inputs) > set(baselines(usual().prune(leaves=2))) == {"x"}
    marks, present, *_ = found["income"]
    known = table.drop_nulls("amount")["income"]
    assert len(marks) == 9
    for cut, below in marks:
        assert cut % 500 == 0
        assert 0.05 * present < (known <= cut).sum() == below < 0.95 * present


def test_a_model_with_no_summary_is_still_checked():
    table = usual().to_arrow()
    header = json.loads(table.schema.metadata[b"frametree.header"])
    del header["baselines"]
    metadata = table.schema.metadata | {b"frametree.header": json.dumps(header)}
    tree = ft.Tree.from_arrow(table.replace_schema_metadata(metadata))
    assert kinds(tree, rows(5000)) == set()
    changed = rows(5000).with_columns(pl.when(~SOME).then(X + 1)).drop("amount")
    assert kinds(tree, changed) == {("shift", None), ("missing", "x")}


def test_the_command_exits_with_3_on_a_finding(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    usual().save("model.parquet")
    rows(1000).write_parquet("same.parquet")
    rows(1000).with_columns(pl.when(~SOME).then(X)).drop("amount").write_parquet("gaps.parquet")
    assert main(["check", "model.parquet"]) == main(["check", "model.parquet", "same.parquet"]) == 0
    assert capsys.readouterr().out == ""
    assert main(["check", "model.parquet", "gaps.parquet"]) == 3
    assert "missing: x is missing in 1" in capsys.readouterr().out
    assert main(["check", "model.parquet", "gaps.parquet", "--format", "json"]) == 3
    assert json.loads(capsys.readouterr().out) == usual().check("gaps.parquet").to_dicts()
    assert main(["check", "model.parquet", str(ROOT / "examples/customers.csv")]) == 1


def test_a_streamed_fit_has_the_same_summary():
    assert baselines(usual(max_depth=3, memory_limit="60kB")) == baselines(usual(max_depth=3))


def towns(seed, rows, n_towns=50, skew=0.0):
    rng = np.random.default_rng(seed)
    chances = np.arange(1, n_towns + 1) ** -skew
    town = rng.choice(n_towns, rows, p=chances / chances.sum())
    fee = rng.lognormal(4, 0.8, rows).round(2)
    y = 3.0 * (town % 5 == 0) + 2 * (fee > 60) + rng.normal(size=rows)
    return pl.DataFrame({"town": [f"town {number}" for number in town], "fee": fee, "y": y})


def with_some(frame, share, **values):
    is_changed = pl.int_range(pl.len()) < share * frame.height
    changed = {
        name: pl.when(is_changed).then(pl.lit(v)).otherwise(name) for name, v in values.items()
    }
    return frame.with_columns(**changed).drop("y")


@pytest.mark.parametrize("share", [0.03, 0.15, 0.3])
@pytest.mark.parametrize(("n_towns", "skew"), [(50, 0.0), (3000, 1.0)])
def test_a_new_level_among_many_is_named_and_no_other_is_blamed(n_towns, skew, share):
    tree = ft.fit(towns(0, 5000, n_towns, skew), "y")
    tree = ft.Tree.from_arrow(tree.to_arrow())
    new = with_some(towns(1, 2000, n_towns, skew), share, town="Newtown")
    (finding,) = tree.check(new).filter(column="town").to_dicts()
    assert (finding["kind"], finding["value"]) == ("unseen", share)
    assert finding["message"].endswith("of the rows: 'Newtown'.")


def test_a_known_level_that_the_model_does_not_list_is_a_shift_by_its_name():
    tree = ft.fit(towns(0, 5000), "y")
    assert b"town 7" not in tree.to_arrow().schema.serialize().to_pybytes()
    new = with_some(towns(1, 2000), 0.3, town="town 7")
    (finding,) = tree.check(new).filter(column="town").to_dicts()
    assert finding["kind"] == "shift"
    assert "It is 'town 7' in 3" in finding["message"]


@pytest.mark.parametrize("value", [-999.0, 99_999.0, np.inf])
@pytest.mark.parametrize("leaf", ["constant", "scorecard"])
def test_values_far_beyond_the_range_of_training(value, leaf):
    tree = ft.fit(towns(0, 3000), "y", leaf=leaf)
    (finding,) = tree.check(with_some(towns(1, 500), 0.04, fee=value)).to_dicts()
    assert (finding["kind"], finding["column"], finding["value"]) == ("range", "fee", 0.04)
    assert finding["message"].endswith(f"such as {value:,.0f}.".replace(",", ""))


def test_minus_one_is_far_from_a_count_and_one_more_than_the_greatest_is_not():
    calls = np.random.default_rng(0).poisson(0.6, 3000)
    rows = pl.DataFrame({"calls": calls, "y": calls * 1.0})
    tree = ft.fit(rows, "y")
    assert tree.check(with_some(rows, 0.02, calls=-1))["kind"].to_list() == ["range"]
    assert tree.check(with_some(rows, 0.02, calls=calls.max() + 1)).is_empty()


@pytest.mark.slow
@pytest.mark.parametrize(("n_towns", "skew"), [(50, 0.0), (400, 0.0), (3000, 1.0)])
def test_many_levels_and_long_tails_seldom_raise_an_alarm(n_towns, skew):
    alarms = 0
    for seed in range(20):
        tree = ft.fit(towns(seed, 1500, n_towns, skew), "y")
        for rows in (300, 20_000):
            alarms += not tree.check(towns(100 + seed, rows, n_towns, skew).drop("y")).is_empty()
    assert alarms < 2


def test_the_next_year_is_not_far():
    years = pl.DataFrame({"year": [2021, 2022, 2023] * 200, "y": [0.0, 1.0, 2.0] * 200})
    tree = ft.fit(years, "y", prune=None)
    assert "range" not in tree.check(years.with_columns(pl.col("year") + 1))["kind"]
