"""The sums of held-out losses, against a plain loop over each row's path."""

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import mean_poisson_deviance

from frametree.encode.roles import assign_roles
from frametree.encode.tags import RANDOM, Fold
from frametree.folds.tuned import make_folds
from frametree.model.leaves import leaves_for
from frametree.options import Options
from frametree.runtime.progress import Progress
from frametree.search.trainers import open_trainer
from frametree.sources.in_memory import from_polars


def row_loss(leaves, node, target):
    if not hasattr(leaves, "probabilities"):
        error = target - leaves.value[node]
        if leaves.target_type.options["criterion"] == "poisson":
            return mean_poisson_deviance([target], [leaves.value[node]])
        return (
            abs(error) if leaves.target_type.options["criterion"] == "absolute_error" else error**2
        )
    shares = leaves.probabilities[node]
    brier = np.square(shares - (np.arange(len(shares)) == target)).sum()
    if leaves.target_type.costs is None:
        return brier
    return leaves.target_type.costs[int(target), leaves.label[node]] + 0.1 * brier


@pytest.mark.parametrize(
    ("change", "options"),
    [
        (pl.col("y"), {}),
        (pl.col("y") + 1e9, {}),
        (pl.col("y") + 1e6 * (pl.col("x") > 0), {}),  # leaves far from the root and each other
        (pl.col("y") * 1e90, {}),
        (pl.col("y"), {"criterion": "absolute_error"}),
        (pl.col("y").exp().floor(), {"criterion": "poisson", "max_depth": 4}),
        ((pl.col("y") + 9) * 1e7, {"criterion": "poisson", "max_depth": 4}),
        (pl.col("y") > 1, {"class_weight": "balanced"}),
        (pl.col("y") > 0, {"costs": {(True, False): 4}}),
        (pl.col("y").round().cast(pl.String), {}),
    ],
)
def test_sums_equal_those_along_each_rows_path(change, options):
    rng = np.random.default_rng(0)
    x, z, noise = rng.normal(size=(3, 200))
    table = pl.DataFrame({"x": x, "z": z, "w": rng.uniform(0.1, 3, 200), "y": x + z + noise})
    options = Options("y", weight="w", threads=1, **options)
    source, roles = assign_roles(from_polars(table.with_columns(y=change)), options)
    with open_trainer(source, roles, options, Progress()) as trainer:
        make_folds(trainer, options)
        grown, encoding = trainer.grow(2, Fold(RANDOM, 0), 0.8), trainer.encoding
        held = trainer.total(lambda block: block, Fold(RANDOM, 0))
    shape, router = grown.shape, grown.router(encoding)
    leaf_type = leaves_for(encoding.task, "constant")
    estimates = leaf_type.estimate(grown, encoding, [0, 3, 100], options)
    scale = grown.nodes["error"][0] / grown.nodes["weight"][0]

    def total(measure):
        return measure(held.slice(0, 15)) + measure(held.slice(15, len(held)))

    by_estimate = leaf_type.loss_sums(estimates, shape, router, scale, total)
    for leaves, sums in zip(estimates, by_estimate, strict=True):
        expected = np.zeros((len(shape.right), 4))
        for leaf, target, w in zip(router.leaves(held.keys), held.target, held.weight, strict=True):
            at_root = row_loss(leaves, 0, target) / scale
            for node in shape.path_to(leaf):
                loss = row_loss(leaves, node, target) / scale
                expected[node] += w * loss, w * w * loss, (w * loss) ** 2, w * w * loss * at_root
        np.testing.assert_allclose(sums, expected, rtol=1e-6, atol=1e-14)
