"""Fill the disk cache ahead of time, by running every kernel on a small table."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl

from frametree.fitting import fit
from frametree.options import CRITERIA
from frametree.options.checks import check_choice
from frametree.runtime.compiled.kernels import always_compiling
from frametree.search.criteria import criterion_for
from frametree.search.strategy import ALWAYS_CODED_FROM

VARIANTS = (*CRITERIA["regression"], *CRITERIA["classification"], "linear")
_ROWS = 1200
_STREAMING_BYTES = 30_000


def precompile(variants: Iterable[str], surrogates: bool) -> None:
    rng = np.random.default_rng(0)
    x, level = rng.normal(size=_ROWS), rng.integers(0, 4, _ROWS)
    # Keys that differ only in their last bits take the sort's second step.
    crowded = np.append(rng.integers(0, 9, _ROWS - 1), 2**62)
    table = pl.DataFrame({"x": x, "crowded": crowded, "level": np.array([*"abcd"])[level]})
    for variant in variants:
        check_choice("A criterion to compile", variant, VARIANTS)
        options: dict[str, Any] = {"leaf" if variant == "linear" else "criterion": variant}
        y = np.abs(x) + level
        rows = table.with_columns(y=y > 2 if variant in CRITERIA["classification"] else y)
        with always_compiling():
            tree = fit(rows, "y", **options)
            tree.predict(rows)
            tree.prune(validation=rows)
            fit(rows, "y", prune="pessimistic", **options)
            if variant != "linear":
                tree.shap(rows.head())
                number = np.arange(ALWAYS_CODED_FROM)
                large = rows[number % _ROWS].with_columns(number=number)
                fit(large, "y", max_depth=1, prune=None, **options)
                tree.predict(large)
                fit(rows, "y", monotone={"x": 1}, prune=None, **options)
            else:
                fit(rows, "y", leaf="scorecard", first_split="x")
            if variant == "poisson":
                timed = rows.with_columns(event=x > 0)
                fit(timed, "y", event="event").score(timed)
            if criterion_for(variant, options.get("leaf", "constant")).streams:
                fit(rows, "y", memory_limit=_STREAMING_BYTES, max_depth=3, prune=None, **options)
            if surrogates:
                fit(rows, "y", missing="surrogate", prune=None, **options)
