"""Effect trees on simulated experiments, whose true effects are known."""

import io

import numpy as np
import polars as pl
import pytest
from engines import DIALECTS, run_export
from scipy import stats

import frametree as ft
from frametree.cli import main


def experiment(rows=6000, seed=0, share=0.3, base=None, varies=True):
    """The outcome is a number, or with a `base` rate two classes. The effect is in `truth`."""
    rng = np.random.default_rng(seed)
    age, spend, noise = rng.random((3, rows))
    region, is_treated = rng.choice(["north", "south", "west"], rows), rng.random(rows) < share
    truth = 1.0 * (region == "west") if varies else np.full(rows, 0.5)
    if base is None:
        y = 3 * spend + 2 * (age > 0.5) + truth * is_treated + rng.normal(size=rows)
    else:
        truth = 2 * base * truth
        y = rng.random(rows) < base * (0.5 + spend) + truth * is_treated
    arm = np.where(is_treated, "mail", "Control")
    columns = {"age": age, "spend": spend, "noise": noise, "region": region}
    return pl.DataFrame(columns | {"arm": arm, "y": y, "truth": truth})


def fit(table, **options):
    return ft.fit(table, "y", **{"treatment": "arm", "exclude": "truth"} | options)


@pytest.fixture(scope="module", params=[None, 0.1])
def base(request):
    return request.param


@pytest.fixture(scope="module")
def tree(base):
    return fit(experiment(base=base))


def test_it_follows_the_effect_and_not_the_baseline(tree, base):
    new = experiment(seed=1, base=base)
    assert tree.inputs == ["region"]
    assert (tree.predict(new.drop("arm", "y")) - new["truth"]).abs().mean() < 0.12 * new[
        "truth"
    ].max()
    assert tree.score(new) > 5 * abs(tree.score(new.with_columns(pl.col("region").shuffle(0))))
    assert tree.check().is_empty()
    assert (" points (" in str(tree)) == bool(base)


def test_segments_show_each_arm_as_a_group_by_does(tree, base):
    for seed in (0, 2):
        table = experiment(seed=seed, base=base)
        for segment in tree.segments(table if seed else None).iter_rows(named=True):
            rows = tree.rows(table, segment["node"]).cast({"y": float})
            treated, control = (rows.filter(arm=arm)["y"] for arm in ("mail", "Control"))
            assert (segment["treated_rows"], segment["control_rows"]) == (
                len(treated),
                len(control),
            )
            assert (segment["treated"], segment["control"]) == pytest.approx(
                (treated.mean(), control.mean())
            )
            if seed:
                low, high = stats.ttest_ind(treated, control, equal_var=False).confidence_interval()
                assert segment["observed"] == pytest.approx(treated.mean() - control.mean())
                assert segment["high"] - segment["low"] == pytest.approx(high - low, rel=0.02)


@pytest.mark.parametrize(("share", "base"), [(0.5, None), (0.15, None), (0.8, 0.03)])
def test_a_constant_effect_gives_one_leaf_and_intervals_cover(share, base):
    leaves, covered = [], []
    for seed in range(20):
        leaves.append(fit(experiment(4000, seed, share, base, varies=False)).n_leaves)
        tree = fit(table := experiment(8000, seed, share, base))
        truth = table.group_by(node=tree.apply(table)).agg(pl.col("truth").mean())
        covered.extend(
            tree.segments()
            .join(truth, "node")
            .select(pl.col("truth").is_between("low", "high"))["truth"]
        )
    assert leaves.count(1) >= 18
    assert np.mean(covered) >= 0.9


def test_qini_is_the_area_over_the_line():
    table = pl.DataFrame(
        {"x": [0] * 40 + [1] * 40, "arm": [0, 1] * 40, "y": [0, 0] * 20 + [0, 4] * 20}
    )
    tree = ft.fit(table, "y", treatment="arm", prune=None, min_samples_leaf=1)
    assert tree.predict(table).unique().sort().to_list() == pytest.approx([0, 4], abs=0.2)
    # The curve rises to 2 over the first half of the rows, and stays there.
    assert tree.score(table) == pytest.approx(1.5 - 1)
    np.testing.assert_allclose(tree.plot("gains").lines[1].get_xydata(), [[0, 0], [0.5, 2], [1, 2]])


