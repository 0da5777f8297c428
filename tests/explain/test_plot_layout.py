"""Every plot of every kind of tree: labels show as typed, and neither meet nor leave the figure."""

import contextlib
import functools
import itertools

import matplotlib
import numpy as np
import polars as pl
import pytest
from matplotlib import pyplot
from matplotlib.text import Text
from scipy import stats
from tables import ROOT

import frametree as ft

matplotlib.use("agg")
AMOUNT = "Household income before tax in the year of the application ($)"
TRADE = "Main line of business, as Stated on the Form"
BRACKETS = ["$25k-$50k", "$$", "_Hidden <b>", "MiXed Case"]


def table(seed, rows=2500):
    rng = np.random.default_rng(seed)
    amount, trade, bracket = (
        rng.lognormal(11, 1, rows),
        rng.integers(0, 28, rows),
        rng.integers(0, 4, rows),
    )
    signal = (
        np.log(amount) - 11 + 2.5 * (trade % 3 == 0) + (bracket < 2) * (1 + (amount > 80_000.123))
    )
    arm, time = rng.integers(0, 2, rows), rng.exponential(900 * np.exp(-signal / 2))
    return pl.DataFrame(
        {
            AMOUNT: amount,
            TRADE: [f"Wholesale and Retail Trade, Division {number}" for number in trade],
            "bracket": np.array(BRACKETS)[bracket],
            "number": 1e6 * (9 + signal + rng.normal(size=rows)),
            "class": np.where(
                signal + rng.logistic(size=rows) > 3, "Written off in $ or $$", "Paid"
            ),
            "classes": [
                f"A rather long name for grade {grade:.0f}" for grade in signal.clip(-1, 5) + 1
            ],
            "count": rng.poisson(np.exp(signal / 3)),
            "effect": arm * (signal - 2) + rng.normal(size=rows),
            "time": np.minimum(time, 1500),
            "arm": np.array(["Usual letter", "Call from the branch"])[arm],
            "left": time < 1500,
        }
    )


TREES = {
    "number": ("number", {}),
    "class": ("class", {}),
    "classes": ("classes", {}),
    "count": ("count", {"criterion": "poisson"}),
    "effect": ("effect", {"treatment": "arm", "control": "Usual letter"}),
    "time": ("time", {"event": "left"}),
    "linear": ("number", {"leaf": "linear"}),
    "card": ("class", {"leaf": "scorecard"}),
    "card of numbers": ("number", {"leaf": "scorecard"}),
}


@functools.cache
def fitted(name):
    target, options = TREES[name]
    return ft.fit(
        table(0), target, features=[AMOUNT, TRADE, "bracket"], max_leaf_nodes=10, **options
    )


def calls(name):
    rows = table(1)
    label = {"label": fitted(name).classes[2]} if name == "classes" else {}
    yield "tree", (rows,), {}
    yield from [("pruning", (), {}), ("importance", (), {})]
    for columns in (AMOUNT, TRADE, [AMOUNT, TRADE], [TRADE, "bracket"]):
        yield "fit", (rows, columns), {}
    yield from [("gains", (rows,), label), ("calibration", (rows,), label)]
    for node in fitted(name).nodes.unique("feature").drop_nulls("feature")["node"]:
        yield "split", (rows,), {"node": node}
    if name == "time":
        yield "survival", (), {}
    elif name != "effect":
        yield "changes", ((table(0), rows),), label
    if "leaf" in TREES[name][1]:
        yield "terms", (), {}


def drawn_texts(figure):
    """Each text that is drawn, with the four corners of its box, however it is turned."""
    drawn, draw = {}, Text.draw

    def noting(text, renderer):
        if text.get_visible() and text.get_text().strip():
            drawn[text] = corners_of(text, renderer)
        return draw(text, renderer)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Text, "draw", noting)
        figure.canvas.draw()
    return drawn


def corners_of(text, renderer):
    box, angle = text.get_window_extent(renderer), text.get_rotation()
    if angle % 90 == 0:
        width, height, angle = box.width, box.height, 0
    else:
        text.set_rotation(0)
        width, height = text.get_window_extent(renderer).size
        text.set_rotation(angle)
    corners = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * [width / 2 - 1, height / 2 - 1]
    turn = matplotlib.transforms.Affine2D().rotate_deg(angle)
    return turn.transform(corners) + box.get_points().mean(axis=0)


