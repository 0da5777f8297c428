"""When the kernels compile, that they give the same trees either way, and the disk cache."""

import os
import pickle
import shutil
import sys

import polars as pl
import pytest
from tables import ROOT, messy, penguins, python

import frametree as ft

pytestmark = pytest.mark.slow
PENGUINS = repr(str(ROOT / "examples" / "penguins.parquet"))
TESTS = {"PYTHONPATH": str(ROOT / "tests")}


def cached(folder):
    return sorted(file.name.partition("-")[0] for file in folder.rglob("*.nbc"))


def test_the_demo_and_a_few_predictions_compile_nothing(tmp_path):
    code = f"""
import runpy, sys, polars as pl, frametree as ft
runpy.run_path({str(ROOT / "examples" / "quickstart.py")!r})
rows = pl.read_parquet({PENGUINS}).head(20)
for kind in ("linear", "surrogates", "dates"):
    ft.load({str(ROOT / "tests" / "saved" / "v1")!r} + f"/{{kind}}.parquet").predict(rows)
print("numba" in sys.modules)
"""
    done = python(code, NUMBA_CACHE_DIR=str(tmp_path))
    assert (done.stdout.splitlines()[-1], done.stderr, cached(tmp_path)) == ("False", "", [])


CASES = [
    ("number", {}),
    ("number", {"criterion": "absolute_error", "prune": None}),
    ("count", {"criterion": "poisson", "prune": None}),
    (2, {"criterion": "gini", "monotone": {"smooth": 1}, "label": "class 1", "prune": None}),
    (4, {"criterion": "entropy", "class_weight": "balanced", "folds": 2}),
    (3, {"missing": "surrogate", "prune": None}),
    ("number", {"leaf": "linear", "regressors": ["smooth", "day"], "max_depth": 2, "folds": 2}),
    ("number", {"memory_limit": 1, "max_depth": 2, "prune": None}),
    (3, {"memory_limit": 1, "max_depth": 2, "prune": None}),
]


def test_plain_python_gives_the_very_same_trees(tmp_path):
    jobs = [
        (messy(seed, 250 if "memory_limit" in options else 70, target, True), options)
        for seed, (target, options) in enumerate(CASES)
    ]
    jobs = [(frame, {"target": "y", "weight": "w"} | options) for frame, options in jobs]
    jobs.append((penguins(), {"target": "species"}))
    (path := tmp_path / "jobs").write_bytes(pickle.dumps(jobs))
    code = f"""
import pathlib, pickle, sys, frametree as ft
path = pathlib.Path({str(path)!r})
trees = [(ft.fit(frame, **options), frame) for frame, options in pickle.loads(path.read_bytes())]
path.write_bytes(pickle.dumps([(tree.nodes, tree.predict(frame)) for tree, frame in trees]))
assert "numba" not in sys.modules
"""
    python(code, NUMBA_DISABLE_JIT="1")
    for (frame, options), (nodes, found) in zip(jobs, pickle.loads(path.read_bytes()), strict=True):
        tree = ft.fit(frame, **options)
        assert nodes.equals(tree.nodes), options
        assert found.cast(pl.String).equals(tree.predict(frame).cast(pl.String))


def test_many_small_fits_end_up_compiled_and_text_compiles_nothing_more(tmp_path):
    code = f"""
import pathlib, frametree as ft
from tables import friedman, messy
def growers():
    return len(list(pathlib.Path({str(tmp_path)!r}).rglob("*run_steps*")))
fits = 0
while not growers() and fits < 500:
    fits += bool(ft.fit(friedman(100, 5), "y"))
ft.fit(messy(0, 20_000), "y")
print(1 < fits < 500, growers())
"""
    done = python(code, NUMBA_CACHE_DIR=str(tmp_path), **TESTS)
    assert (done.stdout, done.stderr.count("compiling once")) == ("True 1\n", 1)
    assert "steps.run_steps_with_histograms" not in cached(tmp_path)


