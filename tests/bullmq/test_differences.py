"""Each intended difference, shown on both engines."""

import pytest

from queuecore import ops
from queuecore.errors import WrongState
from queuecore.ops.inspect.events import read_events
from tests.bullmq.duel import wait_for_next_millisecond
from tests.bullmq.engines import REFUSED, Ours, Theirs
from tests.bullmq.moves import HOUR
from tests.support.node import NodeError


def add(name="x", **options):
    return {"cmd": "add", "jobName": name, "jobData": {}, "jobopts": options}


def flow(parent=None, child=None):
    node = {"name": "child", "data": {}, "opts": {"jobId": "child", **(child or {})}}
    opts = {"jobId": "parent", **(parent or {})}
    return {
        "cmd": "addFlow",
        "tree": {"name": "parent", "data": {}, "opts": opts, "children": [node]},
    }


def upsert(**repeat):
    return {"cmd": "upsertJobScheduler", "schedulerId": "s", "repeat": repeat, "template": {}}


def fail(job_id):
    return {"cmd": "fail", "jobId": job_id, "reason": "no", "retry": False}


def cmd(name, **arguments):
    return {"cmd": name, **arguments}


CLAIM = cmd("claim")
START = 4_102_444_800_000  # The year 2100.
RUN = f"repeat:s:{START}"
HOURLY = upsert(every=HOUR, startDate=START)
KEEP_LAST = {"id": "d", "keepLastIfActive": True}

# The steps, then the counts after them in BullMQ and in ours.
CASES = {
    "promoteJobs keeps priorities": (
        [add(delay=HOUR, priority=3), cmd("promoteJobs")],
        {"waiting": 1},
        {"prioritized": 1},
    ),
    "retryJobs keeps priorities": (
        [add(priority=3), CLAIM, fail("1"), cmd("retryJobs")],
        {"waiting": 1},
        {"prioritized": 1},
    ),
    "a manual rate limit needs no maximum": (
        [add(), cmd("rateLimit", duration=HOUR), CLAIM],
        {"active": 1},
        {"waiting": 1},
    ),
    "a parent released by a removal keeps its delay": (
        [flow({"delay": HOUR}), cmd("removeJob", jobId="child")],
        {"waiting": 1},
        {"delayed": 1},
    ),
    "a doomed parent does not wait out its delay": (
        [flow({"delay": HOUR}, {"failParentOnFailure": True}), CLAIM, fail("child")],
        {"delayed": 1, "failed": 1},
        {"waiting": 1, "failed": 1},
    ),
    "a doomed parent's claim counts against the rate limit": (
        [
            *(flow(child={"failParentOnFailure": True}), CLAIM, fail("child"), add()),
            *(cmd("setGlobalRateLimit", max=1, duration=HOUR), CLAIM, CLAIM),
        ],
        {"active": 2, "failed": 1},
        {"active": 1, "failed": 1, "waiting": 1},
    ),
    "a retried parent waits for the child that failed it": (
        [
            *(flow(child={"failParentOnFailure": True}), CLAIM, fail("child"), CLAIM),
            *(fail("parent") | {"reason": "child x failed"}, cmd("retryJobs", opts={})),
        ],
        {"waiting": 2},
        {"waiting": 1, "waiting-children": 1},
    ),
    "cleaning a child away fails its parent": (
        [flow(), cmd("clean", grace=0, limit=0, state="waiting")],
        {},
        {"failed": 1},
    ),
    "draining a child fails its parent": ([flow(), cmd("drain")], {}, {"failed": 1}),
    "a failed child that its own option removes fails its parent": (
        [flow(child={"removeOnFail": True}), CLAIM, fail("child")],
        {"waiting": 1},
        {"failed": 1},
    ),
    "a retried child's parent waits again": (
        [
            *(flow(child={"ignoreDependencyOnFailure": True}), CLAIM, fail("child")),
            cmd("retryJob", jobId="child", state="failed"),
        ],
        {"waiting": 2},
        {"waiting": 1, "waiting-children": 1},
    ),
    "a retried job takes its deduplication id back": (
        [
            *(add(deduplication={"id": "d"}), CLAIM, fail("1")),
            *(cmd("retryJob", jobId="1", state="failed"), add(deduplication={"id": "d"})),
        ],
        {"waiting": 2},
        {"waiting": 1},
    ),
    "a spared run does not use up the limit of a clean": (
        [upsert(every=HOUR), add(), cmd("clean", grace=0, limit=1, state="waiting")],
        {"waiting": 2},
        {"waiting": 1},
    ),
    "a held job waits for the present owner of its key": (
        [
            *(add(deduplication=KEEP_LAST), CLAIM),
            cmd("removeDeduplicationKey", deduplicationId="d"),
            *(add(deduplication=KEEP_LAST), CLAIM, add(deduplication=KEEP_LAST), fail("1")),
        ],
        {"active": 1, "failed": 1, "waiting": 1},
        {"active": 1, "failed": 1},
    ),
    "moving a scheduler's next run makes the one after": (
        [HOURLY, cmd("changeDelay", jobId=RUN, delay=HOUR)],
        {"delayed": 1},
        {"delayed": 2},
    ),
    "removing a scheduler removes a ready run": (
        [upsert(every=HOUR), cmd("removeJobScheduler", schedulerId="s")],
        {"waiting": 1},
        {},
    ),
    "an upsert on a paused queue leaves one run": (
        [upsert(every=HOUR), cmd("pause"), HOURLY | {"repeat": {"pattern": "@yearly"}}],
        {"waiting": 1, "delayed": 1},
        {"delayed": 1},
    ),
}


