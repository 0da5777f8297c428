"""The widget's Python side, driven by the actions that its script sends."""

import datetime as dt
import json
import sys

import numpy as np
import polars as pl
import pytest
from tables import ROOT, friedman, messy, textbook

import frametree as ft
from frametree.edit.reading import CachedData, read_sample
from frametree.model import storage

CUSTOMERS = ROOT / "examples/customers.csv"


def act(widget, do, **more):
    action = {"do": do, "id": widget.action.get("id", 0) + 1, "version": widget.view["version"]}
    widget.action = action | more
    json.dumps(widget.view, allow_nan=False)
    return widget.view


def repeated(widget, tree, data):
    exec(widget.code, names := {"tree": tree, "data": data})
    return names["edited"]


def shown(view):
    return [row["node"] for row in view["rows"]]


def test_without_data_it_opens_and_folds():
    tree = textbook(messy(0, 200), max_depth=2)
    widget = tree.explore()
    assert (shown(widget.view), widget.view["editable"]) == ([*range(7)], False)
    act(widget, "select", node=3)
    view = act(widget, "fold", node=1, open=False)
    assert (shown(view), view["detail"]["node"]) == ([0, 1, 4, 5, 6], 1)
    assert shown(act(widget, "fold", node=0, open=False)) == [0]
    assert shown(act(widget, "fold", node=0, open=True)) == [0, 1, 4, 5, 6]
    rule = tree.segments().filter(node=5)["segment"].item()
    assert act(widget, "select", node=5)["detail"]["rule"] == rule
    assert (widget.tree, widget.code) == (tree, "edited = tree")


def test_a_node_shows_its_equation_and_any_curve():
    line = pl.DataFrame({"x": np.arange(20.0), "y": 3 - 2 * np.arange(20.0)})
    detail = textbook(line, leaf="linear").explore(line).view["detail"]
    assert (detail["value"], detail["curve"]) == ("3 - 2 * x", [])
    lives = pl.DataFrame({"x": [1, 2], "y": [2.0, 3.0], "ended": [True, False]})
    curve = textbook(lives, event="ended").explore().view["detail"]["curve"]
    assert curve == [(0.0, 1.0), (2.0, 0.5), (3.0, 0.5)]


@pytest.mark.parametrize("opened", [str, ft.read_text, lambda p: ft.read_text(p).to_pandas()])
def test_the_code_repeats_the_edits_and_undo_takes_each_back(opened):
    data = opened(CUSTOMERS)
    tree = ft.fit(data, "churned", exclude="region")
    widget, trees = tree.explore(data, held_out=data), [tree]
    for do, more in [
        ("split", {"node": 6, "column": "monthly_fee", "at": "80", "keep": True}),
        ("split", {"node": 0, "column": "contract", "at": ["monthly", "two years"], "keep": True}),
        ("split", {"node": 2, "column": "signed_up", "at": "2023-12-31"}),
        ("prune", {"node": 1}),
        ("grow", {"node": 1}),
        ("split", {"node": 1, "column": "region"}),
        ("split", {"node": 1, "column": "region", "at": ["east"]}),
        ("split", {"node": 2}),
    ]:
        assert act(widget, do, **more)["error"] == ""
        assert trees[-1] != widget.tree == repeated(widget, tree, data)
        trees.append(widget.tree)
    assert "edited.split(data, 6, column='monthly_fee', at=80, keep=True)" in widget.code
    for earlier in trees[-2::-1]:
        act(widget, "undo")
        assert widget.tree == earlier
    assert act(widget, "undo")["code"] == ""


