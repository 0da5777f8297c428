"""What both searches of a node ask of the limits, and write to the output."""

import math
from typing import Any

from frametree.runtime.compiled import helper, inline, signed
from frametree.search.state import NODES, TESTS, WAITING, NodeLimits, Output, Scratch


@inline
def may_split(depth: int, rows: int, limits: NodeLimits) -> bool:
    return depth < limits.max_depth and rows >= limits.min_split


@inline
def is_forced(record: Any, limits: NodeLimits) -> bool:
    """Tell whether this is a root whose column the user named."""
    return bool(record["depth"] == 0 and limits.first_column >= 0)


@inline
def columns_to_search(
    record: Any, limits: NodeLimits, scratch: Scratch, columns: tuple[int, int]
) -> tuple[int, int]:
    """Return the range of these columns to search. Under a forced split the others get no gain."""
    first, last = columns[0], min(columns[1], len(scratch.gains))
    if not is_forced(record, limits):
        return first, last
    for column in range(first, last):
        if column != limits.first_column:
            scratch.gains[column] = -math.inf
    return max(first, limits.first_column), min(last, limits.first_column + 1)


@inline
def next_record(output: Output) -> Any:
    """Move the top waiting node among the nodes, with no split yet."""
    counts = output.counts
    counts[WAITING] -= 1
    output.nodes[counts[NODES]] = output.waiting[counts[WAITING]]
    record = output.nodes[counts[NODES]]
    counts[NODES] += 1
    record["gain"] = 0.0
    record["missing_rows"] = 0
    record["missing_left"] = False
    record["first_test"] = counts[TESTS]
    record["n_tests"] = 0
    return record


@helper
def add_children(record: Any, output: Output, middle: int) -> None:
    """Push a node's two children on the waiting stack, with the smaller on top."""
    waiting = output.counts[WAITING]
    output.waiting[waiting] = output.waiting[waiting + 1] = record
    left_is_smaller = signed(middle - record["start"] <= record["stop"] - middle)
    left = output.waiting[waiting + left_is_smaller]
    right = output.waiting[waiting + 1 - left_is_smaller]
    left["stop"] = right["start"] = middle
    left["depth"] = right["depth"] = record["depth"] + 1
    output.counts[WAITING] += 2


@inline
def smaller_child(output: Output) -> Any:
    """Return the smaller child of the node that was last split."""
    return output.waiting[output.counts[WAITING] - 1]
