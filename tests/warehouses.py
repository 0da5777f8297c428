"""The engines of `make test-engines`. Each starts once, in a zone that is not UTC.

Rows go in by the engine's own driver, or as literals that share no code with the product's.
"""

import atexit
import datetime
import functools
import math
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

SESSION_ZONE = "America/New_York"
UTC = datetime.UTC


@functools.cache
def _folder(name):
    folder = Path(tempfile.mkdtemp(prefix=name))
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return folder


def _as_arrow(frame):
    """With times of day in microseconds."""
    table = frame.to_arrow(compat_level=pl.CompatLevel.oldest())
    fields = (f.with_type(pa.time64("us")) if pa.types.is_time(f.type) else f for f in table.schema)
    return table.cast(pa.schema(fields))


def _as_parquet(frame, name):
    path = _folder(name) / f"{time.monotonic_ns()}.parquet"
    pq.write_table(_as_arrow(frame), path)
    return path


def _type(dtype, types):
    if dtype == pl.Decimal:
        return types[pl.Decimal].format(scale=dtype.scale)
    key = "instant" if getattr(dtype, "time_zone", None) else dtype.base_type()
    return types[key]


def _ticked(name):
    return "`" + name.replace("`", "``") + "`"


@functools.cache
def mysql_connection(server):
    import pymysql

    program = shutil.which(
        os.environ.get("FRAMETREE_TEST_MYSQLD", "") if server == "mysql" else "mariadbd"
    )
    if not program:
        pytest.skip("FRAMETREE_TEST_MYSQLD names no program, or mariadbd is not on the PATH")
    folder = _folder(server)
    command = [program, "--no-defaults", f"--datadir={folder / 'data'}"]
    command += ["--user=root"] * (os.geteuid() == 0)
    (folder / "data").mkdir()
    if server == "mysql":
        subprocess.run([*command, "--initialize-insecure"], check=True, capture_output=True)
    command += [f"--socket={folder / 'socket'}", "--skip-networking"]
    command += ["--mysqlx=OFF" if server == "mysql" else "--skip-grant-tables"]
    process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
    atexit.register(lambda: (process.kill(), process.wait()))
    while not (folder / "socket").exists():
        assert process.poll() is None
        time.sleep(0.1)
    connection = pymysql.connect(unix_socket=str(folder / "socket"), user="root", autocommit=True)
    connection.query("CREATE DATABASE tests")
    connection.select_db("tests")
    return connection


_MYSQL_TYPES = {
    pl.Float64: "DOUBLE", pl.Float32: "FLOAT", pl.Int64: "BIGINT", pl.Int32: "INT",
    pl.Null: "DOUBLE", pl.Boolean: "BOOLEAN", pl.Decimal: "DECIMAL(38, {scale})", pl.Date: "DATE",
    pl.Datetime: "DATETIME(6)", "instant": "TIMESTAMP(6) NULL", pl.Time: "TIME(6)",
    pl.Duration: "TIME(6)", pl.String: "TEXT CHARACTER SET utf8mb4",
}  # fmt: skip


def mysql(frame, query, server="mysql"):
    def plain(value):
        if isinstance(value, datetime.datetime) and value.tzinfo:
            return value.astimezone(UTC).replace(tzinfo=None)
        return None if isinstance(value, float) and math.isnan(value) else value

    columns = (f"{_ticked(n)} {_type(dtype, _MYSQL_TYPES)}" for n, dtype in frame.schema.items())
    with mysql_connection(server).cursor() as cursor:
        cursor.execute("SET time_zone = '+00:00'")
        cursor.execute("DROP TABLE IF EXISTS data")
        cursor.execute(f"CREATE TEMPORARY TABLE data ({', '.join(columns)})")
        insert = f"INSERT INTO data VALUES ({', '.join(['%s'] * frame.width)})"
        cursor.executemany(insert, [[*map(plain, row)] for row in frame.iter_rows()])
        cursor.execute("SET time_zone = '-04:30'")
        cursor.execute(query)
        return cursor.fetchall()


