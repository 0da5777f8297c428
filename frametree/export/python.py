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
from frametree.model.outputs import Output
from frametree.model.split import Test
from frametree.text import one_value
from frametree.text.spelling import Spelling

_DOCSTRING = '"""A decision tree, written by frametree. Each function takes one row, as a dict."""'
# Whatever comes from a saved file enters the source through `repr`, or only picks from our words.
_LEVEL_READERS = {"text": "_text_level", "boolean": "_boolean_level", "number": "_number_level"}


def to_python(model: Model) -> str:
    """Return a module with `apply`, `predict` and, if the tree has classes, `predict_proba`."""
    functions = [_function(model, "predict", [model.leaves.formula(model.shape)], "{}")]
    if classes := model.target_type.labels.to_list():
        shares = model.leaves.output_formulas(model.shape)
        predict_proba = _function(model, "predict_proba", shares, "dict(zip(CLASSES, [{}]))")
        functions.append(f"CLASSES = {classes!r}\n{predict_proba}")
    return _module(model, model.inputs(), functions)


def module_for(model: Model, output: Output) -> str:
    """Return a module whose function `outputs` lists the columns of an output."""
    function = _function(model, "outputs", list(output.formulas.values()), "[{}]")
    return _module(model, output.inputs(model), [function])


def _module(model: Model, inputs: list[Feature], functions: list[str]) -> str:
    sections = [_DOCSTRING + "\n" + _readers(), _columns(model, inputs), _apply(model), *functions]
    return "\n\n\n".join(sections) + "\n"


@functools.cache
def _readers() -> str:
    """Return the source of the two copied files, without their docstrings or the import between.

    Every other character of theirs, comments included, reaches the user.
    """
    sources = [inspect.getsource(module) for module in (one_value, python_readers)]
    text = "".join(source.partition("\n")[2] for source in sources)
    return re.sub(r"from frametree[^)]*\)\n", "", text).rstrip()


def _columns(model: Model, inputs: list[Feature]) -> str:
    """Return the lines that fill in `COLUMNS`, which tells the readers how to read each input."""
    return "\n".join(
        f"COLUMNS[{column.source!r}] = {_settings(model, column)!r}" for column in inputs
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


def _function(model: Model, name: str, formulas: list[form.Formula], template: str) -> str:
    """Return the source of a function that puts the formulas' values into a template.

    What depends on the leaf comes before it, in tables with an entry for each leaf.
    """
    printer = _Printer(model, table_stem=f"_{name.upper()}")
    result = template.format(", ".join(printer.print(formula) for formula in formulas))
    body = ["    leaf = apply(row)", *printer.reads(), *printer.steps, f"    return {result}"]
    return "\n\n\n".join([*printer.tables, "\n".join([f"def {name}(row):", *body])])


def _identifier(start: str, words: str) -> str:
    letters = "".join(c if c.isascii() and c.isalnum() else "_" for c in words[:30])
    return f"{start}_{letters}".rstrip("_")


class _Printer:
    """A printer of formulas as Python.

    Each column is read once, into a variable that is None where the value is missing.
    """

    def __init__(self, model: Model, table_stem: str = "") -> None:
        self.tables: list[str] = []
        self.steps: list[str] = []  # the lines that work out the named values
        self._table_stem = table_stem
        self._leaves = np.flatnonzero(model.shape.is_leaf).tolist()
        self._variables: dict[Feature, str] = {}
        self._names: dict[tuple[str, ...], str] = {}
        self._used: dict[str, None] = {}  # the variables in the table that is being printed
        self._exact = model.exactly_cut

    def reads(self) -> list[str]:
        """Return the lines that assign the variables of all that has been printed so far."""
        return [f"    {name} = {self._read(column)}" for column, name in self._variables.items()]

    def _variable(self, column: Feature) -> str:
        if column not in self._variables:
            self._variables[column] = _identifier(f"x{len(self._variables)}", column.name)
        self._used[self._variables[column]] = None
        return self._variables[column]

    def _named(self, named: form.Named) -> str:
        key = named.stage, *named.words
        if key not in self._names:
            used = dict(self._used)
            value = self.print(named.value)
            self._used = used
            self._names[key] = _identifier(f"v{len(self._names)}", "_".join(named.words))
            self.steps.append(f"    {self._names[key]} = {value}")
        self._used[self._names[key]] = None
        return self._names[key]

    def _looked_up(self, formula: form.Formula) -> str:
        """Write a formula out for each leaf, in a table, and return the code that looks it up.

        If the formula reads any variable, the entries are lambdas.
        """
        self._used = {}
        by_leaf = {leaf: self.print(formula, leaf) for leaf in self._leaves}
        inputs = ", ".join(self._used)
        start = f"lambda {inputs}: " if inputs else ""
        name = f"{self._table_stem}_{len(self.tables) + 1}"
        entries = [f"    {leaf}: {start}{text}," for leaf, text in by_leaf.items()]
        self.tables.append("\n".join([f"{name} = {{", *entries, "}"]))
        return f"{name}[leaf]({inputs})" if inputs else f"{name}[leaf]"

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

    def print(self, formula: form.Formula, leaf: int | None = None) -> str:
        """Return the formula as Python, with this leaf's constants if one is given.

        A formula that may be null is printed for a present value, and `Coalesce` guards it.
        """
        text = functools.partial(self.print, leaf=leaf)
        match formula:
            case form.Constant(value) | form.IfPresent(_, value):
                return repr(value)
            case form.Leaf():
                return "leaf"
            case form.ByLeaf(by_node):
                return self._looked_up(formula) if leaf is None else repr(by_node[leaf])
            case form.AtLeaf(value) | form.AlongPath(value):
                return self._looked_up(value)
            case form.Named():
                return self._named(formula)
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
                raised = text(number) if low is None else f"max({text(number)}, {text(low)})"
                return raised if high is None else f"min({raised}, {text(high)})"
            case form.WeightedSum(intercept, terms):
                used = [(slope, x) for slope, x in terms if form.value_at(slope, leaf or 0)]
                products = (f"{text(slope)} * {text(x)}" for slope, x in used)
                return f"({' + '.join([text(intercept), *products])})"
            case form.Sum(terms):
                return f"({' + '.join(map(text, terms))})"
            case form.Product(factors):
                return " * ".join(map(text, factors))
            case form.Power(number, exponent):
                return f"math.pow({text(number)}, {exponent!r})"
            case form.ArgMax(values, floor, taken):
                lists = (", ".join(map(text, formulas)) for formulas in (values, taken))
                return "_arg_max([{}], [{}], {!r})".format(*lists, floor)
            case form.TextAt(position, texts):
                return f"{(None, *texts)!r}[{text(position)}]"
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
