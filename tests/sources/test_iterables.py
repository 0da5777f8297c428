"""An iterable of frames or batches gives what their concatenation gives."""

import contextlib
import sqlite3

import numpy as np
import pandas as pd
import pytest
from tables import messy, written

import frametree as ft

FRAME = messy(0, 600)
FORMS = {
    "polars": lambda: FRAME.iter_slices(70),
    "list": lambda: list(FRAME.iter_slices(250)),
    "arrow": lambda: iter(FRAME.to_arrow().to_batches(70)),
    "pandas": lambda: (FRAME.to_pandas()[start : start + 70] for start in range(0, 600, 70)),
    "with empty frames": lambda: [FRAME.clear(), FRAME[:9], FRAME.clear(), FRAME[9:]],
    "in other orders": lambda: [FRAME[:9], FRAME[9:].select(FRAME.columns[::-1])],
}


@pytest.mark.parametrize("form", FORMS)
def test_fit_predict_and_edit(form):
    whole = FRAME.to_arrow() if form == "arrow" else FRAME
    tree = ft.fit(whole, "y")
    assert ft.fit(FORMS[form](), "y") == tree
    assert np.array_equal(tree.predict(FORMS[form]()), tree.predict(FRAME))
    assert tree.score(FORMS[form]()) == tree.score(FRAME)
    assert tree.grow(FORMS[form](), 1) == tree.grow(whole, 1)


def test_chunks_of_a_query_whose_types_differ():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {"n": rng.integers(0, 9, 900).astype(float), "kind": rng.choice(["a", "b"], 900)}
    )
    rows["y"] = rows["n"] + 5 * (rows["kind"] == "a")
    rows.loc[:149, "kind"] = None  # so the first chunk has no type for it
    rows.loc[800:, "n"] = None
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        rows.to_sql("rows", database, index=False, dtype={"n": "INTEGER"})
        query = "SELECT * FROM rows"
        tree = ft.fit(pd.read_sql(query, database, chunksize=100), "y")
        assert tree == ft.fit(pd.read_sql(query, database), "y")
    assert set(tree.inputs) == {"n", "kind"}


def test_pandas_chunks_keep_their_index_and_a_stray_word_is_missing(tmp_path):
    lines = [f"{i % 50 if i != 500 else '?'},{i % 50 // 25}" for i in range(600)]
    path = tmp_path / "rows.csv"
    path.write_text("\n".join(["x,y", *lines]))
    with pd.read_csv(path, chunksize=100) as chunks:
        tree = ft.fit(chunks, "y")
    assert tree.nodes["threshold"][0] == 24.5
    with pd.read_csv(path, chunksize=100) as chunks:
        assert tree.predict(chunks).index.tolist() == list(range(600))


def test_a_fit_past_the_memory_limit():
    tree = ft.fit(FRAME.iter_slices(70), "y", prune=None, max_depth=3, memory_limit=30_000)
    assert tree == ft.fit(FRAME, "y", prune=None, max_depth=3)


@pytest.mark.parametrize(
    ("frames", "message"),
    [
        (iter([]), "gave no frames"),
        ([FRAME, FRAME.drop("tied")], "Frame 2 of the iterable has other columns.*'tied'"),
        ([FRAME, 3], "list that holds a int"),
        (iter([{"y": 1}]), "list_iterator that holds a dict"),
        ([FRAME, FRAME.with_columns(day=1.5)], "'day' cannot be read: its frames hold it as"),
    ],
)
def test_refusals(frames, message):
    with pytest.raises(ft.FrametreeError, match=message):
        ft.fit(frames, "y")


def test_what_the_loader_lost_in_a_chunk_is_refused_as_in_one_frame(tmp_path):
    for level, message in [("NA", "tells 'NA' from a gap"), ("01", "its frames hold it as")]:
        text = "code,y\n" + f"{level},9.5\n" * 100 + "A4,1.5\n" * 200 + ",1.5\n" * 20
        path = written(tmp_path, "rows.csv", text)
        tree = ft.fit(path, "y")
        with (
            pd.read_csv(path, chunksize=100) as chunks,
            pytest.raises(ft.FrametreeError, match=message),
        ):
            tree.predict(chunks)


def test_a_level_is_one_whether_its_chunk_held_integers_floats_or_text(tmp_path):
    rooms = ["1"] * 150 + [""] + ["2"] * 199 + ["4+"] * 50
    path = written(
        tmp_path, "rows.csv", "rooms,y\n" + "".join(f"{r},{(r == '2') * 1.5}\n" for r in rooms)
    )
    with pd.read_csv(path, chunksize=100) as chunks:
        tree = ft.fit(chunks, "y")
    assert tree == ft.fit(pd.read_csv(path), "y")
    assert tree.check(path).is_empty()
