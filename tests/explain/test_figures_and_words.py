"""Each figure and phrase beside a tree is the right one, and is about the class that is meant."""

import ast
import io
import re
import runpy
import sys

import matplotlib
import numpy as np
import polars as pl
import pytest
from engines import run_sql
from scipy import stats
from tables import ROOT

import frametree as ft
from frametree.cli import main
from frametree.model.leaves.pessimistic import chi_squared
from frametree.sklearn import CARTClassifier

matplotlib.use("agg")


@pytest.fixture(autouse=True)
def closed_figures():
    yield
    from matplotlib import pyplot

    pyplot.close("all")


def rates(events, event="bad", other="good", rows=100):
    """So many events among the rows of each x."""
    y = [event if row < count else other for count in events for row in range(rows)]
    return pl.DataFrame({"x": np.repeat(np.arange(len(events)), rows), "y": y})


def noisy(rows=600):
    a, b, noise = np.random.default_rng(0).normal(size=(3, rows))
    return pl.DataFrame({"a": a, "b": b, "y": 3 * (a > 0) + b + noise})


@pytest.mark.parametrize(
    ("event", "other", "label"),
    [
        ("Yes", "no", None),
        ("ja", "nein", None),
        (True, False, None),
        (1, -1, None),
        ("bad", "good", " BAD"),
        (False, True, "false"),
        (0, 1, "0.0"),
    ],
)
def test_every_output_means_the_focus_class(event, other, label):
    table = rates([60, 70, 90], event, other)
    options = {"label": label, "monotone": {"x": 1}, "prune": None, "task": "classification"}
    fitted = ft.fit(table, "y", **options)
    fitted.save(saved := io.BytesIO())
    expected = pytest.approx(np.repeat([0.6, 0.7, 0.9], 100).tolist())
    again = ft.fit(table, **fitted.options)
    for tree in (ft.load(saved.getvalue()), fitted.refit(table), fitted.grow(table, 0), again):
        assert tree.segments()["class"].to_list() == [event] * 3
        assert tree.shap(table).sum_horizontal().to_list() == expected
        assert run_sql(tree, table, "duckdb", "proba") == expected


def test_a_class_that_is_only_the_rarer_must_be_named():
    table = rates([10, 40])
    tree = ft.fit(table, "y")
    assert "Focus class: bad, the rarer; label='good' reverses it" in tree.describe()
    assert tree.options["label"] is None
    for call in (
        lambda: tree.shap(table),
        lambda: tree.to_sql(output="proba"),
        lambda: ft.fit(table, "y", monotone={"x": 1}),
    ):
        with pytest.raises(ft.FrametreeError, match="needs label=, one of 'bad', 'good'"):
            call()
    with pytest.raises(ft.FrametreeError, match="no class 'fair'"):
        ft.fit(table, "y", label="fair")
    with pytest.raises(ft.FrametreeError, match="label= is for classification"):
        ft.fit(noisy(), "y", label=1)


def test_the_estimator_and_the_command_take_a_label(tmp_path):
    table = rates([10, 40], 1, 0)
    assert CARTClassifier(label=0).fit(table[["x"]], table["y"]).tree_.options["label"] == 0
    table.write_csv(rows := str(tmp_path / "rows.csv"))
    main(["fit", rows, "--target", "y", "--label", "0", "-o", out := str(tmp_path / "t.parquet")])
    assert ft.load(out).segments()["observed"].to_list() == [0.9, 0.6]


def test_one_of_many_classes_can_be_the_focus():
    table = pl.DataFrame({"x": [1] * 4 + [2] * 4, "y": [*"aaabbbcc"]})
    tree = ft.fit(table, "y", label="b", prune=None)
    assert tree.segments()["observed"].to_list() == [0.5, 0.25]
    assert "37.5% b" in str(tree)


