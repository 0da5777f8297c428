"""The parts of dates and datetimes as features, against Python's own calendar."""

import datetime
import functools
import io
import itertools
import pickle
from zoneinfo import ZoneInfo

import matplotlib
import numpy as np
import polars as pl
import pytest
from engines import DIALECTS, run_select, run_sql, storable
from matplotlib.figure import Figure
from tables import textbook, with_gaps

import frametree as ft

matplotlib.use("agg")
UTC = datetime.UTC
EFFECTS = {
    "weekday": lambda t: t.isoweekday() > 5,
    "hour": lambda t: 9 <= t.hour < 17,
    "month": lambda t: t.month in (6, 7, 8),
    "day": lambda t: t.day > 25,
}


def moments(rows=600, first=2021, years=3, seed=0):
    seconds = np.random.default_rng(seed).integers(0, years * 365 * 86400, rows).tolist()
    return [datetime.datetime(first, 1, 1) + datetime.timedelta(seconds=s) for s in seconds]


def three_years():
    """Evenly spread, so that a tree meets both sides of each boundary in every branch."""
    return [datetime.datetime(2021, 1, 1) + datetime.timedelta(hours=5 * i) for i in range(5256)]


def every_effect(t):
    return float(sum(2**place * effect(t) for place, effect in enumerate(EFFECTS.values())))


def in_zone(times, zone):
    """The times are taken as UTC. The target follows the clock in the zone."""
    local = [t.replace(tzinfo=UTC).astimezone(ZoneInfo(zone)) if zone else t for t in times]
    t = pl.Series(times)
    t = t.dt.replace_time_zone("UTC").dt.convert_time_zone(zone) if zone else t
    return pl.DataFrame({"t": t, "y": [every_effect(own) for own in local]})


def around_changes():
    """Each half hour and the microsecond before it, around clock changes and ends of months."""
    days = [(2024, 3, 9), (2024, 3, 30), (2024, 10, 26), (2024, 11, 2), (2024, 8, 31)]
    return [
        datetime.datetime(*day) + datetime.timedelta(minutes=30 * step, microseconds=-early)
        for day, step, early in itertools.product([*days, (1969, 12, 31)], range(120), (0, 1))
    ]


@functools.cache
def zoned_tree(zone):
    return textbook(in_zone(three_years(), zone), calendar=True)


@functools.cache
def shop():
    """Weekends, opening hours and a number all matter, and some times are missing."""
    rng, times = np.random.default_rng(1), moments()
    x = rng.random(len(times))
    y = [8 * EFFECTS["weekday"](t) + 4 * EFFECTS["hour"](t) for t in times] + 2 * (x > 0.5)
    frame = pl.DataFrame({"t": with_gaps(rng, times, 0.03), "x": x, "junk": rng.random(len(x))})
    frame = frame.with_columns(y=y + rng.normal(0, 0.1, len(x)))
    return ft.fit(frame, "y"), frame


def split_on(tree):
    return set(tree.nodes["feature"].drop_nulls())


def weekends():
    days = pl.date_range(datetime.date(2023, 1, 1), datetime.date(2023, 12, 31), eager=True)
    return pl.DataFrame({"t": days, "y": [5.0 * EFFECTS["weekday"](day) for day in days]})


@pytest.mark.parametrize("part", EFFECTS)
def test_an_effect_is_found_and_holds_in_later_years(part):
    def table(times):
        noise = np.random.default_rng(2).normal(0, 0.3, len(times))
        return pl.DataFrame({"t": times, "y": [5 * EFFECTS[part](t) for t in times] + noise})

    train, later = table(moments()), table(moments(first=2025, seed=1))
    tree = ft.fit(train, "y")
    assert tree.nodes["feature"][0] == f"{part}(t)"
    assert tree.features == ["t"]
    assert tree.score(later) > 0.95
    without = ft.fit(train, "y", calendar=False)
    assert split_on(without) <= {"t"}
    assert without.score(later) < 0.05


def test_auto_follows_cross_validation():
    frame = weekends()
    assert split_on(ft.fit(frame, "y", prune="1se")) == {"weekday(t)"}
    assert split_on(textbook(frame)) == {"t"}
    assert split_on(textbook(frame, calendar=True)) == {"weekday(t)"}
    with pytest.raises(ft.FrametreeError, match="calendar must be"):
        ft.fit(frame, "y", calendar="yes")


