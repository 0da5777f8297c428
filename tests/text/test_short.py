import numpy as np
import polars as pl
import pytest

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
