"""Every output is the same by every route, and a SELECT is readable and of a size that runs."""

import functools

import duckdb
import numpy as np
import polars as pl
import pytest
from engines import DIALECTS, run_query, run_select, run_sql, storable
from tables import messy, textbook

import frametree as ft
from frametree.cli import main

ROUTES = ["frame", "lazy", "pandas", "expr", "rows", "command", *DIALECTS]


def table_for(kind, seed, rows):
    rng = np.random.default_rng(seed)
    x, z, w = rng.normal(size=(3, rows)).round(2)
    town = rng.choice(["north", "it's", "east", None], rows)
    signal = np.where(z > 0.3, 2 * x, -x) + (town == "north") + 0.5 * w.clip(0)
    years = rng.uniform(0.5, 3, rows).round(1)
    time = rng.exponential(10 * np.exp(-signal / 2)).round(2) + 0.01
    watched = np.where(
        (z > 1) & (x > 0), 30, 18
    )  # so that at 20, only some leaves' curves are known
    targets = {
        "number": {"y": np.abs(signal + rng.normal(size=rows))},
        "class": {"y": np.where(signal + rng.logistic(size=rows) > 1, "yes", "no")},
        "count": {"y": rng.poisson(np.exp(signal / 3)) * 1.0},
        "rate": {"y": rng.poisson(years * np.exp(signal / 3)) * 1.0, "years": years},
        "time": {"y": np.minimum(time, watched), "left": time < watched},
    }
    late = np.where(rng.random(rows) < 0.1, np.nan, w)
    return pl.DataFrame({"x": x, "z": z, "late": late, "town": list(town), **targets[kind]})


FIT_OPTIONS = {
    "count": {"criterion": "poisson"},
    "rate": {"exposure": "years"},
    "time": {"event": "left"},
}
# name: (kind of target, leaf, outputs)
TREES = {
    "tree of numbers": ("number", "constant", ["interval"]),
    "tree of classes": ("class", "constant", ["proba"]),
    "tree of rates": ("rate", "constant", ["interval"]),
    "tree of times": ("time", "constant", ["survival"]),
    "model tree": ("number", "linear", ["interval", "reasons"]),
    "card of numbers": ("number", "scorecard", ["interval", "reasons"]),
    "card of classes": ("class", "scorecard", ["proba", "reasons"]),
    "card of counts": ("count", "scorecard", ["interval"]),
    "card of rates": ("rate", "scorecard", ["interval", "reasons"]),
    "card of times": ("time", "scorecard", ["survival", "reasons"]),
}


@functools.cache
def fitted(name):
    kind, leaf, outputs = TREES[name]
    tree = ft.fit(
        table_for(kind, 0, 3000), "y", leaf=leaf, max_depth=3, **FIT_OPTIONS.get(kind, {})
    )
    assert tree.n_leaves > 1
    new = table_for(kind, 1, 60).drop("y")
    if kind == "rate":
        new[0, "years"] = 0.0
    options = {"at": [5, 20]} if "survival" in outputs else {}
    return tree, new, ["prediction", "leaf", "segment", *outputs], options


def from_the_other_methods(tree, new, outputs):
    """The outputs, from the methods that each give one."""
    leaf = tree.apply(new)
    words = dict(tree.segments().select("node", "segment").iter_rows())
    columns = {"prediction": tree.predict(new), "leaf": leaf, "segment": leaf.replace_strict(words)}
    for output in outputs[3:]:
        if output == "proba":
            columns["proba"] = tree.predict_proba(new)["yes"]
        elif output == "interval":
            columns |= tree.interval(new, 0.8).to_dict()
        elif output == "survival":
            columns |= tree.survival(new, [5, 20]).drop("median").to_dict()
        else:
            rows = tree.contributions(new).drop("baseline", "clamp").to_dicts()
            raising = [sorted((c for c in r if r[c] > 1e-7), key=r.get, reverse=True) for r in rows]
            for place in range(3):
                columns[f"reason_{place + 1}"] = [[*r, *[None] * 3][place] for r in raising]
    return {f"p_{name}": list(values) for name, values in columns.items()}


def to_rounding(values):
    return [pytest.approx(v, rel=1e-9, abs=1e-9) if isinstance(v, float) else v for v in values]