def test_what_gives_no_parts():
    frame = in_zone(moments(300), None)
    t = pl.col("t")
    assert "hour(t)" not in split_on(textbook(frame.cast({"t": pl.Date}), calendar=True))
    for column in (t.dt.time(), t - t.min()):
        assert split_on(textbook(frame.with_columns(column), calendar=True)) == {"t"}
    assert split_on(textbook(frame, calendar=True, monotone={"t": 1})) == {"t"}


def test_a_name_means_the_raw_column():
    frame = weekends().with_columns(x=pl.int_range(365) % 3)
    assert ft.fit(frame, "y", first_split="t").nodes["feature"][0] == "t"
    assert split_on(ft.fit(frame, "y", features=["t"])) == {"weekday(t)"}
    assert split_on(textbook(frame, exclude="t", calendar=True)) <= {"x"}
    with pytest.raises(ft.FrametreeError, match=r"weekday\(t\)"):
        ft.fit(frame, "y", features=["weekday(t)"])


def test_a_column_may_have_the_name_of_a_part():
    frame = weekends().with_columns((pl.col("y") * 2).alias("weekday(t)"))
    tree = ft.fit(frame, "y")
    assert tree.predict(frame.select("weekday(t)")).to_list() == frame["y"].to_list()


def test_parts_are_never_regressors():
    _, frame = shop()
    tree = ft.fit(frame, "y", leaf="linear", max_depth=3)
    assert "weekday(t)" in split_on(tree)
    assert {term["column"] for term in tree.nodes["coefficients"][0]} <= {"t", "x", "junk"}
    np.testing.assert_allclose(frame.select(tree.expr()).to_series(), tree.predict(frame))
    np.testing.assert_allclose(run_sql(tree, frame, "duckdb"), tree.predict(frame))


@pytest.mark.parametrize("zone", [None, "UTC", "Etc/GMT+5", "Europe/Paris", "America/St_Johns"])
def test_parts_follow_the_clock_of_the_training_column(zone):
    tree, frame = zoned_tree(zone), in_zone(around_changes(), zone)
    assert split_on(tree) == {f"{part}(t)" for part in EFFECTS}
    others = [frame.with_columns(pl.col("t").dt.cast_time_unit(unit)) for unit in ("ms", "ns")]
    if zone:
        others.append(frame.with_columns(pl.col("t").dt.convert_time_zone("Asia/Tokyo")))
    for rows in (frame, *others):
        assert tree.predict(rows).to_list() == frame["y"].to_list()
        assert rows.lazy().select(tree.expr()).collect().to_series().equals(frame["y"])


def test_far_dates():
    days = [datetime.date(year, 12, day) for year in (1, 1600, 1969, 9999) for day in range(20, 32)]
    tree, frame = ft.fit(weekends(), "y"), pl.DataFrame({"t": days})
    expected = [5.0 * EFFECTS["weekday"](day) for day in days]
    assert tree.predict(frame).to_list() == expected
    assert frame.select(tree.expr()).to_series().to_list() == expected


def test_every_way_to_a_leaf_agrees():
    tree, frame = shop()
    leaf = tree.apply(frame)
    assert frame.select(tree.expr("leaf")).to_series().equals(leaf)
    assert tree.predict(frame.lazy()).collect()["prediction"].equals(tree.predict(frame))
    t = pl.col("t").dt
    parts = {"weekday": t.strftime("%a"), "month": t.strftime("%b"), "hour": t.hour()}
    spelled = frame.with_columns(**parts, day=t.day())
    for node, rule in tree.rules().select("node", "rule").iter_rows():
        assert frame.select(tree.where(node)).to_series().equals(leaf == node)
        holds = spelled.select(pl.sql_expr(rule.replace("(t)", "")).fill_null(False))
        assert holds.to_series().equals(leaf == node)
        assert set(tree.explain(frame).filter(leaf == node)) == {rule}


def test_a_wrong_column_is_named():
    tree, frame = shop()
    with pytest.raises(ft.FrametreeError, match="'t' is Int64"):
        tree.predict(frame.with_columns(t=pl.lit(1, pl.Int64)))
    with pytest.raises(ft.FrametreeError, match="'t'"):
        tree.predict(frame.drop("t"))


def test_parts_read_as_people_say_them():
    tree = ft.fit(weekends(), "y")
    assert "weekday(t) is Sat or Sun:" in str(tree)
    assert "weekday(t) is Mon to Fri:" in str(tree)
    assert "weekday(t) in ('Sat', 'Sun')" in tree.rules()["rule"]
    assert "not in" not in " ".join(tree.rules()["rule"])
    assert "calendar part" in tree.describe()
    drawn = " ".join(text.get_text() for text in tree.plot(ax=Figure().subplots()).texts)
    for picture in (tree.to_html(), drawn):
        assert all(words in picture for words in ("weekday(t)", "is Sat or Sun", "is Mon to Fri"))


