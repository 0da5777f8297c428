"""Named metrics, importances and a share for the leaf size, against scikit-learn."""

import functools

import numpy as np
import polars as pl
import pytest
from sklearn import metrics
from sklearn.tree import DecisionTreeRegressor
from tables import friedman, leaves_of, messy, textbook

import frametree as ft

FOR_NUMBERS = {
    "r2": metrics.r2_score,
    "rmse": metrics.root_mean_squared_error,
    "mae": metrics.mean_absolute_error,
    "deviance": metrics.mean_poisson_deviance,
}


@functools.cache
def fitted(target, **options):
    """A few leaves, so that many rows tie; and new rows, some of them of weight 0."""
    train, new = (messy(seed, 300, target, weighted=True) for seed in (0, 2))
    new = new.with_columns(pl.col("w") * (pl.int_range(300) % 10 > 0))
    return textbook(train, weight="w", max_depth=3, shrinkage=5, **options), new


def with_and_without_weights(new):
    return [(new, new["w"].to_numpy()), (new.drop("w"), None), (new.to_pandas(), new["w"])]


@pytest.mark.parametrize("metric", FOR_NUMBERS)
@pytest.mark.parametrize("criterion", ["squared_error", "poisson"])
def test_metrics_for_numbers(metric, criterion):
    tree, new = fitted("count", criterion=criterion)
    for rows, weight in with_and_without_weights(new):
        expected = FOR_NUMBERS[metric](new["y"], tree.predict(new), sample_weight=weight)
        assert tree.score(rows, metric) == pytest.approx(expected)


@pytest.mark.parametrize("metric", ["r2", "rmse", "mae"])
def test_metrics_of_a_model_tree(metric):
    tree, new = fitted("number", leaf="linear")
    expected = FOR_NUMBERS[metric](new["y"], tree.predict(new), sample_weight=new["w"])
    assert tree.score(new, metric=metric) == pytest.approx(expected)


@pytest.mark.parametrize("class_weight", [None, "balanced"])
@pytest.mark.parametrize("classes", [2, 3])
def test_metrics_for_classes(classes, class_weight):
    tree, new = fitted(classes, class_weight=class_weight)
    y, shares = new["y"].to_numpy(), tree.predict_proba(new).to_numpy()
    truth = y[:, None] == np.array(tree.classes)
    for rows, w in with_and_without_weights(new):
        squares = np.average(np.square(truth - shares).sum(axis=1), weights=w)
        expected = {
            "accuracy": metrics.accuracy_score(y, tree.predict(new), sample_weight=w),
            "log_loss": metrics.log_loss(y, shares, sample_weight=w),
            "auc": metrics.roc_auc_score(y, shares[:, 1], sample_weight=w)
            if classes == 2
            else metrics.roc_auc_score(y, shares, sample_weight=w, multi_class="ovr"),
            "brier": metrics.brier_score_loss(truth[:, 1], shares[:, 1], sample_weight=w)
            if classes == 2
            else squares,
        }
        assert {name: tree.score(rows, name) for name in expected} == pytest.approx(expected)


def test_no_metric_is_unweighted_and_rows_with_no_target_are_skipped():
    tree, new = fitted("count")
    assert tree.score(new) == pytest.approx(metrics.r2_score(new["y"], tree.predict(new)))
    blank = new.head(5).with_columns(y=pl.lit(None, pl.Float64), w=pl.lit(None, pl.Float64))
    assert tree.score(pl.concat([blank, new]), "rmse") == tree.score(new, "rmse")
    assert new.cart.score(tree, "mae") == tree.score(new, "mae")


def test_r2_where_the_rows_that_count_have_one_target():
    tree, new = fitted("count")
    new = new.with_columns(w=(pl.col("y") == 1).cast(pl.Float64))
    expected = metrics.r2_score(new["y"], tree.predict(new), sample_weight=new["w"])
    assert tree.score(new, "r2") == expected


@pytest.mark.parametrize("size", [1e200, 1e-200])
def test_targets_whose_squares_no_float_holds(size):
    tree = textbook(pl.DataFrame({"x": [0, 1], "y": 0.0, "w": 1.0}), weight="w", task="regression")
    new = pl.DataFrame({"x": 0, "y": [size, 7 * size, 1e300], "w": [1.0, 1.0, 0.0]})
    assert tree.score(new, "rmse") / size == pytest.approx(5)
    assert tree.score(new, "mae") / size == pytest.approx(4)
    assert tree.score(new, "r2") == pytest.approx(1 - 25 / 9)


