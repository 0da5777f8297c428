"""Arms that differ in other ways are refused, or adjusted for the columns that the user names."""

import io

import numpy as np
import polars as pl
import polars.selectors as cs
import pytest
from tables import ROOT, reference

import frametree as ft
from frametree.cli import main


def fit(table, **options):
    return ft.fit(table, "y", treatment="arm", **options)


def root_of(tree, data=None):
    return tree.prune(node=0).segments(data).row(0, named=True)


def trial(rows=6000, seed=0):
    rng = np.random.default_rng(seed)
    table = pl.DataFrame({"score": rng.random(rows), "arm": rng.random(rows) < 0.5})
    return table.with_columns(noise=rng.normal(size=rows)), rng


def test_a_consequence_of_the_treatment_is_refused_with_the_three_remedies():
    table, rng = trial()
    table = table.with_columns(opened=pl.col("arm") & pl.Series(rng.random(6000) < 0.6))
    table = table.with_columns(y=5 * pl.col("opened") + rng.normal(size=6000))
    remedies = r"^'opened' differs.*exclude=\['opened'\].*adjust=\['opened'\].*groups="
    with pytest.raises(ft.FrametreeError, match=remedies):
        fit(table)
    tree = fit(table, exclude="opened")
    assert root_of(tree)["observed"] == pytest.approx(3, abs=0.15)
    for edit in (lambda: tree.split(table, 0, "opened"), lambda: fit(table, adjust="score")):
        with pytest.raises(ft.FrametreeError, match=remedies):
            edit()
    with pytest.raises(ft.FrametreeError, match=r"overlap too little.*'opened'"):
        fit(table, adjust="opened")


def test_hillstroms_e_mail_test():
    table = pl.read_parquet(reference("files/hillstrom.parquet"))
    table = table.filter(pl.col("segment") != "Mens E-Mail")
    options = {"treatment": "segment", "control": "No E-Mail"}
    with pytest.raises(ft.FrametreeError, match="'visit'"):
        ft.fit(table, "conversion", **options)
    root = root_of(ft.fit(table, "conversion", exclude=["visit", "spend"], **options))
    assert (root["low"], root["high"]) == pytest.approx((0.0015, 0.0047), abs=5e-5)


def test_arms_that_a_cut_decides_are_refused_either_way():
    table, _ = trial()
    table = table.with_columns(arm=pl.col("score") > 0.5)
    table = table.with_columns(y=3 * pl.col("score") + 2 * pl.col("arm"))
    with pytest.raises(ft.FrametreeError, match=r"^'score' differs"):
        fit(table)
    with pytest.raises(ft.FrametreeError, match=r"overlap too little.*'score' does most"):
        fit(table, adjust=["noise", "score"])


@pytest.mark.parametrize("adjust", [None, "dose"])
@pytest.mark.parametrize("seed", range(3))
def test_a_dose_in_sixty_rows_is_refused(seed, adjust):
    table, rng = trial(60, seed)
    table = table.with_columns(dose=pl.col("arm") * rng.uniform(1, 5, 60), y=rng.normal(size=60))
    with pytest.raises(ft.FrametreeError, match="'dose'"):
        fit(table, adjust=adjust)


def test_the_effect_is_the_mean_over_rows_and_not_weighted_by_overlap():
    rng = np.random.default_rng(0)
    is_keen = rng.random(20_000) < 0.5
    arm = rng.random(20_000) < np.where(is_keen, 0.5, 0.05)
    y = np.where(is_keen, 2, -2) * arm + rng.normal(size=20_000)
    table = pl.DataFrame({"keen": is_keen, "arm": arm, "y": y})
    tree = fit(table, adjust="keen")
    # With one column of two levels, the estimate is that of weighting each level's own difference.
    cells = table.pivot("arm", index="keen", values="y", aggregate_function="mean").sort("keen")
    stratified = (cells["true"] - cells["false"]).to_numpy() @ np.bincount(is_keen) / 20_000
    assert root_of(tree)["observed"] == pytest.approx(stratified, abs=0.01)
    assert root_of(tree)["low"] < 0 < root_of(tree)["high"]
    assert tree.segments()["observed"].to_list() == pytest.approx([2, -2], abs=0.1)


def test_adjusting_tightens_the_intervals_of_an_experiment():
    table, _ = trial()
    table = table.with_columns(y=20 * pl.col("score") + pl.col("arm") + pl.col("noise")).drop(
        "noise"
    )
    plain, adjusted = (root_of(fit(table, adjust=adjust)) for adjust in (None, "score"))
    assert adjusted["high"] - adjusted["low"] < 0.2 * (plain["high"] - plain["low"])
    assert adjusted["low"] < 1 < adjusted["high"]


def stores(seed, count=40, rows=100):
    rng, store = np.random.default_rng(seed), np.arange(count * rows) // rows
    arm, size, level = rng.permutation(count) % 2, rng.random(count), rng.normal(size=count)
    columns = {"store": np.char.add("s", store.astype(str)), "size": size[store], "arm": arm[store]}
    noise = rng.normal(size=len(store))
    return pl.DataFrame(columns | {"x": rng.random(len(store)), "y": level[store] + noise})


def test_a_stores_own_column_does_not_seem_to_decide_its_arm():
    roots = [root_of(fit(stores(seed), groups="store", adjust="size")) for seed in range(40)]
    assert sum(root["low"] < 0 < root["high"] for root in roots) >= 35


def test_arms_that_were_dealt_to_stores_need_groups():
    with pytest.raises(ft.FrametreeError, match=r"^'store'.*groups="):
        fit(stores(0))
    trees = [fit(stores(seed), groups="store") for seed in range(20)]
    assert [tree.n_leaves for tree in trees] == [1] * 20
    assert sum(root_of(tree)["low"] < 0 < root_of(tree)["high"] for tree in trees) >= 18


