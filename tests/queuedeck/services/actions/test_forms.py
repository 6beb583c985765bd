"""The forms that pages and the admin share: initial values, wording, and stale edits."""

import re

import pytest

from queuecore import Conflict
from queuecore.ops.manage import limits
from queuedeck.services.queries.job_detail import get_job
from queuedeck.templatetags.queuedeck_links import action_url
from tests.api.client import Api
from tests.dashboard.helpers import HTMX, said, submit
from tests.queuecore.ops.helpers import complete_next
from tests.queuedeck.admin.test_admin import ROOT, act, answer


@pytest.fixture
def web(session_client, administrator):
    return session_client(administrator)


def version_in(web, name, target=""):
    opened = web.get(action_url(name, "jobs", target), headers=HTMX)
    return re.search(r'type="hidden" name="version" value="(.*?)"', opened.text)[1]


def test_the_admin_starts_on_completed_and_in_the_sites_zone(web, queue, settings):
    settings.TIME_ZONE = "Asia/Tokyo"
    queue.add("job")
    clean = act(web, "queue", "clean_queue", ("jobs", "")).context["adminform"].form
    scheduler = web.get(f"{ROOT}scheduler/add/").context["adminform"].form
    assert (clean["state"].value(), scheduler["tz"].value()) == ("completed", "Asia/Tokyo")
    done = answer(web, act(web, "job", "reschedule_job", ("jobs", "1")), run_at="2099-01-01T09:00")
    assert "Job 1 runs at 2099-01-01 09:00:00 JST." in web.get(done.url).text


def test_a_second_tab_cannot_undo_the_first(web, queue, token_client, administrator):
    queue.add("job", {"n": 0})
    api, url = Api(token_client(administrator)), "/queues/jobs/jobs/1"
    in_pages, in_rest = version_in(web, "edit_job", "1"), api.get(url)["version"]
    in_admin = act(web, "job", "edit_job", ("jobs", "1"))
    complete_next(queue)  # Running a job is no edit.
    saved = api.expect(200, "PATCH", url, {"data": {"n": 1}, "version": in_rest})

    stale = api.expect(409, "PATCH", url, {"data": {"n": 2}, "version": in_rest})
    assert stale["code"] == "conflict"
    for refused in (
        submit(web, "edit_job", "jobs", "1", data='{"n": "typed"}', version=in_pages),
        answer(web, in_admin, data='{"n": "typed"}'),
    ):
        assert (refused.status_code, "changed since you read it" in refused.text) == (409, True)
        assert "typed" in refused.text
    assert queue.get_job("1").data == {"n": 1}
    api.expect(200, "PATCH", url, {"data": {"n": 3}, "version": saved["version"]})


def test_a_version_confirms_no_guess_at_a_secret(caller, connection, queue, settings):
    twins = [(queue, "a"), (queue, "b"), (connection.queue("other"), "a")]
    for home, job_id in twins:
        home.add("job", {"password": "hunter2"}, job_id=job_id, opts={"timestamp": 5})
    assert len({home.get_job(job_id).version for home, job_id in twins}) == 1
    versions = {get_job(caller, home.name, job_id).version for home, job_id in twins}
    queue.update_data("a", {"password": "hunter2"})
    versions.add(get_job(caller, "jobs", "a").version)
    settings.SECRET_KEY = "another"
    assert len({*versions, get_job(caller, "jobs", "a").version}) == 5


SETTINGS = {
    "set_concurrency": ({"concurrency": 2}, lambda q, **v: q.set_global_concurrency(9, **v)),
    "set_rate_limit": ({}, lambda q, **v: q.set_global_rate_limit(9, 1, **v)),
    "set_default_priority": ({"priority": 2}, lambda q, **v: q.set_default_priority(9, **v)),
    "set_max_size": ({"max_size": 2}, lambda q, **v: q.set_max_size(9, **v)),
    "set_bands": ({"bands": "vip 5"}, lambda q, **v: q.set_bands([("pro", 9)], **v)),
}


@pytest.mark.parametrize("name", SETTINGS)
def test_a_stale_setting_is_a_conflict_but_another_setting_is_not(web, queue, name):
    queue.add("job")
    (fields, change), version = SETTINGS[name], version_in(web, name)
    queue.set_retention("failed", count=5)
    queue.rate_limit(60)
    change(queue, version=version)
    before = queue.status().settings_version
    assert submit(web, name, "jobs", version=version, **fields).status_code == 409
    assert queue.status().settings_version == before
    assert submit(web, name, "jobs", version=version_in(web, name), **fields).status_code == 204


@pytest.mark.parametrize("name", SETTINGS)
def test_a_setting_is_compared_in_the_step_that_changes_it(queue, monkeypatch, name):
    def overtaken(*arguments):
        expected = yield from expected_fields(*arguments)
        monkeypatch.setattr(limits, "expected_fields", expected_fields)
        change(queue)
        return expected

    change, expected_fields = SETTINGS[name][1], limits.expected_fields
    monkeypatch.setattr(limits, "expected_fields", overtaken)
    with pytest.raises(Conflict):
        change(queue, version=queue.status().settings_version)


def test_the_first_priority_name_is_announced(web, queue):
    queue.add("job")
    for name, target in (("add_job", ""), ("prioritize_job", "1"), ("bulk_prioritize", "")):
        for priority in ("high", "20"):
            shown = submit(web, name, "jobs", target, query={"step": "preview"}, priority=priority)
            assert ("default priority of jobs to normal (40)" in said(shown)) == (
                priority == "high"
            )
    page = answer(web, web.get(f"{ROOT}job/add/"), queue_name="jobs", name="n", priority="high")
    assert "priority will be high (20). This also sets the default" in said(page)
    assert queue.status().default_priority is None
    assert "default priority of jobs is now normal" in web.get(answer(web, page).url).text
    assert said(submit(web, "add_job", "jobs", name="n", priority="low")) == "Added job 3."


@pytest.mark.parametrize(
    ("name", "fields", "words"),
    [
        ("set_rate_limit", {"max": 5}, "Per is missing"),
        ("hold_queue", {"duration_ms": "0"}, "Duration must be at least"),
        ("clean_queue", {"state": "failed", "grace_ms": "999999d"}, "Older than must be at most"),
        ("add_job", {"name": "n", "backoff_type": "fixed"}, "needs “Backoff”"),
    ],
)
def test_errors_use_the_fields_labels(web, queue, name, fields, words):
    queue.add("job")
    text = submit(web, name, "jobs", **fields).text
    [error] = re.findall(r'(?:role="alert"|class="preview toned bad")>(.*)', text)
    assert (words in error, "_ms" in re.sub("<.*?>", "", error)) == (True, False), error


@pytest.mark.parametrize("bad", [{"job_id": "7"}, {"band": "none"}, {"opts": '{"attempts": -1}'}])
def test_a_bad_value_under_more_options_stays_in_sight(web, queue, bad):
    refused = submit(web, "add_job", "jobs", name="n", **bad)
    assert (refused.status_code, 'class="fold more" open' in refused.text) == (400, True)
    assert 'class="fold more" open' not in submit(web, "add_job", "jobs", name="").text
    page = answer(web, web.get(f"{ROOT}job/add/"), queue_name="jobs", name="n", **bad)
    assert (page.status_code, "<details" in page.text) == (400, False)
