"""Changing things in a browser."""

import json
import re
import threading
from pathlib import Path

from playwright.sync_api import expect

from queuecore import RawJson, ops
from queuecore.ops.inspect.listing import list_ids
from queuedeck.services.bulk import runner
from queuedeck.services.queries import matching
from queuedeck.services.queries.workers import list_workers
from tests.dashboard.helpers import button, confirm, expect_toast, row
from tests.queuecore.ops.helpers import fail_next, fill, finish_all, nonzero_counts
from tests.support import wait_until


def choose(page, menu, label):
    page.click(f"#{menu}-menu summary")
    page.locator(f"#{menu}-menu").get_by_text(label, exact=True).click()


def test_deleting_all_of_a_search_says_three_and_leaves_seven(console, queue):
    for number in range(10):
        queue.add("job")
        fail_next(queue, "disk full" if number < 3 else "timeout")
    console.goto("/jobs?queue=jobs&state=failed&q=error:disk")
    choose(console, "bulk", "Delete…")
    expect(console.locator("#question")).to_contain_text("Delete 3 failed jobs matching")
    expect(console.locator("#question")).to_contain_text("in jobs?")
    queue.add("job")
    fail_next(queue, "disk full, after the question")
    console.click("#confirm")
    expect(console.locator("body")).to_contain_text("Deleted 3 jobs.")
    errors = [job.error for job in queue.list_jobs("failed").items]
    assert errors == ["disk full, after the question", *["timeout"] * 7]


def test_retrying_all_of_jobs_that_always_fail_ends_with_each_run_once(console, queue, running):
    fill(queue, 50)
    finish_all(queue, failing=True)
    runs = []

    def fail(job):
        runs.append(job.id)
        raise RuntimeError("still broken")

    with running("jobs", fail, concurrency=10):
        console.goto("/failures")
        button(console, "Retry all").click()
        expect(console.locator("#question")).to_have_text("Retry 50 failed jobs in all queues?")
        console.click("#confirm")
        expect(console.locator("body")).to_contain_text("Retried 50 jobs.")
        wait_until(lambda: len(runs) >= 50 and nonzero_counts(queue) == {"failed": 50})
    assert len(runs) == len(set(runs)) == 50


def test_a_long_operation_shows_progress_outlives_the_page_and_stops(console, queue, monkeypatch):
    fill(queue, 3000)
    gate, change_chunk = threading.Semaphore(1), runner.change_chunk

    def one_at_a_time(*arguments, **options):
        assert gate.acquire(timeout=60)
        return change_chunk(*arguments, **options)

    monkeypatch.setattr(runner, "INLINE_SECONDS", 0)
    monkeypatch.setattr(runner, "change_chunk", one_at_a_time)
    console.goto("/jobs?queue=jobs&state=waiting")
    choose(console, "bulk", "Cancel…")
    confirm(console, "Cancel 3,000 waiting jobs in jobs?", "Started.")
    expect(console.locator("#status")).to_contain_text("of 3,000 changed")
    console.goto("/")
    expect(console.locator("#status progress")).to_be_visible()
    button(console.locator("#status"), "Stop").click()
    expect_toast(console, "is stopping")
    gate.release(10)
    expect(console.locator("#status")).to_contain_text("then stopped")
    assert 0 < queue.counts()["cancelled"] < 3000


def test_odd_names_work_in_every_link_and_touch_only_their_own_job(console, connection):
    queues = [connection.queue(name) for name in ("eu/mail", "a#b", "ü 50%")]
    for queue in queues:
        for job_id in ("order/7", "order", "a b?c"):
            queue.add(f"{job_id} in {queue.name}", job_id=job_id, delay=3600)
    for queue in queues:
        console.goto("/")
        console.get_by_role("link", name=queue.name, exact=True).click()
        console.locator(".tile", has_text="Delayed").click()
        console.get_by_role("link", name=f"order/7 in {queue.name}").click()
        button(console, "Promote").click()
        expect(console.locator("#state")).to_have_text("waiting")
        assert ops.run(queue, list_ids, "waiting").items == ["order/7"]

    console.goto("/jobs?state=delayed")
    for queue in queues:
        row(console, f"a b?c in {queue.name}").get_by_role("checkbox").check()
    button(console.get_by_role("toolbar"), "Delete").click()
    expect(console.locator("#question")).to_contain_text("Delete 3 selected jobs in 3 queues?")
    console.click("#confirm")
    expect(console.locator("#rows tr")).to_have_count(3)
    expect(console.get_by_role("toolbar")).to_be_hidden()
    assert [ops.run(queue, list_ids, "delayed").items for queue in queues] == [["order"]] * 3


def test_editing_keeps_digits_and_secrets_and_revealing_is_audited(console, queue):
    stored = '{"id":9007199254740993,"price":1.10,"auth":{"password":"hunter2-secret"},"n":"a"}'
    job = queue.add("job", RawJson(stored))
    console.goto(f"/queues/jobs/jobs/{job.id}")
    expect(console.locator("#data")).to_contain_text("9007199254740993")
    assert "hunter2" not in console.content()

    button(console, "Edit data").click()
    field = console.locator("#field-data")
    field.fill(field.input_value().replace('"a"', '"b"'))
    confirm(console, "Edit data", "is saved")
    assert queue.get_job(job.id).data_text == stored.replace('"a"', '"b"')

    choose(console, "job", "Duplicate")
    confirm(console, "Duplicate", "a copy of job 1")
    assert queue.get_job("2").data_text == queue.get_job("1").data_text

    button(console, "Reveal secrets").click()
    console.click("#confirm")
    expect(console.locator("#dialog")).to_contain_text("hunter2-secret")
    button(console, "Close").click()
    expect(console.locator("#dialog")).to_be_empty()
    console.goto("/audit")
    console.get_by_label("Action", exact=True).select_option("reveal_job")
    expect(console.locator("#entries tbody tr")).to_have_count(1)
    assert console.url.endswith("/audit?action=reveal_job")


