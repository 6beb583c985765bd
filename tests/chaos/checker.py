"""Holds the ledger against what Redis has in the end. Each check yields its violations."""

from bisect import bisect_left
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from math import inf

from tests.chaos.endings import endings_heard
from tests.chaos.task_flows import task_callbacks_once
from tests.chaos.unruly import HARMLESS
from tests.chaos.workflows import callbacks_once, signals_kept, steps_once
from tests.chaos.workload import (
    ALWAYS,
    CONCURRENCY,
    GROUP_LIMITS,
    RATE_MAX,
    RATE_WINDOW_MS,
    SCHEDULE_MS,
    SCHEDULES,
)

FINAL = ("completed", "failed", "cancelled")
# A span of n windows touches at most n + 1. The longer span is the stricter test.
RATE_SPANS = (1, 5)


@dataclass
class Evidence:
    """Jobs are named by (queue, id)."""

    ledger: dict
    jobs: dict

    def added(self, outcome):
        entries = (entry for entry in self.ledger["added"] if entry["outcome"] == outcome)
        return [(entry["queue"], job) for entry in entries for job in entry["jobs"]]

    def acted(self, *actions, outcomes=("done", "in doubt")):
        """When the operator had the answer, by job."""
        return {
            (entry["queue"], job_id): entry["at"]
            for entry in self.ledger["acted"]
            if entry["action"] in actions and entry["outcome"] in outcomes
            for job_id in entry["ids"]
        }

    @cached_property
    def starts(self):
        starts = defaultdict(list)
        for start in self.ledger["started"]:
            starts[start["queue"], start["id"]].append(start)
        return dict(starts)

    def runs_of(self, queue, group=None):
        starts = self.ledger["started"]
        return [start for start in starts if (start["queue"], start.get("group")) == (queue, group)]

    def peak_concurrency(self, queue="capped", group=None):
        """Counts the runs that completed their job, which held their lease from start to end."""
        ended = (entry for entry in self.ledger["ended"] if entry["queue"] == queue)
        ends, steps = {(entry["id"], entry["run"]): entry["at"] for entry in ended}, []
        for start in self.runs_of(queue, group):
            job = self.jobs.get((start["queue"], start["id"]))
            won = job and job.states == ["completed"] and job.outcome == f"run {start['run']}"
            if won:
                steps += [(start["at"], 1), (ends[start["id"], start["run"]], -1)]
        return max(accumulate(step for _, step in sorted(steps)), default=0)

    def peak_starts(self, windows, queue="limited", group=None):
        """Counts the runs that were both claimed and started within so many rate windows."""
        limited = self.runs_of(queue, group)
        runs, peak = sorted((start["claimed"], start["at"]) for start in limited), 0
        for first, (opens, _) in enumerate(runs):
            closes = opens + windows * RATE_WINDOW_MS
            within = runs[first : bisect_left(runs, (closes,))]
            peak = max(peak, sum(started < closes for _, started in within))
        return peak


def one_final_state(evidence):
    """Every acknowledged job ended in exactly one final state, and in the right one"""
    cancelled, deleted = evidence.acted("cancel"), evidence.acted("delete")
    surely_deleted = evidence.acted("delete", outcomes=["done"])
    for queue, told in evidence.added("stored"):
        if queue == "trees":  # What is right there depends on relatives: see flows_whole.
            continue
        name = queue, told["id"]
        job, right = evidence.jobs.get(name), ["completed"]
        if told.get("failures") == ALWAYS:
            right = ["failed"]
        may_be_cancelled = name in cancelled or told.get("may_expire")
        if job is None:
            if name not in deleted:
                yield f"{name} is lost"
        elif name in surely_deleted or job.key != told["key"]:
            yield f"{name} was deleted or replaced, and is {job}"
        elif job.states != right and not (may_be_cancelled and job.states == ["cancelled"]):
            yield f"{name} should be {right}, and is {job}"
    for name, job in evidence.jobs.items():
        if len(job.states) != 1 or (name[0] != "ticks" and job.states[0] not in FINAL):
            yield f"{name} is in the states {job.states}"