def test_an_earlier_format_explains_its_last_class():
    tree = ft.load(ROOT / "tests/saved/v2/two_classes.parquet")
    row = pl.DataFrame({name: [None] for name in tree.inputs})
    assert tree.shap(row).equals(tree.shap(row, tree.classes[-1]))


@pytest.mark.parametrize("target", [pl.col("y"), pl.col("y") > 1.5])
def test_a_forced_split_is_scored_against_the_root(target):
    table = noisy(3000).with_columns(target)
    free, forced = (ft.fit(table, "y", max_depth=2, first_split=name) for name in (None, "a"))
    figures = [re.findall(r"0\.\d+", str(tree).splitlines()[-1]) for tree in (free, forced)]
    assert figures[0]
    assert [*map(float, figures[1])] == pytest.approx([*map(float, figures[0])], abs=0.0011)


def test_drift_moves_when_rates_are_reversed():
    tree = ft.fit(rates([2, 30]), "y", prune=None)
    root = tree.drift(rates([30, 2])).row(0, named=True)
    assert root["train_error"] == pytest.approx(0.02 * 0.98 + 0.3 * 0.7)
    assert root["error"] == pytest.approx(root["train_error"] + 2 * 0.28**2)


def test_a_label_against_its_rate_shows_the_figure_that_decides():
    tree = ft.fit(rates([10, 56]), "y", prune=None, shrinkage=200)
    assert "→ good (predicted 44.5% bad)" in tree.to_text()
    assert "predicted 44.5% bad" in tree.to_html()


def test_the_information_value_is_never_negative():
    found = ft.fit(rates([2, 0])[:120], "y", prune=None).segments()
    assert found["iv"][1] == pytest.approx((20 / 118 - 0.25) * np.log(20 / 118 / 0.25))


def test_rates_are_scored_by_the_deviance_explained():
    rng = np.random.default_rng(0)
    x, years = rng.integers(0, 3, 300), rng.uniform(0.1, 5, 300)
    table = pl.DataFrame({"x": x, "years": years, "y": rng.poisson(years * (1 + x))})
    tree = ft.fit(table, "y", exposure="years", prune=None)
    left, whole = (t.score(table, "deviance") for t in (tree, tree.prune(leaves=1)))
    assert tree.score(table) == pytest.approx(1 - left / whole)


@pytest.mark.parametrize(
    ("seen", "new", "words"),
    [
        ([1, 1, 2, 3], [1, 3], ["x is 3", "x ≤ 2"]),
        ([1, 1, 2, 3], [3, 7, 9], ["x > 2", "x ≤ 2"]),
        ([1, 1, 2, 3], [2.2, 2.7], ["x > 2.5", "x ≤ 2.5"]),
        ([1, 1, 2, 3], [3, None], ["x is 3", "x ≤ 2 or missing"]),
        ([*"aaab"], ["z", "b"], ["x is b", "x is not b"]),
    ],
)
def test_segments_are_true_of_new_rows(seen, new, words):
    tree = ft.fit(pl.DataFrame({"x": seen, "y": [0.0, 0.0, 0.0, 9.0]}), "y", prune=None)
    rows = pl.DataFrame({"x": new}).with_columns(y=1.0)
    assert tree.segments(rows)["segment"].to_list() == words


def test_a_model_tree_says_that_it_clamps():
    for extrapolate in (False, True):
        tree = ft.fit(noisy(), "y", leaf="linear", max_depth=1, extrapolate=extrapolate)
        assert ("held within" in str(tree)) != extrapolate


@pytest.mark.parametrize(
    ("values", "cut"), [([0.126, 0.128], "0.127"), ([-1234.57, -1234.56], "-1234.565")]
)
def test_a_float32_cut_is_short(values, cut):
    table = pl.DataFrame({"x": pl.Series(values, dtype=pl.Float32), "y": [0.5, 1.5]})
    assert ft.fit(table, "y", prune=None).rules()["rule"][1] == f"x > {cut}"


