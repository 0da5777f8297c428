"""The words in a picture: short, rounded, and measured so that they fit."""

import unicodedata
from typing import NamedTuple

import numpy as np

from frametree.explain.conditions import Condition, levels_reaching, shown_condition
from frametree.explain.outline import pruning_text, size_text
from frametree.features.wording import calendar_text, time_text
from frametree.model.model import Model
from frametree.model.split import Test
from frametree.wording import number_text, printable

_LISTED_WIDTH = 13  # ems


class Caption(NamedTuple):
    name: str
    condition: str
    full: str


def width_of(text: str) -> float:
    """In ems, and generous, since the reader's font is unknown."""
    return sum(map(_width_of_letter, text))


def _width_of_letter(letter: str) -> float:
    if unicodedata.east_asian_width(letter) in "WF" or letter in "mwMW%@≤…":
        return 1.0
    return 0.36 if letter in "iljtfr.,:;'()| " else 0.74 if letter.isupper() else 0.63


def shorten(text: str, ems: float) -> str:
    """Cut from the middle, since long names tend to differ at their ends."""
    text = printable(text)
    keep = min(len(text), int(3 * ems))
    while width_of(short := _ends(text, keep)) > ems:
        keep -= 1
    return short


def _ends(text: str, keep: int) -> str:
    return (
        text
        if keep == len(text)
        else text[: keep - keep // 3] + "…" + text[len(text) - keep // 3 :]
    )


def caption(model: Model, node: int) -> Caption:
    """The condition on the branch that leads to a node."""
    own = shown_condition(model, node)
    if own.column.has_levels:
        words = _level_words(own, levels_reaching(model, int(model.shape.parent[node]), own.column))
    elif test := own.above or own.at_most:
        words = _cut_words(model, test, is_above=own.above is not None)
    else:
        words = "" if own.only == () else "is present"
    if own.missing:
        words = f"{words}, or missing" if words else "is missing"
    return Caption(own.column.name, words, own.spoken())


def _level_words(own: Condition, reaching: Condition) -> str:
    if reaching.only is None:  # the model lacks rare levels, so it can list only the named
        if named := own.only or own.never:
            return f"is {'' if own.only else 'not '}{_either(list(named))}"
        return "" if own.only == () else "is present"
    possible, taken = reaching.only, (reaching & own).only or ()
    others = (reaching & Condition(own.column, False, never=taken)).only
    if not taken or not others:
        return "is present" if taken else ""
    if own.column.part:
        return f"is {calendar_text(own.column, taken)}"
    if own.column.kind == "ordered" and len(taken) > 1:
        is_low = taken[0] == possible[0]
        return f"is {_label(taken[-1])} or lower" if is_low else f"is {_label(taken[0])} or higher"
    if len(others) < len(taken) and width_of(", ".join(taken[:20])) > _LISTED_WIDTH:
        return f"is not {_either(list(others))}"
    return f"is {_either(list(taken))}"


def _label(level: str) -> str:
    return shorten(level, 11) if level.strip() else f"'{level}'"


def _either(levels: list[str]) -> str:
    shown = [_label(level) for level in levels[:12]]
    while len(shown) > 1 and width_of(", ".join(shown)) > _LISTED_WIDTH:
        shown.pop()
    if len(shown) < len(levels):
        return f"{', '.join(shown)} or {len(levels) - len(shown):,} more"
    return " or ".join(filter(None, [", ".join(shown[:-1]), shown[-1]]))


def _cut_words(model: Model, test: Test, is_above: bool) -> str:
    column = test.column
    if column.is_temporal:
        text = time_text(column, int(test.cut)).replace("+00:00", " UTC")
        return (
            f"{'over' if column.kind == 'duration' else 'after'} {text}"
            if is_above
            else f"up to {text}"
        )
    text = test.cut_text
    if test.exact is None and len(text.lstrip("-0.")) > 6 and not text.endswith(".5"):
        cuts = model.tests.filter(feature=column.name)["threshold"].to_numpy()
        cuts = cuts[np.isfinite(cuts)]
        offset = np.abs(cuts).max() / np.ptp(cuts) if np.ptp(cuts) else 1
        text = number_text(test.threshold, 4 + max(int(np.log10(offset)) - 1, 0))
    return f"{'>' if is_above else '≤'} {text}"


def summary(model: Model) -> str:
    header, error = model.header, model.array("error")
    parts = [size_text(model)]
    if header.options["prune"] is not None:
        parts.append(pruning_text(model))
    training = "weighted training" if header.options["weight"] else "training"
    parts += model.leaves.training_text(model.shape, error, training)
    return " · ".join(parts)
