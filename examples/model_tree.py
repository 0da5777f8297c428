"""A line, a regression tree and a model tree.  Usage: model_tree.py [picture.png]"""

import sys

import matplotlib.pyplot as plt
import numpy as np
import polars as pl

import frametree as ft

rng = np.random.default_rng(0)
degrees = rng.uniform(-5, 35, 300)
demand = 30 + 2.5 * np.maximum(14 - degrees, 0) + 3.5 * np.maximum(degrees - 24, 0)
table = pl.DataFrame({"degrees": degrees, "demand": demand + rng.normal(0, 3, 300)})

trees = {
    "one line": ft.fit(table, "demand", leaf="linear", max_depth=0, prune=None),
    "regression tree": ft.fit(table, "demand"),
    "model tree": ft.fit(table, "demand", leaf="linear"),
}
figure, axes = plt.subplots(1, 3, figsize=(10.5, 3.4), sharey=True, layout="constrained")
for ax, (name, tree) in zip(axes, trees.items(), strict=True):
    leaves = f": {tree.n_leaves} leaves" if tree.n_leaves > 1 else ""
    tree.plot("fit", table, ax=ax).set_title(name + leaves)
    ax.label_outer()
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "model_tree.png", dpi=100)
print(trees["model tree"])
