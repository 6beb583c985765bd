from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from queuecore import InvalidInput, SchedulerNotFound, ops
from queuecore.errors import Conflict
from queuecore.ops.schedulers.saving import edit_job_scheduler
from tests.queuecore.ops.helpers import complete_next, finish_all, nonzero_counts

YEARLY = "0 3 1 1 *"
START, END = datetime(2090, 1, 1, tzinfo=UTC), datetime(2095, 1, 1, tzinfo=UTC)


def soon():
    return datetime.now(UTC) + timedelta(seconds=1)


def test_a_run_may_fall_on_the_start(queue):
    assert queue.upsert_job_scheduler("monthly", "0 0 1 * *", start=START).run_at == START


def test_bullmq_skips_a_run_on_the_start_but_continues_ours(queue, node):
    theirs = node.queue("theirs")
    rule = {"pattern": "0 0 1 * *", "tz": "UTC", "startDate": int(START.timestamp() * 1000)}
    second = theirs.upsertJobScheduler("monthly", rule)["id"]
    queue.promote_job(queue.upsert_job_scheduler("monthly", "0 0 1 * *", start=START).id)
    node.queue("jobs").claim()
    assert queue.get_job_scheduler("monthly").pending_job_id == second


def test_a_hashed_pattern_is_stored_as_the_time_that_it_stands_for(queue):
    run = queue.upsert_job_scheduler("spread", "H H * * *")
    assert (
        queue.get_job_scheduler("spread").pattern == f"{run.run_at.minute} {run.run_at.hour} * * *"
    )


def test_only_what_is_given_changes_and_none_empties(queue):
    kept = {"tz": "Asia/Tokyo", "start": START, "end": END, "limit": 3, "name": "n"}
    queue.upsert_job_scheduler("s", YEARLY, **kept, data=[1], attempts=2)
    edited = queue.edit_job_scheduler("s", pattern="@daily")
    assert {name: getattr(edited, name) for name in kept} == kept
    assert (edited.pattern, edited.data_text, edited.opts) == ("@daily", "[1]", {"attempts": 2})
    emptied = queue.edit_job_scheduler("s", data=None, opts=None, start=None, limit=None)
    run = queue.get_job(emptied.pending_job_id)
    assert (emptied.start, emptied.limit, emptied.opts, run.data) == (None, None, {}, {})
    assert run.opts["attempts"] == 0


@pytest.mark.parametrize("save", ["upsert_job_scheduler", "edit_job_scheduler"])
def test_an_end_before_the_next_run_leaves_it_ended_with_its_data(queue, save):
    run = queue.upsert_job_scheduler("s", YEARLY, data=[1])
    getattr(queue, save)("s", pattern=YEARLY, data=[1], end=soon() + timedelta(minutes=5))
    ended = queue.get_job_scheduler("s")
    assert (ended.health, ended.data_text, queue.next_runs("s")) == ("ended", "[1]", [])
    queue.pause_job_scheduler("s")
    assert queue.resume_job_scheduler("s").health == "ended"
    assert nonzero_counts(queue) == {}
    assert queue.edit_job_scheduler("s", end=None).pending_job_id == run.id


@pytest.mark.parametrize("remove", [True, False])
def test_an_ended_scheduler_stays_ended_until_its_limit_is_raised(queue, remove):
    queue.upsert_job_scheduler("s", every=600, limit=1, remove_on_complete=remove)
    complete_next(queue)
    for changes in ({"data": [2]}, {"opts": {"attempts": 4}}, {"every": 60}):
        assert queue.edit_job_scheduler("s", **changes).health == "ended"
    queue.edit_job_scheduler("s", limit=2)
    queue.promote_jobs()
    run = complete_next(queue)
    assert (run.data, run.attempts, queue.get_job_scheduler("s").health) == ([2], 4, "ended")


def test_a_stored_pattern_that_is_now_refused_survives_an_edit(queue, raw):
    run = queue.upsert_job_scheduler("s", "0 * * * *")
    raw.hset(ops.ref(queue).key("repeat:s"), "pattern", "*/90 * * * *")
    edited = queue.edit_job_scheduler("s", pattern="*/90 * * * *", data=[1])
    assert (edited.pattern, edited.pending_job_id) == ("*/90 * * * *", run.id)


