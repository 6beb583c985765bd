"""An operator deals with a workflow in the console."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from playwright.sync_api import expect

from queuecore import Worker
from queuedeck.templatetags.queuedeck_links import link
from tests.dashboard.conftest import MARKUP
from tests.dashboard.helpers import button, confirm, expect_toast, row
from tests.support import wait_until


@pytest.fixture
def work(redis_url, prefix):
    def order(job):
        job.step("reserve", str, "shelf 4")
        job.step(MARKUP, dict, note=MARKUP, password="hunter2-secret")
        answer = job.wait_for("approved", timeout=3600)
        job.step("ship", lambda: 1 / answer["vans"])

    worker = Worker(redis_url, prefix=prefix)
    worker.register("jobs", order)
    with ThreadPoolExecutor(1) as thread:  # Playwright has an event loop in this one.
        yield lambda: thread.submit(worker.run, burst=True).result()


def test_finding_a_waiting_job_signalling_it_and_retrying_it_from_a_step(console, queue, work):
    job = queue.add("order")
    work()
    console.goto(link("waits"))
    row(console, "approved").get_by_role("link", name="approved").click()
    expect(row(console, "order")).to_contain_text("Waits for the signal “approved”")
    row(console, "order").get_by_role("link", name="order").click()
    expect(console.locator("#steps summary b")).to_have_text(["reserve", MARKUP, "approved"])
    assert "hunter2" not in console.content()

    button(console.locator("#waiting"), "Send signal").click()
    expect(console.locator("#field-name")).to_have_value("approved")
    console.fill("#field-data", '{"vans": 0}')
    console.click("#confirm")
    expect_toast(console, "has the signal “approved”, and goes on")
    work()

    console.reload()
    expect(console.locator("#step-4 pre")).to_have_text("division by zero")
    console.click("#step-3 summary")
    button(console.locator("#step-3"), "Retry from here").click()
    expect(console.locator("#dialog")).to_contain_text("1 completed step will lose its result")
    console.select_option("#field-step", label="The start")
    confirm(console, "3 completed steps will lose their results", "runs again from the start")
    assert queue.get_job(job.id).steps == []


def test_the_timeline_shows_the_step_that_a_job_hangs_in(console, queue, redis_url, prefix):
    may_end = threading.Event()

    def order(job):
        job.step("reserve", str, "shelf 4")
        job.step("charge", may_end.wait)

    worker, job = Worker(redis_url, prefix=prefix), queue.add("order")
    worker.register("jobs", order)
    with ThreadPoolExecutor(1) as thread:
        thread.submit(worker.run, burst=True)
        try:
            wait_until(lambda: queue.get_job(job.id).unfinished_steps)
            console.goto(link("job", queue.name, job.id))
            expect(console.locator("#step-2 summary")).to_contain_text(
                re.compile(r"is running\s*\d")
            )
            queue.cancel_job(job.id)
        finally:
            may_end.set()
    console.reload()
    expect(console.locator("#step-2 summary")).to_contain_text("the attempt ended in this step")
    console.emulate_media(color_scheme="dark")