def test_a_stump_and_a_class_never_seen():
    tree, new = fitted(2)
    assert tree.prune(node=0).score(new, "auc") == pytest.approx(0.5)
    other = new.drop("w").with_columns(y=pl.lit("other"))
    for metric in ("accuracy", "log_loss", "brier"):
        with pytest.raises(ft.FrametreeError, match="holds 'other'"):
            tree.score(other, metric)


def test_errors():
    (numbers, counts), (classes, labels) = fitted("count"), fitted(2)
    cases = [
        (numbers, counts, "auc", "regression.*rmse"),
        (numbers, counts, "mse", "rmse"),
        (numbers, counts, metrics.r2_score, "metric"),
        (classes, labels, "rmse", "classification.*log_loss"),
        (classes, labels.filter(y="class 0"), "auc", "two classes"),
        (numbers, counts.with_columns(y=-1.0), "deviance", "0 or more"),
        (numbers, counts.with_columns(w=0.0), "mae", "weight 0"),
        (numbers, counts.with_columns(w=-1.0), "mae", "weight column 'w'"),
        (numbers, counts.with_columns(w=pl.lit("heavy")), "mae", "'w'.*'heavy'"),
        (numbers, counts.clear(), "mae", "no rows"),
    ]
    for tree, rows, metric, message in cases:
        for use in (tree.score, tree.importance):
            with pytest.raises(ft.FrametreeError, match=message):
                use(rows, metric=metric)
    with pytest.raises(ft.FrametreeError, match="weight 0"):
        numbers.importance(counts.with_columns(w=0.0))
    with pytest.raises(ft.FrametreeError, match="needs data"):
        numbers.importance(metric="mae")


def one_column(classes):
    rng = np.random.default_rng(0)
    x, w = rng.random(300), rng.uniform(0.2, 3, 300)
    y = rng.random(300) < 0.05 + 0.3 * (x > 0.5) if classes else rng.poisson(1 + 5 * x) * 1.0
    return pl.DataFrame({"x": x, "w": w, "y": y})


@pytest.mark.parametrize("metric", [None, "mae"])
@pytest.mark.parametrize("options", [{}, {"missing": "surrogate"}, {"leaf": "linear"}])
def test_importance_is_that_of_predicting_every_shuffled_row(options, metric):
    n_rows = 20_000  # enough to be shared among threads, in several runs
    frame = friedman(n_rows, 6).with_columns(x3=pl.when(pl.col("x5") > 0.2).then("x3"))
    tree = textbook(frame, max_leaf_nodes=20, **options)
    order = np.random.default_rng(0).permutation(n_rows)

    def loss(rows):
        return ((tree.predict(rows) - rows["y"]).abs() ** (1 if metric else 2)).mean()

    expected = {
        name: loss(frame.with_columns(pl.col(name).gather(order))) - loss(frame)
        for name in tree.features
    }
    assert dict(tree.importance(frame, metric=metric, repeats=1).rows()) == pytest.approx(expected)


def added_by_shuffling(loss, frame):
    rng = np.random.default_rng(3)
    shuffled = [frame.with_columns(pl.col("x").gather(rng.permutation(300))) for _ in range(2)]
    return np.mean([loss(rows) for rows in shuffled]) - loss(frame)


@pytest.mark.parametrize(
    ("options", "metric", "peer", "sign"),
    [
        ({}, None, metrics.mean_squared_error, 1),
        ({"leaf": "linear"}, None, metrics.mean_squared_error, 1),
        ({"criterion": "absolute_error"}, None, metrics.mean_absolute_error, 1),
        ({"criterion": "poisson"}, None, metrics.mean_poisson_deviance, 1),
        ({}, "mae", metrics.mean_absolute_error, 1),
        ({}, "r2", metrics.r2_score, -1),
    ],
)
def test_importance_on_data_for_numbers(options, metric, peer, sign):
    frame = one_column(classes=False)
    tree = textbook(frame, weight="w", max_depth=2, **options)
    expected = added_by_shuffling(
        lambda rows: sign * peer(rows["y"], tree.predict(rows), sample_weight=rows["w"]), frame
    )
    assert expected > 0
    importances = tree.importance(frame, metric=metric, repeats=2, seed=3)
    assert importances.rows() == [("x", pytest.approx(expected))]


