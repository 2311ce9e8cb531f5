import shutil
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright


# Not for the whole session: Playwright keeps an event loop running in the main thread.
@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if chromium is None:
        pytest.skip("the page's tests need Chromium on PATH: apt-get install chromium")
    camera = ["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=camera)


@pytest.fixture
def console_errors():
    """A test that provokes errors checks and removes them. Any that are left fail it."""
    errors = []
    yield errors
    assert errors == []


@pytest.fixture
def page(browser, console_errors):
    hosts = set()

    def note_request(request):
        hosts.add(urlsplit(request.url.removeprefix("blob:")).netloc)

    def note_message(message):
        if message.type == "error":
            console_errors.append(message.text)

    with browser.new_context(viewport={"width": 1200, "height": 900}) as context:
        context.on("request", note_request)
        page = context.new_page()
        page.on("console", note_message)
        page.on("pageerror", lambda error: console_errors.append(error.message))
        yield page
    assert len(hosts) == 1
