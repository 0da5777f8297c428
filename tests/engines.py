"""Run a tree's exports: its SQL on real databases, and its module in a bare Python."""

import contextlib
import datetime
import os
import pickle
import sqlite3
import subprocess
import sys
from decimal import Decimal

import duckdb
import polars as pl
import polars.selectors as cs
import psycopg
import pytest
from warehouses import WAREHOUSES

DIALECTS = ["duckdb", "sqlite", "postgres", *WAREHOUSES]
EXPORTS = ["expr", "python", *DIALECTS]
WITHOUT_DURATIONS = ["clickhouse", "bigquery", "snowflake"]
_POSTGRES_TYPES = {
    pl.Float64: "float8", pl.Float32: "float4", pl.Int64: "int8", pl.Int32: "int4",
    pl.Boolean: "bool", pl.Date: "date", pl.Time: "time", pl.Duration: "interval",
    pl.Decimal: "numeric", pl.UInt64: "numeric", pl.Null: "float8",
}  # fmt: skip


_RUN_MODULE = """
import importlib.util, pickle, sys
assert not importlib.util.find_spec("numpy") and not importlib.util.find_spec("polars")
source, rows = pickle.load(sys.stdin.buffer)
exec(source, module := {})
names = [name for name in ("apply", "predict", "predict_proba") if name in module]
pickle.dump({name: [module[name](row) for row in rows] for name in names}, sys.stdout.buffer)
"""


def run_module(tree, frame):
    """What each function of the generated module gives, with only the standard library."""
    sent = pickle.dumps((tree.to_python(), frame.to_dicts()))
    command = [sys.executable, "-I", "-S", "-c", _RUN_MODULE]
    done = subprocess.run(command, input=sent, capture_output=True)
    assert not done.stderr
    return pickle.loads(done.stdout)


def run_export(tree, frame, route, output="prediction"):
    if route == "expr":
        return frame.select(tree.expr(output))[output].to_list()
    if route == "python":
        return run_module(tree, frame)["apply" if output == "leaf" else "predict"]
    return run_sql(tree, frame, route, output)


def storable(frame, route):
    """The rows that the engine's types can hold."""
    if route in WITHOUT_DURATIONS and pl.Duration in frame.dtypes:
        pytest.skip(f"{route} has no type for durations")
    if route not in ("mysql", "mariadb"):
        return frame
    out_of_range = (
        cs.float().is_infinite(),
        cs.duration().dt.total_hours().abs() > 838,
        ~cs.datetime(time_zone="*").dt.epoch("s").is_between(1, 2**31 - 1),
    )
    return frame.remove(pl.any_horizontal(False, *out_of_range))


def run_sql(tree, frame, dialect, output="prediction", label=None):
    return run_query(frame, dialect, tree.to_sql(dialect, output, label))


def run_query(frame, dialect, expression):
    rows = _run(frame, dialect, f"SELECT {expression} AS result_ FROM data ORDER BY position_")
    return [value for (value,) in rows]


def run_select(tree, frame, dialect, output, names=None, **options):
    """The named outputs of the whole SELECT, which must add them to the table and nothing else."""
    names = names or [output]
    quote = "`" if dialect in ("sqlite", "mysql", "mariadb", "spark", "bigquery") else '"'
    by_name = ", ".join(f"{quote}{name}{quote} AS out_{i}" for i, name in enumerate(names))
    select = tree.to_sql(dialect, output, table="data", **options)
    # The client of BigQuery's stand-in cannot return an instant.
    has_instants = dialect == "bigquery" and frame.select(cs.datetime(time_zone="*")).width
    query = f"SELECT {by_name}{'' if has_instants else ', scored.*'} FROM ({select}) AS scored"
    rows = [list(row) for row in _run(frame, dialect, f"{query} ORDER BY position_")]
    assert has_instants or {len(row) for row in rows} == {frame.width + 1 + 2 * len(names)}
    assert all(row[: len(names)] == row[-len(names) :] for row in rows)
    return {name: [row[i] for row in rows] for i, name in enumerate(names)}


def _run(frame, dialect, query):
    frame = frame.with_columns(position_=pl.int_range(pl.len()))
    if dialect in WAREHOUSES:
        frame = frame.with_columns(pl.col(pl.Categorical, pl.Enum).cast(pl.String))
    engine = ({"duckdb": _duckdb, "sqlite": _sqlite, "postgres": _postgres} | WAREHOUSES)[dialect]
    return engine(frame, query)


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
