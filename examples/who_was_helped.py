"""Whom a voucher helped in an experiment.  Usage: who_was_helped.py [picture.png]"""

import sys

import numpy as np
import polars as pl

import frametree as ft

rng, rows = np.random.default_rng(0), 60_000
orders, channel = rng.poisson(4, rows), rng.choice(["app", "web", "shop"], rows)
has_voucher = rng.random(rows) < 0.3
# Regulars buy most, with a voucher or without. It moves only the app's newer customers.
chance = 0.03 + 0.015 * orders + 0.08 * (has_voucher & (channel == "app") & (orders < 4))
trial = pl.DataFrame(
    {
        "orders": orders,
        "channel": channel,
        "arm": np.where(has_voucher, "voucher", "control"),
        "bought": rng.random(rows) < chance,
    }
)
train, held_out = trial[:45_000], trial[45_000:]

tree = ft.fit(train, "bought", treatment="arm")
print(tree)
print(tree.segments(held_out).select("segment", "observed", "low", "high"))
ax = tree.plot("gains", held_out)
ax.figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "who_was_helped.png")
