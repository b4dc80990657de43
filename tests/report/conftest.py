import os
import shutil

import pytest
from support.browser import Tab


@pytest.fixture(scope="module")
def browser():
    """Playwright runs an event loop, which must not outlast these tests."""
    if not (path := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=30_000)  # as long as for anything else, on a loaded machine
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def show(browser, tmp_path):
    """Opens a result's report, or a file. A console message or a request fails the test."""
    tabs = []

    def show(result, **options):
        path = result
        if hasattr(result, "report"):
            result.report(path := tmp_path / f"{len(tabs)}.html")
        for earlier in tabs:
            earlier.page.close()
        tabs.append(Tab(browser, path, **options))
        return tabs[-1]

    yield show
    for tab in tabs:
        tab.page.close()
    assert [trouble for tab in tabs for trouble in tab.troubles] == []
