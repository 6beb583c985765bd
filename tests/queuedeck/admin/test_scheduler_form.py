"""The scheduler editor, which the admin shares with the pages."""

from datetime import UTC, datetime

import pytest

from queuecore import ops
from queuedeck import jobs
from queuedeck.templatetags.queuedeck_links import action_url
from queuedeck.worker.schedules import ScheduleSync
from tests.queuecore.ops.helpers import complete_next, nonzero_counts
from tests.queuedeck.admin.test_admin import ROOT, act, answer

YEARLY = "0 3 1 1 *"


@pytest.fixture(params=["admin", "pages"])
def editor(request, session_client, administrator):
    """Opens the editor of scheduler `s`, and returns a function that sends it."""
    client = session_client(administrator)

    def in_admin():
        page = act(client, "scheduler", "save_scheduler", ("jobs", "s"))
        return lambda **changes: answer(client, page, **changes)

    def in_pages():
        url = action_url("save_scheduler", "jobs", "s")
        form = client.get(url, headers={"HX-Request": "true"}).context["form"]
        data = {field.name: field.value() for field in form if field.value() not in (None, False)}
        return lambda **changes: client.post(url, data | changes, headers={"HX-Request": "true"})

    return in_admin if request.param == "admin" else in_pages


def test_emptied_fields_are_emptied(editor, queue):
    end = datetime(2090, 1, 1, tzinfo=UTC)
    queue.upsert_job_scheduler("s", YEARLY, name="n", data=[1], attempts=2, limit=4, end=end)
    editor()(data="", opts=" ", name="", limit="", end="")
    saved = queue.get_job_scheduler("s")
    assert (saved.data_text, saved.opts, saved.name) == ("{}", {}, "s")
    assert (saved.limit, saved.end, queue.get_job(saved.pending_job_id).data) == (None, None, {})


def test_the_second_of_two_tabs_is_a_conflict(editor, queue):
    queue.upsert_job_scheduler("s", every=600)
    first, second = editor(), editor()
    complete_next(queue)
    first(data="[1]")
    refused = second(data="[2]")
    assert (refused.status_code, "has been changed since" in refused.text) == (409, True)
    assert queue.get_job_scheduler("s").data_text == "[1]"


def test_an_ended_scheduler_stays_ended(editor, queue):
    queue.upsert_job_scheduler("s", every=600, limit=1)
    complete_next(queue)
    editor()(data="[1]")
    saved = queue.get_job_scheduler("s")
    assert (saved.health, saved.data_text) == ("ended", "[1]")
    assert nonzero_counts(queue) == {"completed": 1}


def test_fields_left_alone_keep_what_the_form_cannot_show(editor, queue, raw):
    start = datetime(2020, 1, 1, 0, 0, 0, 500_000, tzinfo=UTC)
    queue.upsert_job_scheduler("s", every=600, start=start)
    complete_next(queue)
    raw.hdel(ops.ref(queue).key("repeat:s"), "tz")
    pending = queue.get_job_scheduler("s").pending_job_id
    raw.hset(ops.ref(queue).key(pending), "opts", "{}")
    editor()(data="[1]")
    saved = queue.get_job_scheduler("s")
    assert (saved.data_text, saved.start, saved.tz) == ("[1]", start, None)
    assert saved.pending_job_id == pending


def test_a_declared_scheduler_says_so(session_client, administrator, queue, monkeypatch):
    monkeypatch.setattr(jobs, "schedules", {})
    jobs.schedule("s", "jobs", pattern=YEARLY)
    ScheduleSync([])()
    client = session_client(administrator)
    assert "store it again" in act(client, "scheduler", "delete_scheduler", ("jobs", "s")).text
    assert f"{__name__} (stored)" in client.get(f"{ROOT}scheduler/jobs/s/change/").text
    queue.edit_job_scheduler("s", data=[1])
    assert f"{__name__}</span>, and edited since" in client.get("/queues/jobs/schedulers/s").text
