"""Find a fitted tree's columns in new rows, and read their text as it was read in training."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import polars as pl

from frametree.features.feature import Feature
from frametree.sources.source import Source
from frametree.sources.text import TextTable
from frametree.sources.text_columns import Choices, Verdict, choices_of, surveyed, with_verdicts
from frametree.text.names import match_names
from frametree.text.one_value import MISSING_WORDS
from frametree.text.parsing import Parser
from frametree.text.spelling import Spelling
from frametree.text.survey import Problem, Survey

_T = TypeVar("_T")


def for_a_tree(source: Source, wanted: Sequence[Feature], with_target: bool) -> Source:
    """Return the source with aliases for the tree's columns, and parsers for their text.

    Text is parsed here only in a text file or a frame in memory, whose rows can all be seen first.
    """
    fitted = {column.source: column for column in wanted}
    inexact = [name for name, column in fitted.items() if not column.needs_exact_name]
    source = _with_aliases(source, inexact)
    table = source.files if isinstance(source.files, TextTable) else None
    is_file = table is not None
    if not (is_file or source.is_held):
        return source
    source = _with_text_restored(source, fitted)
    schema = source.schema()
    surveys = _new_surveys(fitted, schema, is_file)
    problems = {
        name: problem
        for name, column in fitted.items()
        if name in schema and (problem := _lost_by_the_loader(column, source))
    }
    if not (surveys or is_file or problems):
        return source
    source = surveyed(source, list(surveys.values()))
    choices = choices_of(source, surveys.values())
    verdicts = {
        name: _as_in_training(survey, fitted[name], choices, is_file)
        for name, survey in surveys.items()
    }
    source = with_verdicts(source, {**verdicts, **problems}, is_fit=False)
    # With parsers, the table scores its totals too. A total must never count as an outcome.
    if table and not with_target:
        table.parsers = {
            source.aliases.get(name, name): parser for name, parser in source.parsers.items()
        }
    return source


def _new_surveys(fitted: dict[str, Feature], schema: pl.Schema, is_file: bool) -> dict[str, Survey]:
    """Start a survey of each column that is text here, and that the tree needs parsed."""
    surveys = {}
    for name, column in fitted.items():
        has_numbers = is_file and column.label_type == "number"
        spelling = Spelling("number") if has_numbers else column.text_spelling
        if spelling and schema.get(name) == pl.String:
            surveys[name] = Survey(name, spelling)
    return surveys


def _with_aliases(source: Source, names: list[str]) -> Source:
    """Let these names stand for the columns that differ from them only in spelling."""
    aliases = match_names(names, source.stored_schema)
    if not aliases:
        return source

    def aliased(by_name: dict[str, _T]) -> dict[str, _T]:
        return by_name | {
            alias: by_name[stored] for alias, stored in aliases.items() if stored in by_name
        }

    return replace(
        source,
        aliases=aliases,
        label_dtypes=aliased(source.label_dtypes),
        unreadable=aliased(source.unreadable),
        offsets=aliased(source.offsets),
        origins=aliased(source.origins),
    )


def _with_text_restored(source: Source, fitted: dict[str, Feature]) -> Source:
    """Give back the text of any column that `read_text` typed as another kind than the tree's."""
    texts = {
        source.aliases.get(name, name): origin.text
        for name, origin in source.origins.items()
        if name in fitted and origin.text is not None and origin.spelling.kind != fitted[name].kind
    }
    return replace(source, frame=source.frame.with_columns(**texts)) if texts else source


