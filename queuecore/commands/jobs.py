"""Commands that add, read and change jobs."""

from collections.abc import Mapping
from typing import Any

from queuecore.commands.arguments import Arguments
from queuecore.commands.registry import command
from queuecore.commands.shapes import Done
from queuecore.errors import InvalidInput, JobNotFound, WrongState
from queuecore.model.job import Job
from queuecore.model.keys import QueueRef
from queuecore.model.states import STATE_NAMES, STATES, check_state
from queuecore.ops.consume import job_logs
from queuecore.ops.inspect import listing, reading
from queuecore.ops.manage import deduplication, jobs, priorities
from queuecore.ops.produce import adding
from queuecore.ops.produce.plans import at_item
from queuecore.transport.steps import Steps

DEFAULT_NAME = "default"
# In the order in which BullMQ reports them. Our `cancelled` has to be asked for.
BULLMQ_STATES = sorted(state for state in STATES if state != "cancelled")


def asked_states(message: Arguments) -> dict[str, str]:
    """The state for each of `types`. As in BullMQ 6, `paused` is none: those jobs are waiting."""
    names = message.items("types") or BULLMQ_STATES
    # Checked before it becomes a key, since a name may be any JSON value.
    checked = [(name, check_state(name, STATE_NAMES)) for name in names if name != "paused"]
    return dict(checked)


def _refuse_repeat(given: object) -> None:
    if isinstance(given, Mapping) and given.get("repeat") is not None:
        raise InvalidInput("add and addBulk do not take repeat options. Use upsertJobScheduler.")


@command("add", "add", "jobName", "jobData", "payload", "jobopts", creates=True)
def add(queue: QueueRef, message: Arguments) -> Steps[Job]:
    _refuse_repeat(message.values)
    data = message.get("jobData", message.get("payload", message.data("jobData")))
    name = message.get("jobName", DEFAULT_NAME)
    return adding.add(queue, name, data, opts=message.get("jobopts"))


@command("addBulk", "add", "payload", creates=True)
def add_bulk(queue: QueueRef, message: Arguments) -> Steps[list[Job]]:
    _refuse_repeat(message.values)
    if not isinstance(given := message.require("payload"), list | tuple):
        raise InvalidInput("The payload of addBulk must be a list of {name, data, opts}.")
    items: list[dict[str, Any]] = []
    for value in given:
        try:
            _refuse_repeat(value)
            job = Arguments.of("A job", value, "name", "data", "opts")
            items.append({"name": job.require("name"), "data": job.data("data")})
        except InvalidInput as error:
            raise at_item(error, len(items)) from None
        if "opts" in job:
            items[-1]["opts"] = job.get("opts")
    return adding.add_bulk(queue, items)


@command("getJob", "view", "jobId")
def get_job(queue: QueueRef, message: Arguments) -> Steps[Job | None]:
    return reading.get_job(queue, message.job_id())


@command("getJobs", "view", "types", "start", "end", "asc")
def get_jobs(queue: QueueRef, message: Arguments) -> Steps[list[Job]]:
    if not (states := asked_states(message).values()):
        return []
    return (yield from listing.get_jobs(queue, states, *message.range(), message.flag("asc")))


@command("getJobState", "view", "jobId")
def get_job_state(queue: QueueRef, message: Arguments) -> Steps[str]:
    return reading.get_job_state(queue, message.job_id())


@command("removeJob", "delete", "jobId")
def remove_job(queue: QueueRef, message: Arguments) -> Steps[int]:
    """1 if the job is gone, also if it never was there. 0 if it or a descendant is running."""
    job_id = message.job_id()
    try:
        yield from jobs.remove_job(queue, job_id)
    except JobNotFound:
        pass
    except WrongState:
        job = yield from reading.get_job(queue, job_id)
        if job and job.scheduler_id and job.state != "active":
            raise
        return 0
    return 1


@command("retryJob", "retry", "jobId", "state")
def retry_job(queue: QueueRef, message: Arguments) -> Steps[Job]:
    state = message.text("state") if "state" in message else "failed"
    return jobs.retry_job(queue, message.job_id(), state)


@command("retryJobs", "retry", "opts")
def retry_jobs(queue: QueueRef, message: Arguments) -> Steps[Done]:
    # `count` is BullMQ's batch size. It limits nothing, and we size the slices ourselves.
    opts = message.part("opts", "state", "timestamp", "count")
    state, finished_before = opts.get("state", "failed"), opts.instant("timestamp")
    return Done((yield from jobs.retry_jobs(queue, state, finished_before)))


@command("getDelayed", "view", "start", "end")
def get_delayed(queue: QueueRef, message: Arguments) -> Steps[list[Job]]:
    return listing.get_delayed(queue, *message.range())


@command("changeDelay", "reschedule", "jobId", "delay")
def change_delay(queue: QueueRef, message: Arguments) -> Steps[Job]:
    return jobs.change_delay(queue, message.job_id(), message.duration("delay"))


@command("promoteJob", "promote", "jobId")
def promote_job(queue: QueueRef, message: Arguments) -> Steps[Job]:
    return jobs.promote_job(queue, message.job_id())


@command("promoteJobs", "promote")
def promote_jobs(queue: QueueRef, message: Arguments) -> Steps[Done]:
    return Done((yield from jobs.promote_jobs(queue)))


@command("getPrioritized", "view", "start", "end")
def get_prioritized(queue: QueueRef, message: Arguments) -> Steps[list[Job]]:
    return listing.get_prioritized(queue, *message.range())


@command("getCountsPerPriority", "view", "priorities")
def get_counts_per_priority(queue: QueueRef, message: Arguments) -> Steps[dict[str, int]]:
    message.require("priorities")
    counts = yield from priorities.get_counts_per_priority(queue, message.items("priorities"))
    return {str(priority): count for priority, count in counts.items()}


@command("changePriority", "prioritize", "jobId", "priority", "lifo")
def change_priority(queue: QueueRef, message: Arguments) -> Steps[Job]:
    # `lifo` alone sends a job to the very front, where jobs have no priority.
    priority = message.get("priority", 0) if "lifo" in message else message.require("priority")
    return jobs.change_priority(queue, message.job_id(), priority, message.flag("lifo"))


@command("getDeduplicationJobId", "view", "deduplicationId")
def get_deduplication_job_id(queue: QueueRef, message: Arguments) -> Steps[str | None]:
    return deduplication.get_deduplication_job_id(queue, message.text("deduplicationId"))


@command("removeDeduplicationKey", "edit", "deduplicationId")
def remove_deduplication_key(queue: QueueRef, message: Arguments) -> Steps[int]:
    key = message.text("deduplicationId")
    return int((yield from deduplication.remove_deduplication_key(queue, key)))


@command("addJobLog", "edit", "jobId", "logRow", "keepLogs")
def add_job_log(queue: QueueRef, message: Arguments) -> Steps[int]:
    line, keep = message.require("logRow"), message.count("keepLogs")
    return job_logs.add_job_log(queue, message.job_id(), [line], keep)


@command("getJobLogs", "view", "jobId", "start", "end", "asc")
def get_job_logs(queue: QueueRef, message: Arguments) -> Steps[dict[str, Any]]:
    start, end = message.range()
    oldest_first = message.flag("asc", default=True)
    if not oldest_first:
        start, end = -end - 1, -start - 1
    logs = yield from job_logs.get_job_logs(queue, message.job_id(), start, end)
    return {"logs": logs.lines if oldest_first else logs.lines[::-1], "count": logs.count}
