"""Questions in a browser: the keyboard's focus, where one lands, and the admin's "Select all"."""

import re

from playwright.sync_api import expect

from queuedeck.templatetags.queuedeck_links import link
from tests.core.helpers import fill, nonzero_counts
from tests.pages.helpers import button, confirm
from tests.support import wait_until


def test_escape_gives_the_focus_back_to_the_menu(console, queue):
    fill(queue, 1)
    console.goto("/queues/jobs")
    menu = console.locator("#queue-menu")
    menu.locator("summary").press("Enter")
    menu.get_by_role("button", name="Drain").press("Enter")
    expect(console.locator("#question")).to_be_visible()
    console.keyboard.press("Escape")
    expect(menu.locator("summary")).to_be_focused()


def test_stopping_a_worker_from_its_page_leads_to_the_list(console, running):
    with running("jobs", lambda job: None) as worker:
        console.goto(link("worker", worker.id))
        button(console, "Stop").click()
        confirm(console, "Stop 1 worker", "Asked worker web-1 to stop.")
        expect(console.locator("h1")).to_have_text("Workers")


def test_the_admin_selects_all_that_a_search_matches(console, queue):
    queue.add_bulk([{"name": "odd" if n % 2 else "even"} for n in range(130)])
    console.goto("/admin/queuedeck/job/?q=name:odd")
    console.locator("#action-toggle").check()
    button(console, "Select all matching jobs").click()
    console.locator("select[name=action]").select_option(label="Delete")
    console.locator("button[name=index]").click()
    expect(console.locator(".qd-questions")).to_contain_text("Delete 65 jobs matching")
    button(console, "Yes, delete").click()
    wait_until(lambda: nonzero_counts(queue) == {"waiting": 65})
    assert {job.name for job in queue.get_jobs()} == {"even"}


def test_a_warning_does_not_cover_the_field_that_caused_it(console, queue):
    fill(queue, 1)
    console.set_viewport_size({"width": 390, "height": 700})
    console.goto("/queues/jobs")
    button(console, "Add job").click()
    console.locator("#action summary").click()
    field = console.locator("#action [name=priority]")
    field.evaluate("field => field.scrollIntoView({block: 'end'})")
    field.fill("high")
    expect(console.locator("#question")).to_contain_text("default priority")

    def is_clear():
        box = field.bounding_box()
        return box["y"] + box["height"] <= console.locator("#question").bounding_box()["y"]

    wait_until(is_clear)


def test_a_long_hold_is_told_in_hours_and_minutes(console, queue):
    queue.rate_limit(3 * 3600 + 1800)
    console.goto("/queues/jobs")
    expect(console.locator("main")).to_contain_text(re.compile(r"another 3 hours \d+ minutes\."))
