"""Operator actions on jobs. One job is a batch of one."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from queuecore import jsontext
from queuecore.base import QueueRef
from queuecore.clock import now_ms
from queuecore.errors import InvalidInput, QueueError, UnreadableJob, WrongState
from queuecore.flows import descendants
from queuecore.job import Job
from queuecore.names import check_job_id, check_list
from queuecore.options import check_priority
from queuecore.reading import get_job, no_such_job
from queuecore.schedulers import advance_past
from queuecore.scripts import Change
from queuecore.states import ACTIONS, STATES, check_state, past_tense
from queuecore.steps import Steps, command
from queuecore.times import Duration, Instant, instant_ms, to_ms

CHANGE = Change("change")
READY_OLDEST = Change("ready_oldest")
SLICE_JOBS = 500
SLICE_OLDEST = 1000
# How much of a list one search may cover: about 5 ms of Redis's time.
SEARCH_SPAN = 250_000


@dataclass(slots=True)
class Changes:
    changed: list[str] = field(default_factory=list)
    skipped: dict[str, QueueError] = field(default_factory=dict)


def _refusal(queue: QueueRef, action: str, job_id: str, word: str, valid: list[str]) -> QueueError:
    if word == "missing":
        return no_such_job(queue.name, job_id)
    if word == "spoiled":
        return UnreadableJob(f"Job {job_id} has no readable record in Redis. It can be deleted.")
    if word == "locked":
        return WrongState(f"Job {job_id} is running. Cancel it first.")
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


def _locate(queue: QueueRef, job_id: str) -> Steps[list[Any] | None]:
    """Where a job is in a long list. Each half is searched in a call of its own."""
    for name in ("wait", "paused"):
        key = queue.key(name)
        length = yield from command(queue, "LLEN", key)
        # The halves overlap, since workers and producers shift the list between the calls.
        span = max(length // 2 + 20_000, SEARCH_SPAN)
        for rank in (-1, 1) if length else ():
            position = yield from command(queue, "LPOS", key, job_id, "RANK", rank, "MAXLEN", span)
            if position is not None:
                return [name, position]
    return None


def _delete_family(queue: QueueRef, job_id: str, options: dict[str, Any]) -> Steps[str]:
    """Deletes the parent first, so that losing its children does not release it."""
    by_queue: dict[str, list[str]] = {}
    for child in (yield from descendants(queue, job_id)):
        by_queue.setdefault(child.queue, []).append(child.id)
    for name, ids in by_queue.items():
        for start in range(0, len(ids), SLICE_JOBS):
            locks = [queue.sibling(name).key(f"{i}:lock") for i in ids[start : start + SLICE_JOBS]]
            if (yield from command(queue, "EXISTS", *locks)):
                return "child_running"
    alone = {**options, "childless": True}
    word = (yield from _apply(queue, "delete", [job_id], alone))[job_id]
    if word == "changed":
        anywhere = {"states": [*STATES, "unknown"], "childless": True}
        for name, ids in by_queue.items():
            yield from _apply(queue.sibling(name), "delete", ids, anywhere)
    return word


def _apply(
    queue: QueueRef, action: str, ids: list[str], options: dict[str, Any]
) -> Steps[dict[str, str]]:
    """Runs the script, and does for it what it asks: see the words in change.lua."""
    turns = {job_id: turn for turn, job_id in enumerate(ids)} if "step" in options else None
    words: dict[str, str] = {}

    def run(part: list[str], **more: Any) -> Steps[None]:
        if turns:
            more["turns"] = [turns[job_id] for job_id in part]
        replies = yield from CHANGE(queue, action, jsontext.dump_text({**options, **more}), *part)
        words.update(zip(part, replies, strict=True))

    for start in range(0, len(ids), SLICE_JOBS):
        part = ids[start : start + SLICE_JOBS]
        yield from run(part)
        settled: dict[str, bool] = {}
        while asking := [i for i in part if words[i] in ("far", "scheduled") and i not in settled]:
            first = asking[0]
            if words[first] == "scheduled" and action == "delete":
                settled[first] = True
            elif words[first] == "scheduled":
                yield from advance_past(queue, first)
                settled[first] = True
                again = yield from _apply(queue, action, [first], {**options, "unscheduled": True})
                words.update(again)
            elif near := (yield from _locate(queue, first)):
                yield from run([i for i in asking if words[i] == "far"], near=near)
            else:
                yield from run([first], unlisted=True)
        for job_id in part:
            if words[job_id] == "parent":
                words[job_id] = yield from _delete_family(queue, job_id, options)
    return words


def _change(
    queue: QueueRef, action: str, ids: Iterable[str], options: dict[str, Any]
) -> Steps[Changes]:
    changes, checked = Changes(), {}
    for job_id in ids:
        try:
            checked[check_job_id(job_id)] = True
        except InvalidInput as error:
            changes.skipped[str(job_id)] = error
    for job_id, word in (yield from _apply(queue, action, list(checked), options)).items():
        if word == "changed":
            changes.changed.append(job_id)
        elif word == "child_running":
            changes.skipped[job_id] = WrongState(f"A child of job {job_id} is running.")
        else:
            changes.skipped[job_id] = _refusal(queue, action, job_id, word, options["states"])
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
) -> Steps[Changes]:
    """Applies one action to any number of jobs, each once, and says which it skipped and why.

    `state` and `finished_before` skip jobs that have moved on since they were chosen.
    `spread` spaces the due times of a retry or reschedule evenly over that long.
    """
    if not isinstance(action, str) or action not in ACTIONS:
        raise InvalidInput(f"The action must be one of {', '.join(ACTIONS)}.")
    ids = check_list(ids, "ids")
    valid = ACTIONS[action]
    options: dict[str, Any] = {"states": [check_state(state, valid)] if state else list(valid)}
    if finished_before is not None:
        options["before"] = instant_ms(finished_before, "finished_before")
    if action in ("retry", "reschedule"):
        options |= _timing(run_at, delay, required=action == "reschedule")
        if spread and ids:
            options["step"] = to_ms(spread, "spread") / len(ids)
    if action == "prioritize":
        options |= _ranking(priority)
    return (yield from _change(queue, action, ids, options))


def _change_one(queue: QueueRef, action: str, job_id: str, **options: Any) -> Steps[None]:
    options = {"states": list(ACTIONS[action]), "single": True, **options}
    for error in (yield from _change(queue, action, [job_id], options)).skipped.values():
        raise error


def _changed_job(queue: QueueRef, action: str, job_id: str, **options: Any) -> Steps[Job]:
    yield from _change_one(queue, action, job_id, **options)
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
    """Ends an unfinished job for good. A running job loses its lease, so its result is refused."""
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


def remove_job(queue: QueueRef, job_id: str) -> Steps[None]:
    """Deletes a job with its logs and descendants. Refused while any of them is running."""
    yield from _change_one(queue, "delete", job_id, states=[*STATES, "unknown"])


def _ready_oldest(queue: QueueRef, state: str, highest: int | str) -> Steps[int]:
    """Takes no more jobs than were there at the start, so none that comes back is taken twice."""
    total = yield from command(queue, "ZCOUNT", queue.key(state), "-inf", highest)
    moved = 0
    for left in range(total, 0, -SLICE_OLDEST):
        moved += (yield from READY_OLDEST(queue, state, highest, min(left, SLICE_OLDEST)))[0]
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
