"""Folders, formats and containers as people have them."""

import datetime
import io
import json
import os
import re
import sys
from pathlib import Path

import deltalake
import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.orc
import pyarrow.parquet as pq
import pytest
from tables import penguins, reference, textbook

import frametree as ft
from frametree.cli import main

ROWS = pl.DataFrame({"x": [1, 2], "y": [0.0, 10.0]})
TREE = textbook(ROWS)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TREE.save("tree.parquet")


def write(path, frame=ROWS):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    (frame.write_csv if path.endswith(".csv") else frame.write_parquet)(path)


def passed(data):
    return TREE.predict(data).drop("prediction").collect()


def test_only_folders_below_the_path_are_partitions(monkeypatch):
    write("region=eu/sales/p.parquet", own := ROWS.with_columns(region=pl.lit("north")))
    assert passed("region=eu/sales").equals(own)
    assert passed("region=eu/sales/*.parquet").equals(own)
    assert passed("region=*").equals(own)
    assert main(["predict", "tree.parquet", "region=eu/sales", "-o", "out.parquet"]) == 0
    assert pl.read_parquet("out.parquet").drop("prediction").equals(own)
    monkeypatch.chdir("region=eu")
    assert passed("sales").equals(own)


def test_links_are_followed_but_no_row_counts_twice():
    write("data/k=1/p.parquet")
    write("elsewhere/p.parquet")
    os.symlink("../elsewhere", "data/k=2")
    assert passed("data")["k"].to_list() == [1, 1, 2, 2]
    for target, message in (("k=1", "count twice"), (".", "count twice"), ("gone", "broken link")):
        os.symlink(target, "data/k=3")
        with pytest.raises(ft.FrametreeError, match=message):
            passed("data")
        os.unlink("data/k=3")


def test_an_unreadable_partition_is_an_error(monkeypatch):
    for k in (1, 2):
        write(f"data/k={k}/p.parquet")
    listdir = os.listdir

    def forbidding(path):  # permissions do not bind root
        if path.endswith("k=2"):
            raise PermissionError(13, "Permission denied")
        return listdir(path)

    monkeypatch.setattr(os, "listdir", forbidding)
    with pytest.raises(ft.FrametreeError, match="k=2: Permission denied"):
        textbook("data")


@pytest.mark.parametrize("path", ["out", "out/*", "out/**/*.parquet", "out/**", "out/k=*/*"])
def test_markers_and_unfinished_work_are_not_data(path):
    for name in ("k=1/p.parquet", "k=2/p.parquet", "_temporary/0/k=1/p.parquet", "k=1/.p.parquet"):
        write(f"out/{name}")
    Path("out/_SUCCESS").touch()
    assert passed(path)["k"].to_list() == [1, 1, 2, 2]


@pytest.mark.parametrize("other", ["b.jsonl", "b.orc", "b.avro", "part-1.json"])
def test_mixed_folders_are_refused(other):
    write("data/a.parquet")
    ROWS.write_ndjson(f"data/{other}")
    with pytest.raises(ft.FrametreeError, match="mixes"):
        textbook("data")


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
@pytest.mark.parametrize(
    ("values", "read_as"),
    [
        (["1", "01", "001"], "category, 3 levels +0"),
        (["01", "02", "10"], "number +0"),
        (["0.5", "1", "__HIVE_DEFAULT_PARTITION__"], "number +2"),
        (["2024-01-01", "2024-01-02", "2024-02-01"], "date +0"),
        (["2024-01-01 10%3A00%3A00", "2024-01-02 10%3A00%3A00"], "datetime +0"),
    ],
)
def test_partitions_are_typed_once_whatever_the_files_hold(values, read_as, suffix):
    for index, value in enumerate(values):
        rows = ROWS.with_columns(pl.col("x").cast([pl.Int64, pl.Int32][index % 2]), y=index / 1)
        write(f"data/k={value}/p.{suffix}", rows)
    tree = textbook("data")
    assert re.search(f"^k +{read_as}", tree.describe(), re.MULTILINE)
    assert tree.score("data") == 1
    assert textbook("data", memory_limit=1) == tree


