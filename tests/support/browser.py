"""A real Chromium. Any console error or CSP violation on any of its pages fails the test.

def test_something(page): ...             # a blank page, for a server that the test starts
def test_something(signed_in, user):
    page = signed_in(user)                # on `live_server`, so page.goto("/admin/") works
"""

import pytest

from tests.support import find_program

FLAGS = ["--disable-gpu", "--disable-quic"]
TIMEOUT_MS = 30_000
# Chromium logs each 4xx or 5xx answer. For a page, that is how a refusal is meant to arrive.
STATUS_LOG = "Failed to load resource: the server responded"


def launch(playwright, *flags):
    program = find_program("chromium", "chromium-browser", "google-chrome")
    return playwright.chromium.launch(executable_path=program, args=[*FLAGS, *flags])


def watch(context, problems):
    """Collect what goes wrong on the context's pages. Chromium logs CSP violations as errors."""

    def on_console(message):
        if message.type == "error" and not message.text.startswith(STATUS_LOG):
            problems.append(message.text)

    def on_response(response):
        is_asset = response.request.resource_type in ("script", "stylesheet", "image", "font")
        if response.status == 500 or (is_asset and response.status >= 400):
            problems.append(f"{response.status} for {response.url}")

    context.on("console", on_console)
    context.on("response", on_response)
    context.on("weberror", lambda error: problems.append(str(error.error)))


@pytest.fixture(scope="module")
def browser():
    # Per module: Playwright keeps an event loop running, which would break asyncio.run() later.
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=TIMEOUT_MS)
    with pytest.MonkeyPatch.context() as patch, sync_playwright() as playwright:
        patch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "1")  # Django takes that loop for async code.
        chromium = launch(playwright)
        yield chromium
        chromium.close()


@pytest.fixture
def browser_problems():
    """What went wrong so far. A test that expects a problem checks for it and clears the list."""
    return []


@pytest.fixture
def new_page(browser, browser_problems):
    """Opens a page in a fresh profile. Options are those of Playwright's new_context()."""
    contexts = []

    def open_page(**options):
        defaults = {"viewport": {"width": 1400, "height": 900}, "timezone_id": "UTC"}
        context = browser.new_context(**defaults | options)
        context.set_default_timeout(TIMEOUT_MS)
        watch(context, browser_problems)
        contexts.append(context)
        return context.new_page()

    yield open_page
    seen = list(browser_problems)
    for context in contexts:
        context.close()
    assert seen == []


@pytest.fixture
def page(new_page):
    return new_page()


@pytest.fixture
def signed_in(live_server, transactional_db, new_page):
    from django.test import Client

    def open_page(user, **options):
        client = Client()
        client.force_login(user)
        page = new_page(base_url=live_server.url, **options)
        page.context.add_cookies(
            [
                {"name": name, "value": cookie.value, "url": live_server.url}
                for name, cookie in client.cookies.items()
            ]
        )
        return page

    return open_page
