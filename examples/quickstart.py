"""Fit, print, save, reload and score a tree on the Palmer penguins."""

import tempfile
from pathlib import Path

import polars as pl

import frametree as ft

penguins = pl.read_parquet(Path(__file__).with_name("penguins.parquet"))
train, test = penguins.filter(pl.col("fold") != 0), penguins.filter(pl.col("fold") == 0)

tree = train.cart.fit(target="species", exclude="fold")
print(tree, tree.describe(), sep="\n\n")

with tempfile.TemporaryDirectory() as folder:
    tree.save(Path(folder, "species.parquet"))
    reloaded = ft.load(Path(folder, "species.parquet"))

print(f"\nThe reloaded tree equals the fitted one: {reloaded == tree}")
print(f"Accuracy on {test.height} held-out penguins: {test.cart.score(reloaded):.3f}")
