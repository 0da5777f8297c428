"""A tree as the source of a Python module that needs only the standard library."""

import functools
import inspect
import math
import re
from collections.abc import Iterator

import numpy as np

from frametree.export import python_readers
from frametree.features.calendar import fixed_offset
from frametree.features.feature import NANOSECONDS, Feature
from frametree.model import formula as form
from frametree.model.model import Model
from frametree.model.split import Test
from frametree.text import one_value
from frametree.text.spelling import Spelling

_DOCSTRING = '"""A decision tree, written by frametree. Each function takes one row, as a dict."""'
# Whatever comes from a saved file enters the source through `repr`, or only picks from our words.
_LEVEL_READERS = {"text": "_text_level", "boolean": "_boolean_level", "number": "_number_level"}


def to_python(model: Model) -> str:
    parts = [_DOCSTRING + "\n" + _readers(), _columns(model), _apply(model)]
    parts.append(_function(model, "predict", "_PREDICTIONS", [model.leaves.formula(model.shape)]))
    if classes := model.target_type.labels.to_list():
        shares = model.leaves.output_formulas(model.shape)
        parts.append(
            f"CLASSES = {classes!r}\n"
            + _function(model, "predict_proba", "_PROBABILITIES", shares, "dict(zip(CLASSES, {}))")
        )
    return "\n\n\n".join(parts) + "\n"


@functools.cache
def _readers() -> str:
    """Our two files as one, without their docstrings and the import that joins them."""
    text = "".join(inspect.getsource(m).partition("\n")[2] for m in (one_value, python_readers))
    return re.sub(r"from frametree[^)]*\)\n", "", text).rstrip()


def _columns(model: Model) -> str:
    lines = []
    for column in model.inputs():
        found: dict[str, object] = {"is_loose": not column.needs_exact_name}
        if column.has_text_levels:
            matcher = column.matcher
            found |= {
                "folds": (matcher.ignores_case, matcher.ignores_zeros) if matcher.trims else (),
                "missing": matcher.missing_keys,
                "gap": matcher.gap_key,
                "synonyms": dict(matcher.synonyms),
                "takes_numbers": column.reading.takes_numbers,
            }
        elif column.keeps_point:
            found |= {"pattern": "", "rewrites": []}
        else:
            spelling = column.text_spelling or Spelling("number")
            used = [*model.encoder.columns, *model.regressors().values()]
            own = (f for f in used if f.source == column.source)
            found["needs_clock"] = any(feature.reading.needs_clock for feature in own)
            found["rewrites"] = spelling.rewrites
            found |= (
                {"kind": column.kind_text} if column.is_temporal else {"pattern": spelling.pattern}
            )
        lines.append(f"COLUMNS[{column.source!r}] = {found!r}")
    return "\n".join(lines)


def _apply(model: Model) -> str:
    printer, nesting = _Printer(model), model.shape.nesting()

    def lines(node: int, indent: str) -> Iterator[str]:
        """Only the shallower child nests, so that any depth stays within Python's limit."""
        while node in model.splits:
            inner, rest = sorted((node + 1, int(model.shape.right[node])), key=nesting.__getitem__)
            yield f"{indent}if {printer.print(form.goes(model.splits[node], inner == node + 1))}:"
            yield from lines(inner, indent + "    ")
            node = rest
        yield f"{indent}return {node}"

    body = list(lines(0, "    "))
    return "\n".join(["def apply(row):", '    """The row\'s leaf."""', *printer.reads(), *body])


def _function(
    model: Model, name: str, table: str, formulas: list[form.Formula], of_list: str = ""
) -> str:
    """It gives its one formula's value, or what `of_list` makes of them all."""
    printer, leaves = _Printer(model), np.flatnonzero(model.shape.is_leaf).tolist()
    texts = {leaf: ", ".join(printer.print(f, leaf) for f in formulas) for leaf in leaves}
    by_leaf = {leaf: f"[{text}]" for leaf, text in texts.items()} if of_list else texts
    call = ""
    if inputs := ", ".join(printer.variables.values()):
        by_leaf, call = {k: f"lambda {inputs}: {v}" for k, v in by_leaf.items()}, f"({inputs})"
    result = (of_list or "{}").format(f"{table}[apply(row)]{call}")
    body = [*printer.reads(), f"    return {result}"]
    entries = (f"    {leaf}: {text}," for leaf, text in by_leaf.items())
    return "\n".join([f"{table} = {{", *entries, "}", "", "", f"def {name}(row):", *body])


