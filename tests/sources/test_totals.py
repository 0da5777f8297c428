"""A row is a total only if its figures or its place agree with its name."""

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from tables import textbook, written

import frametree as ft
from frametree.sources import text_file


@pytest.mark.parametrize(
    ("last", "rows"),
    [("total loss,1,3", 4), ("Total,1,9", 3), ("Grand total:,,9", 3), ("Total,0,4", 4)],
)
def test_a_last_row_named_total_in_a_tiny_table(last, rows, tmp_path):
    path = written(tmp_path, "data.csv", f"item,flag,y\na,0,2.0\nb,1,3\nc,0,4\n{last}\n")
    tree = textbook(path)
    assert tree.nodes["rows"][0] == rows
    assert ("1 row of totals" in tree.describe()) == (rows == 3)
    assert (tree.score(path), tree.predict(path).collect().height) == (1, 4)


@pytest.mark.parametrize("rows", [60, 6000])
@pytest.mark.parametrize(
    "layout",
    [
        "{rows}Total,{x},{y}\nSource: ONS,,\n",
        "{rows}Total,{x},{y}\n,,\nAverage,{mean},\n",
        "{rows}Average,{mean},\nTotal,{x},{y}\n",
        "{rows}Average,{mean},\n",
        "{rows},{x},{y}\n",
        "{rows}All,{x},{y}\n",
        "{rows}Total sales,{x},{y}\n",
        "{rows}Summe,,{y}\n",
        "{rows},,\nSource: ONS,,\nCrown copyright,,\n",
        "Total,{x},{y}\n{rows}",
        "{rows}Grand Total,1,2\nAll figures are rounded,,\n",
    ],
)
def test_totals_and_statistics_around_the_table(layout, rows, tmp_path, monkeypatch):
    monkeypatch.setattr(text_file, "BLOCK_BYTES", 2_000)
    frame = pl.DataFrame({"g": list("abc") * (rows // 3), "x": range(rows)})
    frame = frame.with_columns(y=pl.col("x") + 0.5)
    body = frame.write_csv(include_header=False)
    content = layout.format(rows=body, x=frame["x"].sum(), y=frame["y"].sum(), mean=rows / 2 - 0.5)
    path = written(tmp_path, "data.csv", "g,x,y\n" + content)
    assert ft.read_text(path).equals(frame)
    tree = textbook(path, max_depth=2)
    assert tree == textbook(frame, max_depth=2)
    assert tree.predict(path).collect().height == content.count("\n")


@pytest.mark.parametrize(
    "values", [[1, 2, 3], [3, 2, 1], [2**i for i in range(20)], [0] * 30, [1, -1] * 15 + [0]]
)
def test_a_row_that_is_a_sum_by_chance_stays(values, tmp_path):
    frame = pl.DataFrame({"x": values, "y": values})
    assert ft.read_text(written(tmp_path, "data.csv", frame.write_csv())).equals(frame)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("Total,,3", "Total,,7"),
        ("East total,x,3", "West Total,x,7"),
        ("Subtotal,x,3", "Subtotal,x,7"),
        ("Total: East,--,3", "Total: West,--,7"),
        ("East,Subtotal,3", "West,Subtotal,7"),
        (",TOTAL,3", ",TOTAL,7"),
        ("Total for East,x,3", "Grand total,x,10"),
    ],
)
def test_totals_within_the_table(first, second, read, tmp_path):
    frame = read(f"g,item,y\nEast,a,1.5\nEast,b,2\n{first}\nWest,a,3\nWest,b,4\n{second}\n")
    assert frame["y"].to_list() == [1.5, 2, 3, 4]
    tree = textbook(path := tmp_path / "data.csv")
    assert "Skipped: 2 rows of totals in data.csv (" in tree.describe()
    assert tree.predict(path).collect()["prediction"].gather([0, 1, 3, 4]).equals(frame["y"])
    assert tree.score(path) == 1


@pytest.mark.parametrize(
    "labels",
    [
        ["Shell", "Total", "BP", "Total", "Esso"],
        ["Total", "Total", "BP", "Shell", "Total"],
        ["Alien", "Heat", "Up"] * 4 + ["Total Recall"],
        ["Total loss", "Dent", "Total loss", "Dent", "Total loss"],
        ["Good", "Average", "Poor"] * 5 + ["Average"],
    ],
)
def test_a_level_is_no_total(labels, read):
    frame = pl.DataFrame({"g": labels, "y": range(len(labels))})
    assert read(frame.write_csv()).equals(frame)


def test_a_level_of_the_tree_or_of_a_named_column_is_no_total(read, tmp_path):
    frame = read("g,y\nBP,1.5\nTotal,2.5\n", categories="g")
    assert frame.height == 2
    scored = textbook(frame).predict(tmp_path / "data.csv").collect()
    assert scored["prediction"].to_list() == [1.5, 2.5]


def test_totals_in_a_workbook_and_above_a_header(read, tmp_path):
    frame = pl.DataFrame({"g": ["a", "a total", "b"], "y": [1, 1, 2]})
    with xlsxwriter.Workbook(tmp_path / "data.xlsx") as book:
        frame.write_excel(book)
    assert ft.read_text(tmp_path / "data.xlsx").rows() == [("a", 1), ("b", 2)]
    assert read("Total,3\ng,y\na,1\nb,2\n").rows() == [("a", 1), ("b", 2)]


def test_a_firm_called_total_is_data(tmp_path):
    content = "firm,country,y\nShell,UK,1.5\nTotal,France,2.5\nEni,Italy,3.5\n"
    assert ft.read_text(written(tmp_path, "firms.csv", content)).height == 3


def test_a_row_that_looks_like_a_total_is_scored_by_its_cells(tmp_path):
    tree = textbook(pl.DataFrame({"x": [1, 2, 3, 4], "y": [0.0, 0, 9, 9]}))
    path = written(tmp_path, "new.csv", "x,c\n1,ok\n4,Total: a waste\n1,ok\nmany,Grand total\n")
    assert tree.predict(path).collect()["prediction"].to_list() == [0, 9, 0, 0]


CLAIMS = [
    ["Total - fire", "Total - theft", "Partial - fire", "Partial - theft"],
    ["Total (knee)", "Subtotal", "Biopsy"],
    ["Total", "Partial", "None of it"],
    ["Total: loss", "Sum total", "Grand total", "Dent"],
]


def claims(levels, order, rows=600, seed=0):
    rng = np.random.default_rng(seed)
    rare = np.where(rng.random(rows) < 0.02, 0, len(levels) - 1)
    kind = {"cyclic": np.arange(rows) % len(levels), "rare": rare}.get(order)
    kind = rng.integers(0, len(levels), rows) if kind is None else kind
    frame = pl.DataFrame(
        {
            "claim": np.array(levels)[kind],
            "cars": rng.integers(0, 3, rows),
            "garage": rng.choice(["north", "south"], rows),
            "y": (9000 / (1 + kind) + rng.normal(0, 50, rows)).round(2),
        }
    )
    if order != "cyclic":  # a gap of the level's own, as a total would have
        frame = frame.with_columns(pl.when(pl.col("claim") != levels[0]).then("garage"))
    return frame.sort("claim") if order == "sorted" else frame


@pytest.mark.parametrize("order", ["random", "sorted", "cyclic", "rare"])
@pytest.mark.parametrize("levels", CLAIMS, ids=lambda levels: levels[0])
def test_levels_that_are_named_like_totals_are_data(levels, order, tmp_path, monkeypatch):
    monkeypatch.setattr(text_file, "BLOCK_BYTES", 5_000)
    frame = claims(levels, order)
    path = written(tmp_path, "claims.csv", frame.write_csv())
    assert ft.read_text(path).equals(frame)
    assert textbook(path, max_depth=3) == textbook(frame, max_depth=3)
    blind = textbook(frame, features="cars")  # which knows none of the levels
    assert blind.score(path) == blind.score(frame)


@pytest.mark.parametrize("levels", CLAIMS, ids=lambda levels: levels[0])
def test_a_true_total_below_such_levels_is_left_out(levels, read):
    frame = claims(levels, "random")
    total = f"Total,{frame['cars'].sum()},,{frame['y'].sum():.2f}\n"
    assert read(frame.write_csv() + total).equals(frame)


@pytest.mark.parametrize(
    "last",
    [
        "Total (knee),Leeds,25000.5",
        "Total,Paris,3.5",
        "Average,9,1.5",
        "Max,7,7.5",
        "All,8,1.5",
        ",123,99.5",
    ],
)
def test_a_last_row_whose_figures_are_ordinary_is_data(last, read):
    town = "Hull" if last.startswith("Total") else "4"
    rows = "".join(f"name {i},{town},{i % 9}.5\n" for i in range(40))
    assert read(f"name,town,y\n{rows}{last}\n").height == 41


def sales():
    rng = np.random.default_rng(0)
    shops = [(f"region {i // 20}", f"town {i // 5}", f"shop {i}") for i in range(60)]
    frame = pl.DataFrame(shops, ["region", "town", "shop"], orient="row")
    return frame.with_columns(rate=rng.random(60).round(2), y=rng.integers(100, 9000, 60))


@pytest.mark.parametrize("is_above", [False, True])
@pytest.mark.parametrize("figure", ["sum", "mean"])
@pytest.mark.parametrize("separator", [",", ";"])
def test_nested_subtotals_above_or_below_their_groups(
    separator, figure, is_above, read, monkeypatch
):
    monkeypatch.setattr(text_file, "BLOCK_BYTES", 300)

    def with_total(parts, rows, *names):
        total = (*names, round(rows["rate"].mean(), 2), round(getattr(rows["y"], figure)()))
        return [total, *parts] if is_above else [*parts, total]

    def of_region(region):
        rows = []
        for town in region.partition_by("town"):
            rows += with_total(town.rows(), town, town[0, 0], "Subtotal", None)
        return with_total(rows, region, f"{region[0, 0]} total", None, None)

    frame = sales()
    rows = [row for region in frame.partition_by("region") for row in of_region(region)]
    table = pl.DataFrame(
        with_total(rows, frame, "Grand total", None, None), frame.schema, orient="row"
    )
    assert read(table.write_csv(separator=separator, decimal_comma=separator == ";")).equals(frame)


@pytest.mark.parametrize("has_totals", [True, False])
def test_an_export_whose_totals_are_followed_by_dozens_of_notes(has_totals, read):
    frame = sales().select("region", "shop", "y")
    lines = ['"Notes"\t"region"\t"shop"\ty']
    for region in frame.partition_by("region"):
        lines += ['\t"{}"\t"{}"\t{}'.format(*row) for row in region.rows()]
        lines += [f'"Total"\t"{region[0, 0]}"\t\t{region["y"].sum()}'] * has_totals
    lines += [f'"Total"\t\t\t{frame["y"].sum()}'] * has_totals
    lines += ['"---"', '"Dataset: Sales"', '"Query Parameters:"', '"Show Totals: True"'] * 12
    assert read("\n".join(lines) + "\n").drop("Notes").equals(frame)


def test_whatever_is_left_out_is_said_in_the_outline_and_the_pictures(tmp_path):
    rows = "".join(f"{i},C{i:03},{i % 7},{i % 7 * 10 if i else ''}\n" for i in range(60))
    content = f"Sales <b>\n,customer,x,y\n{rows}60,Total,174,1740\n\nSource: a survey\n"
    path = written(tmp_path, "data.csv", content)
    said = (
        "Left out: the unnamed column (row labels); customer (an id); 1 row with a missing target; "
        "1 line above the header of data.csv; 1 row of totals in data.csv ('Total'); "
        "1 row below the table of data.csv."
    )
    tree = ft.fit(path, "y", task="regression")
    assert said in str(tree).splitlines()[-2:]
    assert said.replace("'", "&#x27;") in tree.to_html()
    assert said in " ".join(text.get_text() for text in tree.plot().texts)
    assert "('Total'); in read_text, categories=['customer'] keeps them as data" in tree.describe()
    assert "Left out" not in str(textbook(pl.DataFrame({"x": [1, 2], "y": [0.0, 1.0]})))


@pytest.mark.parametrize("levels", CLAIMS[:2], ids=lambda levels: levels[0])
def test_small_batches_of_such_levels_lose_no_row(levels, read):
    for seed in range(40):
        frame = claims(levels, "random", 4, seed).drop("garage")
        assert read(frame.write_csv()).height == 4


@pytest.mark.parametrize("name", ["Total", "All", "Average"])
def test_the_margin_of_a_pivot_of_means(name, read):
    table = sales().to_pandas().pivot_table("y", "town", margins=True, margins_name=name)
    assert read(table.to_csv()).height == 12


@pytest.mark.parametrize("figure", ["sum", "mean", "max"])
@pytest.mark.parametrize("repeats_labels", [True, False])
@pytest.mark.parametrize("name", ["{} Total", "Total {}", "The county and city of {} Total"])
def test_the_subtotals_of_a_spreadsheets_pivot(name, repeats_labels, figure, read):
    frame, lines = sales().drop("rate"), ["region,town,shop,y"]
    for region in frame.partition_by("region"):
        for town in region.partition_by("town"):
            for place, (*labels, shop, y) in enumerate(town.rows()):
                labels = labels if repeats_labels or not place else ["", ""]
                lines.append(",".join([*labels, shop, str(y)]))
            outer = town[0, 0] * repeats_labels
            lines.append(f"{outer},{name.format(town[0, 1])},,{getattr(town['y'], figure)()}")
        lines.append(f"{name.format(region[0, 0])},,,{getattr(region['y'], figure)()}")
    assert read("\n".join(lines))["y"].equals(frame["y"])


def test_reviews_that_use_the_word_are_data(read):
    rng = np.random.default_rng(0)
    texts = [f"Total waste {i}" if rng.random() < 0.1 else f"Fine {i}" for i in range(3000)]
    frame = pl.DataFrame({"text": texts, "stars": rng.integers(1, 6, 3000)})
    assert read(frame.write_csv()).equals(frame)