def test_a_class_that_is_a_number_is_called_by_its_target():
    tree = ft.fit(rates([10, 40], 1, 0).rename({"y": "late"}), "late")
    assert "25.0% late\n" in tree.to_text()
    assert "75.0% late = 0\n" in tree.to_text(label=0)


def test_ordered_levels_keep_their_order_in_rules():
    order = [*"qwertyui"]
    table = pl.DataFrame({"x": pl.Series(order, dtype=pl.Enum(order)), "y": np.arange(8.0) ** 1.5})
    for rule in ft.fit(table, "y", prune=None).rules()["rule"]:
        named = re.findall("'(.)'", rule)
        assert named == sorted(named, key=order.index)


def test_a_rare_class_is_shaded_by_its_probability():
    table = rates([2, 30]).with_columns(z=pl.int_range(200) % 7)
    tree = ft.fit(table, "y", max_depth=1, prune=None)
    shades = tree.plot("fit", table, ["x", "z"]).collections[0].get_array()
    assert np.unique(shades).tolist() == pytest.approx([0.02, 0.3])
    assert np.unique(tree.plot("fit", table).lines[0].get_ydata()) == pytest.approx([0.02, 0.3])


def test_a_subtree_stands_under_its_rule():
    tree = ft.fit(rates([0, 10, 30, 80, 100]), "y", prune=None)
    assert re.findall(r"\[(\d)\]", tree.to_text(node=1)) == [*"12345"]
    assert tree.to_text(node=3).splitlines()[1].startswith("[3] x is 0: 100 rows")
    for shown in (tree.to_html(node=1), " ".join(t.get_text() for t in tree.plot(node=1).texts)):
        assert "Node 1: x ≤ 2" in shown
        assert "80.0%" not in shown
    with pytest.raises(ft.FrametreeError, match="Drop node="):
        tree.plot("gains", node=1)
    with pytest.raises(ft.FrametreeError, match="no node 99"):
        tree.to_text(node=99)


def test_a_large_tree_says_what_its_top_holds():
    tree = ft.fit(noisy(), "y", prune=None)
    picture = " ".join(text.get_text() for text in tree.plot(max_leaves=9).texts)
    for shown in (tree.to_text(9), tree.to_html(9), picture):
        top = tree.prune(node=ast.literal_eval(re.search(r"prune\(node=(.*?)\)", shown)[1]))
        assert top.n_leaves == 9
        assert f"9 of 600 leaves, with {top.score(noisy()):.0%} of the gain" in shown


def test_messages_name_the_cause_and_the_way_out():
    import dask.dataframe

    table = noisy()
    tree = ft.fit(table, "y", features=["a"], max_depth=1)
    for options in ({"features": ["a", "bb"]}, {"features": pl.col("bb")}, {"first_split": "bb"}):
        with pytest.raises(ft.FrametreeError, match=r"no column 'bb'. Did you mean 'b'"):
            tree.grow(table, 1, **options)
    with pytest.raises(ft.FrametreeError, match=r"dask DataFrame.*compute\(\)"):
        ft.fit(dask.dataframe.from_pandas(table.to_pandas(), 2), "y")
    with pytest.raises(ft.FrametreeError, match=r"not an expression.*with_columns"):
        ft.fit(table, pl.col("y") > 0)


@pytest.mark.parametrize("dialect", ["spark"])
def test_the_longest_equation_runs(dialect):
    values = np.random.default_rng(0).normal(size=(700, 500))
    table = pl.DataFrame(values).with_columns(y=values.sum(axis=1))
    tree = ft.fit(table, "y", leaf="linear", max_depth=0, prune=None)
    assert run_sql(tree, table[:5], dialect) == pytest.approx(tree.predict(table[:5]).to_list())


def test_sql_too_long_for_bigquery_is_refused():
    with pytest.raises(ft.FrametreeError, match=r"bigquery takes a query of 1,000,000.*prune"):
        ft.fit(noisy(9000), "y", prune=None).to_sql("bigquery")


