"""A queue's event stream, and waiting for one job's result."""

from dataclasses import dataclass
from datetime import datetime
from time import monotonic
from typing import Any

from queuecore.errors import InvalidInput, JobFailed, WaitTimeout
from queuecore.model import jsontext
from queuecore.model.integers import whole
from queuecore.model.keys import QueueRef
from queuecore.model.names import check_job_id
from queuecore.model.states import FINISHED
from queuecore.model.times import Duration, from_ms, to_ms
from queuecore.ops.inspect.reading import get_job, no_such_job
from queuecore.transport.steps import Command, Request, Steps, command, next_slice, pairs

LOOK_BACK = 10_000
# An event can carry a result of 1 MiB, so the stream is read in slices that adapt to its sizes.
FIRST_SLICE, MAX_SLICE = 16, 100
# What a clean leaves of the newest events, for those who are waiting for a result just then.
KEPT_BYTES = 1 << 20


@dataclass(frozen=True, slots=True)
class Event:
    """Something that happened in a queue. Its `name` is "added", "completed" and so on."""

    id: str
    name: str
    # In BullMQ's spelling, such as jobId and returnvalue.
    fields: dict[str, str]

    @property
    def time(self) -> datetime:
        return from_ms(int(self.id.partition("-")[0]))

    @property
    def job_id(self) -> str | None:
        return self.fields.get("jobId")


def _event(entry: list[Any]) -> Event:
    fields = pairs(entry[1])
    return Event(entry[0], fields.pop("event", ""), fields)


def _slice_after(entries: list[Any]) -> int:
    size = sum(sum(map(len, fields)) for _, fields in entries)
    return next_slice(len(entries), size, MAX_SLICE)


def last_event_id(queue: QueueRef) -> Steps[str]:
    newest = yield from command(queue, "XREVRANGE", queue.key("events"), "+", "-", "COUNT", 1)
    return str(newest[0][0]) if newest else "0"


def read_events(
    queue: QueueRef, after: str = "0", limit: int = 1000, wait: Duration = 0
) -> Steps[list[Event]]:
    """The events after that id, oldest first. With `wait`, blocks so long for the first."""
    parts = str(after).split("-")
    if len(parts) > 2 or not all(p.isascii() and p.isdigit() and len(p) < 20 for p in parts):
        raise InvalidInput(f"{after!r:.40} is not an event id.")
    ms, limit = to_ms(wait, "wait"), whole(limit, "limit", 1, LOOK_BACK)
    events: list[Event] = []
    count = FIRST_SLICE
    while count := min(count, limit - len(events)):
        block: Command = ("BLOCK", ms) if ms else ()
        read = ("XREAD", "COUNT", count, *block, "STREAMS", queue.key("events"), after)
        (streams,) = yield Request([read], queue.base, blocks=ms / 1000)
        entries = streams[0][1] if streams else []
        events += map(_event, entries)
        if len(entries) < count:
            break
        after, count, ms = events[-1].id, _slice_after(entries), 0
    return events


def free_events(queue: QueueRef, cutoff: int | None = None) -> Steps[None]:
    """Trims a stream that large results have swollen. Events after `cutoff` (Unix ms) stay."""
    key = queue.key("events")
    (used,) = yield Request([("MEMORY", "USAGE", key, "SAMPLES", 0)], key, keep_errors=True)
    if used is None or isinstance(used, int) and used <= KEPT_BYTES:
        return
    before, count, size, seen = "+", 2, 0, 0
    while seen < LOOK_BACK:
        page = yield from command(queue, "XREVRANGE", key, before, "-", "COUNT", count)
        if not page:
            return
        for event in map(_event, page):
            size += sum(map(len, event.fields.values()))
            if size > KEPT_BYTES:
                oldest_kept = event.id
                if cutoff is not None and cutoff < int(event.id.partition("-")[0]):
                    oldest_kept = str(max(cutoff, 0))
                yield from command(queue, "XTRIM", key, "MINID", oldest_kept)
                return
        before, count, seen = f"({page[-1][0]}", _slice_after(page), seen + len(page)


def _is_ending(event: Event, job_id: str) -> bool:
    return event.job_id == job_id and event.name in ("completed", "failed", "removed")


def _past_ending(queue: QueueRef, job_id: str) -> Steps[Event | None]:
    """A job that is removed as it finishes leaves only its event."""
    before, count, seen = "+", FIRST_SLICE, 0
    while seen < LOOK_BACK:
        page = yield from command(
            queue, "XREVRANGE", queue.key("events"), before, "-", "COUNT", count
        )
        if not page:
            break
        for event in map(_event, page):
            if _is_ending(event, job_id):
                return event
        before, count, seen = f"({page[-1][0]}", _slice_after(page), seen + len(page)
    return None


def _outcome(queue: QueueRef, job_id: str, event: Event | None) -> Any:
    if event is None or event.name == "removed":
        raise no_such_job(queue.name, job_id)
    if event.name == "failed":
        raise JobFailed(f"Job {job_id} failed: {event.fields.get('failedReason', '')}")
    if "omitted" in event.fields:
        raise JobFailed(f"Job {job_id} completed, but its large result was removed with it.")
    return jsontext.load(event.fields.get("returnvalue") or "null", "The result")


def wait_for_result(queue: QueueRef, job_id: str, timeout: Duration) -> Steps[Any]:
    """The job's result once it completes. Raises JobFailed, JobNotFound or WaitTimeout."""
    job_id, seconds = check_job_id(job_id), to_ms(timeout, "timeout") / 1000
    deadline = monotonic() + seconds
    after = yield from last_event_id(queue)
    ending = None
    while True:
        job = yield from get_job(queue, job_id)
        if job is None:
            return _outcome(queue, job_id, ending or (yield from _past_ending(queue, job_id)))
        job_id = job.id  # That of another job, if the first was deduplicated in an outbox.
        if job.state == "completed":
            return job.result
        if job.state in FINISHED:
            fate = "was cancelled." if job.state == "cancelled" else f"failed: {job.error}"
            raise JobFailed(f"Job {job_id} {fate}")
        if monotonic() >= deadline:
            raise WaitTimeout(f"Job {job_id} is still {job.state} after {seconds:g} s.")
        # A busy stream can be trimmed past us, so the job itself is read again each second.
        ending, until = None, min(deadline, monotonic() + 1)
        while not ending and (left := until - monotonic()) > 0:
            events = yield from read_events(queue, after, wait=left)
            after = events[-1].id if events else after
            ending = next((event for event in events if _is_ending(event, job_id)), None)
