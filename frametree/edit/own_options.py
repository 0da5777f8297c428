"""The options of the fit that made a tree, recovered from its header."""

from typing import Any

from frametree.model.model import Model


def options_of(model: Model, by_place: bool = False) -> dict[str, Any]:
    """With `by_place`, the options name each class by its place."""
    header = model.header
    return {
        "target": header.target.name,
        "features": list(header.features),
        "task": header.task,
        "leaf": header.leaf,
        "regressors": list(header.regressors) if header.leaf == "linear" else None,
        **header.options,
        "monotone": dict(header.options["monotone"] or {}) or None,
        **model.kind.fit_options(by_place),
    }
