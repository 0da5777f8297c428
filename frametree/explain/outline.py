"""Write a tree as indented text, with the headings and notes that its pictures share."""

import heapq
from typing import NamedTuple

import numpy as np

from frametree.explain.description import description_lines, pruning_text
from frametree.explain.findings import of_the_fit
from frametree.explain.left_out import left_out_text
from frametree.explain.observing import in_training
from frametree.explain.plain import branch_text, plain_rules
from frametree.explain.validation import cost_of_fewer_leaves, validated_text
from frametree.model.model import Model
from frametree.runtime.compiled import Array
from frametree.runtime.wording import count_text, for_stdout, name_text, percent_text, printable


class Text(str):
    """A string that a notebook shows as it would print."""

    def __str__(self) -> str:
        return for_stdout(super().__str__())

    __repr__ = __str__


def describe(model: Model) -> Text:
    """Return the headline, and under it the account of how the tree was fitted."""
    return Text(_joined([headline(model), *description_lines(model)]))


def outline(model: Model, max_leaves: int | None, label: object = None, root: int = 0) -> str:
    """Return the top of the tree from `root` down, a line to a node, and then its notes."""
    model.check_node(root)
    is_open = shown_splits(model, root, max_leaves)
    lines = [headline(model), *model.leaves.shared_lines(root)]
    if has_tree_to_show(model):
        lines += _node_lines(model, root, is_open, label)
    scores = [f"{text[0].upper()}{text[1:]}." for text in _score_text(model)]
    if remarks := scores + cost_of_fewer_leaves(model) + prediction_note(model):
        lines.append(" ".join(remarks))
    if note := top_note(model, root, is_open):
        worth, how_to_prune = note
        lines += [f"{worth} tree.to_text() gives every node.", how_to_prune]
    lines += left_out_text(model.header)
    lines += check_lines(model)
    return _joined(lines)


def has_tree_to_show(model: Model) -> bool:
    return model.n_leaves > 1 or not model.leaves.has_shared_equation


def _joined(lines: list[str]) -> str:
    return "\n".join(printable(line) for line in lines)


class _WaitingNode(NamedTuple):
    node: int
    prefix: str  # of the node's line
    indent: str  # of the lines below it


def _node_lines(model: Model, root: int, is_open: Array, label: object) -> list[str]:
    """Return a line for each node that is shown, in preorder."""
    shape = model.shape
    rows = model.array("rows")
    leaves_below = shape.sum_up(shape.is_leaf)
    training = in_training(model, label)
    lines = []
    waiting = [_WaitingNode(root, "", "")]
    while waiting:
        node, prefix, indent = waiting.pop()
        is_root = node == root
        condition = plain_rules(model, [root])[0] if is_root else branch_text(model, node)
        line = f"{prefix}[{node}] {condition}: {count_text(rows[node], 'row')}"
        line += model.wording.node_text(training, node, label, bool(shape.is_leaf[node]))
        step = model.leaves.step_text(node, root if is_root else shape.parent[node])
        if step and not is_root:
            line += f" → {step}"
        if is_open[node]:
            waiting.append(_WaitingNode(int(shape.right[node]), indent + "└─ ", indent + "   "))
            waiting.append(_WaitingNode(node + 1, indent + "├─ ", indent + "│  "))
        elif not shape.is_leaf[node]:
            line += f" … {leaves_below[node]:,.0f} leaves"
        elif not step:
            line += f" → {model.leaves.outline_text(node, label)}"
        lines.append(line)
    return lines


# Which nodes are shown