@pytest.mark.parametrize(
    "options",
    [
        {"weight": "w"},
        {"leaf": "linear", "regressors": ["smooth"]},
        {"missing": "surrogate"},
        {"calendar": True},
    ],
)
def test_every_kind_of_column_is_drawn_and_cut_as_drawn(options):
    number = pl.int_range(200)
    frame = messy(0, 200, weighted=True).with_columns(
        wait=pl.duration(hours=number),
        clock=pl.time(number % 24),
        when=pl.lit(dt.datetime(2024, 1, 1, tzinfo=dt.UTC)) + pl.duration(hours=43 * number),
    )
    tree = textbook(frame, max_depth=1, **options)
    widget = tree.explore(frame)
    for rival in widget.view["detail"]["rivals"]:
        if rival["column"] == "month(day)":  # all are in January
            continue
        spread = act(widget, "select", node=0, column=rival["column"])["detail"]["spread"]
        bars = np.sum(spread["bars"], axis=1)
        assert bars.sum() + spread["missing"] == 200
        left = len(bars) // 2
        at = spread["levels"][:left] if "levels" in spread else spread["edges"][left]
        assert act(widget, "split", node=0, column=rival["column"], at=at)["error"] == ""
        if options.get("missing") != "surrogate":
            gaps = spread["missing"] * widget.tree.nodes["missing_left"][0]
            assert widget.tree.nodes["rows"][1] == bars[:left].sum() + gaps, rival["column"]
    assert widget.tree == repeated(widget, tree, frame)


def test_held_out_figures_and_rivals_follow_the_edits():
    train, held_out = messy(0, 300, 2), messy(1, 200, 2)
    widget = textbook(train, max_depth=2).explore(train, held_out=held_out)
    act(widget, "select", node=1)
    view = act(widget, "split", node=0, column="tied", at="1")
    place = view["headings"].index("held-out rows")
    rows = [len(widget.tree.rows(held_out, node)) for node in range(3)]
    assert [int(row["cells"][place]) for row in view["rows"]] == rows
    assert f"held-out AUC {widget.tree.score(held_out, 'auc'):.3f}" in view["summary"]
    for node in range(3):
        found = act(widget, "select", node=node)["detail"]["rivals"]
        assert [r["split"] for r in found] == [*widget.tree.competitors(train, node)["split"]]


def test_an_adjusted_trees_held_out_score_follows_the_edits():
    def trial(seed):
        rng = np.random.default_rng(seed)
        x, z, noise = rng.normal(size=(3, 3000))
        treated = rng.random(3000) < np.where(z > 0, 0.7, 0.3)
        return pl.DataFrame(
            {"x": x, "z": z, "arm": treated, "y": z + 2 * treated * (x > 0) + noise}
        )

    train, held_out = trial(0), trial(1)
    tree = ft.fit(train, "y", treatment="arm", adjust="z")
    widget = tree.explore(train, held_out=held_out)
    for cut in ("0.5", "-1"):
        view = act(widget, "split", node=0, column="x", at=cut)
        assert view["summary"].endswith(f" {widget.tree.score(held_out):.3f}")


def test_a_refused_edit_shows_its_message_and_loses_nothing():
    frame = messy(0, 200)
    tree = textbook(frame, max_depth=2, features=["smooth"])
    widget = tree.explore(frame, held_out=frame.drop("tied"))
    before, edited = act(widget, "prune", node=1), widget.tree
    for more, message in [
        ({"column": "smooth", "at": "99"}, "rows on both sides"),
        ({"column": "smooth", "at": "high"}, "Type a number"),
        ({"column": "smooth", "at": ""}, "Type a number"),
        ({"column": "tied"}, "no column 'tied'"),
    ]:
        view = act(widget, "split", node=0, **more)
        assert message in view["error"]
        assert (view["rows"], view["code"], widget.tree) == (before["rows"], before["code"], edited)
    act(widget, "prune", node=0, version=0)  # a second click, made before the first was answered
    assert widget.tree == edited
    with pytest.raises(ft.FrametreeError, match="no column 'y'"):
        tree.explore(frame.drop("y"))


