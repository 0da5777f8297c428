"""Write combinations.md from the table that refuses options. A test keeps the two in step."""

from pathlib import Path

from frametree.options import combinations as table

PAGE = Path(__file__).with_name("combinations.md")
INTRODUCTION = """\
<!-- docs/write_combinations.py writes this page from frametree/options/combinations.py. -->

# What combines with what

Most options combine freely. Weights, categories, missing values, `first_split` and every way of
pruning work with every kind of tree. The exceptions are below, and a fit refuses each by name.
"""
STREAMING_NOTE = """\
Equations in the leaves [stream](large-data.md) only
[with samples](limits.md#where-the-search-is-not-exact). Unless `memory_limit` or `client` is given,
a fit with equations, `absolute_error`, surrogates or `monotone` reads its table whole, whatever its
size.
"""

ROWS = {
    "Numbers": {table.NUMBERS},
    '`criterion="absolute_error"`': {table.NUMBERS, table.ABSOLUTE_ERROR},
    '`criterion="poisson"`': {table.NUMBERS, table.POISSON},
    "`exposure`": {table.NUMBERS, table.EXPOSURE},
    "Two classes": {table.TWO_CLASSES},
    "More classes": {table.MANY_CLASSES},
    "`event`": {table.EVENT},
    "`treatment`": {table.TREATMENT},
    "Surrogates": {table.SURROGATES},
    "`monotone`": {table.MONOTONE},
}
COLUMNS = {
    '`leaf="linear"`': {table.LINEAR},
    '`leaf="scorecard"`': {table.SCORECARD},
    "`monotone`": {table.MONOTONE},
    "`class_weight`, `costs`": {"class_weight=", "costs="},
    "Streaming and Dask": {table.STREAMING, table.PAST_MEMORY},
}


def markdown_table(headings, rows):
    lines = [headings, ["---"] * len(headings), *rows]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def listed(traits):
    """Join traits, with those that are options set as code."""
    names = [trait if " " in trait else f"`{trait.removesuffix('=')}`" for trait in traits]
    return ", ".join(names)


def overview():
    def answer(row, column):
        if row == column:
            return ""
        return "yes" if table.are_compatible(row | column) else "no"

    rows = [
        [name, *(answer(row, column) for column in COLUMNS.values())] for name, row in ROWS.items()
    ]
    return markdown_table(["", *COLUMNS], rows)


def rules_of(rule_type, headings):
    rules = [rule for rule in table.RULES if isinstance(rule, rule_type)]
    return markdown_table(headings, [[listed(rule.these), listed(rule.those)] for rule in rules])


def page():
    sections = [
        INTRODUCTION,
        overview(),
        STREAMING_NOTE,
        "## Options that need another\n",
        rules_of(table.Requirement, ["This", "needs one of"]),
        "## Every conflict\n",
        rules_of(table.Conflict, ["Any of these", "is refused with any of these"]),
    ]
    return "\n".join(sections)


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
