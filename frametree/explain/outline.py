"""A tree as indented text, and the account of how it was fitted."""

import heapq

import numpy as np

from frametree.explain.conditions import condition_of
from frametree.explain.findings import of_the_fit
from frametree.explain.observing import in_training
from frametree.explain.plain import branch_text, plain_rules
from frametree.explain.remarks import prediction_note, score_text, title
from frametree.features.feature import Feature
from frametree.model.model import Model
from frametree.runtime.compiled import Array
from frametree.runtime.wording import (
    count_text,
    for_stdout,
    name_text,
    number_text,
    percent_text,
    printable,
)

_LISTED_SPLITS = 30


class Text(str):
    """A string that a notebook shows as it would print."""

    def __str__(self) -> str:
        return for_stdout(super().__str__())

    __repr__ = __str__


def shown_splits(model: Model, root: int, leaves: int | None, depth: float = np.inf) -> Array:
    """The splits to show from a node down, within a budget: those with most to gain below them."""
    shape, end = model.shape, model.shape.subtree_end(root)
    shown, frontier = np.zeros(model.table.height, bool), [(0.0, root)]
    if leaves is None or end - root < 2 * leaves:
        shown[root:end] = ~shape.is_leaf[root:end]
        return shown
    worth = shape.sum_up(shape.step_gains(model.array("error")))
    while frontier and (leaves := leaves - 1):
        node = heapq.heappop(frontier)[1]
        shown[node] = True
        for child in (node + 1, int(shape.right[node])):
            if not shape.is_leaf[child] and shape.depth[child] - shape.depth[root] < depth:
                heapq.heappush(frontier, (-worth[child], child))
    return shown


def shown_nodes(model: Model, root: int, shown: Array) -> list[int]:
    return [root, *(np.flatnonzero(shown[model.shape.parent[1:]]) + 1).tolist()]


def top_note(model: Model, root: int, shown: Array) -> list[str]:
    """What the leaves that are shown are worth, if there are others, and how to keep just them."""
    shape, end = model.shape, model.shape.subtree_end(root)
    cut = [n for n in shown_nodes(model, root, shown) if not (shown[n] or shape.is_leaf[n])]
    if not cut:
        return []
    gains = np.maximum(shape.step_gains(model.array("error")), 0)
    share = percent_text(min(gains[shown].sum() / (gains[root:end].sum() or np.inf), 1), 0)
    return [
        f"The top is shown: {shown.sum() + 1:,} of {(end - root + 1) // 2:,} leaves, with {share} "
        f"of the gain{f' below node {root}' if root else ''}.",
        f"tree.prune(node={cut}) cuts it to these.",
    ]


def size_text(model: Model) -> str:
    rows = count_text(model.table["rows"][0], "row")
    return (
        f"{rows}, {count_text(model.n_leaves, 'leaf', 'leaves')}, depth {model.shape.depth.max()}"
    )


def headline(model: Model) -> str:
    return f"{title(model)} for {name_text(model.header.target.name)}: {size_text(model)}"


def outline(model: Model, max_leaves: int | None, label: object = None, root: int = 0) -> str:
    model.check_node(root)
    shape, rows = model.shape, model.array("rows")
    shown = shown_splits(model, root, max_leaves)
    below = shape.sum_up(shape.is_leaf)
    seen = in_training(model, label)
    lines, waiting = [headline(model), *model.leaves.shared_lines(root)], [(root, "", "")]
    while waiting:
        node, lead, indent = waiting.pop()
        condition = plain_rules(model, [root])[0] if node == root else branch_text(model, node)
        line = f"{lead}[{node}] {condition}: {count_text(rows[node], 'row')}"
        line += model.kind.node_text(seen, node, label, bool(shape.is_leaf[node]))
        step = model.leaves.step_text(node, root if node == root else shape.parent[node])
        line += f" → {step}" * bool(step and node != root)
        if shown[node]:
            waiting += [
                (int(shape.right[node]), indent + "└─ ", indent + "   "),
                (node + 1, indent + "├─ ", indent + "│  "),
            ]
        elif shape.is_leaf[node]:
            line += "" if step else f" → {model.leaves.outline_text(node, label)}"
        else:
            line += f" … {below[node]:,.0f} leaves"
        lines.append(line)
    scores = [f"{text[0].upper()}{text[1:]}." for text in score_text(model)]
    if remarks := scores + prediction_note(model):
        lines.append(" ".join(remarks))
    if top := top_note(model, root, shown):
        lines += [f"{top[0]} tree.to_text() gives every node.", top[1]]
    lines += [f"Check: {finding.message}" for finding in of_the_fit(model)]
    return "\n".join(map(printable, lines))


def describe(model: Model) -> Text:
    lines = [
        headline(model),
        *_fit_lines(model),
        "",
        *_column_lines(model),
        *_surrogate_lines(model),
    ]
    return Text("\n".join(map(printable, lines)))


def pruning_text(model: Model) -> str:
    prune, tuning = model.header.options["prune"], model.header.tuning
    if prune == "pessimistic":
        return "pessimistic pruning"
    if prune is None:
        return "no pruning in the fit"
    if not tuning.folds:
        return "too few rows to cross-validate"
    rule = " to within one standard error" if prune == "1se" else ""
    return f"pruned by cross-validation{rule} on {count_text(tuning.folds, 'fold')}"


