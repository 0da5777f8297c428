import numpy as np
import polars as pl
import pytest
from tables import textbook

from frametree.text.short import Remembered


@pytest.mark.parametrize("distinct", [10, 30_000])
def test_remembered_answers_are_the_function_s_own(distinct):
    words = [
        None,
        "",
        "\0",
        "é",
        "twelve bytes",
        "twelve byteS",
        "thirteen bytes",
        "thirteen byteZ",
    ]
    words += map(str, range(distinct))
    places, asked = {word: place - 1 for place, word in enumerate(words)}, []

    def convert(texts):
        asked.append(set(texts))
        return np.array([places[text] for text in texts])

    remembered, rng = Remembered(convert), np.random.default_rng(0)
    for _ in range(3):
        drawn = rng.integers(len(words), size=25_000)
        texts = pl.Series(words)[drawn]
        for some in (texts[7:], pl.concat([texts[7:99], texts[99:]], rechunk=False)):
            assert (remembered(some) == drawn[7:] - 1).all()
    assert (asked[-1] == {"thirteen bytes", "thirteen byteZ"}) == (distinct == 10)


@pytest.mark.parametrize("levels", [3, 62, 63, 64, 200])
def test_many_rows_of_levels_go_where_the_expression_sends_them(levels):
    rng = np.random.default_rng(levels)
    names = pl.Series([f"level {i}x" for i in range(levels)] + ["new", " LEVEL 1X", None])
    table = pl.DataFrame({"c": names[:levels], "y": rng.normal(size=levels)})
    tree, new = (
        textbook(table, max_depth=4),
        pl.DataFrame({"c": names[rng.integers(levels + 3, size=70_000)]}),
    )
    assert tree.apply(new).equals(new.select(tree.expr("leaf")).to_series())