def test_a_node_that_no_row_reaches_says_so():
    frame = pl.DataFrame({"x": [1, 2, 3, 4], "y": [0.0, 1.0, 8.0, 9.0]})
    widget = textbook(frame).explore(frame)
    act(widget, "split", node=0, column="x", at="1", keep=True)
    detail = act(widget, "select", node=3)["detail"]
    assert detail["note"] == "No row of the data reaches this node."
    assert "spread" not in detail


def test_a_node_whose_conditions_conflict_says_that_no_row_can_reach_it():
    frame = pl.DataFrame({"age": range(20, 100), "y": np.repeat([0.0, 1, 8, 9], 20)})
    edited = textbook(frame).split(frame, 0, "age", at=30, keep=True)
    (empty,) = edited.segments().filter(rows=0)["segment"]
    assert empty == "no row can reach it, since its conditions on age conflict"
    assert " to 30" not in edited.explore(frame).view["rows"][3]["text"]


def test_a_branch_that_lost_its_level_to_an_edit_above_still_names_it():
    frame = pl.DataFrame({"town": [*"abcd"] * 5, "y": [0.0, 1, 8, 20] * 5})
    outline = (
        textbook(frame).split(frame, 0, "town", at=["b", "d"], side="right", keep=True).to_text()
    )
    assert "missing" not in outline
    assert "present" not in outline


def towns(rows=1500):
    """A table in which rare towns, and gaps, are like the two best of the common ones."""
    rng = np.random.default_rng(0)
    town = rng.choice([*"abcd", None], rows).tolist()
    town[:40] = [f"hamlet {n}" for n in range(40)]
    y = [5.0 * (name not in ("a", "b")) for name in town] + rng.normal(size=rows)
    return pl.DataFrame({"town": town, "y": y})


@pytest.mark.parametrize("sign", [1, -1])
def test_a_tick_moves_only_its_own_level(sign):
    frame = towns().with_columns(pl.col("y") * sign)
    new = pl.concat([frame, frame[:1].with_columns(town=pl.lit("new"))])
    tree = textbook(frame, max_depth=1)
    widget = tree.explore(frame)
    spread = widget.view["detail"]["spread"]
    ticked = {level for level, left in zip(spread["levels"], spread["left"], strict=True) if left}
    sent = {"node": 0, "column": "town", "missing_left": spread["missing_left"]}

    assert "already has" in act(widget, "split", at=[*ticked], **sent)["error"]
    assert widget.tree == tree
    assert act(widget, "split", at=[*(ticked ^ {"c"})], **sent)["error"] == ""
    assert set(new.filter(widget.tree.apply(new) != tree.apply(new))["town"]) == {"c"}
    assert widget.tree == repeated(widget, tree, frame)

    act(widget, "undo")
    act(widget, "split", at=[*ticked], **sent | {"missing_left": not spread["missing_left"]})
    assert set(new.filter(widget.tree.apply(new) != tree.apply(new))["town"]) == {None}


def test_grow_keeps_the_split_just_chosen_and_the_least_leaf_in_rows():
    frame = friedman(1000)
    tree = textbook(frame, max_depth=1, min_samples_leaf=0.05)
    assert tree.grow(frame, 1, max_depth=None).nodes["rows"].min() in range(50, 60)
    widget = tree.explore(frame)
    act(widget, "split", node=1, column="x4", at="0.3")
    assert act(widget, "grow", node=1)["error"] == ""
    nodes = widget.tree.nodes
    assert (nodes["feature"][1], nodes["threshold"][1], widget.tree.n_leaves) == ("x4", 0.3, 5)
    assert widget.tree == repeated(widget, tree, frame)


def test_grow_keeps_the_least_weight_of_a_leaf():
    frame = friedman(1000).with_columns(w=1.0 + pl.int_range(1000) % 3)
    tree = textbook(frame, max_depth=1, weight="w", min_weight_fraction_leaf=0.05)
    lightest = tree.grow(frame, 1, max_depth=None).nodes["weight"].min()
    assert 0.05 <= lightest / frame["w"].sum() < 0.06


