"""A text file or a workbook as a typed frame, for the files that need telling."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

import polars as pl

from frametree.runtime.errors import FrametreeError
from frametree.sources.in_memory import with_origins
from frametree.sources.inputs import located, open_source
from frametree.sources.locations import PathLike, StorageOptions
from frametree.sources.paths import Paths
from frametree.sources.source import Origin
from frametree.sources.text_columns import for_a_fit
from frametree.sources.text_options import TextOptions
from frametree.text.levels import matching_for, matching_for_classes
from frametree.text.one_value import BLANKS
from frametree.text.parsing import present_values


def read_text(
    path: PathLike | Sequence[PathLike],
    *,
    separator: str | None = None,
    header: bool | None = None,
    skip_rows: int | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    decimal_comma: bool | None = None,
    day_first: bool | None = None,
    null_values: str | Iterable[str] | None = None,
    categories: str | Iterable[str] = (),
    storage_options: StorageOptions = None,
) -> pl.DataFrame:
    """Read a CSV, TSV or Excel file as `fit` does, for the files that need telling.

    `skip_rows` counts the lines above the header, and `sheet` names a workbook's sheet.
    With `header=False` the columns are column_1, column_2 and so on. `null_values` lists the words
    that mean missing. `categories` names columns to keep as text. Anything left as None is found
    from the file, and a file that leaves it in doubt is refused.

    A tree that is fitted on this very frame keeps the file's units and its order of days.
    """
    kept, nulls = _words(categories), None if null_values is None else _words(null_values)
    options = TextOptions(
        separator=separator,
        header=header,
        skip_rows=skip_rows,
        sheet=sheet,
        encoding=encoding,
        decimal_comma=decimal_comma,
        day_first=day_first,
        null_values=nulls,
        categories=kept,
        caller="read_text",
    )
    if not isinstance(paths := located(path, storage_options), Paths):
        raise FrametreeError(f"read_text takes paths, not a {type(path).__name__}.")
    with open_source(replace(paths, text=options)) as source:
        names = source.schema().names()
        if source.files:
            source.files.hold(math.inf)
        source = for_a_fit(source, names)
        # A number would lose the zeros of a code such as 01251.
        parsers = {
            name: parser
            for name, parser in source.parsers.items()
            if not (parser.dtype.is_integer() and source.surveys[name].has_leading_zero)
        }
        table = replace(source, parsers=parsers).collect(names)
        # 05:10 is a time of day here, but may have been a duration beside training's values.
        clocks = [
            n for n, parser in parsers.items() if parser.spelling.kind in ("time", "duration")
        ]
        texts = replace(source, parsers={}).collect(clocks).to_dict() if clocks else {}
    origins = {}
    for name, parser in parsers.items():
        is_told = getattr(options, parser.spelling.option) is not None
        is_guessed = source.surveys[name].is_disputed and not is_told
        origins[name] = Origin(parser.spelling, is_guessed, texts.get(name))
    columns = {}
    for values in table:
        if values.name in source.parsers.keys() - parsers.keys():
            columns[values.name] = present_values(values.alias(""))
        else:
            is_text = values.dtype == pl.String
            columns[values.name] = _tidied(values, null_values is None) if is_text else values
    return with_origins(pl.DataFrame(columns), origins, source)


def _words(given: str | Iterable[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(map(str, given or ()))


def _tidied(text: pl.Series, has_usual_words: bool) -> pl.Series:
    """Levels stripped, and null for a word that means missing. A fit reads them as the file's."""
    distinct = text.drop_nulls().unique()
    if (distinct.str.strip_chars(BLANKS) != distinct).any() or "" in distinct:
        return _tidied(text.str.strip_chars(BLANKS).replace("", None), has_usual_words)
    keys = matching_for(distinct, text.has_nulls(), is_declared=False).keys(distinct)
    words = distinct.filter(keys.is_null())
    as_classes = matching_for_classes(distinct.head(100).to_list(), keeps_words=False)
    if words.is_empty() or as_classes.keys(words).count():  # the column may be the target
        return text
    return text.replace(words, None) if has_usual_words else text.cast(pl.Categorical)
