"""How often `check` speaks on fresh rows from the same source, and on rows that were changed.

python benchmarks/alarms.py [TRAINING_ROWS ...]
"""

import sys

import numpy as np
import polars as pl
from common import TEXTBOOK, show

import frametree as ft

FITS = {
    "default": {},
    "4 leaves": TEXTBOOK | {"max_leaf_nodes": 4},
    "40 leaves": TEXTBOOK | {"max_leaf_nodes": 40},
    "fully grown": TEXTBOOK,
}
TARGETS = ("amount", "skewed", "rare")


def customers(rng, rows):
    """A long tail, gaps, rare levels, many levels, and a few rows with no amount."""
    x, income = rng.normal(size=rows), rng.lognormal(10, 1, rows)
    plan, town = rng.zipf(2.5, rows).clip(max=25), rng.zipf(1.3, rows) % 300
    signal = 2 * (x > 0) + x + np.log(income) - 10 + plan % 2 + (town % 3 == 0) / 2
    is_lost = rng.random(rows) < 0.02
    return pl.DataFrame(
        {
            "x": np.where(rng.random(rows) < 0.03, np.nan, x),
            "income": np.where(is_lost, np.nan, income),
            "plan": pl.Series(plan).cast(pl.String) + "th plan",
            "town": "town " + pl.Series(town).cast(pl.String) + "x",
            "amount": np.where(is_lost, np.nan, signal + rng.normal(size=rows)),
            "skewed": np.exp(signal / 3 + rng.normal(size=rows)),
            "rare": signal + rng.logistic(size=rows) > 6.5,
        },
        nan_to_null=True,
    ).with_columns(pl.col("plan").cast(pl.Categorical))


def fitted(table, target, **options):
    return ft.fit(table, target, features=["x", "income", "plan", "town"], **options)


def false_alarms(rows, sizes, fits, rng):
    """Each tree has its own training rows, since those are a sample too."""
    for name, options in FITS.items():
        alarms = dict.fromkeys(sizes, 0)
        for target in TARGETS * fits:
            tree = fitted(customers(rng, rows), target, **options)
            for size in sizes:
                alarms[size] += not tree.check(customers(rng, size)).is_empty()
        counts = {f"{size:,} new": f"{n} of {len(TARGETS) * fits}" for size, n in alarms.items()}
        yield {"training rows": f"{rows:,}", "tree": name} | counts


def detections(rng, sizes=(100, 1000, 10_000), fits=20):
    x, some = pl.col("x"), pl.int_range(pl.len()) % 10 == 0
    changes = {
        "x up by half its spread": ("shift", x + 0.5),
        "x lost in 1 row of 10": ("missing", pl.when(~some).then(x)),
        "a new plan in 1 of 10": ("unseen", pl.when(~some).then("plan").otherwise(pl.lit("new"))),
        "amount up by 1": ("score", pl.col("amount") + 1),
    }
    trees = [fitted(customers(rng, 3000), "amount") for _ in range(fits)]
    for name, (kind, change) in changes.items():
        row = {"change": name}
        for size in sizes:
            found = (tree.check(customers(rng, size).with_columns(change)) for tree in trees)
            row[f"{size:,} new"] = f"{sum(kind in own['kind'] for own in found)} of {fits}"
        yield row


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    for rows in map(int, sys.argv[1:] or (100, 1000, 20_000)):
        found = false_alarms(rows, (5, 40, 1000, 50_000), 20 if rows < 5000 else 7, rng)
        show("False alarms", list(found))
    show("Changes found, after training on 3,000 rows", list(detections(rng)))
