"""The widget and the pictures in JupyterLab, marimo and nbconvert, in a headless browser.

Screenshots go to build/screenshots.
"""

import nbclient
import pytest
from notebooks import SHOTS, jupyterlab, marimo, notebook_of, run
from tables import ROOT

pytestmark = pytest.mark.browser
MARKUP = "<img src=x onerror=document.title='ran'>"
SETUP = f"""
import frametree as ft, polars as pl
customers = ft.read_text({str(ROOT / "examples/customers.csv")!r})
data, held_out = customers[:750], customers[750:]
tree = ft.fit(data, "churned", exclude="region")
large = ft.fit(data, "churned", prune=None)
odd = pl.DataFrame({{{MARKUP!r}: [{MARKUP!r}, "<b>"] * 9, "y": [{MARKUP!r}, "</td>"] * 9}})
"""
CHECK = "exec(explorer.code, names := dict(tree=tree, data=data))\n"
CHECK += "f\"repeats {names['edited'] == explorer.tree} with {explorer.tree.n_leaves} leaves\""
BRACKETS = ["$25k-$50k", "$$", "$5 *or* $6_a_"]
DOLLARS = f"""
import frametree as ft, numpy as np, polars as pl
rng = np.random.default_rng(0)
bracket, fee = rng.integers(0, 3, 900), rng.uniform(0, 9, 900)
spend = 50 * bracket + fee + rng.normal(size=900)
rows = pl.DataFrame({{"income": np.array({BRACKETS})[bracket], "$fee$": fee, "spend": spend}})
rich = ft.fit(rows, "spend", features="income")
card = ft.fit(rows, "spend", leaf="scorecard")
"""
DOLLAR_CELLS = [DOLLARS + "rich", "rich.segments()", "card", "card.terms()"]
# The rivals of a large node come after its other figures, and here only once a file exists.
SLOW = """
import os, time
from frametree.notebook import widget
from tables import friedman, textbook
large = friedman(80_000)
explorer = textbook(large, max_depth=2).explore(large)
find_rivals = widget.rivals
def late_rivals(*arguments):
    while not os.path.exists("go"):
        time.sleep(0.05)
    return find_rivals(*arguments)
widget.rivals = late_rivals
explorer
"""


def expect(locator):
    from playwright.sync_api import expect  # which only `make test-notebook` installs

    return expect(locator)


def edit_by_mouse_and_keyboard(page, name):
    widget = page.locator(".ft-explorer").first
    widget.wait_for()
    rows, detail, code = (widget.locator(part) for part in ("[aria-level]", ".ft-detail", "pre"))
    count = rows.count()

    def settled():
        expect(widget).to_have_attribute("aria-busy", "false")

    def click(label):
        widget.get_by_role("button", name=label, exact=True).click()
        settled()

    rows.nth(1).locator(".ft-fold").click()
    expect(rows.nth(1)).to_contain_text("leaves")
    assert rows.count() < count
    rows.nth(0).click()
    for key in ("ArrowDown", "ArrowRight"):
        page.keyboard.press(key)
    expect(rows).to_have_count(count)
    expect(detail).to_contain_text("Node 1: contract is monthly")
    settled()

    cut = widget.get_by_label("Cut", exact=True)
    for _ in range(9):
        if cut.evaluate("box => box.getRootNode().activeElement === box"):
            break
        page.keyboard.press("Tab")
    page.keyboard.type("99")
    page.keyboard.press("Enter")
    expect(widget.get_by_role("alert")).to_contain_text("rows on both sides")
    expect(cut).to_have_value("99")
    cut.fill("3")
    page.keyboard.press("Enter")
    expect(code).to_contain_text(
        "split(data, 1, column='support_calls', at=3, missing='left', keep=True)"
    )
    expect(rows).to_have_count(count)
    click("Undo")
    expect(code).to_have_text("")

    rows.nth(0).click()
    widget.get_by_label("one year").check()
    click("Send the ticked levels left")
    expect(code).to_contain_text("at=['monthly', 'one year']")
    click("Use contract")
    click("Prune")
    expect(rows).to_have_count(1)
    click("Grow")
    expect(rows).to_have_count(count)
    click("Use")
    expect(rows.nth(1)).to_contain_text("region is")
    for _ in range(5):
        click("Undo")

    widget.locator("tbody tr", has_text="contract is not monthly").click()
    settled()
    widget.locator("[data-key='look monthly_fee']").click()
    widget.get_by_title("Cut at 80 ").click()
    expect(code).to_contain_text("column='monthly_fee', at=80")
    settled()
    page.mouse.move(0, 0)
    widget.screenshot(path=SHOTS / f"{name}.png")
    assert widget.evaluate("el => [el, ...el.children].every(e => e.scrollWidth <= e.clientWidth)")
    return (rows.count() + 1) // 2


