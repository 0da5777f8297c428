"""The search by histograms gives the tree that sorted columns give."""

import numpy as np
import polars as pl
import pytest
from growers import by_histograms, by_sorting, searching
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import kl_div
from tables import TEXTBOOK, as_levels, friedman, messy

import frametree as ft
from frametree.encode import codes
from frametree.encode.roles import assign_roles
from frametree.features.keys import MISSING, float_keys
from frametree.options import Options
from frametree.runtime.progress import Progress
from frametree.runtime.workers import Workers
from frametree.search import strategy
from frametree.search.trainers import open_trainer
from frametree.sources.in_memory import from_polars


@given(
    seed=st.integers(0, 1000),
    case=st.sampled_from(
        [("squared_error", "number"), ("poisson", "count"), ("gini", 2), ("entropy", 4)]
    ),
    weighted=st.booleans(),
    guard=st.booleans(),
    min_leaf=st.sampled_from([1, 3, 25]),
    fewest_rows=st.sampled_from([2, 40]),
    most_values=st.sampled_from([1, 10, 4096]),
)
def test_any_criterion_and_column(seed, case, weighted, guard, min_leaf, fewest_rows, most_values):
    frame = messy(seed, 1000, case[1], weighted)
    options = {"criterion": case[0], "weight": "w" if weighted else None, "prune": None}
    options |= {"min_samples_leaf": min_leaf, "category_guard": guard}
    tree = by_histograms(fewest_rows, frame, most_values, **options)
    assert tree == by_sorting(frame, **options)


@pytest.mark.parametrize("target", ["number", "classes"])
@pytest.mark.parametrize(("rows", "coarse"), [(260_000, ["x4"]), (10_000, ["x0", "x1", "x4"])])
def test_where_histograms_choose_themselves(rows, coarse, target):
    frame = friedman(rows, 5).with_columns(pl.col(coarse).round(2))
    frame = frame.with_columns(y=pl.col("y") > 14) if target == "classes" else frame
    tree = by_histograms(None, frame, max_depth=11, prune=None)
    assert tree == by_sorting(frame, max_depth=11, prune=None)


@pytest.mark.parametrize("weights", [False, True])
def test_quanta_too_coarse_for_a_descendant_are_not_inherited(weights):
    frame = friedman(3000, 5)
    scale = pl.lit(1e-6).pow((pl.col("x0") * 5).floor())
    frame = frame.with_columns(w=scale) if weights else frame.with_columns(pl.col("y") * scale)
    options = {"weight": "w" if weights else None, "min_samples_leaf": 20, "prune": None}
    tree = by_histograms(2, frame, **options)
    assert tree.nodes["rows"].equals(by_sorting(frame, **options).nodes["rows"])


