"""Headless Chromium, driven by Playwright."""

import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

FLAGS = ["--no-sandbox", "--disable-background-networking", "--disable-component-update", "--disable-sync"]


# No wider in scope: while Playwright lives it holds this thread's event loop, which async tests need.
@pytest.fixture(scope="module")
def browser():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=path, args=FLAGS) as chromium:
        yield chromium


@pytest.fixture
def page(browser):
    errors = []
    with browser.new_context(locale="en-US", viewport={"width": 1280, "height": 800}) as context:
        context.on("weberror", lambda raised: errors.append(raised.error.stack or raised.error.message))
        yield context.new_page()
    assert not errors, "uncaught in the page:\n" + "\n".join(errors)