def test_the_version_follows_saves_but_not_runs_or_pauses(queue, node):
    queue.upsert_job_scheduler("s", every=600, data=[1], attempts=2, backoff=5)
    version = queue.get_job_scheduler("s").version
    complete_next(queue)
    queue.promote_jobs()
    node.queue("jobs").claim()
    queue.run_job_scheduler("s")
    queue.pause_job_scheduler("s")
    assert queue.resume_job_scheduler("s").version == version
    queue.edit_job_scheduler("s", version=version, data=[2])
    with pytest.raises(Conflict, match="changed since"):
        queue.edit_job_scheduler("s", version=version, data=[3])
    assert queue.get_job_scheduler("s").data_text == "[2]"
    queue.remove_job_scheduler("s")
    with pytest.raises(Conflict, match="deleted since"):
        queue.edit_job_scheduler("s", version=version, data=[3])
    with pytest.raises(SchedulerNotFound):
        queue.edit_job_scheduler("s", data=[3])


def test_a_save_between_the_read_and_the_write_is_a_conflict(queue, node):
    queue.upsert_job_scheduler("s", YEARLY, data=[1])
    steps = edit_job_scheduler(
        ops.ref(queue), "s", queue.get_job_scheduler("s").version, data=["mine"]
    )

    def interrupted():
        request = steps.send((yield next(steps)))
        rule = {"pattern": YEARLY, "tz": "UTC"}
        node.queue("jobs").upsertJobScheduler("s", rule, {"data": ["theirs"]})
        while True:
            request = steps.send((yield request))

    with pytest.raises(Conflict):
        ops.client(queue).run(interrupted())
    assert queue.get_job_scheduler("s").data_text == '["theirs"]'


@pytest.mark.parametrize(
    "changes",
    [
        {"pattern": "*/90 * * * *"},
        {"pattern": None},
        {"tz": "Mars/Olympus"},
        {"end": datetime(2080, 1, 1, tzinfo=UTC)},
        {"opts": {"band": "unknown"}},
        {"opts": {"jobId": "x"}},
        {"immediately": True},
        {"patern": "@daily"},
    ],
)
def test_a_refused_edit_changes_nothing(queue, changes):
    queue.upsert_job_scheduler("s", YEARLY, start=START, data=[1])
    before = queue.get_job_scheduler("s")
    with pytest.raises(InvalidInput):
        queue.edit_job_scheduler("s", data=[2], **changes)
    after = queue.get_job_scheduler("s")
    assert (after.fields, after.pending_job_id) == (before.fields, before.pending_job_id)


STEPS = ["run", "run", "pause", "resume", "data", "pattern", "end", "reopen", "clean", "repair"]


@settings(max_examples=60)
@given(st.lists(st.sampled_from(STEPS), max_size=12))
def test_whatever_is_done_to_it_a_scheduler_makes_exactly_its_limit(queue, steps):
    queue.obliterate()
    queue.upsert_job_scheduler("s", YEARLY, limit=3)
    runs = []

    def run():
        queue.promote_jobs()
        runs.extend(finish_all(queue))

    actions = {
        "run": run,
        "pause": lambda: queue.pause_job_scheduler("s"),
        "resume": lambda: queue.resume_job_scheduler("s"),
        "repair": lambda: queue.repair_job_scheduler("s"),
        "data": lambda: queue.edit_job_scheduler("s", data=[len(runs)]),
        "pattern": lambda: queue.edit_job_scheduler("s", pattern=f"{len(runs)} 4 1 1 *"),
        "end": lambda: queue.edit_job_scheduler("s", end=soon()),
        "reopen": lambda: queue.edit_job_scheduler("s", end=None),
        "clean": lambda: queue.clean("completed"),
    }
    for step in [*steps, "reopen", "resume", "run", "run", "run", "run"]:
        actions[step]()
        assert queue.get_job_scheduler("s").health != "lost"
    assert len(runs) == 3
