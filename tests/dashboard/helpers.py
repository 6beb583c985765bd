"""Talking to the pages as htmx does, and finding things in a browser."""

import json
from html import unescape

from django.utils.html import strip_tags
from playwright.sync_api import expect

from queuedeck.templatetags.queuedeck_links import action_url

HTMX = {"HX-Request": "true", "HX-Request-Type": "partial", "HX-Source": "form#action"}


def submit(client, name, queue="", target="", /, query=None, **fields):
    return client.post(action_url(name, queue, target, **query or {}), fields, headers=HTMX)


def said(response):
    """The text of a page or a dialog, or the message of a toast."""
    if "queuedeck:answer" in response.get("HX-Trigger", ""):
        return json.loads(response["HX-Trigger"])["queuedeck:answer"]["message"]
    return " ".join(unescape(strip_tags(response.content.decode())).split())


def row(page, text):
    return page.locator("main tbody tr").filter(has=page.get_by_text(text, exact=True))


def button(place, name):
    return place.get_by_role("button", name=name, exact=True)


def confirm(page, question, toast):
    """Checks the open dialog's question, agrees, and waits for the answer."""
    expect(page.locator("#dialog")).to_contain_text(question)
    page.click("#confirm")
    expect_toast(page, toast)


def expect_toast(page, text):
    expect(page.locator("#toasts")).to_contain_text(text)


def refresh(page):
    """Brings the next live refresh forward, and waits until the page has taken it in."""
    before = page.get_attribute("#pulse", "data-now")
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    expect(page.locator("#pulse")).not_to_have_attribute("data-now", before)
