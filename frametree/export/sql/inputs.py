"""How SQL reads a tree's columns. Text is parsed here, and only in the first stages of a SELECT.

Both readers tell the dialect what stands for each column. They return the conditions under which a
row holds something that would be misread, so that its outputs must be null.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from frametree.export.dialects import Dialect, plain
from frametree.export.sql.cases import INDENT, Clause, case
from frametree.export.sql.respelling import Respeller
from frametree.export.sql.stages import Stages
from frametree.features.feature import Feature
from frametree.model.model import Model
from frametree.text.one_value import ANSWERS, MISSING_AMONG_VALUES


def read_typed(dialect: Dialect, features: Sequence[Feature]) -> list[str]:
    """Take each column as typed. Codes such as 01251 are text even in a typed table."""
    guards = []
    for column in _columns(features):
        if column.code_length is None:
            guards.append(dialect.has_wrong_type(column))
        else:
            guards.append(_cast_number(dialect, column, lambda view, sql, sql_type: sql))
    return [guard for guard in guards if guard]


def read_in_stages(
    model: Model, dialect: Dialect, features: Sequence[Feature], stages: Stages
) -> list[str]:
    """Read each column once, into a helper, from text too wherever training had text."""
    guards = []
    for column in _columns(features):
        is_exact = column.source in model.exactly_cut
        guards.append(_Reader(dialect, stages, column, is_exact).read())
    clauses = [Clause([guard], "1") for guard in guards if guard]
    if not clauses:
        return []
    is_unreadable = case([*clauses, Clause([], "0")], INDENT)
    return [f"{stages.add('terms', ['unreadable'], is_unreadable, dialect.integer_type)} = 1"]


def _columns(features: Sequence[Feature]) -> list[Feature]:
    """Return one feature for each column. It is any hour, since that needs a clock."""
    columns: dict[str, Feature] = {}
    for feature in features:
        if feature.part == "hour":
            columns[feature.source] = feature
        elif feature.as_code:
            digits = Feature(feature.source, "number", code_length=feature.code_length or 0)
            columns.setdefault(feature.source, digits)
        else:
            columns.setdefault(feature.source, feature.raw)
    return list(columns.values())


def _cast_number(
    dialect: Dialect, column: Feature, held: Callable[[str, str, str], str]
) -> str | None:
    """Read a number by a cast, which takes plain digits too. `held` may put it in a helper."""
    name = dialect.identifier(column.source)
    double = dialect.without_nan.format(dialect.to_double(name))
    dialect.read[column.source, "typed"] = held("", double, dialect.double_type)
    if column.code_length is not None:
        whole = dialect.cast(name, dialect.whole_type)
        dialect.read[column.source, "whole"] = held("whole", whole, dialect.whole_type)
    if not dialect.is_lenient:  # then the cast fails on any other text
        return None
    digits = Feature(column.source, "number", code_length=column.code_length)
    is_plain = dialect.is_plain(digits, dialect.to_text(name))
    return f"{dialect.is_text.format(name)} AND NOT ({is_plain})"


class _Reader:
    """The helpers of one column."""

    def __init__(self, dialect: Dialect, stages: Stages, column: Feature, is_exact: bool) -> None:
        self._dialect = dialect
        self._stages = stages
        self._column = column
        self._is_exact = is_exact
        self._name = dialect.identifier(column.source)

    def read(self) -> str | None:
        """Add the helpers, and return the condition that a row is unreadable, if one could be."""
        dialect = self._dialect
        column = self._column.raw
        was_text = column.from_text or column.from_file or column.code_length is not None
        if column.has_text_levels:
            key = self._input("", dialect.level_key(column), dialect.text_type)
            dialect.read[column.source, "key"] = key
        elif column.label_type == "boolean" and was_text:
            return self._parse_answers()
        elif column.kind in dialect.text_kinds and (was_text or column.dates):
            return self._parse()
        elif column.kind == "number":
            return _cast_number(dialect, column, self._input)
        return dialect.has_wrong_type(self._column)

    def _input(self, view: str, sql: str, sql_type: str) -> str:
        return self._stages.add("inputs", [self._column.source, view], sql, sql_type)

    def _text(self, sql: str) -> str:
        words = [self._column.source, "text"]
        return self._stages.add("texts", words, sql, self._dialect.text_type)

    def _is_unread(self, value: str, text: str) -> str:
        """Return the condition that a text gave no value, and is no word for a missing one."""
        words = [self._dialect.text(word) for word in MISSING_AMONG_VALUES]
        return f"{value} IS NULL AND {self._dialect.in_list(f'LOWER({text})', 'NOT IN', words)}"

    def _parse_answers(self) -> str:
        dialect = self._dialect
        text = self._text(f"TRIM({dialect.to_text(self._name)})")
        by_answer = {True: [*ANSWERS, "1", "1.0"], False: [*ANSWERS.values(), "0", "0.0"]}
        clauses = []
        for answer, words in by_answer.items():
            is_answer = f"LOWER({text}) IN ({', '.join(map(dialect.text, words))})"
            clauses.append(Clause([is_answer], dialect.constant(answer)))
        value = self._input("", case(clauses, INDENT), "BOOLEAN")
        dialect.read[self._column.source, "typed"] = value
        return self._is_unread(value, text)

    def _parse(self) -> str:
        """Read a number or a time. A typed one is cast directly, since text would lose digits."""
        dialect = self._dialect
        column = replace(self._column, from_text=True)
        spelling = column.raw.text_spelling
        assert spelling
        is_text = dialect.is_text.format(self._name)
        written = self._text(f"CASE WHEN {is_text} THEN TRIM({dialect.to_text(self._name)}) END")
        text = Respeller(dialect, self._stages, column.source, spelling).plain(written)
        is_plain = dialect.is_plain(column, text)
        if column.raw.kind == "number":
            text = f"TRIM({plain.bare_number(spelling, text, dialect.text)})"

        def parsed(view: str, sql_type: str) -> str:
            typed = dialect.cast(self._name, sql_type)
            if sql_type == dialect.double_type:
                typed = dialect.without_nan.format(typed)
            clauses = [
                Clause([f"NOT ({is_text})"], typed),
                Clause([is_plain], dialect.cast_text(text, sql_type)),
            ]
            return self._input(view, case(clauses, INDENT), sql_type)

        value = dialect.read[column.source, "typed"] = parsed("", dialect.parsed_type(column.raw))
        if column.raw.kind == "number" and (self._is_exact or column.code_length is not None):
            dialect.read[column.source, "whole"] = parsed("whole", dialect.whole_type)
        return self._is_unread(value, written)