def by_route(route, tree, new, outputs, names, tmp_path, **options):
    if route in DIALECTS:
        return run_select(tree, new, route, outputs, names, **options)
    if route == "expr":
        at = options.pop("at", None)
        label = {"proba": "yes"}
        expressions = [
            tree.expr(name, label=label.get(name), at=at if name == "survival" else None, **options)
            for name in outputs
        ]
        frame = new.select(expressions).unnest(pl.selectors.struct())
    elif route == "rows":
        rows = [tree.predict(row, output=outputs, **options) for row in new.to_dicts()]
        frame = pl.DataFrame(rows, infer_schema_length=None)
    elif route == "command":
        model, data, scored = (str(tmp_path / name) for name in ("m.parquet", "in.csv", "out.csv"))
        tree.save(model)
        new.write_csv(data)
        flags = ["--add", ",".join(outputs), "--prefix", "p_", "--level", "0.8"]
        flags += ["--at", "5", "20"] * ("at" in options)
        assert main(["predict", model, data, "-o", scored, *flags]) == 0
        frame = pl.read_csv(scored).drop(new.columns)
    elif route == "lazy":
        frame = tree.predict(new.lazy(), output=outputs, **options).collect().drop(new.columns)
    elif route == "pandas":
        frame = pl.from_pandas(tree.predict(new.to_pandas(), output=outputs, **options))
    else:
        frame = tree.predict(new, output=outputs, **options)
    return frame.to_dict(as_series=False)


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("name", TREES)
def test_every_output_by_every_route(name, route, tmp_path):
    tree, new, outputs, options = fitted(name)
    expected = from_the_other_methods(tree, new, outputs)
    found = by_route(
        route, tree, new, outputs, list(expected), tmp_path, level=0.8, prefix="p_", **options
    )
    assert list(found) == list(expected)
    for column, values in expected.items():
        assert found[column] == to_rounding(values), column


def test_the_cases_have_nulls_where_they_should():
    for name, column in [
        ("tree of times", "p_survival_20"),
        ("card of times", "p_survival_20"),
        ("card of classes", "p_reason_3"),
    ]:
        tree, new, outputs, _ = fitted(name)
        assert 0 < from_the_other_methods(tree, new, outputs)[column].count(None) < 60


@pytest.mark.parametrize("route", ["frame", "expr", "rows", *DIALECTS])
def test_reasons_for_the_other_class_and_more_reasons_than_columns(route, tmp_path):
    tree, new, _, _ = fitted("card of classes")
    names = [f"reason_{place}" for place in range(1, 7)]
    if route == "expr":
        found = new.select(tree.expr("reasons", label="no", top=6)).unnest("reasons").to_dict()
    else:
        found = by_route(route, tree, new, ["reasons"], names, tmp_path, label="no", top=6)
    rows = tree.contributions(new).drop("baseline", "clamp").to_dicts()
    lowering = [sorted((c for c in row if row[c] < -1e-7), key=row.get) for row in rows]
    for place, name in enumerate(names):
        assert list(found[name]) == [[*columns, *[None] * 6][place] for columns in lowering]


def test_a_dict_gets_its_interval_survival_and_contributions():
    for name, method, arguments in [
        ("card of rates", "interval", [0.8]),
        ("card of times", "survival", [5]),
        ("model tree", "contributions", []),
    ]:
        tree, new, _, _ = fitted(name)
        expected = getattr(tree, method)(new, *arguments).row(1, named=True)
        assert getattr(tree, method)(new.row(1, named=True), *arguments) == pytest.approx(expected)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_one_expression_gives_a_segment_or_a_share_surviving(dialect):
    tree, new, _, _ = fitted("card of times")
    assert (
        run_sql(tree, new, dialect, "segment") == new.select(tree.expr("segment"))[:, 0].to_list()
    )
    expected = tree.survival(new, 20)["survival_20"].to_list()
    assert run_query(new, dialect, tree.to_sql(dialect, "survival", at=20)) == pytest.approx(
        expected
    )
    assert new.select(tree.expr("survival", at=20))["survival"].to_list() == pytest.approx(expected)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_many_classes_have_a_probability_each(dialect):
    tree = textbook(messy(0, 200, 3), max_depth=3)
    new = storable(messy(1, 40, 3), dialect)
    expected = tree.predict_proba(new).rename(lambda name: f"proba_{name}").to_dict(as_series=False)
    assert run_select(tree, new, dialect, "proba", list(expected)) == expected


@pytest.mark.parametrize("dialect", DIALECTS)
def test_names_and_levels_that_look_like_helpers(dialect):
    rng = np.random.default_rng(0)
    names = ["a b", "a_b", "__a_b", "leaf!", "年齢", "身長"]
    frame = pl.DataFrame(rng.integers(0, 9, (900, 6)), names).cast(pl.Float64)
    frame = frame.with_columns(inputs=rng.choice(["__score", "__a_b_1", "x"], 900))
    frame = frame.with_columns(
        y=pl.sum_horizontal(pl.col(n) * (i + 1) for i, n in enumerate(names))
        + 9 * (pl.col("inputs") == "__score")
    )
    tree = ft.fit(frame, "y", leaf="scorecard")
    assert len(tree.inputs) == 7
    expected = tree.predict(frame[:30], output=["prediction", "leaf"]).to_dict(as_series=False)
    found = run_select(tree, frame[:30], dialect, ["prediction", "leaf"], list(expected))
    assert found["prediction"] == pytest.approx(expected["prediction"])


