"""A noisy sine at several depths, and after pruning.  Usage: pruned_sine.py [picture.png]"""

import sys

import matplotlib.pyplot as plt
import numpy as np
import polars as pl

import frametree as ft

rng = np.random.default_rng(0)
x = rng.uniform(0, 2 * np.pi, 300)
table = pl.DataFrame({"x": x, "y": np.sin(x) + rng.normal(0, 0.3, 300)})

trees = {
    "depth 1": ft.fit(table, "y", max_depth=1, prune=None),
    "depth 3": ft.fit(table, "y", max_depth=3, prune=None),
    "fully grown": ft.fit(table, "y", prune=None),
    "pruned by cross-validation": ft.fit(table, "y"),
}
figure, axes = plt.subplots(2, 2, figsize=(9, 5.5), sharex=True, sharey=True, layout="constrained")
for ax, (name, tree) in zip(axes.flat, trees.items(), strict=True):
    tree.plot("fit", table, ax=ax).set_title(f"{name}: {tree.n_leaves} leaves")
    ax.label_outer()
    print(f"{name}: {tree.n_leaves} leaves")
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "pruned_sine.png", dpi=100)
