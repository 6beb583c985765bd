"""Job types, retrying jobs and memory, as an operator meets them."""

from playwright.sync_api import expect

from queuedeck.duties import Turn, memory
from queuedeck.models import AuditEntry
from queuedeck.services.queries import memory as memory_queries
from tests.dashboard.conftest import MARKUP
from tests.dashboard.helpers import button, confirm, row, said
from tests.queuedeck.services.queries.attempts import count_attempts, fail_as_told, work

FLAKY = {"name": MARKUP, "data": {"failures": 1}, "attempts": 2, "backoff": 600}


def test_from_the_worst_name_to_its_cause_and_its_jobs(console, queue, redis_url, running):
    queue.add_bulk([{"name": "fine"}] * 9 + [FLAKY] * 3)
    work(redis_url, queue)
    count_attempts()
    with running("jobs", fail_as_told, timeout=90):
        console.goto("/charts")
        console.get_by_role("link", name="Job types").click()
        names = console.locator("#job-types [data-row]")
        expect(names).to_have_text(["fine", MARKUP])
        console.get_by_role("link", name="Failure rate").click()
        expect(names).to_have_text([MARKUP, "fine"])
        expect(row(console, MARKUP)).to_contain_text("100%")
        console.fill("#name", "IMG")
        expect(names).to_have_text([MARKUP])

        names.click()
        expect(console.locator("#plot-failures canvas")).to_be_visible()
        expect(console.locator("#policy")).to_contain_text("1m 30s")
        expect(console.locator("#named-jobs tbody tr")).to_have_count(3)
        expect(console.locator("#causes")).to_contain_text("3 retrying")
        button(console, "Pause this name").click()
        confirm(console, "Pause", "are paused")
        expect(button(console, "Resume this name")).to_be_visible()
        assert list(queue.status().paused_job_names) == [MARKUP]
        console.locator("#causes li a").click()
        expect(console.locator("#cause")).to_contain_text("The mail server refused")
        expect(console.locator("main [data-row]")).to_have_count(3)


def test_retrying_jobs_are_under_failures_and_can_be_run_at_once(console, queue, redis_url):
    queue.add_bulk([FLAKY] * 3 + [{"name": "later", "delay": 600}])
    work(redis_url, queue)
    console.goto("/failures?queue=jobs")
    expect(console.locator("#retrying")).to_contain_text("3 jobs with attempts left")
    button(console, "Run the delayed ones now").click()
    expect(console.locator("#question")).to_contain_text("3 delayed jobs of this cause")
    confirm(console, "The mail server refused", "3")
    assert (queue.counts()["waiting"], queue.counts()["delayed"]) == (3, 1)


def test_a_pile_leads_to_its_retention(
    console, queue, redis_url, monkeypatch, session_client, viewer
):
    monkeypatch.setattr(memory_queries, "PILE_JOBS", 20)
    queue.add_bulk([{"name": "a", "data": {"failures": 1}}] * 25)
    work(redis_url, queue)
    count_attempts()
    memory.run(Turn())
    for address in ("/", "/memory"):
        text = said(session_client(viewer).get(address))
        assert "iling up" in text and "Set retention" not in text

    console.goto("/")
    expect(console.locator("#piles")).to_contain_text("jobs has 25 failed jobs in about")
    console.get_by_role("link", name="See the memory").click()
    button(row(console, "Failed"), "Set retention").click()
    console.get_by_label("At most").fill("5")
    confirm(console, "20", "The retention of failed jobs is set.")
    expect(row(console, "Failed")).to_contain_text("At most 5 jobs")
    assert AuditEntry.objects.get(action="set_retention").outcome == "done"
    console.goto("/")
    expect(console.locator("#piles")).to_have_count(0)
