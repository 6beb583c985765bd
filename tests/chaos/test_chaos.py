"""A short chaos run, and proof that its checker can fail."""

from collections import defaultdict
from dataclasses import replace

import pytest

from tests.chaos import checker
from tests.chaos.checker import Evidence, check
from tests.chaos.faults import TRACKS, WORKER_TRACKS
from tests.chaos.report import figures
from tests.chaos.run import run_chaos
from tests.chaos.servers import Single
from tests.chaos.workload import CONCURRENCY, RATE_MAX
from tests.queuedeck.site.programs import processes

pytestmark = pytest.mark.timeout(300)


def test_every_guarantee_holds_under_every_fault(tmp_path):
    evidence = run_chaos(tmp_path, jobs=4000, rounds=1, seed=1, time_limit=240)

    assert {one.__name__: found[:3] for one, found in check(evidence).items()} == {}
    seen = figures(evidence)
    assert seen["Adds"]["acknowledged"] > 4000
    assert (
        len(seen["Faults"])
        == sum(len(TRACKS[name]) for name in (*WORKER_TRACKS, *Single.tracks)) + 1
    )
    assert not [command for _, command in processes().values() if str(tmp_path) in command]
    # Here and not in a test of their own, so that one run is enough for both.
    caught = set()
    for forge, guarantee in FORGERIES:
        ledger = defaultdict(list, {kind: list(rows) for kind, rows in evidence.ledger.items()})
        forged = Evidence(ledger, dict(evidence.jobs))
        forge(forged)
        assert list(guarantee(forged)), forge.__name__
        caught.add(guarantee)
    assert caught == set(checker.CHECKS)


def test_an_engine_without_receipts_is_caught_adding_twice(tmp_path):
    only = {"tracks": ["network"], "web": False}
    evidence = run_chaos(tmp_path, 200, 1, seed=1, time_limit=240, plant="no-receipts", **only)
    assert list(check(evidence)) == [checker.added_once]


FORGERIES = []


def forgery(guarantee):
    return lambda forge: FORGERIES.append((forge, guarantee))


def names_in(evidence, queue, state="completed"):
    return [
        name for name, job in evidence.jobs.items() if (name[0], job.states) == (queue, [state])
    ]


def alter(evidence, queue, state="completed", **changes):
    name = names_in(evidence, queue, state)[0]
    evidence.jobs[name] = replace(evidence.jobs[name], **changes)


def start(evidence, name, at, run=1, **more):
    entry = {"queue": name[0], "id": name[1], "run": run, "claimed": at, "at": at}
    evidence.ledger["started"].append(entry | more)


def acknowledged(evidence):
    return "flows", next(told["id"] for queue, told in evidence.added("stored") if queue == "flows")


@forgery(checker.one_final_state)
def lose_a_job(evidence):
    del evidence.jobs[acknowledged(evidence)]


@forgery(checker.one_final_state)
def end_a_job_twice(evidence):
    alter(evidence, "main", states=["completed", "failed"])


@forgery(checker.one_final_state)
def leave_a_job_active(evidence):
    alter(evidence, "main", states=["active"])


@forgery(checker.steps_once)
def run_a_stored_step_again(evidence):
    evidence.ledger["stepped"].append(evidence.ledger["stepped"][0] | {"run": 1000})


@forgery(checker.endings_heard)
def miss_an_ending(evidence):
    evidence.ledger["heard"] = [one for one in evidence.ledger["heard"] if one["id"] != "flow-0"]


@forgery(checker.callbacks_once)
def create_a_callback_twice(evidence):
    copy = next(job for job in evidence.jobs.values() if str(job.key).endswith("-callback"))
    evidence.jobs["workflows", "copy"] = copy


def task_job(evidence, task):
    return next(job for job in evidence.ledger["task_job"] if job["task"] == task)


@forgery(checker.task_callbacks_once)
def create_then_twice(evidence):
    evidence.ledger["task_job"].append(task_job(evidence, "then"))


