"""The grower on its own: with a mask of features, and asked for the surrogates of a given split."""

import numpy as np
import polars as pl
import pytest
from tables import friedman, messy, textbook

from frametree.encode.roles import assign_roles
from frametree.learn.trainer import gather_rows
from frametree.options import Options
from frametree.runtime.progress import Progress
from frametree.runtime.workers import Workers
from frametree.search import strategy
from frametree.search.grower import Grower
from frametree.search.in_memory import problem_of
from frametree.search.limits import limits_of
from frametree.search.trainers import open_trainer
from frametree.sources.in_memory import from_polars


@pytest.mark.parametrize(
    ("histogram_rows", "settings"),
    [(0, {}), (20, {}), (0, {"missing": "surrogate"}), (0, {"criterion": "absolute_error"})],
)
def test_a_barred_feature_is_as_if_it_were_excluded(histogram_rows, settings, monkeypatch):
    monkeypatch.setattr(strategy, "FORCED", histogram_rows)
    frame = friedman(600, 5)
    options = Options("y", prune=None, max_depth=5, **settings)
    source, roles = assign_roles(from_polars(frame), options)
    with open_trainer(source, roles, options, Progress()) as trainer:
        problem = problem_of(gather_rows(trainer, len(frame)), trainer.encoding, options)
    names = np.array(problem.layout.names)
    masked = problem._replace(is_allowed=names != "x3")
    grown = Grower(masked, limits_of(options), Workers(1)).grow(min_leaf=1)

    assert "x3" in textbook(frame, max_depth=5, **settings).inputs
    expected = textbook(frame, max_depth=5, exclude="x3", **settings)
    assert sorted(names[list(grown.used_features)]) == sorted(expected.inputs)
    assert grown.node_rows.tolist() == expected.nodes["rows"].to_list()


@pytest.mark.parametrize("seed", range(6))
def test_a_split_by_hand_has_the_surrogates_that_the_search_gives_it(seed):
    frame = messy(seed, 200, weighted=True).with_columns(
        nan=pl.col("nan") + 2 * pl.col("smooth"),
        level=pl.when(pl.col("smooth") > 0.5).then(pl.lit("f")).otherwise("level"),
        grade=pl.when(pl.col("smooth") < -0.5).then(pl.col("grade").min()).otherwise("grade"),
        y=pl.col("y") + 9 * pl.col("smooth").sign(),
    )
    tree = textbook(frame, weight="w", missing="surrogate", first_split="nan", max_depth=1)
    by_hand = tree.split(frame, 0, "nan", at=tree.nodes["threshold"][0])
    searched, repeated = (t.nodes["surrogates"].to_list()[0] or [] for t in (tree, by_hand))
    assert {"smooth", "level", "grade"} <= {test["feature"] for test in searched}
    assert repeated == [test | {"agreement": pytest.approx(test["agreement"])} for test in searched]
