"""No way of writing a result or a model loses a file that was there."""

import gzip
import os
import re
from pathlib import Path

import polars as pl
import pyarrow.dataset as ds
import pytest
from tables import textbook

import frametree as ft
from frametree.cli import main
from frametree.sources import scanning

ROWS = pl.DataFrame({"x": range(2000), "y": ["a"] * 1000 + ["b"] * 1000})
TREE = textbook(ROWS)
FORMATS = ["csv", "parquet", "ipc", "ndjson"]
QUERIES = {
    "predict": TREE.predict,
    "apply": TREE.apply,
    "proba": TREE.predict_proba,
    "rows": lambda data: TREE.rows(data, 1),
    "some": lambda data: TREE.predict(data).select("prediction").head(3),
    "count": lambda data: TREE.predict(data).select(pl.len()),
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data").mkdir()
    TREE.save("tree.parquet")


def stored(kind):
    """A file, and the other names that it goes by."""
    getattr(ROWS, f"write_{kind}")(name := f"data/in[1].{kind}")
    # Whole paths, since a failed sink may open its file after the test has left this folder.
    soft, hard = os.path.abspath(f"soft.{kind}"), os.path.abspath(f"hard.{kind}")
    os.symlink(name, soft)
    os.link(name, hard)
    return name, soft, hard


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("query", QUERIES)
def test_a_sink_onto_a_small_input_gets_the_whole_result(query, kind):
    names = stored(kind)
    expected = QUERIES[query](names[0]).collect()
    for source in (*names, "data", "data/in*"):
        for sink in names:
            getattr(ROWS, f"write_{kind}")(names[0])
            getattr(QUERIES[query](source), f"sink_{kind}")(sink)
            written = getattr(pl, f"read_{kind}")(Path(sink).read_bytes())
            assert written.cast(pl.String).equals(expected.cast(pl.String))


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("query", QUERIES)
def test_a_sink_onto_a_large_input_is_refused(query, kind, monkeypatch):
    name, soft, _ = stored(kind)
    before, expected = Path(name).read_bytes(), QUERIES[query](name).collect()
    monkeypatch.setattr(scanning, "MOST_HELD_BYTES", 0)
    for source, sink in [
        (name, name),
        ("data", name),
        ("data/*", name),
        (soft, name),
        (soft, soft),
    ]:
        assert QUERIES[query](source).collect().equals(expected)
        with pytest.raises(pl.exceptions.PolarsError, match="also reads"):
            getattr(QUERIES[query](source), f"sink_{kind}")(sink)
        assert Path(name).read_bytes() == before


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("link", ["soft", "hard"])
def test_a_sink_through_a_link_never_gives_a_short_result_in_silence(link, kind, monkeypatch):
    monkeypatch.setattr(scanning, "MOST_HELD_BYTES", 0)
    name, soft, hard = stored(kind)
    query = TREE.predict(name)
    try:
        getattr(query, f"sink_{kind}")(soft if link == "soft" else hard)
    except (ft.FrametreeError, pl.exceptions.PolarsError) as error:
        outcome = re.search("changed after|also reads", str(error))
    else:
        outcome = getattr(pl, f"read_{kind}")(Path(name).read_bytes()).height == ROWS.height
    assert outcome
    assert outcome is True or kind not in ("csv", "ndjson")  # whose rows are held in memory


def test_a_large_input_that_changes_under_a_query_is_an_error(monkeypatch):
    monkeypatch.setattr(scanning, "MOST_HELD_BYTES", 0)
    monkeypatch.setattr("frametree.sources.text.default_limit", lambda: 0)
    name, *_ = stored("csv")
    query = TREE.predict(name)
    ROWS.head(100).write_csv(name)
    with pytest.raises((ft.FrametreeError, pl.exceptions.PolarsError), match="changed after"):
        query.collect()


def test_a_sink_onto_a_datasets_file_is_refused():
    name, *_ = stored("parquet")
    with pytest.raises(pl.exceptions.PolarsError, match="also reads"):
        TREE.predict(ds.dataset("data")).sink_parquet(name)
    assert pl.read_parquet(name, glob=False).equals(ROWS)


@pytest.mark.parametrize(("name", "pack"), [("in.csv", bytes), ("in.csv.gz", gzip.compress)])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_the_command_keeps_a_file_whose_lines_it_would_lose(name, pack, encoding, capsys):
    table = 'x,note\r\n1,"two\r\nlines"\r\n1500,b\r\n7,c\r\n'
    for text in (f"Sales\r\n{table}", f"Sales\r\n\r\n{table}(3 rows)\r\n", f"sep=,\r\n{table}"):
        Path(name).write_bytes(before := pack(text.encode(encoding)))
        assert main(["predict", "tree.parquet", name, "-o", name]) == 1
        assert "would lose the lines" in capsys.readouterr().err
        assert Path(name).read_bytes() == before
    Path(name).write_bytes(pack(f"{table}\r\n".encode(encoding)))
    assert main(["predict", "tree.parquet", name, "-o", name]) == 0
    assert ft.read_text(name)["prediction"].to_list() == ["a", "b", "a"]


def test_the_command_keeps_each_of_several_inputs(capsys):
    for name in ("a.csv", "b.csv"):
        ROWS.write_csv(name)
    assert main(["predict", "tree.parquet", "a.csv", "b.csv", "-o", "a.csv"]) == 1
    assert "destroy an input" in capsys.readouterr().err


@pytest.mark.parametrize("kind", FORMATS)
def test_a_model_does_not_replace_a_table(kind, capsys):
    names = stored(kind)
    before = Path(names[0]).read_bytes()
    ROWS.write_csv("train.csv")
    for name in names:
        with pytest.raises(ft.FrametreeError, match="not a frametree model"):
            TREE.save(name)
        assert main(["fit", "train.csv", "--target", "y", "-o", name]) == 1
        assert "not a frametree model" in capsys.readouterr().err
        assert Path(name).read_bytes() == before


def test_a_model_replaces_a_model_in_any_state():
    whole = Path("tree.parquet").read_bytes()
    for content in (whole, b"", whole[:5], whole[:-50], whole[:4] + bytes(200) + whole[204:]):
        Path("tree.parquet").write_bytes(content)
        TREE.save("tree.parquet")
        assert ft.load("tree.parquet") == TREE