def shown_splits(
    model: Model, root: int, max_leaves: int | None, max_depth: float = np.inf
) -> Array:
    """Return a mask of the splits to show from `root` down.

    If the subtree has more than `max_leaves` leaves, splits are opened best first, by the total
    gain at and below them, and only within `max_depth` of `root`.
    """
    shape = model.shape
    end = shape.subtree_end(root)
    is_open = np.zeros(model.table.height, bool)
    if max_leaves is None or end - root < 2 * max_leaves:
        is_open[root:end] = ~shape.is_leaf[root:end]
        return is_open
    subtree_gains = shape.sum_up(shape.step_gains(model.array("error")))
    frontier = [(0.0, root)]  # a heap, by negated gain
    n_leaves = 1
    while frontier and n_leaves != max_leaves:
        _, node = heapq.heappop(frontier)
        is_open[node] = True
        n_leaves += 1
        for child in (node + 1, int(shape.right[node])):
            if not shape.is_leaf[child] and shape.depth[child] - shape.depth[root] < max_depth:
                heapq.heappush(frontier, (-subtree_gains[child], child))
    return is_open


def shown_nodes(model: Model, root: int, is_open: Array) -> list[int]:
    """Return `root` and the children of the open splits, in preorder."""
    children = np.flatnonzero(is_open[model.shape.parent[1:]]) + 1
    return [root, *children.tolist()]


# Headings and notes


def title(model: Model) -> str:
    """Return what sort of tree it is, such as "Regression tree"."""
    return f"{model.wording.title} {model.leaves.title}"


def headline(model: Model) -> str:
    """Return the title, the target and the size, on one line."""
    return f"{title(model)} for {name_text(model.header.target.name)}: {_size_text(model)}"


def summary(model: Model) -> str:
    """Return the line under a picture's title."""
    header = model.header
    phrases = [_size_text(model)]
    if header.tuning.path is None:  # or else the score says that it was cross-validated
        if header.is_edited:
            phrases.append("edited")
        elif header.options["prune"] is not None:
            phrases.append(pruning_text(model))
    return " · ".join(phrases + _score_text(model))


def _size_text(model: Model) -> str:
    rows = count_text(model.table["rows"][0], "row")
    leaves = count_text(model.n_leaves, "leaf", "leaves")
    return f"{rows}, {leaves}, depth {model.shape.depth.max()}"


def _score_text(model: Model) -> list[str]:
    """Return the cross-validated score if the fit measured this tree's, or else training's."""
    if text := validated_text(model):
        return [text]
    rows_name = "weighted training" if model.header.options["weight"] else "training"
    return model.leaves.training_text(model.table, model.shape, rows_name)


def prediction_note(model: Model) -> list[str]:
    """Return the sentences that say why a prediction may not be what the figures suggest."""
    table = model.table
    is_shrunk = bool(model.header.tuning.shrinkage) and model.n_leaves > 1
    notes = model.leaves.notes(is_shrunk)
    rows_by_surrogates = table["missing_rows"].filter(table["surrogates"].is_not_null()).sum()
    if rows_by_surrogates:
        return [*notes, "Rows with a gap go either way, by surrogates."]
    return notes


def top_note(model: Model, root: int, is_open: Array) -> list[str]:
    """Return two sentences if any branch is folded: what the top is worth, and how to keep it."""
    shape = model.shape
    nodes = shown_nodes(model, root, is_open)
    folded = [node for node in nodes if not (is_open[node] or shape.is_leaf[node])]
    if not folded:
        return []
    end = shape.subtree_end(root)
    n_leaves = (end - root + 1) // 2
    gains = np.maximum(shape.step_gains(model.array("error")), 0)
    total_gain = gains[root:end].sum()
    share = min(gains[is_open].sum() / total_gain, 1) if total_gain else 0.0
    below_root = f" below node {root}" if root else ""
    return [
        f"The top is shown: {is_open.sum() + 1:,} of {n_leaves:,} leaves, with "
        f"{percent_text(share, 0)} of the gain{below_root}.",
        f"tree.prune(node={folded}) cuts it to these.",
    ]


def check_lines(model: Model) -> list[str]:
    """Return a line for each finding of the fit."""
    return [f"Check: {finding.message}" for finding in of_the_fit(model)]
