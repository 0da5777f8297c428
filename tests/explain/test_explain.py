"""Rules, importances, SHAP values, the drift report and the pictures."""

import io
import itertools
import math
import re
from xml.etree import ElementTree

import matplotlib
import numpy as np
import polars as pl
import pytest
from sklearn.tree import DecisionTreeRegressor
from tables import friedman, messy, penguins, textbook

import frametree as ft

matplotlib.use("agg")
MARKUP = '<script>alert("x")</script> & $\\frac{a$ \x1b[2J'


def test_rules_merge_each_column():
    frame = pl.DataFrame({"x": [1, 2, 3, 4, 5, 6], "y": [0.0, 5, 5, 20, 20, 20]})
    assert textbook(frame).rules().rows() == [
        (2, "x <= 1.5", 1, 0.0),
        (3, "(x > 1.5 and x <= 3.5 or x is null)", 2, 5.0),
        (4, "x > 3.5", 3, 20.0),
    ]
    levels = pl.DataFrame({"my c": ["a", "b", "b", "it's", "it's"], "y": [0.0, 5, 5, 20, 20]})
    assert levels.cart.explain(textbook(levels)).unique(maintain_order=True).to_list() == [
        "\"my c\" = 'a'",
        "(\"my c\" not in ('it''s', 'a') or \"my c\" is null)",
        "\"my c\" = 'it''s'",
    ]


def test_importance_by_gain_equals_scikit_learn():
    frame = friedman(500).cast(pl.Float32)
    peer = DecisionTreeRegressor(max_depth=4, min_samples_leaf=10).fit(frame.drop("y"), frame["y"])
    found = textbook(frame, max_depth=4, min_samples_leaf=10).importance()
    assert found["importance"].is_sorted(descending=True)
    np.testing.assert_allclose(found.sort("feature")["importance"], peer.feature_importances_)


def test_importance_by_permutation():
    frame = friedman(4000, 5).with_columns(y=3 * pl.col("x0") + pl.col("x1"))
    # Shuffling a term adds twice its variance to the squared error.
    found = dict(textbook(frame, leaf="linear").importance(frame, metric="r2").iter_rows())
    assert found == pytest.approx({"x0": 1.8, "x1": 0.2, "x2": 0, "x3": 0, "x4": 0}, abs=0.06)


def expected_value(nodes, values, follows, known, node=0):
    left, right = nodes[node]["left"], nodes[node]["right"]
    if left is None:
        return values[node]
    below = [expected_value(nodes, values, follows, known, child) for child in (left, right)]
    if nodes[node]["feature"] in known:
        return np.where(follows[node], *below)
    return (nodes[left]["weight"] * below[0] + nodes[right]["weight"] * below[1]) / nodes[node][
        "weight"
    ]


@pytest.mark.parametrize(("target", "label"), [("number", None), (3, None), (3, "class 0")])
@pytest.mark.parametrize("seed", range(3))
def test_shap_equals_subset_enumeration(target, label, seed):
    frame = messy(seed, 80, target, weighted=True).select(
        "smooth", "tied", "nan", "level", "w", "y"
    )
    tree, rows = textbook(frame, weight="w", max_depth=6), messy(seed + 5, 25).fill_nan(None)
    nodes, follows = tree.nodes.to_dicts(), {}
    for node in tree.nodes.drop_nulls("left").to_dicts():
        x = rows[node["feature"]]
        matches = x <= node["threshold"] if node["levels"] is None else x.is_in(node["levels"])
        follows[node["node"]] = (
            (matches == node["match_left"]).fill_null(node["missing_left"]).to_numpy()
        )
    values = [n["probabilities"][0 if label else -1] if tree.classes else n["value"] for n in nodes]
    found, count = tree.shap(rows, label), len(tree.features)
    for name in tree.features:
        expected = np.zeros(25)
        for size in range(count):
            for known in itertools.combinations(set(tree.features) - {name}, size):
                step = expected_value(nodes, values, follows, {*known, name})
                step = step - expected_value(nodes, values, follows, known)
                expected += step / (count * math.comb(count - 1, size))
        np.testing.assert_allclose(found[name], expected, atol=1e-10)
    np.testing.assert_allclose(
        found.sum_horizontal(), np.array(values)[tree.apply(rows)], atol=1e-10
    )


