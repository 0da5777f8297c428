"""Names, cuts, labels and leaf values as text."""

import math
import re
import sys

import numpy as np

from frametree.data.columns import NANOSECONDS, Column
from frametree.model.leaves import Equations, Shares
from frametree.model.model import Model
from frametree.model.split import Test

_WORDS = frozenset({"and", "or", "not", "in", "is", "null", "true", "false"})
_ASCII = str.maketrans({"├": "|", "└": "`", "│": "|", "─": "-", "→": "->", "…": "...", "≤": "<="})


def name_text(name: str) -> str:
    is_plain = name.isidentifier() and name.lower() not in _WORDS
    return name if is_plain else '"' + name.replace('"', '""') + '"'


def label_text(column: Column, label: str) -> str:
    return "'" + label.replace("'", "''") + "'" if column.label_type == "text" else label


def printable(text: str) -> str:
    """With control characters spelled out, so that a name cannot steer a terminal or break XML."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ufffe\uffff]", lambda found: ascii(found[0])[1:-1], text)


def for_stdout(text: str) -> str:
    """Unchanged if stdout can encode it; else with ASCII lines, and other letters escaped."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    try:
        text.encode(encoding)
    except UnicodeEncodeError:
        return text.translate(_ASCII).encode(encoding, "backslashreplace").decode(encoding)
    return text


def count_text(count: int, thing: str, plural: str = "") -> str:
    return f"{count:,} {thing if count == 1 else plural or thing + 's'}"


def number_text(value: float, digits: int = 6) -> str:
    """Rounded, but never in the whole part.

    >>> number_text(1234567.8), number_text(0.25), number_text(1.23456789e-9, 3)
    ('1234568', '0.25', '1.23e-09')
    """
    if 10**digits <= abs(value) < 1e15:
        return f"{value:.0f}"
    return f"{value + 0.0:.{min(digits, 17)}g}"


def cut_text(test: Test) -> str:
    """The stored cut, in full."""
    if test.column.is_temporal:
        return f"'{time_text(test.column, int(test.cut))}'"
    if test.exact is not None:
        return f"{test.exact:f}"
    return repr(test.threshold).removesuffix(".0")


def time_text(column: Column, nanoseconds: int) -> str:
    if column.kind == "duration":
        days, rest = divmod(abs(nanoseconds), NANOSECONDS["day"])
        whole_days = f"{days} day{'s' * (days != 1)} " if days else ""
        return "-" * (nanoseconds < 0) + whole_days + clock_text(rest)
    days, rest = divmod(nanoseconds, NANOSECONDS["day"])
    if column.kind == "time":
        return clock_text(rest)
    date = str(np.datetime64(days, "D"))
    if column.dates:
        return date
    return f"{date} {clock_text(rest)}" + ("+00:00" if column.kind == "instant" else "")


def clock_text(nanoseconds: int) -> str:
    seconds, fraction = divmod(nanoseconds, NANOSECONDS["s"])
    clock = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
    return f"{clock}.{fraction:09}".rstrip("0") if fraction else clock


class Estimates:
    """What each node predicts, with as many more digits as an offset in the values calls for."""

    def __init__(self, model: Model, digits: int = 6) -> None:
        self._model, self._digits = model, digits
        self._value_digits = digits
        if not isinstance(model.leaves, Shares):
            value = model.leaves.value
            self._value_digits += _lost_digits(np.abs(value).max(), np.ptp(value))

    def value(self, node: int) -> str:
        leaves = self._model.leaves
        if isinstance(leaves, Shares):
            return str(self._model.classes[int(leaves.label[node])])
        return number_text(leaves.value[node], self._value_digits)

    def text(self, node: int) -> str:
        leaves = self._model.leaves
        if isinstance(leaves, Shares):
            return f"{self.value(node)} ({leaves.probabilities[node, leaves.label[node]]:.0%})"
        if isinstance(leaves, Equations):
            return " ".join(self.terms(node))
        return self.value(node)

    def terms(self, node: int) -> list[str]:
        """The intercept, then the terms from the one that moves the prediction most."""
        leaves, header = self._model.leaves, self._model.header
        assert isinstance(leaves, Equations)
        slopes, intercept = leaves.slopes[node], leaves.intercept[node]
        swing = np.abs(slopes * leaves.high[node] - slopes * leaves.low[node])
        span = leaves.output_high[node] - leaves.output_low[node]
        digits = self._digits + _lost_digits(abs(intercept), span)
        terms = [number_text(intercept, digits)]
        for j in np.argsort(-swing, kind="stable")[: np.count_nonzero(swing > 1e-12 * span)]:
            column = header.by_name[header.regressors[j]]
            name = name_text(column.name)
            if column.is_temporal:
                name = f"{'days' if column.unit == 'day' else 'seconds'}({name})"
            terms.append(
                f"{'-' if slopes[j] < 0 else '+'} {number_text(abs(slopes[j]), digits)} * {name}"
            )
        return terms


def _lost_digits(size: float, span: float) -> int:
    return max(int(math.log10(size / span)) - 1, 0) if size > span > 0 else 0
