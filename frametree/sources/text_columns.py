"""Apply the rule for text to a source: survey its columns, and settle how each is read."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import polars as pl

from frametree.features.feature import Feature
from frametree.sources.source import ROWS_AT_ONCE, Source
from frametree.sources.text import TextTable
from frametree.sources.text_options import TextOptions
from frametree.text.names import found_names
from frametree.text.parsing import Parser
from frametree.text.spelling import Spelling
from frametree.text.survey import FIRST_ROWS, Problem, Survey


def surveyed(source: Source, new: Sequence[Survey], needed: Sequence[str] = ()) -> Source:
    """The source, still unread. One that must be run only once is kept, with what is `needed`."""
    waiting = {survey.name: survey for survey in new if survey.name not in source.surveys}
    source = replace(source, surveys=source.surveys | waiting, parsers={})

    def add(frame: pl.DataFrame) -> bool:
        for values in frame:
            if values.name in waiting:
                waiting[values.name].add(values)
        return any(survey.is_open for survey in waiting.values())

    if isinstance(files := source.files, TextTable):
        if source.rows is None:  # the pass also finds its rows, and the lines around them
            for frame in source.batches([*waiting] or files.schema.names[:1], ROWS_AT_ONCE):
                add(frame)
            return replace(source, rows=files.rows, omissions=files.omissions)
    elif waiting and (files or source.pieces or source.is_held):
        if any(
            add(first) and len(first) == FIRST_ROWS for first in source.head([*waiting], FIRST_ROWS)
        ):
            frames = source.batches([n for n, s in waiting.items() if s.is_open], ROWS_AT_ONCE)
            all(map(add, _without_first(frames, FIRST_ROWS)))
    elif waiting:
        return source.previewed([*waiting], needed, add)
    return source


def _without_first(frames: Iterator[pl.DataFrame], rows: int) -> Iterator[pl.DataFrame]:
    for frame in frames:
        yield frame[rows:]
        rows = max(rows - frame.height, 0)


def for_a_fit(source: Source, names: Sequence[str], kept: Sequence[str] = ()) -> Source:
    """With the text of these columns read, unless it is to be `kept`. No other has a say."""
    text = [name for name in names if source.stored_schema[name] == pl.String]
    source = surveyed(source, [Survey(name) for name in text], names)
    return _settled(source, {name: source.surveys[name] for name in text if name not in kept}, {})


def for_a_tree(source: Source, wanted: Sequence[Feature], with_target: bool) -> Source:
    """With the tree's columns found, and parsed wherever all their rows can be seen first."""
    schema, fitted = source.stored_schema, {column.source: column for column in wanted}
    loose = (name for name, column in fitted.items() if not (column.has_twin or column.is_legacy))
    aliases = found_names(loose, schema)

    def also(by_name: dict[str, object]) -> dict[str, object]:
        return by_name | {name: by_name[own] for name, own in aliases.items() if own in by_name}

    if aliases:
        notes = {n: also(getattr(source, n)) for n in ("label_dtypes", "unreadable", "offsets")}
        source = replace(source, aliases=aliases, **notes)  # type: ignore[arg-type]
    table, surveys = source.files if isinstance(source.files, TextTable) else None, {}
    for name, column in fitted.items() if table or source.is_held else ():
        has_numbers = table and column.label_type == "number"
        spelling = Spelling("number") if has_numbers else column.text_spelling
        if spelling and schema.get(aliases.get(name, name)) == pl.String:
            surveys[name] = Survey(name, spelling)
    if not (surveys or table):
        return source
    source = _settled(surveyed(source, list(surveys.values())), surveys, fitted)
    if table and not with_target:  # a total is never an outcome
        table.parsers = {aliases.get(name, name): own for name, own in source.parsers.items()}
    return source