def test_importance_goes_to_the_column():
    tree, frame = shop()
    gain = dict.fromkeys(tree.features, 0.0)
    error = tree.nodes["error"]
    for node, name, left, right in tree.nodes.select("node", "feature", "left", "right").rows():
        if name:
            gain["t" if "(t)" in name else name] += error[node] - error[left] - error[right]
    total = sum(gain.values())
    assert dict(tree.importance().rows()) == pytest.approx({k: v / total for k, v in gain.items()})
    shuffled = dict(tree.importance(frame).rows())
    assert list(shuffled) == ["t", "x", "junk"]
    # Shuffling adds twice the variance of a column's effect.
    assert shuffled["t"] == pytest.approx(2 * (64 * 10 / 49 + 16 * 2 / 9), rel=0.15)


def test_shap_takes_a_column_and_its_parts_as_one_player():
    frame = shop()[1].drop_nulls().drop("junk")
    frame = frame.with_columns(pl.col("y") * pl.col("x"))
    tree = ft.fit(frame, "y", max_depth=4)
    assert {"weekday(t)", "hour(t)", "x"} <= split_on(tree)
    nodes, rows = tree.nodes.rows(named=True), frame.head(30)

    def expected(t, x, known, node=0):
        own = nodes[node]
        if (name := own["feature"]) is None:
            return own["value"]
        values = {"x": x, "hour(t)": t.hour, "day(t)": t.day}
        values |= {"weekday(t)": f"{t:%a}", "month(t)": f"{t:%b}"}
        if ("x" if name == "x" else "t") not in known:
            left = nodes[own["left"]]["weight"] / own["weight"]
        elif own["levels"]:
            left = (values[name] in own["levels"]) == own["match_left"]
        else:
            left = values[name] <= own["threshold"]
        below = [expected(t, x, known, own[side]) for side in ("left", "right")]
        return left * below[0] + (1 - left) * below[1]

    found = tree.shap(rows)
    assert found.columns == ["t", "x", "baseline"]
    np.testing.assert_allclose(found.sum_horizontal(), tree.predict(rows))
    for (t, x, _), of_t in zip(rows.rows(), found["t"], strict=True):
        neither, only_t, only_x, both = (expected(t, x, known) for known in ("", "t", "x", "tx"))
        assert of_t == pytest.approx((only_t - neither + both - only_x) / 2)


def test_partial_dependence_follows_the_parts():
    tree, frame = shop()
    ax = tree.plot("fit", frame, "t", ax=Figure().subplots())
    days, drawn = ax.lines[0].get_data()
    times = [datetime.datetime(1970, 1, 1) + datetime.timedelta(day) for day in days]
    expected = [8 * EFFECTS["weekday"](t) + 4 * EFFECTS["hour"](t) + 1 for t in times]
    np.testing.assert_allclose(drawn, expected, atol=0.5)
    x, drawn = tree.plot("fit", frame, "x", ax=Figure().subplots()).lines[0].get_data()
    assert drawn[x > 0.6].mean() - drawn[x < 0.4].mean() == pytest.approx(2, abs=0.2)
    assert tree.plot("fit", frame, ax=Figure().subplots()).get_xlabel() == "t"
    ax = tree.plot("importance", frame, ax=Figure().subplots())
    assert {label.get_text() for label in ax.get_yticklabels()} <= {"t", "x", "junk"}


def test_drift():
    tree, frame = shop()
    same = tree.drift(frame)
    assert same["rows"].equals(same["train_rows"])
    np.testing.assert_allclose(same["error"], same["train_error"])
    assert same["unseen_levels"].sum() == 0
    days = weekends()
    gaps = days.with_columns(t=pl.when(pl.int_range(365) >= 10).then("t"))
    assert ft.fit(days, "y").drift(gaps)["newly_missing"][0] == 10


@pytest.mark.parametrize("zone", [None, "Europe/Paris"])
def test_saving_and_pruning(zone):
    tree, frame = zoned_tree(zone), in_zone(around_changes(), zone)
    for own in (tree, tree.prune(leaves=2), tree.prune(node=0)):
        own.save(file := io.BytesIO())
        for loaded in (ft.load(file.getvalue()), pickle.loads(pickle.dumps(own))):
            assert loaded == own
            assert loaded.predict(frame).equals(own.predict(frame))
            assert str(loaded) == str(own)


