"""What a fit records of a column: its kind, how its text is read, and whether it is a code."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from frametree.encode.target import MAX_CLASSES
from frametree.features.feature import Feature, kind_of
from frametree.features.labels import label_type_of
from frametree.options import CRITERIA, Options
from frametree.runtime.errors import FrametreeError
from frametree.sources.digits import with_codes
from frametree.sources.source import Source
from frametree.sources.text import TextTable
from frametree.text.levels import matching_for_classes


def column_of_type(name: str, dtype: pl.DataType, label_dtype: pl.DataType) -> Feature:
    """Describe a column by its type alone, or refuse a type that a tree cannot use."""
    kind = kind_of(dtype)
    if kind is None:
        raise FrametreeError(
            f"Column {name!r} is {dtype}, which a tree cannot use. "
            "Turn it into numbers, times or categories, or leave it out."
        )
    label_type = label_type_of(label_dtype) if kind in ("category", "ordered") else "text"
    levels = tuple(dtype.categories) if isinstance(dtype, pl.Enum) else ()
    return Feature(name, kind, label_type, levels, dates=dtype == pl.Date)


def has_leading_zero(source: Source, name: str) -> bool:
    """Tell whether a column of text was seen to hold digits with a leading zero."""
    return name in source.surveys and source.surveys[name].has_leading_zero


def with_possible_codes(
    source: Source, features: Sequence[str], read: list[str], options: Options
) -> Source:
    """Find the features that may be codes, and ask for the task if the target may be."""
    target = str(options.target)
    names = [*features] if options.category_guard else []
    is_regression = options.has_regressors or options.criterion in CRITERIA["regression"]
    if options.task is None and not is_regression and source.schema()[target].is_integer():
        names.append(target)
    source = with_codes(source, names, read)
    if target in source.codes:
        example = source.surveys[target].example
        raise FrametreeError(
            f"The target {target!r} holds digits as text, such as {example}, which could be class "
            'codes or amounts. Say which with task="classification" or task="regression".'
        )
    return source


def may_be_a_code(column: Feature, dtypes: dict[str, pl.DataType], options: Options) -> bool:
    """Tell whether a column of digits should be offered as levels too.

    A monotone column is no code, since a subset of its levels would break its order.
    """
    if column.code_length is None or not options.category_guard:
        return False
    is_monotone = column.source in map(str, options.monotone or ())
    return not is_monotone and column.as_levels().name not in dtypes


def with_reading(column: Feature, source: Source) -> Feature:
    """Add how training spelled the column, by which new rows are then read."""
    name = column.source
    is_text_file = isinstance(source.files, TextTable)
    code_length = column.code_length if column.has_levels else source.codes.get(name)
    if source.is_from_text_file or code_length is not None:
        column = replace(column, from_file=source.is_from_text_file, code_length=code_length)
    if column.has_levels:
        return column
    parser = source.parsers.get(name)
    origin = source.origins.get(name)
    spelled_by = parser or origin
    spelling = spelled_by.spelling if spelled_by else None
    if spelling is None or spelling.kind != column.kind:
        # No loader has come between us and a file, to drop a unit.
        return replace(column, spelling=column.text_spelling) if source.files else column
    spelling = replace(
        spelling,
        needs_unit=spelling.unit == "%",  # new rows may leave off any that sets no scale
        may_pass_midnight=spelling.kind == "time",  # 05:10 may have been a duration
    )
    # Some loaders keep a leading zero, and so leave a code as text.
    is_typed_by_loaders = is_text_file and name not in source.codes
    from_text = parser is not None and not (is_typed_by_loaders and parser.is_plain)
    return replace(column, spelling=spelling, from_text=from_text)


def as_target(target: Feature, source: Source) -> Feature:
    """Add what only a target needs: how its labels match, or the levels that it declares."""
    if source.schema()[target.name] == pl.String:
        survey = source.surveys.get(target.name)
        files = source.files
        has_null_values = isinstance(files, TextTable) and files.options.null_values is not None
        matcher = matching_for_classes(list(survey.sample if survey else ()), has_null_values)
        return replace(target, matcher=matcher)
    # pandas compares two categoricals only if they declare the same levels, used or not.
    levels = source.declared_levels.get(target.name)
    if levels is None or levels.dtype != pl.String or len(levels) > MAX_CLASSES:
        return target
    return replace(target, levels=tuple(levels))
