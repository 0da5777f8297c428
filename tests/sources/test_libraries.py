"""Other libraries' tables, on the real library and in a process with a time limit."""

from pathlib import Path

import duckdb
import pyarrow as pa
import pytest
from tables import penguins, python

import frametree as ft

CHECK = """
import os
import duckdb, polars as pl, pyarrow as pa, pyarrow.dataset as ds
import frametree as ft
from tables import penguins

os.chdir({folder!r})
frame = penguins()
frame.write_parquet("rows.parquet")
expected = ft.fit(frame, "species")
{setup}
for table in ({tables},):
    assert ft.fit(table, "species") == expected
    assert ft.fit(table, "species", memory_limit="50kB") == expected
    assert expected.score(table) == expected.score(frame)
    assert expected.segments(table).equals(expected.segments(frame))
    predicted = expected.predict(table)
    if isinstance(predicted, pl.LazyFrame):
        predicted = predicted.collect()["prediction"]
    assert pl.Series(predicted).equals(expected.predict(frame))
print("same")
"""
DELTA = """
from deltalake import DeltaTable
frame.reverse().write_delta("lake")
frame.write_delta("lake", mode="overwrite")
"""
ICEBERG = """
from pyiceberg.catalog.sql import SqlCatalog
catalog = SqlCatalog("lake", uri="sqlite:///:memory:", warehouse="file://" + os.getcwd())
catalog.create_namespace("birds")
iceberg = catalog.create_table("birds.penguins", frame.to_arrow().schema)
iceberg.append(frame.reverse().to_arrow())
iceberg.overwrite(frame.to_arrow())
"""
LIBRARIES = {
    "delta": (DELTA, 'pl.scan_delta("lake"), "lake", DeltaTable("lake")'),
    "iceberg": (ICEBERG, "pl.scan_iceberg(iceberg), pl.scan_iceberg(iceberg).select(pl.all())"),
    "duckdb": ("", 'duckdb.read_parquet("rows.parquet"), duckdb.sql("FROM frame").pl(lazy=True)'),
    "dataset": (
        'dataset = ds.dataset("rows.parquet")',
        'dataset, dataset.filter(ds.field("species") != ""), pl.scan_pyarrow_dataset(dataset)',
    ),
}


def run(code):
    return python(code, PYTHONPATH=str(Path(__file__).parents[1])).stdout


@pytest.mark.slow
@pytest.mark.parametrize("library", LIBRARIES)
def test_a_table_gives_the_answers_of_its_frame(library, tmp_path):
    setup, tables = LIBRARIES[library]
    assert run(CHECK.format(folder=str(tmp_path), setup=setup, tables=tables)) == "same\n"


REFUSALS = """
import duckdb, polars as pl, frametree as ft
connection = duckdb.connect()
rows = connection.sql("SELECT range AS x, 'a' || range % 2 AS y, range - 9 AS w FROM range(300000)")
tree = ft.fit(pl.DataFrame({"y": [1, 2], "z": [0.0, 1.0]}), "z", prune=None)
for call in (
    lambda: ft.fit(rows, "absent"),
    lambda: ft.fit(rows, "y", weight="w", memory_limit="1MB"),
    lambda: ft.split_candidates(rows, "absent", "x"),
    *(lambda m=m: m(rows) for m in (tree.predict, tree.score, tree.check, tree.refit, tree.drift)),
):
    try:
        call()
    except ft.FrametreeError:
        print(connection.sql("SELECT 1").fetchall()[0][0], end="")
"""


def test_a_refusal_leaves_a_duckdb_connection_free():
    assert run(REFUSALS) == "1" * 8


def test_a_stream_loses_no_rows_to_a_mistake_and_is_never_read_twice():
    reader = penguins().to_arrow().to_reader(max_chunksize=50)
    with pytest.raises(ft.FrametreeError, match="no column 'kind'"):
        ft.fit(reader, "kind")
    tree = ft.fit(reader, "species")
    assert tree == ft.fit(penguins(), "species")
    with pytest.raises(ft.FrametreeError, match="earlier call has read"):
        tree.predict(reader)


def test_a_relation_with_no_rows_gives_no_predictions():
    frame = penguins()
    tree = ft.fit(frame, "species")
    assert tree.predict(duckdb.sql("FROM frame LIMIT 0")) == pa.array([], pa.large_string())
