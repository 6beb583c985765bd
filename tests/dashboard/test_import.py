"""The question before an import, and the options of the Add job form."""

from playwright.sync_api import expect

from queuedeck.services.transfer.export import export_jobs
from tests.dashboard.helpers import confirm, submit
from tests.queuecore.ops.helpers import fill
from tests.queuedeck.services.queries.test_round_trip import EVERY_OPTION, STORED

MERGED = "Import 3 jobs into copy? The file has jobs of 2 queues, and all go into copy: mail (2)"


def open_import(console, caller, connection):
    for name, count in [("mail", 2), ("billing", 1)]:
        fill(connection.queue(name), count)
    content = b"".join(export_jobs(caller, "csv").chunks)
    connection.queue("copy").pause()
    console.goto("/queues/copy")
    console.click("#queue-menu summary")
    console.get_by_role("button", name="Import jobs").click()
    return {"name": "jobs.csv", "mimeType": "text/csv", "buffer": content}


def test_choosing_a_file_shows_what_was_understood(console, caller, connection):
    file = open_import(console, caller, connection)
    console.set_input_files("#field-content", file)
    expect(console.locator("#question")).to_contain_text(MERGED)
    console.get_by_label("Keep the queues").check()
    confirm(console, "Each goes to the queue that it came from", "Imported 3 jobs")
    assert connection.queue("mail").counts()["waiting"] == 4


def test_queues_are_not_merged_before_the_question_was_shown(console, caller, connection):
    file = open_import(console, caller, connection)
    console.route("**/*step=preview*", lambda route: route.fulfill(status=204))
    console.set_input_files("#field-content", file)
    console.click("#confirm")
    expect(console.locator("#question")).to_contain_text(MERGED)
    assert connection.queue("copy").counts()["waiting"] == 0
    confirm(console, MERGED, "Imported 3 jobs")


def test_a_question_whose_count_has_changed_is_asked_again(console, caller, connection):
    file = open_import(console, caller, connection)
    copy = connection.queue("copy")
    copy.add("old", job_id="own")
    rows = b"id,state,name,data,opts,queue\n" + b'own,failed,a,{},"{""jobId"":""own""}",one\n'
    console.set_input_files("#field-content", file | {"buffer": rows + b"2,failed,b,{},{},two"})
    expect(console.locator("#question")).to_contain_text("Import 1 job into copy?")
    copy.remove_job("own")
    console.click("#confirm")
    confirm(console, "Import 2 jobs into copy?", "Imported 2 jobs")


def test_the_form_takes_every_option(client, administrator, deck, queue):
    typed = {name: str(value) for name, value in EVERY_OPTION.items()}
    typed |= {"timeout_ms": "5s", "backoff_ms": "2s", "result_ttl_ms": "1m"}
    typed |= {"remove_on_fail": '{"count": 7, "age_ms": 9000}'}
    client.force_login(administrator)
    assert submit(client, "add_job", "jobs", **typed).status_code == 204
    assert queue.get_job("own").opts == STORED
