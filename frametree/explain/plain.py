"""Conditions as people say them. `rules` has the exact and complete ones."""

import dataclasses
import functools
import math
import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from frametree.explain.conditions import Condition, condition_of, levels_reaching, shown_condition
from frametree.explain.observing import Novelty
from frametree.features.wording import calendar_text, time_text
from frametree.model.model import Model
from frametree.model.split import Test
from frametree.runtime.wording import either, number_text, shorten, width_of

_LISTED_LEVELS = 10
_LISTED_WIDTH = 13  # ems


def level_text(level: str) -> str:
    """Quoted if it could be read as part of the rule around it."""
    is_clear = level and level == level.strip() and not re.search("^not |, | or | and ", level)
    return level if is_clear else f"'{level}'"


def _listed(levels: Sequence[str]) -> str:
    shown = [level_text(level) for level in levels[:_LISTED_LEVELS]]
    return either(shown, len(levels) - len(shown))


def words(
    own: Condition,
    reaching: Condition,
    listed: Callable[[Sequence[str]], str] = _listed,
    cut_text: Callable[[Test], str] = lambda test: test.cut_text,
) -> str:
    """What follows the column's name. `reaching` has the levels that may have come so far."""
    if own.column.has_levels:
        text = _level_words(own, reaching, listed)
    elif own.only == ():
        text = ""
    elif not (own.above or own.at_most):
        text = "is present"
    elif own.column.is_temporal:
        text = _time_words(own)
    else:
        text = _number_words(own, cut_text)
    gap = "None" if own.column.matcher.gap_word == "None" else "missing"
    if not text:  # no value that is present gets through
        return f"is {gap}"
    text = "is not None" if (text, gap) == ("is present", "None") else text
    return f"{text} or {gap}" if own.missing else text


def _level_words(
    own: Condition, reaching: Condition, listed: Callable[[Sequence[str]], str]
) -> str:
    if reaching.only is None:  # the model lacks rare levels, so it can list only the named
        if own.named and own.only:
            return f"is {listed(own.named)}"
        if own.named:
            return f"is not {listed(own.named)}" + "," * own.missing
        return "" if own.only == () else "is present"
    possible, taken = reaching.only, (reaching & own).only or ()
    others = (reaching & Condition(own.column, False, never=taken)).only
    if not taken or not others:
        return "is present" if taken else ""
    if own.column.part:
        return f"is {calendar_text(own.column, taken)}"
    if own.column.kind == "ordered" and len(taken) > 1:
        if taken == possible[: len(taken)]:
            return f"is {listed(taken[-1:])} or lower"
        if taken == possible[-len(taken) :]:
            return f"is {listed(taken[:1])} or higher"
    # "is not a or missing" would be read in two ways.
    if len(others) < len(taken) and not (own.missing and len(taken) <= _LISTED_LEVELS):
        return f"is not {listed(others)}" + "," * own.missing
    return f"is {listed(taken)}"


def _number_words(own: Condition, cut_text: Callable[[Test], str]) -> str:
    above, at_most, span = own.above, own.at_most, own.column.whole_span
    if span:
        low = math.floor(above.cut) + 1 if above else span[0]
        high = math.floor(at_most.cut) if at_most else span[1]
        if low == high:
            return f"is {int(low)}"
        if above and at_most:
            return f"is {low} to {high}"
        return f"> {low - 1}" if above else f"≤ {high}"
    bounds = (("> ", above), ("≤ ", at_most))
    return " and ".join(sign + cut_text(test) for sign, test in bounds if test)


def _time_words(own: Condition) -> str:
    column = own.column
    if column.kind == "datetime" and column.whole_span:
        column = dataclasses.replace(column, dates=True)
    bounds = (("over" if column.kind == "duration" else "after", own.above), ("up to", own.at_most))
    said = (f"{word} {time_text(column, int(test.cut))}" for word, test in bounds if test)
    return " and ".join(said).replace("+00:00", " UTC")


def branch_text(model: Model, node: int) -> str:
    """The condition on the branch that leads to a node."""
    own, reaching = shown_condition(model, node)
    return f"{own.column.title} {words(own, reaching)}"


def plain_rules(model: Model, nodes: Iterable[int], novelty: Novelty | None = None) -> list[str]:
    """Surrogates are left out, and so is whatever neither training nor the new rows had."""
    rules = dict.fromkeys(nodes, "")
    is_on_the_way = model.shape.sum_up(np.isin(np.arange(model.table.height), list(rules))) > 0
    waiting: list[tuple[int, dict[str, Condition]]] = [(0, {})]
    while waiting:
        node, path = waiting.pop()
        if node in rules:
            parts = [_part(model, own, len(path) == 1, node, novelty) for own in path.values()]
            rules[node] = " and ".join(parts) or "all rows"
        if split := model.splits.get(node):
            test = split.tests[0]
            name, has_gaps = test.column.name, test.column.missing > 0 and len(split.tests) == 1
            for left, child in ((False, int(model.shape.right[node])), (True, node + 1)):
                if is_on_the_way[child]:
                    own = condition_of(test, left, has_gaps and split.missing_left == left)
                    merged = path[name] & own if name in path else own
                    waiting.append((child, {**path, name: merged}))
    return list(rules.values())


def _part(model: Model, own: Condition, is_alone: bool, node: int, novelty: Novelty | None) -> str:
    column, reaching = own.column, levels_reaching(model, 0, own.column)
    if novelty:
        has_gaps, is_unseen, _ = novelty.found[column.name][node].tolist()
        has_fractions = novelty.found[column.name][:, 2].any()  # or two sides' words would overlap
        if is_unseen or has_fractions:
            span = None if has_fractions else (-math.inf, math.inf)
            column, reaching = dataclasses.replace(column, whole_span=span), Condition(column, True)
        own = dataclasses.replace(own, column=column, missing=own.missing or has_gaps)
    text = f"{column.title} {words(own, reaching)}"
    return f"({text})" if text.endswith(("or missing", "or None")) and not is_alone else text


class Caption(NamedTuple):
    """The words in a picture: short, rounded, and measured so that they fit."""

    name: str
    condition: str
    full: str


def caption(model: Model, node: int) -> Caption:
    own, reaching = shown_condition(model, node)
    short = words(own, reaching, _listed_briefly, functools.partial(_rounded_cut, model))
    return Caption(own.column.title, short, branch_text(model, node))


def _listed_briefly(levels: Sequence[str]) -> str:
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
