"""What a count or a search opens, and that it stays."""

from playwright.sync_api import expect

from tests.dashboard.helpers import button, confirm
from tests.queuecore.ops.helpers import fill


def test_results_found_by_searching_on_stay_after_an_action(console, queue):
    fill(queue, 174)
    console.goto("/jobs?q=data.n:*&state=waiting")
    rows = console.locator("#rows [data-row]")
    for shown in (100, 150):
        button(console, "Search on").click()
        expect(rows).to_have_count(shown)

    def cancel(job_id):
        its_row = console.locator(f"[id='j-jobs/{job_id}']")
        button(its_row, "Cancel").click()
        confirm(console, "Cancel", "ancelled")
        expect(its_row).to_have_count(0)

    cancel("120")
    expect(rows).to_have_count(149)
    button(console, "Search on").click()
    expect(rows).to_have_count(150)
    button(console, "Search on").click()
    expect(console.locator(".scan")).to_contain_text("173 matches.")
    cancel("170")
    expect(console.locator(".scan")).to_contain_text("172 matches. The search is complete.")
    expect(rows).to_have_count(172)


def test_named_rows_show_no_job_of_a_hidden_queue(client, make_user, deck, connection):
    for name in ("mail", "billing"):
        connection.queue(name).add(f"{name}-report")
    client.force_login(make_user("viewer", queues=["mail"]))
    page = client.post("/jobs?q=report", {"shown": "mail/1 billing/1 mail/meta x"}).content
    assert b"mail-report" in page
    assert b"billing" not in page


def test_the_overviews_ready_count_opens_that_many_jobs(console, queue):
    fill(queue, 2)
    fill(queue, 30, priority=5)
    queue.add("later", delay=3600)
    for place in (".tile:has-text('Ready')", "tbody a:text-is('32')"):
        console.goto("/")
        console.click(place)
        expect(console.locator("#rows [data-row]")).to_have_count(32)
        expect(console.locator(".side [aria-current]").first).to_have_text("Ready32")
