"""How each database reads a column and writes a constant."""

from typing import Literal

from frametree.export.dialects.bigquery import BigQuery
from frametree.export.dialects.clickhouse import ClickHouse
from frametree.export.dialects.duckdb import DuckDB
from frametree.export.dialects.mysql import MySQL
from frametree.export.dialects.postgres import Postgres
from frametree.export.dialects.snowflake import Snowflake
from frametree.export.dialects.spark import Spark
from frametree.export.dialects.sqlite import SQLite
from frametree.export.dialects.standard import Dialect

__all__ = ["DIALECTS", "Dialect", "DialectName"]

DialectName = Literal[
    "duckdb", "sqlite", "postgres", "postgresql", "mysql", "mariadb", "spark", "databricks",
    "clickhouse", "bigquery", "snowflake",
]  # fmt: skip
DIALECTS: dict[str, type[Dialect]] = {
    "duckdb": DuckDB,
    "sqlite": SQLite,
    "postgres": Postgres,
    "postgresql": Postgres,
    "mysql": MySQL,
    "mariadb": MySQL,
    "spark": Spark,
    "databricks": Spark,
    "clickhouse": ClickHouse,
    "bigquery": BigQuery,
    "snowflake": Snowflake,
}
