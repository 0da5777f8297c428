"""The options of the fit that made a tree, recovered from its header."""

from collections.abc import Sequence
from typing import Any

from frametree.model.model import Model


def options_of(model: Model, labels: Sequence[Any] | None = None) -> dict[str, Any]:
    """`labels` stand for the classes in `label`, `class_weight` and `costs`."""
    header = model.header
    labels = model.classes.to_list() if labels is None else labels
    weights = {label: w for label, w in zip(labels, header.class_weights, strict=True) if w != 1}
    costs = {(labels[true], labels[predicted]): cost for true, predicted, cost in header.costs}
    label = header.focus if header.is_focus_named else None
    if header.options["monotone"] and header.classes:  # formats 1 and 2 meant the last class
        label = -1 if header.target.is_legacy else header.focus
    return {
        "target": header.target.name,
        "features": list(header.features),
        "task": header.task,
        "leaf": header.leaf,
        "regressors": list(header.regressors) if model.leaves.has_equations else None,
        **header.options,
        "monotone": dict(header.options["monotone"] or {}) or None,
        "label": None if label is None else labels[label],
        "class_weight": "balanced" if header.is_balanced else weights or None,
        "costs": costs or None,
    }
