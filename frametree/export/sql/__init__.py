"""A tree as SQL: one expression for typed columns, or a whole SELECT that also reads text."""

from collections.abc import Sequence

from frametree.export.dialects import DIALECTS, Dialect
from frametree.export.sql import inputs, layouts
from frametree.export.sql.cases import INDENT
from frametree.export.sql.printer import AliasingPrinter, Printer
from frametree.export.sql.staged_printer import StagedPrinter
from frametree.export.sql.stages import Stages
from frametree.features.feature import Feature
from frametree.model.model import Model
from frametree.model.outputs import Output, Request, RulesOf, output_of
from frametree.options.checks import check_choice
from frametree.runtime.errors import FrametreeError, listing

TableName = str | Sequence[str]


def to_sql(
    model: Model, dialect_name: str, request: Request, table: TableName | None, rules_of: RulesOf
) -> str:
    """Return the outputs as a SELECT from the table, or with none as one expression."""
    check_choice("dialect", dialect_name, tuple(DIALECTS))
    dialect = DIALECTS[dialect_name]()
    output = output_of(model, request, rules_of)
    if dialect.ignores_case:
        _check_case(model, output.inputs(model), dialect.name)
    if table is None:
        sql = _expression(model, dialect, output, request)
    else:
        sql = _select(model, dialect, output, _name_parts(table))
    if (size := len(sql.encode())) > dialect.longest_query:
        shorter = "Give table=, which is shorter, or make" if table is None else "Make"
        raise FrametreeError(
            f"This tree's SQL has {size:,} bytes, and {dialect.name} takes a query of "
            f"{dialect.longest_query:,}. {shorter} the tree smaller with prune(leaves=)."
        )
    return sql


def _expression(model: Model, dialect: Dialect, output: Output, request: Request) -> str:
    if request.prefix:
        raise FrametreeError("prefix= names the columns of a SELECT. Give table= too.")
    if len(output.formulas) > 1 or "reasons" in request.names:
        one_class = ", or name one class with label=" if "proba" in request.names else ""
        raise FrametreeError(
            f"One expression cannot give {listing(output.formulas)}. Give table= for a whole "
            f"SELECT{one_class}."
        )
    ((name, formula),) = output.formulas.items()
    guards = inputs.read_typed(dialect, output.features)
    printer = (AliasingPrinter if dialect.has_inline_aliases else Printer)(model, dialect)
    return printer.result(formula, output.schema[name], guards, indent="")


def _select(model: Model, dialect: Dialect, output: Output, table: list[str]) -> str:
    _check_new_names(model, output)
    stages = Stages(taken=[*model.header.by_name, *output.formulas, *table])
    guards = inputs.read_in_stages(model, dialect, output.features, stages)
    printer = StagedPrinter(model, dialect, stages, shares_leaf=len(output.formulas) > 1)
    results = {
        name: printer.result(formula, output.schema[name], guards, INDENT)
        for name, formula in output.formulas.items()
    }
    return layouts.select(dialect, table, stages.needed_by(results.values()), results)


def _name_parts(table: TableName) -> list[str]:
    parts = list(table) if isinstance(table, list | tuple) else [table]
    if not parts or not all(isinstance(part, str) and part for part in parts):
        raise FrametreeError(
            f'table must be a name, or its parts such as ("sales", "customers"), not {table!r}.'
        )
    return list(map(str, parts))


def _check_new_names(model: Model, output: Output) -> None:
    """Refuse an output that has the name of a column of training's table, or of another output."""
    known = [*model.header.features, model.header.target.name]
    known += [feature.source for feature in output.features]
    taken = {name.lower() for name in known}
    for name in output.formulas:
        if name.lower() in taken:
            raise FrametreeError(
                f"The SELECT would have two columns named {name!r}. Give a prefix= for its outputs."
            )
        taken.add(name.lower())


def _check_case(model: Model, columns: list[Feature], dialect: str) -> None:
    """Refuse a tree that reads a column whose name differs from another's only by ASCII case."""
    names = [*model.header.by_name, model.header.target.name]
    for column in columns:
        for name in names:
            if name != column.source and name.encode().lower() == column.source.encode().lower():
                raise FrametreeError(
                    f"{dialect} takes the columns {column.source!r} and {name!r} for one. "
                    "Rename one and fit again."
                )
