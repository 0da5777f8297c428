"""Effect trees on simulated experiments, whose true effects are known."""

import io
import re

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
            assert segment["observed"] == pytest.approx(treated.mean() - control.mean())
            if seed:
                low, high = stats.ttest_ind(treated, control, equal_var=False).confidence_interval()
                assert segment["high"] - segment["low"] == pytest.approx(high - low, rel=0.02)


@pytest.mark.slow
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
    sliver = root.split(table, 0, "age", at=0.002)
    lacking = sliver.refit(table.filter((pl.col("arm") == "mail") | (pl.col("age") > 0.002)))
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


def test_a_group_by_is_its_rows():
    table = experiment(base=0.1).group_by("region", "arm", "y").len().sort(pl.all())
    tree = ft.fit(table, "y", treatment="arm", weight="len")
    assert (tree.nodes["rows"][0], tree.inputs) == (6000, ["region"])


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
    assert "% no, Control" in str(fit(table, label="no"))
    assert "%, Control" in str(fit(table))


def test_the_arms_are_named():
    table = experiment()
    tree = fit(table)
    assert re.search(r"rows, mail [\d.]+, Control [\d.]+: ", str(tree))
    assert all(f">{name}<" in tree.to_html() for name in ("mail", "Control"))
    assert tree.segments().select("treated_arm", "control_arm").row(0) == ("mail", "Control")
    assert tree.plot("gains").get_ylabel() == "y gained for each row of mail"
    assert "rows, arm=1 " in str(fit(table.with_columns(arm=1 * (pl.col("arm") == "mail"))))


@pytest.mark.parametrize("arms", [("control", "mail", "call"), (0, 1, 2)])
def test_the_refusal_of_three_arms_shows_a_filter_that_works(arms):
    data = experiment(3000).with_columns(arm=pl.Series(arms * 1000))
    with pytest.raises(ft.FrametreeError, match="has 3") as refusal:
        fit(data)
    control, code = re.search(r"control=(\S+) and (.*), or in pandas", str(refusal.value)).groups()
    assert fit(eval(code), control=eval(control)).nodes["rows"][0] == 2000


def test_a_top_segment_with_no_controls_has_no_score(tree, base):
    new = experiment(seed=1, base=base).filter(
        (pl.col("region") != "west") | (pl.col("arm") == "mail")
    )
    assert tree.segments(new)["observed"][0] is None
    with pytest.raises(ft.FrametreeError, match="lacks one of the arms"):
        tree.score(new)


@pytest.mark.parametrize("column", ["y", "arm"])
@pytest.mark.parametrize("tick", ["yes", 1])
def test_a_column_that_is_ticked_or_blank_is_refused(column, tick):
    table = experiment(500, base=0.1).with_columns(pl.Series(column, [tick, None] * 250))
    with pytest.raises(ft.FrametreeError, match=f"'{column}' holds only .* missing in 250 rows"):
        fit(table)


def test_a_column_that_gives_the_outcome_away_is_a_leak():
    table = experiment(base=0.1, varies=False).with_columns(pl.col("arm").shuffle(0))
    table = table.with_columns(paid=pl.when("y").then(pl.col("noise") + 1).otherwise(0))
    assert fit(table).check().select("kind", "column").rows() == [("leak", "paid")]
