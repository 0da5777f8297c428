"""Serve notebooks on loopback, and open them in a headless browser."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import time

import nbformat
from tables import ROOT

SHOTS = ROOT / "build/screenshots"


def notebook_of(cells):
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    return nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, cells)], metadata=kernel)


@contextlib.contextmanager
def served(browser, folder, command, path="", **look):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    homes = "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "IPYTHONDIR", "XDG_CONFIG_HOME"
    env = os.environ | dict.fromkeys(homes, str(folder))
    env |= {
        "PYTHONPATH": f"{ROOT}{os.pathsep}{ROOT / 'tests'}",
        "MARIMO_SERVER_SKIP_UPDATE_CHECK": "1",
    }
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
def jupyterlab(browser, folder, notebook, theme="Light"):
    """Open a notebook that is not trusted. Running a cell makes its output so."""
    nbformat.write(notebook, folder / "a.ipynb")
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
        yield page


def run(page, command):
    page.evaluate("async (name) => { await window.jupyterapp.commands.execute(name) }", command)


@contextlib.contextmanager
def marimo(browser, folder, cells, theme):
    source = "import marimo\napp = marimo.App()\n"
    for cell in cells:
        source += "@app.cell\ndef _():\n" + "".join(f"    {line}\n" for line in cell.splitlines())
    (folder / "app.py").write_text(source)
    (folder / ".marimo.toml").write_text(f'[display]\ntheme = "{theme}"\n')
    command = ["marimo", "run", "app.py", "--headless", "--host=127.0.0.1"]
    with served(browser, folder, command, viewport={"width": 892, "height": 1100}) as page:
        yield page
