"""Apply the rule for text to a source: survey its columns, and settle how each is read."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from frametree.runtime.workers import Workers
from frametree.sources.source import ROWS_AT_ONCE, Source
from frametree.sources.text import TextTable
from frametree.sources.text_options import TextOptions
from frametree.text.parsing import Parser
from frametree.text.survey import FIRST_ROWS, Problem, Survey
from frametree.text.together import start_together

Verdict = Parser | Problem | None  # None means levels


def surveyed(source: Source, new: Sequence[Survey], needed: Sequence[str] = ()) -> Source:
    """Run the surveys that the source lacks, and return it with them and with no parsers.

    No rows are used up. A source that must be run only once keeps the `needed` columns to replay.
    """
    waiting = {survey.name: survey for survey in new if survey.name not in source.surveys}
    names = list(waiting)
    source = replace(source, surveys=source.surveys | waiting, parsers={})

    def add(frame: pl.DataFrame) -> bool:
        """Show a batch to the surveys, and tell whether any of them wants more."""
        columns = [values for values in frame if values.name in waiting]
        _add_batch([waiting[values.name] for values in columns], columns)
        return any(survey.is_open for survey in waiting.values())

    files = source.files
    if isinstance(files, TextTable):
        if source.rows is not None:  # an earlier call has made the pass
            return source
        # The pass runs to the end, since it also finds the rows and the lines around them.
        for frame in source.batches(names or files.schema.names[:1], ROWS_AT_ONCE):
            add(frame)
        return replace(source, rows=files.rows, omissions=files.omissions)
    if not waiting:
        return source
    if not (files or source.pieces or source.is_held):
        return source.previewed(names, needed, add)
    # The first rows settle most columns, and only the others are read further.
    first = next(source.head(names, FIRST_ROWS), None)
    if first is not None and add(first) and len(first) == FIRST_ROWS:
        still_open = [name for name, survey in waiting.items() if survey.is_open]
        for frame in _without_first(source.batches(still_open, ROWS_AT_ONCE), FIRST_ROWS):
            if not add(frame):
                break
    return source


def _add_batch(surveys: list[Survey], columns: list[pl.Series]) -> None:
    """Show each survey its column: short ones together, and long ones on threads."""
    if not (columns and len(columns[0])):
        return
    if len(columns[0]) > FIRST_ROWS:
        with Workers() as workers:
            workers.map(lambda pair: Survey.add(*pair), zip(surveys, columns, strict=True))
    elif surveys[0].rows:
        for survey, text in zip(surveys, columns, strict=True):
            survey.add(text)
    else:
        start_together(surveys, columns)


def _without_first(frames: Iterator[pl.DataFrame], rows: int) -> Iterator[pl.DataFrame]:
    """Yield the frames without the first `rows` rows of them all."""
    for frame in frames:
        yield frame[rows:]
        rows = max(rows - frame.height, 0)


def for_a_fit(source: Source, names: Sequence[str], kept: Sequence[str] = ()) -> Source:
    """Return the source with parsers for those of these columns whose text is numbers or times.

    Columns in `kept` stay text. They, and those that are not named, have no say in the table's
    decimal mark or its order of days.
    """
    text = [name for name in names if source.stored_schema[name] == pl.String]
    source = surveyed(source, [Survey(name) for name in text], names)
    surveys = {name: source.surveys[name] for name in text if name not in kept}
    choices = choices_of(source, surveys.values())
    verdicts = {
        name: choices.verdict(survey, choices.stated, choices.usual(survey, {}))
        for name, survey in surveys.items()
    }
    return with_verdicts(source, verdicts, is_fit=True)


class Choices(NamedTuple):
    """What is known of a table's decimal mark and its order of days.

    The keys are the names of the two options, "decimal_comma" and "day_first".
    """

    stated: dict[str, bool]  # by the user
    shown: dict[str, bool]  # by the columns in use, where they agree
    separators: set[str]

    def is_loaded_as_decimal(self, survey: Survey) -> bool:
        """Tell whether a column is plain numbers between commas.

        Every loader takes 1.100 there for a decimal, and so must we.
        """
        return survey.is_plain and self.separators == {","}

    @property
    def default(self) -> dict[str, bool]:
        """The choices with nothing to go by. Only semicolons leave the decimal mark in doubt."""
        return {} if ";" in self.separators else {"decimal_comma": False}

    def usual(self, survey: Survey, trained: dict[str, bool]) -> dict[str, bool]:
        """Return the choices that settle a column whose own values do not."""
        if self.is_loaded_as_decimal(survey):
            return self.default
        return self.default | trained | self.shown

    def verdict(
        self,
        survey: Survey,
        binding: dict[str, bool],
        usual: dict[str, bool],
        may_guess: bool = True,
    ) -> Verdict:
        """Decide how a column is read. `binding` choices hold, and `usual` ones settle doubt."""
        verdict = survey.decide(binding, usual, may_guess)
        has_comma = isinstance(verdict, Parser) and verdict.spelling.has_comma
        if has_comma and self.separators > {","} and "decimal_comma" not in self.stated:
            reason = "its files differ in separator, and so may in decimal mark"
            return Problem(reason, "decimal_comma")
        return verdict


def choices_of(source: Source, surveys: Iterable[Survey]) -> Choices:
    """Gather the choices that the user states and that the surveyed columns show.

    A text table is also told its decimal mark, with which its rows may be written out.
    """
    table = source.files if isinstance(source.files, TextTable) else None
    options = table.options if table else TextOptions()
    by_option = {"decimal_comma": options.decimal_comma, "day_first": options.day_first}
    stated = {option: choice for option, choice in by_option.items() if choice is not None}
    pairs = {pair for survey in surveys for pair in survey.shown_choice().items()}
    shown = {option: choice for option, choice in pairs if (option, not choice) not in pairs}
    if table:
        table.has_decimal_comma = (shown | stated).get("decimal_comma", False)
    return Choices(stated, shown, table.separators if table else {","})


def with_verdicts(source: Source, verdicts: Mapping[str, Verdict], is_fit: bool) -> Source:
    """Return the source with these parsers. A column's problem is an error only once it is used."""
    parsers = {name: verdict for name, verdict in verdicts.items() if isinstance(verdict, Parser)}
    problems = {name: verdict for name, verdict in verdicts.items() if isinstance(verdict, Problem)}
    options = source.files.options if isinstance(source.files, TextTable) else None

    def remedy(names: list[str]) -> str:
        asked = {name: problems[name] for name in names if name in problems}
        return _remedy(asked, options, is_fit) if asked else source.remedy(names)

    reasons = {name: problem.reason for name, problem in problems.items()}
    return replace(source, parsers=parsers, unreadable=source.unreadable | reasons, remedy=remedy)


