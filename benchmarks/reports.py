"""The reports on a million rows, each as a multiple of the time of `predict`.

python benchmarks/reports.py [FLIGHTS.parquet]
"""

import polars as pl
from common import race, show
from scoring import FEATURES, flights

import frametree as ft

WORDS = {True: "yes", False: "no"}
TREES = {
    "tree of classes": ("late", {}),
    "the same, by plane": ("late", {"ids": "tailnum"}),
    "tree of numbers": ("arr_delay", {}),
    "scorecard of classes": ("late", {"leaf": "scorecard"}),
    "scorecard of numbers": ("arr_delay", {"leaf": "scorecard"}),
}


def times_predict(table, target, options):
    features = [*FEATURES[:5], "dep_delay", "air_time"]
    tree = ft.fit(table[::20], target, features=features, **options)
    other = ft.fit(table[1::20], target, features=features, **options)
    half = table.height // 2
    jobs = {
        "predict": lambda: tree.predict(table),
        "segments": lambda: tree.segments(table),
        "bands": lambda: tree.bands(table),
        "bands by month": lambda: tree.bands(table, by="month"),
        "compare": lambda: tree.compare(other, table),
        "changes": lambda: tree.changes(table[:half], table[half:]),
        "check": lambda: tree.check(table),
    }
    seconds, _ = race(jobs, 5)
    first = seconds.pop("predict")
    ratios = {job: f"{took / first:.1f}" for job, took in seconds.items()}
    return {"leaves": tree.n_leaves, "predict, s": f"{first:.3f}"} | ratios


if __name__ == "__main__":
    table = flights().with_columns(late=pl.col("arr_delay").gt(15).replace_strict(WORDS))
    rows = [{"model": name} | times_predict(table, *fit) for name, fit in TREES.items()]
    show("Times the time of predict", rows)
