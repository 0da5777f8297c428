"""Effect trees beside EconML's causal forest on simulations, where the true effect is known."""

import time

import numpy as np
import polars as pl
from common import show
from econml.dml import CausalForestDML
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingRegressor

import frametree as ft

ROWS, SEEDS = 10_000, 3
# name: (the effect, the treated share, the base rate of an outcome of two classes)
TRUTHS = {
    "constant": (lambda x: np.full(len(x), 0.5), 0.5, None),
    "two segments": (lambda x: 1.0 * (x[:, 0] > 0.6), 0.5, None),
    "four segments": (lambda x: (x[:, 0] > 0.5) * 1.0 - 0.7 * (x[:, 1] > 0.3), 0.2, None),
    "segments, rare outcome": (lambda x: 0.06 * ((x[:, 0] > 0.5) & (x[:, 1] > 0.4)), 0.5, 0.04),
    "smooth: a line": (lambda x: 2 * x[:, 0] - 1, 0.5, None),
    "smooth: three columns": (lambda x: np.sin(3 * x[:, 0]) * x[:, 1] + x[:, 2] / 2, 0.5, None),
}


def experiment(effect, share, base, seed, rows=ROWS):
    rng = np.random.default_rng(seed)
    x, arm = rng.random((rows, 8)), rng.random(rows) < share
    if base is None:
        return x, arm, 3 * x[:, 3] + 2 * (x[:, 4] > 0.5) + effect(x) * arm + rng.normal(size=rows)
    return x, arm, 1.0 * (rng.random(rows) < base * (0.5 + x[:, 3]) + effect(x) * arm)


def fit(x, arm, y):
    return ft.fit(pl.DataFrame(x).with_columns(arm=arm, y=y), "y", treatment="arm")


def ours(x, arm, y, new):
    return fit(x, arm, y).predict(pl.DataFrame(new)).to_numpy()


def forest(x, arm, y, new):
    """With leaves of 50 rows, which suit these better than its default of 5."""
    nuisances = {
        "model_y": HistGradientBoostingRegressor(max_depth=3),
        "model_t": DummyClassifier(),
    }
    model = CausalForestDML(
        **nuisances, discrete_treatment=True, min_samples_leaf=50, random_state=0
    )
    return model.fit(y, arm, X=x).effect(new)


def errors():
    rows, new = [], np.random.default_rng(99).random((5000, 8))
    for name, truth in TRUTHS.items():
        row = {"true effect": name}
        for peer, run in {"frametree": ours, "causal forest": forest}.items():
            start = time.perf_counter()
            found = [run(*experiment(*truth, seed), new) for seed in range(SEEDS)]
            error = np.sqrt(np.mean(np.square(found - truth[0](new))))
            row[peer] = f"{error:.3f} ({(time.perf_counter() - start) / SEEDS:.2f} s)"
        rows.append(row)
    show(f"Root mean squared error of the effect, {ROWS:,} rows", rows)


def honesty(repeats=100):
    rows = []
    for share, base in ((0.5, None), (0.1, None), (0.5, 0.02), (0.85, 0.02)):
        size, single, covered = 1 if base is None else 2 * base, [], []
        for seed in range(repeats):
            constant = experiment(lambda x, size=size: size / 2, share, base, seed)
            single.append(fit(*constant).n_leaves == 1)
            x, arm, y = experiment(lambda x, size=size: size * (x[:, 0] > 0.6), share, base, seed)
            leaf = (tree := fit(x, arm, y)).apply(pl.DataFrame(x)).to_numpy()
            for node, low, high in tree.segments().select("node", "low", "high").iter_rows():
                covered.append(low <= size * np.mean(x[leaf == node, 0] > 0.6) <= high)
        rows.append(
            {
                "treated": f"{share:.0%}",
                "outcome": "a number" if base is None else f"a {base:.0%} class",
                "one leaf for a constant effect": f"{np.mean(single):.0%}",
                "95% intervals that cover": f"{np.mean(covered):.0%}",
            }
        )
    show(f"{repeats} experiments each", rows)


fit(*experiment(*TRUTHS["two segments"], 0))
errors()
honesty()
