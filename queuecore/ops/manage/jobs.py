"""Operator actions on jobs. One job is a batch of one."""

import secrets
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from queuecore.errors import InvalidInput, QueueError, RedisUnavailable, UnreadableJob, WrongState
from queuecore.model import jsontext
from queuecore.model.job import Job, JobRef
from queuecore.model.keys import QueueRef
from queuecore.model.names import check_job_id, check_list, check_text
from queuecore.model.options import check_priority
from queuecore.model.states import ACTIONS, STATES, check_state, past_tense, states_named
from queuecore.model.times import Duration, Instant, instant_ms, to_ms
from queuecore.ops.inspect.clock import now_ms
from queuecore.ops.inspect.families import (
    FAMILY_ACTIONS,
    SLICE_JOBS,
    by_queue,
    late_children,
    note_new_parents,
    read_families,
    read_members,
    slices,
)
from queuecore.ops.inspect.flows import parents_among
from queuecore.ops.inspect.locating import locate, visit_in_one_pass, without_record
from queuecore.ops.inspect.reading import being_moved, get_job, no_such_job, on_job_or_stand_in
from queuecore.ops.manage import pending_actions
from queuecore.ops.manage.changed_jobs import report_changed
from queuecore.ops.schedulers.running import advance_past
from queuecore.transport.scripts import Change
from queuecore.transport.steps import Steps, command

CHANGE = Change("change")
READY_OLDEST = Change("ready_oldest")
SLICE_OLDEST = 1000
# After this many searches of a long list that each found few of the jobs, it is read once instead.
MAX_POOR_SEARCHES = 3
# What happens to the descendants that an action takes along, and in which states.
_FOLLOWING = {
    "delete": ("delete", [*STATES, "unknown"]),
    "cancel": ("cancel", list(ACTIONS["cancel"])),
    "retry": ("retry", ["cancelled"]),
    "reschedule": ("retry", ["cancelled"]),
}


@dataclass(slots=True)
class Changes:
    """The ids of the jobs that an action changed, and the reason for each that it skipped."""

    changed: list[str] = field(default_factory=list)
    skipped: dict[str, QueueError] = field(default_factory=dict)
    # How many further jobs went along with their ancestors, by queue.
    descendants: dict[str, int] = field(default_factory=dict)


def refusal_for(
    queue: QueueRef, action: str, job_id: str, word: str, valid: list[str]
) -> QueueError:
    if word == "missing":
        return no_such_job(queue.name, job_id)
    if word == "corrupt":
        return UnreadableJob(f"Job {job_id} has no readable record in Redis. It can be deleted.")
    if word == "locked":
        return WrongState(f"Job {job_id} is running. Cancel it first.")
    if word == "moving":
        return being_moved(job_id)
    if word == "child_running":
        return WrongState(f"A child of job {job_id} is running.")
    if word == "lost_child":
        return WrongState(
            f"Job {job_id} needs a child that has been deleted. "
            "Add the child again, or duplicate this job to run it without."
        )
    if word == "duplicate":
        return WrongState(
            f"Job {job_id} has the deduplication id of another job that has not finished."
        )
    if word == "newer":
        return WrongState(
            f"Job {job_id} was added in the meantime, under an id that was free again."
        )
    if word == "later":
        return WrongState(f"Job {job_id} has run again in the meantime.")
    if word == "scheduled":
        return WrongState(
            f"Job {job_id} is a scheduler's next run, and deleting it would end the schedule. "
            "Cancel it to skip this run, or remove the scheduler."
        )
    state = "in no state" if word == "unknown" else word
    states = " or ".join(filter(None, [", ".join(valid[:-1]), valid[-1]]))
    participle = past_tense(action)
    return WrongState(f"Job {job_id} is {state}. Only a job that is {states} can be {participle}.")


