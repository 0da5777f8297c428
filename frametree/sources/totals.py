"""The rows below a header that are not data: totals, known by name, and notes at the foot."""

import itertools
import re
from collections.abc import Collection

import polars as pl

FIGURE = re.compile(r"[^A-Za-z]*\d([^A-Za-z]|[eETZ])*")
_SURE = r"^[\s*]*((grand|sub)[ -]?totals?\b|totals?(: *\w| for | \(| - ))"
_TOTAL = _SURE + r"|^[\s*]*totals?[\s*:]*$"
_OF_GROUP = r"^\s*([^\s]+ ){1,3}(sub-?)?totals?[\s*:]*$"
TOTAL = re.compile(f"(?i){_TOTAL}")
_STATISTIC = re.compile(
    r"(?i)\W*(?:(sum(me)?|all|average|avg|mean|median|min(imum)?|max(imum)?|count|std|st\.? ?dev)"
    r"|totals? .*|)\W*"
)
_NOTE = re.compile(
    r"(?i)#( |$)|©|\*+ ?[a-z]|\(\d+ rows?\b|\d+ rows? (selected|in set)"
    r"|(data )?(source|(foot)?note)s?(:|$)|(last updated|generated|exported|completion time)\b.*\d"
)


def is_mentioned(text: str) -> bool:
    """One search of a file's raw text is far quicker than one of each cell."""
    return bool(pl.Series([text]).str.contains('(?i)t"?o"?t"?a"?l').item())


def named_total(cells: pl.DataFrame, places: list[str], known: Collection[str]) -> pl.DataFrame:
    """The `row` and `label` of each row with a total's name, and whether it has other `words`."""
    texts = [pl.col(place).str.strip_chars() for place in places]
    first = pl.coalesce(pl.when(text.str.contains(r"\pL")).then(text) for text in texts)
    label = pl.coalesce(
        pl.when(first.str.contains(f"(?i){_OF_GROUP}")).then(first),
        *(pl.when(text.str.contains(TOTAL.pattern)).then(text) for text in texts),
    )
    named = cells.filter(pl.any_horizontal(pl.col(places).str.contains("(?i)total")))
    if named.is_empty():
        return pl.DataFrame()
    named = named.with_columns(
        label=label, words=pl.sum_horizontal(t.str.contains(r"\pL") for t in texts) > 1
    )
    return named.filter(~pl.col("label").str.to_lowercase().is_in(list(known)))


def judge(named: pl.DataFrame, full: list[str], ends: list[int]) -> tuple[list[str], list[str]]:
    """The labels that are totals, and those that are as likely to be a level.

    `full` are the columns that other rows fill, and `ends` the table's first and last rows.
    """
    row, is_once = pl.col("row"), pl.len() == 1
    is_apart = (row.diff() != 1).all()  # a level comes twice running, sooner or later
    has_gap = pl.any_horizontal(False, *(pl.col(p).str.strip_chars() == "" for p in full)).all()
    is_at_end = row.is_in(ends).any()
    is_firm = pl.col("words").any() & ~pl.col("label").str.contains(f"(?i){_OF_GROUP}").any()
    labels = named.group_by("label", maintain_order=True).agg(
        sure=is_apart & has_gap | is_once & (~is_firm | is_at_end), likely=is_apart & is_at_end
    )
    is_total = pl.col("sure") | pl.col("label").str.contains(f"(?i){_SURE}")
    doubtful = labels.filter(~is_total, "likely")
    return labels.filter(is_total)["label"].to_list(), doubtful["label"].to_list()


def foot(rows: list[list[str]], width: int, known: Collection[str]) -> list[int]:
    """Which of a table's last rows are notes or statistics, with nothing but totals among them."""
    filled = {place: row for place, row in enumerate(rows) if "".join(row).strip()}
    labels = {place: row[0].strip() for place, row in filled.items()}
    sums = {p for p, label in labels.items() if re.search(f"(?i){_TOTAL}|{_OF_GROUP}", label)}
    # Prose has a space after its commas, which tells it from cells unless they have one too.
    upper = [row for row in filled.values() if len(row) == width][: (len(filled) + 1) // 2]
    is_spaced = any(cell[:1] == " " for row in upper for cell in row[1:])

    def has_cells(row: list[str]) -> bool:
        """Or else it is one cell, or prose that its commas or spaces have split."""
        is_cut = len(row) != width and _NOTE.match(" ".join(row))
        return not is_cut and any(c.strip() and (is_spaced or c[0] != " ") for c in row[1:])

    body = [labels[p] for p, row in filled.items() if has_cells(row)] or [""]
    found: list[int] = []
    while len(filled) > 1:
        place, (_, *rest) = filled.popitem()
        label, above = labels.pop(place), labels.values()
        is_new = label.lower() not in known and label not in above
        is_words = is_new and bool(label) and not FIGURE.fullmatch(label)
        if place in sums:
            continue
        match = _STATISTIC.fullmatch(label) if is_new else None
        if match and not re.search("[a-z]{3}", "".join(rest)):
            # With no sure name, a sum shows by a figure that is longer than any above it.
            _, *columns = itertools.zip_longest(*filled.values(), fillvalue="")
            longer = (len(a) > max(map(len, b)) for a, b in zip(rest, columns, strict=False))
            is_beside = any(abs(place - other) < 8 for other in sums)
            if not ((match[1] and is_beside) or (len(above) >= 10 and (match[1] or any(longer)))):
                break
        elif has_cells(rows[place]):
            break
        elif not _NOTE.match(" ".join(rows[place]).strip()):
            is_sentence = label.count(" ") > 1 and len(label) > 2 * max(map(len, body))
            is_set_off = place - 1 not in filled or place - 1 in sums
            if not (is_words and (is_sentence or is_set_off)):
                continue  # a note only if one above it is
        found = [other for other in range(place, len(rows)) if other not in sums]
    return [place for place in found if "".join(rows[place]).strip()]