@pytest.mark.parametrize("zone", [None, "UTC", "Etc/GMT-2", "Europe/Paris"])
def test_pandas_and_arrow_give_the_same_tree(zone):
    frame = in_zone(three_years(), zone)
    for table in (frame.to_pandas(), frame.to_arrow()):
        assert textbook(table, calendar=True) == zoned_tree(zone)
    assert zoned_tree(zone).predict(frame.to_pandas()).tolist() == frame["y"].to_list()


def test_dates_in_pandas_give_the_same_tree():
    frame = weekends().with_columns(pl.col("y") + np.random.default_rng(0).normal(size=365))
    assert ft.fit(frame.to_pandas(), "y") == ft.fit(frame, "y")


def test_one_offset_under_two_names_gives_one_tree():
    table = in_zone(three_years(), "Etc/GMT-2").to_pandas()
    table["t"] = table["t"].dt.tz_convert(datetime.timezone(datetime.timedelta(hours=2)))
    assert textbook(table, calendar=True) == zoned_tree("Etc/GMT-2")


def test_text_and_files(tmp_path):
    frame = in_zone(three_years(), None)
    frame.write_csv(tmp_path / "t.csv")
    text = frame.cast({"t": pl.String})
    assert textbook(tmp_path / "t.csv", calendar=True) == zoned_tree(None)
    assert zoned_tree(None).predict(text).equals(frame["y"])
    assert zoned_tree(None).score(tmp_path / "t.csv") == 1


@pytest.mark.parametrize("zone", [None, "Europe/Paris"])
def test_streamed_equals_memory(zone):
    frame = shop()[1].with_columns(pl.col("t").dt.replace_time_zone("UTC" if zone else None))
    frame = frame.with_columns(pl.col("t").dt.convert_time_zone(zone)) if zone else frame
    expected = ft.fit(frame, "y", max_depth=4)
    assert "weekday(t)" in split_on(expected)
    assert ft.fit(frame.lazy(), "y", max_depth=4, memory_limit=30_000) == expected


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("zone", [None, "UTC", "Etc/GMT+5", "Etc/GMT-14"])
def test_sql_with_a_fixed_offset(zone, dialect):
    frame = storable(in_zone(around_changes(), zone), dialect)
    assert run_sql(zoned_tree(zone), frame, dialect) == frame["y"].to_list()


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("minutes", [330, -210])
def test_sql_with_an_offset_from_pandas(minutes, dialect):
    zone = datetime.timezone(datetime.timedelta(minutes=minutes))

    def table(times):
        local = [t.replace(tzinfo=UTC).astimezone(zone) for t in times]
        return in_zone(times, "UTC").with_columns(y=pl.Series(map(every_effect, local)))

    train, frame = table(three_years()).to_pandas(), storable(table(around_changes()), dialect)
    tree = textbook(train.assign(t=train["t"].dt.tz_convert(zone)), calendar=True)
    assert tree.predict(frame).to_list() == frame["y"].to_list()
    assert run_sql(tree, frame, dialect) == frame["y"].to_list()


WITHOUT_NAMED_ZONES = ["sqlite", "mysql", "mariadb"]


@pytest.mark.parametrize("dialect", [d for d in DIALECTS if d not in WITHOUT_NAMED_ZONES])
@pytest.mark.parametrize("zone", ["Europe/Paris", "America/St_Johns", "CET", "EET", "WET", "MET"])
def test_sql_across_daylight_saving(zone, dialect):
    frame = in_zone([t for t in around_changes() if t.year > 2000], zone)
    assert run_sql(zoned_tree(zone), frame, dialect) == frame["y"].to_list()


@pytest.mark.parametrize("dialect", DIALECTS)
def test_sql_with_gaps_dates_and_text(dialect):
    tree, frame = shop()
    assert run_sql(tree, frame, dialect, "leaf") == tree.apply(frame).to_list()
    days = weekends()
    assert run_sql(ft.fit(days, "y"), days, dialect) == days["y"].to_list()
    text = in_zone(three_years(), None).cast({"t": pl.String})
    tree = textbook(text, calendar=True)
    assert "hour(t)" in split_on(tree)
    assert run_select(tree, text, dialect, "prediction")["prediction"] == text["y"].to_list()


@pytest.mark.parametrize("dialect", WITHOUT_NAMED_ZONES)
def test_a_named_zone_is_refused(dialect):
    with pytest.raises(ft.FrametreeError, match=r"Europe/Paris.*calendar=False"):
        zoned_tree("Europe/Paris").to_sql(dialect)
    frame = in_zone(moments(50), "Europe/Paris")
    tree = textbook(frame, calendar=False)
    assert run_sql(tree, frame, dialect) == frame["y"].to_list()