class _Printer:
    """Each column is read once, into a variable that is None where the value is missing."""

    def __init__(self, model: Model) -> None:
        self.variables: dict[Feature, str] = {}
        self._exact = model.exactly_cut

    def reads(self) -> list[str]:
        return [f"    {name} = {self._read(column)}" for column, name in self.variables.items()]

    def _variable(self, column: Feature) -> str:
        if column not in self.variables:
            letters = "".join(c if c.isascii() and c.isalnum() else "_" for c in column.name[:30])
            self.variables[column] = f"x{len(self.variables)}_{letters}".rstrip("_")
        return self.variables[column]

    def _read(self, column: Feature) -> str:
        cell = f"row, {column.source!r}"
        if column.part:
            zone = column.zone if (offset := fixed_offset(column.zone)) is None else offset
            return f"_part({self._read(column.raw)}, {column.part!r}, {zone!r})"
        if column.has_levels:
            return f"{_LEVEL_READERS[column.label_type]}({cell})"
        if column.kind in ("datetime", "instant"):
            is_zoned, is_date = column.kind == "instant", bool(column.dates)
            return f"_moment({cell}, is_zoned={is_zoned}, is_date={is_date})"
        is_exact = column.kind == "number" and column.name in self._exact
        return f"_{'exact' if is_exact else column.kind}({cell})"

    def print(self, formula: form.Formula, leaf: int = 0) -> str:
        """A formula that may be null is printed for a present value; `Coalesce` guards it."""
        text = functools.partial(self.print, leaf=leaf)
        match formula:
            case form.Constant(value) | form.IfPresent(_, value):
                return repr(value)
            case form.ByLeaf(by_node):
                return repr(by_node[leaf])
            case form.Number(feature):
                unit = f" / {NANOSECONDS[feature.unit]}" if feature.is_temporal else ""
                name = self._variable(feature)
                return f"float({name}){unit}" if unit or feature.name in self._exact else name
            case form.Compare(test, at_most):
                return f"{self._variable(test.column)} {'<=' if at_most else '>'} {self._cut(test)}"
            case form.MemberOf(test, among):
                levels = ", ".join(map(repr, test.level_values))
                return f"{self._variable(test.column)} {'in' if among else 'not in'} {{{levels}}}"
            case form.Coalesce(parts):
                return functools.reduce(
                    lambda rest, part: self._unless_missing(part, text(part), rest),
                    reversed(parts[:-1]),
                    text(parts[-1]),
                )
            case form.IfFinite(number, otherwise):
                name = self._variable(_column_of(number))
                return f"({text(number)} if _is_finite({name}) else {text(otherwise)})"
            case form.Clamp(number, low, high):
                return f"min(max({text(number)}, {text(low)}), {text(high)})"
            case form.WeightedSum(intercept, terms):
                used = (f"{text(slope)} * {text(x)}" for slope, x in terms if slope.by_node[leaf])
                return " + ".join([text(intercept), *used])
            case form.Negative(number):
                return f"-{text(number)}"
            case form.Exp(number):
                return f"math.exp({text(number)})"
            case form.Logistic(number):
                return f"1 / (1 + math.exp(-{text(number)}))"
            case form.Exceeds(number, cut):
                return f"{text(number)} > {cut!r}"
            case form.Choice(condition, then, otherwise):
                return f"({text(then)} if {text(condition)} else {text(otherwise)})"

    def _unless_missing(self, part: form.Formula, present: str, missing: str) -> str:
        name = self._variable(_column_of(part))
        if missing == "True":
            return f"{name} is None or {present}"
        if missing == "False":
            return f"{name} is not None and {present}"
        return f"({present} if {name} is not None else {missing})"

    def _cut(self, test: Test) -> str:
        if test.column.is_temporal:
            return str(math.floor(test.cut))
        if test.column.name not in self._exact:
            return repr(test.threshold)
        name = self._variable(test.column)
        return f"({test.threshold!r} if isinstance({name}, float) else {test.cut!r})"


def _column_of(part: form.Formula) -> Feature:
    if isinstance(part, form.Compare | form.MemberOf):
        return part.test.column
    assert isinstance(part, form.Number | form.IfPresent)
    return part.feature