def test_shap_of_deep_trees_and_other_frames():
    frame = friedman(1500, 30)
    tree = textbook(frame, shrinkage=3)
    found = tree.shap(frame[:50])
    assert found.columns == [*tree.features, "baseline"]
    np.testing.assert_allclose(found.sum_horizontal(), tree.predict(frame[:50]))
    assert tree.shap(frame[:50].lazy()).collect().equals(found)
    assert tree.shap(frame.to_pandas()[10:20]).index.to_list() == list(range(10, 20))
    assert tree.prune(leaves=1).shap(frame[:1])["baseline"][0] == pytest.approx(frame["y"].mean())
    with pytest.raises(ft.FrametreeError, match="needs constant leaves"):
        textbook(frame[:50], leaf="linear").shap(frame)


def test_drift():
    train = pl.DataFrame({"c": [*"aabbb"], "x": [1, 1, 1, 2, 2], "y": [20.0, 22, 0, 4, 4]})
    new = pl.DataFrame(
        {"c": ["a", "new", "b", None], "x": [None, 1, None, 2], "y": [24.0, 1, None, 4]}
    )
    report = textbook(train).drift(new)
    assert report["feature"].to_list() == ["c", None, "x", None, None]
    assert report["rows"].to_list() == [4, 1, 3, 1, 2]
    assert report["share"].to_list() == [1, 0.25, 0.75, 0.25, 0.5]
    assert report["train_error"].to_list() == pytest.approx([0.4, 1, 0, 0, 0])
    assert report["error"].to_list() == pytest.approx([10 / 3, 9, 0.5, 1, 0])
    assert report["unseen_levels"].to_list() == [1, 0, 0, 0, 0]
    assert report["newly_missing"].to_list() == [1, 0, 1, 0, 0]
    assert textbook(train).drift(new.drop("y"))["error"].null_count() == 5
    tree = ft.fit(penguins(), "species")
    assert tree.drift(penguins())["error"][0] == pytest.approx(tree.score(penguins(), "brier"))


@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("count", {"criterion": "poisson"}),
        ("number", {"criterion": "absolute_error"}),
        ("number", {}),
        (3, {"class_weight": "balanced"}),
        (3, {"costs": {("class 0", "class 1"): 5}}),
    ],
)
def test_drift_weighs_new_rows_as_it_does_the_training_rows(target, options):
    frame = messy(0, 300, target, weighted=True)
    tree = textbook(frame, weight="w", max_depth=3, **options)
    report = tree.drift(frame)
    np.testing.assert_allclose(report["error"], report["train_error"], atol=1e-12)
    assert tree.drift(frame.drop("w"))["train_error"].count() == 0
    assert "weighted training" in tree.to_html()


def test_the_pictures_accuracy_is_the_score_under_class_weights():
    tree = textbook(penguins(), "species", max_depth=1, class_weight="balanced")
    assert f"training accuracy {tree.score(penguins()):.1%}" in tree.to_html()
    assert "Chinstrap (68)" in tree.describe()


def svg_texts(tree):
    html = tree._repr_html_()
    assert not re.search(r"<script|https?:|<link|\x1b", html)
    svgs = map(ElementTree.fromstring, re.findall("<svg.*?</svg>", html, re.DOTALL))
    return [text.text for svg in svgs for text in svg.iter("text")]


def test_the_picture_words_its_conditions():
    texts = svg_texts(
        textbook(penguins(), "species", max_depth=2, features=["flipper_length_mm", "island"])
    )
    assert {"≤ 206 or missing", "> 206", "is Dream", "is not Dream", "Gentoo"} <= set(texts)
    line = pl.DataFrame({"x": np.arange(20.0), "y": 3 - 2 * np.arange(20.0)})
    assert "3 - 2 × x" in svg_texts(textbook(line, leaf="linear"))


def test_a_large_tree_shows_its_top():
    tree = textbook(friedman(5000))
    assert len(tree.to_html()) < 60_000
    assert "The top is shown: 24 of 5,000 leaves" in tree.to_html()
    assert str(tree).count("\n") == 202
    assert tree.to_text().count("─ [") == tree.nodes.height - 1


@pytest.fixture
def pyplot():
    from matplotlib import pyplot

    yield pyplot
    pyplot.close("all")


@pytest.mark.parametrize("options", [{}, {"leaf": "linear"}, {"task": "classification"}])
def test_markup_stays_text(options, pyplot):
    y = ["$\\b$", "<b>"] * 20 if options.get("task") else np.arange(40.0) + [0, 99] * 20
    frame = pl.DataFrame({MARKUP: ["<i>$^$", "]]>"] * 20, "$_$ <u>": range(40), f"{MARKUP}y": y})
    tree = textbook(frame, f"{MARKUP}y", max_depth=1, **options)
    assert "is <i>$^$" in svg_texts(tree)
    assert "\x1b" not in f"{tree}{tree.describe()}{tree!r}"
    for kind in ("tree", "pruning", "importance", "fit"):
        tree.plot(kind, frame).figure.savefig(io.BytesIO(), dpi=20)