@pytest.mark.parametrize("most_values", [1, 4096])
@pytest.mark.parametrize("criterion", ["squared_error", "poisson", "gini"])
@pytest.mark.parametrize("has_missing", [False, True])
def test_chains(criterion, most_values, has_missing):
    rng = np.random.default_rng(0)
    x = rng.permutation(4000)
    y = x // 8 % 2 == 0 if criterion == "gini" else x // 8 % 2 * 9 + rng.random(4000)
    frame = pl.DataFrame({"x": x // 2, "same": 0, "y": y, "w": 1 + x % 2})
    if has_missing:
        frame = frame.with_columns(pl.when(pl.col("x") % 8 > 0).then("x"))
    options = {"criterion": criterion, "weight": "w" if has_missing else None, "prune": None}
    tree = by_histograms(20, frame, most_values, **options)
    assert tree.depth > 150
    assert tree == by_sorting(frame, **options)


def test_a_poisson_chain_keeps_each_nodes_deviance():
    hours = np.arange(8760)
    y = np.random.default_rng(0).poisson(np.exp(2 + np.sin(hours * np.pi / 12)))
    options = {"criterion": "poisson", "prune": None, "min_samples_leaf": 7}
    tree = by_histograms(None, {"t": hours, "y": y}, **options)
    assert tree.depth > 300
    for node in tree.nodes.filter(pl.col("rows") > 1000).gather_every(40).iter_rows(named=True):
        counts = pl.DataFrame({"t": hours, "y": y}).filter(tree.where(node["node"]))["y"].to_numpy()
        assert node["error"] == pytest.approx(2 * kl_div(counts, counts.mean()).sum(), rel=1e-10)


def test_only_a_fit_that_sorts_says_so(capsys):
    """`by_histograms` relies on this."""
    by_sorting(friedman(300, 5), progress=True)
    assert "Sorting" in capsys.readouterr().err
    by_histograms(20, friedman(300, 5))


@pytest.mark.parametrize("prune", ["cv", None])
@pytest.mark.parametrize("coded_from", [1000, 10**9])
def test_a_trainer_grows_the_same_tree_twice(coded_from, prune, monkeypatch):
    monkeypatch.setattr(strategy, "ALWAYS_CODED_FROM", coded_from)
    frame = friedman(8000, 5)
    expected = ft.fit(frame, "y", min_samples_leaf=5, prune=None).nodes["rows"].to_list()
    options = Options("y", prune=prune)
    source, roles = assign_roles(from_polars(frame), options)
    with open_trainer(source, roles, options, Progress()) as trainer:
        for _ in range(2):
            assert trainer.grow(min_leaf=5).node_rows.tolist() == expected


def test_folds_after_the_main_tree_do_not_wait_for_their_own_pool():
    """The first leaf size leaves no room for the named split, so the folds must run again."""
    frame = friedman(60_000, 5, noise=100).with_columns(rare=pl.int_range(60_000) < 3)
    options = {"max_depth": 3, "first_split": "rare"}
    tree = by_sorting(frame, threads=2, **options)
    assert tree.nodes["feature"][0] == "rare"
    assert tree == by_sorting(frame, threads=1, **options)


def test_a_chain_uses_histograms_unasked():
    hours = np.arange(8760)
    tree = by_histograms(None, {"t": hours, "y": np.sin(hours * np.pi / 12)}, prune=None)
    assert tree.depth > 200


def codes_of_column(keys):
    ranked = codes.rank_columns(keys[None], [None], Workers(1))
    return codes.with_rows(codes.codes_of(keys[None], ranked, Workers(1)), Workers(1))


@given(
    values=st.lists(st.floats(), min_size=1, max_size=600),
    most_values=st.sampled_from([1, 4096]),
    as_bits=st.booleans(),
)
def test_codes_keep_the_order_and_decode_to_the_keys(values, most_values, as_bits):
    keys = np.array(values).view(np.int64).clip(-MISSING) if as_bits else float_keys(values)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(codes, "MOST_VALUES", most_values)
        coded = codes_of_column(keys)
    decoded = np.empty_like(keys[None])
    codes.decode(coded, keys[None], 0, np.arange(len(keys)), decoded)
    assert decoded[0].tolist() == keys.tolist()
    assert (np.diff(coded.by_row[keys.argsort(), 0].astype(int)) >= 0).all()
    bins = coded.by_row[:, 0] >> coded.shifts[0]
    assert ((bins == len(coded.values) - 1) == (keys == MISSING)).all()
    assert (coded.is_wide[bins] | (coded.values[bins] == keys) | (keys == MISSING)).all()


@pytest.mark.parametrize("case", ["an id", "many classes", "copies"])
@pytest.mark.parametrize("is_compiled", [False, True])
def test_rows_that_were_coded_are_decoded_where_they_must_be(case, is_compiled, monkeypatch):
    monkeypatch.setattr(strategy, "ALWAYS_CODED_FROM", 1000)
    monkeypatch.setattr(strategy, "is_worth_compiling", lambda *_: is_compiled)
    frame = friedman(90_000, 5).with_columns(pl.col("x4").round(1))
    frame = {
        "an id": frame.with_columns(id=as_levels(range(90_000))),
        "many classes": frame.with_columns(pl.col("y").cast(int).cast(str) + " class?"),
        "copies": pl.concat([frame[:45_000]] * 2),
    }[case]
    assert ft.fit(frame, "y", max_depth=3) == by_sorting(frame, max_depth=3)


@pytest.mark.parametrize("levels", [65_535, 65_536, 70_000])
def test_a_node_with_few_of_very_many_levels(levels):
    common = levels - 1 - np.arange(12_000) % 6 * 1000
    level = np.append(np.arange(levels), common)
    is_common = np.arange(len(level)) >= levels
    frame = pl.DataFrame({"part": is_common, "level": level, "y": is_common * (9 + level % 3)})
    frame = frame.with_columns(
        pl.col("level").cast(str).str.pad_start(6, "-").str.replace("-", "n"),
        pl.col("y").cast(float),
    )
    stump = by_sorting(frame, max_depth=1, first_split="part", **TEXTBOOK)
    node = stump.apply(frame)[-1]
    with searching(20):
        tree = stump.split(frame, node, "level")
    with searching(0):
        assert tree == stump.split(frame, node, "level")


def test_a_chain_on_a_large_offset():
    x = np.arange(1500)
    frame = pl.DataFrame({"x": x, "y": 1e11 + x // 3 % 2 * 3 + (x > 1400) * 0.37})
    tree = by_histograms(40, frame, **TEXTBOOK)
    expected = by_sorting(frame, **TEXTBOOK)
    assert tree == expected
    np.testing.assert_allclose(tree.nodes["error"], expected.nodes["error"], rtol=1e-10)


@pytest.mark.parametrize("criterion", ["squared_error", "gini"])
@pytest.mark.parametrize("light", [1e-6, 1e-8, 1e-17])
def test_a_chain_that_ends_in_light_rows(criterion, light):
    x = np.arange(1200)
    frame = pl.DataFrame({"x": x, "y": x % 2, "w": np.where(x < 300, 1.1, light)})
    frame = frame if criterion == "gini" else frame.with_columns(pl.col("y") + 0.5)
    options = {"criterion": criterion, "weight": "w", **TEXTBOOK}
    tree = by_histograms(20, frame, **options)
    expected = by_sorting(frame, **options)
    assert tree == expected
    np.testing.assert_allclose(tree.nodes["error"], expected.nodes["error"], rtol=1e-10)


@pytest.mark.parametrize("light", [2e-7, 1e-9, 1e-17])
@pytest.mark.parametrize(("criterion", "target"), [("squared_error", "number"), ("gini", 2)])
@pytest.mark.parametrize("coded_from", [1, 10**9])
def test_weights_far_apart(criterion, target, light, coded_from, monkeypatch):
    monkeypatch.setattr(strategy, "ALWAYS_CODED_FROM", coded_from)
    monkeypatch.setattr(strategy, "min_histogram_rows", lambda *_: 300)
    for seed in range(3):
        weights = np.random.default_rng(seed).choice([1, light], 5000, p=[0.002, 0.998])
        frame = messy(seed, 5000, target).with_columns(w=weights)
        options = {"criterion": criterion, "weight": "w", **TEXTBOOK}
        assert ft.fit(frame, "y", **options) == by_sorting(frame, **options)


@pytest.mark.parametrize(("rows", "cycle"), [(20_000, 2), (20_000, 4), (8191 * 24 + 1, 24)])
def test_rows_that_come_in_a_cycle_are_spread_over_the_bins(rows, cycle):
    keys = float_keys(np.arange(rows) % cycle + np.random.default_rng(0).random(rows))
    coded = codes_of_column(keys)
    assert np.bincount(coded.by_row[:, 0] >> 8).max() < rows / 50