def test_every_leaf_has_rows_of_both_arms():
    tree = fit(experiment(1500, share=0.1), prune=None, min_samples_leaf=1)
    assert tree.nodes.select(pl.min_horizontal("treated_rows", "control_rows").min()).item() >= 10


def two_periods(seed, shift):
    """The metric differs by channel, and the mix of channels changes."""
    rng = np.random.default_rng(seed)
    is_later = rng.random(12_000) < 0.5
    channel = np.where(rng.random(12_000) < 0.3 + 0.4 * is_later, "app", "web")
    region, size = rng.choice(["north", "south", "west"], 12_000), rng.random(12_000)
    basket = 20 + 15 * (channel == "app") + 10 * size + rng.normal(0, 4, 12_000)
    basket += shift * (is_later & (region == "south"))
    period = np.where(is_later, "May", "April")
    return pl.DataFrame(
        {"channel": channel, "region": region, "size": size, "period": period, "y": basket}
    )


@pytest.mark.parametrize("seed", range(3))
def test_a_shift_between_periods_is_found_and_a_change_of_mix_is_not_blamed(seed):
    options = {"treatment": "period", "control": "April"}
    mixed = ft.fit(two_periods(seed, 0), "y", **options)
    (segment,) = mixed.segments().iter_rows(named=True)
    assert segment["treated"] - segment["control"] > 5
    assert abs(segment["observed"]) < 0.2
    assert mixed.check().select("kind", "column").rows() == [("assignment", "channel")]
    fallen = ft.fit(two_periods(seed, -3), "y", **options).segments().row(-1, named=True)
    assert fallen["segment"] == "region is south"
    assert fallen["observed"] == pytest.approx(-3, abs=0.4)


def test_arms_and_classes_in_any_spelling(tmp_path):
    table = experiment(base=0.1)
    expected = fit(table).predict(table)
    words = table.with_columns(y=pl.when("y").then(pl.lit("bought")).otherwise(pl.lit("passed")))
    words.write_csv(path := tmp_path / "mail.csv")
    flags = table.with_columns(arm=pl.col("arm") == "mail").cast({"y": int}).to_pandas()
    for same in (words, path, flags, table.cast({"arm": pl.Categorical})):
        np.testing.assert_allclose(fit(same).predict(table), expected)
        assert fit(same).score(same) == pytest.approx(fit(table).score(table))
    np.testing.assert_allclose(fit(words, control="MAIL").predict(table), -expected, atol=1e-9)
    np.testing.assert_allclose(fit(words, label="passed").predict(table), -expected, atol=1e-9)
    model = str(tmp_path / "tree.parquet")
    flags = ["--target", "y", "--treatment", "arm", "--control", "control", "--exclude", "truth"]
    assert not main(["fit", str(path), *flags, "-o", model])
    np.testing.assert_allclose(ft.load(model).predict(table), expected)


def test_weights_and_groups():
    table = experiment().with_columns(
        w=1 + 9.0 * (pl.col("region") == "west"), shop=pl.int_range(6000) % 40
    )
    tree = fit(table, weight="w", groups="shop", max_depth=0)
    assert tree.predict(table)[0] == pytest.approx(10 / 12, abs=0.1)
    assert "folds by shop" in str(fit(table, groups="shop"))


@pytest.mark.parametrize("route", ["python", *DIALECTS])
def test_exports(tree, route):
    table = experiment(100, 3)
    np.testing.assert_allclose(run_export(tree, table, route), tree.predict(table), 1e-9)