def apply_action(
    queue: QueueRef, action: str, ids: Sequence[str], options: dict[str, Any]
) -> Steps[dict[str, str]]:
    """Runs the script, and does for it what it asks: see the words in change.lua."""
    turns = {job_id: turn for turn, job_id in enumerate(ids)} if "step" in options else None
    words: dict[str, str] = {}

    def run(chosen: Sequence[str], **more: Any) -> Steps[int]:
        changed = 0
        for part in slices(chosen):
            if turns:
                more["turns"] = [turns[job_id] for job_id in part]
            order = jsontext.dump_text({**options, **more})
            replies = yield from CHANGE(queue, action, order, *part)
            words.update(zip(part, replies, strict=True))
            changed += replies.count("changed")
            for job_id in part:
                if words[job_id] == "scheduled" and action != "delete":
                    yield from advance_past(queue, job_id)
                    yield from run([job_id], **{**more, "unscheduled": True})
        return changed

    def still_far(among: Sequence[str]) -> list[str]:
        return [job_id for job_id in among if words[job_id] == "far"]

    yield from run(ids)
    far, misses = still_far(ids), 0
    while far:
        if misses == MAX_POOR_SEARCHES:
            unmet = yield from visit_in_one_pass(queue, far, lambda i, near: run(i, near=near))
            yield from run(unmet)  # Most have been claimed meanwhile.
            for part in slices(still_far(unmet)):
                yield from run((yield from without_record(queue, part)), unlisted=True)
            far, misses = still_far(far), misses + 1
            continue
        part, rest = far[:SLICE_JOBS], far[SLICE_JOBS:]
        if near := (yield from locate(queue, part[0])):
            yield from run(part, near=near)
        else:
            yield from run(part[:1], unlisted=True)
        left = still_far(part)
        misses += 2 * len(left) > len(part)
        far = left + rest
    return words


def _apply_to_families(
    queue: QueueRef, action: str, ids: list[str], options: dict[str, Any]
) -> Steps[tuple[dict[str, str], Counter[str]]]:
    """As apply_action, and takes descendants along. Counts those that were not named, by queue."""
    parents: list[JobRef] = []
    for part in slices(ids) if action in FAMILY_ACTIONS else ():
        parents += (JobRef(queue.name, i) for i in (yield from parents_among(queue, part)))
    if not parents and action != "cancel":
        return (yield from apply_action(queue, action, ids, options)), Counter()

    families = yield from read_families(queue, action, (yield from read_members(queue, parents)))
    follow_action, follow_states = _FOLLOWING[action]
    following = {"states": follow_states, "with_parent": True, "reset": options.get("reset", False)}
    orphans, if_interrupted = "", dict(following)
    if families.may_grow and action == "delete":
        orphans = following["orphans"] = f"ext:orphans-{secrets.token_hex(6)}"
        options = {**options, "orphans": orphans}
    words, others = dict.fromkeys(ids, ""), Counter[str]()

    def count(name: str, done: dict[str, str]) -> None:
        for job_id, word in done.items():
            if name == queue.name and job_id in words:
                words[job_id] = words[job_id] or word
            elif word == "changed":
                others[name] += 1

    def take_along(changed: list[JobRef]) -> Steps[None]:
        for name, below in by_queue(member.ref for member in families.taken_with(changed)).items():
            done = yield from apply_action(queue.sibling(name), follow_action, below, following)
            count(name, done)
            changed += (JobRef(name, job_id) for job_id in below if done[job_id] == "changed")
        if action == "cancel":
            yield from note_new_parents(queue, families, changed)
        if action == "cancel" or orphans:
            late = yield from late_children(queue, families, changed, orphans)
            as_children = {"states": follow_states, "with_parent": True}
            for name, below in by_queue(late).items():
                home = queue.sibling(name)
                done, deeper = yield from _apply_to_families(home, action, below, as_children)
                count(name, done)
                others.update(deeper)

    while todo := [JobRef(queue.name, job_id) for job_id, word in words.items() if not word]:
        tops = families.topmost(todo)
        words |= {ref.id: "child_running" for ref in tops if families.is_blocked(ref)}
        tops = [ref for ref in tops if not words[ref.id]]
        pending = yield from pending_actions.record(
            queue, families, tops, follow_action, if_interrupted
        )
        marking = {**options, "pending": pending} if pending else options
        words |= yield from apply_action(queue, action, [ref.id for ref in tops], marking)
        try:
            yield from take_along([ref for ref in tops if words[ref.id] == "changed"])
            if pending:
                yield from pending_actions.forget(queue, pending)
        except RedisUnavailable as error:
            partly = (
                f"The parent was {past_tense(action)}, but perhaps not all its descendants yet. "
                "A worker or the background duties will see to the rest."
            )
            if partly not in str(error):
                error.args = (f"{error} {partly}",)
            error.may_have_run = True
            raise
    return words, others