def test_a_chain_does_not_stay_in_plain_python(tmp_path):
    code = """
import numpy as np, frametree as ft
ft.fit({"x": np.arange(3000), "y": np.arange(3000) % 2.0}, "y", prune=None)
"""
    python(code, NUMBA_CACHE_DIR=str(tmp_path))
    assert "steps.run_steps" in cached(tmp_path)


def test_histograms_are_compiled_only_once_they_would_have_paid(tmp_path):
    code = f"""
import pathlib, frametree as ft
from frametree.search import strategy
from tables import messy
def has_histograms():
    return any(pathlib.Path({str(tmp_path)!r}).rglob("*with_histograms*"))
frame = messy(0, 20_000)
expected = ft.fit(frame, "y")
print(has_histograms())
strategy.WORTH_COMPILING_CELLS = 1.5 * strategy.cells_scanned.total()  # half way through a fit
print(ft.fit(frame, "y") == expected, has_histograms())
"""
    assert python(code, NUMBA_CACHE_DIR=str(tmp_path), **TESTS).stdout == "False\nTrue True\n"


LARGE = """
import frametree as ft
from tables import friedman, messy
for frame in (friedman(520_000, 5), messy(0, 30_000, weighted=True)):
    tree = ft.fit(frame, "y", max_depth=4)
    tree.predict(frame.to_pandas()), tree.shap(frame), tree.drift(frame)
    tree.prune(validation=frame)
"""


def test_compile_fills_a_cache_that_is_used_though_read_only(tmp_path):
    environment = {"NUMBA_CACHE_DIR": str(tmp_path), **TESTS}
    done = python(
        "from frametree.cli import main; main(['compile', 'squared_error'])", **environment
    )
    assert str(tmp_path) in done.stdout
    # Permissions do not bind root, so every way of writing is taken away.
    read_only = "import pathlib; pathlib.Path.mkdir = pathlib.Path.write_bytes = os.access = None"
    assert python(f"import os, frametree; {read_only}{LARGE}", **environment).stderr == ""


KEYS = """
import numpy as np
from frametree.features.keys import float_keys
print(float_keys(np.zeros(10**6))[0])
"""


def test_any_source_file_renews_the_cache(tmp_path):
    package = tmp_path / "frametree"
    shutil.copytree(ROOT / "frametree", package, ignore=shutil.ignore_patterns("*.nbc"))
    code = f"import sys; sys.path.insert(0, {str(tmp_path)!r}){KEYS}"
    compiles = []
    for value in (1, 2, 2):
        (package / "model" / "leaves" / "added.py").write_text(f"MEAN = {value}")
        compiles.append("compiling" in python(code, NUMBA_CACHE_DIR=str(tmp_path)).stderr)
    assert compiles == [True, True, False]


@pytest.mark.parametrize("damage", [lambda b: b[:40], lambda b: b[:-99] + bytes(9) + b[-90:]])
def test_a_damaged_cache_is_compiled_again_and_mended(damage, tmp_path):
    python(KEYS, NUMBA_CACHE_DIR=str(tmp_path))
    (file,) = tmp_path.rglob("*.nbc")
    file.write_bytes(damage(file.read_bytes()))
    runs = [python(KEYS, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2)]
    assert [run.stdout for run in runs] == ["0\n", "0\n"]
    assert ["compiling" in run.stderr for run in runs] == [True, False]


@pytest.mark.skipif(sys.platform == "win32", reason="it has no limit on a file's size")
def test_a_full_or_absent_cache_disk_stops_nothing(tmp_path):
    full = "import numba, resource, frametree; resource.setrlimit(resource.RLIMIT_FSIZE, (9, 9))"
    assert (
        python(full + KEYS, NUMBA_CACHE_DIR=str(tmp_path), PYTHONDONTWRITEBYTECODE="1").stdout
        == "0\n"
    )
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]
    assert python(KEYS, NUMBA_CACHE_DIR=os.path.join(os.devnull, "cache")).stdout == "0\n"