def test_among_groups_a_true_segment_is_found_and_a_consequence_refused():
    table = stores(0).with_columns(y=pl.col("y") + 2 * pl.col("arm") * (pl.col("x") > 0.5))
    assert fit(table, groups="store").inputs == ["x"]
    with pytest.raises(ft.FrametreeError, match=r"^'opened' differs"):
        fit(table.with_columns(opened=pl.col("arm") * pl.col("x") > 0.4), groups="store")


def confounded(seed, rows=8000):
    """The effect is -3 in the south and 0 in the north. Southern app users are treated more."""
    rng = np.random.default_rng(seed)
    app, south = rng.random((2, rows)) < 0.5
    arm = rng.random(rows) < np.where(south, np.where(app, 0.85, 0.15), 0.5)
    y = 20 + 15 * app - 3 * (arm & south) + rng.normal(0, 2, rows)
    region = np.where(south, "south", "north")
    return pl.DataFrame({"app": app, "region": region, "arm": arm, "y": y})


@pytest.fixture(scope="module", params=[None, "app"], ids=["a feature", "not a feature"])
def tree(request):
    fit(confounded(0), adjust=["app", "region"], exclude=request.param).save(file := io.BytesIO())
    return ft.load(file.getvalue())


def test_training_rows_new_rows_and_edits_have_one_estimator(tree):
    table, figures = confounded(0), pl.col("observed", "treated", "control")
    expected = tree.segments().select(figures).to_numpy()
    assert expected[:, 0] == pytest.approx([0, -3], abs=0.2)
    edited = tree.refit(table), tree.prune(node=0).split(table, 0, "region"), tree.grow(table, 0)
    for segments in (tree.segments(table), *(other.segments() for other in edited)):
        np.testing.assert_allclose(segments.select(figures).to_numpy(), expected)
    assert ft.fit(table, **tree.options) == tree
    assert "Adjusted for: app, region" in tree.describe()
    assert tree.inputs == ["region"]


def test_every_judge_adjusts_the_new_rows(tree):
    new = confounded(1)
    assert tree.prune(validation=new).inputs == ["region"]
    # The curve is level over the northern half, and then falls to -1.5.
    assert tree.score(new) == pytest.approx(0.375, abs=0.05)
    assert tree.plot("gains", new).lines[-1].get_ydata() == pytest.approx([0, 0, -1.5], abs=0.15)
    # A shuffle gives half the rows an effect that is off by 3.
    assert tree.importance(new).row(0) == ("region", pytest.approx(4.5, abs=0.7))
    assert tree.importance(new, metric="qini").row(0) == ("region", pytest.approx(0.375, abs=0.08))
    wider = new.with_columns(new["region"].clone().scatter(range(0, 8000, 3), "west"))
    assert set(tree.segments(wider)["segment"]) & {"region is not south", "region is not north"}
    with pytest.raises(ft.FrametreeError, match="takes 200 rows, and there are 60"):
        tree.segments(new[:60])


def test_the_widget_adjusts_its_held_out_rows(tree):
    new = confounded(1)
    view = tree.explore(confounded(0), held_out=new).view
    assert f"held-out qini {tree.score(new):.3f}" in view["summary"]
    shown = sorted(
        float(row["cells"][view["headings"].index("held out")]) for row in view["rows"][1:]
    )
    assert shown == pytest.approx(sorted(tree.segments(new)["observed"]), abs=0.01)


def test_a_sum_of_confounders_leaves_no_false_effect(tmp_path):
    rng = np.random.default_rng(0)
    columns = rng.normal(size=(5000, 5))
    need = columns.sum(axis=1) / 5**0.5
    arm, y = rng.random(5000) < 1 / (1 + np.exp(-need)), 5 * need + rng.normal(size=5000)
    table = pl.DataFrame(columns).with_columns(arm=arm, y=y)
    tree = fit(table, adjust=cs.all())
    assert tree.segments()["observed"].to_list() == pytest.approx([0], abs=0.1)
    table.write_parquet(data := str(tmp_path / "rows.parquet"))
    flags = ["--target", "y", "--treatment", "arm", "--adjust", *table.columns[:5]]
    assert main(["fit", data, *flags, "-o", str(tmp_path / "tree.parquet")]) == 0
    assert ft.load(tmp_path / "tree.parquet") == tree


def test_true_experiments_are_not_refused():
    for seed in range(30):
        rng, share = np.random.default_rng(seed), (0.5, 0.1)[seed % 2]
        columns = {"spend": rng.exponential(size=300) * (rng.random(300) < 0.1)}
        columns |= {"town": np.char.add("t", rng.zipf(1.6, 300).clip(0, 19).astype(str))}
        table = pl.DataFrame(columns | {"arm": rng.random(300) < share, "y": rng.normal(size=300)})
        assert fit(table, max_depth=0).nodes["rows"][0] == 300


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"adjust": "y"}, "adjust names 'y'"), ({"adjust": "age"}, "no column 'age'")],
)
def test_refusals(options, cause):
    with pytest.raises(ft.FrametreeError, match=cause):
        fit(confounded(0, 300), **options)
    with pytest.raises(ft.FrametreeError, match="needs treatment="):
        ft.fit(confounded(0, 300), "y", adjust="app")


def test_a_confounded_model_of_format_3_still_adjusts_new_rows():
    tree = ft.load(ROOT / "tests" / "saved" / "confounded_v3.parquet")  # fitted on confounded(0)
    assert tree.segments(confounded(1))["observed"].to_list() == pytest.approx([0, -3], abs=0.2)
    assert tree.options["adjust"] == ["app", "region"]
