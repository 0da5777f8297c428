import os
import shutil

import pytest


@pytest.fixture(scope="module")
def browser():
    """Chromium, or the Firefox whose path is in FRAMETREE_TEST_FIREFOX."""
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=90_000)  # a first fit may have to compile
    with sync_playwright() as driver:
        if firefox := os.environ.get("FRAMETREE_TEST_FIREFOX"):
            yield driver.firefox.launch(channel="moz-firefox", executable_path=firefox)
        else:
            yield driver.chromium.launch(executable_path=shutil.which("chromium"))
