"""The examples, the notebooks and the code in the docs all run."""

import re
import runpy
import shlex
import shutil
import sys

import matplotlib
import nbclient
import nbformat
import polars as pl
import pytest
from grow_in_polars import grow
from oracle import error_of, partitions
from tables import ROOT, messy, penguins, textbook

import frametree as ft
from frametree.cli import main

matplotlib.use("agg")
EXAMPLES = ROOT / "examples"


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    shutil.copytree(EXAMPLES, tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    yield
    from matplotlib import pyplot

    pyplot.close("all")


@pytest.mark.parametrize(
    ("name", "printed", "picture"),
    [
        ("quickstart", "equals the fitted one: True", False),
        ("churn_tree", "5 leaves", True),
        ("grow_in_polars", "split on flipper_length_mm at 206.5", False),
        ("pruned_sine", "depth 3: 8 leaves", True),
        ("model_tree", " * degrees", True),
        ("credit_scorecard", "is refused for debt_percent and", True),
        ("why_it_moved", "browser is Safari", True),
        ("time_to_churn", "3 leaves", True),
        ("who_was_helped", "channel is app", True),
    ],
)
def test_script(name, printed, picture, capsys, monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "argv", [name])
    runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
    assert printed in capsys.readouterr().out
    assert (tmp_path / f"{name}.png").exists() == picture


def test_the_customers_are_what_their_script_makes(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "argv", ["make_customers"])
    runpy.run_path(str(EXAMPLES / "make_customers.py"), run_name="__main__")
    made, kept = (folder / "customers.csv" for folder in (tmp_path, EXAMPLES))
    assert made.read_text("utf-8") == kept.read_text("utf-8")


@pytest.mark.parametrize("name", ["churn_tree", "quickstart"])
def test_the_picture_and_the_demo_have_the_tree_of_the_readme(name, monkeypatch):
    monkeypatch.setattr(sys, "argv", [name])
    code, names = (ROOT / "README.md").read_text("utf-8").split("```python")[1], {}
    exec(code.partition("```")[0], names)
    assert runpy.run_path(str(EXAMPLES / f"{name}.py"))["tree"] == names["tree"]


@pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::DeprecationWarning")
@pytest.mark.slow
@pytest.mark.parametrize("name", ["churn_segments", "pandas_tour", "parquet_pipeline"])
def test_notebook(name):
    notebook = nbformat.read(EXAMPLES / f"{name}.ipynb", 4)
    nbclient.execute(notebook, cwd="examples", timeout=300)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("<svg" in output.get("data", {}).get("text/html", "") for output in outputs)


PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
REFERENCE = sorted((ROOT / "docs" / "reference").glob("*.md"))


@pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)
@pytest.mark.usefixtures("local_mlflow")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, capsys):
    """Its code runs in order, and each block of text or plain SQL is what was printed."""
    text, names = page.read_text("utf-8"), {"__name__": "docs"}
    for language, block in re.findall(r"^```(\w*)\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        if language == "python":
            exec(block, names)
        elif language == "text" or (language == "sql" and "{{" not in block):
            assert block in capsys.readouterr().out
        elif language == "sh":
            for line in re.findall("^frametree (.*)", block, re.MULTILINE):
                assert main(shlex.split(line, comments=True)) == 0


@pytest.mark.parametrize(
    "page",
    [*PAGES, *REFERENCE, EXAMPLES / "README.md"],
    ids=lambda page: page.relative_to(ROOT).as_posix(),
)
def test_links_reach_their_files_and_headings(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall("^#+ (.*)", target.read_text("utf-8").lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


@pytest.mark.parametrize(
    ("table", "target", "options"),
    [
        (penguins(), "species", {}),
        (penguins(), "body_mass_g", {"min_samples_leaf": 12}),
        (messy(0, 150, 3, weighted=True), "y", {"criterion": "entropy", "weight": "w"}),
        (messy(0, 150, "count"), "y", {"criterion": "poisson"}),
    ],
)
def test_a_tree_grown_in_polars_equals_the_compiled_one(table, target, options):
    tree = textbook(table, target, max_depth=3, **options)
    expected = tree.nodes.select("depth", "rows", "feature", "threshold").rows()
    assert list(grow(table, target, 3, task=tree.task, **options)) == expected


@pytest.mark.parametrize("column", ["tied", "nan", "level", "flag", "grade", "day"])
def test_split_candidates_lists_every_split(column):
    frame = messy(0, 60, weighted=True)
    y, w = frame["y"].to_numpy(), frame["w"].to_numpy()
    expected = [
        error_of("squared_error", y, w)
        - sum(error_of("squared_error", y[s], w[s]) for s in (left, ~left))
        for left in partitions(frame[column])
        if not left.all()
    ]
    splits = ft.split_candidates(frame.lazy(), "y", column, weight="w")
    assert isinstance(splits, pl.LazyFrame)
    assert sorted(splits.collect()["gain"]) == pytest.approx(sorted(expected))


def test_split_candidates_of_many_levels():
    frame = messy(0, 400).select("y", c=(pl.int_range(400) % 30).cast(str))
    splits = ft.split_candidates(frame, "y", "c").collect()
    error = textbook(frame, max_depth=1).nodes["error"]
    assert splits.height == 29
    assert splits["gain"].max() == pytest.approx(error[0] - error[1:].sum())
    with pytest.raises(ft.FrametreeError, match='not leaf="linear"'):
        ft.split_candidates(frame, "y", "c", leaf="linear")
