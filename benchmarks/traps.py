"""Made-up tables with a known truth, on which random folds flatter or mislead."""

import datetime

import numpy as np
import polars as pl

import frametree as ft


def panel(rng, ids):
    """500 people with three rows and one label each. `height` tells them apart, and `x` matters."""
    x, height = rng.normal(size=(2, 500))
    person = np.repeat(np.arange(500), 3)
    label = rng.random(500) < 1 / (1 + np.exp(-1.2 * x))
    names = rng.permutation(10**6)[:500]
    columns = {
        "x": x[person] + rng.normal(0, 0.1, 1500),
        "height": height[person],
        "y": label[person],
    }
    who = names[person] if ids == "customer_id" else [f"{n}@example.org" for n in names[person]]
    return pl.DataFrame({ids: who} | columns)


def monthly_panel(rng, first_year):
    """300 people over twelve months. Each person and each month has a level of its own."""
    person, month = np.divmod(np.arange(3600), 12)
    x, (level, height) = rng.normal(size=3600), rng.normal(size=(2, 300))
    y = 2 * (x > 0) + level[person] + rng.normal(0, 0.7, 12)[month] + rng.normal(0, 0.5, 3600)
    dates = [datetime.date(first_year, int(m) + 1, 1) for m in month]
    names = [f"p{first_year}-{n}" for n in person]
    return pl.DataFrame({"person": names, "month": dates, "x": x, "height": height[person], "y": y})


def units_with_marks(rng, name, units=80, each=20):
    """Each unit has a level of its own, and a `mark` that tells it apart. Only `x` carries over."""
    unit = np.repeat(np.arange(units), each)
    level, mark = rng.normal(size=(2, units))
    x, noise = rng.normal(size=(2, len(unit)))
    y = level[unit] + (x > 0) + noise / 2 - 0.5
    return pl.DataFrame({name: [f"u{n}" for n in unit], "mark": mark[unit], "x": x, "y": y})


def independent(rng, rows, has_classes):
    """Rows that share nothing, with a year, a town and rounded numbers that invite a test."""
    table = pl.DataFrame(
        {
            "year": rng.integers(2015, 2024, rows),
            "town": [f"t{n}" for n in rng.integers(40, size=rows)],
            "age": rng.integers(18, 70, rows),
            "pay": np.exp(rng.normal(size=rows)).round(1),
        }
    )
    y = np.abs(table["age"] - 40) / 8 + np.log1p(table["pay"]) + rng.normal(size=rows)
    return table.with_columns(y=y > y.median() if has_classes else y)


def steps(rng, rows=1000):
    table = pl.DataFrame({name: rng.random(rows) for name in "abcde"})
    return table.with_columns(y=(table["a"] > 0.5).to_numpy() + rng.normal(size=rows))


def rare(rng, rows):
    table = steps(rng, rows)
    return table.with_columns(y=rng.random(rows) < np.where(table["a"] > 0.7, 0.1, 0.01))


def oversampled(rng, rows):
    table = rare(rng, rows)
    events = table.filter("y").with_row_index("source")
    events = events.sample(rows - len(events), with_replacement=True, seed=0)
    return pl.concat([table.filter(~pl.col("y")).with_row_index("source", rows), events])


def zeros(rng):
    x = np.append(np.zeros(100), rng.integers(1, 10**6, 300))
    return pl.DataFrame({"x": x, "y": 9 * (x == 0) + rng.normal(0, 0.3, 400)})


def cells(rng, rows):
    a, b, c = rng.integers(0, 6, (3, rows))
    return pl.DataFrame(
        {"a": a, "b": b, "c": c, "y": rng.random(rows) < 0.1 + 0.3 * (a > 2) + 0.2 * (b == 0)}
    )


def timetable(days):
    """800 services that run every day. One of them always fails."""
    rng = np.random.default_rng(1)
    services = {
        "line": rng.integers(0, 15, 800),
        "stop": rng.integers(0, 40, 800),
        "hour": rng.integers(5, 23, 800),
    }
    table = pl.DataFrame(services).unique(["line", "stop"], maintain_order=True)
    line, stop, _ = table.row(0)
    table = table.with_columns(y=(pl.col("line") == line) & (pl.col("stop") == stop))
    runs = np.where(table["y"], days, rng.integers(days // 3, days + 1, len(table)))
    return (
        table[np.repeat(np.arange(len(table)), runs)]
        .cast({"line": pl.String, "stop": pl.String})
        .with_columns(pl.col("line", "stop").cast(pl.Categorical))
    )


def generated_tables(rng):
    """Each with new rows, and the table and options of a fit that is told the structure."""
    for ids in ("email", "customer_id"):
        train, new = panel(rng, ids), pl.concat([panel(rng, ids) for _ in range(10)])
        yield f"panel, by {ids}", train, new, {}, (train, {"groups": ids})
    train, new = monthly_panel(rng, 2020), pl.concat(monthly_panel(rng, 2021 + i) for i in range(8))
    yield "panel with months", train, new, {}, (train, {"groups": "person", "exclude": "month"})
    train = steps(rng)
    yield "a join that triples rows", pl.concat([train] * 3), steps(rng, 20_000), {}, (train, {})
    train = oversampled(rng, 3000)
    new = oversampled(rng, 50_000).drop("source")
    yield "an oversampled rare class", train.drop("source"), new, {}, (train, {"groups": "source"})
    train = zeros(rng)
    told = train.with_columns(fold=np.arange(400) % 5), {"folds": "fold"}
    yield "a block of zeros", train, pl.concat(zeros(rng) for _ in range(10)), {}, told
    train = cells(rng, 20_000)
    grouped = train.group_by("a", "b", "c", "y", maintain_order=True).len("n")
    yield "a GROUP BY", grouped, cells(rng, 50_000), {"weight": "n"}, (train, {})
    train = timetable(31)
    told = train.with_columns(fold=rng.integers(0, 5, len(train))), {"folds": "fold"}
    yield "a rare exact rule", train, timetable(28), {}, told


def skill(predicted, new, train):
    y, weight = new["y"].cast(float).to_numpy(), train.get_column("n", default=None)
    mean = np.average(train["y"].cast(float), weights=weight)
    return 1 - np.square(y - predicted).sum() / np.square(y - mean).sum()


def ours(train, new, **options):
    """The printed skill, that on the new rows, and the leaves."""
    tree = ft.fit(train, "y", **options)
    printed = tree.validation.filter("tuned")["skill"].min()
    predicted = tree.predict_proba(new)[:, 1] if tree.classes else tree.predict(new)
    return printed, skill(predicted.to_numpy(), new, train), tree.n_leaves, len(tree.check())
