"""Repeating jobs as BullMQ's versions make them, operated and run by us."""

import pytest

from queuecore import InvalidInput, WrongState, ops
from tests.queuecore.ops.helpers import complete_next

YEARLY = {"pattern": "0 0 1 1 *", "tz": "Europe/Berlin"}
HOUR = 3_600_000
RULES = {
    "pattern": YEARLY,
    "every": {"every": HOUR},
    "immediately": {"every": HOUR, "immediately": True},
    "key": {**YEARLY, "key": "my-key", "endDate": 4102444800000},
}


@pytest.fixture(params=["bullmq5.7", "bullmq5.12", "bullmq5"])
def theirs(request, peer):
    return peer(request.param).queue("jobs")


def repeat(theirs, rule, **options):
    theirs.add("mail:digest", {"to": 7}, {"repeat": rule, "attempts": 3, **options})


def only(queue):
    (scheduler,) = queue.get_job_schedulers()
    return scheduler


def run_here(queue):
    queue.promote_jobs()
    return complete_next(queue)


def run_there(queue, theirs):
    queue.promote_jobs()
    job = theirs.claim()
    theirs.complete(job["id"])
    return job


def pending(queue):
    return queue.get_jobs(["delayed", "waiting"])


@pytest.mark.parametrize("rule", RULES)
def test_data_and_options_outlast_a_pause_and_each_side_continues(queue, theirs, rule):
    repeat(theirs, RULES[rule], jobId="mine")
    made = only(queue)
    assert (made.name, made.data_text, made.opts) == ("mail:digest", '{"to":7}', {"attempts": 3})
    assert made.health == "ok"

    assert queue.pause_job_scheduler(made.id).opts == {"attempts": 3}
    assert pending(queue) == []
    extra = queue.run_job_scheduler(made.id)
    assert (complete_next(queue).id, extra.data, extra.attempts) == (extra.id, {"to": 7}, 3)
    assert queue.resume_job_scheduler(made.id).health == "ok"

    for _ in range(2):
        run_there(queue, theirs)
        job = run_here(queue)
        assert (job.name, job.data, job.attempts) == ("mail:digest", {"to": 7}, 3)
    assert (only(queue).health, only(queue).version) == ("ok", made.version)
    assert len(pending(queue)) == 1


@pytest.mark.parametrize("rule", RULES)
def test_our_worker_makes_the_run_that_theirs_would(connection, peer, rule):
    made = []
    for name in ("here", "there"):
        queue, theirs = connection.queue(name), peer("bullmq5.7").queue(name)
        repeat(theirs, RULES[rule])
        run_here(queue) if name == "here" else run_there(queue, theirs)
        (job,) = pending(queue)
        scheduler = only(queue)
        assert abs((job.run_at - scheduler.next_run_at).total_seconds()) < 1
        made.append((job.id, job.scheduler_id, job.opts["repeat"] | {"offset": 0}))
    assert made[0] == made[1]


@pytest.mark.parametrize("keep", [True, False])
def test_a_limit_holds_on_our_worker(queue, theirs, keep):
    repeat(theirs, {**YEARLY, "limit": 2}, removeOnComplete=not keep)
    run_here(queue)
    assert (only(queue).health, len(queue.next_runs(only(queue).id))) == ("ok", 1)
    run_here(queue)
    assert (only(queue).health, pending(queue)) == ("ended", [])


def test_one_of_ours_that_their_worker_ran_to_its_limit_is_ended(queue, node):
    queue.upsert_job_scheduler("s", every=60, limit=2, remove_on_complete=True)
    for _ in range(2):
        run_there(queue, node.queue("jobs"))
    assert only(queue).health == "ended"
    assert queue.edit_job_scheduler("s", data=[1]).health == "ended"


def test_bullmq_can_still_remove_one_that_we_continued(queue, theirs, raw):
    repeat(theirs, YEARLY)
    run = run_here(queue)
    queue.remove_job(run.id)
    assert theirs.removeRepeatable("mail:digest", YEARLY)
    assert list(raw.scan_iter(ops.ref(queue).key("repeat*"))) == []


def test_nothing_of_ours_takes_its_next_run_away(queue, theirs):
    repeat(theirs, YEARLY)
    assert queue.drain(delayed=True) + queue.clean("delayed") == 0
    (run,) = pending(queue)
    with pytest.raises(WrongState, match="end the schedule"):
        queue.remove_job(run.id)
    queue.cancel_job(run.id)
    assert [job.data for job in pending(queue)] == [{"to": 7}]
    assert queue.remove_job_scheduler(only(queue).id)
    assert pending(queue) == []


def test_their_worker_continues_one_that_we_edited(queue, theirs):
    repeat(theirs, YEARLY)
    scheduler = queue.edit_job_scheduler(only(queue).id, data={"to": 8})
    pattern = "0 0 1 6 *"
    if ":" in scheduler.id:
        with pytest.raises(InvalidInput, match="5.7 finds this repeatable by"):
            queue.edit_job_scheduler(scheduler.id, pattern=pattern)
        pattern = YEARLY["pattern"]
    queue.edit_job_scheduler(scheduler.id, pattern=pattern)
    run_there(queue, theirs)
    assert [(job.data, job.attempts) for job in pending(queue)] == [({"to": 8}, 3)]
    assert (only(queue).health, only(queue).pattern) == ("ok", pattern)


def test_the_defaults_of_their_queue_object_outlast_a_pause(queue, node):
    theirs = node.queue("jobs", defaultJobOptions={"attempts": 5})
    theirs.upsertJobScheduler("s", YEARLY, {"opts": {"priority": 3}})
    queue.pause_job_scheduler("s")
    queue.resume_job_scheduler("s")
    assert [(job.attempts, job.priority) for job in pending(queue)] == [(5, 3)]


@pytest.mark.parametrize("package", ["bullmq5.7", "bullmq5", "bullmq"])
@pytest.mark.parametrize("rule", [{"pattern": "RRULE:FREQ=DAILY"}, {"pattern": "at sunset"}])
def test_a_custom_strategy_shows_as_lost_with_that_cause(queue, peer, package, rule, caplog):
    theirs = peer(package).queue("jobs", repeatAfter=HOUR)
    if package == "bullmq":
        theirs.upsertJobScheduler("s", rule, {"opts": {"removeOnComplete": True}})
    else:
        repeat(theirs, rule, removeOnComplete=True)
    assert only(queue).health == "ok"
    run_here(queue)
    lost = only(queue)
    assert lost.health == "lost"
    assert "repeatStrategy" in lost.problem and rule["pattern"] in lost.problem
    assert "repeatStrategy" in caplog.text
    with pytest.raises(InvalidInput, match="repeatStrategy"):
        queue.repair_job_scheduler(lost.id)


def test_a_custom_strategy_with_no_pattern_is_lost_too(queue, peer):
    repeat(peer("bullmq5").queue("jobs", repeatAfter=HOUR), {"lunar": True})
    run_here(queue)
    assert only(queue).health == "lost"
    assert "repeatStrategy" in only(queue).problem
