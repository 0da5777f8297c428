"""Time one tree beside scikit-learn, LightGBM and XGBoost, from the frame to the finished tree.

python benchmarks/speed.py [section ...]
"""

import argparse
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import tables
import xgboost
from common import TEXTBOOK, friedman, in_new_process, race, show, watch_memory
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import frametree as ft
from frametree.precompile import precompile
from frametree.runtime.compiled.kernels import always_compiling

DEPTH_10 = {"max_depth": 10, "min_samples_leaf": 5}
PENGUINS = Path(__file__).parents[1] / "examples" / "penguins.parquet"


def in_classes(frame, count):
    return frame.with_columns(
        pl.format("c{}", (pl.col("y").rank() - 1) * count // pl.len()).alias("y")
    )


def late_or_not():
    flights = tables.load("flights")
    return flights.assign(y=(flights["y"] > 15).astype(str).astype("category"))


def shapes():
    noise = np.random.default_rng(1).normal(size=1_000_000)
    return {
        "flights, the delay": (partial(tables.load, "flights"), DEPTH_10),
        "flights, late or not": (late_or_not, DEPTH_10),
        "diamonds": (partial(tables.load, "diamonds"), DEPTH_10),
        "lending_club": (partial(tables.load, "lending_club"), DEPTH_10),
        "1,000,000 x 20": (lambda: friedman(1_000_000), DEPTH_10),
        "noise target": (lambda: friedman(1_000_000).with_columns(y=noise), DEPTH_10),
        "10 classes 200,000 x 20": (lambda: in_classes(friedman(200_000), 10), DEPTH_10),
        "fully grown 200,000 x 20": (
            lambda: friedman(200_000),
            {"max_depth": None, "min_samples_leaf": 1},
        ),
        "wide 20,000 x 500": (lambda: friedman(20_000, 500), DEPTH_10),
        "small 1,000 x 20": (lambda: friedman(1000), DEPTH_10),
    }


def as_pandas(frame):
    if isinstance(frame, pd.DataFrame):
        return frame
    return frame.with_columns(pl.col(pl.String).cast(pl.Categorical)).to_pandas()


def is_classes(table):
    return isinstance(table["y"].dtype, pd.CategoricalDtype)


def numbers(table):
    return pd.get_dummies(table.drop(columns="y"), dummy_na=True)


def fit_frametree(table, limits):
    tree = table.cart.fit(target="y", **TEXTBOOK, **limits)
    return lambda: tree.predict(table)


def fit_sklearn(table, limits):
    kind = DecisionTreeClassifier if is_classes(table) else DecisionTreeRegressor
    tree = kind(random_state=0, **limits).fit(numbers(table), table["y"])
    return lambda: tree.predict(numbers(table))


def booster_target(table):
    """For more than two classes, both boosters grow a tree for each. They stop at 4,096 leaves."""
    if not is_classes(table):
        return table["y"], "number", {}, lambda values: values
    labels, codes = table["y"].cat.categories, table["y"].cat.codes
    if len(labels) == 2:
        return codes, "two", {}, lambda p: labels[(p > 0.5).astype(int)]
    return codes, "many", {"num_class": len(labels)}, lambda p: labels[p.argmax(axis=1)]


def fit_lightgbm(table, limits):
    target, task, classes, decode = booster_target(table)
    objective = {"number": "l2", "two": "binary", "many": "multiclass"}[task]
    depth, x = limits["max_depth"], table.drop(columns="y")
    options = {"objective": objective, "learning_rate": 1, "verbose": -1}
    options |= {"max_depth": depth or -1, "num_leaves": 2 ** (depth or 12), **classes}
    options |= {"min_data_in_leaf": limits["min_samples_leaf"]}
    model = lightgbm.train(options, lightgbm.Dataset(x, target), 1)
    return lambda: decode(model.predict(x))


def fit_xgboost(table, limits):
    target, task, classes, decode = booster_target(table)
    objective = {"number": "reg:squarederror", "two": "binary:logistic", "many": "multi:softprob"}
    options = {"eta": 1, "lambda": 0, "max_depth": limits["max_depth"] or 12, "tree_method": "hist"}
    options |= {"objective": objective[task], **classes}
    options |= {"min_child_weight": limits["min_samples_leaf"]}
    data = xgboost.DMatrix(table.drop(columns="y"), target, enable_categorical=True)
    model = xgboost.train(options, data, 1)
    return lambda: decode(model.predict(data))


FITS = {
    "frametree": fit_frametree,
    "scikit-learn": fit_sklearn,
    "LightGBM": fit_lightgbm,
    "XGBoost": fit_xgboost,
}


def training_error(table, predicted):
    predicted, true = np.asarray(predicted), np.asarray(table["y"])
    return np.mean(predicted != true) if is_classes(table) else np.mean((predicted - true) ** 2)


def extra_memory(library, table, limits):
    """For a new process, where making the table has left no freed memory to be used again."""
    with always_compiling():  # so that importing the compiler is not counted
        FITS[library](table.head(1000), limits)
    with watch_memory() as memory:
        FITS[library](table, limits)
    return memory["peak"] - memory["start"]


def peers():
    rows = []
    precompile(["squared_error", "gini"], surrogates=False)
    for shape, (make, limits) in shapes().items():
        table = as_pandas(make())
        seconds, fitted = race({n: partial(fit, table, limits) for n, fit in FITS.items()}, 7)
        rows += [
            {
                "table": f"{shape} ({table.memory_usage().sum() / 1e6:.0f} MB)"
                * (name == "frametree"),
                "library": name,
                "seconds": f"{seconds[name]:.3g}",
                "x ours": f"{seconds[name] / seconds['frametree']:.3g}",
                "extra MB": f"{in_new_process(extra_memory, name, table, limits) / 1e6:.0f}",
                "training error": f"{training_error(table, fitted[name]()):.7g}",
            }
            for name in FITS
        ]
    show("One tree", rows)


def duel(job, ours, peer, theirs, rounds=7):
    seconds = race({"ours": ours, "theirs": theirs}, rounds)[0]
    return {
        "job": job,
        "seconds": f"{seconds['ours']:.3g}",
        "beside": peer,
        "its seconds": f"{seconds['theirs']:.3g}",
        "ratio": f"{seconds['theirs'] / seconds['ours']:.3g}",
    }


def whole_fits():
    """Larger jobs than one tree of the flights, each beside LightGBM's one tree of depth 10."""
    flights, late, floats = tables.load("flights"), late_or_not(), as_pandas(friedman(1_000_000))
    jobs = {
        "depth 10, the flights six times over": (pd.concat([flights] * 6), TEXTBOOK | DEPTH_10),
        "max_leaf_nodes=12, flights": (flights, {"max_leaf_nodes": 12}),
        "max_leaf_nodes=12, late or not": (late, {"max_leaf_nodes": 12}),
        "max_leaf_nodes=12, 1,000,000 x 20": (floats, {"max_leaf_nodes": 12}),
        "default, flights": (flights, {}),
        "default, late or not": (late, {}),
    }
    rows = [
        duel(
            job,
            partial(ft.fit, table, "y", **options),
            "LightGBM",
            partial(fit_lightgbm, table, DEPTH_10),
        )
        for job, (table, options) in jobs.items()
    ]
    show("Whole fits", rows)


def boost(table):
    target, task, *_ = booster_target(table)
    options = {"objective": {"number": "l2", "two": "binary"}[task], "verbose": -1}
    return lightgbm.train(options, lightgbm.Dataset(table.drop(columns="y"), target), 100)


def default_fits():
    names = "wa_churn", "lending_club", "taxi", "deliveries", "gss_wages", "diamonds", "flights"
    found = {name: tables.load(name) for name in names} | {"late or not": late_or_not()}
    precompile(["squared_error", "entropy"], surrogates=False)
    rows = [
        duel(
            f"{name}, {len(table):,} rows",
            partial(ft.fit, table, "y"),
            "LightGBM, 100 rounds",
            partial(boost, table),
        )
        for name, table in found.items()
    ]
    for job, table, options in (
        ("max_leaf_nodes=200, diamonds", found["diamonds"], {"max_leaf_nodes": 200}),
        ("absolute_error, gss_wages", found["gss_wages"], {"criterion": "absolute_error"}),
        ("absolute_error, 150,000 x 20", friedman(150_000), {"criterion": "absolute_error"}),
        ("absolute_error, 1,000,000 x 20", friedman(1_000_000), {"criterion": "absolute_error"}),
    ):
        default = partial(ft.fit, table, "y")
        rows.append(duel(job, partial(default, **options), "the default", default, 3))
    show("The default fit", rows)


def first_fits():
    """Each process starts with an empty cache, and fits a second criterion after its first."""
    script = """
import time; start = time.perf_counter(); import pandas, polars, numba
times = [time.perf_counter() - start]
import frametree as ft, tables
table = tables.load("flights").sample({}, random_state=0)
for frame in (table, table.assign(y=table["y"] > 15)):
    start = time.perf_counter(); ft.fit(frame, "y"); times.append(time.perf_counter() - start)
print(*times)
"""
    rows = []
    for size in (7000, 100_000, 300_000):
        with tempfile.TemporaryDirectory() as cache:
            imports, first, second = map(float, in_python(script.format(size), cache).split())
        rows.append(
            {
                "rows of the flights": f"{size:,}",
                "seconds": f"{first:.3g}",
                "x the imports": f"{first / imports:.3g}",
                "a second criterion": f"{second:.3g}",
            }
        )
    show("A first fit", rows)


def in_python(script, cache):
    command, env = [sys.executable, "-c", script], os.environ | {"NUMBA_CACHE_DIR": cache}
    folder = Path(__file__).parent
    return subprocess.run(command, env=env, cwd=folder, capture_output=True, check=True).stdout


def daily_cycle(rows):
    hours = pd.date_range("2020-01-01", periods=rows, freq="h")
    noise = np.random.default_rng(0).normal(size=rows)
    return pd.DataFrame({"t": hours, "y": 10 * np.sin(2 * np.pi * hours.hour / 24) + noise})


def chain():
    """Without calendar parts, each split takes half a day off one end."""
    kinds = {
        "one column": (lambda table: table, {}),
        "two columns": (lambda table: table.assign(end=table["t"] + pd.Timedelta("90min")), {}),
        "Poisson": (lambda table: table.assign(y=table["y"] + 20), {"criterion": "poisson"}),
    }
    rows = []
    for kind, (change, options) in kinds.items():
        year, decade = (
            partial(ft.fit, change(daily_cycle(n)), "y", calendar=False, time=None, **options)
            for n in (8760, 87_600)
        )
        rows.append(duel(f"8,760 hours, {kind}", year, "87,600 hours", decade, 3))
    show("A chain, by default", rows)


def wide():
    narrow, broad = (friedman(200, columns) for columns in (6000, 60_000))
    fit = partial(ft.fit, target="y")
    rows = [duel("6,000 columns", partial(fit, narrow), "60,000", partial(fit, broad), 1)]
    with tempfile.TemporaryDirectory() as folder:
        narrow.write_csv(first := Path(folder, "narrow.csv"), float_precision=4)
        broad.write_csv(second := Path(folder, "broad.csv"), float_precision=4)
        rows.append(
            duel("the same, from CSV", partial(fit, first), "60,000", partial(fit, second), 1)
        )
    show("200 rows, by default", rows)


def predict():
    frame = friedman(1_000_000)
    table, tree = frame.to_pandas(), ft.fit(frame, "y", **TEXTBOOK, **DEPTH_10)
    x = table.drop(columns="y")
    peer = DecisionTreeRegressor(**DEPTH_10).fit(x[:100_000], table["y"][:100_000])
    ours, expression = partial(tree.predict, table), tree.expr()
    rows = [
        duel("predict 1,000,000 rows", ours, "scikit-learn", partial(peer.predict, x), 15),
        duel(
            "the same",
            ours,
            "expr(), 1,024 leaves",
            lambda: frame.lazy().select(expression).collect(),
        ),
    ]
    show("Prediction", rows)


def one_row():
    frame = friedman(20_000)
    tree = ft.fit(frame, "y", **TEXTBOOK, max_depth=10)
    x = frame.drop("y").to_numpy()
    peer = DecisionTreeRegressor(max_depth=10).fit(x, frame["y"])
    exec(tree.to_python(), module := {})
    row = frame.row(0, named=True)
    jobs = {
        "scikit-learn": lambda: [peer.predict(x[:1]) for _ in range(1000)],
        "tree.predict": lambda: [tree.predict(row) for _ in range(1000)],
        "to_python": lambda: [module["predict"](row) for _ in range(1000)],
    }
    times = race(jobs, 7)[0]
    show(
        "One row",
        [
            {
                "job": job,
                "µs": f"{1000 * t:.3g}",
                "scikit-learn": f"{times['scikit-learn'] / t:.3g}x",
            }
            for job, t in times.items()
        ],
    )


def scaling():
    fit = partial(ft.fit, target="y", **TEXTBOOK, **DEPTH_10)
    sized = {rows: friedman(rows) for rows in (100_000, 1_000_000, 10_000_000)}
    rows = [
        duel(f"{n:,} rows", partial(fit, sized[n]), f"{10 * n:,} rows", partial(fit, sized[10 * n]))
        for n in (100_000, 1_000_000)
    ]
    show("Ten times the rows", rows)


def criteria():
    frame = friedman(200_000).with_columns(pl.col("y").abs())
    table, classes, rows = as_pandas(frame), as_pandas(in_classes(frame, 10)), []
    for name in ("squared_error", "absolute_error", "poisson", "gini", "entropy"):
        arguments = (
            classes if name in ("gini", "entropy") else table,
            DEPTH_10 | {"criterion": name},
        )
        rows.append(
            duel(
                name,
                partial(fit_frametree, *arguments),
                "scikit-learn",
                partial(fit_sklearn, *arguments),
                3,
            )
        )
    default = partial(ft.fit, table, "y")
    rows.append(
        duel(
            "default fit, with its folds",
            default,
            "one default scikit-learn fit",
            partial(fit_sklearn, table, {}),
            3,
        )
    )
    show("200,000 x 20", rows)


def pure_polars():
    frame = friedman(1_000_000)
    queries = [
        ft.split_candidates(frame, "y", c).select(pl.max("gain")) for c in frame.columns[:-1]
    ]
    sweep = partial(ft.fit, frame, "y", **TEXTBOOK, **DEPTH_10)
    row = duel(
        "ten levels, compiled",
        sweep,
        "the root alone, in polars",
        lambda: [q.collect() for q in queries],
        3,
    )
    show("Why the inner loop is compiled", [row])


def startup():
    script = (
        "import time; start = time.perf_counter(); import frametree as ft; "
        f"ft.fit({str(PENGUINS)!r}, 'species', exclude='fold'); print(time.perf_counter() - start)"
    )

    def run(cache, script=script):
        return float(in_python(script, cache))

    large = "import frametree as ft; from common import *; table = friedman(300_000); "
    large += "start = time.perf_counter(); ft.fit(table, 'y', max_depth=10, **TEXTBOOK); "
    large += "print(time.perf_counter() - start)"
    found = []
    for _ in range(3):
        with tempfile.TemporaryDirectory() as cache:
            found.append((run(cache), run(cache)))
    times = dict(
        zip(
            ("import and first fit on the penguins, with no cache", "the same in a later process"),
            np.median(found, axis=0),
            strict=True,
        )
    )
    with tempfile.TemporaryDirectory() as cache:
        times["a first fit on 300,000 x 20, which compiles"] = run(cache, large)
        times["that fit in a later process"] = run(cache, large)
    small = partial(ft.fit, friedman(1000, 10), "y")
    times |= race(
        {
            "a further 1,000 x 10 fit, default": small,
            "the same, prune=None": partial(small, prune=None),
        },
        30,
    )[0]
    show("Start-up", [{"job": job, "seconds": f"{seconds:.3g}"} for job, seconds in times.items()])


if __name__ == "__main__":
    every = peers, whole_fits, chain, predict, one_row, scaling, criteria, pure_polars, startup
    every += default_fits, first_fits, wide
    sections = {section.__name__: section for section in every}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=", ".join(sections))
    arguments = parser.parse_args()
    for section in arguments.sections or sections:
        sections[section]()