def overlap(first, second):
    return matplotlib.path.Path([*first, first[0]]).intersects_path(
        matplotlib.path.Path([*second, second[0]])
    )


def faults_of(figure):
    texts = drawn_texts(figure)
    faults = [
        f"{text.get_text()!r} is cut off"
        for text, corners in texts.items()
        if (corners < 0).any() or (corners > figure.bbox.size).any()
    ]
    for (one, first), (other, second) in itertools.combinations(texts.items(), 2):
        is_near = (first.min(axis=0) < second.max(axis=0)).all() and (
            second.min(axis=0) < first.max(axis=0)
        ).all()
        if is_near and overlap(first, second):
            faults.append(f"{one.get_text()!r} meets {other.get_text()!r}")
    for ax in figure.axes:
        legend = ax.get_legend()
        if ax.axison and legend and legend.get_window_extent().overlaps(ax.bbox):
            faults.append("the legend covers the data")
    return faults + [
        f"{text.get_text()!r} is maths"
        for text in texts
        if "$" in text.get_text() and text.get_parse_math()
    ]


@pytest.fixture(autouse=True)
def closed():
    yield
    pyplot.close("all")


@pytest.mark.slow
@pytest.mark.parametrize("name", TREES)
def test_labels_neither_meet_nor_leave_the_figure(name):
    faults = []
    for kind, arguments, options in calls(name):
        figure = fitted(name).plot(kind, *arguments, **options).figure
        faults += [f"{kind}: {fault}" for fault in faults_of(figure)]
        pyplot.close(figure)
    assert faults == []


def test_the_check_sees_each_fault():
    figure, ax = pyplot.subplots()
    ax.set_xticks(range(30), ["a long $label$"] * 30, rotation=10)
    ax.text(0.9, 0.5, "off the edge " * 9, transform=ax.transAxes)
    ax.plot([0, 29], [0, 1], label="line")
    ax.legend()
    faults = " ".join(faults_of(figure))
    for fault in ("is cut off", "meets", "covers", "is maths"):
        assert fault in faults


def test_levels_show_as_typed():
    tree = fitted("number")
    node = tree.nodes.filter(feature="bracket")["node"][0]
    ticks = tree.plot("split", table(1), node=node).get_xticklabels()
    assert sorted(tick.get_text() for tick in ticks) == sorted(BRACKETS)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["class", "time"])
def test_nothing_is_black_in_a_dark_style(name):
    with pyplot.style.context("dark_background"):
        for kind, arguments, options in calls(name):
            ax = fitted(name).plot(kind, *arguments, **options)
            marks = [*drawn_texts(ax.figure), *ax.lines]
            assert all(sum(matplotlib.colors.to_rgb(mark.get_color())) > 0.5 for mark in marks)
            pyplot.close(ax.figure)


def test_the_map_of_a_survival_tree_spans_its_hazards_and_that_of_effects_is_pale_at_zero():
    mesh = fitted("time").plot("fit", table(1), [AMOUNT, "bracket"]).collections[0]
    assert mesh.get_clim() == (mesh.get_array().min(), mesh.get_array().max())
    mesh = fitted("effect").plot("fit", table(1), [AMOUNT, "bracket"]).collections[0]
    assert min(mesh.to_rgba(0.0)[:3]) > 0.9


def test_the_bands_and_the_rows_at_risk_are_those_of_scipy():
    rows = table(0)[:300].with_columns(pl.col("left") & (pl.col("count") != 1))
    tree = ft.fit(rows, "time", event="left", features=[AMOUNT], max_depth=0)
    ax = ft.Tree.from_arrow(tree.to_arrow()).plot("survival")
    curve = stats.ecdf(stats.CensoredData.right_censored(rows["time"], ~rows["left"])).sf
    with pytest.warns(RuntimeWarning) if curve.probabilities[0] == 1 else contextlib.nullcontext():
        interval = curve.confidence_interval(method="log-log")
    band = ax.collections[0].get_paths()[0]
    for time in (100, 400, 900):
        low, high = interval.low.evaluate(time), interval.high.evaluate(time)
        inside = [
            band.contains_point((time, y))
            for y in (low - 1e-6, low + 1e-6, high - 1e-6, high + 1e-6)
        ]
        assert inside == [False, True, True, False]
    written = [text.get_text() for text in ax.texts[2:]]
    assert written == [str((rows["time"] >= time).sum()) for time in ax.get_xticks()]


