"""Saving, loading and damage."""

import copy
import hashlib
import json
import multiprocessing
import os
import pickle
import re
import signal
import struct
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from polars.testing import assert_series_equal
from tables import ROOT, friedman, messy, penguins

import frametree as ft
from frametree.model.checksum import checksum

HEADER = b"frametree.header"
SAVED = ROOT / "tests" / "saved"
MODELS = sorted(SAVED.glob("v*/*.parquet"))


@pytest.fixture(scope="module")
def tree():
    return ft.fit(penguins(), "species")


def test_there_are_saved_models():
    assert len(MODELS) >= 5


@pytest.mark.parametrize("path", MODELS, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_models_saved_by_every_release_still_load(path, tmp_path):
    tree, expected = ft.load(path), json.loads(path.with_suffix(".json").read_text())
    rows = penguins()[::7]
    assert tree.apply(rows).to_list() == expected["leaf"]
    values = expected["prediction"]
    assert tree.predict(rows).to_list() == (
        values if tree.classes else pytest.approx(values, 1e-12)
    )
    assert tree.pruning_path["leaves"].to_list() == expected["path"]
    tree.save(tmp_path / "again.parquet")
    again = ft.load(tmp_path / "again.parquet")
    assert again == tree == pickle.loads(pickle.dumps(tree)) == copy.deepcopy(tree)
    assert (again.describe(), again.to_html()) == (tree.describe(), tree.to_html())
    assert again.nodes.equals(tree.nodes)


def test_any_reader_can_query_the_file(tree, tmp_path):
    path = tmp_path / "tree[1].parquet"
    tree.save(path)
    assert pl.read_parquet(path, glob=False).equals(tree.nodes)
    assert ft.Tree.from_arrow(pq.read_table(path)) == tree
    path = path.rename(tmp_path / "tree.parquet")
    leaves = duckdb.sql(f"""SELECT sum(rows) FROM '{path}' WHERE "left" IS NULL""")
    assert leaves.fetchall() == [(344,)]


def test_a_tree_cannot_be_changed():
    tree = ft.fit(penguins(), "species")
    before = copy.deepcopy((tree.to_arrow().to_pydict(), tree.features, tree.classes))
    tree.nodes[0, "threshold"] = -1.0
    tree.pruning_path[0, "alpha"] = -1.0
    tree.features.clear()
    tree.classes.clear()
    with pytest.raises(AttributeError):
        tree.depth = 1
    assert (tree.to_arrow().to_pydict(), tree.features, tree.classes) == before


def test_migration_keeps_the_levels_and_pins_the_old_defaults():
    for name, criterion, shrinkage in [
        ("classification", "gini", 0),
        ("linear", "squared_error", "cv"),
    ]:
        path = SAVED / "v1" / f"{name}.parquet"
        old, table = json.loads(pq.read_metadata(path).metadata[HEADER]), ft.load(path).to_arrow()
        options = json.loads(table.schema.metadata[HEADER])["options"]
        assert (options["criterion"], options["shrinkage"]) == (criterion, shrinkage)
        assert table["known_levels"][0].as_py() == [
            {"column": c["name"], "levels": c["levels"]} for c in old["columns"] if c["levels"]
        ]
        assert ft.load(path).pruning_path.to_dict(as_series=False) == old["tuning"]["path"]


def test_free_text_that_no_split_names_is_not_stored(tmp_path):
    texts = ["good", "bad"] * 200 + [f"секрет {index}" for index in range(3000)]
    frame = pl.DataFrame({"c": texts, "y": [9.0, -9.0] * 200 + [0.0] * 3000})
    for source, limit in ((frame, None), (frame.lazy(), 30_000)):
        tree = ft.fit(source, "y", max_depth=2, prune=None, memory_limit=limit)
        tree.save(tmp_path / "tree.parquet")
        table = pq.read_table(tmp_path / "tree.parquet")
        assert (tree.n_leaves, ft.load(tmp_path / "tree.parquet")) == (3, tree)
        assert table["known_levels"][0].as_py() == [{"column": "c", "levels": ["bad", "good"]}]
        assert "секрет" not in f"{table.to_pydict()}{json.loads(table.schema.metadata[HEADER])}"
        assert "is not good" in tree.to_html()


def test_a_pruned_tree_is_small_and_keeps_its_path(tmp_path):
    tree = ft.fit(friedman(50_000), "y").prune(leaves=3)
    tree.save(path := tmp_path / "tree.parquet")
    assert tree.pruning_path.height > 3000
    assert ft.load(path).pruning_path.equals(tree.pruning_path)
    assert path.stat().st_size < 300_000
    assert len(pq.read_metadata(path).metadata[HEADER]) < 5000


def test_the_checksum_is_of_values_and_not_of_their_printing():
    def framed(*parts):
        return b"".join(struct.pack("<q", len(part)) + part for part in parts)

    table = pa.table({"n": pa.array([7, None], pa.int16()), "s": ["é", ""]})
    expected = framed(b"note", b"n", b"\0\1", b"int16", b"\7\0")
    expected += framed(b"s", b"\0\0", struct.pack("<2q", 2, 0), "é".encode())
    assert checksum(table, [b"note"]) == hashlib.sha256(expected).hexdigest().encode()


@pytest.mark.slow
@pytest.mark.parametrize("path", MODELS[:3], ids=lambda path: path.stem)
def test_a_damaged_file_is_refused_or_identical(path, tmp_path):
    original, content, rng = ft.load(path), path.read_bytes(), np.random.default_rng(0)
    damaged = [content[:length] for length in rng.integers(0, len(content), 20)]
    for bit in rng.integers(0, 8 * len(content), 300):
        flipped = bytearray(content)
        flipped[bit // 8] ^= 1 << bit % 8
        damaged.append(flipped)
    refused = 0
    for version in damaged:
        (tmp_path / "damaged.parquet").write_bytes(version)
        try:
            loaded = ft.load(tmp_path / "damaged.parquet")
        except ft.FrametreeError:
            refused += 1
        else:
            assert loaded.to_arrow().equals(original.to_arrow(), check_metadata=True)
    assert refused > 50


def edited(table, name, row, value):
    values = table[name].to_pylist()
    values[row] = value
    index = table.schema.get_field_index(name)
    return table.set_column(index, name, pa.array(values, table[name].type))


def test_foreign_edited_and_newer_files(tree, tmp_path):
    path = tmp_path / "tree.parquet"
    tree.save(path)
    table = pq.read_table(path)
    newer = table.replace_schema_metadata(table.schema.metadata | {b"frametree.version": b"99"})
    header = table.schema.metadata[b"frametree.header"].replace(b"Gentoo", b"Gentle")
    renamed = table.replace_schema_metadata(table.schema.metadata | {b"frametree.header": header})
    versions = [(edited(table, "threshold", 0, 1.0), "checksum"), (renamed, "checksum")]
    for version, message in [
        *versions,
        (newer, "version '99'.*Upgrade"),
        (tree.to_arrow(), "no checksum"),
    ]:
        pq.write_table(version, path)
        with pytest.raises(ft.FrametreeError, match=message):
            ft.load(path)
    with pytest.raises(ft.FrametreeError, match="not a frametree model"):
        ft.load(ROOT / "examples" / "penguins.parquet")
    with pytest.raises(ft.FrametreeError, match="No such file"):
        ft.load(tmp_path / "absent")


@pytest.mark.parametrize(
    ("name", "row", "value"),
    [
        ("left", 1, 0),
        ("left", 0, None),
        ("left", -1, 3),
        ("right", 0, 10**9),
        ("right", 0, -1),
        ("right", 1, 1),
        ("parent", 2, 2),
        ("depth", 3, 10**12),
        ("feature", 0, "nowhere"),
        ("feature", 0, None),
        ("feature", 0, "island"),
        ("threshold", 0, float("nan")),
        ("exact_threshold", 0, "1; DROP TABLE"),
        ("missing_left", 0, None),
        ("probabilities", 2, [1.0]),
        ("probabilities", 2, [None, 0.5, 0.5]),
        ("weight", 2, None),
    ],
)
def test_a_table_that_is_not_a_tree_is_refused(tree, name, row, value):
    with pytest.raises(ft.FrametreeError, match="not a valid model"):
        ft.Tree.from_arrow(edited(tree.to_arrow(), name, row, value))


def changes(value):
    """Some other values of the same shape."""
    if isinstance(value, bool):
        return [not value]
    if isinstance(value, int | float):
        return [value + 1, -value]
    if isinstance(value, str):
        return ["class 0", "class 1", "smooth", "1.5"]
    if isinstance(value, dict):
        return [value | {key: other} for key in value for other in changes(value[key])]
    if isinstance(value, list) and value:
        return [value[::-1], value[1:], *([other, *value[1:]] for other in changes(value[0]))]
    return []


@pytest.mark.parametrize(
    ("target", "options"),
    [(3, {}), ("number", {"leaf": "linear"}), ("number", {"missing": "surrogate"})],
)
def test_an_edited_table_gives_one_answer_or_is_refused_by_its_column(target, options):
    frame = messy(0, 200, target)
    original = ft.fit(frame, "y", max_depth=2, prune=None, first_split="day", **options)
    table, outcomes = original.to_arrow(), set()
    for name in original.nodes.drop("known_levels", "pruning_path").columns:
        for row in (0, 1, -1):
            for value in changes(table[name][row].as_py()):
                try:
                    tree = ft.Tree.from_arrow(edited(table, name, row, value))
                except ft.FrametreeError as error:
                    outcomes.add(re.search(r"column '\w+'|$", str(error))[0][:6])
                    continue
                outcomes.add("accepted")
                predicted = tree.predict(frame)
                assert_series_equal(frame.select(tree.expr())["prediction"], predicted)
                assert tree != original or predicted.equals(original.predict(frame))
    assert outcomes == {"accepted", "column"}


def test_a_label_that_its_probabilities_do_not_give_is_refused(tree):
    with pytest.raises(ft.FrametreeError, match="column 'value'"):
        ft.Tree.from_arrow(edited(tree.to_arrow(), "value", 0, "Chinstrap"))


def save_and_die(source, path):
    def write_half(where, content):
        where.write_text("PAR1")
        os.kill(os.getpid(), signal.SIGKILL)

    tree = ft.load(source)
    Path.write_bytes = write_half
    tree.save(path)


def test_a_kill_during_save_leaves_the_old_file(tree, tmp_path):
    tree.save(tmp_path / "tree.parquet")
    child = multiprocessing.get_context("spawn").Process(
        target=save_and_die, args=(MODELS[0], tmp_path / "tree.parquet")
    )
    child.start()
    child.join()
    assert child.exitcode == -signal.SIGKILL
    assert ft.load(tmp_path / "tree.parquet") == tree


def test_saving_keeps_permissions_and_links(tree, tmp_path):
    path, link = tmp_path / "tree.parquet", tmp_path / "latest"
    path.touch(0o600)
    link.symlink_to(path)
    tree.save(link)
    assert (link.is_symlink(), path.stat().st_mode & 0o777, ft.load(path)) == (True, 0o600, tree)
    assert len(list(tmp_path.iterdir())) == 2


def test_a_model_holds_no_value_of_a_column_that_is_not_an_input():
    phones = pl.int_range(447_700_900_000, 447_700_900_040, eager=True).shuffle(0)
    frame = pl.DataFrame({"x": range(40), "phone": phones, "y": np.arange(40) // 20 * 99.0})
    noisy = frame.with_columns(y=pl.col("y") + pl.col("phone") % 2)
    grown = ft.fit(noisy, "y", prune=None)
    for tree in (ft.fit(frame, "y"), grown.prune(leaves=2), ft.fit(frame, "y").refit(frame)):
        assert tree.inputs == ["x"]
        assert b"4477009" not in tree.to_arrow().schema.metadata[HEADER]


def test_a_column_of_many_levels_keeps_only_those_that_a_split_names():
    who = np.arange(3000) % 300
    spelled = [f"é{i}@example.org" if row % 7 else f"É{i}@example.org" for row, i in enumerate(who)]
    frame = pl.DataFrame({"c": spelled, "y": (who < 3) * 50.0 + (who < 9)})
    tree = ft.fit(frame, "y", prune=None).prune(leaves=2)
    table = tree.to_arrow()
    held = f"{table.to_pydict()}{json.loads(table.schema.metadata[HEADER])}"
    assert set(re.findall(r"(\d+)@example", held)) == {"0", "1", "2"}
    assert tree.drift(frame)["unseen_levels"][0] is None


def test_a_model_of_format_2_reads_text_as_it_did(tmp_path):
    tree = ft.load(SAVED / "text_v2.parquet")
    rows = "plan,fee,day\nmonthly,£9,1/2/2024\n monthly ,9,1/2/2024\nMonthly,£9,1/2/2024\n"
    (path := tmp_path / "new.csv").write_text(rows + "None,£9,1/2/2024\nNA,£60,1/2/2024\n")
    assert tree.apply(path).collect()["leaf"].to_list() == [12, 12, 20, 5, 30]  # as 0.2.0 gave
    frame = pl.DataFrame({"plan": [" monthly ", "monthly", "None", None, "NA"], "fee": 9})
    frame = frame.with_columns(day=pl.date(2024, 2, 1))
    assert tree.apply(frame).to_list() == [20, 12, 5, 27, 20]
    with pytest.raises(ft.FrametreeError, match="no column 'plan'"):
        tree.apply(frame.rename({"plan": "Plan"}))
