"""Bad input gets a message that names the cause, never a 500, and changes nothing."""

import json
import re
from datetime import timedelta
from html import unescape

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from queuedeck.services.actions import get_action
from queuedeck.services.forms.fields import DurationField
from queuedeck.templatetags.queuedeck_links import action_url
from queuedeck.templatetags.queuedeck_pages import json_code, span
from tests.dashboard.helpers import HTMX, said, submit
from tests.forms import FORMS

CRON = {"scheduler_id": "new", "mode": "time", "pattern": "0 9 * * *", "tz": "UTC"}
AT = {"mode": "time", "run_at": "2035-01-01T09:00"}
JUNK = ("", " ", "0", "-1", "9" * 30, "1e9", "é\0", "<b>", "[]", "9999-12-31T23:59", "99999999d")


@pytest.fixture
def unchanged(queue, raw):
    queue.add("job", {"n": 1})
    queue.upsert_job_scheduler("nightly", "0 3 * * *")

    def dump():
        keys = raw.scan_iter(f"{queue.prefix}:*", count=10_000)
        return {key: raw.execute_command("DUMP", key, NEVER_DECODE=True) for key in keys}

    before = dump()
    yield
    assert dump() == before


CHANGES = [
    ("retry_job", "404", {}, 404, "no job '404'"),
    ("retry_job", "1", {}, 409, "waiting"),
    ("promote_job", "1", {}, 409, "waiting"),
    ("edit_job", "1", {"data": "{oops"}, 400, "Not valid JSON"),
    ("edit_job", "1", {"data": "NaN"}, 400, "NaN"),
    ("edit_job", "1", {"data": "[" * 5000 + "]" * 5000}, 413, "200"),
    ("add_job", "", {"name": "x", "job_id": "meta"}, 400, "meta"),
    ("add_job", "", {"name": "x", "delay_ms": "5"}, 400, "with its unit"),
    ("reschedule_job", "1", {**AT, "run_at": "2035-02-30T09:00"}, 400, "is not a date and time"),
    ("reschedule_job", "1", {**AT, "run_at": ""}, 400, "required"),
    ("reschedule_job", "1", {**AT, "time_zone": "Mars/Base"}, 400, "Unknown time zone"),
    (
        *("reschedule_job", "1"),
        {**AT, "run_at": "2035-03-25T02:30", "time_zone": "Europe/Warsaw"},
        *(400, "skipped or repeated in Europe/Warsaw"),
    ),
    ("prioritize_job", "1", {"priority": "urgent"}, 400, "urgent"),
    ("save_scheduler", "", {**CRON, "pattern": "61 * * * *"}, 400, "61"),
    ("save_scheduler", "", {**CRON, "tz": "../etc"}, 400, "Unknown time zone"),
    ("save_scheduler", "", {**CRON, "scheduler_id": "nightly"}, 400, "with this id already"),
    ("pause_scheduler", "none", {}, 404, "none"),
    ("set_bands", "", {"bands": "vip many"}, 400, "not a name and then a number"),
    ("set_rate_limit", "", {"max": 5}, 400, "needs both"),
    ("obliterate_queue", "", {"typed_name": "job"}, 400, "That is not jobs"),
    ("bulk_delete", "", {}, 200, "Delete 2 jobs in jobs?"),
    ("run_command", "", {}, 404, "no action"),
]
ADDRESSES = [
    ("/queues/none", 404, "no queue 'none'"),
    ("/queues/jobs/jobs/404", 404, "no job '404'"),
    ("/queues/jobs/jobs/1?line=x", 400, "whole number"),
    ("/queues/jobs?period=year", 400, "hour, day, week"),
    ("/jobs?state=gone", 400, "must be one of"),
    ("/jobs?cursor=junk", 400, "cursor"),
    ("/jobs?q=attempts:many", 400, "attempts:"),
    ("/jobs/export?format=xml", 400, "jsonl"),
    ("/audit?after=yesterday", 400, "is not a date and time"),
    ("/workers/none", 404, "no live worker"),
    ("/operations/" + "9" * 30, 404, "no operation"),
]


def test_a_bad_change_is_explained(web, unchanged):
    for name, target, fields, status, cause in CHANGES:
        response = submit(web, name, "jobs", target, **fields)
        assert (response.status_code, cause in said(response)) == (status, True), said(response)


def test_a_bad_address_is_explained(web, unchanged):
    for address, status, cause in ADDRESSES:
        response = web.get(address)
        assert (response.status_code, cause in said(response)) == (status, True), said(response)


def test_ticked_rows_that_did_not_arrive_never_mean_all(web, unchanged):
    response = submit(web, "bulk_delete", query={"ticked": 1}, asked="ticked", ids="")
    assert (response.status_code, "No job is selected" in said(response)) == (400, True)


def test_no_dialog_breaks_on_junk(web, queue):
    for name in FORMS:
        queue.add("job", job_id="x")
        queue.upsert_job_scheduler("x", "0 3 * * *")
        action = get_action(name)
        target = "" if action.subject in ("queue", "") else "x"
        assert web.get(action_url(name, "jobs", target), headers=HTMX).status_code < 500
        assert web.get(action_url(name), headers=HTMX).status_code < 500
        names = [*FORMS[name].base_fields, *action.arguments]
        for index, junk in enumerate(JUNK if names else ()):
            fields = dict.fromkeys([*names, "asked"], junk)
            fields |= {"mode": ("time", "span")[index % 2], "tz": "UTC", "time_zone": "UTC"}
            response = submit(web, name, "jobs", target, **fields)
            assert response.status_code < 500, (name, junk)


@given(st.integers(1, 10**13))
def test_a_duration_is_read_back_as_it_was_shown(milliseconds):
    field = DurationField()
    assert field.clean(field.prepare_value(milliseconds)) == milliseconds


def test_durations_as_people_write_them():
    spellings = ("90m", "1h30m", " 1 hour 30 Minutes ", "1.5h", "5400s")
    assert {DurationField().clean(text) for text in spellings} == {5_400_000}
    assert span(timedelta(minutes=90, seconds=5)) == "1h 30m"


@settings(max_examples=60)
@given(st.dictionaries(st.text('<>&"\\: a'), st.text('<>&"\\:, a') | st.integers(), max_size=3))
def test_coloured_json_is_the_same_json(value):
    html = json_code(json.dumps(value))
    assert "<" not in re.sub(r'<span class="[ksn]">|</span>', "", html)
    assert json.loads(unescape(re.sub("<[^>]+>", "", html))) == value