def _fit_lines(model: Model) -> list[str]:
    header, error = model.header, model.array("error")
    settings = [
        header.criterion,
        pruning_text(model),
        f"min_samples_leaf={header.tuning.min_samples_leaf}",
    ]
    if header.tuning.shrinkage:
        settings.append(f"shrinkage={number_text(header.tuning.shrinkage)}")
    for name in (
        "weight",
        "exposure",
        "count",
        "groups",
        "max_depth",
        "max_leaf_nodes",
        "max_terms",
        "min_gain",
        "first_split",
        "monotone",
    ):
        if header.options[name]:
            settings.append(f"{name}={header.options[name]!r}")
    lines = [
        f"Fit: {', '.join(settings)}",
        f"Training error: {number_text(error[0])} at the root, "
        f"{number_text(error[model.shape.is_leaf].sum())} in the leaves",
    ]
    lines += ["Edited: by split, grow or refit, after the fit"] * header.is_edited
    lines += _choice_lines(model) + model.kind.description(model.table)
    dropped = {"a missing target": header.dropped_target, "weight 0": header.dropped_weight}
    lines += [f"Dropped: {count_text(n, 'row')} with {why}" for why, n in dropped.items() if n]
    lines += [f"Skipped: {note}" for note in header.notes]
    return lines + [
        f"Skipped: column {name_text(n)} ({dtype})" for n, dtype in header.skipped.items()
    ]


def _choice_lines(model: Model) -> list[str]:
    """What the fit made of the table's structure, and how to undo that."""
    header, lines = model.header, []
    options, units = header.options, dict(header.tuning.units)
    if "periods" in units:
        undo = "; time=None gives random folds" * (options["time"] == "auto")
        lines.append(f"Folds: consecutive periods of {name_text(units['periods'])}{undo}")
    if "copies" in units:
        lines.append(
            "Folds: identical rows are held out together, as copies; a fold column overrides that"
        )
    if isinstance(options["ids"], list):
        grouping = [name_text(name) for kind, name in header.tuning.units if kind == "id"]
        held = f", and rows of one {' or '.join(grouping)} are held out together" * bool(grouping)
        undo = "; ids=None makes them features" * ("ids" in header.automatic)
        lines.append(
            f"Ids: {', '.join(map(name_text, options['ids']))} (never split on{held}){undo}"
        )
    if "regressors" in header.automatic:
        kept = ", ".join(map(name_text, header.regressors))
        lines.append(
            f"Regressors: {kept}, since the others earned too little; regressors= keeps any"
        )
    if "count" in header.automatic:
        lines.append(
            "Counts: the weights are taken for those of a GROUP BY; count=False keeps them weights"
        )
    return lines


def _column_lines(model: Model) -> list[str]:
    splits = dict(model.table["feature"].drop_nulls().value_counts().iter_rows())
    columns = sorted(model.header.columns, key=lambda column: -splits.get(column.name, 0))
    cells = [("column", "read as", "missing", "splits")]
    cells += [
        (c.name, _read_as(c), f"{c.missing:,}", f"{splits.get(c.name, 0):,}") for c in columns
    ]
    name, kind, missing, count = (max(map(len, part)) for part in zip(*cells, strict=True))
    return [f"{a:<{name}}  {b:<{kind}}  {c:>{missing}}  {d:>{count}}" for a, b, c, d in cells]


def _read_as(column: Feature) -> str:
    if column.part:
        return f"calendar part{f', in {column.zone}' if column.zone else ''}"
    if column.has_levels:
        matcher, parts = column.matcher, [column.kind, count_text(column.n_levels, "level")]
        return ", ".join(parts + [f"{matcher.gap_word} as missing"] * bool(matcher.gap_word))
    kind = "date" if column.dates else "zoned datetime" if column.kind == "instant" else column.kind
    spelling = column.spelling
    if spelling and spelling.option == "day_first" and spelling.choice is not None:
        return f"{kind}, {'day' if spelling.choice else 'month'} first"
    if spelling and (spelling.unit or spelling.choice):
        marks = [f"in {spelling.unit}"] * bool(spelling.unit) + ["decimal comma"] * bool(
            spelling.choice
        )
        return ", ".join([kind, *marks])
    return f"{kind}, from text" if column.from_text else kind


def _surrogate_lines(model: Model) -> list[str]:
    if model.header.options["missing"] != "surrogate":
        return []
    backed = [(node, split) for node, split in model.splits.items() if len(split.tests) > 1]
    backed.sort(key=lambda item: model.shape.depth[item[0]])
    lines = ["", "Surrogates, each with its agreement:" if backed else "No split has a surrogate."]
    for node, split in backed[:_LISTED_SPLITS]:
        first, *others = (condition_of(test, True, False).text() for test in split.tests)
        lines.append(f"[{node}] {first}")
        lines += [
            f"    {t.agreement:.1%}  {text}"
            for t, text in zip(split.tests[1:], others, strict=True)
        ]
    if len(backed) > _LISTED_SPLITS:
        lines.append(f"tree.nodes has those of {len(backed) - _LISTED_SPLITS:,} more splits.")
    return lines