def _as_in_training(survey: Survey, column: Feature, choices: Choices, is_file: bool) -> Verdict:
    """Decide how to parse a column of new rows, so that its values mean what training's did."""
    fitted = survey.fitted
    assert fitted is not None
    trained = {} if fitted.choice is None else {fitted.option: fitted.choice}
    usual = choices.usual(survey, trained)
    if trained and not (is_file or column.keeps_point):  # no loader has passed over this text
        usual = choices.default | trained | choices.shown
    # Dates keep the order of training. Numbers may have the other mark, if it changes none.
    binding = trained | choices.stated if fitted.option == "day_first" else choices.stated
    verdict = choices.verdict(survey, binding, usual, may_guess=column.overrides.own_choices)
    if isinstance(verdict, Problem) and not verdict.option:
        return Problem(f"{verdict.reason}, but the tree was fitted on {column.kind_text}")
    if not isinstance(verdict, Parser):
        return verdict
    # A tree that has seen no mark takes the one that a file with semicolons shows.
    is_binding = (trained or choices.default) and not column.overrides.own_choices
    where = survey.contested(verdict.spelling)
    if where and is_binding and "decimal_comma" not in choices.stated:
        mark = "comma" if fitted.has_comma else "point"
        reason = f"{where}, which its table and the tree's decimal {mark} make different numbers"
        return Problem(reason, "decimal_comma")
    return _other_unit(verdict.spelling.unit, survey, column) or verdict


def _other_unit(unit: str, survey: Survey, column: Feature) -> Problem | None:
    """Return the problem, if a column's numbers are in another unit than training's."""
    trained = column.spelling.unit if column.spelling else ""
    if unit == trained:
        return None
    new = repr(unit) if unit else "plain numbers"
    old = repr(trained) if trained else "plain numbers"
    reason = f"it is in {new}, as {survey.example} shows, but the tree was fitted on {old}"
    if column.spelling is None and column.kind == "number":
        advice = "If those were in the same unit, pass the frame that ft.read_text(path) gives."
        return Problem(f"{reason}, whose unit it cannot know", advice=advice)
    # A bare number may be in any unit, but 0.2 and 20% are a hundred times apart.
    is_share = "%" in (unit, trained) and survey.has_sizes and not column.overrides.percent_as_plain
    if (unit and trained) or is_share:
        return Problem(reason, advice="Convert the column.")
    return None


def lost_in_loading(frame: Source, wanted: Sequence[Feature]) -> dict[str, str]:
    """Say which of a tree's columns a frame's loader has spoiled, and what to do."""
    present = (column for column in wanted if column.source in frame.stored_schema)
    problems = {column.source: _lost_by_the_loader(column, frame) for column in present}
    return {
        name: f"{problem.reason}. {problem.advice.removesuffix('.')}"
        for name, problem in problems.items()
        if problem
    }


def _lost_by_the_loader(column: Feature, source: Source) -> Problem | None:
    """Find what a frame's loader has dropped, and the tree would have needed to see."""
    return _lost_by_read_text(column, source) or _lost_by_pandas(column, source)


def _lost_by_read_text(column: Feature, source: Source) -> Problem | None:
    """Return the problem, if `read_text` took another unit, mark or order than training's."""
    origin = source.origins.get(column.source)
    trained = column.spelling
    if origin and trained and origin.spelling.kind == trained.kind:
        spelling = origin.spelling
        if spelling.unit and trained.unit not in ("", spelling.unit):
            reason = (
                f"its file had it in {spelling.unit!r}, but the tree was fitted on {trained.unit!r}"
            )
            return Problem(reason, advice="Convert the column.")
        is_binding = trained.choice is not None and not column.overrides.own_choices
        if origin.is_guessed and is_binding and spelling.choice != trained.choice:
            reason = "its text reads in two ways, and read_text did not take training's"
            return Problem(reason, advice=f"Give read_text {spelling.option}=True or False.")
    return None


def _lost_by_pandas(column: Feature, source: Source) -> Problem | None:
    """Return the problem, if pandas may have read one of the tree's levels, such as NA, as null."""
    matcher = column.matcher
    words = [word for word in MISSING_WORDS if matcher.key(word) in matcher.level_words]
    if source.flavour != "pandas" or not (column.from_file and words) or matcher.gap_key:
        return None
    values = source.collect([column.source]).get_column(column.source).alias("").cast(pl.String)
    if not values.replace("NaN", None).has_nulls() or values.is_in(words).any():
        return None
    return Problem(
        f"the tree tells {words[0]!r} from a gap, and pandas reads both as gaps",
        advice="Pass the path, or read the file with keep_default_na=False.",
    )
