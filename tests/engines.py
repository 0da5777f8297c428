"""Run a tree's SQL on real databases."""

import contextlib
import datetime
import os
import sqlite3
from decimal import Decimal

import duckdb
import polars as pl
import psycopg
import pytest

DIALECTS = ["duckdb", "sqlite", "postgres"]
_POSTGRES_TYPES = {
    pl.Float64: "float8", pl.Float32: "float4", pl.Int64: "int8", pl.Int32: "int4",
    pl.Boolean: "bool", pl.Date: "date", pl.Time: "time", pl.Duration: "interval",
    pl.Decimal: "numeric", pl.UInt64: "numeric", pl.Null: "float8",
}  # fmt: skip


def run_sql(tree, frame, dialect, output="prediction"):
    query = f"SELECT {tree.to_sql(dialect, output)} FROM data ORDER BY _position"
    frame = frame.with_row_index("_position").cast({"_position": pl.Int64})
    rows = {"duckdb": _duckdb, "sqlite": _sqlite, "postgres": _postgres}[dialect](frame, query)
    return [value for (value,) in rows]


def _quoted(name):
    return '"' + name.replace('"', '""') + '"'


def _duckdb(frame, query):
    with duckdb.connect() as connection:
        connection.register("arrow", frame.to_arrow())
        connection.execute("CREATE TABLE data AS FROM arrow")
        return connection.execute(query).fetchall()


def _sqlite(frame, query):
    def plain(value):
        if isinstance(value, datetime.date | datetime.time):
            return value.isoformat()
        if isinstance(value, datetime.timedelta):
            return value.total_seconds()
        return float(value) if isinstance(value, Decimal) else value

    with contextlib.closing(sqlite3.connect(":memory:")) as connection:
        connection.execute(f"CREATE TABLE data ({', '.join(map(_quoted, frame.columns))})")
        insert = f"INSERT INTO data VALUES ({', '.join('?' * frame.width)})"
        connection.executemany(insert, ([*map(plain, row)] for row in frame.iter_rows()))
        return connection.execute(query).fetchall()


def _postgres(frame, query):
    address = os.environ.get("FRAMETREE_TEST_POSTGRES")
    if not address:
        pytest.skip("FRAMETREE_TEST_POSTGRES names no server")

    def kind(dtype):
        if dtype == pl.Datetime:
            return "timestamptz" if dtype.time_zone else "timestamp"
        return _POSTGRES_TYPES.get(dtype.base_type(), "text")

    columns = ", ".join(f"{_quoted(name)} {kind(dtype)}" for name, dtype in frame.schema.items())
    with psycopg.connect(address) as connection, connection.cursor() as cursor:
        cursor.execute(f"CREATE TEMPORARY TABLE data ({columns})")
        with cursor.copy("COPY data FROM STDIN") as copy:
            for row in frame.iter_rows():
                copy.write_row(row)
        return cursor.execute(query).fetchall()