def test_data_larger_than_djangos_cap_on_fields_can_be_saved(console, queue, settings):
    settings.DATA_UPLOAD_MAX_MEMORY_SIZE = 100_000
    job = queue.add("job", {"text": "many words " * 25_000})
    console.goto(f"/queues/jobs/jobs/{job.id}")
    expect(console.locator("#data")).to_contain_text("left out")
    button(console, "Edit data").click()
    confirm(console, "Edit data", "is saved")
    assert queue.get_job(job.id).data == {"text": "many words " * 25_000}


def test_an_export_can_be_imported_and_a_bad_line_imports_nothing(console, connection, queue):
    fill(queue, 3)
    other = connection.queue("other")
    other.add("first")
    console.goto("/jobs?queue=jobs")
    with console.expect_download() as download:
        choose(console, "bulk", "Export as JSON Lines")
    lines = Path(download.value.path()).read_bytes()
    assert [json.loads(line)["data"] for line in lines.splitlines()] == [{"n": n} for n in range(3)]

    def upload(content):
        file = {"name": "jobs.jsonl", "mimeType": "text/plain", "buffer": content}
        console.get_by_label("File").set_input_files(file)
        console.click("#confirm")

    console.goto("/queues/other")
    choose(console, "queue", "Import jobs")
    upload(lines + b"{oops\n")
    expect(console.locator("#dialog")).to_contain_text("Line 4:")
    assert other.counts()["waiting"] == 1
    upload(lines)
    expect_toast(console, "Imported 3 jobs")


def test_the_scheduler_editor_explains_and_previews_as_one_types(console, queue):
    queue.add("job")
    console.goto("/schedulers?queue=jobs")
    button(console, "New scheduler").click()
    console.get_by_label("Scheduler id").fill("report")
    console.get_by_label("Cron pattern", exact=True).fill("0 25 * * *")
    expect(console.locator("#question")).to_contain_text("25")
    console.get_by_label("Cron pattern", exact=True).fill("30 9 * * 1")
    console.locator("#field-tz").fill("Asia/Tokyo")
    expect(console.locator("#question li", has_text="09:30:00 JST")).to_have_count(5)
    confirm(console, "At 09:30, on Monday", "is saved")
    assert queue.get_job_scheduler("report").tz == "Asia/Tokyo"

    button(row(console, "report"), "Edit").click()
    console.get_by_text("At an interval").click()
    console.get_by_label("Every").fill("90m")
    confirm(console, "Every 90 minutes", "is saved")
    expect(row(console, "report")).to_contain_text("Every 90 minutes")


def test_the_count_follows_the_fields_of_a_destructive_dialog(console, queue):
    fill(queue, 2)
    finish_all(queue)
    fill(queue, 5)
    finish_all(queue, failing=True)
    console.goto("/")
    button(row(console, "jobs"), "Clean").click()
    expect(console.locator("#question")).to_contain_text("Delete 2 completed jobs from jobs?")
    console.get_by_label("State").select_option("failed")
    confirm(console, "Delete 5 failed jobs from jobs?", "Deleted 5")
    assert nonzero_counts(queue) == {"completed": 2}


def test_a_search_and_its_count_go_on_in_steps_until_every_job_is_reached(
    console, queue, monkeypatch
):
    queue.add_bulk([{"name": "rare" if n % 100 == 0 else "usual"} for n in range(6000)])
    run = matching.Scan.run
    monkeypatch.setattr(matching.Scan, "run", lambda scan, _, *more: run(scan, 0, *more))
    steps = []
    is_step = re.compile("cursor=|step=preview").search
    console.on("request", lambda request: is_step(request.url) and steps.append(request.method))
    console.goto("/jobs?q=rare")
    expect(console.locator(".scan")).to_contain_text("50 matches so far.")
    button(console, "Search on").click()
    expect(console.locator(".scan")).to_contain_text("60 matches. The search is complete.")
    expect(console.locator("#rows [data-row]")).to_have_count(60)
    choose(console, "bulk", "Delete…")
    expect(console.locator("#question")).to_contain_text("Delete 60 jobs matching “rare”")
    assert {"GET", "POST"} == set(steps)


def test_a_worker_is_paused_and_resized_from_its_row(console, queue, running, caller):
    queue.add("job", delay=3600)
    with running("jobs", lambda job: None, concurrency=2):
        console.goto("/workers")
        button(row(console, "web-1"), "Set concurrency").click()
        console.get_by_label("Concurrency", exact=True).fill("7")
        confirm(console, "jobs (now 2)", "run 7 at once")
        button(row(console, "web-1"), "Pause").click()
        wait_until(lambda: list_workers(caller).items[0].state == "paused")
        console.reload()
        expect(row(console, "web-1")).to_contain_text("0 of 7")
        expect(row(console, "web-1")).to_contain_text("Paused")


def test_a_token_is_shown_once_works_and_can_be_revoked(console, client):
    console.goto("/tokens")
    button(console, "Create token").click()
    console.get_by_label("Name").fill("deploys")
    console.click("#confirm")
    headers = {"Authorization": f"Bearer {console.inner_text('#secret')}"}
    assert client.get("/api/v1/queues", headers=headers).status_code == 200
    button(console, "Close").click()
    button(row(console, "deploys"), "Revoke").click()
    confirm(console, "Revoke token deploys?", "Revoked")
    assert client.get("/api/v1/queues", headers=headers).status_code == 401
