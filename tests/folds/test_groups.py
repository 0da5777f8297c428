"""Rows that share a value of `groups` share a fold."""

import datetime

import folding
import numpy as np
import polars as pl
import pytest

import frametree as ft


def patients(groups=60, each=8, seed=0):
    """`mark` tells the patients apart and says nothing of a new one. Only `dose` has an effect."""
    rng = np.random.default_rng(seed)
    patient = rng.permutation(np.repeat(np.arange(groups), each))
    dose = rng.random(len(patient))
    y = 4 * (dose > 0.5) + rng.normal(size=groups)[patient] + rng.normal(0, 0.1, len(patient))
    mark = rng.random(groups)[patient]
    return pl.DataFrame({"patient": patient, "mark": mark, "dose": dose, "y": y})


def folds_of(frame, **options):
    return folding.folds_of(frame, groups="patient", **options)


def test_a_lookup_of_the_group_is_not_rewarded():
    frame, new = patients(), patients(seed=1)
    leaky, honest = ft.fit(frame, "y", exclude="patient"), ft.fit(frame, "y", groups="patient")
    assert leaky.n_leaves > 30
    assert honest.n_leaves <= 6
    assert honest.score(new) > leaky.score(new) + 0.05


def test_copied_rows_do_not_undo_the_groups():
    frame = pl.concat([patients()] * 3)
    assert ft.fit(frame, "y", groups="patient").n_leaves <= 6


PATIENT = pl.col("patient")
KINDS = {
    "integer": PATIENT,
    "float": PATIENT / 4,
    "text": PATIENT.cast(pl.String) + "é",
    "categorical": PATIENT.cast(pl.String).cast(pl.Categorical),
    "decimal": PATIENT.cast(pl.Decimal(10, 2)),
    "date": PATIENT.cast(pl.Date),
    "datetime": (PATIENT * 10**6).cast(pl.Datetime("us", "UTC")),
    "duration": PATIENT * datetime.timedelta(hours=1),
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_group_never_spans_folds(kind):
    frame = patients().with_columns(KINDS[kind])
    frame = frame.with_columns(fold=folds_of(frame))
    assert frame.select("patient", "fold").n_unique() == 60
    assert frame["fold"].value_counts()["count"].to_list() == [96] * 5


def test_classes_and_very_many_groups():
    frame = patients(11_000, 2).with_columns(pl.col("y") > 2)
    frame = frame.with_columns(fold=folds_of(frame))
    assert frame.select("patient", "fold").n_unique() == 11_000
    np.testing.assert_allclose(np.bincount(frame["fold"]), 4400, rtol=0.1)


def test_the_seed_deals_the_groups_and_their_order_does_not():
    frame = patients()
    assert (folds_of(frame) != folds_of(frame, seed=1)).any()
    assert (folds_of(frame) == folds_of(frame.reverse())[::-1]).all()


def test_rows_without_a_group_are_kept_and_spread():
    frame = patients().with_columns(pl.when(PATIENT >= 20).then(PATIENT))
    assert set(folds_of(frame)[frame["patient"].is_null().to_numpy()]) == set(range(5))
    assert ft.fit(frame, "y", groups="patient").nodes["rows"][0] == frame.height


@pytest.mark.parametrize("count", [2, 3])
def test_fewer_groups_than_folds_are_each_a_fold(count):
    frame = patients().with_columns(PATIENT % count)
    tree, by_column = ft.fit(frame, "y", groups="patient"), ft.fit(frame, "y", folds="patient")
    np.testing.assert_allclose(
        tree.pruning_path.drop("cv_se"), by_column.pruning_path.drop("cv_se")
    )
    assert tree.predict(frame).equals(by_column.predict(frame))


def test_the_column_is_no_feature():
    frame = patients().with_columns(y=PATIENT * 1.0)
    for options in ({}, {"prune": None}, {"leaf": "linear"}, {"features": pl.selectors.numeric()}):
        tree = ft.fit(frame, "y", groups="patient", max_depth=2, **options)
        assert tree.features == ["mark", "dose"]
        assert "patient" not in tree.importance()["feature"]
        assert tree.score(frame.drop("patient")) == tree.score(frame)
        assert "groups='patient'" in tree.describe()
        assert ft.Tree.from_arrow(tree.to_arrow()) == tree


@pytest.mark.parametrize("kind", ["integer", "categorical", "date", "datetime", "duration"])
def test_pandas_gives_the_same_folds(kind):
    frame = patients().with_columns(KINDS[kind])
    table = frame.to_pandas()
    if frame["patient"].dtype.is_temporal():
        table["patient"] = table["patient"].dt.as_unit("ns")
    assert (folds_of(table) == folds_of(frame)).all()


@pytest.mark.parametrize("kind", ["integer", "text"])
@pytest.mark.parametrize("classes", [False, True])
def test_streamed_equals_memory(kind, classes):
    frame = patients(100).sort("patient").with_columns(pl.when(PATIENT % 9 > 0).then(KINDS[kind]))
    frame = frame.with_columns(pl.col("y") > 2.5) if classes else frame
    options = {"groups": "patient", "max_depth": 4}
    expected = ft.fit(frame, "y", **options)
    streamed = ft.fit(frame.lazy(), "y", memory_limit=30_000, **options)
    assert streamed == expected
    np.testing.assert_allclose(streamed.pruning_path, expected.pruning_path, rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": "patent"}, "patent.*patient"),
        ({"groups": "y"}, "target 'y' cannot also"),
        ({"groups": ["patient", "mark"]}, "groups"),
        ({"groups": "patient", "folds": "mark"}, "both choose the folds"),
        ({"groups": "same"}, "two groups or more"),
        ({"groups": "same", "prune": None, "shrinkage": "cv"}, "two groups or more"),
        ({"groups": "nested"}, "nested"),
    ],
)
def test_errors(options, message):
    frame = patients().with_columns(same=1, nested=pl.concat_list("patient"))
    with pytest.raises(ft.FrametreeError, match=message):
        ft.fit(frame, "y", **options)
