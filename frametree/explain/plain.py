"""Word conditions as people say them. rules.py has the exact and complete ones."""

import dataclasses
import functools
import math
import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from frametree.explain.conditions import Condition, branch_to, condition_of, levels_reaching
from frametree.explain.observing import Novelty
from frametree.features.wording import calendar_text, time_text
from frametree.model.model import Model
from frametree.model.split import Split, Test
from frametree.runtime.wording import either, number_text, shorten, width_of

_LISTED_LEVELS = 10

# What fits on a branch of a picture.
_CAPTION_LEVELS = 12
_CAPTION_LEVEL_EMS = 11
_CAPTION_LIST_EMS = 13
_CAPTION_CUT_CHARACTERS = 6  # a longer cut is rounded,
_CAPTION_CUT_DIGITS = 4  # to at least so many digits

_Path = dict[str, Condition]  # by feature, in the order in which the path first tests them
_LevelsText = Callable[[Sequence[str]], str]
_CutText = Callable[[Test], str]


def branch_text(model: Model, node: int) -> str:
    """Return the condition on the branch that leads to a node, such as "age ≤ 30"."""
    condition, reaching = branch_to(model, node)
    return f"{condition.column.title} {_predicate(condition, reaching)}"


def level_text(level: str) -> str:
    """Return a level, in quotes if it could be read as a piece of the rule around it."""
    is_clear = level and level == level.strip() and not re.search("^not |, | or | and ", level)
    return level if is_clear else f"'{level}'"


# One condition


def _levels_text(levels: Sequence[str]) -> str:
    shown = [level_text(level) for level in levels[:_LISTED_LEVELS]]
    return either(shown, len(levels) - len(shown))


def _exact_cut(test: Test) -> str:
    return test.cut_text


def _predicate(
    condition: Condition,
    reaching: Condition,
    levels_text: _LevelsText = _levels_text,
    cut_text: _CutText = _exact_cut,
) -> str:
    """Return the words that follow the column's name, such as "is red or missing".

    `reaching` has the levels that may have come so far.
    """
    column = condition.column
    if column.has_levels:
        text = _level_predicate(condition, reaching, levels_text)
    elif condition.stops_every_value:
        text = ""
    elif not (condition.above or condition.at_most):
        text = "is present"
    elif column.is_temporal:
        text = _time_predicate(condition)
    else:
        text = _number_predicate(condition, cut_text)

    missing_word = "None" if column.matcher.gap_word == "None" else "missing"
    if not text:  # no value that is present passes
        return f"is {missing_word}"
    if text == "is present" and missing_word == "None":
        text = "is not None"
    return f"{text} or {missing_word}" if condition.missing else text


def _level_predicate(condition: Condition, reaching: Condition, levels_text: _LevelsText) -> str:
    """Return the shortest clear words for the levels that pass, or "" if none does."""
    column = condition.column
    # Without the comma, "is not a or missing" would be read in two ways.
    comma = "," if condition.missing else ""
    if reaching.only is None:  # the model lacks rare levels, so it can list only the named
        if condition.named and condition.only:
            return f"is {levels_text(condition.named)}"
        if condition.named:
            return f"is not {levels_text(condition.named)}{comma}"
        return "" if condition.only == () else "is present"

    passing = (reaching & condition).only
    if not passing:
        return ""
    stopped = (reaching & Condition(column, missing=False, never=passing)).only
    if not stopped:
        return "is present"
    if column.part:
        return f"is {calendar_text(column, passing)}"
    if column.kind == "ordered" and len(passing) > 1:
        if passing == reaching.only[: len(passing)]:
            return f"is {levels_text(passing[-1:])} or lower"
        if passing == reaching.only[-len(passing) :]:
            return f"is {levels_text(passing[:1])} or higher"
    is_clearer_listed = condition.missing and len(passing) <= _LISTED_LEVELS
    if len(stopped) < len(passing) and not is_clearer_listed:
        return f"is not {levels_text(stopped)}{comma}"
    return f"is {levels_text(passing)}"


def _number_predicate(condition: Condition, cut_text: _CutText) -> str:
    """Return the bounds on a number, as whole numbers if training had no others."""
    above, at_most = condition.above, condition.at_most
    if condition.column.whole_span:
        least, greatest = condition.column.whole_span
        low = math.floor(above.cut) + 1 if above else least
        high = math.floor(at_most.cut) if at_most else greatest
        if low == high:
            return f"is {int(low)}"
        if above and at_most:
            return f"is {low} to {high}"
        return f"> {low - 1}" if above else f"≤ {high}"
    bounds = []
    if above:
        bounds.append(f"> {cut_text(above)}")
    if at_most:
        bounds.append(f"≤ {cut_text(at_most)}")
    return " and ".join(bounds)


