"""Write the account of how a tree was fitted, and of how each column was read."""

import re
from typing import NamedTuple

from frametree.explain.conditions import condition_of
from frametree.explain.left_out import left_out_lines
from frametree.features.feature import Feature
from frametree.folds.clocks import PARTS_JOINED_BY
from frametree.model.model import Model
from frametree.model.validation import Score
from frametree.runtime.wording import count_text, name_text, number_text
from frametree.sources.source import UNNAMED_INDEX

_LISTED_SPLITS = 30  # with their surrogates
_STATED_OPTIONS = (
    "weight", "exposure", "entry", "count", "groups", "max_depth", "max_leaf_nodes", "max_terms",
    "min_gain", "first_split", "monotone",
)  # fmt: skip


def description_lines(model: Model) -> list[str]:
    """Return the lines of `describe` that follow its headline."""
    return [*_fit_lines(model), "", *_column_lines(model), *_surrogate_lines(model)]


def pruning_text(model: Model) -> str:
    """Return how the fit pruned the tree, or why it did not."""
    prune = model.header.options["prune"]
    tuning = model.header.tuning
    if prune == "pessimistic":
        return "pessimistic pruning"
    if prune is None:
        return "no pruning in the fit"
    if not tuning.folds:
        if tuning.lacks_events:
            return "not cross-validated, since one fold has all the events"
        return "too few rows to cross-validate"
    rule = " to within one standard error" if prune == "1se" else ""
    folds = "1 fold, which had rows enough" if tuning.folds == 1 else f"{tuning.folds:,} folds"
    return f"pruned by cross-validation{rule} on {folds}"


def folds_text(model: Model) -> str:
    """Return the words for the fold schemes that cross-validation used."""
    header = model.header
    if isinstance(header.options["folds"], str):
        return f"folds by {name_text(header.options['folds'])}"
    schemes = []
    for scheme, column in header.tuning.units:
        if scheme == "periods":
            schemes.append(f"{header.tuning.folds} periods of {dates_text(column)}")
        elif scheme == "copies":
            schemes.append("folds that keep copies together")
        else:
            schemes.append(f"folds by {name_text(column)}")
    if len(schemes) > 1:
        return f"the worst of {' and '.join(schemes)}"
    return schemes[0] if schemes else "random folds"


def new_rows_text(score: Score) -> str:
    """Return the words for the rows that a score is for."""
    if score.column is None:
        return "other stretches of the table" if score.kind == "order" else "random rows"
    if score.kind == "later":
        return f"other periods of {dates_text(score.column)}"
    if score.kind == "ahead":
        return f"rows further ahead in {dates_text(score.column)}"
    return f"new values of {name_text(score.column)}"


def dates_text(clock: str) -> str:
    """Return the name of the column, or the columns, that gave the periods."""
    if re.fullmatch(UNNAMED_INDEX, clock):
        return "the index"
    return PARTS_JOINED_BY.join(map(name_text, clock.split(PARTS_JOINED_BY)))


def _fit_lines(model: Model) -> list[str]:
    """Return the fit's settings, its training error, what it chose and what it left out."""
    header = model.header
    options = header.options
    tuning = header.tuning
    settings = [
        header.criterion,
        pruning_text(model),
        f"min_samples_leaf={tuning.min_samples_leaf}",
    ]
    if tuning.shrinkage:
        settings.append(f"shrinkage={number_text(tuning.shrinkage)}")
    settings += [f"{name}={options[name]!r}" for name in _STATED_OPTIONS if options[name]]
    error = model.array("error")
    lines = [
        f"Fit: {', '.join(settings)}",
        f"Training error: {number_text(error[0])} at the root, "
        f"{number_text(error[model.shape.is_leaf].sum())} in the leaves",
    ]
    if header.is_edited:
        lines.append("Edited: by hand, or refitted, after the fit")
    lines += _choice_lines(model)
    lines += model.wording.description(model.table)
    return lines + left_out_lines(header)