@pytest.mark.parametrize("table", ['my "table"; --', "a.b", "inputs", ("Sales data", "terms")])
def test_the_name_of_a_table_stays_a_name(table):
    tree, new, _, _ = fitted("card of classes")
    parts = [table] if isinstance(table, str) else table
    quoted = ".".join('"' + part.replace('"', '""') + '"' for part in parts)
    with duckdb.connect() as connection:
        connection.execute('CREATE SCHEMA "Sales data"')
        connection.execute(f"CREATE TABLE {quoted} AS FROM new")
        scored = connection.sql(tree.to_sql("duckdb", "proba", table=table)).pl()
    assert scored.columns == [*new.columns, "proba"]


def test_the_shared_equation_stands_once_with_a_term_to_a_line():
    tree, _, _, _ = fitted("card of classes")
    lines = tree.to_sql("postgres", ["prediction", "proba"], table="loans").splitlines()
    for term in tree.nodes["coefficients"][0]:
        if term["value"]:
            (line,) = [line for line in lines if repr(abs(term["value"])) in line]
            assert line.count("*") == 1


@functools.cache
def large_card():
    rng = np.random.default_rng(0)
    x = rng.random((100_000, 25))
    y = 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2 + 10 * x[:, 3]
    y += 12 * ((x[:, 5:19:2] - 0.5) * (x[:, 6:20:2] - 0.5)).sum(axis=1) + rng.normal(size=len(x))
    frame = pl.DataFrame(x, [f"feature_{i}" for i in range(25)])
    return ft.fit(frame.with_columns(y=y), "y", leaf="scorecard"), frame[:20]


# The stand-in for Snowflake takes a minute only to parse it.
@pytest.mark.parametrize("dialect", [name for name in DIALECTS if name != "snowflake"])
def test_a_large_default_card_runs_on_each_engine_as_it_comes(dialect):
    tree, new = large_card()
    assert tree.n_leaves > 250
    expected = tree.predict(new).to_list()
    assert run_sql(tree, new, dialect) == to_rounding(expected)
    assert run_select(tree, new, dialect, "prediction") == {"prediction": to_rounding(expected)}
    smaller = tree.prune(leaves=200)  # since reasons more than double the size
    by_name = smaller.predict(new, output=["prediction", "reasons"]).to_dict()
    found = run_select(smaller, new, dialect, ["prediction", "reasons"], list(by_name))
    assert found == {name: to_rounding(values) for name, values in by_name.items()}


@pytest.mark.parametrize(
    ("name", "call", "message"),
    [
        ("tree of numbers", lambda t: t.to_sql(output="interval"), "'low', 'high'.*Give table="),
        ("model tree", lambda t: t.to_sql(output="reasons", top=1), "Give table="),
        ("model tree", lambda t: t.to_sql(prefix="a"), "Give table= too"),
        ("model tree", lambda t: t.to_sql(table=""), "table must be a name"),
        ("model tree", lambda t: t.to_sql(output=[], table="t"), "at least one"),
        ("model tree", lambda t: t.expr("reason"), "output must be one of"),
        ("model tree", lambda t: t.expr("reasons", top=0), "top must be"),
        ("model tree", lambda t: t.expr(at=3), "at= gives the times"),
        ("model tree", lambda t: t.expr("survival", at=3), "needs a survival tree"),
        ("tree of times", lambda t: t.expr("survival"), "at must be"),
        ("tree of numbers", lambda t: t.expr("reasons"), "reads equations"),
        ("tree of classes", lambda t: t.expr("interval"), "for numbers and counts"),
    ],
)
def test_refusals(name, call, message):
    with pytest.raises(ft.FrametreeError, match=message):
        call(fitted(name)[0])


def test_an_output_never_takes_the_name_of_a_column():
    tree = textbook(pl.DataFrame({"Segment": [1, 2], "y": [0.0, 1.0]}))
    with pytest.raises(ft.FrametreeError, match=r"two columns named 'segment'.*Give a prefix="):
        tree.to_sql(output="segment", table="t")
    with pytest.raises(ft.FrametreeError, match="already has a column 'p_leaf'"):
        tree.predict(pl.LazyFrame({"Segment": [1], "p_leaf": [0]}), output="leaf", prefix="p_")
