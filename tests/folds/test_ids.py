"""An id names a row or a person. Any other column whose values recur is a feature."""

import numpy as np
import polars as pl
import pytest
from traps import skill

import frametree as ft
from frametree.search import strategy


def by_unit(names, each, seed=0):
    """Each unit has a level of its own, and `x` has an effect."""
    rng = np.random.default_rng(seed)
    unit = rng.permutation(np.repeat(np.arange(len(names)), each))
    x = rng.normal(size=len(unit))
    y = 3 * np.random.default_rng(9).normal(size=len(names))[unit] + (x > 0)
    noise = rng.normal(0, 0.3, len(unit))
    return pl.DataFrame({"unit": pl.Series(names)[unit], "x": x, "y": y + noise})


def saved_text(tree):
    table = tree.to_arrow()
    return f"{table.to_pydict()}{table.schema.metadata}{tree.to_sql('duckdb')}"


@pytest.mark.parametrize("name", ["customer_id", "subject#", "patient", "ID", "userName"])
@pytest.mark.parametrize("names", [range(200), [f"n{n}" for n in range(200)]], ids=["int", "text"])
def test_people_with_many_rows_each(name, names):
    tree = ft.fit(by_unit(list(names), 40).rename({"unit": name}), "y")
    assert (tree.features, tree.options["ids"]) == (["x"], [name])
    assert tree.validation.select("kind", "column", "tuned").rows() == [("new", name, True)]


@pytest.mark.parametrize("name", ["model", "product_id", "country", "artist"])
def test_things_whose_values_recur_are_features(name):
    names = [f"m{n}" for n in range(150)]
    train, new = (by_unit(names, 20, seed).rename({"unit": name}) for seed in (0, 1))
    tree = ft.fit(train, "y")
    assert skill(tree.predict(new).to_numpy(), new, train) > 0.9
    assert tree.check().select("kind", "column").rows() == [("new_rows", name)]


def test_a_frequent_level_among_many_rare_ones_is_a_feature():
    rng = np.random.default_rng(0)
    artist = np.append(np.zeros(494, int), np.arange(1, 2000))
    y = 5 * (artist == 0) + rng.normal(size=len(artist))
    table = pl.DataFrame({"artist": [f"a{n}" for n in artist], "x": rng.random(len(y)), "y": y})
    assert ft.fit(table, "y").score(table) > 0.75


@pytest.mark.parametrize("each", [1, 3, 20])
@pytest.mark.parametrize("name", ["employee_num", "household", "customer_id"])
def test_a_number_that_predicts_new_values_is_a_feature(name, each):
    table = by_unit(list(range(1, 300)), each)
    table = table.with_columns(y=pl.col("unit").log() + pl.col("x") / 5).rename({"unit": name})
    assert name in ft.fit(table.with_columns(x=0), "y").inputs


def test_a_listed_feature_is_never_an_id():
    table = by_unit(list(range(100)), 10).rename({"unit": "customer_id"})
    assert "customer_id" in ft.fit(table, "y", features=["customer_id", "x"]).inputs
    assert ft.fit(table, "y", features=pl.selectors.numeric()).features == ["x"]


@pytest.mark.parametrize("name", ["row_id", "seq"])
@pytest.mark.parametrize("is_shuffled", [False, True])
def test_a_row_number_does_not_hide_copies(name, is_shuffled):
    noise = pl.DataFrame(np.random.default_rng(0).normal(size=(600, 4)), [*"abcy"])
    table = noise[np.repeat(np.arange(600), 4)].sample(fraction=1, shuffle=is_shuffled, seed=0)
    tree = ft.fit(table.with_row_index(name), "y")
    assert tree.validation["skill"][0] < 0.05


def test_addresses_and_names_are_never_saved():
    each = np.where(np.arange(3000) < 60, 60, 1)
    addresses = by_unit([f"p{n}@example.org" for n in range(3000)], each).rename({"unit": "to"})
    assert "@example" not in saved_text(ft.fit(addresses, "y"))
    patients = by_unit([f"Surname{n}" for n in range(90)], 9).rename({"unit": "Patient"})
    assert "Surname" not in saved_text(ft.fit(patients, "y"))


@pytest.mark.parametrize("name", ["#", "Id", "No", "index"])
def test_a_row_counter_is_an_id_even_in_a_table_sorted_by_its_target(name):
    table = by_unit([0], 150).drop("unit").sort("y").with_row_index(name, 1)
    assert ft.fit(table, "y").features == ["x"]


@pytest.mark.parametrize(
    ("name", "is_id"), [("rownames", True), ("Row No", True), ("index", False)]
)
def test_row_numbers_of_a_small_sample_are_known_by_a_header_that_means_nothing_else(name, is_id):
    table = by_unit([0], 3000).drop("unit").sort("y").with_row_index(name, 1).sample(200, seed=0)
    assert (name not in ft.fit(table, "y").features) == is_id


