"""A slow and obvious CART search, which shares no code with the package."""

import itertools
import math

import numpy as np
import polars as pl


def error_of(criterion, y, w, x=None):
    """The total training loss of one leaf."""
    if criterion in ("gini", "entropy"):
        shares = np.bincount(y, w) / w.sum()
        shares = shares[shares > 0]
        impurity = 1 - shares @ shares if criterion == "gini" else -shares @ np.log2(shares)
        return w.sum() * impurity
    mean = w @ y / w.sum()
    if criterion == "squared_error":
        return w @ (y - mean) ** 2
    if criterion == "absolute_error":
        return (np.abs(y - y[:, None]) @ w).min()
    if criterion == "poisson":
        if mean == 0:
            return math.inf
        return 2 * sum(b * (a * math.log(a / mean) if a else 0) for a, b in zip(y, w, strict=True))
    design = np.column_stack([np.ones(len(y)), x - x[0]])
    fit = np.linalg.lstsq(design * np.sqrt(w)[:, None], y * np.sqrt(w), rcond=1e-9)[0]
    return w @ (y - design @ fit) ** 2


def partitions(column):
    """Every way to send a column's rows left."""
    values = [None if value != value else value for value in column.to_list()]
    if column.dtype == pl.Enum:
        values = column.to_physical().to_list()
    elif column.dtype in (pl.String, pl.Boolean, pl.Categorical):
        levels = list(dict.fromkeys(values))
        for size in range(1, len(levels)):
            for subset in itertools.combinations(levels[1:], size):
                yield np.array([value in subset for value in values])
        return
    for cut in sorted({value for value in values if value is not None}):
        for missing_left in {False, None in values}:
            yield np.array([missing_left if value is None else value <= cut for value in values])


def best_gains(frame, features, criterion, min_leaf=1, regressors=()):
    """The error of the rows as one leaf, and for each feature the most that a split removes."""
    y = frame["y"].to_numpy()
    if criterion in ("gini", "entropy"):
        y = np.unique(y, return_inverse=True)[1]
    w = frame["w"].to_numpy().astype(float) if "w" in frame.columns else np.ones(len(y))
    x = frame.select(regressors).to_numpy().astype(float) if regressors else np.zeros((len(y), 0))
    whole = error_of(criterion, y, w, x)
    gains = dict.fromkeys(features, -math.inf)
    for name in features:
        for left in partitions(frame[name]):
            if min_leaf <= left.sum() <= len(y) - min_leaf:
                after = sum(error_of(criterion, y[s], w[s], x[s]) for s in (left, ~left))
                gains[name] = max(gains[name], whole - after)
    return whole, gains


def assert_optimal(tree, frame, criterion, min_leaf=1, max_depth=math.inf, regressors=()):
    """Each split gains the most that any could, and no leaf had a split to make."""
    nodes = tree.nodes.to_dicts()
    for node in nodes:
        rows = frame.filter(tree.where(node["node"]))
        assert rows.height == node["rows"]
        whole, gains = best_gains(rows, sorted(tree.features), criterion, min_leaf, regressors)
        slack = 1e-7 * (whole + 1e-3)
        assert abs(node["error"] - whole) <= slack
        best = max(gains.values())
        if node["left"] is None:
            assert best <= slack or node["depth"] >= max_depth
        else:
            gain = node["error"] - nodes[node["left"]]["error"] - nodes[node["right"]]["error"]
            assert abs(gain - best) <= slack
            assert node["feature"] == next(n for n, g in gains.items() if g >= best - slack * 1e-2)
