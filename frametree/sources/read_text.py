"""The public `read_text`, which reads a text file or a workbook into a typed frame."""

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
    """Read a CSV, TSV or Excel file into a typed polars frame, as `fit` would read it.

    `fit` takes such a path by itself. Call this to get the table, or for a file that could mean
    two things. Anything left as None is found from the file, and a file that leaves it in doubt is
    refused with the option that settles it. See docs/files.md and docs/text.md.

    Parameters
    ----------
    path : path or list of paths
        A file, glob, folder or URL.
    separator : str, optional
        The one ASCII character that stands between fields.
    header : bool, optional
        Whether the first row holds names. With False, the columns are `column_1`, `column_2` and so
        on.
    skip_rows : int, optional
        The number of lines above the header. The next filled line is then the header.
    sheet : str, optional
        The name of a workbook's sheet. By default the first visible one is read.
    encoding : str, optional
        The file's encoding, such as "cp1252". UTF-8, UTF-16 and UTF-32 need no naming.
    decimal_comma : bool, optional
        Whether `1,234` is a little over one, and `1.234` over a thousand.
    day_first : bool, optional
        Whether `03/04/2024` is the third of April.
    null_values : str or list of str, optional
        The words that mean missing. With this given, the usual ones such as `NA` stay as levels in
        a column of text, though among numbers they are still missing.
    categories : str or list of str, default ()
        The columns to keep as text.
    storage_options : dict, optional
        Credentials and settings for a URL, as in `fit`.

    Returns
    -------
    polars.DataFrame
        The table. A tree that is fitted on this very frame keeps the file's units, decimal mark and
        order of days. One that is fitted on a frame derived from it does not.

    Examples
    --------
    >>> import tempfile
    >>> from pathlib import Path
    >>> import frametree as ft
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = Path(folder, "rents.csv")
    ...     _ = path.write_text("listed;rent\\n03/04/2024;$1.150,50\\n05/04/2024;$980,00\\n")
    ...     rents = ft.read_text(path, day_first=True)
    >>> rents.row(0)
    (datetime.date(2024, 4, 3), 1150.5)
    """
    options = TextOptions(
        separator=separator,
        header=header,
        skip_rows=skip_rows,
        sheet=sheet,
        encoding=encoding,
        decimal_comma=decimal_comma,
        day_first=day_first,
        null_values=None if null_values is None else _words(null_values),
        categories=_words(categories),
        caller="read_text",
    )
    paths = located(path, storage_options)
    if not isinstance(paths, Paths):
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
            name for name, parser in parsers.items() if parser.spelling.kind in ("time", "duration")
        ]
        texts = replace(source, parsers={}).collect(clocks).to_dict() if clocks else {}
    origins = {}
    for name, parser in parsers.items():
        is_specified = getattr(options, parser.spelling.option) is not None
        is_guessed = source.surveys[name].is_disputed and not is_specified
        origins[name] = Origin(parser.spelling, is_guessed, texts.get(name))
    codes = source.parsers.keys() - parsers.keys()
    columns = {}
    for values in table:
        if values.name in codes:
            columns[values.name] = present_values(values.alias(""))
        elif values.dtype == pl.String:
            columns[values.name] = _tidied(values, has_usual_words=null_values is None)
        else:
            columns[values.name] = values
    return with_origins(pl.DataFrame(columns), origins, source)


def _words(words: str | Iterable[str]) -> tuple[str, ...]:
    """Return one word, or several, as a tuple."""
    if isinstance(words, str):
        return (words,)
    return tuple(str(word) for word in words or ())


def _tidied(text: pl.Series, has_usual_words: bool) -> pl.Series:
    """Strip a column's levels, and put null for the usual words that mean missing.

    A fit on the result then reads the column as it would have read the file. If the caller named
    the missing words instead, a column with the usual ones becomes categorical, to keep them.
    """
    distinct = text.drop_nulls().unique()
    if (distinct.str.strip_chars(BLANKS) != distinct).any() or "" in distinct:
        return _tidied(text.str.strip_chars(BLANKS).replace("", None), has_usual_words)
    keys = matching_for(distinct, text.has_nulls(), is_declared=False).keys(distinct)
    words = distinct.filter(keys.is_null())
    as_classes = matching_for_classes(distinct.head(100).to_list(), keeps_words=False)
    if words.is_empty() or as_classes.keys(words).count():  # the column may be the target
        return text
    return text.replace(words, None) if has_usual_words else text.cast(pl.Categorical)
