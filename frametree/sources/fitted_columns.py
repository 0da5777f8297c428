"""Find a fitted tree's columns in new rows, and read their text as it was read in training."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from frametree.features.feature import Feature
from frametree.sources.source import Source
from frametree.sources.text import TextTable
from frametree.sources.text_columns import Choices, Verdict, choices_of, surveyed, with_verdicts
from frametree.text.names import found_names
from frametree.text.one_value import MISSING_WORDS
from frametree.text.parsing import Parser
from frametree.text.spelling import Spelling
from frametree.text.survey import Problem, Survey


def for_a_tree(source: Source, wanted: Sequence[Feature], with_target: bool) -> Source:
    """With the tree's columns found, and parsed wherever all their rows can be seen first."""
    fitted = {column.source: column for column in wanted}
    source = _with_aliases(source, [n for n, one in fitted.items() if not one.needs_exact_name])
    table = source.files if isinstance(source.files, TextTable) else None
    if not (table or source.is_held):
        return source
    source = _with_text_restored(source, fitted)
    schema, surveys = source.schema(), {}
    for name, column in fitted.items():
        has_numbers = table and column.label_type == "number"
        spelling = Spelling("number") if has_numbers else column.text_spelling
        if spelling and schema.get(name) == pl.String:
            surveys[name] = Survey(name, spelling)
    verdicts = {
        name: problem
        for name, column in fitted.items()
        if name in schema and (problem := _lost_by_the_loader(column, source))
    }
    if not (surveys or table or verdicts):
        return source
    source = surveyed(source, list(surveys.values()))
    choices = choices_of(source, surveys.values())
    readings = {
        name: _as_in_training(survey, fitted[name], choices, table is not None)
        for name, survey in surveys.items()
    }
    source = with_verdicts(source, {**readings, **verdicts}, is_fit=False)
    if table and not with_target:  # a total is never an outcome
        table.parsers = {source.aliases.get(n, n): parser for n, parser in source.parsers.items()}
    return source


def _with_aliases(source: Source, names: list[str]) -> Source:
    if not (aliases := found_names(names, source.stored_schema)):
        return source

    def also(by_name: dict[str, object]) -> dict[str, object]:
        return by_name | {name: by_name[own] for name, own in aliases.items() if own in by_name}

    kept = ("label_dtypes", "unreadable", "offsets", "origins")
    return replace(source, aliases=aliases, **{n: also(getattr(source, n)) for n in kept})  # type: ignore[arg-type]


def _with_text_restored(source: Source, fitted: dict[str, Feature]) -> Source:
    """Give back the text of any column that `read_text` typed as another kind than the tree's."""
    texts = {
        source.aliases.get(name, name): origin.text
        for name, origin in source.origins.items()
        if name in fitted and origin.text is not None and origin.spelling.kind != fitted[name].kind
    }
    return replace(source, frame=source.frame.with_columns(**texts)) if texts else source


def _as_in_training(survey: Survey, column: Feature, choices: Choices, is_file: bool) -> Verdict:
    fitted = survey.fitted
    assert fitted is not None
    trained = {} if fitted.choice is None else {fitted.option: fitted.choice}
    usual = choices.usual(survey, trained)
    if trained and not (is_file or column.keeps_point):  # no loader has passed over this text
        usual = choices.default | trained | choices.shown
    # Dates keep the order of training. Numbers may have the other mark, if it changes none.
    given = (trained if fitted.option == "day_first" else {}) | choices.given
    verdict = choices.verdict(survey, given, usual, may_guess=column.overrides.own_choices)
    if isinstance(verdict, Problem) and not verdict.option:
        return Problem(f"{verdict.reason}, but the tree was fitted on {column.kind_text}")
    if not isinstance(verdict, Parser):
        return verdict
    # A tree that has seen no mark takes the one that a file with semicolons shows.
    is_binding = (trained or choices.default) and not column.overrides.own_choices
    where = survey.contested(verdict.spelling)
    if where and is_binding and "decimal_comma" not in choices.given:
        mark = "comma" if fitted.has_comma else "point"
        reason = f"{where}, which its table and the tree's decimal {mark} make different numbers"
        return Problem(reason, "decimal_comma")
    return _other_unit(verdict.spelling.unit, survey, column) or verdict


def _other_unit(unit: str, survey: Survey, column: Feature) -> Problem | None:
    trained = column.spelling.unit if column.spelling else ""
    if unit == trained:
        return None
    new, old = (repr(text) if text else "plain numbers" for text in (unit, trained))
    reason = f"it is in {new}, as {survey.example} shows, but the tree was fitted on {old}"
    if column.spelling is None and column.kind == "number":
        advice = "If those were in the same unit, pass the frame that ft.read_text(path) gives."
        return Problem(f"{reason}, whose unit it cannot know", advice=advice)
    # A bare number may be in any unit, but 0.2 and 20% are a hundred times apart.
    is_share = "%" in (unit, trained) and survey.has_sizes and not column.overrides.percent_as_plain
    return Problem(reason, advice="Convert the column.") if (unit and trained) or is_share else None


def _lost_by_the_loader(column: Feature, source: Source) -> Problem | None:
    """Find what a frame's loader has dropped, and the tree would have needed to see."""
    origin, trained = source.origins.get(column.source), column.spelling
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