def _settled(source: Source, surveys: dict[str, Survey], fitted: Mapping[str, Feature]) -> Source:
    table = source.files if isinstance(source.files, TextTable) else None
    options, separators = (table.options, table.separators) if table else (TextOptions(), {","})
    given = {n: v for n in ("decimal_comma", "day_first") if (v := getattr(options, n)) is not None}
    shown = {choice for survey in surveys.values() for choice in survey.shown_choice().items()}
    # With nothing else to go by, only semicolons leave the decimal mark in doubt.
    default = {} if ";" in separators else {"decimal_comma": False}
    by_others = {option: value for option, value in shown if (option, not value) not in shown}
    if table:
        table.has_decimal_comma = (by_others | given).get("decimal_comma", False)
    parsers, problems = {}, {}
    for name, survey in surveys.items():
        own = survey.fitted
        trained = {own.option: own.choice} if own and own.choice is not None else {}
        # Dates keep the order of training. Numbers need not, since they show their own mark.
        binding = {option: value for option, value in trained.items() if option == "day_first"}
        # Every loader takes 1.100 between commas for a decimal, and so must we.
        keeps_point = table or not trained or fitted[name].keeps_point
        is_decimal = survey.is_plain and separators == {","} and keeps_point
        usual = default if is_decimal else default | trained | by_others
        found = survey.decide(binding | given, usual)
        has_comma = isinstance(found, Parser) and found.spelling.has_comma
        if has_comma and separators > {","} and "decimal_comma" not in given:
            found = Problem(
                "its files differ in separator, and so may in decimal mark", "decimal_comma"
            )
        if name in fitted:
            found = _as_in_training(found, fitted[name], survey)
        if isinstance(found, Problem):
            problems[name] = found
        elif found:
            parsers[name] = found

    def remedy(names: list[str]) -> str:
        own = {name: problems[name] for name in names if name in problems}
        return _remedy(own, options if table else None, not fitted) if own else source.remedy(names)

    reasons = {name: problem.reason for name, problem in problems.items()}
    return replace(source, parsers=parsers, unreadable=source.unreadable | reasons, remedy=remedy)


def _as_in_training(
    found: Parser | Problem | None, column: Feature, survey: Survey
) -> Parser | Problem | None:
    assert survey.fitted is not None
    if isinstance(found, Problem) and not found.option:
        return Problem(f"{found.reason}, but the tree was fitted on {column.kind_text}")
    if not isinstance(found, Parser):
        return found
    unit, trained = found.spelling.unit, survey.fitted.unit
    # A bare number may be in any unit, but 0.2 and 20% are a hundred times apart.
    is_share = "%" in (unit, trained) and not column.is_legacy and survey.has_sizes
    if unit == trained or not ((unit and trained) or is_share):
        return found
    new, old = (repr(text) if text else "plain numbers" for text in (unit, trained))
    return Problem(f"it is in {new}, as {survey.example} shows, but the tree was fitted on {old}")


def _remedy(problems: dict[str, Problem], options: TextOptions | None, is_fit: bool) -> str:
    remedy = (options or TextOptions()).remedy
    choices = dict.fromkeys(problem.option for problem in problems.values() if problem.option)
    advice = [f"Say which with {remedy(option, True, False)}." for option in choices]
    if options is None:
        ways = ["Convert the column", *["cast it to a categorical to keep the text"] * is_fit]
        ways += [f"leave it out with {remedy('exclude', list(problems))}"] * is_fit
        return " ".join([f"{', or '.join(ways)}.", *advice])
    if strays := [name for name, problem in problems.items() if not problem.option]:
        ways = [f"list the words that mean missing with {remedy('null_values', ['WORD'])}"]
        if is_fit:
            ways.append(f"keep the text with {remedy('categories', strays)}")
        if is_fit and options.caller != "read_text":
            ways.append(f"leave it out with {remedy('exclude', strays)}")
        advice.append(f"Mend the file, or {', or '.join(ways)}.")
    return " ".join(advice)