@pytest.mark.parametrize(
    ("metric", "peer", "factor"),
    [
        (None, metrics.brier_score_loss, 2),  # the validation loss sums over both classes
        ("brier", metrics.brier_score_loss, 1),
        ("log_loss", metrics.log_loss, 1),
        ("auc", metrics.roc_auc_score, -1),
    ],
)
def test_importance_on_data_sees_a_split_that_changes_no_label(metric, peer, factor):
    frame = one_column(classes=True)
    tree = textbook(frame, weight="w", max_depth=1)
    assert not tree.predict(frame).any()

    def loss(rows):
        return factor * peer(rows["y"], tree.predict_proba(rows)[:, 1], sample_weight=rows["w"])

    expected = added_by_shuffling(loss, frame)
    assert expected > 0
    importances = tree.importance(frame, metric=metric, repeats=2, seed=3)
    assert importances.rows() == [("x", pytest.approx(expected))]
    assert tree.importance(frame, metric="accuracy").rows() == [("x", pytest.approx(0))]


def test_a_model_tree_counts_its_regressors():
    rng = np.random.default_rng(0)
    a, b, junk = rng.random((3, 1000))
    side = rng.random(1000) < 0.5
    frame = pl.DataFrame({"a": a, "b": b, "junk": junk, "side": side})
    frame = frame.with_columns(y=6 * a + 3 * b + 2 * side + rng.normal(0, 0.05, 1000))
    variances = {"a": 36 / 12, "b": 9 / 12, "side": 1, "junk": 0}
    expected = {name: variance / sum(variances.values()) for name, variance in variances.items()}
    tree = ft.fit(frame, "y", leaf="linear")
    assert dict(tree.importance().rows()) == pytest.approx(expected, abs=0.04)
    apart = ft.fit(frame, "y", leaf="linear", features="side", regressors=["a", "b", "junk"])
    assert dict(apart.importance().rows()) == pytest.approx(expected, abs=0.04)
    line = ft.fit(frame.drop("side"), "y", leaf="linear", max_depth=0)
    assert dict(line.importance().rows()) == pytest.approx(
        {"a": 0.8, "b": 0.2, "junk": 0}, abs=0.04
    )


@pytest.mark.parametrize("share", [0.013, 0.1, 0.5, np.float32(0.25)])
def test_a_share_for_the_leaf_size_is_as_in_scikit_learn(share):
    frame = friedman(333, 5).cast(pl.Float32)
    x = frame.drop("y").to_numpy()
    peer = DecisionTreeRegressor(min_samples_leaf=float(share), max_depth=4, random_state=0)
    tree = textbook(frame, min_samples_leaf=share, max_depth=4)
    np.testing.assert_allclose(tree.predict(frame), peer.fit(x, frame["y"]).predict(x), rtol=1e-6)


def test_a_share_is_of_the_rows_that_are_fitted():
    frame = friedman(800, 5).with_columns(pl.when(pl.int_range(800) % 2 == 0).then("y"))
    tree = ft.fit(frame, "y", min_samples_leaf=0.05)
    assert 20 <= leaves_of(tree)["rows"].min() < 40
    assert tree.nodes.equals(ft.fit(frame, "y", min_samples_leaf=20).nodes)
    assert ft.fit(frame.lazy(), "y", min_samples_leaf=0.05, memory_limit=30_000) == tree
    assert ft.Tree.from_arrow(tree.to_arrow()) == tree


@pytest.mark.parametrize("size", [0, 0.0, 1.0, 1.5, -0.1, float("nan"), "5%", True])
def test_a_bad_leaf_size(size):
    with pytest.raises(ft.FrametreeError, match="min_samples_leaf"):
        ft.fit(friedman(50), "y", min_samples_leaf=size)


def test_weights_from_a_text_file(tmp_path):
    tree, new = fitted("count")
    new.write_csv(tmp_path / "new.csv")
    assert tree.score(tmp_path / "new.csv", "mae") == pytest.approx(tree.score(new, "mae"))
