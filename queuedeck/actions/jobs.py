"""Actions on one job."""

from datetime import datetime, timedelta
from typing import Any

from queuecore import Job, RawJson
from queuecore.errors import InvalidInput, UnreadableJob
from queuecore.families import descendants
from queuecore.masking.jobs import FORMER_SECRETS
from queuecore.options import long_names
from queuecore.states import ACTIONS, STATES
from queuedeck import exactjson, wording
from queuedeck.access import Caller, Permission
from queuedeck.actions.adding import added
from queuedeck.actions.arguments import Boolean, Instant, Json, Milliseconds, Priority
from queuedeck.actions.registry import Call, Result, action
from queuedeck.connections import get_queue
from queuedeck.errors import Forbidden
from queuedeck.masking import JobMask, check_repeats, restore, template_mask
from queuedeck.reads.flows import child_counts
from queuedeck.reads.job_detail import describe_job
from queuedeck.reads.summaries import sibling_name

# What ties a job to its own id, time, schedule or flow.
NOT_COPIED = {
    *("jobId", "timestamp", "delay", "runAt", "priority", "deduplication", "debounce", "parent"),
    *("repeat", "repeatJobKey", "prevMillis", "telemetry", "taskTimes"),
    *("failParentOnFailure", "continueParentOnFailure"),
    *("ignoreDependencyOnFailure", "removeDependencyOnFailure"),
}


def _changed(call: Call, job: Job, message: str) -> Result:
    return Result(message, describe_job(call.caller, call.queue_name, job), count=1)


@action(
    label="Retry",
    past="retried",
    subject="job",
    permission=Permission.RETRY,
    states=ACTIONS["retry"],
    arguments=[Boolean("reset_attempts", "Give it all of its attempts again, not just one.")],
)
def retry_job(call: Call, reset_attempts: bool) -> Result:
    """Put a finished job back in its queue."""
    job = call.queue.retry_job(call.target, reset_attempts=reset_attempts)
    return _changed(call, job, f"Job {call.target} is back in the queue.")


def _cancel_question(call: Call) -> str:
    question = f"Cancel 1 job, {call.target}, in {call.queue_name}?"
    if call.job.state != "active":
        return f"{question} It will not run."
    return (
        f"{question} It is running. A Queuedeck worker stops it. A Node handler cannot be "
        "interrupted: it runs to its end, and its result is refused."
    )


@action(
    label="Cancel",
    past="cancelled",
    subject="job",
    permission=Permission.CANCEL,
    states=ACTIONS["cancel"],
    confirm=_cancel_question,
    destructive=True,
)
def cancel_job(call: Call) -> Result:
    """End an unfinished job, even a running one, without a further attempt."""
    return _changed(call, call.queue.cancel_job(call.target), f"Job {call.target} is cancelled.")


@action(
    label="Promote",
    past="promoted",
    subject="job",
    permission=Permission.PROMOTE,
    states=ACTIONS["promote"],
)
def promote_job(call: Call) -> Result:
    """Make a delayed job ready now."""
    return _changed(call, call.queue.promote_job(call.target), f"Job {call.target} is ready now.")


@action(
    label="Reschedule",
    past="rescheduled",
    subject="job",
    permission=Permission.RESCHEDULE,
    states=ACTIONS["reschedule"],
    arguments=[
        Instant("run_at", "When it should run. A past time makes it ready now."),
        Milliseconds("delay_ms", "Or how long from now.", label="Delay (ms)"),
    ],
)
def reschedule_job(call: Call, run_at: datetime | None, delay_ms: int | None) -> Result:
    """Move a job to a time, or by a delay from now."""
    if (run_at is None) == (delay_ms is None):
        raise InvalidInput("Give either run_at or delay_ms.")
    delay = None if delay_ms is None else timedelta(milliseconds=delay_ms)
    job = call.queue.reschedule_job(call.target, run_at=run_at, delay=delay)
    if job.state == "delayed" and job.run_at:
        return _changed(call, job, f"Job {call.target} runs at {job.run_at:%Y-%m-%d %H:%M:%S %Z}.")
    return _changed(call, job, f"Job {call.target} is ready now.")


