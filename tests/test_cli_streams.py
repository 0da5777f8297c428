"""The command line in pipes and on terminals, and the formats that other programs read."""

import bz2
import datetime
import gzip
import io
import json
import os
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import duckdb
import polars as pl
import pyarrow as pa
import pytest

import frametree as ft
from frametree.cli import main

COMMAND = [sys.executable, "-m", "frametree"]
ROWS, SCORED = b"x\n1\n4\n", "x,prediction\n1,0.5\n4,2.5\n"
TRAIN = pl.DataFrame({"x": [1, 2, 3, 4], "y": [0.5, 0.5, 2.5, 2.5]})


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ft.fit(TRAIN, "y", prune=None).save("m.parquet")


@pytest.fixture
def run(capsys, monkeypatch):
    """What a command prints, or with `fails` its error."""

    def run(command, stdin=b"", fails=False):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        capsys.readouterr()
        status, (out, err) = main(command.split()), capsys.readouterr()
        assert status == fails, err
        assert not (fails and out)
        return err if fails else out

    return run


def strict_json(text):
    return json.loads(text, parse_constant=pytest.fail)


def written(write):
    write(pl.read_csv(ROWS), content := io.BytesIO())
    return content.getvalue()


@pytest.mark.parametrize(
    "sent",
    [
        ROWS,
        gzip.compress(ROWS),
        bz2.compress(ROWS),
        pa.compress(ROWS, "zstd", asbytes=True),
        written(pl.DataFrame.write_ndjson),
        gzip.compress(written(pl.DataFrame.write_ndjson)),
        written(pl.DataFrame.write_parquet),
        written(pl.DataFrame.write_ipc),
        written(pl.DataFrame.write_ipc_stream),
    ],
    ids=["csv", "gzip", "bz2", "zstd", "jsonl", "jsonl.gz", "parquet", "ipc", "ipc stream"],
)
def test_what_stdin_may_hold(sent, run):
    assert run("predict m.parquet -", sent) == SCORED


def test_stdin_beside_files(run):
    Path("stdin").write_bytes(b"x,y\n1,0.5\n2,0.5\n")
    run("fit stdin - --target y --prune none -o m.parquet", b"x,y\n3,2.5\n4,2.5\n")
    assert ft.load("m.parquet").predict(TRAIN).to_list() == TRAIN["y"].to_list()


@pytest.mark.parametrize(
    ("data", "sent", "message"),
    [
        ("-", b"", "stdin is empty"),
        ("-", gzip.compress(b"", mtime=0), "stdin is empty"),
        ("- -", ROWS, "stdin can be read only once"),
        ("-", gzip.compress(ROWS, mtime=0)[:-9], "Cannot read stdin"),
        ("-", b"PAR1 and no more", "Cannot read stdin as Parquet"),
        ("-", b'{"x": 1}\n{"x":\n', "Cannot read stdin as JSON Lines"),
        ("- --format jsonl -o out.csv", ROWS, "does not match out.csv"),
        ("- -o out.parquet.gz", ROWS, "Cannot tell how to write"),
    ],
)
def test_errors(data, sent, message, run):
    assert message in run(f"predict m.parquet {data}", sent, fails=True)
    assert os.listdir() == ["m.parquet"]


