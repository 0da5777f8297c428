"""How long customers stay, when most have not left yet.  Usage: time_to_churn.py [picture.png]"""

import sys

import numpy as np
import polars as pl

import frametree as ft

rng, rows = np.random.default_rng(0), 4_000
contract, fee = rng.choice(["monthly", "yearly"], rows), rng.integers(20, 100, rows)
scale = np.where(contract == "monthly", np.where(fee > 70, 8, 25), 90)
stays, watched = np.ceil(scale * rng.weibull(0.8, rows)), rng.integers(1, 49, rows)
customers = pl.DataFrame(
    {
        "contract": contract,
        "fee": fee,
        "months": np.minimum(stays, watched),
        "left": stays <= watched,
    }
)

tree = ft.fit(customers, "months", event="left")
print(tree)
print(tree.segments(at=[12, 24]).select("node", "median", "survival_12", "survival_24"))
tree.plot("survival").figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "time_to_churn.png")
