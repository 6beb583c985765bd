"""What an operator is told, so as to act on the right jobs."""

import re

import pytest
from playwright.sync_api import expect

from queuecore.ops.consume import outcomes
from queuecore.ops.inspect.search.causes import find_cause
from queuedeck.services.forms.fields import ZoneField
from queuedeck.templatetags.queuedeck_links import action_url, link
from tests.dashboard.helpers import HTMX, button, confirm, row, said
from tests.queuecore.ops.helpers import claim, complete_next, fail_next, finish


def test_the_flow_tree_nests_marks_this_job_and_leads_to_the_others(console, queue):
    region = {"name": "region", "children": [{"name": "sales"}]}
    flow = queue.add_flow({"name": "close", "children": [region]})
    complete_next(queue)
    console.goto(link("job", "jobs", flow.job.id))
    expect(console.locator("#flow [aria-current]")).to_have_text("close")
    leaf = console.locator("#flow li li li")
    expect(leaf).to_contain_text("completed")
    leaf.get_by_role("link", name="sales").click()
    expect(console.locator("#flow [aria-current]")).to_have_text("sales")
    expect(console.locator("#flow a")).to_have_text(["close", "region", "sales"])


def test_a_long_log_opens_at_its_newest_line(console, queue):
    job = queue.add("job")
    claim(queue)
    for number in range(60):
        queue.add_job_log(job.id, f"step {number}")
    console.goto(link("job", "jobs", job.id))
    expect(console.get_by_text("step 59")).to_be_in_viewport()
    expect(console.locator("#facts")).to_contain_text("0 made, 1 running")


def test_a_job_retried_past_its_attempts_is_shown_without_that_limit(web, queue):
    def shown():
        row = re.search(r'"num muted wide">(.*?)<', web.get("/jobs").text)[1]
        page = re.search(r"Attempts ?(.*?) ?Priority", said(web.get(link("job", "jobs", "1"))))[1]
        admin = said(web.get("/admin/queuedeck/job/jobs/1/change/"))
        return row, page, re.search(r"Attempts:? ?(\d+(?: of \d+)?)", admin)[1]

    queue.add("job", attempts=2)
    fail_next(queue, retry_in_ms=0)
    fail_next(queue)
    assert shown() == ("2/2", "2 made of 2", "2 of 2")
    queue.retry_job("1")
    (job,) = claim(queue)
    assert shown() == ("3", "2 made, 1 running", "2")
    finish(queue, outcomes.failed(job, "boom", "", None))
    assert shown() == ("3", "3 made", "3")


def test_the_selection_bar_offers_what_suits_the_ticked_rows(console, queue):
    queue.add("broken")
    fail_next(queue)
    queue.add("later", delay=3600)
    console.goto("/jobs")
    offered = console.locator(".picked [data-states]:visible")
    row(console, "broken").get_by_role("checkbox").check()
    expect(offered).to_have_text(["Retry", "Reschedule", "Move", "Delete"])
    row(console, "later").get_by_role("checkbox").check()
    expect(offered).to_have_count(7)


def test_the_keys_move_between_causes_and_retry_the_focused_one(console, queue):
    for reason in ("disk 1 is full", "disk 2 is full", "timeout"):
        queue.add("job")
        fail_next(queue, reason)
    console.goto("/failures")
    expect(console.locator("[data-row]")).to_have_count(2)
    console.keyboard.type("jjr")
    confirm(console, "Retry 1 failed job of this cause", "Retried 1 job")


def test_retrying_a_cause_names_it_and_says_where_spread_jobs_went(console, queue):
    for reason in ("disk 1 is full", "disk 2 is full", "timeout"):
        queue.add("job")
        fail_next(queue, reason)
    console.goto("/failures")
    button(console, "Retry these 2").click()
    console.get_by_label("Spread over").fill("10m")
    confirm(console, "disk <n> is full", "delayed jobs, spread over 10 minutes")


@pytest.mark.parametrize("grouped", [False, True])
def test_a_list_of_one_cause_names_it(web, queue, grouped):
    for reason in ("disk 1 is full", "timeout", "timeout", "timeout"):
        queue.add("job")
        fail_next(queue, reason)
    if grouped:
        web.get("/failures")
    q = f"cause:{find_cause('disk 1 is full', '').key}"
    for search in (q, f"{q} name:other"):
        assert "one cause: disk <n> is full" in said(web.get(link("jobs", q=search)))
    for search in (f"-{q}", "disk", "cause:000000000000"):
        assert "one cause" not in said(web.get(link("jobs", q=search)))


def test_dialogs_name_the_job_and_the_states_they_cover(web, queue):
    job = queue.add("reminder", delay=3600)
    for name in ("cancel_job", "delete_job", "reschedule_job"):
        assert "reminder, due at" in said(web.get(action_url(name, "jobs", job.id), headers=HTMX))
    question = said(web.get(action_url("bulk_delete", "jobs"), headers=HTMX))
    assert "Delete 1 job in jobs? That includes any that are waiting," in question


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        ("Tokyo", "Asia/Tokyo"),
        (" new york", "America/New_York"),
        ("europe/berlin", "Europe/Berlin"),
        ("utc", "UTC"),
    ],
)
def test_a_zone_may_be_typed_as_its_city(typed, name):
    assert ZoneField().clean(typed) == name
