"""Tables and helpers that several test files use."""

import contextlib
import datetime
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import frametree as ft

ROOT = Path(__file__).parents[1]
TEXTBOOK = {"prune": None, "category_guard": False}


def textbook(data, target="y", **options):
    return ft.fit(data, target, **TEXTBOOK | options)


def python(code, **environment):
    """Run code in a new process, with a time limit that makes a hang fail."""
    done = subprocess.run(
        [sys.executable, "-c", code],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=400,
    )
    assert done.returncode == 0, done.stderr
    return done


def penguins():
    return pl.read_parquet(ROOT / "examples" / "penguins.parquet").drop("fold")


def reference(name):
    """A file of the outside data sets, which are not part of the repository."""
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"the reference file {name} is not here")
    return path


def book_table(name):
    table = pl.read_csv(reference(f"book/{name}"), separator="\t", has_header=False)
    return table.rename(dict(zip(table.columns, [*"ab"[: table.width - 1], "y"], strict=True)))


def with_gaps(rng, values, share=0.15):
    values = pl.Series(values)
    return values.scatter(np.flatnonzero(rng.random(len(values)) < share), None)


def messy(seed, rows=40, target="number", weighted=False):
    """Ties, gaps and every kind of column. `target` is "number", "count" or a class count."""
    rng = np.random.default_rng(seed)
    signal, level = rng.normal(size=rows), rng.integers(0, 5, rows)
    days = rng.integers(0, 9, rows).tolist()
    grades = pl.Enum(["low", "mid", "high", "top"])
    frame = pl.DataFrame(
        {
            "smooth": signal,
            "tied": with_gaps(rng, rng.integers(0, 4, rows)),
            "nan": np.where(rng.random(rows) < 0.2, np.nan, rng.normal(size=rows).round(1)),
            "level": with_gaps(rng, np.array(list("abcde"))[level]),
            "flag": with_gaps(rng, rng.random(rows) < 0.5),
            "grade": with_gaps(rng, rng.choice(grades.categories, rows)).cast(grades),
            "day": with_gaps(rng, [datetime.date(2024, 1, 1 + day) for day in days]),
        }
    )
    y = signal + level % 2 * 2 + rng.normal(size=rows)
    if target == "count":
        y = rng.poisson(np.exp(y / 3)).astype(float)
    elif target != "number":
        y = np.char.add("class ", (np.floor(y * 1.5).astype(int) % target).astype(str))
    elif seed % 2:
        y = y.round()
    frame = frame.with_columns(y=y)
    return frame.with_columns(w=rng.uniform(0.1, 3, rows)) if weighted else frame


def friedman(rows, columns=10, seed=0, noise=1.0):
    rng = np.random.default_rng(seed)
    x = rng.random((columns, rows))
    y = 10 * np.sin(np.pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] + 5 * x[4]
    features = {f"x{index}": values for index, values in enumerate(x)}
    return pl.DataFrame(features | {"y": y + noise * rng.normal(size=rows)})


def awkward(kind, rows=3000):
    rng = np.random.default_rng(0)
    frame = friedman(rows, 5)
    x, y = frame["x3"].to_numpy(), frame["y"].to_numpy()
    changes = {
        "ties": {"x3": x.round(1), "x0": (x * 300).round(), "y": y.round()},
        "heavy tails": {"x3": rng.standard_cauchy(rows) ** 3, "y": y + rng.standard_cauchy(rows)},
        "noise": {"y": rng.normal(size=rows)},
        "sorted": {"x3": np.sort(x), "y": np.sort(y)},
        "one value": {"x3": np.where(x < 0.9, 0, x), "x0": np.where(x > 0.1, np.nan, x)},
        "offset": {"x3": 2**60 + (x * 1e4).astype(int), "y": 1e12 + y.round(2)},
        "infinite": {"x3": np.where(x < 0.1, -np.inf, np.where(x > 0.8, np.inf, x - 0.5))},
        "many classes": {"y": as_levels((y * 2).astype(int))},
        "many levels": {"x3": as_levels((x * 400).astype(int)), "x4": as_levels(range(rows))},
        "no gain": {f"x{i}": np.arange(rows) // 2 for i in range(5)} | {"y": np.arange(rows) % 2},
    }[kind]
    return frame.with_columns(**{name: pl.Series(values) for name, values in changes.items()})


AWKWARD = ["ties", "heavy tails", "noise", "sorted", "one value", "offset", "infinite"]
AWKWARD += ["many classes", "many levels", "no gain"]


def leaves_of(tree):
    return tree.nodes.filter(pl.col("left").is_null())


def splits_of(tree):
    return tree.nodes.select("feature", "threshold", "levels", "match_left", "missing_left").rows()


def partition_of(tree, frame):
    """Which rows share a leaf, whatever the leaves are called."""
    leaf = tree.apply(frame)
    return sorted(np.flatnonzero(leaf == node).tolist() for node in leaf.unique())


def as_levels(numbers):
    """Text that no reader takes for numbers."""
    return "n" + pl.Series(numbers).cast(pl.String)


def written(folder, name, content):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


@contextlib.contextmanager
def needing_the_disk():
    """Take the temporary folder away, and fail unless the block stops for want of it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tempfile, "tempdir", os.path.join(os.devnull, "absent"))
        with pytest.raises(ft.FrametreeError, match="TMPDIR"):
            yield
