import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.pipeline.report.chromium import NO_BACKGROUND_NETWORK


# Playwright runs an event loop, which must not outlive these tests.
@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=NO_BACKGROUND_NETWORK)


@pytest.fixture
def page(browser):
    """Fails its test if a script throws, or if the page asks the network for anything."""
    page, problems = browser.new_page(offline=True), []
    page.on("pageerror", lambda error: problems.append(error))
    page.on(
        "request", lambda r: r.url.startswith(("file:", "data:", "blob:")) or problems.append(r)
    )
    yield page
    page.close()
    assert not problems
