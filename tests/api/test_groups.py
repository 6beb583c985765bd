"""Groups over REST: who is largest, why each is held, and the actions on them."""

import pytest

from queuedeck.models import AuditEntry
from queuedeck.services.queries import queues
from tests.api.client import ids
from tests.api.world import beat
from tests.queuecore.ops.helpers import claim, fail_next, fill, finish_all

QUEUE = "/queues/jobs"
GROUPS = f"{QUEUE}/groups"


def patch(api, path, body, status=200):
    response = api.send("PATCH", path, body)
    assert response.status_code == status, response.content
    return response.json()


def blockers(api):
    return [one["code"] for one in api.get(QUEUE)["blockers"] if one["code"] != "no_workers"]


def test_groups_are_listed_by_backlog_age_or_running_jobs(api, queue):
    fill(queue, 2, group="busy")
    claim(queue, 2)
    fill(queue, 1, group="old")
    fill(queue, 5, group="a/b ü")
    firsts = {sort: api.get(f"{GROUPS}?sort={sort}")["results"][0] for sort in ("age", "running")}
    assert {sort: row["name"] for sort, row in firsts.items()} == {"age": "old", "running": "busy"}

    first = api.get(f"{GROUPS}?limit=2")
    rest = api.send("GET", first["next"].partition("/v1")[2]).json()
    assert [row["name"] for row in first["results"] + rest["results"]] == ["a/b ü", "old", "busy"]
    assert rest["next"] is None
    largest = api.get(first["results"][0]["url"].partition("/v1")[2])
    assert (largest["backlog"], largest["q"]) == (5, 'group:"a/b ü"')


def test_a_change_keeps_the_limits_that_it_does_not_name(api, queue):
    fill(queue, 3, group="acme")
    patch(api, f"{QUEUE}/group-limits", {"concurrency": 5, "ordered": True})
    patch(api, f"{GROUPS}/acme/limits", {"rate_max": 9, "rate_duration_ms": 60_000, "max_size": 3})
    group = patch(api, f"{GROUPS}/acme/limits", {"concurrency": 1, "ordered": False})
    assert group["full"] and group["limits"] == {
        "concurrency": 1,
        "rate": {"max": 9, "duration_ms": 60_000},
        "max_size": 3,
        "ordered": False,
        "on_failure": None,
    }
    refused = api.post(f"{QUEUE}/jobs", {"name": "a", "group": "acme"}, 429)
    assert (refused["group"], refused["max_size"]) == ("acme", 3)

    assert len(claim(queue, 3)) == 1
    assert (api.get(f"{GROUPS}/acme")["held_by"], blockers(api)) == ("concurrency", ["groups_held"])
    limits = patch(api, f"{GROUPS}/acme/limits", {"concurrency": None, "rate_max": None})["limits"]
    assert (limits["concurrency"], limits["rate"], limits["max_size"]) == (5, None, 3)
    assert api.send("DELETE", f"{GROUPS}/acme/limits").status_code == 204
    assert queue.get_group("acme").limits == queue.get_group_limits()


@pytest.mark.parametrize(
    "body", [{"rate_max": 5}, {"concurrency": 0}, {"ordered": 1.5}, {"max_size": 10**15}]
)
def test_wrong_limits_change_nothing(api, queue, body):
    queue.set_group_limits("acme", concurrency=2)
    before = queue.get_group("acme")
    assert api.send("PATCH", f"{GROUPS}/acme/limits", body).status_code in (400, 413)
    assert queue.get_group("acme") == before


def test_a_paused_group_says_so_on_its_jobs(api, queue):
    held = queue.add("held", group="acme")
    queue.add("free", group="other")
    assert api.post(f"{GROUPS}/acme/pause", {"reason": "Unpaid"})["paused"]
    assert finish_all(queue) == ["free"]
    job = api.get(f"{QUEUE}/jobs/{held.id}")
    assert (job["group"], job["held_reason"]) == ("acme", "The group 'acme' is paused.")
    api.post(f"{GROUPS}/acme/resume")
    assert finish_all(queue) == ["held"]
    entry = AuditEntry.objects.get(action="pause_group")
    assert (entry.queue, entry.target, entry.reason) == ("jobs", "acme", "Unpaid")


def test_a_blocked_group_is_shown_and_unblocked(api, queue):
    queue.set_group_limits(ordered=True)
    head, _ = fill(queue, 2, group="acme")
    assert api.post(f"{GROUPS}/acme/unblock", {}, 409)["code"] == "wrong_state"
    fail_next(queue)
    (group,) = api.get(f"{GROUPS}?sort=blocked")["results"]
    assert (group["head"], "unblock_group" in group["actions"]) == (head.id, True)
    assert blockers(api) == ["groups_blocked"]
    assert api.get(f"{QUEUE}/jobs/{head.id}")["blocks_group"]
    api.post(f"{GROUPS}/acme/unblock")
    assert (finish_all(queue), queue.get_job_state(head.id), blockers(api)) == (["1"], "failed", [])


@pytest.mark.parametrize("action", ["retry", "cancel"])
def test_an_action_on_the_failed_job_unblocks_its_group(api, queue, action):
    queue.set_group_limits(ordered=True)
    head, _ = fill(queue, 2, group="acme")
    fail_next(queue)
    api.post(f"{QUEUE}/jobs/{head.id}/{action}")
    assert finish_all(queue) == {"retry": ["0", "1"], "cancel": ["1"]}[action]


def test_one_job_name_is_paused_and_resumed(api, queue):
    held, _ = fill(queue, 2)
    assert list(api.post(f"{QUEUE}/job-names/pause", {"name": "0"})["paused_job_names"]) == ["0"]
    assert (finish_all(queue), blockers(api)) == (["1"], ["names_paused"])
    assert api.get(f"{QUEUE}/jobs/{held.id}")["held_reason"] == "Jobs named '0' are paused."
    api.post(f"{QUEUE}/job-names/resume", {"name": "0"})
    assert finish_all(queue) == ["0"]


@pytest.mark.parametrize("name", ["acme", 'Ünï "x" 7', "42", "a:b"])
def test_a_search_and_a_bulk_action_take_exactly_one_group(api, queue, name):
    own = fill(queue, 2, group=name)
    for other in (f"{name}2", name.upper() + " ", None):
        queue.add(name, {"group": name}, group=other)
    q = api.get(f"{GROUPS}?limit=1")["results"][0]["q"]
    assert sorted(ids(api.get("/jobs", q=q)["results"])) == [job.id for job in own]
    assert len(ids(api.get("/jobs", q=f"-{q}")["results"])) == 3
    done = api.send("POST", "/operations", {"action": "cancel", "queue": "jobs", "q": q}).json()
    assert (done["changed"], queue.get_group(name).backlog) == (2, 0)


@pytest.mark.parametrize(("free", "expected"), [(0, False), (1, True)])
def test_held_groups_explain_a_standstill_only_if_nothing_else_is_ready(
    api, queue, monkeypatch, free, expected
):
    def standing_still(*arguments):
        statuses = yield from read(*arguments)
        statuses["jobs"].standstill = True
        return statuses

    read = queues.queue_statuses
    monkeypatch.setattr(queues, "queue_statuses", standing_still)
    beat(queue)
    fill(queue, 2, group="acme")
    fill(queue, free, group="other")
    queue.pause_group("acme")
    assert blockers(api) == ["not_moving"] * expected + ["groups_held"]
