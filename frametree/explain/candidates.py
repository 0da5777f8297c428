"""Every split of one column with its gain, in polars alone: a check on the compiled search."""

import math
from dataclasses import replace
from functools import reduce
from operator import add
from typing import Any

import polars as pl

from frametree.encode.batch import encode_batch
from frametree.encode.encoding import Encoding
from frametree.encode.merging import merge_profiles
from frametree.encode.named_columns import spelled_as_in_table
from frametree.encode.roles import assign_roles
from frametree.features.feature import Feature, col
from frametree.features.labels import as_labels
from frametree.features.reading import as_regressor, read_lazily
from frametree.model.cuts import WIDE
from frametree.options import Name, Options
from frametree.runtime.errors import FrametreeError
from frametree.runtime.workers import Workers
from frametree.sources.inputs import Data, located, open_source
from frametree.sources.source import Source

_EVERY_SUBSET_UP_TO = 12
_NO_NUMBER = pl.lit(None, pl.Float64)
_COVERED = ("squared_error", "poisson", "gini", "entropy")


def candidates(data: Data, column: Name, options: Options) -> pl.LazyFrame:
    """Return a lazy query for every allowed split of one column, with its gain."""
    _check_covered(options)
    unset: dict[str, Any] = dict.fromkeys(("prune", "groups", "time", "ids"))
    options = replace(options, features=[column], shrinkage=0, calendar=False, **unset)
    with open_source(located(data, options.storage_options)) as source:
        source, roles = assign_roles(source, options := spelled_as_in_table(options, source))
        has_text = source.parsers or pl.String in roles.dtypes.values()
        if source.stream is not None or source.files or has_text:
            source = Source("polars", source.collect(list(roles.dtypes)))
    # Only the task, the classes and the levels are settled now; the candidates stay lazy.
    feature = roles.features[0]
    bare = replace(roles, features=roles.features[: roles.has_spellings(feature)], fold=None)
    names = roles.target.name, roles.weight, *(spelled.source for spelled in bare.features)
    known = source.collect([name for name in names if name])
    _, profile = encode_batch(known, bare, options.task, Workers(1))
    encoding = merge_profiles([profile], bare, options)
    shown = [(spelled, encoding.vocabularies[0]) for spelled in encoding.features]
    if encoding.classes and roles.has_spellings(roles.target):
        shown.append((encoding.roles.target, encoding.classes.labels))
    for spelled, levels in shown:
        key = spelled.matcher.expression(col(spelled.source))
        level = key.replace_strict(spelled.matcher.keys(levels), levels, default=None)
        source = Source("polars", source.frame.with_columns(level.alias(spelled.source)))

    groups, sums = _groups(source.frame.lazy(), feature, encoding)
    lefts = _subsets(groups, sums) if feature.kind == "category" else _cuts(groups, feature, sums)
    totals = groups.select(_ordered_sum(pl.col(*sums)).name.prefix("all_"))
    splits = lefts.join(totals, how="cross", maintain_order="left").with_columns(
        rows_left=pl.col("rows"), rows_right=pl.col("all_rows") - pl.col("rows")
    )
    allowed = pl.min_horizontal("rows_left", "rows_right") >= options.leaf_rows(encoding.rows)
    if encoding.criterion == "poisson":
        allowed &= (pl.col("events") > 0) & (pl.col("events") < pl.col("all_events"))
    gain = reduce(add, (_gain(encoding.criterion, n) for n in sums if n.startswith("sum")))
    working = [*sums, *(f"all_{name}" for name in sums)]
    splits = splits.filter(allowed).select(pl.exclude(working), gain=gain.clip(0))
    return splits.filter(pl.col("gain") >= options.min_gain)


def _check_covered(options: Options) -> None:
    """Refuse any option for which this module cannot work out the gain."""
    uncovered = {
        f'leaf="{options.leaf}"': not options.has_constant_leaves,
        f'criterion="{options.criterion}"': options.criterion not in (None, *_COVERED),
        'missing="surrogate"': options.missing == "surrogate",
        "monotone=": bool(options.monotone),
        "count=": bool(options.count),
        "exposure=": options.exposure is not None,
        "event=": options.event is not None,
        "treatment=": options.treatment is not None,
    }
    for option in filter(uncovered.get, uncovered):
        raise FrametreeError(
            f"split_candidates covers constant leaves and criteria that are sums, not {option}."
        )


def _ordered_sum(amount: pl.Expr) -> pl.Expr:
    """Return a sum that rounds the same way every time.

    polars' streaming engine adds batches in whatever order its threads finish them. A list is
    added up in one piece, in the order of its rows.
    """
    return amount.implode().list.sum()


def _running_sum(amount: pl.Expr) -> pl.Expr:
    """Return a cumulative sum whose rounding does not depend on where polars' batches end."""
    return amount.implode().list.eval(pl.element().cum_sum()).explode(empty_as_null=False)


