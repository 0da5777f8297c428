"""Apply the rule for text to a source: survey its columns, and settle how each is read."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from frametree.sources.source import ROWS_AT_ONCE, Source
from frametree.sources.text import TextTable
from frametree.sources.text_options import TextOptions
from frametree.text.parsing import Parser
from frametree.text.survey import FIRST_ROWS, Problem, Survey

Verdict = Parser | Problem | None  # None means levels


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
    surveys = {name: source.surveys[name] for name in text if name not in kept}
    choices = choices_of(source, surveys.values())
    verdicts = {
        name: choices.verdict(survey, choices.given, choices.usual(survey, {}))
        for name, survey in surveys.items()
    }
    return with_verdicts(source, verdicts, is_fit=True)


class Choices(NamedTuple):
    """What a table shows of its decimal mark and its order of days, by the option for each."""

    given: dict[str, bool]  # by the user
    shown: dict[str, bool]  # by the columns in use, where they agree
    separators: set[str]

    def is_loaded_as_decimal(self, survey: Survey) -> bool:
        """Every loader takes 1.100 between commas for a decimal, and so must we."""
        return survey.is_plain and self.separators == {","}

    @property
    def default(self) -> dict[str, bool]:
        """With nothing else to go by, only semicolons leave the decimal mark in doubt."""
        return {} if ";" in self.separators else {"decimal_comma": False}

    def usual(self, survey: Survey, trained: dict[str, bool]) -> dict[str, bool]:
        """Return the choices that settle a column whose own values do not."""
        if self.is_loaded_as_decimal(survey):
            return self.default
        return self.default | trained | self.shown

    def verdict(
        self, survey: Survey, given: dict[str, bool], usual: dict[str, bool], may_guess: bool = True
    ) -> Verdict:
        verdict = survey.decide(given, usual, may_guess)
        has_comma = isinstance(verdict, Parser) and verdict.spelling.has_comma
        if has_comma and self.separators > {","} and "decimal_comma" not in self.given:
            reason = "its files differ in separator, and so may in decimal mark"
            return Problem(reason, "decimal_comma")
        return verdict


def choices_of(source: Source, surveys: Iterable[Survey]) -> Choices:
    table = source.files if isinstance(source.files, TextTable) else None
    options = table.options if table else TextOptions()
    stated = {"decimal_comma": options.decimal_comma, "day_first": options.day_first}
    given = {option: choice for option, choice in stated.items() if choice is not None}
    pairs = {pair for survey in surveys for pair in survey.shown_choice().items()}
    shown = {option: choice for option, choice in pairs if (option, not choice) not in pairs}
    if table:
        table.has_decimal_comma = (shown | given).get("decimal_comma", False)
    return Choices(given, shown, table.separators if table else {","})


def with_verdicts(source: Source, verdicts: Mapping[str, Verdict], is_fit: bool) -> Source:
    """With these parsers. A column that has a problem is an error only once it is used."""
    parsers = {name: one for name, one in verdicts.items() if isinstance(one, Parser)}
    problems = {name: one for name, one in verdicts.items() if isinstance(one, Problem)}
    options = source.files.options if isinstance(source.files, TextTable) else None

    def remedy(names: list[str]) -> str:
        asked = {name: problems[name] for name in names if name in problems}
        return _remedy(asked, options, is_fit) if asked else source.remedy(names)

    reasons = {name: problem.reason for name, problem in problems.items()}
    return replace(source, parsers=parsers, unreadable=source.unreadable | reasons, remedy=remedy)


def _remedy(problems: dict[str, Problem], options: TextOptions | None, is_fit: bool) -> str:
    remedy = (options or TextOptions()).remedy
    choices = dict.fromkeys(problem.option for problem in problems.values() if problem.option)
    advice = [f"Say which with {remedy(option, True, False)}." for option in choices]
    advice += dict.fromkeys(problem.advice for problem in problems.values() if problem.advice)
    if all(problem.advice for problem in problems.values()):
        return " ".join(advice)
    if options is None:
        ways = ["Convert the column", *["cast it to a categorical to keep the text"] * is_fit]
        ways += [f"leave it out with {remedy('exclude', list(problems))}"] * is_fit
        return " ".join([f"{', or '.join(ways)}.", *advice])
    if strays := [name for name, one in problems.items() if not (one.option or one.advice)]:
        ways = [f"list the words that mean missing with {remedy('null_values', ['WORD'])}"]
        if is_fit:
            ways.append(f"keep the text with {remedy('categories', strays)}")
        if is_fit and options.caller != "read_text":
            ways.append(f"leave it out with {remedy('exclude', strays)}")
        advice.append(f"Mend the file, or {', or '.join(ways)}.")
    return " ".join(advice)
