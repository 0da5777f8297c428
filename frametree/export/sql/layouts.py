"""Put a SELECT together, so that it gives the table's columns and the outputs, but no helper.

The table's columns are not known, so they can only be selected as *. Databases differ in how they
then let a helper be named without becoming a column.
"""

import textwrap
from collections.abc import Iterable
from typing import NamedTuple

from frametree.export.dialects import Dialect
from frametree.export.sql.cases import INDENT
from frametree.export.sql.stages import Stage

_LINE_WIDTH = 100


class _Query(NamedTuple):
    dialect: Dialect
    table: str  # its whole quoted name
    own_columns: str  # the table's, where there are other tables in the FROM
    stages: list[Stage]
    results: dict[str, str]  # by the output's name

    def outputs(self) -> list[str]:
        return [f"{sql} AS {self.dialect.identifier(name)}" for name, sql in self.results.items()]


def select(dialect: Dialect, table: list[str], stages: list[Stage], results: dict[str, str]) -> str:
    """Return the SELECT, in the dialect's layout. `table` has the parts of the table's name."""
    parts = [dialect.identifier(part) for part in table]
    query = _Query(dialect, ".".join(parts), f"{parts[-1]}.*", stages, results)
    if not stages:
        return _select(["*", *query.outputs()], query.table)
    layouts = {
        "excluding": _excluding,
        "lateral": _lateral,
        "correlated": _correlated,
        "json_table": _json_table,
    }
    return layouts[dialect.layout](query)


def _excluding(query: _Query) -> str:
    """Add each stage's helpers to the row, and drop them all at the end."""
    source = query.table
    steps = []
    for stage in query.stages:
        steps.append(f"{stage.name} AS (\n{_select(['*', *_helpers(stage)], source)}\n)")
        source = stage.name
    names = ", ".join(helper.name for stage in query.stages for helper in stage.helpers)
    listed = textwrap.fill(names, _LINE_WIDTH, subsequent_indent=2 * INDENT)
    last = _select([f"* {query.dialect.excluding} ({listed})", *query.outputs()], source)
    return _with(steps, last)


def _lateral(query: _Query) -> str:
    """Work the outputs out in a subquery that is joined to each row."""
    steps = _steps_for_one_row(query.stages, "AS")
    outputs = _with(steps, _select(query.outputs(), query.stages[-1].name))
    name = "new_columns" if query.own_columns == '"outputs".*' else "outputs"
    start = f"SELECT {query.own_columns}, {name}.*\nFROM {query.table}"
    return f"{start}\nCROSS JOIN LATERAL (\n{outputs}\n) AS {name}"


def _correlated(query: _Query) -> str:
    """Work each output out in a subquery of its own, since SQLite has no lateral join.

    It puts a step of a WITH in the place of its name, and there the step sees the outer row.
    """
    steps = _steps_for_one_row(query.stages, "AS NOT MATERIALIZED")
    last = query.stages[-1].name
    results = {name: f"(SELECT {sql} FROM {last})" for name, sql in query.results.items()}
    return _with(steps, _select(["*", *query._replace(results=results).outputs()], query.table))


def _steps_for_one_row(stages: list[Stage], joint: str) -> list[str]:
    """Return steps that hold only the helpers. Without OFFSET, each would be copied to its uses."""
    source = ""
    steps = []
    for stage in stages:
        step = _select(["*", *_helpers(stage)] if source else _helpers(stage), source)
        steps.append(f"{stage.name} {joint} (\n{step}\nLIMIT 1 OFFSET 0\n)")
        source = stage.name
    return steps


def _json_table(query: _Query) -> str:
    """Join each stage to the row by JSON_TABLE, which is the only lateral join of MariaDB."""
    joins = []
    for name, helpers in query.stages:
        values = _listed(f"'{helper.name}', {helper.sql}" for helper in helpers)
        columns = _listed(f"{h.name} {h.sql_type} PATH '$.{h.name}'" for h in helpers)
        table = f"JSON_TABLE(JSON_OBJECT(\n{values}\n), '$' COLUMNS (\n{columns}\n))"
        joins.append(f"CROSS JOIN {table} AS {name}")
    return "\n".join([_select([query.own_columns, *query.outputs()], query.table), *joins])


def _helpers(stage: Stage) -> list[str]:
    return [f"{helper.sql} AS {helper.name}" for helper in stage.helpers]


def _listed(items: Iterable[str]) -> str:
    return ",\n".join(INDENT + item for item in items)


def _select(columns: list[str], source: str = "") -> str:
    return f"SELECT\n{_listed(columns)}" + (f"\nFROM {source}" if source else "")


def _with(steps: list[str], last: str) -> str:
    return "WITH " + ",\n".join(steps) + f"\n{last}"
