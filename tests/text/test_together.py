"""Columns that are surveyed together end as they would one at a time."""

import numpy as np
import polars as pl
import pytest

from frametree.text.survey import Survey
from frametree.text.together import start_together

CELLS = [
    "0", "7", "-3", "12", "1.5", "0.250", "1.234", "-12.345", "10.0", "123456789012345678",
    None, "007", "1e3", "NA", "", " 4", "1234567890123456789012", "1,5", "-0",
]  # fmt: skip


@pytest.mark.parametrize("rows", [1, 4, 30, 900])
def test_together_equals_one_at_a_time(rows):
    rng = np.random.default_rng(rows)
    columns = []
    for _ in range(150):
        pool = [CELLS[index] for index in rng.integers(0, rng.choice([4, 11, len(CELLS)]), 3)]
        pool += rng.integers(0, 10**6, rng.choice([0, rows])).astype(str).tolist()
        columns.append(pl.Series([pool[i] for i in rng.integers(0, len(pool), rows)], dtype=str))
    together = [Survey("x") for _ in columns]
    start_together(together, columns)
    for survey, text in zip(together, columns, strict=True):
        alone = Survey("x")
        alone.add(text)
        assert vars(survey) == vars(alone), text
        assert list(survey.sample) == list(alone.sample)
