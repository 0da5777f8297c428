"""Textbook CART in forty lines of polars: `split_candidates` finds a cut, and `filter` makes it."""

from pathlib import Path

import polars as pl

import frametree as ft


def best_split(rows, target, **options):
    """The column and candidate with the most gain. Ties go to the first name and the lowest cut."""
    best = None
    for column in sorted(set(rows.columns) - {target, options.get("weight")}):
        found = ft.split_candidates(rows, target, column, **options).collect()
        bar = 1e-9 if best is None else best[1]["gain"] * (1 + 1e-9)
        if not found.is_empty() and found["gain"].max() > bar:
            top = found.filter(pl.col("gain") >= pl.col("gain").max() * (1 - 1e-9))
            best = column, top.row(0, named=True)
    return best


def goes_left(rows, column, candidate):
    value = pl.col(column).fill_nan(None) if rows[column].dtype.is_float() else pl.col(column)
    if "levels" in candidate:
        matches = value.cast(pl.String).is_in(candidate["levels"])
    else:
        matches = value <= pl.lit(candidate["lower"], rows[column].dtype)
    return matches.fill_null(bool(candidate["missing_left"]))


def grow(table, target, max_depth, **options):
    """Yield (depth, rows, column, threshold) for each node in preorder; a leaf has no column."""
    waiting = [(0, table.drop_nulls(target))]
    while waiting:
        depth, rows = waiting.pop()
        split = best_split(rows, target, **options) if depth < max_depth else None
        column, candidate = split or (None, {})
        yield depth, rows.height, column, candidate.get("threshold")
        if split:
            left = goes_left(rows, column, candidate)
            waiting += [(depth + 1, rows.filter(~left)), (depth + 1, rows.filter(left))]


if __name__ == "__main__":
    penguins = pl.read_parquet(Path(__file__).with_name("penguins.parquet")).drop("fold")
    for depth, rows, column, threshold in grow(penguins, "species", max_depth=2):
        cut = "" if threshold is None else f" at {threshold}"
        print("    " * depth + f"{rows} rows" + (f", split on {column}{cut}" if column else ""))