def added_once(evidence):
    """No job was added twice, and no refused job was added"""
    copies = Counter(job.key for job in evidence.jobs.values() if job.key)
    yield from (f"{key} is stored {count} times" for key, count in copies.items() if count > 1)
    for _, told in evidence.added("refused"):
        if told["key"] in copies:
            yield f"{told['key']} was refused, and is stored"


def fenced(evidence):
    """No stale lease finished a job, and no claim was run twice"""
    for name, starts in evidence.starts.items():
        if len({start["run"] for start in starts}) < len(starts):
            yield f"{name} ran twice under one claim: {starts}"
    for name, job in evidence.jobs.items():
        if job.states in (["completed"], ["failed"]) and not job.outcome.startswith("child "):
            last = max((start["run"] for start in evidence.starts.get(name, ())), default=None)
            if last != job.claims or not job.outcome.endswith(f"run {last}"):
                yield f"{name} last started as run {last}, and is {job}"


def cancelled_for_good(evidence):
    """No cancelled job started later"""
    deleted = evidence.acted("delete")
    for name, answered in evidence.acted("cancel", outcomes=["done"]).items():
        for start in evidence.starts.get(name, ()):
            if start["claimed"] > answered:
                yield f"{name} was cancelled by {answered}, and claimed later: {start}"
        job = evidence.jobs.get(name)
        if job.states != ["cancelled"] if job else name not in deleted:
            yield f"{name} was cancelled, and is {job}"


def flows_whole(evidence):
    """No parent ran without a child unless that was removed by id, and none left a child behind"""
    cancelled, deleted, cleaned = map(evidence.acted, ("cancel", "delete", "clean"))
    surely_cancelled = evidence.acted("cancel", outcomes=["done"])
    names = {told["key"]: (queue, told["id"]) for queue, told in evidence.added("stored")}
    for _, told in evidence.added("stored"):
        if "children" not in told:
            continue
        parent, children = names[told["key"]], [names[key] for key in told["children"]]
        job, starts = evidence.jobs.get(parent), evidence.starts.get(parent, ())
        lost = [name for name in children if name in cleaned and name not in evidence.jobs]
        if job is None:
            is_right = parent in deleted
        elif job.states == ["failed"]:
            is_right = any(f":{child_id} was cleaned" in job.outcome for _, child_id in lost)
        else:
            is_right = job.states == ["completed"] or parent in cancelled
        if not is_right:
            yield f"the parent {parent} is {job}"
        for name in children:
            child, runs = evidence.jobs.get(name), evidence.starts.get(name, ())
            if child is None:
                if name not in deleted and parent not in deleted and (starts or name not in lost):
                    yield f"{name} is lost, and its parent is {job}"
            elif child.states != ["completed"] and (starts or parent not in cancelled):
                yield f"{name} is {child}, and its parent is {job}"
            if any(run["claimed"] > _claimed_by(start) for run in runs for start in starts):
                yield f"{name} was claimed after its parent"
            if any(run["claimed"] > surely_cancelled.get(parent, inf) for run in runs):
                yield f"{name} was claimed after its parent was cancelled"


def _claimed_by(start):
    """Node stamps a claim as it sends the request, which may reach Redis much later."""
    return start["at" if start.get("worker", "").startswith("node") else "claimed"]


def never_beside_itself(evidence):
    """No job overlapped itself while its worker lived"""
    for entry in evidence.ledger["overlapped"]:
        yield f"{entry['queue'], entry['id']} began run {entry['run']} beside an earlier one"


def only_culprits_charged(evidence):
    """No job spent an attempt on what another job's handler did"""
    for queue, told in evidence.added("stored"):
        job = evidence.jobs.get((queue, told["id"]))
        if job and told.get("does") == HARMLESS and job.attempts != 1:
            yield f"{queue, told['id']} is harmless, and made {job.attempts} attempts"


