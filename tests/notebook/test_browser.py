"""The widget and the pictures in JupyterLab and marimo, in headless Chromium.

Screenshots go to build/screenshots.
"""

import contextlib
import json
import os
import shutil
import socket
import subprocess
import sys
import time

import nbformat
import pytest
from tables import ROOT

pytestmark = pytest.mark.browser
SHOTS = ROOT / "build/screenshots"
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
CURVE = """
from unittest import mock
steps = [(1, .9), (3, .6), (8, .5)]
with mock.patch("frametree.targets.figures.Figures.survival_steps", lambda *_: steps):
    curved = large.explore()
curved
"""


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=90_000)  # a first fit may have to compile
    with sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"))


@contextlib.contextmanager
def served(browser, folder, command, path="", **look):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    homes = "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "IPYTHONDIR", "XDG_CONFIG_HOME"
    env = os.environ | dict.fromkeys(homes, str(folder))
    env |= {"PYTHONPATH": str(ROOT), "MARIMO_SERVER_SKIP_UPDATE_CHECK": "1"}
    command = [sys.executable, "-m", *command, f"--port={port}"]
    with subprocess.Popen(command, cwd=folder, env=env) as server, browser.new_page(**look) as page:
        try:
            for _ in range(600):
                with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                    break
                time.sleep(0.1)
            page.route(lambda url: "//127.0.0.1:" not in url, lambda route: route.abort())
            page.set_default_timeout(120_000)
            page.goto(f"http://127.0.0.1:{port}/{path}")
            yield page
        except Exception:
            page.screenshot(path=SHOTS / "failure.png")
            raise
        finally:
            server.terminate()


@contextlib.contextmanager
def jupyterlab(browser, folder, cells, theme="Light"):
    cells = [nbformat.v4.new_code_cell(cell) for cell in cells]
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=kernel), folder / "a.ipynb")
    for name, settings in {
        "@jupyterlab/apputils-extension/themes": {"theme": f"JupyterLab {theme}"},
        "@jupyterlab/apputils-extension/notification": {"fetchNews": "false"},
        "@jupyterlab/notebook-extension/tracker": {"windowingMode": "none"},
        "@jupyter-widgets/jupyterlab-manager/plugin": {"saveState": True},
    }.items():
        file = folder / f"lab/user-settings/{name}.jupyterlab-settings"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(settings))
    command = ["jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1"]
    command += ["--IdentityProvider.token=test", "--LabApp.expose_app_in_browser=True"]
    command += ["--LabApp.extension_manager=readonly", "--LabApp.news_url="]
    command += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    look = {"viewport": {"width": 1280, "height": 1100}}
    with served(browser, folder, command, "lab/tree/a.ipynb?token=test", **look) as page:
        page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status"
            " === 'idle'"
        )
        run(page, "notebook:run-all-cells")
        yield page


def run(page, command):
    page.evaluate("async (name) => { await window.jupyterapp.commands.execute(name) }", command)


def edit_by_mouse_and_keyboard(page, name):
    from playwright.sync_api import expect

    widget = page.locator(".ft-explorer").first
    widget.wait_for()
    rows, detail, code = (widget.locator(part) for part in ("tbody tr", ".ft-detail", "pre"))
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
    expect(code).to_contain_text("split(data, 1, column='support_calls', at=3, keep=True)")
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


def is_all_in_view(picture):
    """Whether one layout shows, with its branches and its figures inside the frame."""
    frame = picture.bounding_box()
    (shown,) = (part for part in picture.locator("> div").all() if part.bounding_box()["height"])
    branches, table = (svg.bounding_box() for svg in shown.locator("svg").all())
    assert branches["height"] == pytest.approx(table["height"], abs=1.5)
    return branches["width"] + table["width"] <= frame["width"] + 1


@pytest.mark.parametrize("theme", ["Light", "Dark"])
def test_jupyterlab(browser, tmp_path, theme):
    from playwright.sync_api import expect

    cells = [SETUP, "explorer = tree.explore(data, held_out=held_out)\nexplorer"]
    cells += ['ft.fit(odd, "y").explore(odd)', CURVE, "large.to_html(6)", "tree.segments()", CHECK]
    with jupyterlab(browser, tmp_path, cells, theme) as page:
        leaves = edit_by_mouse_and_keyboard(page, f"jupyterlab-{theme.lower()}")
        odd, curved = (page.locator(".ft-explorer").nth(place) for place in (1, 2))
        expect(odd.locator("tbody")).to_contain_text(f"{MARKUP} is")
        expect(odd.locator("img")).to_have_count(0)
        expect(curved.get_by_label("Survival curve")).to_be_visible()
        curved.screenshot(path=SHOTS / f"without-data-{theme.lower()}.png")
        picture = page.locator(".jp-RenderedHTML [role=img]")
        assert is_all_in_view(picture)
        picture.screenshot(path=SHOTS / f"picture-{theme.lower()}.png")
        page.locator(".jp-RenderedHTML").last.screenshot(path=SHOTS / "segments.png")
        page.locator(".jp-Cell .cm-content").last.click()
        run(page, "notebook:run-cell")
        expect(page.get_by_text(f"repeats True with {leaves} leaves")).to_be_visible()
        run(page, "docmanager:save")
    saved = (tmp_path / "a.ipynb").read_text("utf-8")
    assert "at=80" in saved  # so the widget's state is there
    assert not any(value in saved for value in ("C0001", "40.71", "66.67"))


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_marimo(browser, tmp_path, theme):
    from playwright.sync_api import expect

    widget = "explorer = mo.ui.anywidget(tree.explore(data, held_out=held_out))\nexplorer"
    source = "import marimo\napp = marimo.App()\n"
    for cell in ("import marimo as mo" + SETUP, widget, "large.to_html(data=held_out)", CHECK):
        source += "@app.cell\ndef _():\n" + "".join(f"    {line}\n" for line in cell.splitlines())
    (tmp_path / "app.py").write_text(source)
    (tmp_path / ".marimo.toml").write_text(f'[display]\ntheme = "{theme}"\n')
    command = ["marimo", "run", "app.py", "--headless", "--host=127.0.0.1"]
    with served(browser, tmp_path, command, viewport={"width": 892, "height": 1100}) as page:
        leaves = edit_by_mouse_and_keyboard(page, f"marimo-{theme}")
        expect(page.get_by_text(f"repeats True with {leaves} leaves")).to_be_visible()
        picture = page.locator("div[role=img]")
        picture.screenshot(path=SHOTS / f"marimo-picture-{theme}.png")
        assert picture.bounding_box()["width"] <= 700
        assert is_all_in_view(picture)
