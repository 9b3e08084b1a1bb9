"""A page in a headless browser, which fails its test if a script throws or asks for anything outside this machine."""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

LOCAL = ("http://127.0.0.1:", "file:", "data:", "blob:")
expect.set_options(timeout=30_000)


def installed(variable, *names):
    """The path of a browser. Without it the test is skipped, unless REQUIRE_BROWSER is set."""
    if path := os.environ.get(variable) or next(filter(None, map(shutil.which, names)), None):
        return path
    stop = pytest.fail if os.environ.get("REQUIRE_BROWSER") else pytest.skip
    return stop(f"no browser: put {names[0]} on PATH, or set {variable}")


@contextmanager
def watched_page(browser):
    faults = []

    def note_if_outside(request):
        if not request.url.startswith(LOCAL):
            faults.append(request.url)

    with browser.new_context(viewport={"width": 1360, "height": 900}) as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", note_if_outside)
        yield page
    assert not faults


@pytest.fixture(scope="module")
def playwright():
    with sync_playwright() as playwright:
        yield playwright


@pytest.fixture(scope="module")
def chromium(playwright):
    with playwright.chromium.launch(executable_path=installed("CHROMIUM", "chromium", "chromium-browser")) as browser:
        yield browser


@pytest.fixture(scope="module")
def firefox(playwright):
    """An ordinary Firefox, which this channel drives through WebDriver BiDi."""
    path = installed("FIREFOX", "firefox-esr", "firefox")
    with playwright.firefox.launch(channel="moz-firefox", executable_path=path) as browser:
        yield browser


@pytest.fixture
def page(chromium):
    with watched_page(chromium) as page:
        yield page


@pytest.fixture
def firefox_page(firefox):
    with watched_page(firefox) as page:
        yield page
