"""Frames of other engines, which come as Arrow streams."""

import pytest
from tables import penguins
from warehouses import spark_session

import frametree as ft


def assert_fits_as_the_file(read, path):
    penguins().write_parquet(path)
    tree, frame = ft.fit(path, "species"), read(str(path))
    assert ft.fit(frame, "species") == tree
    assert tree.predict(frame).to_pylist() == tree.predict(penguins()).to_list()
    assert tree.check(frame).is_empty()


@pytest.mark.filterwarnings("ignore:.*is deprecated, use:DeprecationWarning")
def test_ibis(tmp_path):
    import ibis

    assert_fits_as_the_file(ibis.duckdb.connect().read_parquet, tmp_path / "rows.parquet")


@pytest.mark.filterwarnings("ignore:PySpark does not yet fully support pandas")
@pytest.mark.parametrize("dialect", ["spark"])  # which puts it among the engines
def test_spark(dialect, tmp_path):
    assert_fits_as_the_file(spark_session().read.parquet, tmp_path / "rows.parquet")
