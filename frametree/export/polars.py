"""A tree as a native polars expression."""

import itertools
from collections.abc import Iterable
from typing import get_args

import polars as pl

from frametree.export.polars_printer import Printer
from frametree.export.polars_walk import steps_down
from frametree.model import formula as form
from frametree.model.model import Model
from frametree.model.outputs import OutputName, Request, RulesOf, output_of
from frametree.options.checks import check_choice
from frametree.runtime.errors import FrametreeError

MAX_DEPTH = 500  # an expression nests once for each level, and polars recurses over it
# Nested cases are quickest for a small tree. But every row meets every split, and polars' plan
# takes about 1.5 kB for each pair of a split and a split above it.
MAX_NESTED_LEAVES = 512


def where(model: Model, node: int) -> pl.Expr:
    """Return an expression that is true for the rows that reach the node."""
    model.check_node(node)
    path = model.shape.path_to(int(node))
    printer = Printer(model)
    conditions = [
        printer.print(form.goes(model.splits[parent], left=child == parent + 1))
        for parent, child in itertools.pairwise(path)
    ] or [pl.lit(True)]
    while len(conditions) > 1:  # paired off, since polars recurses over a chain
        conditions = [
            pl.all_horizontal(conditions[i : i + 2]) for i in range(0, len(conditions), 2)
        ]
    return printer.evaluate(conditions[0]).alias(f"node_{node}")


def expression(model: Model, request: Request, rules_of: RulesOf) -> pl.Expr:
    """Return the expression for one of a tree's outputs: a struct, if it has several columns."""
    check_choice("output", request.names, get_args(OutputName))
    if (depth := int(model.shape.depth.max())) > MAX_DEPTH:
        raise FrametreeError(
            f"This tree has depth {depth:,}, and the limit for expr() is {MAX_DEPTH}. "
            "Use predict(), which also takes a LazyFrame, or prune the tree."
        )
    printer = Printer(model)
    is_small = model.n_leaves <= MAX_NESTED_LEAVES
    walk = [_nested_cases(model, printer)] if is_small else steps_down(model, printer)
    if request.names == "proba" and request.label is None and request.at is None:
        classes = model.target_type.class_names()
        shares = zip(classes, model.leaves.output_formulas(model.shape), strict=True)
        columns = [printer.print(share).alias(f"{request.prefix}{name}") for name, share in shares]
    else:
        output = output_of(model, request, rules_of)
        columns = [
            printer.print(formula).cast(output.schema[name]).alias(name)
            for name, formula in output.formulas.items()
        ]
    result = pl.struct(columns) if _is_struct(request) else columns[0]
    return printer.evaluate(result, walk).alias(f"{request.prefix}{request.names}")


def _is_struct(request: Request) -> bool:
    """Tell whether an output is a struct. That follows from the call, and not from the tree."""
    if request.names == "survival":
        return isinstance(request.at, Iterable)
    if request.names == "proba":
        return request.label is None
    return request.names in ("interval", "reasons")


def _nested_cases(model: Model, printer: Printer) -> pl.Expr:
    """Return each row's leaf, by a when/then/otherwise for each split."""
    # In reverse preorder, a split finds its left subtree on top of the stack, and its right below.
    built: list[pl.Expr] = []
    for node in reversed(range(model.table.height)):
        if node in model.splits:
            goes_left = printer.print(form.goes(model.splits[node], left=True))
            built.append(pl.when(goes_left).then(built.pop()).otherwise(built.pop()))
        else:
            built.append(pl.lit(node, pl.Int32))
    return built[0].cast(pl.Int64)