def layout_of(output):
    """Name the one layout of a tree that shows, which must lie inside its frame."""
    picture, outline = output.locator("div[role=img]"), output.locator("div[role=list]")
    heights = [part.evaluate("el => el.offsetHeight") for part in (picture, outline)]
    assert sorted(map(bool, heights)) == [False, True]
    shown = picture if heights[0] else outline
    assert shown.evaluate("el => el.scrollWidth <= el.clientWidth + 1")
    assert shown.evaluate("el => el.scrollHeight <= el.clientHeight + 1")
    return "picture" if heights[0] else "outline"


def assert_dollars_are_as_typed(outputs):
    picture, segments, card, terms = (outputs.nth(place) for place in range(4))
    for output in (picture, segments):
        assert sum(bracket in output.text_content() for bracket in BRACKETS) >= 2
    for output in (card, terms):
        assert "$fee$" in output.text_content()
    expect(outputs.locator("mjx-container, .katex")).to_have_count(0)


@pytest.mark.parametrize("theme", ["Light", "Dark"])
def test_jupyterlab(browser, tmp_path, theme):
    cells = [SETUP, "explorer = tree.explore(data, held_out=held_out)\nexplorer"]
    cells += ['ft.fit(odd, "y").explore(odd)']
    cells += ['ft.fit(data, "monthly_fee", event="churned").explore()']
    cells += ['ft.fit(data, "churned", leaf="scorecard").explore(data)']
    cells += ["large.to_html(6)", "tree.segments()", CHECK]
    with jupyterlab(browser, tmp_path, notebook_of(cells), theme) as page:
        run(page, "notebook:run-all-cells")
        leaves = edit_by_mouse_and_keyboard(page, f"jupyterlab-{theme.lower()}")
        odd, curved, card = (page.locator(".ft-explorer").nth(place) for place in (1, 2, 3))
        expect(odd.locator("tbody")).to_contain_text(f"{MARKUP} is")
        expect(odd.locator("img")).to_have_count(0)
        expect(curved.get_by_label("Survival curve")).to_be_visible()
        curved.screenshot(path=SHOTS / f"without-data-{theme.lower()}.png")
        expect(card.get_by_label("Terms")).to_contain_text("adds to the log-odds")
        card.screenshot(path=SHOTS / f"scorecard-{theme.lower()}.png")
        picture, segments = page.locator(".jp-RenderedHTML").all()
        assert layout_of(picture) == "picture"
        picture.screenshot(path=SHOTS / f"picture-{theme.lower()}.png")
        segments.screenshot(path=SHOTS / "segments.png")
        page.locator(".jp-Cell .cm-content").last.click()
        run(page, "notebook:run-cell")
        expect(page.get_by_text(f"repeats True with {leaves} leaves")).to_be_visible()
        run(page, "docmanager:save")
    saved = (tmp_path / "a.ipynb").read_text("utf-8")
    assert "at=80" in saved  # so the widget's state is there
    assert not any(value in saved for value in ("C0001", "40.71", "66.67"))


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_marimo(browser, tmp_path, theme):
    widget = "explorer = mo.ui.anywidget(tree.explore(data, held_out=held_out))\nexplorer"
    cells = ["import marimo as mo" + SETUP, widget, "tree", "large.to_html(data=held_out)", CHECK]
    with marimo(browser, tmp_path, cells, theme) as page:
        leaves = edit_by_mouse_and_keyboard(page, f"marimo-{theme}")
        expect(page.get_by_text(f"repeats True with {leaves} leaves")).to_be_visible()
        last_expression, wide = page.locator("div:has(> div > [role=img])").all()
        assert (layout_of(last_expression), layout_of(wide)) == ("picture", "outline")
        expect(last_expression.locator("svg")).to_contain_text("is monthly")
        last_expression.screenshot(path=SHOTS / f"marimo-picture-{theme}.png")
        wide.screenshot(path=SHOTS / f"marimo-outline-{theme}.png")