def test_plots_show_the_trees_numbers(pyplot):
    frame = friedman(300, 5)
    tree = ft.fit(frame, "y", features="x3")
    x, y = tree.plot("fit", frame).lines[0].get_data()
    np.testing.assert_allclose(y, tree.predict(pl.DataFrame({"x3": x})))
    curve, *_, chosen = tree.plot("pruning").lines
    np.testing.assert_allclose(curve.get_ydata(), tree.pruning_path["cv_error"])
    assert chosen.get_xdata()[0] == tree.n_leaves
    tree, own = ft.fit(frame, "y"), pyplot.subplots()[1]
    assert tree.plot("importance", ax=own) is own
    assert [bar.get_width() for bar in own.patches] == tree.importance()[
        "importance"
    ].reverse().to_list()


def test_the_fit_plot_averages_out_other_columns(pyplot):
    frame = pl.DataFrame({"a": [0, 0, 1, 1] * 5, "b": [0, 1, 1, 1] * 5, "y": [0.0, 4, 20, 20] * 5})
    assert set(textbook(frame).plot("fit", frame, "a").lines[0].get_ydata()) == {2, 20}
    plane = friedman(200, 5).with_columns(y=pl.col("x0") + 2 * pl.col("x1"))
    x, y = textbook(plane, leaf="linear").plot("fit", plane, "x0").lines[0].get_data()
    np.testing.assert_allclose(y, x + 2 * plane["x1"].mean())


@pytest.mark.parametrize("target", ["species", "body_mass_g"])
@pytest.mark.parametrize(
    "columns", ["island", "date_egg", ["bill_depth_mm", "sex"], ["date_egg", "bill_depth_mm"]]
)
def test_fit_plots_of_each_kind_of_column(target, columns, pyplot):
    ax = ft.fit(penguins(), target).plot("fit", penguins().to_pandas(), columns)
    ax.figure.savefig(io.BytesIO(), dpi=20)
    assert ax.get_xlabel() == (columns if isinstance(columns, str) else columns[0])


@pytest.mark.parametrize(
    "options", [{}, {"missing": "surrogate"}, {"leaf": "linear", "max_depth": 2}, {"max_depth": 0}]
)
def test_one_row_is_explained_as_it_is_in_a_frame(options):
    frame = messy(0, 100)
    tree = textbook(frame, **options)
    assert [tree.explain(row) for row in frame.to_dicts()] == tree.explain(frame).to_list()


@pytest.mark.parametrize("leaf", ["linear", "scorecard"])
def test_a_picture_shortens_a_terms_name_and_never_its_coefficient(leaf):
    name = "Household income before tax in the year of the application, as declared"
    rng = np.random.default_rng(0)
    x, side = rng.uniform(0, 10, 2000), rng.integers(0, 2, 2000)
    y = np.where(side, 7.25 * x, -3.5 * x) + 0.01 * rng.normal(size=2000)
    tree = ft.fit(pl.DataFrame({name: x, "side": side, "y": y}), "y", leaf=leaf, max_depth=1)
    terms = [text for text in svg_texts(tree) if "Household" in text]
    assert len(terms) >= 2
    for term in terms:
        assert "…" in term
        assert re.search(r'[+-] (7.25|3.5) × "Household|[+-][\d.]+ per unit from \S+ to \S+$', term)


def test_an_effect_trees_picture_names_its_arms_and_is_palest_where_there_is_no_effect():
    rng = np.random.default_rng(0)
    size, arm = rng.integers(0, 3, 6000), rng.choice(["letter", "call"], 6000)
    y = (arm == "call") * size + rng.normal(size=6000)
    frame = pl.DataFrame({"size": size, "arm": arm, "y": y})
    tree = ft.fit(frame, "y", treatment="arm", control="letter")
    assert {"letter", "call"} <= set(svg_texts(tree))
    colours = re.findall(r"solid #(..)(..)(..)[^→/]*</b><br>→", tree.to_html())
    saturation = [np.ptp([int(part, 16) for part in colour]) for colour in colours]
    assert len(saturation) == 3
    assert saturation[0] < 20 < saturation[1] < saturation[2]