@action(
    label="Change priority",
    past="changed the priority of",
    subject="job",
    permission=Permission.PRIORITIZE,
    states=ACTIONS["prioritize"],
    arguments=[
        Priority("priority", "1 is the most urgent. 0, no priority, runs first.", required=True),
        Boolean("lifo", "Put it ahead of the jobs that have this priority.", label="To the front"),
    ],
)
def prioritize_job(call: Call, priority: int | str, lifo: bool) -> Result:
    """Give a job another priority."""
    job = call.queue.change_priority(call.target, priority, lifo=lifo)
    return _changed(call, job, f"Job {call.target} has priority {job.priority}.")


def _with_secrets(call: Call, data: RawJson) -> RawJson:
    mask, stored = JobMask(call.queue_name, call.job), call.job.fields.get("data", "")
    return RawJson(restore(data.text, stored, mask.rules, mask.values_beside("data")))


@action(
    label="Edit data",
    past="edited",
    subject="job",
    permission=Permission.EDIT,
    states=STATES,
    arguments=[
        Json(
            "data", "Masked values that are left in place are kept.", required=True, takes_null=True
        )
    ],
)
def edit_job(call: Call, data: RawJson) -> Result:
    """Replace a job's data."""
    data = _with_secrets(call, data)
    edited = Job(call.job.queue, call.job.id, {"name": call.job.name, "data": data.text})
    former = JobMask(call.queue_name, call.job).values_in("data", FORMER_SECRETS)
    former -= JobMask(call.queue_name, edited).values_in("data")
    kept = {FORMER_SECRETS: exactjson.render(sorted(former))} if former else {}
    job = call.queue.update_data(call.target, data, fields=kept)
    return _changed(call, job, f"The data of job {call.target} is saved.")


def _data_of_copy(call: Call, edited: RawJson, opts: dict[str, Any]) -> RawJson:
    data = _with_secrets(call, edited)
    source = JobMask(call.queue_name, call.job)
    copy = template_mask(call.queue_name, call.job.name, data.text, exactjson.render(opts))
    check_repeats(source, copy, "opts")
    if data.text != edited.text:
        check_repeats(source, copy, "data")
    return data


@action(
    label="Duplicate",
    past="duplicated",
    subject="job",
    permission=Permission.ADD,
    states=STATES,
    arguments=[Json("data", "Other data for the copy. Masked values left in place are kept.")],
)
def duplicate_job(call: Call, data: RawJson | None) -> Result:
    """Add a job with the same name, data and options, ready now."""
    source = call.job
    if source.problem:
        raise UnreadableJob(source.problem)
    opts = {key: value for key, value in long_names(source.opts).items() if key not in NOT_COPIED}
    if source.priority:
        opts["priority"] = source.priority
    data = _data_of_copy(call, data, opts) if data else RawJson(source.data_text)
    copy = call.queue.add(source.name, data, opts=opts)
    message = f"Added job {copy.id}, a copy of job {call.target}."
    return Result(message, added(call, copy), count=1, job_ids=[copy.id])


def require_descendants(caller: Caller, queue: str, job_id: str) -> None:
    """Deleting a job deletes its descendants, which may be in queues that are not the caller's."""
    if not caller.is_limited:
        return
    opened = get_queue(queue)
    for child in opened.run(descendants(opened, job_id)):
        name = sibling_name(queue, child.queue)
        job = get_queue(name).get_job(child.id) if caller.is_hooked else None
        if not caller.may(Permission.DELETE, name, job):
            raise Forbidden("Deleting this job would delete other jobs that you may not delete.")


def _delete_question(call: Call) -> str:
    children = sum(child_counts(call.caller, call.queue_name, call.target).values())
    below = f", with its {wording.jobs(children, 'child')} and all below them" if children else ""
    return f"Delete 1 job, {call.target}, from {call.queue_name}{below}? {wording.FOR_GOOD}"


@action(
    label="Delete",
    past="deleted",
    subject="job",
    permission=Permission.DELETE,
    states=ACTIONS["delete"],
    confirm=_delete_question,
    destructive=True,
)
def delete_job(call: Call) -> Result:
    """Delete a job with its logs and its descendants."""
    require_descendants(call.caller, call.queue_name, call.target)
    call.queue.remove_job(call.target)
    return Result(f"Job {call.target} is deleted.", count=1)


@action(
    label="Reveal secrets",
    past="revealed the secrets of",
    subject="job",
    permission=Permission.REVEAL,
)
def reveal_job(call: Call) -> Result:
    """Show a job with nothing masked."""
    detail = describe_job(call.caller, call.queue_name, call.job, reveal=True)
    return Result(f"The masked values of job {call.target} are revealed.", detail, count=1)