@pytest.mark.parametrize("share", [1e-12, 0.05, 0.25, 0.5])
def test_the_chi_squared_quantile(share):
    freedoms = [1, 2, 3, 10, 1000, 10**7]
    found = [chi_squared(freedom, share) for freedom in freedoms]
    np.testing.assert_allclose(found, stats.chi2.ppf(share, freedoms), rtol=1e-6)


def test_the_quickstart_prints_in_cp1252(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "stdout", stdout := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    runpy.run_path(str(ROOT / "examples/quickstart.py"))
    stdout.seek(0)
    assert "equals the fitted one: True" in stdout.read()


def test_a_picture_marks_its_folded_branches_and_displays_itself():
    tree = ft.fit(noisy(), "y", prune=None)
    page = tree.to_html(3)
    assert sum(map(int, re.findall(r">\+ (\d+) leaves<", page)[:3])) == tree.n_leaves
    assert sum(text.get_text().startswith("+ ") for text in tree.plot(max_leaves=3).texts) == 3
    assert "leaves<" not in tree.prune(leaves=3).to_html().partition("<svg")[2]
    assert isinstance(page, str)
    assert page._repr_html_() == page


def test_drift_counts_the_rows_that_each_stands_for():
    table = pl.DataFrame({"ad": [*"aabb"], "y": [True, False] * 2, "n": [4000, 6000, 20, 980]})
    tree = ft.fit(table, "y", count="n")
    for rows in (table, table.drop("y")):
        assert tree.drift(rows)["rows"].to_list() == [11_000, 10_000, 1000]


def test_the_words_under_a_tree_say_what_its_figures_are():
    x = np.arange(200.0)
    table = pl.DataFrame({"x": np.where(x % 5, x, np.nan), "z": x + 30 * np.sin(x), "y": x > 99})
    assert "class-weighted Brier" in str(ft.fit(table, "y", class_weight={True: 8}))
    assert "by surrogates" in str(ft.fit(table, "y", missing="surrogate", first_split="x"))
    assert "nan" not in str(ft.fit(table, "y").refit(table[:100]))


def test_a_scorecards_baseline_has_the_digits_that_its_target_needs():
    x = np.random.default_rng(0).random(500)
    tree = ft.fit(pl.DataFrame({"x": x, "y": 1013.25 + x}), "y", leaf="scorecard")
    printed = re.search(r"y = ([\d.]+)", str(tree))[1]
    assert float(printed) == pytest.approx(tree.terms()["coefficient"][0], abs=0.01)


@pytest.mark.parametrize("options", [{"shrinkage": 100}, {"leaf": "linear", "extrapolate": True}])
def test_the_printed_r2_is_that_of_the_predictions(options):
    def rows(count, seed):
        x, noise = np.random.default_rng(seed).normal(size=(2, count))
        return pl.DataFrame({"x": x, "y": x + noise})

    tree = ft.fit(table := rows(2000, 0), "y", prune=None, max_depth=3, **options)
    assert f"Training R² {tree.score(table):.3f}" in str(tree)
    tree = ft.fit(table, "y", **options)
    printed = float(re.search(r"Cross-validated R² ([\d.]+) ", str(tree))[1])
    assert printed == pytest.approx(tree.score(rows(20_000, 1)), abs=0.04)


def test_plain_rules_can_be_read_in_only_one_way():
    table = pl.DataFrame({"c": ["started", "not started", "done"] * 9, "y": [0.0, 9.0, 0.0] * 9})
    assert ft.fit(table, "y").segments()["segment"][0] == "c is 'not started'"
    tree = ft.fit(pl.DataFrame({"x": [1, 2] * 9, "y": [0.0, 9.0] * 9}), "y")
    new = pl.DataFrame({"x": [1.2, 2.0], "y": [0.0, 9.0]})
    assert tree.segments(new)["segment"].to_list() == ["x > 1.5", "x ≤ 1.5"]
