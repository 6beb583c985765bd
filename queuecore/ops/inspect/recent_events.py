"""The newest entries of a queue's events, within bounds on their number and their bytes."""

from typing import Any, NamedTuple

from queuecore.model.keys import QueueRef
from queuecore.transport.steps import Request, Steps, command, pairs

_MAX_EVENTS = 20_000
_MAX_EVENT_BYTES = 32 * 1024 * 1024
_BYTES_PER_CALL = 200_000  # On average: a page may be ten times heavier than its stream.
_ASSUMED_EVENT_BYTES = 2000  # Where MEMORY is not allowed.


class Stream(NamedTuple):
    added: int = 0
    last_id: str = "0-0"
    length: int = 0

    @classmethod
    def of(cls, reply: Any) -> "Stream":
        """From the reply to XINFO STREAM, which is an error if there is no stream."""
        if isinstance(reply, Exception):
            return cls()
        info = pairs(reply)
        return cls(info["entries-added"], info["last-generated-id"], info["length"])


class Event(NamedTuple):
    time: int
    name: str
    job_id: str
    fields: dict[str, str]  # In their stored order.


def time_of(entry_id: str) -> int:
    return int(entry_id.partition("-")[0])


def read_stream(queue: QueueRef) -> Steps[Stream]:
    request = Request([("XINFO", "STREAM", queue.key("events"))], queue.base, keep_errors=True)
    return Stream.of((yield request)[0])


def read_newest(queue: QueueRef, stream: Stream, wanted: int) -> Steps[list[Event]]:
    """The newest events, oldest first; fewer than wanted if they are gone or too large."""
    if not wanted or not stream.length:
        return []
    key = queue.key("events")
    # An event carries its job's whole result, so the stream's size sets the size of a page.
    (size,) = yield Request([("MEMORY", "USAGE", key, "SAMPLES", 200)], key, keep_errors=True)
    per_event = size // stream.length + 1 if isinstance(size, int) else _ASSUMED_EVENT_BYTES
    wanted = min(wanted, _MAX_EVENTS, _MAX_EVENT_BYTES // per_event)
    page = min(max(_BYTES_PER_CALL // per_event, 1), 1000)
    events: list[Event] = []
    newest = stream.last_id
    while len(events) < wanted:
        count = min(page, wanted - len(events))
        entries = yield from command(queue, "XREVRANGE", key, newest, "-", "COUNT", count)
        for entry_id, flat in entries:
            fields = pairs(flat)
            name = fields.get("event", "")
            if name == "failed" and fields.get("failedReason") == "cancelled":
                name = "removed"
            events.append(Event(time_of(entry_id), name, fields.get("jobId", ""), fields))
        if len(entries) < count:
            break
        newest = f"({entries[-1][0]}"
    return events[::-1]