@forgery(checker.task_callbacks_once)
def never_create_on_failure(evidence):
    evidence.ledger["task_job"].remove(task_job(evidence, "on_failure"))


@forgery(checker.task_callbacks_once)
def create_then_early(evidence):
    evidence.ledger["task_job"].remove(then := task_job(evidence, "then"))
    evidence.ledger["task_job"].append(then | {"added": 0})


@forgery(checker.signals_kept)
def lose_a_signal(evidence):
    evidence.ledger["recalled"] = [
        e for e in evidence.ledger["recalled"] if e["step"] != "signal 2"
    ]


@forgery(checker.added_once)
def store_a_refused_job(evidence):
    jobs = [{"key": evidence.jobs[acknowledged(evidence)].key}]
    evidence.ledger["added"].append({"queue": "flows", "outcome": "refused", "jobs": jobs})


@forgery(checker.fenced)
def keep_the_result_of_an_earlier_claim(evidence):
    name = acknowledged(evidence)
    job = evidence.jobs[name] = replace(evidence.jobs[name], claims=evidence.jobs[name].claims + 1)
    start(evidence, name, 0, run=job.claims)


@forgery(checker.cancelled_for_good)
def start_a_cancelled_job(evidence):
    name, answered = next(iter(evidence.acted("cancel", outcomes=["done"]).items()))
    start(evidence, name, answered + 1)


@forgery(checker.flows_whole)
def complete_a_parent_without_its_child(evidence):
    child = next(
        told for queue, told in evidence.added("stored") if queue == "flows" and len(told) == 2
    )
    del evidence.jobs["flows", child["id"]]


@forgery(checker.never_beside_itself)
def overlap(evidence):
    evidence.ledger["overlapped"].append({"queue": "unruly", "id": "1", "run": 2})


@forgery(checker.only_culprits_charged)
def charge_a_neighbour(evidence):
    for name in names_in(evidence, "unruly"):
        evidence.jobs[name] = replace(evidence.jobs[name], attempts=2)


@forgery(checker.limits_held)
def run_one_too_many(evidence):
    for name in names_in(evidence, "capped")[: CONCURRENCY + 1]:
        run = evidence.jobs[name].claims
        start(evidence, name, 0, run)


@forgery(checker.limits_held)
def start_too_fast(evidence):
    for number in range(2 * RATE_MAX + 1):
        start(evidence, ("limited", str(number)), number)


@forgery(checker.groups_within_limits)
def run_three_of_a_group(evidence):
    for name in names_in(evidence, "tenants")[:3]:
        start(evidence, name, 0, evidence.jobs[name].claims, group="capped")


@forgery(checker.groups_within_limits)
def start_a_group_too_fast(evidence):
    for number in range(2 * RATE_MAX + 1):
        start(evidence, ("tenants", f"extra-{number}"), number, group="limited")


@forgery(checker.groups_in_order)
def overtake_the_head(evidence):
    start(evidence, ("tenants", "999999"), 0, group="ordered-1")


@forgery(checker.no_slot_leaked)
def leak_a_slot(evidence):
    evidence.ledger["groups"].append({"queue": "tenants", "jobs": ["1"]})


@forgery(checker.never_early)
def fire_early(evidence):
    start(evidence, ("ticks", "repeat:cron:5000"), 4999)


@forgery(checker.schedules_live)
def fire_twice_for_a_slot(evidence):
    for due in (5000, 5400):
        start(evidence, ("ticks", f"repeat:interval:{due}"), due)


@forgery(checker.schedules_live)
def lose_the_next_runs(evidence):
    for name in names_in(evidence, "ticks", "delayed") + names_in(evidence, "ticks", "wait"):
        del evidence.jobs[name]


@forgery(checker.bulk_resumed)
def retry_twice(evidence):
    alter(evidence, "refunds", "failed", attempts=3)