def test_a_counter_with_no_name_is_an_id_only_if_it_tells_nothing():
    table = by_unit([0], 500).drop("unit").with_row_index("k")
    assert ft.fit(table, "y").features == ["x"]
    assert "k" in ft.fit(table.with_columns(pl.col("y") + pl.col("k") / 200), "y").inputs


@pytest.mark.parametrize("name", ["apartment", "account_no"])
def test_a_column_that_is_mostly_blank_does_not_group_the_folds(name):
    table = by_unit([f"Apt {n}" for n in range(140)] + [None], [2] * 140 + [3720])
    tuned = ft.fit(table.rename({"unit": name}), "y").validation.filter("tuned")
    assert tuned["kind"].to_list() == ["random"]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("household", np.minimum(np.random.default_rng(0).geometric(0.35, 900), 14)),
        ("subject", ["maths", "art", "music", "history", "physics", "latin"]),
        ("student", [0, 1]),
    ],
)
def test_headers_of_people_on_columns_that_are_not(name, values):
    table = by_unit(list(values), 1 + 900 // len(values)).rename({"unit": name})
    assert name in ft.fit(table, "y").features


def test_ids_leave_a_coded_table_as_they_leave_any(monkeypatch):
    table = by_unit(list(range(300)), 20).rename({"unit": "customer_id"})
    table = table.with_columns(a=pl.col("x").round(1), z=pl.col("x").reverse())
    expected = ft.fit(table, "y")
    monkeypatch.setattr(strategy, "ALWAYS_CODED_FROM", 0)
    monkeypatch.setattr(strategy, "FORCED", 50)
    assert ft.fit(table, "y") == expected


@pytest.mark.parametrize("seed", range(10))
def test_whole_survey_weights_are_not_counts(seed):
    rng = np.random.default_rng(seed)
    answers = {name: rng.choice([*"abcd"], 250) for name in ("region", "tenure", "age")}
    spent = 10.0 * rng.integers(0, 200, 250)
    table = pl.DataFrame(answers | {"y": spent, "w": rng.integers(800, 5000, 250)})
    assert ft.fit(table, "y", weight="w").nodes["rows"][0] == 250


@pytest.mark.parametrize(
    "name", ["product_family_name", "account_name", "return_policy_id", "type_of_customer_id"]
)
def test_a_few_kinds_are_not_people(name):
    assert name in ft.fit(by_unit([*"abcdef"], 100).rename({"unit": name}), "y").inputs


@pytest.mark.parametrize("name", ["customer_id_x", "Customer ID (CRM)", "MRN", "KundenID"])
def test_other_headers_of_people(name):
    assert ft.fit(by_unit(list(range(100)), 8).rename({"unit": name}), "y").features == ["x"]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("options", [{"event": "seen"}, {"exposure": "watched"}])
def test_uneven_exposures_do_not_make_an_id_predict(options, seed):
    rng = np.random.default_rng(seed)
    table = pl.DataFrame(
        {
            "patient_id": rng.integers(300, size=1500),
            "order_id": np.arange(1500),
            "x": rng.random(1500),
            "seen": rng.random(1500) < 0.7,
            "watched": rng.exponential(size=1500),
            "y": rng.poisson(5, 1500),
        }
    )
    assert ft.fit(table, "y", max_depth=1, **options).options["ids"] == ["order_id", "patient_id"]


def with_references(references):
    rng = np.random.default_rng(0)
    x = rng.normal(size=len(references))
    return pl.DataFrame({"ref": references, "x": x, "y": x + rng.normal(size=len(x))})


@pytest.mark.parametrize("memory_limit", [None, "400KB"])
@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
def test_references_that_differ_only_by_case_still_name_their_rows(dtype, memory_limit):
    references = [f"001D{n}{letter}" for n in range(1500) for letter in "xX"]
    table = with_references(pl.Series(references, dtype=dtype))
    tree = ft.fit(table, "y", memory_limit=memory_limit)
    assert tree.options["ids"] == ["ref"]
    np.testing.assert_allclose(tree.predict(table), ft.fit(table.drop("ref"), "y").predict(table))


def test_a_reference_that_recurs_groups_the_folds():
    table = with_references([f"BK-{n // 2}z" for n in range(400)]).rename({"ref": "order_id"})
    assert ft.fit(table, "y").validation["column"].to_list() == ["order_id"]


def test_a_label_for_each_period_gives_the_periods():
    table = with_references([f"{1950 + n // 4}-Q{n % 4 + 1}" for n in range(200)])
    assert ft.fit(table, "y").validation.select("kind", "column").rows() == [("later", "ref")]