def limits_held(evidence):
    """The concurrency limit and the rate limit held"""
    if (peak := evidence.peak_concurrency()) > CONCURRENCY:
        yield f"{peak} jobs ran at once under a limit of {CONCURRENCY}"
    for windows in RATE_SPANS:
        if (peak := evidence.peak_starts(windows)) > RATE_MAX * (windows + 1):
            yield f"{peak} jobs started within {windows} windows of {RATE_MAX}"


def groups_within_limits(evidence):
    """No group passed its concurrency or its rate"""
    for group, limits in GROUP_LIMITS.items():
        most = 1 if "ordered" in limits else limits.get("concurrency", inf)
        if (peak := evidence.peak_concurrency("tenants", group)) > most:
            yield f"{peak} jobs of {group} ran at once under a limit of {most}"
        for windows in RATE_SPANS if "rate" in limits else ():
            if (peak := evidence.peak_starts(windows, "tenants", group)) > RATE_MAX * (windows + 1):
                yield f"{peak} jobs of {group} started within {windows} windows of {RATE_MAX}"


def groups_in_order(evidence):
    """No ordered group ran out of order"""
    for group in (name for name, limits in GROUP_LIMITS.items() if "ordered" in limits):
        runs = sorted(
            (run["claimed"], int(run["id"])) for run in evidence.runs_of("tenants", group)
        )
        for (_, earlier), (_, later) in pairwise(runs):
            if later < earlier:
                yield f"job {later} of {group} was claimed after job {earlier}"


def no_slot_leaked(evidence):
    """No group kept a slot or a place for a job that had ended, also beside Node's workers"""
    for entry in evidence.ledger["groups"]:
        yield from (f"a group still counts {entry['queue'], job_id}" for job_id in entry["jobs"])


def never_early(evidence):
    """No delayed job or scheduled run started early"""
    moved = evidence.acted("promote", "reschedule")
    due = {
        (queue, told["id"]): told.get("not_before", 0) for queue, told in evidence.added("stored")
    }
    for name, starts in evidence.starts.items():
        not_before = _due(name) if name[0] == "ticks" else due.get(name, 0)
        if name not in moved and (early := not_before - min(s["at"] for s in starts)) > 0:
            yield f"{name} started {early} ms early"


def schedules_live(evidence):
    """No schedule died or fired twice for one slot"""
    calm = min((entry["at"] for entry in evidence.ledger["calm"]), default=0)
    for schedule in SCHEDULES:
        own = f"repeat:{schedule}:"
        fired = sorted(_due(name) for name in evidence.starts if name[1].startswith(own))
        for one, following in zip(fired, fired[1:], strict=False):
            if following - one < SCHEDULE_MS:
                yield f"{schedule} fired for both {one} and {following}"
        if not fired or fired[-1] < calm:
            yield f"{schedule} has not fired since the faults ended"
        runs = (job for name, job in evidence.jobs.items() if name[1].startswith(own))
        if (pending := sum(not set(job.states) & set(FINAL) for job in runs)) != 1:
            yield f"{schedule} has {pending} next runs"


def bulk_resumed(evidence):
    """The interrupted bulk retry ended, and retried each job exactly once"""
    refunds = {name: job for name, job in evidence.jobs.items() if name[0] == "refunds"}
    for name, job in refunds.items():
        if job.attempts != 2:
            yield f"{name} made {job.attempts} attempts"
    endings = [
        (entry["status"], entry["total"], entry["changed"] + entry["skipped"])
        for entry in evidence.ledger["operation"]
    ]
    if refunds and endings != [("done", len(refunds), len(refunds))]:
        yield f"the operation on {len(refunds)} jobs ended as {evidence.ledger['operation']}"


def _due(name):
    return int(name[1].rpartition(":")[2])


CHECKS = (
    *(one_final_state, added_once, fenced, cancelled_for_good, flows_whole),
    *(never_beside_itself, only_culprits_charged),
    *(groups_within_limits, groups_in_order, no_slot_leaked),
    *(steps_once, signals_kept, callbacks_once, task_callbacks_once, endings_heard),
    *(limits_held, never_early, schedules_live, bulk_resumed),
)


def check(evidence):
    """The violations by check, for those that have any."""
    return {one: found for one in CHECKS if (found := list(one(evidence)))}
