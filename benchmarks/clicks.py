"""How long the widget's Python side takes to answer a click, on 100,000 rows."""

import statistics
import time

import numpy as np
import polars as pl

import frametree as ft


def table(rows, seed):
    rng = np.random.default_rng(seed)
    x, region = rng.normal(size=(6, rows)), rng.integers(0, 12, rows)
    return pl.DataFrame({f"x{place}": values for place, values in enumerate(x)}).with_columns(
        age=rng.integers(18, 80, rows),
        region=pl.Series([f"r{code}" for code in region]),
        plan=pl.Series(rng.choice(["a", "b", "c"], rows)),
        day=pl.Series(rng.integers(19_000, 20_000, rows)).cast(pl.Date),
        y=x[0] + x[1] * x[2] + region % 3 / 2 + rng.normal(size=rows) > 1.5,
    )


CLICKS = {
    "move the root's cut": {"do": "split", "node": 0, "column": "x0", "at": "0.5", "keep": True},
    "select a new node": {"do": "select", "node": 1},
    "fold": {"do": "fold", "node": 1, "open": False},
    "prune": {"do": "prune", "node": 1},
    "grow": {"do": "grow", "node": 1},
    "undo": {"do": "undo"},
}


def main():
    data, held_out = table(100_000, 0), table(25_000, 1)
    for options in ({}, {"prune": None, "max_leaf_nodes": 3000}):
        tree, seconds = ft.fit(data, "y", **options), {name: [] for name in CLICKS}
        for _ in range(3):
            widget, answers = tree.explore(data, held_out=held_out), []
            widget.observe(lambda _, to=answers: to.append(time.perf_counter()), "view")
            for name, click in CLICKS.items():
                answers.clear()
                start, busy = time.perf_counter(), time.process_time()
                widget.action = click | {"id": start, "version": widget.view["version"]}
                seconds[name].append(
                    (answers[0] - start, answers[-1] - start, time.process_time() - busy)
                )
        print(f"{tree.n_leaves:,} leaves: median seconds to the answer, to the last of it, of CPU")
        for name, runs in seconds.items():
            print(f"  {name:20}", *(f"{statistics.median(s):.2f}" for s in zip(*runs, strict=True)))


if __name__ == "__main__":
    main()
