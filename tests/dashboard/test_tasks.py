"""Six everyday tasks. Each starts at the overview and may take five clicks, plus typing."""

import asyncio
from datetime import datetime, time, timedelta
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from queuecore import ops
from queuecore.ops.consume import outcomes
from queuecore.ops.inspect.listing import list_ids
from queuedeck.auth.roles import set_role
from queuedeck.services.actions import perform
from queuedeck.templatetags.queuedeck_links import link
from tests.dashboard.helpers import button, confirm, expect_toast, row
from tests.queuecore.ops.helpers import claim, fill, finish
from tests.support import wait_until

COUNT_CLICKS = """addEventListener("mousedown", () => {
  sessionStorage.clicks = Number(sessionStorage.clicks ?? 0) + 1
}, true)"""


@pytest.fixture
def start(signed_in, operator):
    """Opens the overview as an operator. The browser itself counts the clicks from there."""
    page = signed_in(operator)
    page.add_init_script(COUNT_CLICKS)

    def at_the_overview():
        page.goto("/")
        return page

    yield at_the_overview
    assert 1 <= page.evaluate("Number(sessionStorage.clicks)") <= 5


def section(page, name):
    page.get_by_role("navigation", name="Sections").get_by_role("link", name=name).click()


def test_find_one_customers_job_among_100_000(start, queue):
    for first in range(0, 100_000, 10_000):
        numbers = range(first, first + 10_000)
        queue.add_bulk([{"name": "bill", "data": {"to": f"c{n}@example.com"}} for n in numbers])
    page = start()
    page.get_by_label("Search all jobs").click()
    page.keyboard.type("C99321@example\n")
    expect(page.locator(".scan")).to_contain_text("1 match. The search is complete.")
    page.get_by_role("link", name="bill").click()
    expect(page.locator("#data")).to_contain_text("c99321@example.com")


def test_retry_only_one_cause_of_failure(start, queue):
    fill(queue, 600)
    smtp = set()
    while jobs := claim(queue, 500):
        smtp |= {job.id for job in jobs if int(job.id) % 5 == 0}
        errors = [
            f"SMTP timeout after {job.id} ms" if job.id in smtp else f"No user {job.id}"
            for job in jobs
        ]
        finish(queue, *(outcomes.failed(j, e, e, None) for j, e in zip(jobs, errors, strict=True)))
    page = start()
    section(page, "Failures")
    button(page.locator("li", has_text="SMTP timeout"), "Retry these 120").click()
    expect(page.locator("#question")).to_have_text("Retry 120 failed jobs of this cause in jobs?")
    page.click("#confirm")
    expect(page.locator("#causes li")).to_have_count(1)
    assert set(ops.run(queue, list_ids, "waiting").items) == smtp
    assert queue.counts()["failed"] == 480


def test_stop_a_hung_job(start, deck, queue, running):
    deck(LONG_RUNNING_SECONDS=0.0)
    job, stopped = queue.add("hung", attempts=5), []

    async def hang(job):
        try:
            await asyncio.Event().wait()
        finally:
            stopped.append(job.id)

    with running("jobs", hang):
        wait_until(lambda: queue.counts()["active"])
        page = start()
        section(page, "Workers")
        page.get_by_role("link", name="Leases", exact=True).click()
        expect(row(page, "hung")).to_contain_text("Running long")
        expect(row(page, "hung")).to_contain_text("web-1")
        button(row(page, "hung"), "Cancel").click()
        confirm(page, "A Node handler cannot be interrupted", "is cancelled")
        assert wait_until(lambda: stopped) == [job.id]
    assert queue.get_job_state(job.id) == "cancelled"


def test_move_a_job_to_nine_tomorrow_in_a_named_zone(start, queue):
    job, tokyo = queue.add("reminder", delay=3600), ZoneInfo("Asia/Tokyo")
    nine = datetime.combine(datetime.now(tokyo).date() + timedelta(days=1), time(9), tokyo)
    page = start()
    page.locator(".tile", has_text="Delayed").click()
    button(row(page, "reminder"), "Reschedule").click()
    page.get_by_label("Date and time").fill(f"{nine:%Y-%m-%dT%H:%M}")
    page.locator("#dialog").get_by_label("Time zone").fill("tokyo")
    confirm(page, f"{nine:%Y-%m-%d} 09:00:00 JST", "09:00:00 JST")
    assert queue.get_job(job.id).run_at == nine

    page.context.add_cookies([{"name": "queuedeck_zone", "value": "Asia/Tokyo", "url": page.url}])
    page.goto(link("job", "jobs", job.id))
    expect(page.locator("#run-at")).to_have_text(f"{nine:%Y-%m-%d} 09:00:00 JST")


def test_see_who_paused_a_queue_and_why(start, queue, caller):
    queue.add("job")
    perform(caller, "pause_queue", "jobs", reason="database upgrade")
    page = start()
    expect(row(page, "jobs")).to_contain_text("ago by boss: database upgrade")
    row(page, "jobs").get_by_role("link", name="jobs").click()
    expect(page.locator("#blocker-paused")).to_contain_text("by boss: database upgrade")
    expect(page.locator("#history")).to_contain_text("by boss: database upgrade")


def test_pause_a_schedule(start, queue, operator):
    set_role(operator, "admin")
    queue.upsert_job_scheduler("nightly", "0 3 * * *")
    page = start()
    section(page, "Schedulers")
    button(row(page, "nightly"), "Pause").click()
    expect_toast(page, "is paused")
    expect(row(page, "nightly")).to_contain_text("Paused")
    assert queue.get_job_scheduler("nightly").paused
