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
    """Return a module with `apply`, `predict` and, if the tree has classes, `predict_proba`."""
    sections = [
        _DOCSTRING + "\n" + _readers(),
        _columns(model),
        _apply(model),
        _function(model, "predict", "_PREDICTIONS", [model.leaves.formula(model.shape)]),
    ]
    if classes := model.target_type.labels.to_list():
        shares = model.leaves.output_formulas(model.shape)
        predict_proba = _function(
            model, "predict_proba", "_PROBABILITIES", shares, of_list="dict(zip(CLASSES, {}))"
        )
        sections.append(f"CLASSES = {classes!r}\n{predict_proba}")
    return "\n\n\n".join(sections) + "\n"


@functools.cache
def _readers() -> str:
    """Return the source of the two copied files, without their docstrings or the import between.

    Every other character of theirs, comments included, reaches the user.
    """
    sources = [inspect.getsource(module) for module in (one_value, python_readers)]
    text = "".join(source.partition("\n")[2] for source in sources)
    return re.sub(r"from frametree[^)]*\)\n", "", text).rstrip()


def _columns(model: Model) -> str:
    """Return the lines that fill in `COLUMNS`, which tells the readers how to read each input."""
    return "\n".join(
        f"COLUMNS[{column.source!r}] = {_settings(model, column)!r}" for column in model.inputs()
    )


def _settings(model: Model, column: Feature) -> dict[str, object]:
    """Return one column's entry in `COLUMNS`."""
    settings: dict[str, object] = {"is_loose": not column.needs_exact_name}
    if column.has_text_levels:
        matcher = column.matcher
        return settings | {
            "folds": (matcher.ignores_case, matcher.ignores_zeros) if matcher.trims else (),
            "missing": matcher.missing_keys,
            "gap": matcher.gap_key,
            "synonyms": dict(matcher.synonyms),
            "takes_numbers": column.reading.takes_numbers,
        }
    if column.keeps_point:
        return settings | {"pattern": "", "rewrites": []}
    spelling = column.text_spelling or Spelling("number")
    used = [*model.encoder.columns, *model.regressors().values()]
    settings["needs_clock"] = any(
        feature.reading.needs_clock for feature in used if feature.source == column.source
    )
    settings["rewrites"] = spelling.rewrites
    if column.is_temporal:
        settings["kind"] = column.kind_text
    else:
        settings["pattern"] = spelling.pattern
    return settings


def _apply(model: Model) -> str:
    """Return the source of `apply`, which finds a row's leaf."""
    printer = _Printer(model)
    nesting = model.shape.strahler_numbers()

    def lines(node: int, indent: str) -> Iterator[str]:
        """Yield a subtree's lines. Only the shallower child nests, since Python limits nesting."""
        while node in model.splits:
            left, right = node + 1, int(model.shape.right[node])
            inner, rest = sorted((left, right), key=nesting.__getitem__)
            yield f"{indent}if {printer.print(form.goes(model.splits[node], inner == left))}:"
            yield from lines(inner, indent + "    ")
            node = rest
        yield f"{indent}return {node}"

    body = list(lines(0, "    "))
    return "\n".join(["def apply(row):", '    """The row\'s leaf."""', *printer.reads(), *body])


def _function(
    model: Model, name: str, table: str, formulas: list[form.Formula], of_list: str = ""
) -> str:
    """Return the source of a table with an entry for each leaf, and of a function that uses it.

    The function gives the value of the one formula, or else puts the list of all their values
    into the template `of_list`. If the formulas read any column, the entries are lambdas.
    """
    printer = _Printer(model)
    by_leaf = {}
    for leaf in np.flatnonzero(model.shape.is_leaf).tolist():
        text = ", ".join(printer.print(formula, leaf) for formula in formulas)
        by_leaf[leaf] = f"[{text}]" if of_list else text
    result = f"{table}[apply(row)]"
    if inputs := ", ".join(printer.variables.values()):
        by_leaf = {leaf: f"lambda {inputs}: {text}" for leaf, text in by_leaf.items()}
        result += f"({inputs})"
    if of_list:
        result = of_list.format(result)
    body = [*printer.reads(), f"    return {result}"]
    entries = [f"    {leaf}: {text}," for leaf, text in by_leaf.items()]
    return "\n".join([f"{table} = {{", *entries, "}", "", "", f"def {name}(row):", *body])


class _Printer:
    """A printer of formulas as Python.

    Each column is read once, into a variable that is None where the value is missing.
    """

    def __init__(self, model: Model) -> None:
        self.variables: dict[Feature, str] = {}
        self._exact = model.exactly_cut

    def reads(self) -> list[str]:
        """Return the lines that assign the variables of all that has been printed so far."""
        return [f"    {name} = {self._read(column)}" for column, name in self.variables.items()]

    def _variable(self, column: Feature) -> str:
        if column not in self.variables:
            letters = "".join(c if c.isascii() and c.isalnum() else "_" for c in column.name[:30])
            self.variables[column] = f"x{len(self.variables)}_{letters}".rstrip("_")
        return self.variables[column]

    def _read(self, column: Feature) -> str:
        """Return the call of a function in python_readers.py that reads this feature."""
        cell = f"row, {column.source!r}"
        if column.part:
            offset = fixed_offset(column.zone)
            zone = column.zone if offset is None else offset
            return f"_part({self._read(column.raw)}, {column.part!r}, {zone!r})"
        if column.has_levels:
            return f"{_LEVEL_READERS[column.label_type]}({cell})"
        if column.kind in ("datetime", "instant"):
            is_zoned = column.kind == "instant"
            is_date = bool(column.dates)
            return f"_moment({cell}, is_zoned={is_zoned}, is_date={is_date})"
        is_exact = column.kind == "number" and column.name in self._exact
        return f"_{'exact' if is_exact else column.kind}({cell})"

    def print(self, formula: form.Formula, leaf: int = 0) -> str:
        """Return the formula as Python, with this leaf's constants.

        A formula that may be null is printed for a present value, and `Coalesce` guards it.
        """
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
            case form.Coalesce(alternatives):
                result = text(alternatives[-1])
                for alternative in reversed(alternatives[:-1]):
                    result = self._unless_missing(alternative, text(alternative), result)
                return result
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
            case form.EqualsAny(number, numbers):
                return f"{text(number)} in {numbers!r}"
            case form.Choice(condition, then, otherwise):
                return f"({text(then)} if {text(condition)} else {text(otherwise)})"

    def _unless_missing(self, formula: form.Formula, present: str, missing: str) -> str:
        """Return code that gives `present` if the formula's column has a value, or `missing`."""
        name = self._variable(_column_of(formula))
        if missing == "True":
            return f"{name} is None or {present}"
        if missing == "False":
            return f"{name} is not None and {present}"
        return f"({present} if {name} is not None else {missing})"

    def _cut(self, test: Test) -> str:
        """Return the test's cut. Where a float cannot hold it, only floats meet the rounded one."""
        if test.column.is_temporal:
            return str(math.floor(test.cut))
        if test.column.name not in self._exact:
            return repr(test.threshold)
        name = self._variable(test.column)
        return f"({test.threshold!r} if isinstance({name}, float) else {test.cut!r})"


def _column_of(formula: form.Formula) -> Feature:
    if isinstance(formula, form.Compare | form.MemberOf):
        return formula.test.column
    assert isinstance(formula, form.Number | form.IfPresent)
    return formula.feature