def test_dollars_are_as_typed_and_a_narrow_window_has_a_line_for_each_node(browser, tmp_path):
    maths = 'from IPython.display import HTML\nHTML("<p>$x^2$</p>")'
    cells = [*DOLLAR_CELLS, "rich.explore(rows)", maths]
    with jupyterlab(browser, tmp_path, notebook_of(cells)) as page:
        run(page, "notebook:run-all-cells")
        expect(page.locator("mjx-container").first).to_be_visible()  # so the typesetter has run
        assert_dollars_are_as_typed(page.locator(".jp-RenderedHTML:not(:has(> p))"))
        for bracket in BRACKETS:
            expect(page.locator(".ft-levels")).to_contain_text(bracket)
        page.set_viewport_size({"width": 520, "height": 1100})
        run(page, "application:toggle-left-area")
        tree = page.locator(".jp-RenderedHTML").first
        expect(tree.get_by_role("listitem")).to_have_count(5)
        assert layout_of(tree) == "outline"
        page.screenshot(path=SHOTS / "narrow.png")


@pytest.fixture(scope="module")
def executed():
    return nbclient.execute(notebook_of(DOLLAR_CELLS))


def test_a_notebook_that_is_not_trusted_has_an_outline(browser, tmp_path, executed):
    with jupyterlab(browser, tmp_path, executed) as page:
        outputs = page.locator(".jp-RenderedHTML")
        expect(outputs).to_have_count(4)
        expect(outputs.locator("svg")).to_have_count(0)  # so it is not trusted
        page.screenshot(path=SHOTS / "untrusted.png")
        lines = outputs.first.inner_text().splitlines()
        assert [line[:3] for line in lines if line[:1] == "["] == [f"[{n}]" for n in range(5)]
        assert not any("[1]" in line and "rows" in line for line in lines)  # not run together
        assert outputs.first.bounding_box()["height"] < 400
        assert_dollars_are_as_typed(outputs)


def test_nbconvert(browser, executed):
    from nbconvert import HTMLExporter

    html, _ = HTMLExporter().from_notebook_node(executed)
    with browser.new_page(viewport={"width": 1100, "height": 900}) as page:
        page.route("**/*", lambda route: route.abort())
        page.set_content(html)
        outputs = page.locator(".jp-RenderedHTML")
        assert layout_of(outputs.first) == "picture"
        assert_dollars_are_as_typed(outputs)
        page.screenshot(path=SHOTS / "nbconvert.png", full_page=True)
    assert "─ [4] income is" in executed.cells[0].outputs[-1].data["text/plain"]  # as in a PDF


def test_a_double_click_is_one_edit_and_a_restart_is_not_silent(browser, tmp_path):
    with jupyterlab(browser, tmp_path, notebook_of([SETUP + "large.explore(data)"])) as page:
        run(page, "notebook:run-all-cells")
        widget = page.locator(".ft-explorer")
        for count, name in enumerate(["Use monthly_fee", "Prune", "Grow"], 1):
            box = widget.get_by_role("button", name=name, exact=True).bounding_box()
            page.mouse.dblclick(box["x"] + 5, box["y"] + 5, delay=120)  # time enough to redraw
            expect(widget).to_have_attribute("aria-busy", "false")
            assert widget.locator("pre").inner_text().count("= edited.") == count
            expect(widget.get_by_role("alert")).to_have_count(0)
        page.evaluate("() => jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
        widget.get_by_role("button", name="Undo").click()
        expect(widget.get_by_role("status")).to_contain_text("run this cell again")


def test_what_is_typed_during_a_load_stays(browser, tmp_path):
    with jupyterlab(browser, tmp_path, notebook_of([SLOW])) as page:
        run(page, "notebook:run-all-cells")
        widget = page.locator(".ft-explorer")
        widget.locator("[data-key='node 1']").click()
        expect(widget).to_contain_text("working…")
        widget.get_by_label("Cut", exact=True).fill("0.3")
        (tmp_path / "go").touch()
        expect(widget.locator(".ft-rival")).to_have_count(10)
        page.keyboard.type("5")
        page.keyboard.press("Enter")
        expect(widget.locator("pre")).to_contain_text("at=0.35")