def finish_interrupted(
    queue: QueueRef, action: str | None = None, parents: Iterable[str] = ()
) -> Steps[Counter[str] | None]:
    """Takes along the descendants that interrupted actions have left, and counts them by queue.

    Given an action, it finishes that one on these parents without delay. None: there was none.
    """
    counts = None
    for name in (yield from pending_actions.names(queue, only_due=action is None)):
        pending = yield from pending_actions.read(queue, name)
        if action and (
            pending.action != _FOLLOWING[action][0] or pending.parents.isdisjoint(parents)
        ):
            continue
        yield from pending_actions.put_off(queue, name)
        counts, has_running = counts or Counter[str](), False
        for number in range(pending.slices):
            for home, ids in (
                yield from pending_actions.read_slice(queue, pending, number)
            ).items():
                words = yield from apply_action(
                    queue.sibling(home), pending.action, ids, pending.options
                )
                counts.update(home for word in words.values() if word == "changed")
                has_running |= "locked" in words.values()
        if not has_running:  # One that has started meanwhile is deleted once it has ended.
            yield from pending_actions.forget(queue, name)
    return counts


def _change(
    queue: QueueRef, action: str, ids: Iterable[str], options: dict[str, Any]
) -> Steps[Changes]:
    changes, checked = Changes(), {}
    for job_id in ids:
        try:
            checked[check_job_id(job_id)] = True
        except InvalidInput as error:
            changes.skipped[str(job_id)] = error
    words, others = yield from _apply_to_families(queue, action, list(checked), options)
    changes.descendants = dict(others)
    for job_id, word in words.items():
        if word == "changed":
            changes.changed.append(job_id)
        else:
            changes.skipped[job_id] = refusal_for(queue, action, job_id, word, options["states"])
    return changes


def _timing(run_at: Instant | None, delay: Duration | None, required: bool) -> dict[str, int]:
    if run_at is not None and delay is not None:
        raise InvalidInput("Give either run_at or a delay, not both.")
    if run_at is not None:
        return {"at": instant_ms(run_at, "run_at")}
    if delay is None and required:
        raise InvalidInput("Give run_at or a delay.")
    return {} if delay is None else {"delay": to_ms(delay, "delay")}


def _ranking(priority: object) -> dict[str, Any]:
    return {"priority": check_priority(priority), "named": isinstance(priority, str)}


def change_jobs(
    queue: QueueRef,
    action: str,
    ids: Iterable[str],
    state: str | None = None,
    finished_before: Instant | None = None,
    run_at: Instant | None = None,
    delay: Duration | None = None,
    spread: Duration | None = None,
    priority: int | str | None = None,
    batch: str | None = None,
    added_before: Instant | None = None,
) -> Steps[Changes]:
    """Applies one action to any number of jobs, each once, and says which it skipped and why.

    `state`, `finished_before` and `added_before` skip jobs that are no longer as they were chosen.
    `spread` spaces the due times of a retry or reschedule evenly over that long.
    Under the name `batch`, Redis records which jobs were changed: see batches.py.
    """
    if not isinstance(action, str) or action not in ACTIONS:
        raise InvalidInput(f"The action must be one of {', '.join(ACTIONS)}.")
    ids = check_list(ids, "ids")
    valid = ACTIONS[action]
    options: dict[str, Any] = {"states": list(states_named(state, valid) if state else valid)}
    if added_before is not None:
        options["added"] = instant_ms(added_before, "added_before")
    if batch is not None:
        options["batch"] = check_text(batch, "batch")
    if finished_before is not None:
        options["before"] = instant_ms(finished_before, "finished_before")
    if action in ("retry", "reschedule"):
        options |= _timing(run_at, delay, required=action == "reschedule")
        if spread and ids:
            options["step"] = to_ms(spread, "spread") / len(ids)
    if action == "prioritize":
        options |= _ranking(priority)
    return (yield from _change(queue, action, ids, options))