@pytest.mark.parametrize("leaf", ["constant", "scorecard"])
def test_other_rows_give_all_the_figures(leaf):
    tree, other = ft.fit(friedman(600), "y", leaf=leaf, max_depth=2), friedman(400, seed=1)
    assert not any("not the rows" in check for check in tree.explore(friedman(600)).view["checks"])
    widget = tree.explore(other)
    view = widget.view
    assert view["rows"][0]["cells"][view["headings"].index("rows")] == "400"
    assert view["summary"].startswith("400 rows")
    assert "not the rows" in view["checks"][0]
    assert widget.tree == tree
    assert act(widget, "split", node=0, column="x0", at="0.5")["error"] == ""
    assert widget.tree == repeated(widget, tree, other)


def test_a_tree_pruned_by_hand_says_that_it_is_edited():
    frame = friedman(600)
    tree = ft.fit(frame, "y")
    widget = tree.explore(frame)
    assert act(widget, "prune", node=1)["summary"].split(" · ")[1] == "edited"
    assert "Edited: by hand" in widget.tree.describe()


def test_a_scorecard_has_a_table_of_terms_with_its_unit():
    frame = friedman(2000).with_columns(y=pl.col("y") > 14)
    card = ft.fit(frame, "y", leaf="scorecard", max_depth=0)
    detail = card.explore(frame).view["detail"]
    assert "log-odds" in detail["sum"]
    assert {column for column, _, _ in detail["terms"]} >= {"x0", "x1", "x3"}


def test_no_rows_are_sent_and_no_rare_level_is_listed():
    rng = np.random.default_rng(0)
    who = ["a"] * 400 + ["b"] * 400 + ["c"] * 400 + [f"person {n}" for n in range(40)]
    frame = pl.DataFrame({"x": rng.normal(size=1240), "who": who, "y": rng.normal(size=1240)})
    tree = textbook(frame, max_depth=1).split(frame, 0, "who", at=["a", "person 7"])
    widget = tree.explore(frame)
    spread = widget.view["detail"]["spread"]
    assert (spread["levels"], spread["left"]) == ([*"abc"], [True, False, False])
    assert "person" not in json.dumps(spread)
    assert spread["unlisted"] == 40
    act(widget, "split", node=0, column="who", at=["b"])
    act(widget, "select", node=0, column="x")
    state = json.dumps(widget.get_state())
    assert not any(f"{value:.7f}"[:-1] in state for value in (*frame["x"], *frame["y"]))


def test_a_large_tree_sends_only_what_is_open_and_reads_its_rows_once(tmp_path):
    frame = friedman(3000)
    frame.write_parquet(path := tmp_path / "rows.parquet")
    widget = textbook(frame).explore(path)
    assert (widget.tree.n_leaves, len(widget.view["rows"])) == (3000, 15)
    path.unlink()
    view = act(widget, "split", node=0, column=frame.columns[0], at="0.5", keep=True)
    assert (view["error"], widget.tree.n_leaves) == ("", 3000)
    assert len(json.dumps(view)) < 10_000


def test_a_run_of_edits_shares_one_encoding_of_the_rows():
    frame = friedman(300)
    data = CachedData(frame)
    tree = textbook(frame, max_depth=2)
    edited = tree.split(data, 0, "x0", at=0.5)
    before, after = (read_sample(storage.from_arrow(t.to_arrow()), data) for t in (tree, edited))
    assert before.refitter() is after.refitter()


def test_a_large_node_answers_before_its_rivals_are_found():
    frame = friedman(80_000)
    widget, views = textbook(frame, max_depth=2).explore(frame), []
    widget.observe(lambda change: views.append(change["new"]["detail"]), "view")
    act(widget, "select", node=1)
    assert [(view["node"], len(view["rivals"])) for view in views] == [(1, 0), (1, 10)]


def test_it_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "anywidget", None)
    with pytest.raises(ImportError, match=r"frametree\[notebook\]"):
        textbook(messy(0)).explore()
