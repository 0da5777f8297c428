"""What is particular to one warehouse: its settings, its types and what it is refused."""

import datetime

import numpy as np
import polars as pl
import pytest
from engines import WITHOUT_DURATIONS, run_select, run_sql
from tables import textbook
from warehouses import clickhouse_session, mysql_connection

import frametree as ft

HOURS = pl.Series([datetime.datetime(2024, 3, 9) + datetime.timedelta(hours=h) for h in range(72)])


def hourly_tree(calendar):
    frame = pl.DataFrame({"t": HOURS, "y": HOURS.dt.hour() % 2 * 1.0})
    return textbook(frame, calendar=calendar), frame["y"].to_list()


@pytest.mark.parametrize("name", WITHOUT_DURATIONS)
def test_durations_are_refused_where_no_type_holds_them(name):
    tree = textbook(pl.DataFrame({"wait": HOURS - HOURS[0], "y": np.arange(72.0)}), max_depth=1)
    with pytest.raises(ft.FrametreeError, match=f"'wait', and {name} has no type.*seconds"):
        tree.to_sql(name)


def test_a_name_that_spark_would_take_for_a_variable_is_refused():
    with pytest.raises(ft.FrametreeError, match="for a variable"):
        textbook(pl.DataFrame({"${env:HOME}": [1, 2], "y": [0.0, 1.0]})).to_sql("databricks")


@pytest.mark.parametrize("dialect", ["mysql", "mariadb"])
@pytest.mark.parametrize("charset", ["utf8mb4", "latin1"])
@pytest.mark.parametrize("mode", ["", "NO_BACKSLASH_ESCAPES,ANSI_QUOTES"])
@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
def test_mysql_under_any_mode_and_character_set(dtype, mode, charset, dialect):
    levels = ["é", "e", "É", "\\", "\\'", "e "]
    labels = ["é", "e", "ü", "\\", "\\'", "e" if dtype == pl.String else "f"]
    tree = textbook(pl.DataFrame({"c": pl.Series(levels, dtype=dtype), "y": labels}))
    rows = " UNION ALL ".join(
        f"SELECT CONVERT(X'{level.encode('latin1').hex()}' USING latin1) c" for level in levels
    )
    connection = mysql_connection(dialect)
    with connection.cursor() as cursor:
        try:
            connection.set_character_set(charset)
            cursor.execute(f"SET sql_mode = '{mode}'")
            cursor.execute(f"SELECT {tree.to_sql(dialect)} FROM ({rows}) data")
            assert [label for (label,) in cursor] == labels
        finally:
            connection.set_character_set("utf8mb4")
            cursor.execute("SET sql_mode = DEFAULT")


@pytest.mark.parametrize("dialect", ["mysql", "mariadb"])
@pytest.mark.parametrize("calendar", [False, True])
def test_a_zero_date_in_mysql_is_missing(calendar, dialect):
    frame = pl.DataFrame({"t": HOURS.extend_constant(None, 9)})
    tree = textbook(
        frame.with_columns(y=(pl.col("t").dt.hour() > 11).fill_null(True)), calendar=calendar
    )
    with mysql_connection(dialect).cursor() as cursor:
        cursor.execute("CREATE TEMPORARY TABLE zero (t DATETIME)")
        cursor.execute("INSERT IGNORE INTO zero VALUES ('0000-00-00')")
        cursor.execute(f"SELECT {tree.to_sql(dialect, 'leaf')} FROM zero")
        found = cursor.fetchone()
        cursor.execute("DROP TABLE zero")
    assert found == (tree.apply({"t": None}),)


@pytest.mark.parametrize("dialect", ["mysql", "mariadb"])
def test_mysql_has_no_infinite_level_and_takes_no_word_for_zero(dialect):
    levels = pl.DataFrame({"x": [1.0, np.inf, 2.0], "y": [0.0, 5.0, 1.0]}).to_pandas()
    tree = textbook(levels.astype({"x": "category"}))
    assert run_sql(tree, pl.DataFrame({"x": [1.0, 2.0]}), dialect) == [0, 1]
    text = pl.DataFrame({"x": [*map(str, range(20)), "?"], "y": [0.0] * 10 + [1.0] * 11})
    scored = run_select(textbook(text), pl.DataFrame({"x": ["0", "many"]}), dialect, "prediction")
    assert scored == {"prediction": [0, None]}


@pytest.mark.parametrize("dialect", ["clickhouse"])
@pytest.mark.parametrize("calendar", [False, True])
@pytest.mark.parametrize("kind", ["DateTime", "DateTime64(3)", "DateTime('Asia/Tokyo')"])
def test_the_session_does_not_move_naive_times_in_clickhouse(kind, calendar, dialect):
    tree, expected = hourly_tree(calendar)
    session = clickhouse_session()
    zone = "'Asia/Tokyo'" if "Tokyo" in kind else "serverTimezone()"
    session.query(
        f"CREATE OR REPLACE TABLE hours (t {kind}) ENGINE = Memory AS SELECT "
        f"toDateTime('2024-03-09 00:00:00', {zone}) + INTERVAL number HOUR FROM numbers(72)"
    )
    found = session.query(f"SELECT {tree.to_sql(dialect)} FROM hours ORDER BY t", "ArrowTable")
    assert found[0].to_pylist() == expected
