"""A tree as indented text, and the account of how it was fitted."""

import heapq
import re

import numpy as np

from frametree.explain.conditions import condition_of
from frametree.explain.findings import of_the_fit
from frametree.explain.left_out import left_out_lines, left_out_text
from frametree.explain.observing import in_training
from frametree.explain.plain import branch_text, plain_rules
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
from frametree.sources.source import UNNAMED_INDEX

_LISTED_SPLITS = 30
_STATED_OPTIONS = (
    "weight", "exposure", "entry", "count", "groups", "max_depth", "max_leaf_nodes", "max_terms",
    "min_gain", "first_split", "monotone",
)  # fmt: skip


def title(model: Model) -> str:
    return f"{model.wording.title} {model.leaves.title}"


def _folds_text(model: Model) -> str:
    header, ways = model.header, []
    if isinstance(column := header.options["folds"], str):
        return f"folds by {name_text(column)}"
    for kind, column in header.tuning.units:
        if kind == "periods":
            ways.append(f"{header.tuning.folds} periods of {_dates_text(column)}")
        elif kind == "copies":
            ways.append("folds that keep copies together")
        else:
            ways.append(f"folds by {name_text(column)}")
    return "the worst of " * (len(ways) > 1) + " and ".join(ways) or "random folds"


def _dates_text(column: str) -> str:
    return "the index" if re.fullmatch(UNNAMED_INDEX, column) else name_text(column)


def score_text(model: Model) -> list[str]:
    """The cross-validated score where the fit measured this tree's, and else one on training."""
    table, path = model.table, model.header.tuning.path
    if path is not None and model.n_leaves in path["leaves"]:
        # With first_split no fold tries the root alone, so its loss is that of training, if known.
        root = path["cv_error"][-1] if path["leaves"][-1] == 1 else model.leaves.root_loss(table)
        if root:
            loss = path.filter(leaves=model.n_leaves)["cv_error"][0]
            score = model.leaves.validated_text(table, loss, root)
            return [f"cross-validated {score} on {_folds_text(model)}"]
    named = "weighted training" if model.header.options["weight"] else "training"
    return model.leaves.training_text(table, model.shape, named)


def prediction_note(model: Model) -> list[str]:
    notes = model.leaves.notes(bool(model.header.tuning.shrinkage) and model.n_leaves > 1)
    has_surrogates = (
        model.table["missing_rows"].filter(model.table["surrogates"].is_not_null()).sum()
    )
    return notes + ["Rows with a gap go either way, by surrogates."] * bool(has_surrogates)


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
    rows, depth = count_text(model.table["rows"][0], "row"), model.shape.depth.max()
    return f"{rows}, {count_text(model.n_leaves, 'leaf', 'leaves')}, depth {depth}"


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
        line += model.wording.node_text(seen, node, label, bool(shape.is_leaf[node]))
        step = model.leaves.step_text(node, root if node == root else shape.parent[node])
        line += f" → {step}" * bool(step and node != root)
        if shown[node]:
            waiting.append((int(shape.right[node]), indent + "└─ ", indent + "   "))
            waiting.append((node + 1, indent + "├─ ", indent + "│  "))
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
    lines += left_out_text(model.header)
    lines += [f"Check: {finding.message}" for finding in of_the_fit(model)]
    return "\n".join(map(printable, lines))


def describe(model: Model) -> Text:
    lines = [headline(model), *_fit_lines(model), "", *_column_lines(model)]
    lines += _surrogate_lines(model)
    return Text("\n".join(map(printable, lines)))


def pruning_text(model: Model) -> str:
    prune, tuning = model.header.options["prune"], model.header.tuning
    if prune == "pessimistic":
        return "pessimistic pruning"
    if prune is None:
        return "no pruning in the fit"
    if not tuning.folds:
        if tuning.lacks_events:
            return "not cross-validated, since one fold has all the events"
        return "too few rows to cross-validate"
    rule = " to within one standard error" if prune == "1se" else ""
    return f"pruned by cross-validation{rule} on {count_text(tuning.folds, 'fold')}"