def change_one(queue: QueueRef, action: str, job_id: str, **options: Any) -> Steps[dict[str, int]]:
    """Raises if the job is skipped. Returns how many descendants went along, by queue."""
    options = {"states": list(ACTIONS[action]), "single": True, **options}

    def change(job_id: str) -> Steps[dict[str, int]]:
        changes = yield from _change(queue, action, [job_id], options)
        for error in changes.skipped.values():
            # It may repeat an action that was interrupted after it had changed the parent.
            if action in FAMILY_ACTIONS:
                rest = yield from finish_interrupted(queue, action, [job_id])
                if rest is not None:
                    return dict(rest)
            raise error
        return changes.descendants

    return (yield from on_job_or_stand_in(queue, job_id, change))


def _changed_job(queue: QueueRef, action: str, job_id: str, **options: Any) -> Steps[Job]:
    yield from change_one(queue, action, job_id, **options)
    # A worker may have run the job and removed it already. The action still took place.
    return (yield from get_job(queue, job_id)) or Job(queue.name, str(job_id), {}, "unknown")


def retry_job(
    queue: QueueRef, job_id: str, state: str | None = None, reset_attempts: bool = False
) -> Steps[Job]:
    """Makes a finished job ready again. One that has used up its attempts gets one more try."""
    valid = [check_state(state, ACTIONS["retry"])] if state else list(ACTIONS["retry"])
    reset = bool(reset_attempts)
    return (yield from _changed_job(queue, "retry", job_id, states=valid, reset=reset))


def cancel_job(queue: QueueRef, job_id: str) -> Steps[Job]:
    """Ends an unfinished job and its unfinished descendants.

    A running job loses its lease, so its result is refused.
    """
    return (yield from _changed_job(queue, "cancel", job_id))


def promote_job(queue: QueueRef, job_id: str) -> Steps[Job]:
    """Makes a delayed job ready now."""
    return (yield from _changed_job(queue, "promote", job_id))


def reschedule_job(
    queue: QueueRef, job_id: str, run_at: Instant | None = None, delay: Duration | None = None
) -> Steps[Job]:
    """Runs a delayed, ready, failed or cancelled job at a time, or after a delay from now."""
    return (yield from _changed_job(queue, "reschedule", job_id, **_timing(run_at, delay, True)))


def change_delay(queue: QueueRef, job_id: str, delay: Duration) -> Steps[Job]:
    """As reschedule_job, for a delayed job only."""
    options = {"states": ["delayed"], "stay_delayed": True, "delay": to_ms(delay, "delay")}
    return (yield from _changed_job(queue, "reschedule", job_id, **options))


def change_priority(
    queue: QueueRef, job_id: str, priority: int | str, lifo: bool = False
) -> Steps[Job]:
    """A ready job goes to the back of its new priority, or with `lifo` to the front."""
    options = {"states": list(STATES), **_ranking(priority), "lifo": bool(lifo)}
    return (yield from _changed_job(queue, "prioritize", job_id, **options))


def remove_job(queue: QueueRef, job_id: str) -> Steps[dict[str, int]]:
    """Deletes a job with its logs and descendants. Refused while any of them is running.

    Returns how many descendants were deleted, by queue.
    """
    return (yield from change_one(queue, "delete", job_id, states=[*STATES, "unknown"]))


def _ready_oldest(queue: QueueRef, state: str, highest: int | str) -> Steps[int]:
    """Takes no more jobs than were there at the start, so none that comes back is taken twice."""
    left = yield from command(queue, "ZCOUNT", queue.key(state), "-inf", highest)
    moved = refused = 0
    while left > 0:
        reply = yield from READY_OLDEST(queue, state, highest, min(left, SLICE_OLDEST), refused)
        moved, refused, left = moved + len(reply[0]), refused + reply[1], left - reply[2]
        report_changed(reply[0])
    return moved


def retry_jobs(
    queue: QueueRef, state: str = "failed", finished_before: Instant | None = None
) -> Steps[int]:
    """Retries every failed (or completed) job once, oldest first. Priorities are kept."""
    state = check_state(state, ("failed", "completed"))
    if finished_before is None:
        cutoff = yield from now_ms(queue)
    else:
        cutoff = instant_ms(finished_before, "finished_before")
    return (yield from _ready_oldest(queue, state, cutoff))


def promote_jobs(queue: QueueRef) -> Steps[int]:
    """Makes every delayed job ready. Priorities are kept."""
    last = yield from command(queue, "ZRANGE", queue.key("delayed"), -1, -1, "WITHSCORES")
    return (yield from _ready_oldest(queue, "delayed", last[1])) if last else 0