def test_a_partition_passes_through_with_its_zeros():
    write("data/zip=007/p.parquet")
    assert passed("data")["zip"][0] == "007"


def test_orders_of_levels_are_merged():
    def ordered(name, levels):
        values = pa.DictionaryArray.from_arrays(range(len(levels)), levels, ordered=True)
        pq.write_table(pa.table({"c": values, "y": [len(level) / 1 for level in levels]}), name)

    Path("data").mkdir()
    ordered("data/a.parquet", ["lo", "high"])
    ordered("data/b.parquet", ["lo", "mid", "high"])
    assert textbook("data").nodes["known_levels"][0][0]["levels"] == ["lo", "mid", "high"]
    ordered("data/c.parquet", ["mid", "lo"])
    with pytest.raises(ft.FrametreeError, match="order the levels of 'c' differently"):
        textbook("data")


def test_an_enum_keeps_its_unused_levels():
    frame = ROWS.with_columns(x=pl.Series(["lo", "hi"], dtype=pl.Enum(["lo", "mid", "hi"])))
    frame.write_parquet("a.parquet")
    frame.write_ipc("a.arrow")
    assert textbook("a.parquet") == textbook("a.arrow") == textbook(frame)


@pytest.mark.parametrize(
    "times",
    [
        pa.array([datetime.datetime(2024, 1, 1), datetime.datetime(9999, 12, 31)]),
        pa.array([1, 2], pa.timestamp("ns")),
    ],
)
def test_int96_times_keep_their_values(times):
    table = ROWS.to_arrow().append_column("t", times)
    pq.write_table(table, "old.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    assert textbook("old.parquet", features="t") == textbook(table, features="t")
    assert main(["predict", "tree.parquet", "old.parquet", "-o", "old.parquet"]) == 0
    assert pq.read_table("old.parquet")["t"].equals(table["t"])


ODD = {
    "list view": pa.array([[1], None], pa.list_view(pa.int8())),
    "zoned struct": pa.array([{"t": 0}, None], pa.struct({"t": pa.timestamp("ms", "+05:30")})),
    "zoned list": pa.array([[0], None], pa.list_(pa.timestamp("ms", "+05:30"))),
    "union": pa.UnionArray.from_sparse(pa.array([0, 0], pa.int8()), [pa.array([1, 2])]),
}


@pytest.mark.parametrize("kind", ODD)
def test_an_unused_column_stops_nothing(kind):
    table = ROWS.to_arrow().append_column("odd", ODD[kind])
    with pa.ipc.new_stream("stream.arrow", table.schema) as writer:
        writer.write_table(table)
    for source in (table, "stream.arrow"):
        assert textbook(source) == textbook(source, exclude="odd") == TREE
        assert "Skipped: column odd" in textbook(source).describe()
    assert TREE.predict("stream.arrow").select("prediction").collect().height == 2
    if kind != "union":
        assert passed("stream.arrow")["odd"].is_null().to_list() == [False, True]
    assert main(["predict", "tree.parquet", "stream.arrow", "-o", "out.arrow"]) == 0
    assert pa.ipc.open_file("out.arrow").read_all()["odd"].equals(table["odd"])


def test_a_parquet_interval_is_skipped_and_counted():
    duckdb.sql("SELECT *, INTERVAL 3 DAY AS i FROM ROWS".replace("ROWS", '"ROWS"')).write_parquet(
        "i.parquet"
    )
    assert "Skipped: column i" in textbook("i.parquet").describe()
    assert passed("i.parquet").height == 2


def test_the_files_of_parquets_own_tests():
    single = textbook(ROWS, max_depth=0)
    for path in reference("files/parquet").iterdir():
        expected = pq.read_table(path)
        assert single.predict(path).collect().shape == (expected.num_rows, expected.num_columns + 1)


def test_a_delta_table_gives_its_current_rows(monkeypatch):
    frame = penguins().sort("island", maintain_order=True)
    for rows in (frame.with_columns(species=pl.lit("old")), frame):
        deltalake.write_deltalake("delta", rows.to_arrow(), mode="overwrite", partition_by="island")
    expected = ft.fit(frame, "species")
    assert (
        ft.fit("delta", "species") == ft.fit(deltalake.DeltaTable("delta"), "species") == expected
    )
    assert expected.predict("delta").collect()["prediction"].equals(expected.predict(frame))
    for inside in ("delta/**/*.parquet", "delta/island=Dream", "."):
        with pytest.raises(ft.FrametreeError, match="is a Delta table"):
            ft.fit(inside, "species")
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(ImportError, match=r"pip install ..\[delta\]"):
        ft.fit("delta", "species")


@pytest.mark.parametrize(
    ("marker", "name"), [("metadata/v1.metadata.json", "Iceberg"), (".hoodie/x", "Hudi")]
)
def test_other_table_formats_are_refused_by_name(marker, name):
    write("table/data/p.parquet")
    write(f"table/{marker}")
    for path in ("table", "table/data"):
        with pytest.raises(ft.FrametreeError, match=f"{name} table.*LazyFrame"):
            textbook(path)


def test_every_container_gives_the_same_tree():
    frame = penguins()
    write("data/a.parquet", frame[:100])
    write("data/b.parquet", frame[100:])
    frame.write_ndjson("rows.jsonl")
    pyarrow.orc.write_table(frame.to_arrow(), "rows.orc")
    expected = textbook(frame, "body_mass_g")
    for data in (
        ["data/a.parquet", Path("data/b.parquet")],
        Path("data").absolute().as_uri(),
        ds.dataset("data"),
        ds.dataset(frame.to_arrow()),
        frame.to_dict(as_series=False),
        frame.to_dicts(),
        "rows.jsonl",
        "rows.orc",
    ):
        assert textbook(data, "body_mass_g") == expected
        assert expected.score(data) == expected.score(frame)
    some = ds.dataset("data").filter(ds.field("island") == "Dream")
    assert textbook(some, "sex") == textbook(frame.filter(island="Dream"), "sex")
    assert expected.predict(some).collect().height == 124


def test_a_file_of_unknown_type_is_called_that():
    Path("picture.png").write_bytes(b"\x89PNG\0\0")
    with pytest.raises(ft.FrametreeError, match="a type that frametree does not read"):
        textbook("picture.png")
    with pytest.raises(ft.FrametreeError, match="is not a Parquet file"):
        ft.load("picture.png")


def test_a_tree_in_a_buffer():
    TREE.save(buffer := io.BytesIO())
    assert ft.load(buffer.getvalue()) == ft.load(io.BytesIO(buffer.getvalue())) == TREE
    with pytest.raises(ft.FrametreeError, match="binary file"):
        TREE.save(io.StringIO())


def test_a_query_on_scored_files_gives_what_it_asks_for():
    write("data.parquet", frame := pl.concat([ROWS] * 5).with_row_index())
    scored, expected = TREE.predict("data.parquet"), frame.with_columns(prediction="y").lazy()
    for query in (
        lambda rows: rows.head(3).filter(x=2),
        lambda rows: rows.filter(prediction=10).head(2).select("index"),
        lambda rows: rows.select(pl.len()),
        lambda rows: rows.select("prediction", "x").tail(1),
    ):
        assert query(scored).collect().equals(query(expected).collect())


@pytest.mark.parametrize(("first", "second"), [("a.jsonl", "b.json"), ("a.csv", "b.dat")])
def test_no_file_of_rows_is_left_out(first, second):
    Path("data").mkdir()
    for name in (first, second):
        (ROWS.write_ndjson if "json" in name else ROWS.write_csv)(f"data/{name}")
    for name in ("README.txt", "LICENSE", "plot.png", "about.md"):
        Path("data", name).write_text("hello there\n")
    Path("data/metadata.json").write_text('{"rows": 4}')
    Path(f"data/empty-{first}").touch()
    assert textbook("data") == textbook(pl.concat([ROWS, ROWS]))


def test_json_beside_another_format_is_a_note_unless_it_holds_rows():
    write("data/a.parquet")
    Path("data/b.json").write_text('{\n  "rows": 2\n}\n')
    assert textbook("data") == TREE
    for save in (ROWS.write_ndjson, ROWS.write_json):
        save("data/b.json")
        with pytest.raises(ft.FrametreeError, match=r"mixes.*b\.json"):
            textbook("data")


def test_json_ids_past_64_bits():
    ids = [2**63, 2**70 + 1]
    lines = (
        f'{{"id": {i}, "in": {{"ids": [{i}]}}, "x": {x}, "y": {y}}}\n'
        for i, (x, y) in zip(ids, ROWS.rows(), strict=True)
    )
    Path("rows.jsonl").write_text("".join(lines))
    assert textbook("rows.jsonl", exclude="id") == TREE
    assert passed("rows.jsonl")["id"].to_list() == ids


@pytest.mark.parametrize("values", [[b"\xff", b"a"], [[1], [2]]])
def test_a_column_that_text_cannot_hold_is_named(values, capsys):
    write("data.parquet", ROWS.with_columns(odd=pl.Series(values)))
    assert main(["predict", "tree.parquet", "data.parquet", "-o", "out.csv"]) == 1
    assert re.search(r"'odd'.*\.parquet", capsys.readouterr().err)
    assert not Path("out.csv").exists()


@pytest.mark.parametrize("marker", ["_spark_metadata/0", "k=1/_committed_12", "k=1/_started_12"])
def test_files_under_a_log_of_commits_are_refused(marker):
    write("out/k=1/p.parquet")
    write(f"out/{marker}")
    for path in ("out", "out/k=1", "out/*/*.parquet"):
        with pytest.raises(ft.FrametreeError, match=r"log of commits.*list of paths"):
            textbook(path)
    assert textbook([Path("out/k=1/p.parquet").absolute().as_uri()]) == TREE


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_a_folders_own_key_serves_a_tree_that_needs_it(suffix):
    for day in (1, 2):
        write(f"lake/date=2013-02-0{day}/k=a/p.{suffix}", ROWS.with_columns(y=day / 1))
    tree, top = textbook("lake"), "lake/date=2013-02-02"
    for path in (top, f"{top}/k=a", f"{top}/*/*", f"{top}/k=a/p.{suffix}"):
        assert tree.predict(path).collect()["prediction"].to_list() == [2, 2]
    assert "date" not in passed(top).columns
    write(f"{top}/k=a/p.{suffix}", ROWS.with_columns(date=datetime.date(2013, 2, 1)))
    assert tree.predict(top).collect()["prediction"].to_list() == [1, 1]


@pytest.mark.parametrize("name", ["rows.jsonl", "rows.json"])
def test_json_as_python_writes_it(name):
    values = [1.5, float("nan"), float("inf"), float("-inf")]
    rows = [{"x": 1, "NaN": 'a "NaN", Infinity \\', "v": value} for value in values]
    lines = "\n".join(map(json.dumps, rows))
    Path(name).write_text(lines if name == "rows.jsonl" else "\n" + json.dumps(rows, indent=2))
    expected = pl.DataFrame(rows).fill_nan(None)
    assert passed(name).equals(expected)
    assert textbook(name, "x") == textbook(expected, "x")
    assert main(["predict", "tree.parquet", name, "-o", "out.parquet"]) == 0
    assert pl.read_parquet("out.parquet").drop("prediction").equals(expected)


def test_the_remedy_for_a_delta_table_with_column_mapping():
    write("delta/p.parquet", ROWS.rename({"x": "col-1", "y": "col-2"}))
    fields = [
        {
            "name": name,
            "type": kind,
            "nullable": True,
            "metadata": {
                "delta.columnMapping.id": place,
                "delta.columnMapping.physicalName": f"col-{place}",
            },
        }
        for place, name, kind in ((1, "x", "long"), (2, "y", "double"))
    ]
    size = os.path.getsize("delta/p.parquet")
    actions = {
        "protocol": {"minReaderVersion": 2, "minWriterVersion": 5},
        "metaData": {
            "id": "1",
            "format": {"provider": "parquet", "options": {}},
            "schemaString": json.dumps({"type": "struct", "fields": fields}),
            "partitionColumns": [],
            "configuration": {"delta.columnMapping.mode": "name"},
        },
        "add": {"path": "p.parquet", "size": size, "partitionValues": {}}
        | {"modificationTime": 0, "dataChange": True},
    }
    Path("delta/_delta_log").mkdir()
    lines = (json.dumps({kind: action}) for kind, action in actions.items())
    Path(f"delta/_delta_log/{0:020}.json").write_text("\n".join(lines))
    with pytest.raises(ft.FrametreeError, match=re.escape("Pass DeltaTable(path).scan()")):
        textbook("delta")
    if not hasattr(deltalake.DeltaTable, "scan"):
        pytest.skip("this deltalake cannot read column mapping")
    assert textbook(deltalake.DeltaTable("delta").scan()) == TREE


@pytest.mark.parametrize("ids", ["", ", FIELD_IDS 'auto'"])
@pytest.mark.parametrize("rows", [0, 300_000])
def test_duckdbs_own_types_pass_through(rows, ids):
    odd = f"""to_days(x::INT) + INTERVAL 1 MONTH AS "{"é" * 70}", TIME '10:00' AS t,
        TIMETZ '12:00:00+00' AS tz, [INTERVAL 2 HOUR, NULL] AS l, {{'s': tz, 'b': t}} AS s"""
    duckdb.sql(
        f"COPY (SELECT x, {odd} FROM range({rows}) r(x)) TO 'in.parquet' (FORMAT parquet{ids})"
    )
    assert main(["predict", "tree.parquet", "in.parquet", "-o", "out.parquet"]) == 0
    before = duckdb.sql("FROM 'in.parquet'")
    after = duckdb.sql("SELECT * EXCLUDE prediction FROM 'out.parquet'")
    assert after.types == before.types
    assert (len(after), len(after.except_(before))) == (rows, 0)
    assert pq.read_table("out.parquet").drop(["prediction"]).equals(pq.read_table("in.parquet"))


def test_files_that_spell_a_name_differently_are_refused():
    ROWS.write_parquet("1.parquet")
    ROWS.rename({"x": "X "}).write_parquet("2.parquet")
    with pytest.raises(ft.FrametreeError, match="give it one name"):
        TREE.predict(["1.parquet", "2.parquet"])
    for name in ("note", "Note"):  # which the tree does not use
        ROWS.with_columns(pl.lit("a").alias(name)).write_parquet(f"{name.islower()}.parquet")
    assert TREE.predict(["True.parquet", "False.parquet"]).collect().height == 4


def test_files_with_two_separators_do_not_share_a_decimal_comma():
    Path("1.csv").write_text("x;k\n1;1\n2,5;1\n")
    Path("2.csv").write_text("x,k\n1.250,1\n")
    Path("3.csv").write_text("x;k\n2;1\n")
    with pytest.raises(ft.FrametreeError, match="differ in separator"):
        TREE.predict(["1.csv", "2.csv"])
    Path("4.csv").write_text("x,k\n1,1\n")
    assert TREE.predict(["3.csv", "4.csv"]).collect()["prediction"].to_list() == [10, 0]


@pytest.mark.parametrize("order", [1, -1])
def test_a_column_that_pandas_wrote_empty_fits_any_kind(order):
    ROWS.with_columns(note=pl.lit(None, pl.Float64)).write_parquet("1.parquet")
    ROWS.with_columns(note=pl.lit("late")).write_parquet("2.parquet")
    found = TREE.predict(["1.parquet", "2.parquet"][::order]).collect()
    assert found["note"].to_list() == [None, None, "late", "late"][::order]