def _fit_lines(model: Model) -> list[str]:
    header, error = model.header, model.array("error")
    options, least = header.options, header.tuning.min_samples_leaf
    settings = [header.criterion, pruning_text(model), f"min_samples_leaf={least}"]
    if header.tuning.shrinkage:
        settings.append(f"shrinkage={number_text(header.tuning.shrinkage)}")
    settings += [f"{name}={options[name]!r}" for name in _STATED_OPTIONS if options[name]]
    lines = [
        f"Fit: {', '.join(settings)}",
        f"Training error: {number_text(error[0])} at the root, "
        f"{number_text(error[model.shape.is_leaf].sum())} in the leaves",
    ]
    lines += ["Edited: by split, grow or refit, after the fit"] * header.is_edited
    lines += _choice_lines(model) + model.wording.description(model.table)
    return lines + left_out_lines(header)


def _choice_lines(model: Model) -> list[str]:
    """What the fit made of the table's structure, and how to undo that."""
    header, lines = model.header, []
    options, units = header.options, dict(header.tuning.units)
    if "periods" in units:
        undo = "; time=None gives random folds" * (options["time"] == "auto")
        lines.append(f"Folds: consecutive periods of {_dates_text(units['periods'])}{undo}")
    if "copies" in units:
        lines.append(
            "Folds: identical rows are held out together, as copies; a fold column overrides that"
        )
    if isinstance(options["ids"], list):
        grouping = [name_text(name) for kind, name in header.tuning.units if kind == "id"]
        held = f", and rows of one {' or '.join(grouping)} are held out together" * bool(grouping)
        undo = "; ids=None makes them features" * ("ids" in header.automatic)
        ids = ", ".join(map(name_text, options["ids"]))
        lines.append(f"Ids: {ids} (never split on{held}){undo}")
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
    for own in columns:
        cells.append((own.name, _read_as(own), f"{own.missing:,}", f"{splits.get(own.name, 0):,}"))
    name, kind, missing, count = (max(map(len, part)) for part in zip(*cells, strict=True))
    return [f"{a:<{name}}  {b:<{kind}}  {c:>{missing}}  {d:>{count}}" for a, b, c, d in cells]


def _read_as(column: Feature) -> str:
    if column.part:
        return f"calendar part{f', in {column.zone}' if column.zone else ''}"
    if column.as_code:
        return f"code, {count_text(column.n_levels, 'level')}"
    if column.code_length is not None:
        return "number, and code"
    if column.has_levels:
        matcher, parts = column.matcher, [column.kind, count_text(column.n_levels, "level")]
        return ", ".join(parts + [f"{matcher.gap_word} as missing"] * bool(matcher.gap_word))
    kind = "date" if column.dates else "zoned datetime" if column.kind == "instant" else column.kind
    spelling = column.spelling
    if spelling and spelling.in_minutes:
        return f"{kind}, as minutes:seconds"
    if spelling and spelling.order_text:
        return f"{kind}, {spelling.order_text}"
    if spelling and (spelling.unit or spelling.choice):
        unit = f", in {spelling.unit}" if spelling.unit else ""
        return kind + unit + (", decimal comma" if spelling.choice else "")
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
        for test, text in zip(split.tests[1:], others, strict=True):
            lines.append(f"    {test.agreement:.1%}  {text}")
    if len(backed) > _LISTED_SPLITS:
        lines.append(f"tree.nodes has those of {len(backed) - _LISTED_SPLITS:,} more splits.")
    return lines


def summary(model: Model) -> str:
    """The line under a picture's title."""
    header, parts = model.header, [size_text(model)]
    if header.tuning.path is None:  # or else the score says that it was cross-validated
        if header.is_edited:
            parts.append("edited")
        elif header.options["prune"] is not None:
            parts.append(pruning_text(model))
    return " · ".join(parts + score_text(model))
