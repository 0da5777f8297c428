"""A scorecard's sums by slot, against the dense matrix of terms that it never makes."""

import itertools

import numpy as np
import polars as pl
import pytest

import frametree as ft
from frametree.learn.scorecard import links
from frametree.learn.scorecard.gram import slot_gram, term_gram
from frametree.learn.scorecard.rows import CardRows
from frametree.learn.scorecard.stepwise import Noise, Stepwise
from frametree.learn.scorecard.term_table import indicators, joined, placed
from frametree.targets.losses import BinomialLoss, PoissonLoss, SquaredError

N_ROWS = 200
N_SLOTS = 5


@pytest.mark.parametrize("loss", [SquaredError(), PoissonLoss(), BinomialLoss()])
def test_a_row_has_the_same_loss_in_a_kernel(loss):
    link = links.link_of(loss)
    for response, score in itertools.product([0.0, 1.0], [-12.0, -0.3, 0.0, 2.0, 12.0]):
        mean = links.mean_at(link, score)
        as_arrays = np.array([response]), np.array([score])
        gradient, hessian = loss.gradient_hessian(*as_arrays)
        assert mean - response == pytest.approx(gradient[0])
        assert links.variance_at(link, mean) == pytest.approx(hessian[0])
        deviance = links.deviance_at(link, response, score, mean)
        assert deviance == pytest.approx(loss.deviance(*as_arrays)[0])


def random_terms(seed):
    """Return rows of three columns, four random curves of each, and those as a dense matrix."""
    rng = np.random.default_rng(seed)
    places = np.zeros((N_ROWS, 4), np.float32)
    places[:, 1:] = rng.uniform(-1, N_SLOTS, (N_ROWS, 3)).clip(0, N_SLOTS - 1)
    first_slot = np.append(0, 1 + N_SLOTS * np.arange(4))
    tables, dense = [indicators(np.ones((1, 1)))], [np.ones(N_ROWS)]
    for column in (1, 2, 3):
        curves = rng.normal(size=(4, N_SLOTS))
        tables.append(placed(indicators(curves), column, first_slot[column]))
        dense += [np.interp(places[:, column], range(N_SLOTS), curve) for curve in curves]
    dense = np.transpose(dense)
    response = dense[:, [1, 2, 7, 10]] @ [1, -1, 0.5, 0.2] + rng.normal(size=N_ROWS)
    weight = rng.uniform(0.5, 2, N_ROWS)
    rows = CardRows(places, first_slot, links.IDENTITY, response, weight, weight, weight)
    return rows, joined(tables), dense


@pytest.mark.parametrize("seed", range(10))
def test_stepwise_ends_where_no_term_would_join_or_leave(seed):
    rows, table, dense = random_terms(seed)
    table.terms["ridge"] = 0.1
    gram = slot_gram(rows, np.arange(N_ROWS), rows.weight, rows.response)
    products = dense.T * rows.weight @ dense
    np.testing.assert_allclose(term_gram(gram, table), products, atol=1e-9)

    def ridge_fit(terms):
        sums = (rows.weight * rows.response) @ dense[:, terms]
        fitted = np.linalg.solve(products[np.ix_(terms, terms)] + 0.1 * np.eye(len(terms)), sums)
        return fitted, rows.weight @ rows.response**2 - fitted @ sums

    search = Stepwise(gram, table, Noise(1 / N_ROWS, np.inf), len(table.terms))
    coefficients = search.select(4, most=12)
    chosen = np.flatnonzero(coefficients)
    fitted, error = ridge_fit(chosen)
    np.testing.assert_allclose(coefficients[chosen], fitted, atol=1e-8)
    assert search.noise == pytest.approx(error / N_ROWS)
    for term in range(1, len(coefficients)):
        change = abs(ridge_fit(np.setxor1d(chosen, term))[1] - error) / search.noise
        assert (change > 4) == (term in chosen)


@pytest.mark.parametrize("rows", [800, 40_000])
def test_the_figures_of_each_node_are_those_of_its_rows(rows):
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, rows))
    shop = rng.integers(0, 30, rows)
    has_gap = rng.random(rows) < 0.1
    y = np.where(has_gap, 3 * z, x * z) + (shop % 3) * x + rng.normal(size=rows)
    table = pl.DataFrame(
        {"x": np.where(has_gap, np.nan, x), "z": z, "shop": [f"s{n}" for n in shop], "y": y}
    )
    tree = ft.fit(table, "y", leaf="scorecard", min_samples_leaf=0.02)
    assert tree == ft.fit(table.reverse(), "y", leaf="scorecard", min_samples_leaf=0.02, threads=1)
    found = table.with_columns(node=tree.apply(table), error=(tree.predict(table) - y) ** 2)
    found = found.group_by("node").agg(pl.len(), pl.sum("error"), pl.mean("y")).sort("node")
    leaves = tree.nodes[found["node"]]
    assert leaves.height == tree.n_leaves > 3
    assert leaves["rows"].to_list() == found["len"].to_list()
    assert leaves["rows"].min() >= 0.02 * rows
    np.testing.assert_allclose(leaves["observed"], found["y"], atol=1e-9)
    np.testing.assert_allclose(leaves["error"], found["error"], rtol=0.02)


def test_a_step_is_found_about_as_sharply_as_by_the_plain_tree():
    rng = np.random.default_rng(0)
    x = rng.random((30_000, 3))
    table = pl.DataFrame(x).with_columns(
        y=3.0 * (x[:, 0] > 0.437) * (x[:, 1] > 0.261) + rng.normal(0, 0.3, 30_000)
    )
    tree, plain = (ft.fit(table[:20_000], "y", leaf=leaf) for leaf in ("scorecard", "constant"))
    assert tree.score(table[20_000:]) > plain.score(table[20_000:]) - 0.01