@pytest.fixture
def engines(node, queue):
    return Theirs(node, "theirs"), Ours(queue)


def play(engine, steps):
    for step in steps:
        wait_for_next_millisecond()
        assert (result := engine.play(step)) != REFUSED, engine.error
    return result


@pytest.mark.parametrize("case", CASES)
def test_counts_afterwards(engines, case):
    steps, *expected = CASES[case]
    counts = [play(engine, [*steps, cmd("getJobCounts")]) for engine in engines]
    assert [{state: n for state, n in one.items() if n} for one in counts] == expected


def test_drain_spares_a_ready_run_wherever_it_stands(engines):
    steps = [
        add(),
        HOURLY,
        cmd("promoteJob", jobId=RUN),
        cmd("drain"),
        cmd("getJobState", jobId=RUN),
    ]
    assert [play(engine, steps) for engine in engines] == ["unknown", "waiting"]


def test_a_new_start_moves_an_unchanged_interval(engines):
    steps = [
        HOURLY,
        upsert(every=HOUR, startDate=START + 5 * HOUR),
        cmd("getJobScheduler", schedulerId="s"),
    ]
    assert [play(engine, steps)["next"] for engine in engines] == [START, START + 5 * HOUR]


def test_a_held_job_does_not_overwrite_one_that_took_its_id(engines):
    steps = [add(deduplication=KEEP_LAST), CLAIM, add("held", deduplication=KEEP_LAST, jobId="a")]
    steps += [add("other", jobId="a"), fail("1"), cmd("getJob", jobId="a")]
    assert [play(engine, steps)["name"] for engine in engines] == ["held", "other"]


def test_an_id_that_names_a_key_of_the_queue_is_refused(engines):
    theirs, ours = (engine.play(add(jobId="completed")) for engine in engines)
    assert (theirs["id"], ours) == ("completed", REFUSED)


def test_repeat_on_an_add_is_refused(engines):
    theirs, ours = (engine.play(add(repeat={"every": HOUR})) for engine in engines)
    assert (theirs["id"], ours) == ("1", REFUSED)


def test_unknown_options_are_kept_exactly(engines):
    steps = [add(tags=[], big=123456789012345), cmd("getJob", jobId="1")]
    theirs, ours = (play(engine, steps)["opts"] for engine in engines)
    assert theirs["tags"] == {}
    assert (ours["tags"], ours["big"]) == ([], 123456789012345)


def test_a_cancelled_job_is_unknown_to_bullmq_and_no_retry_revives_it(node, queue):
    theirs = node.queue(queue.name)
    job_id = theirs.add("x", {})["id"]
    queue.cancel_job(job_id)
    theirs.retryJobs()
    queue.retry_jobs()
    assert (theirs.getJobState(job_id), queue.get_job_state(job_id)) == ("unknown", "cancelled")
    assert theirs.claim() is None
    assert ops.run(queue, read_events)[-1].name == "failed"


def test_a_refused_obliterate_does_not_pause_the_queue(engines, queue):
    theirs = engines[0].queue
    for engine in engines:
        play(engine, [add(), CLAIM])
    with pytest.raises(NodeError):
        theirs.obliterate()
    with pytest.raises(WrongState):
        queue.obliterate()
    assert (theirs.isPaused(), queue.is_paused()) == (True, False)


def test_a_parent_completes_once_the_child_that_failed_it_is_removed(engines):
    steps = [flow(child={"failParentOnFailure": True}), CLAIM, fail("child"), CLAIM, fail("parent")]
    steps += [cmd("removeJob", jobId="child"), cmd("retryJob", jobId="parent", state="failed")]
    for engine in engines:
        play(engine, [*steps, CLAIM])
    ending = cmd("complete", jobId="parent", result=None)
    assert [engine.play(ending) == REFUSED for engine in engines] == [True, False]


def test_a_changed_rate_limit_applies_to_the_open_window(engines):
    steps = [add(), cmd("setGlobalRateLimit", max=1, duration=9 * HOUR), CLAIM]
    steps += [cmd("setGlobalRateLimit", max=1, duration=HOUR), cmd("getRateLimitTtl")]
    assert [round(play(engine, steps) / HOUR) for engine in engines] == [9, 1]
