"""The words in a picture: short, rounded, and measured so that they fit."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from frametree.explain.conditions import levels_reaching, shown_condition
from frametree.explain.outline import pruning_text, size_text
from frametree.explain.plain import level_text, words
from frametree.explain.remarks import score_text
from frametree.model.model import Model
from frametree.model.split import Test
from frametree.runtime.wording import either, number_text, shorten, width_of

_LISTED_WIDTH = 13  # ems


class Caption(NamedTuple):
    name: str
    condition: str
    full: str


def caption(model: Model, node: int) -> Caption:
    """The condition on the branch that leads to a node."""
    own = shown_condition(model, node)
    reaching = levels_reaching(model, int(model.shape.parent[node]), own.column)
    short = words(own, reaching, _listed, functools.partial(_rounded_cut, model))
    return Caption(own.column.name, short, f"{own.column.name} {words(own, reaching)}")


def _listed(levels: Sequence[str]) -> str:
    shown = [shorten(level_text(level), 11) for level in levels[:12]]
    while len(shown) > 1 and width_of(", ".join(shown)) > _LISTED_WIDTH:
        shown.pop()
    return either(shown, len(levels) - len(shown))


def _rounded_cut(model: Model, test: Test) -> str:
    text = test.cut_text
    if test.exact is None and len(text.lstrip("-0.")) > 6 and not text.endswith(".5"):
        cuts = model.tests.filter(feature=test.column.name)["threshold"].to_numpy()
        cuts = cuts[np.isfinite(cuts)]
        offset = np.abs(cuts).max() / np.ptp(cuts) if np.ptp(cuts) else 1
        text = number_text(test.threshold, 4 + max(int(np.log10(offset)) - 1, 0))
    return text


def summary(model: Model) -> str:
    header, parts = model.header, [size_text(model)]
    if header.tuning.path is None:  # or else the score says that it was cross-validated
        if header.is_edited:
            parts.append("edited")
        elif header.options["prune"] is not None:
            parts.append(pruning_text(model))
    return " · ".join(parts + score_text(model))
