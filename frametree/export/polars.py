"""A tree as a native polars expression."""

import itertools
from collections.abc import Callable

import polars as pl

from frametree.export.polars_printer import Printer
from frametree.export.polars_walk import steps_down
from frametree.model import formula as form
from frametree.model.model import Model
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


def expression(
    model: Model, output: str, label: object, rules_of: Callable[[Model, range], list[str]]
) -> pl.Expr:
    """Return the expression for one of a tree's outputs. `rules_of` words the rules of nodes.

    Its first stages find each row's leaf, and its last gives that leaf's output.
    """
    check_choice("output", output, ("prediction", "leaf", "segment", "proba"))
    if label is not None and output != "proba":
        raise FrametreeError('label= names the class whose probability expr("proba") gives.')
    if (depth := int(model.shape.depth.max())) > MAX_DEPTH:
        raise FrametreeError(
            f"This tree has depth {depth:,}, and the limit for expr() is {MAX_DEPTH}. "
            "Use predict(), which also takes a LazyFrame, or prune the tree."
        )
    printer = Printer(model)
    is_small = model.n_leaves <= MAX_NESTED_LEAVES
    stages = [_nested_cases(model, printer)] if is_small else steps_down(model, printer)
    if label is not None:
        index = model.target_type.exported_output(label, "expr")
        stages.append(printer.print(model.leaves.output_formulas(model.shape)[index]))
    elif output == "segment":
        rules = pl.Series(rules_of(model, range(model.table.height)))
        stages.append(printer.print(form.ByLeaf(rules)))
    elif output == "proba":
        shares = zip(
            model.target_type.class_names(), model.leaves.output_formulas(model.shape), strict=True
        )
        stages.append(pl.struct(printer.print(share).alias(name) for name, share in shares))
    elif output == "prediction":
        stages.append(printer.print(model.leaves.formula(model.shape)))
    return printer.evaluate(*stages).alias(output)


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
