"""A frame's text is read as a file's is."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest
from tables import textbook

import frametree as ft

STEPS = pl.Series(np.random.default_rng(0).permutation(300))
MOMENTS = pl.Series(
    [datetime.datetime(2024, 1, 1) + datetime.timedelta(hours=7 * i) for i in STEPS]
)
TYPED = {
    "amounts": STEPS / 4,
    "counts": STEPS,
    "dates": (STEPS + 19_000).cast(pl.Date),
    "datetimes": MOMENTS,
    "zoned": MOMENTS.dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Kolkata"),
}


def frames(kind):
    typed = TYPED[kind].clone().scatter([3, 4, 5], None)
    text = typed.cast(pl.String).scatter([3, 4], ["?", " "])
    return (pl.DataFrame({"x": x, "y": np.sin(STEPS / 40)}) for x in (typed, text))


@pytest.mark.parametrize("options", [{}, {"leaf": "linear"}, {"memory_limit": 20_000}])
@pytest.mark.parametrize("kind", TYPED)
def test_the_same_tree_as_from_typed_values_and_either_predicts_both(kind, options):
    typed, text = frames(kind)
    expected = textbook(typed, max_depth=3, **options)
    for source in (
        text.to_pandas(),
        text.lazy().unique(maintain_order=True),
        text.to_arrow().to_reader(7),
    ):
        tree = textbook(source, max_depth=3, **options)
        assert tree == expected
    assert "from text" in ft.Tree.from_arrow(tree.to_arrow()).describe()
    for fitted in (tree, expected):
        for frame in (typed, text):
            np.testing.assert_allclose(fitted.predict(frame), expected.predict(typed))
            np.testing.assert_allclose(frame.select(fitted.expr())[:, 0], expected.predict(typed))


@pytest.mark.parametrize(
    ("values", "read_as"),
    [
        (STEPS.cast(str), "number"),
        (STEPS.cast(str).scatter([0, 299], ["?", f"0{STEPS[1]}"]), "category, 300 levels"),
        ((STEPS % 12).cast(str).scatter(0, "?"), "number"),
        ((STEPS / 4).cast(str).cast(pl.Categorical), "category, 300 levels"),
        ((STEPS + 19_000).cast(pl.Date).dt.strftime("%d/%m/%Y"), "date, day first"),
        ((STEPS * 1000 / 7).map_elements("${:,.2f}".format, pl.String), "number, in $"),
    ],
    ids=["digits", "two merge", "few", "categorical", "local dates", "grouped"],
)
def test_what_text_is_read_as(values, read_as):
    assert f" {read_as}" in textbook(pl.DataFrame({"x": values, "y": STEPS / 1})).describe()


def test_a_stray_word_is_named_with_its_remedies():
    frame = pl.DataFrame({"x": STEPS.cast(str).scatter(1, "seven"), "y": STEPS / 1})
    with pytest.raises(ft.FrametreeError, match=r"'x'.*row 2 holds 'seven'.*categorical.*exclude"):
        textbook(frame)


@pytest.mark.parametrize("limit", [None, 50_000])
def test_numbers_below_thousands_of_placeholders_are_not_taken_for_levels(limit):
    frame = pl.DataFrame({"x": ["pending"] * 2700 + [*(STEPS / 4).cast(str)], "y": 1.5})
    for rows in (frame, frame.reverse()):
        with pytest.raises(ft.FrametreeError, match=r"'x'.*looks like numbers.*exclude"):
            textbook(rows, memory_limit=limit)


@pytest.mark.parametrize("form", [" ${:,.2f} ", "{:.1f}", "{:.0f}"])
def test_a_target_of_amounts(form):
    text = (STEPS * 1000).map_elements(form.format, pl.String).scatter(0, "?")
    frame = pl.DataFrame({"x": STEPS, "y": text}).to_pandas()
    tree = textbook(frame)
    assert tree.predict(frame).to_list()[1:] == (STEPS * 1000).to_list()[1:]
    assert (tree.score(frame), tree.refit(frame)) == (1, tree)
    assert "Dropped: 1 row" in tree.describe()


def test_classes_that_were_asked_for_stay_text():
    frame = pl.DataFrame({"x": [1, 2, 3], "y": ["01", "2", "2"]})
    assert textbook(frame, task="classification").classes == ["01", "2"]


def test_columns_kept_as_text_by_the_reader_stay_so(tmp_path):
    next(frames("dates")).write_csv(tmp_path / "data.csv")
    table = ft.read_text(tmp_path / "data.csv", categories="x")
    assert "category, 297 levels" in textbook(table, max_depth=1).describe()


def test_numbers_among_words_in_an_object_column():
    frame = pd.DataFrame({"kids": [1, 2, "3+", None], "y": [0.0, 5, 9, 0]})
    tree = textbook(frame)
    assert "category, 3 levels" in tree.describe()
    assert tree.predict(frame).to_list() == [0, 5, 9, 0]


@pytest.mark.parametrize("new", [[0, 1], [0.0, 1.0], ["False", "TRUE"], ["0", "1"]])
def test_other_spellings_of_a_boolean_at_prediction(new):
    tree, frame = (
        textbook(pl.DataFrame({"b": [False, True], "y": [3.0, 4.0]})),
        pl.DataFrame({"b": new}),
    )
    assert tree.predict(frame).to_list() == frame.select(tree.expr())[:, 0].to_list() == [3, 4]
    with pytest.raises(ft.FrametreeError, match="'b' is Int64 and holds '2'"):
        tree.predict(pl.DataFrame({"b": [2]}))


@pytest.mark.parametrize("levels", [("1. Yes", "2. No"), ("1. <=Good", "2. Fair", "3. High")])
def test_numbered_labels_are_levels(levels):
    table = pl.DataFrame({"x": levels * 10, "y": [0.0, 5.0, 9.0][: len(levels)] * 10})
    assert textbook(table).predict(table).to_list() == table["y"].to_list()


def test_true_numbers_and_dates_among_text_keep_their_values():
    mixed = pd.DataFrame({"x": [23, "24,5", 70, "80,5"], "y": [0.0, 0.0, 8.0, 8.0]})
    tree = textbook(mixed)
    assert tree.nodes["threshold"][0] == (24.5 + 70) / 2
    with pytest.raises(ft.FrametreeError, match="cannot be read"):
        tree.predict(pd.DataFrame({"x": [23.125, "24,5"]}))
    levels = pd.DataFrame({"x": [1.125, 2.5, "1,2", "all", "other", "some"], "y": np.arange(6.0)})
    assert textbook(levels, task="regression").predict(levels[:3]).tolist() == [0, 1, 2]
    assert tree.predict(pd.DataFrame({"x": [1.125, "n/a"]}))[0] == 0
    days = [datetime.datetime(2024, 1, 2), "13/01/2024", datetime.date(2024, 2, 1), "14/02/2024"]
    assert textbook(mixed.assign(x=days)).predict({"x": datetime.date(2024, 1, 20)}) == 0


def test_the_refusal_of_another_order_of_days_names_that_of_training():
    tree = textbook(pl.DataFrame({"x": ["13/01/2024", "14/02/2024"], "y": [0.0, 8.0]}))
    for rows in ({"x": "12/13/2023"}, pl.DataFrame({"x": ["12/13/2023"]})):
        with pytest.raises(ft.FrametreeError, match="written day first"):
            tree.predict(rows)


@pytest.mark.parametrize("tick", ["X", 1])
def test_a_target_that_is_ticked_or_blank_is_refused(tick):
    table = pl.DataFrame({"x": range(40), "y": [tick, None] * 20})
    with pytest.raises(ft.FrametreeError, match="missing in 20 rows"):
        ft.fit(table, "y")


def test_cells_of_several_types_are_never_coerced():
    noon, day = datetime.datetime(2024, 9, 1, 12), datetime.date(2024, 9, 1)
    tree = textbook(pl.DataFrame({"x": [noon.replace(hour=1), noon], "y": [0.0, 8.0]}))
    assert tree.predict(pd.DataFrame({"x": [day, noon]})).tolist() == [0, 8]
    with pytest.raises(ft.FrametreeError, match="45536"):
        tree.predict(pd.DataFrame({"x": [noon, 45536]}))
    waits = pd.DataFrame({"x": [datetime.timedelta(hours=2), datetime.timedelta(days=2), "N/A"]})
    assert textbook(waits.assign(y=[0.0, 8.0, 8.0])).predict({"x": datetime.timedelta(0)}) == 0
