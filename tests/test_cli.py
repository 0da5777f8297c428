import inspect
import io
import json
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from tables import penguins

import frametree as ft
from frametree.cli import main
from frametree.sklearn import CARTClassifier, CARTRegressor


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    penguins().write_parquet("data.parquet")
    ft.fit(penguins(), "species").save("model.parquet")


def run(command):
    return main(command.split())


def test_fit_show_and_sql(capsys):
    assert (
        run(
            "fit data.parquet --target species -o new.parquet "
            "--prune none --max-depth 2 --exclude sex --no-category-guard"
        )
        == 0
    )
    tree = ft.fit(
        penguins(), "species", prune=None, max_depth=2, exclude="sex", category_guard=False
    )
    assert ft.load("new.parquet") == tree
    capsys.readouterr()
    for command, expected in [
        ("show new.parquet", str(tree)),
        ("show new.parquet --format html", tree.to_html()),
        ("show new.parquet --format rules", tree.rules()["rule"][0]),
        ("sql new.parquet --dialect sqlite", tree.to_sql("sqlite")),
    ]:
        assert run(command) == 0
        assert expected in capsys.readouterr().out


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("out.parquet", pl.read_parquet),
        ("out.arrow", pl.read_ipc),
        ("out.csv", ft.read_text),
        ("out.tsv", ft.read_text),
        ("data.parquet", pl.read_parquet),
    ],
)
def test_predict(name, read):
    assert run(f"predict model.parquet data.parquet -o {name}") == 0
    assert read(name).equals(penguins().with_columns(ft.load("model.parquet").expr()))


@pytest.mark.parametrize(
    ("name", "write", "read"),
    [
        ("rows.parquet", pd.DataFrame.to_parquet, pd.read_parquet),
        ("rows.feather", lambda f, path: f.to_feather(path, chunksize=100), pd.read_feather),
    ],
)
def test_what_pandas_wrote_passes_through_as_it_was(name, write, read):
    frame = penguins().to_pandas().astype({"species": "category"})
    ft.fit(frame, "species").save("model.parquet")
    frame["wide"] = pd.array([2**60 + 1, None] * 172, "Int64")
    frame["month"] = pd.period_range("2000-01", periods=344, freq="M")
    write(frame.rename(lambda row: f"r{row}"), name)
    before = read(name)
    assert run(f"predict model.parquet {name} -o {name}") == 0
    pd.testing.assert_frame_equal(read(name).drop(columns="prediction"), before)
    assert list(read(name)["prediction"]) == list(ft.load("model.parquet").predict(frame))
    assert run(f"predict model.parquet {name} -o {name} --proba") == 0
    assert list(read(name).columns[-3:]) == ["Adelie", "Chinstrap", "Gentoo"]


def test_text_passes_through_as_it_was():
    Path("train.txt").write_text("1\t0.5\n2\t0.5\n3\t2.5\n4\t2.5\n")
    assert run("fit train.txt --no-header --target column_2 -o model.parquet") == 0
    Path("new.csv").write_bytes("id;column_1;café\n007;1,50;NA\n008;3,0;\n".encode("cp1252"))
    assert run("predict model.parquet new.csv --encoding cp1252 -o new.csv") == 0
    assert (
        Path("new.csv").read_text("utf-8")
        == "id;column_1;café;prediction\n007;1,50;NA;0,5\n008;3,0;;2,5\n"
    )


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit data.parquet --target specie -o model.parquet", "Did you mean 'species'"),
        ("fit data.parquet --target species -o data.parquet", "destroy an input"),
        ("fit absent.csv --target y -o model.parquet", "No file found"),
        ("predict model.parquet data.parquet -o model.parquet", "destroy an input"),
        ("predict model.parquet model.parquet -o data.parquet", "no column"),
        ("predict model.parquet broken.parquet -o data.parquet", "Cannot read"),
        ("predict model.parquet data.parquet -o out.xlsx", "Use .parquet"),
        ("predict data.parquet data.parquet -o out.csv", "not a frametree model"),
        ("sql model.parquet --dialect oracle", "dialect must be"),
    ],
)
def test_a_failure_is_one_line_and_loses_nothing(command, message, capsys):
    content = Path("data.parquet").read_bytes()
    Path("broken.parquet").write_bytes(content[:4] + b"\xff" * 2000 + content[2004:])
    before = {path: path.read_bytes() for path in Path().iterdir()}
    capsys.readouterr()
    assert run(command) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("output", ["out.csv", "out.tsv"])
def test_labels_stay_text_in_a_spreadsheet(output):
    safe, risky = ["-1", "+", "-ve", "a=b", "-1e5"], ["=1+1", "@SUM(A1)", "+A1", "-2+3", " =1"]
    frame = pl.DataFrame(
        {"x": range(10), "=note": "=2+2", "y": pl.Series(safe + risky, dtype=pl.Categorical)}
    )
    frame.write_parquet("data.parquet")
    ft.fit(frame, "y", prune=None).save("model.parquet")
    expected = safe + ["'" + label for label in risky]
    options = {"separator": "," if output == "out.csv" else "\t", "infer_schema": False}
    assert run(f"predict model.parquet data.parquet -o {output}") == 0
    written = pl.read_csv(output, **options)
    assert written.equals(frame.cast(pl.String).with_columns(prediction=pl.Series(expected)))
    assert run(f"predict model.parquet data.parquet -o {output} --proba") == 0
    assert sorted(pl.read_csv(output, **options).columns[3:]) == sorted(expected)


