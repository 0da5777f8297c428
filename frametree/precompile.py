"""Fill the disk cache ahead of time, by running every kernel on a small table."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl

from frametree.fitting import fit
from frametree.options import CRITERIA, Options
from frametree.options.checks import check_choice
from frametree.options.combinations import STREAMING, are_compatible
from frametree.runtime.compiled.kernels import always_compiling
from frametree.search.strategy import ALWAYS_CODED_FROM

VARIANTS = (*CRITERIA["regression"], *CRITERIA["classification"], "linear")
_ROWS = 1200
_THREADED_CARD_ROWS = 30_000
_STREAMING_BYTES = 30_000  # too few for the table, so that a fit goes by shards


def precompile(variants: Iterable[str], surrogates: bool) -> None:
    """Compile the kernels of these criteria, and with `surrogates` those of surrogate splits."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=_ROWS)
    level = rng.integers(0, 4, _ROWS)
    # Keys that differ only in their last bits take the sort's second step.
    crowded = np.append(rng.integers(0, 9, _ROWS - 1), 2**62)
    table = pl.DataFrame({"x": x, "crowded": crowded, "level": np.array(list("abcd"))[level]})
    table = table.with_columns(flag=level == 0)
    y = np.abs(x) + level
    for variant in variants:
        check_choice("A criterion to compile", variant, VARIANTS)
        target = y > 2 if variant in CRITERIA["classification"] else y
        with always_compiling():
            _run_kernels(variant, table.with_columns(y=target), surrogates)


def _run_kernels(variant: str, rows: pl.DataFrame, surrogates: bool) -> None:
    """Fit and use a tree in each way that has a kernel of its own."""
    options: dict[str, Any] = {"leaf": variant} if variant == "linear" else {"criterion": variant}
    tree = fit(rows, "y", **options)
    tree.predict(rows)
    tree.prune(validation=rows)
    fit(rows, "y", prune="pessimistic", **options)
    if variant == "linear":
        fit(rows, "y", leaf="scorecard", first_split="x").refit(rows)
        fit(rows[np.arange(_THREADED_CARD_ROWS) % _ROWS], "y", leaf="scorecard", prune=None)
    else:
        tree.shap(rows.head())
        number = np.arange(ALWAYS_CODED_FROM)
        large = rows[number % _ROWS].with_columns(number=number)
        fit(large, "y", max_depth=1, prune=None, **options)
        tree.predict(large)
        fit(rows, "y", monotone={"x": 1}, prune=None, **options)
    if variant == "poisson":
        timed = rows.with_columns(event=pl.col("x") > 0)
        fit(timed, "y", event="event").score(timed)
    if are_compatible({*Options("y", **options).traits, STREAMING}):
        fit(rows, "y", memory_limit=_STREAMING_BYTES, max_depth=3, prune=None, **options)
    if surrogates:
        fit(rows, "y", missing="surrogate", prune=None, **options)