def _groups(
    frame: pl.LazyFrame, feature: Feature, encoding: Encoding
) -> tuple[pl.LazyFrame, list[str]]:
    """Return a row of additive statistics for each distinct value, and the statistics' names."""
    roles, classes = encoding.roles, encoding.classes
    value, target = col(feature.name), col(roles.target.name)
    value, target = (
        expr.fill_nan(None) if roles.dtypes[name].is_float() else expr
        for expr, name in ((value, feature.name), (target, roles.target.name))
    )
    weight = col(roles.weight).cast(pl.Float64) if roles.weight else pl.lit(1.0)
    number = _NO_NUMBER if feature.has_levels else as_regressor(feature, read_lazily(feature))
    rows = frame.select(
        value=as_labels(value) if feature.kind == "category" else value,
        number=number,
        y=target.cast(classes.labels.dtype if classes else pl.Float64),
        w=weight,
    ).filter(pl.col("y").is_not_null() & (pl.col("w") > 0))
    y, w = pl.col("y"), pl.col("w")
    if classes:
        factors = pl.Series(classes.weights * classes.priors)
        rows = rows.with_columns(w=w * y.replace_strict(classes.labels, factors))
        amounts = {
            f"sum{k}": w * (y == pl.lit(classes.labels[k : k + 1]).first())
            for k in range(len(factors))
        }
    elif encoding.criterion == "poisson":
        amounts = {"sum": w * y, "events": (y > 0).cast(pl.Int64)}
    else:
        rows = rows.with_columns(y=y - _ordered_sum(y) / pl.len())
        amounts = {"sum": w * y}
    sums = {"rows": pl.len().cast(pl.Int64), "weight": _ordered_sum(w)}
    sums |= {name: _ordered_sum(amount) for name, amount in amounts.items()}
    groups = rows.group_by("value").agg(pl.col("number").first(), **sums)
    return groups.sort("value", nulls_last=True), list(sums)


def _cuts(groups: pl.LazyFrame, feature: Feature, sums: list[str]) -> pl.LazyFrame:
    """Return the left sums of each cut, with missing values on the right and then on the left."""
    value, number = pl.col("value"), pl.col("number")
    missing = groups.filter(value.is_null()).select(pl.col(*sums).sum().name.prefix("missing_"))
    cuts = groups.drop_nulls("value").select(
        _running_sum(pl.col(*sums)),
        lower=value,
        upper=value.shift(-1),
        threshold=_NO_NUMBER if feature.has_levels else _midpoint(number, number.shift(-1)),
    )
    cuts = cuts.join(missing, how="cross", maintain_order="left")
    has_missing = pl.col("missing_rows") > 0
    right = cuts.with_columns(missing_left=pl.when(has_missing).then(False))
    left = cuts.filter(has_missing).with_columns(
        *(pl.col(name) + pl.col(f"missing_{name}") for name in sums), missing_left=True
    )
    both = pl.concat([right, left]).sort("lower", maintain_order=True)
    return both.select("threshold", "lower", "upper", "missing_left", *sums)


def _midpoint(lower: pl.Expr, upper: pl.Expr) -> pl.Expr:
    """Return the cut between two values: their midpoint, or a short decimal very near it."""
    middle, slack = lower / 2 + upper / 2, (upper / 2 - lower / 2) * 2e-6
    power = pl.lit(10.0).pow((-(1.99 * slack).log10().floor()).clip(1))
    short = (middle * power).round() / power
    is_near = (middle.abs() < WIDE / 10) & ((short - middle).abs() <= slack)
    cut = pl.when(is_near).then(short).otherwise(middle)
    inside = pl.when((lower <= cut) & (cut < upper)).then(cut).otherwise(lower)
    return pl.when(upper.is_null()).then(math.inf).otherwise(inside)


def _subsets(groups: pl.LazyFrame, sums: list[str]) -> pl.LazyFrame:
    """Return the left sums of every subset of a few levels, or else of the prefixes by mean."""
    value = pl.col("value")
    is_few = pl.len() <= _EVERY_SUBSET_UP_TO
    few = groups.filter(is_few).with_columns(bit=2 ** pl.int_range(pl.len()), subsets=2 ** pl.len())
    masks = pl.LazyFrame({"mask": range(1, 2**_EVERY_SUBSET_UP_TO, 2)})
    every = (
        few.join(masks, how="cross", maintain_order="left")
        .filter(pl.col("mask") < pl.col("subsets"), pl.col("mask") & pl.col("bit") > 0)
        .group_by("mask")
        .agg(_ordered_sum(pl.col(*sums)), levels=value)
        .sort("mask")
    )
    many = groups.filter(~is_few).sort(pl.col(sums[2]) / pl.col("weight"), maintain_order=True)
    prefixes = many.select(_running_sum(pl.col(*sums)), count=pl.int_range(1, pl.len() + 1)).join(
        many.select(levels=value.implode()), how="cross", maintain_order="left"
    )
    prefixes = prefixes.with_columns(pl.col("levels").list.head("count"))
    both = pl.concat([lefts.select("levels", *sums) for lefts in (every, prefixes)])
    both = both.join(groups.select(seen=value.has_nulls()), how="cross", maintain_order="left")
    missing_left = pl.when("seen").then(pl.col("levels").list.contains(None))
    levels = pl.col("levels").list.drop_nulls()
    return both.select(levels, missing_left.alias("missing_left"), *sums)


def _gain(criterion: str, name: str) -> pl.Expr:
    """Return what a split gains on one column of sums: the target's, or one class's."""
    amount, weight = pl.col(name), pl.col("weight")
    all_amount, all_weight = pl.col(f"all_{name}"), pl.col("all_weight")
    sides = (amount, weight), (all_amount - amount, all_weight - weight)
    mean = all_amount / all_weight
    if criterion in ("squared_error", "gini"):
        return pl.sum_horizontal(
            (side_sum - side_weight * mean) ** 2 / side_weight for side_sum, side_weight in sides
        )
    per_nat = {"poisson": 2, "entropy": 1 / math.log(2)}[criterion]
    nats = (
        pl.when(side_sum > 0).then(side_sum * (side_sum / (side_weight * mean)).log()).otherwise(0)
        for side_sum, side_weight in sides
    )
    return pl.sum_horizontal(nats) * per_nat