def test_the_installed_command():
    done = subprocess.run(
        [Path(sys.executable).with_name("frametree"), "fit"], capture_output=True, text=True
    )
    assert done.returncode == 2
    assert done.stderr.count("\n") == 1
    assert "--target" in done.stderr


def test_flags_and_estimators_have_the_defaults_of_fit(capsys):
    defaults = {n: p.default for n, p in inspect.signature(ft.fit).parameters.items()}
    for estimator in (CARTRegressor(), CARTClassifier()):
        assert len(estimator.get_params()) > 15
        assert estimator.get_params().items() <= defaults.items()
    with pytest.raises(SystemExit):
        run("fit --help")
    flags = {flag.replace("-", "_") for flag in re.findall(r"--([\w-]+)", capsys.readouterr().out)}
    assert defaults.keys() - flags == {"data", "client", "costs", "monotone"}


def test_score_segments_and_python(capsys):
    Path("rows.csv").write_text("x,y\n1,0\n2,0\n3,1\n4,1\n5,1\n")
    assert run("fit rows.csv --target y --task classification --shrinkage 0 -o m.parquet") == 0
    assert run("fit rows.csv --target y -o -") == 1
    assert not Path("-").exists()

    def output(command):
        capsys.readouterr()
        assert run(command) == 0
        return capsys.readouterr().out

    assert output("score m.parquet rows.csv --metric auc") == "1.0\n"
    found = pl.read_csv(output("segments m.parquet rows.csv").encode())
    assert found.select("segment", "rows").rows() == [("x > 2", 3), ("x ≤ 2", 2)]
    found = json.loads(output("segments m.parquet rows.csv --label 0 --format json"))
    assert [(leaf["rows"], leaf["observed"]) for leaf in found] == [(2, 1), (3, 0)]
    exec(output("python m.parquet"), module := {})
    assert module["predict_proba"]({"x": 9}) == {0: 0, 1: 1}


def test_in_a_pipe():
    Path("a.csv").write_text("x,y\n1,0.5\n2,0.5\n")
    Path("b.csv").write_text("x,y\n3,2.5\n4,2.5\n")
    assert run("fit a.csv b.csv --target y -o m.parquet") == 0
    command = [
        sys.executable, "-c", "from frametree.cli import main; raise SystemExit(main())",
        "predict", "m.parquet", "-",
    ]  # fmt: skip
    pl.DataFrame({"x": [1, 4]}).write_parquet(parquet := io.BytesIO())
    for sent in (b"x\n1\n4\n", parquet.getvalue()):
        done = subprocess.run(command, input=sent, capture_output=True, check=True)
        assert done.stdout == b"x,prediction\n1,0.5\n4,2.5\n"


def test_escape_codes_do_not_reach_a_terminal(capsys, monkeypatch):
    Path("a.csv").write_text("x,y\n1,a\x1b[2J\n2,a\x1b[2J\n3,b\n4,b\n")
    assert run("fit a.csv --target y -o m.parquet") == 0
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert run("predict m.parquet a.csv") == 0
    shown = capsys.readouterr().out
    assert "1,a\\x1b[2J,a\\x1b[2J\n" in shown
    assert "\x1b" not in shown


def printed_table(capsys):
    return pl.read_csv(io.StringIO(capsys.readouterr().out))


def test_bands_and_compare(capsys):
    tree = ft.load("model.parquet")
    assert run("bands model.parquet data.parquet --label Gentoo -n 3 --by island") == 0
    expected = tree.bands(penguins(), 3, "island", label="Gentoo")
    assert_frame_equal(printed_table(capsys), expected, check_dtypes=False)
    tree.prune(leaves=2).save("small.parquet")
    assert run("compare model.parquet small.parquet data.parquet --format json") == 0
    expected = tree.compare(tree.prune(leaves=2), penguins())
    assert_frame_equal(pl.DataFrame(json.loads(capsys.readouterr().out)), expected)


def test_sql_gives_a_select(capsys):
    assert run("sql --output leaf,segment model.parquet --prefix p_ --table zoo penguins") == 0
    tree = ft.load("model.parquet")
    expected = tree.to_sql(output=["leaf", "segment"], table=("zoo", "penguins"), prefix="p_")
    assert capsys.readouterr().out == expected + "\n"


def test_check_ignores_a_kind_or_a_column(capsys):
    rows = pl.DataFrame({"fee": range(100, 700), "y": [0.0] * 300 + [1.0] * 300})
    ft.fit(rows, "y", features=["fee"]).save("model.parquet")
    rows.select(
        pl.when(pl.col("fee") % 25 == 0).then(-999).otherwise("fee").alias("fee")
    ).write_csv("new.csv")
    assert run("check model.parquet new.csv") == 3
    assert (
        "far beyond training's range in 4.0% of the rows, such as -999" in capsys.readouterr().out
    )
    assert run("check model.parquet new.csv --ignore shift missing") == 3
    assert run("check model.parquet new.csv --ignore range") == 0
    assert run("check model.parquet new.csv --ignore fee") == 0
    assert run("check model.parquet new.csv --ignore fees") == 1
    assert "Did you mean 'fee'" in capsys.readouterr().err


def test_a_segment_that_a_spreadsheet_would_run_stays_text(capsys):
    rows = pl.DataFrame({"=cmd()": [1, 2], "y": [0.0, 1.0]})
    ft.fit(rows, "y", prune=None).save("model.parquet")
    rows.write_parquet("rows.parquet")
    assert run("predict model.parquet rows.parquet --add segment") == 0
    assert printed_table(capsys)["segment"][0] == "'=cmd() is 1"