@pytest.mark.slow
def test_a_reader_that_leaves_early_and_no_rows_in_the_temporary_folder(tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    environment = os.environ | {"TMPDIR": str(scratch)}
    command, rows = [*COMMAND, "predict", "m.parquet", "-"], b"x\n" + b"1\n" * 500_000
    subprocess.run(command, input=rows, capture_output=True, check=True)  # a first run compiles
    with subprocess.Popen(command, env=environment, **pipes) as job:
        job.stdin.write(rows)  # more than a pipe holds, so it is being copied
        assert not [path for path in scratch.rglob("*") if path.is_file()]
        job.stdin.close()
        assert job.stdout.readline() == b"x,prediction\n"
        assert not [path for path in scratch.rglob("*") if path.is_file()]
        job.stdout.close()
        assert (job.stderr.read(), job.wait()) == (b"", 0)


@pytest.mark.parametrize(
    ("ending", "decompress"),
    [
        ("gz", gzip.decompress),
        ("bz2", bz2.decompress),
        ("zst", lambda content: pa.input_stream(pa.py_buffer(content), "zstd").read()),
    ],
)
@pytest.mark.parametrize(
    ("kind", "expected"),
    [
        ("csv", SCORED),
        ("tsv", SCORED.replace(",", "\t")),
        ("jsonl", '{"x":"1","prediction":0.5}\n{"x":"4","prediction":2.5}\n'),
    ],
    ids=["csv", "tsv", "jsonl"],
)
def test_compressed_output(kind, expected, ending, decompress, run):
    assert run(f"predict m.parquet - --format {kind}", ROWS) == expected
    run(f"predict m.parquet - -o out.{kind}.{ending}", ROWS)
    assert decompress(Path(f"out.{kind}.{ending}").read_bytes()).decode() == expected


def test_json_lines_keep_every_line_as_written(run):
    Path("rows/k=a").mkdir(parents=True)
    Path("rows/k=a/1.jsonl").write_bytes(
        b'{"x": 1, "id": 9007199254740993, "any": 1}\r\n\n{"id": 0.10, "any": "}", "x": 4 }\n'
    )
    assert run("predict m.parquet rows --format jsonl").splitlines() == [
        '{"x": 1, "id": 9007199254740993, "any": 1,"k":"a","prediction":0.5}',
        '{"id": 0.10, "any": "}", "x": 4,"k":"a","prediction":2.5}',
    ]
    empty = run("predict m.parquet - --format jsonl", b'{"x": 1}\n{ }').splitlines()[1]
    assert list(strict_json(empty)) == ["prediction"]


def test_typed_cells_as_json(run):
    cells = {"x": 1, "wide": 2**63 - 1, "text": '=é"\n', "list": [0.1, None], "none": None}
    others = {"price": Decimal("1.10"), "day": datetime.date(2024, 2, 29)}
    pl.DataFrame([cells | others]).write_parquet("rows.parquet")
    run("predict m.parquet rows.parquet -o out.jsonl")
    expected = cells | {"price": "1.10", "day": "2024-02-29", "prediction": 0.5}
    assert strict_json(Path("out.jsonl").read_bytes()) == expected


@pytest.mark.parametrize("cell", [float("nan"), [float("inf")], {"a": float("-inf")}, b"\xff"])
def test_a_cell_that_json_cannot_hold(cell, run):
    pl.DataFrame({"x": [1], "odd": [cell]}).write_parquet("rows.parquet")
    for how in ("--format jsonl", "-o out.jsonl"):
        assert "values of 'odd'" in run(f"predict m.parquet rows.parquet {how}", fails=True)
    assert not Path("out.jsonl").exists()


@pytest.mark.filterwarnings("ignore:overflow encountered")  # which is how a score is infinite
def test_figures_as_json(run):
    score = strict_json(run("score m.parquet - --metric mae --format json", b"x,y\n1,1.5\n4,2.5\n"))
    assert score == {"metric": "mae", "score": 0.5}
    assert strict_json(run("show m.parquet --format json")) == [
        {"node": 1, "rule": "(x <= 2.5 or x is null)", "rows": 2, "value": 0.5},
        {"node": 2, "rule": "x > 2.5", "rows": 2, "value": 2.5},
    ]
    training = strict_json(run("segments m.parquet --format json"))
    assert [(leaf["rows"], leaf["observed"]) for leaf in training] == [(2, 2.5), (2, 0.5)]
    one_row = strict_json(run("segments m.parquet --format json -", b"x,y\n1,0\n"))
    assert [(leaf["rows"], leaf["observed"]) for leaf in one_row] == [(0, None), (1, 0)]
    all_but_equal = b"x,y\n1,1e-158\n4,0\n"
    assert strict_json(run("score m.parquet - --format json", all_but_equal))["score"] is None


NAME, LEVEL, LABEL = "n\x1b]0;title\x07", "a\x1b[2J\r\x9b", "yes\x1b[31m"
STEERING = pl.DataFrame({NAME: [LEVEL, "b"] * 10, "y": [LABEL, "no"] * 10})


@pytest.fixture
def steering():
    STEERING.write_parquet("rows.parquet")
    ft.fit(STEERING, "y", prune=None).save("m.parquet")


@pytest.mark.usefixtures("steering")
@pytest.mark.parametrize(
    "command",
    [
        "fit rows.parquet --target y --prune none -o new.parquet",
        "fit rows.parquet --target absent -o new.parquet",
        "predict m.parquet rows.parquet",
        "predict m.parquet rows.parquet --proba --format jsonl",
        "segments m.parquet",
        "segments m.parquet rows.parquet --format json",
        *(f"show m.parquet --format {way}" for way in ("text", "describe", "rules", "html")),
        "sql m.parquet",
        "python m.parquet",
    ],
)
def test_no_escape_code_reaches_a_terminal(command, monkeypatch):
    screen, terminal = pytest.importorskip("pty").openpty()
    with open(terminal, "w", encoding="utf-8") as stream, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", stream)
        patch.setattr(sys, "stderr", stream)
        assert main(command.split()) == ("absent" in command)
        print("THE END", flush=True)
        shown = b""
        while b"THE END" not in shown:
            shown += os.read(screen, 1 << 16)
    os.close(screen)
    text = shown.decode().replace("\r\n", "\n")
    assert "title" in text
    assert not set(text) & set("\x1b\x07\r\x9b")


@pytest.mark.usefixtures("steering")
def test_a_pipe_gets_the_exact_names_and_levels(run):
    expected = STEERING["y"].to_list()
    found = duckdb.sql(f"SELECT {run('sql m.parquet')} FROM 'rows.parquet'").fetchall()
    assert [label for (label,) in found] == expected
    exec(run("python m.parquet"), module := {})
    assert [module["predict"](row) for row in STEERING.to_dicts()] == expected
    scored = pl.read_csv(run("predict m.parquet rows.parquet").encode())
    assert scored.equals(STEERING.with_columns(prediction="y"))
    assert NAME in run("show m.parquet --format rules")
