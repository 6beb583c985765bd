"""BullMQ 5 pauses by renaming `wait` to `paused`, and resumes by renaming it back over `wait`."""

import pytest

from tests.bullmq.versions import ALL
from tests.queuecore.ops.helpers import fail_next, finish_all


@pytest.fixture
def v5(node5, queue):
    return node5.queue(queue.name)


@pytest.mark.parametrize("package", ALL)
def test_jobs_retried_or_promoted_during_our_pause_survive_their_resume(peer, package, queue):
    theirs = peer(package).queue(queue.name, skipMetasUpdate=True)
    for name in ("retried by us", "retried by them", "backlog"):
        theirs.add(name, {})
    ours, not_ours = fail_next(queue), fail_next(queue)
    queue.add("promoted", delay=3600)
    queue.pause()
    queue.retry_job(ours.id)
    queue.promote_jobs()
    theirs.job(not_ours.id).retry("failed")
    theirs.resume()
    assert finish_all(queue) == ["backlog", "retried by us", "promoted", "retried by them"]


@pytest.mark.parametrize("backlog", [0, 2])
@pytest.mark.parametrize("pauser", ["v5", "queue"])
@pytest.mark.parametrize("resumer", ["v5", "queue"])
def test_no_job_is_lost_over_a_pause(request, v5, queue, pauser, resumer, backlog):
    v5.add("retried", {})
    failed = fail_next(queue)
    delayed = v5.add("promoted", {}, {"delay": 3_600_000})
    for _ in range(backlog):
        v5.add("backlog", {})

    request.getfixturevalue(pauser).pause()
    queue.add("ours", {})
    v5.add("theirs", {})
    queue.retry_job(failed.id)
    queue.promote_job(delayed["id"])
    names = ["backlog"] * backlog + ["ours", "theirs", "retried", "promoted"]
    assert v5.claim() is None and finish_all(queue) == []
    assert queue.counts()["waiting"] == v5.getJobCounts()["paused"] == len(names)
    assert [job.name for job in queue.list_jobs("waiting").items] == names

    request.getfixturevalue(resumer).resume()
    assert [v5.claim()["name"] for _ in names] == names


def test_our_resume_rescues_a_job_that_version_6_added_during_the_pause(v5, node, queue):
    v5.add("first", {})
    v5.pause()
    node.queue(queue.name).add("second", {})
    assert queue.counts()["waiting"] == 2
    queue.resume()
    assert finish_all(queue) == ["first", "second"]


def test_an_old_style_repeatable_goes_on_under_our_claim(v5, queue):
    first = v5.add("tick", {"n": 1}, {"repeat": {"pattern": "0 0 1 1 *", "tz": "UTC"}})
    queue.promote_job(first["id"])
    assert finish_all(queue) == ["tick"]
    (following,) = v5.getDelayed()
    assert (following["name"], following["data"]) == ("tick", {"n": 1})

    v5.job(following["id"]).promote()
    assert v5.claim()["id"] == following["id"]
    assert len(v5.getDelayed()) == 1