def test_it_saves_edits_and_draws(tree, base):
    import matplotlib.pyplot as plt

    table, new = experiment(base=base), experiment(seed=4, base=base)
    tree.save(saved := io.BytesIO())
    assert str(ft.load(saved.getvalue())) == str(tree)
    assert ft.fit(table, **tree.options) == tree
    np.testing.assert_allclose(tree.refit(table).predict(new), tree.predict(new))
    root = tree.prune(leaves=1)
    assert root.split(table, 0).inputs == root.grow(table, 0).inputs == ["region"]
    cut = tree.split(table, 1, "age", at=0.5)
    assert cut.prune(validation=new).inputs[-1] == "region"
    lacking = cut.refit(table.filter((pl.col("arm") == "mail") | (pl.col("age") > 0.5)))
    assert "not of both arms" in str(ft.Tree.from_arrow(lacking.to_arrow()))
    assert tree.importance(new)["feature"][0] == "region"
    assert "95% interval" in tree.to_html(data=new)
    for kind in ("tree", "gains", "pruning", "fit", "split"):
        tree.plot(kind, new)
    plt.close("all")


@pytest.mark.parametrize(
    ("change", "options", "cause"),
    [
        ({"arm": "region"}, {}, "'arm' must have two values, and has 3: 'north', 'south', 'west'"),
        ({"arm": pl.lit("mail")}, {}, "must have two values, and has 1"),
        (
            {"arm": pl.col("arm").replace("Control", "post")},
            {},
            "control= must be one of 'mail', 'post'",
        ),
        ({"y": "region"}, {}, "a target of classes, 'y', must have two values"),
        ({}, {"leaf": "scorecard"}, 'treatment= cannot be combined with leaf="scorecard"'),
        ({}, {"class_weight": "balanced"}, "treatment= cannot be combined with class_weight="),
        ({}, {"treatment": None, "control": "mail"}, "needs treatment="),
        ({}, {"memory_limit": "20KB"}, "treatment= cannot stream"),
    ],
)
def test_refusals(change, options, cause):
    with pytest.raises(ft.FrametreeError, match=cause):
        fit(experiment(500).with_columns(**change), **options)


@pytest.mark.parametrize("options", [{"groups": "shop_id"}, {}])
def test_intervals_count_whole_groups_where_the_arm_is_dealt_by_group(options):
    covered = 0
    for seed in range(20):
        rng, shop = np.random.default_rng(seed), np.arange(1200) // 10
        y = rng.normal(size=120)[shop] + rng.normal(0, 0.3, 1200)
        table = pl.DataFrame({"shop_id": shop, "x": rng.random(1200), "arm": shop % 2, "y": y})
        tree = ft.fit(table, "y", treatment="arm", max_depth=0, **options)
        for data in (None, table):
            covered += tree.segments(data)["low"][0] < 0 < tree.segments(data)["high"][0]
    assert covered >= 34
    assert tree.refit(table).segments().equals(tree.segments())


def test_new_rows_are_compared_like_with_like_and_a_refit_renews_the_finding():
    mixed = ft.fit(two_periods(0, 0), "y", treatment="period", control="April")
    new = two_periods(1, 0)
    assert abs(mixed.segments(new)["observed"][0]) < 0.2
    assert mixed.refit(new.with_columns(pl.col("period").shuffle(0))).check().is_empty()
    assert mixed.check(new.drop("period")).is_empty()
    with pytest.raises(ft.FrametreeError, match="only one arm of 'period'"):
        mixed.refit(new.filter(period="May"))


def test_a_column_that_gives_the_arm_away_is_named_and_does_not_hide_the_effect():
    table = two_periods(0, -3).with_columns(
        day=30 * (pl.col("period") == "May") + pl.int_range(12_000) % 30
    )
    tree = ft.fit(table, "y", treatment="period", control="April")
    assert tree.check()["column"].to_list() == ["day"]
    assert tree.segments()["observed"][-1] == pytest.approx(-3, abs=0.4)


def test_a_group_by_is_its_rows():
    table = experiment(base=0.1).group_by("region", "arm", "y").len().sort(pl.all())
    tree = ft.fit(table, "y", treatment="arm", weight="len")
    assert (tree.nodes["rows"][0], tree.inputs) == (6000, ["region"])


