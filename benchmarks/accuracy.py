"""Score the default fits on fixed outer folds, beside the peers' recorded scores.

    python benchmarks/accuracy.py FOLDER

The folder holds Parquet tables with a `fold` column, tables.json with each one's target and
task, and reference.json with the peers' results.
"""

import json
import sys
from pathlib import Path

import numpy as np
import polars as pl
from common import show

import frametree as ft


def outer_folds(frame, target, **options):
    """Each fold's score and leaves."""
    found = []
    for fold in sorted(frame["fold"].unique()):
        tree = ft.fit(frame.filter(pl.col("fold") != fold), target, exclude="fold", **options)
        found.append((tree.score(frame.filter(pl.col("fold") == fold)), tree.n_leaves))
    return np.array(found)


def with_junk(frame):
    rng = np.random.default_rng(0)
    noise = rng.integers(0, 1000, frame.height).astype(str)
    return frame.with_columns(noise=noise, id=rng.permutation(frame.height).astype(str))


def report(title, results):
    rows = [
        {"table": table}
        | {name: f"{score:.4f} ({leaves:,.0f})" for name, (score, leaves) in found.items()}
        for table, found in results.items()
    ]
    names = list(rows[0])[1:]
    means = {
        name: f"{np.mean([found[name][0] for found in results.values()]):.4f}" for name in names
    }
    show(f"{title}: score (leaves)", [*rows, {"table": "mean"} | means])


def main(folder):
    tables = json.loads((folder / "tables.json").read_text())
    peers = json.loads((folder / "reference.json").read_text())["tables"]
    constant, linear, worst = {}, {}, np.inf
    for name, about in tables.items():
        frame, target = pl.read_parquet(folder / about["file"]), about["target"]
        theirs = {k: (v.get("score"), v.get("leaves")) for k, v in peers[name]["results"].items()}
        constant[name] = {
            "default": outer_folds(frame, target).mean(axis=0),
            'shrinkage="cv"': outer_folds(frame, target, shrinkage="cv").mean(axis=0),
            "with junk columns": outer_folds(with_junk(frame), target).mean(axis=0),
            "scikit-learn, tuned": theirs["sklearn_tuned_leaf_onehot"],
            "rpart, least xerror": theirs["rpart_min_xerror"],
        }
        if about["task"] == "regression":
            folds = outer_folds(frame, target, leaf="linear")
            linear[name] = {'leaf="linear"': folds.mean(axis=0), "Cubist": theirs["cubist"]}
            worst = min(worst, folds[:, 0].min())
    report("Constant leaves", constant)
    report("Model trees", linear)
    print(f"\nThe worst fold of a model tree scores {worst:.4f}.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