@functools.cache
def spark_session():
    from pyspark.sql import SparkSession

    os.environ |= {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    settings = {
        "spark.ui.enabled": "false",
        "spark.driver.host": "127.0.0.1",
        "spark.sql.shuffle.partitions": 1,
        "spark.sql.session.timeZone": SESSION_ZONE,
        "spark.sql.timeType.enabled": "true",
        "spark.sql.warehouse.dir": str(_folder("spark")),
    }
    return SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()


def spark(frame, query):
    def typed(name, dtype):
        if dtype == pl.Duration:
            return f"{_ticked(name)} * INTERVAL '0.000001' SECOND AS {_ticked(name)}"
        return f"CAST({_ticked(name)} AS TIME) AS {_ticked(name)}" if dtype == pl.Time else None

    stored = frame.with_columns(
        pl.col(pl.Duration).dt.total_microseconds(), pl.col(pl.Time).dt.to_string("%T%.6f")
    )
    table = spark_session().read.parquet(str(_as_parquet(stored, "spark")))
    columns = (typed(name, dtype) or _ticked(name) for name, dtype in frame.schema.items())
    table.selectExpr(*columns).createOrReplaceTempView("data")
    return spark_session().sql(query).collect()


@functools.cache
def clickhouse_session():
    from chdb.session import Session

    session = Session()
    session.query(f"SET session_timezone = '{SESSION_ZONE}', transform_null_in = 1")
    return session


def clickhouse(frame, query):
    session, path = clickhouse_session(), _as_parquet(frame, "clickhouse")
    session.query(f"CREATE OR REPLACE TABLE data ENGINE = Memory AS SELECT * FROM file('{path}')")
    return [row.values() for row in session.query(query, "ArrowTable").to_pylist()]


_BIGQUERY_TYPES = {
    pl.Float64: "FLOAT64", pl.Float32: "FLOAT64", pl.Int64: "INT64", pl.Int32: "INT64",
    pl.Null: "FLOAT64", pl.Boolean: "BOOL", pl.Decimal: "BIGNUMERIC", pl.Date: "DATE",
    pl.Datetime: "DATETIME", "instant": "TIMESTAMP", pl.Time: "TIME", pl.String: "STRING",
}  # fmt: skip


@functools.cache
def _zetasql():
    from zetasql import api, types

    language = types.LanguageOptions.maximum_features()
    language.product_mode = types.ProductMode.PRODUCT_EXTERNAL  # BigQuery's types alone
    functions = types.ZetaSQLBuiltinFunctionOptions(language_options=language)
    catalog = api.CatalogBuilder("tests").with_builtin_functions(functions).build()
    return types.AnalyzerOptions(language_options=language, default_timezone=SESSION_ZONE), catalog


def bigquery(frame, query):
    """On ZetaSQL, which is BigQuery's analyser with a reference evaluator."""
    from zetasql.api import PreparedQuery

    def coded(text):
        return "".join(c if c.isalnum() or c in " .:+-" else f"\\U{ord(c):08x}" for c in text)

    def literal(value):
        if isinstance(value, datetime.datetime) and value.tzinfo:
            value = value.astimezone(UTC)
        return "NULL" if value is None else f"'{coded(str(value))}'"

    columns = ", ".join(
        f"CAST([{', '.join(map(literal, column))}, ''][OFFSET(i)] "
        f"AS {_type(column.dtype, _BIGQUERY_TYPES)}) AS `{coded(column.name)}`"
        for column in frame
    )
    table = f"WITH data AS (SELECT {columns} FROM UNNEST(GENERATE_ARRAY(0, {len(frame) - 1})) i) "
    options, catalog = _zetasql()
    builder = PreparedQuery.builder().set_sql(table + query).set_analyzer_options(options)
    with builder.set_catalog(catalog).prepare() as prepared:
        rows = prepared.execute().to_proto().content.table_data.row
    return [[next((v for _, v in cell.ListFields()), None) for cell in row.cell] for row in rows]


def snowflake(frame, query):
    """On fakesnow, which parses Snowflake's SQL and runs it on DuckDB."""
    from fakesnow.instance import FakeSnow

    # It makes JSON of a VARIANT, and loses the type.
    query = re.sub(r'TYPEOF\(TO_VARIANT\(("(?:[^"]|"")*")\)\)', r"TYPEOF(\1)", query)
    server = FakeSnow()
    with warnings.catch_warnings(action="ignore", category=UserWarning), server.duck_conn:
        connection = server.connect(database="tests", schema="tests")
        server.duck_conn.from_arrow(_as_arrow(frame)).create("tests.tests.data")
        return connection.cursor().execute(query).fetchall()


WAREHOUSES = {
    "mysql": mysql,
    "mariadb": functools.partial(mysql, server="mariadb"),
    "spark": spark,
    "clickhouse": clickhouse,
    "bigquery": bigquery,
    "snowflake": snowflake,
}