def confounded(seed, rows=8000):
    """The effect is -3 in the south and 0 in the north. Southern app users are treated more."""
    rng = np.random.default_rng(seed)
    app, south = rng.random((2, rows)) < 0.5
    arm = rng.random(rows) < np.where(south, np.where(app, 0.85, 0.15), 0.5)
    y = 20 + 15 * app - 3 * (arm & south) + rng.normal(0, 2, rows)
    return pl.DataFrame(
        {"app": app, "region": np.where(south, "south", "north"), "arm": arm, "y": y}
    )


def test_every_judge_of_a_confounded_tree_adjusts_the_new_rows():
    tree, new = ft.fit(confounded(0), "y", treatment="arm"), confounded(1)
    assert tree.prune(validation=new).inputs == ["region"]
    # The curve is level over the northern half, and then falls to -1.5.
    assert tree.score(new) == pytest.approx(0.375, abs=0.05)
    assert tree.plot("gains", new).lines[-1].get_ydata() == pytest.approx([0, 0, -1.5], abs=0.15)
    # A shuffle gives half the rows an effect that is off by 3.
    assert tree.importance(new).row(0) == ("region", pytest.approx(4.5, abs=0.7))
    assert tree.importance(new, metric="qini").row(0) == ("region", pytest.approx(0.375, abs=0.08))
    wider = new.with_columns(new["region"].clone().scatter(range(0, 8000, 3), "west"))
    assert set(tree.segments(wider)["segment"]) & {"region is not south", "region is not north"}


def test_the_qini_picture_counts_weights_as_the_score_does():
    table = experiment().with_columns(w=pl.col("truth") * 9 + 1)
    tree = fit(table, weight="w")
    x, y = tree.plot("gains").lines[-1].get_data()
    area = np.diff(x) @ (y[1:] + y[:-1]) / 2 - y[-1] / 2
    assert area == pytest.approx(tree.score(table, "qini"), rel=0.02)


def test_a_class_that_is_not_yes_is_named():
    table = experiment(base=0.1).with_columns(
        pl.col("y").replace_strict({True: "yes", False: "no"})
    )
    assert "% no, control" in str(fit(table, label="no"))
    assert "%, control" in str(fit(table))


def test_a_sum_of_confounders_leaves_no_false_effect():
    rng = np.random.default_rng(0)
    columns = rng.normal(size=(5000, 5))
    need = columns.sum(axis=1) / 5**0.5
    arm, y = rng.random(5000) < 1 / (1 + np.exp(-need)), 5 * need + rng.normal(size=5000)
    tree = ft.fit(pl.DataFrame(columns).with_columns(arm=arm, y=y), "y", treatment="arm")
    assert tree.segments()["observed"].to_list() == pytest.approx([0], abs=0.1)


def test_new_rows_are_adjusted_for_slight_confounding_too():
    rng = np.random.default_rng(0)
    app = rng.random(20_000) < 0.5
    arm, y = rng.random(20_000) < 0.46 + 0.08 * app, 15 * app + rng.normal(0, 4, 20_000)
    table = pl.DataFrame({"app": app, "arm": arm, "y": y})
    tree = ft.fit(table.with_columns(w=1.5), "y", treatment="arm", weight="w")
    assert tree.check().is_empty()
    assert tree.segments(table)["observed"].to_list() == pytest.approx([0], abs=0.15)
    with pytest.raises(ft.FrametreeError, match="takes 200 rows, and there are 60"):
        tree.segments(table[:60])


def test_the_widget_adjusts_its_held_out_rows():
    tree, new = ft.fit(confounded(0), "y", treatment="arm"), confounded(1)
    figures = tree.explore(held_out=new)._state.figures
    assert f"held-out qini {tree.score(new):.3f}" in figures.heading["summary"]
    place = figures.heading["headings"].index("held out")
    leaves = figures.rows(np.ones(3, bool))[1:]
    assert sorted(float(leaf["cells"][place]) for leaf in leaves) == pytest.approx([-3, 0], abs=0.3)