def test_a_legend_has_short_cuts_and_whole_words():
    labels = [text.get_text() for text in fitted("time").plot("survival").get_legend().get_texts()]
    words = " ".join(labels).split()
    assert not any(len(word.strip("()")) > 7 for word in words if word[0].isdigit())
    assert not any("…" in word and word != "…" for word in words)


@pytest.mark.parametrize("column", [AMOUNT, "bracket"])
def test_the_fit_of_a_scorecard_is_its_mean_prediction_over_the_other_columns(column):
    rows = table(1)
    card = ft.fit(
        table(0), "class", features=[AMOUNT, TRADE, "bracket"], leaf="scorecard", max_depth=0
    )
    ax = card.plot("fit", rows, column)
    if column == AMOUNT:
        drawn = dict(ax.lines[0].get_xydata()[[10, 50, 200]])
    else:
        heights = [segment[0, 1] for segment in ax.collections[1].get_segments()]
        drawn = dict(zip(sorted(BRACKETS), heights, strict=True))
    for value, height in drawn.items():
        everyone = rows.with_columns(pl.lit(value).alias(column))
        assert height == pytest.approx(
            card.predict_proba(everyone)["Written off in $ or $$"].mean(), abs=0.015
        )


def test_a_split_shows_each_arms_means_and_which_rows_are_censored():
    rows = table(1)
    tree = fitted("effect").split(table(0), 0, column="bracket", at=["$$"])
    ax = tree.plot("split", rows)
    levels = [tick.get_text() for tick in ax.get_xticklabels()]
    for line, text in zip(ax.lines[:2], ax.get_legend().get_texts(), strict=True):
        means = [
            rows.filter(arm=text.get_text(), bracket=level)["effect"].mean() for level in levels
        ]
        assert line.get_ydata() == pytest.approx(means)
    ax = fitted("time").split(table(0), 0, column=AMOUNT).plot("split", rows)
    censored, events = (len(points.get_offsets()) for points in ax.collections)
    assert (censored, events) == ((~rows["left"]).sum(), rows["left"].sum())


def test_a_survival_tree_of_an_earlier_release_is_drawn_without_bands():
    ax = ft.load(ROOT / "tests/saved/v3/survival.parquet").plot("survival")
    assert len(ax.lines) > 1
    assert not ax.collections
    assert faults_of(ax.figure) == []


def test_an_axis_keeps_the_order_of_levels_and_says_what_it_leaves_out():
    rows = table(0).with_columns(
        size=pl.col("count")
        .clip(0, 3)
        .replace_strict(dict(enumerate("SMLX")), return_dtype=pl.Enum([*"SMLX"])),
        wait=pl.duration(minutes=pl.col("count")),
    )

    def split_on(column):
        return ft.fit(rows, "number", features=column, max_depth=1).plot("split", rows)

    assert [tick.get_text() for tick in split_on("size").get_xticklabels()] == [*"SMLX"]
    assert split_on("wait").get_xlabel() == "wait (seconds)"
    assert split_on(TRADE).get_xlabel().endswith("(20 of 28 levels)")


def test_a_segments_curve_is_drawn_however_small_the_target():
    def count_lines(factor):
        rows = table(0).with_columns(pl.col("number") * factor)
        card = ft.fit(rows, "number", features=[AMOUNT, TRADE, "bracket"], leaf="scorecard")
        return len(card.plot("terms", columns=AMOUNT).lines)

    assert count_lines(2.0**-70) == count_lines(1) > 1


def test_a_waterfall_fits_on_a_quarter_of_a_slide():
    figure, grid = pyplot.subplots(2, 2, figsize=(13.3, 7.5), layout="constrained")
    fitted("class").plot("changes", (table(0), table(1)), ax=grid[0, 0])
    assert faults_of(figure) == []
