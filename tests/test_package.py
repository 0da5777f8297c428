"""The package as a whole: its layers, and the places where it must run."""

import ast
import graphlib
import itertools
import re
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import joblib
import pytest
from tables import ROOT, friedman, python

import frametree as ft

LAYERS = [
    {"__main__"},
    {"cli"},
    {"__init__", "precompile"},
    {"accessors", "sklearn"},
    {"fitting"},
    {"tree"},
    {"notebook"},
    {"edit", "explain", "export"},
    {"learn"},
    {"search"},
    {"folds", "model"},
    {"encode"},
    {"targets"},
    {"sources"},
    {"features"},
    {"text"},
    {"options", "significance"},
    {"runtime"},
]
FILES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / "frametree").rglob("*.py")
}


def imported_by(path):
    """With those that are only for the type checker."""
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.ImportFrom):
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in FILES else node.module for name in names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def test_imports_point_down_and_make_no_circle():
    height = {name: index for index, layer in enumerate(LAYERS) for name in layer}
    graph = {name: set(imported_by(path)) & FILES.keys() for name, path in FILES.items()}
    graphlib.TopologicalSorter(graph).prepare()
    for name, others in graph.items():
        own, *layers = (f"{module}.__init__".split(".")[1] for module in (name, *others))
        assert all(layer == own or height[layer] > height[own] for layer in layers), name


ASKING = re.compile(
    r"\b(Constants|Shares|Equations|Scorecards|Numbers|Counts|Classes|Survival|Effects)\b[,.)(\n]"
    r"|header\.(classes|task|leaf|focus|costs)\b|criterion (==|!=|in) "
    r"|\[.(exposure|event|treatment).\]"
)


@pytest.mark.parametrize(
    "line",
    [
        "if model.header.classes:",
        'header.criterion == "poisson"',
        'options["exposure"]',
        "isinstance(model.target_type, Survival)",
        'header.leaf == "linear"',
    ],
)
def test_the_pattern_sees_a_question(line):
    assert ASKING.search(line)


def test_no_explanation_or_export_asks_which_kind_of_target_or_leaf_it_has():
    files = [
        path
        for path in FILES.values()
        if {"explain", "export", "notebook"} & set(path.relative_to(ROOT).parts)
    ]
    # candidates.py works out each criterion's gain afresh, as a check on the search.
    asking = [path.name for path in files if ASKING.search(path.read_text("utf-8"))]
    assert asking == ["candidates.py"]


FIT = "import frametree as ft, polars as pl; "
FIT += "print(ft.fit(pl.DataFrame({'x': [1, 2], 'y': [0.0, 1.0]}), 'y', prune=None).n_leaves)"


def test_a_fit_imports_no_extras():
    extras = {"matplotlib", "sklearn", "dask", "anywidget"}
    done = python(FIT + f"; import sys; print({extras} & set(sys.modules))")
    assert (done.stdout, done.stderr) == ("2\nset()\n", "")


INTERRUPTED = """
import signal
from tables import friedman, textbook

frame = friedman(50_000)
expected = textbook(frame, threads=1)

def interrupt(_, where):
    # polars may turn an interrupt into a TypeError.
    if where.f_globals.get("__name__", "").startswith("polars"):
        signal.setitimer(signal.ITIMER_REAL, 0.001)
    else:
        raise KeyboardInterrupt

signal.signal(signal.SIGALRM, interrupt)
for step in range(1, 30):
    try:
        signal.setitimer(signal.ITIMER_REAL, step / 200)
        while True:
            textbook(frame, threads=1)
    except KeyboardInterrupt:
        pass
print(textbook(frame, threads=1) == expected)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="it has no interval timer")
@pytest.mark.slow
def test_ctrl_c_inside_a_kernel_does_not_kill_the_process():
    assert python(INTERRUPTED, PYTHONPATH=str(ROOT / "tests")).stdout == "True\n"


STUCK = """
import os, signal, threading, time
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
from tables import friedman, textbook
from frametree.search import steps

released = threading.Event()

def stuck(*_):
    time.sleep(0.3)  # until the main thread waits
    os.kill(os.getpid(), signal.SIGINT)
    print("released" if released.wait(20) else "waited for")

stuck.expect, stuck.is_ready = steps.WITH_HISTOGRAMS.expect, steps.WITH_HISTOGRAMS.is_ready
steps.WITH_HISTOGRAMS = steps.WITHOUT_HISTOGRAMS = stuck
try:
    textbook(friedman(100_000), threads=2)
except KeyboardInterrupt:
    released.set()
"""


@pytest.mark.skipif(sys.platform == "win32", reason="a process cannot send itself Ctrl-C")
def test_ctrl_c_does_not_wait_for_a_long_step():
    assert python(STUCK, PYTHONPATH=str(ROOT / "tests")).stdout == "released\n"


def fit_seed(seed):
    return ft.fit(friedman(20_000, seed=seed), "y", max_depth=5)


@pytest.mark.slow
def test_threads_and_joblib():
    expected = [fit_seed(seed) for seed in range(4)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(fit_seed, range(4))) == expected
    with joblib.Parallel(2) as parallel:
        assert parallel(joblib.delayed(fit_seed)(seed) for seed in range(4)) == expected


@pytest.mark.parametrize(
    ("wanted", "terminal", "shown"),
    [(True, False, True), (None, True, True), (None, False, False), (False, True, False)],
)
def test_progress(wanted, terminal, shown, capsys, monkeypatch):
    monkeypatch.setattr(time, "monotonic", itertools.count(step=60).__next__)  # a slow fit
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    ft.fit(friedman(300), "y", progress=wanted)
    assert ("Growing" in capsys.readouterr().err) == shown