def _remedy(problems: dict[str, Problem], options: TextOptions | None, is_fit: bool) -> str:
    """Word the advice for unreadable columns. `options` is None unless they are in a text file."""
    remedy = (options or TextOptions()).remedy
    choices = dict.fromkeys(problem.option for problem in problems.values() if problem.option)
    advice = [f"Say which with {remedy(option, True, False)}." for option in choices]
    advice += dict.fromkeys(problem.advice for problem in problems.values() if problem.advice)
    if all(problem.advice for problem in problems.values()):
        return " ".join(advice)
    if options is None:
        fixes = ["Convert the column"]
        if is_fit:
            fixes.append("cast it to a categorical to keep the text")
            fixes.append(f"leave it out with {remedy('exclude', list(problems))}")
        return " ".join([f"{', or '.join(fixes)}.", *advice])
    # The other problems are stray words among numbers or times.
    strays = [name for name, problem in problems.items() if not (problem.option or problem.advice)]
    if strays:
        fixes = [f"list the words that mean missing with {remedy('null_values', ['WORD'])}"]
        if is_fit:
            fixes.append(f"keep the text with {remedy('categories', strays)}")
        if is_fit and options.caller != "read_text":
            fixes.append(f"leave it out with {remedy('exclude', strays)}")
        advice.append(f"Mend the file, or {', or '.join(fixes)}.")
    return " ".join(advice)