def _time_predicate(condition: Condition) -> str:
    """Return the bounds on a time or a duration, as dates if training had only whole days."""
    column = condition.column
    if column.kind == "datetime" and column.whole_span:
        column = dataclasses.replace(column, dates=True)
    bounds = []
    if condition.above:
        word = "over" if column.kind == "duration" else "after"
        bounds.append(f"{word} {time_text(column, int(condition.above.cut))}")
    if condition.at_most:
        bounds.append(f"up to {time_text(column, int(condition.at_most.cut))}")
    return " and ".join(bounds).replace("+00:00", " UTC")


# A whole path


def plain_rules(
    model: Model, nodes: Iterable[int], novelty: Novelty | None = None, is_rounded: bool = False
) -> list[str]:
    """Return the path to each node in plain words, with one clause for each feature.

    Surrogates are left out, and so is any sort of value that neither training nor the new rows in
    `novelty` had. With `is_rounded`, cuts are as short as in a picture.
    """
    cut_text = functools.partial(_rounded_cut, model) if is_rounded else _exact_cut
    rules = dict.fromkeys(nodes, "")
    is_wanted = np.isin(np.arange(model.table.height), list(rules))
    leads_to_wanted = model.shape.sum_up(is_wanted) > 0
    waiting: list[tuple[int, _Path]] = [(0, {})]
    while waiting:
        node, path = waiting.pop()
        if node in rules:
            rules[node] = _path_text(model, path, node, novelty, cut_text)
        if split := model.splits.get(node):
            for child in (int(model.shape.right[node]), node + 1):
                if leads_to_wanted[child]:
                    waiting.append((child, _extended(path, split, left=child == node + 1)))
    return list(rules.values())


def _extended(path: _Path, split: Split, left: bool) -> _Path:
    """Return a path with one side of a split merged into the condition on its feature."""
    test = split.tests[0]
    name = test.column.name
    names_missing = test.column.missing > 0 and len(split.tests) == 1
    condition = condition_of(test, left, missing=names_missing and split.missing_left == left)
    if name in path:
        condition = path[name] & condition
    return {**path, name: condition}


def _path_text(
    model: Model, path: _Path, node: int, novelty: Novelty | None, cut_text: _CutText
) -> str:
    clauses = []
    for condition in path.values():
        is_empty = not model.table["rows"][node] and condition.stops_every_value
        if is_empty and not condition.missing:
            return f"no row can reach it, since its conditions on {condition.column.title} conflict"
        clause = _clause(model, condition, node, novelty, cut_text)
        if len(path) > 1 and clause.endswith(("or missing", "or None")):
            clause = f"({clause})"
        clauses.append(clause)
    return " and ".join(clauses) or "all rows"


def _clause(
    model: Model, condition: Condition, node: int, novelty: Novelty | None, cut_text: _CutText
) -> str:
    """Return one feature's condition, in words that also cover the new rows at the node."""
    column = condition.column
    reaching = levels_reaching(model, 0, column)
    if novelty:
        novel = novelty.by_feature[column.name]
        # Fractions count at any leaf, or else the words for a cut's two sides would overlap.
        has_fractions = novel.has_fractions.any()
        if has_fractions or novel.has_unseen[node]:
            whole_span = None if has_fractions else (-math.inf, math.inf)
            column = dataclasses.replace(column, whole_span=whole_span)
            reaching = Condition(column, missing=True)
        missing = condition.missing or bool(novel.has_missing[node])
        condition = dataclasses.replace(condition, column=column, missing=missing)
    return f"{column.title} {_predicate(condition, reaching, cut_text=cut_text)}"


# Captions


class Caption(NamedTuple):
    """The words on a branch in a picture."""

    name: str  # of the column
    condition: str  # short, rounded, and measured so that it fits
    full: str  # the name and the whole condition, for a tooltip


def caption(model: Model, node: int) -> Caption:
    """Return the caption of the branch that leads to a node."""
    condition, reaching = branch_to(model, node)
    rounded_cut = functools.partial(_rounded_cut, model)
    short = _predicate(condition, reaching, _brief_levels_text, rounded_cut)
    return Caption(condition.column.title, short, branch_text(model, node))


def _brief_levels_text(levels: Sequence[str]) -> str:
    shown = [shorten(level_text(level), _CAPTION_LEVEL_EMS) for level in levels[:_CAPTION_LEVELS]]
    while len(shown) > 1 and width_of(", ".join(shown)) > _CAPTION_LIST_EMS:
        shown.pop()
    return either(shown, len(levels) - len(shown))


def _rounded_cut(model: Model, test: Test) -> str:
    """Return a cut in few digits, but in more if its column's cuts lie close and far from zero."""
    text = test.cut_text
    is_short = len(text.lstrip("-0.")) <= _CAPTION_CUT_CHARACTERS
    if test.exact is not None or is_short or text.endswith(".5"):
        return text
    cuts = model.tests.filter(feature=test.column.name)["threshold"].to_numpy()
    cuts = cuts[np.isfinite(cuts)]
    size_over_range = np.abs(cuts).max() / np.ptp(cuts) if np.ptp(cuts) else 1
    extra_digits = max(int(np.log10(size_over_range)) - 1, 0)
    return number_text(test.threshold, _CAPTION_CUT_DIGITS + extra_digits)