def _choice_lines(model: Model) -> list[str]:
    """Return what the fit made of the table's structure, and how to undo each choice."""
    header = model.header
    options = header.options
    column_of_scheme = dict(header.tuning.units)
    lines = []
    if "periods" in column_of_scheme:
        clocks = [name for scheme, name in header.tuning.units if scheme == "periods"]
        dates = ", and of ".join(map(dates_text, clocks))
        undo = "; time=None gives random folds" if options["time"] == "auto" else ""
        lines.append(f"Folds: consecutive periods of {dates}{undo}")
    if "copies" in column_of_scheme:
        lines.append(
            "Folds: identical rows are held out together, as copies; a fold column overrides that"
        )
    if isinstance(options["ids"], list):
        ids = ", ".join(name_text(name) for name in options["ids"])
        groups = [name_text(name) for scheme, name in header.tuning.units if scheme == "id"]
        held = f", and rows of one {' or '.join(groups)} are held out together" if groups else ""
        undo = "; ids=None makes them features" if "ids" in header.automatic else ""
        lines.append(f"Ids: {ids} (never split on{held}){undo}")
    if "regressors" in header.automatic:
        kept = ", ".join(name_text(name) for name in header.regressors)
        lines.append(
            f"Regressors: {kept}, since the others earned too little; regressors= keeps any"
        )
    if "count" in header.automatic:
        lines.append(
            "Counts: the weights are taken for those of a GROUP BY; count=False keeps them weights"
        )
    return lines


class _ColumnRow(NamedTuple):
    """A line in the table of columns."""

    name: str
    read_as: str
    missing: str
    splits: str


def _column_lines(model: Model) -> list[str]:
    """Return an aligned table of the columns, from the one with the most splits."""
    n_splits = dict(model.table["feature"].drop_nulls().value_counts().iter_rows())
    columns = sorted(model.header.columns, key=lambda column: -n_splits.get(column.name, 0))
    rows = [_ColumnRow("column", "read as", "missing", "splits")]
    for column in columns:
        missing = f"{column.missing:,}"
        splits = f"{n_splits.get(column.name, 0):,}"
        rows.append(_ColumnRow(column.name, _read_as(column), missing, splits))
    name_width = max(len(row.name) for row in rows)
    read_as_width = max(len(row.read_as) for row in rows)
    missing_width = max(len(row.missing) for row in rows)
    splits_width = max(len(row.splits) for row in rows)
    return [
        f"{row.name:<{name_width}}  {row.read_as:<{read_as_width}}  "
        f"{row.missing:>{missing_width}}  {row.splits:>{splits_width}}"
        for row in rows
    ]


def _read_as(column: Feature) -> str:
    """Return a column's kind in words, with anything notable in how its values were read."""
    if column.part:
        return f"calendar part, in {column.zone}" if column.zone else "calendar part"
    if column.as_code:
        return f"code, {count_text(column.n_levels, 'level')}"
    if column.code_length is not None:
        return "number, and code"
    if column.has_levels:
        text = f"{column.kind}, {count_text(column.n_levels, 'level')}"
        missing_word = column.matcher.gap_word
        return f"{text}, {missing_word} as missing" if missing_word else text

    kind: str = column.kind
    if column.dates:
        kind = "date"
    elif column.kind == "instant":
        kind = "zoned datetime"
    spelling = column.spelling
    if spelling and spelling.in_minutes:
        return f"{kind}, as minutes:seconds"
    if spelling and spelling.order_text:
        return f"{kind}, {spelling.order_text}"
    if spelling and (spelling.unit or spelling.choice):
        unit = f", in {spelling.unit}" if spelling.unit else ""
        comma = ", decimal comma" if spelling.choice else ""
        return kind + unit + comma
    return f"{kind}, from text" if column.from_text else kind


def _surrogate_lines(model: Model) -> list[str]:
    """Return the surrogates of the splits nearest the root, if the fit looked for any."""
    if model.header.options["missing"] != "surrogate":
        return []
    nodes = [node for node, split in model.splits.items() if len(split.tests) > 1]
    nodes.sort(key=lambda node: model.shape.depth[node])
    lines = ["", "Surrogates, each with its agreement:" if nodes else "No split has a surrogate."]
    for node in nodes[:_LISTED_SPLITS]:
        primary, *surrogates = model.splits[node].tests
        lines.append(f"[{node}] {condition_of(primary, left=True, missing=False).text()}")
        for test in surrogates:
            text = condition_of(test, left=True, missing=False).text()
            lines.append(f"    {test.agreement:.1%}  {text}")
    if len(nodes) > _LISTED_SPLITS:
        lines.append(f"tree.nodes has those of {len(nodes) - _LISTED_SPLITS:,} more splits.")
    return lines
