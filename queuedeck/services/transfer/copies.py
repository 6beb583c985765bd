"""Turns an exported job, ours or BullMQ's, into the arguments for adding it again."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC
from typing import Any

from queuecore import RawJson
from queuecore.errors import InvalidInput
from queuecore.model.integers import stored_number
from queuecore.model.options import FAILURE_FLAGS
from queuecore.model.parsing.instants import parse_instant
from queuecore.model.states import FINISHED
from queuecore.model.stored_options import long_names
from queuecore.model.times import from_ms, instant_ms
from queuedeck import exactjson
from queuedeck.services import fields
from queuedeck.services.serializers import validate
from queuedeck.services.transfer.writing import FIELDS, UNREADABLE

_KEPT = ("name", "data", "opts", "priority", "run_at")
_HISTORY = {*FIELDS, UNREADABLE} - set(_KEPT)
# These tie a job to a parent, a scheduler or a moment of its first life.
_BOUND_OPTIONS = {
    *("parent", "repeat", "repeatJobKey", "prevMillis", "timestamp", "delay", "runAt"),
    *("taskTimes", "priority"),
}
FAILURE_OPTIONS = {*FAILURE_FLAGS.values(), *long_names(dict.fromkeys(FAILURE_FLAGS.values()))}
# Only BullMQ's shapes of a job have one of these.
_BULLMQ_FIELDS = {"timestamp", "attemptsMade", "stacktrace", "returnvalue", "queueQualifiedName"}


@dataclass(frozen=True, slots=True)
class Origin:
    """What a job was when it was exported."""

    queue: str
    id: str
    parent: tuple[str, str] | None  # Its queue, without an alias, and its id.
    children: int  # At least so many.
    is_in_line: bool  # It had yet to run, and the file lists such jobs in their serving order.
    place: int | None  # In an ordered group, where it decides instead of the file's order.
    times: tuple[int, ...]  # When it was created, started and finished. 0 if that is not known.


def as_new(job: dict[str, Any]) -> tuple[dict[str, Any], Origin | None]:
    """A job that was written by hand has no origin, and is taken as it is."""
    if not _BULLMQ_FIELDS.isdisjoint(job):
        job = _from_bullmq(job)
    elif "state" not in job or "id" not in job:
        return job, None
    elif "actions" in job:  # One job as REST gives it, whose other fields are no options.
        if "data" not in job:
            raise InvalidInput("A row of a list has no data. Export the jobs instead.")
        job = {name: job.get(name) for name in (*FIELDS, UNREADABLE)} | {
            "run_at": job.get("run_at")
            if job["state"] == "delayed" and not job.get("waiting_for")
            else None,
            "children": sum(c.values()) if isinstance(c := job.get("children"), dict) else 0,
        }
    unreadable, data = job.get(UNREADABLE), job.get("data")
    is_empty = isinstance(data, RawJson) and not data.text
    if is_empty or (isinstance(unreadable, dict) and {"data", "opts"} & unreadable.keys()):
        raise InvalidInput("This job's data is missing, or could not be read when it was exported.")

    new = {name: value for name, value in job.items() if name not in _HISTORY}
    opts = job["opts"] if isinstance(job.get("opts"), dict) else {}
    if opts:
        new["opts"] = {name: value for name, value in opts.items() if name not in _BOUND_OPTIONS}
        if opts.get("repeatJobKey") or opts.get("repeat"):
            new["opts"].pop("jobId", None)
    if str(new.get("priority")) in ("0", "0.0", "0.00"):
        del new["priority"]
    return new, _origin(job, opts)


def _origin(job: dict[str, Any], opts: dict[str, Any]) -> Origin:
    parent = opts.get("parent")
    link = None
    if isinstance(parent, dict):
        key = str(parent.get("queue") or parent.get("queueKey"))
        link = key.rpartition(":")[2], str(parent.get("id"))
    elif parent:  # It is in a queue that the exporter may not see.
        link = "", ""
    children = job.get("children")
    if children is None:  # An older export tells only that there are some.
        children = int(job["state"] == "waiting-children")
    return Origin(
        queue=str(job.get("queue") or ""),
        id=str(opts.get("jobId") or job["id"]),
        parent=link,
        children=validate(fields.named(fields.IntegerField, "children"), children),
        is_in_line=job["state"] not in (*FINISHED, "active", None),
        place=stored_number(str(job.get("place"))),
        times=tuple(_ms(job.get(f"{event}_at")) for event in ("created", "started", "finished")),
    )


def _ms(time: Any) -> int:
    """These times only order jobs, so one that a spreadsheet has garbled stops nothing."""
    if isinstance(time, str):
        with suppress(InvalidInput):
            return instant_ms(parse_instant(time, UTC))
    return time if type(time) is int else 0


def _from_bullmq(job: dict[str, Any]) -> dict[str, Any]:
    """`JSON.stringify(job)`, `job.asJSON()` or the job's hash, in the shape of our export."""
    if job.get("problem"):
        raise InvalidInput("This job could not be read when it was exported.")
    data, opts = job.get("data", {}), job.get("opts") or {}
    if isinstance(opts, str) or isinstance(job.get("stacktrace"), str):  # As Redis holds them.
        data, opts = (exactjson.parse(v) if isinstance(v, str) else v for v in (data, opts))
    if not isinstance(opts, dict):
        raise InvalidInput("opts must be a JSON object.")
    created, started, finished, delay, priority = (
        stored_number(str(job.get(name))) or 0
        for name in ("timestamp", "processedOn", "finishedOn", "delay", "priority")
    )
    links = {name: job[name] for name in ("parent", "repeatJobKey") if job.get(name)}
    is_delayed = created and delay and not finished
    return {
        "queue": str(job.get("queueQualifiedName") or "").rpartition(":")[2],
        "id": job.get("id"),
        "name": job.get("name"),
        "state": None,
        "data": data,
        "opts": links | opts,
        "priority": priority or opts.get("priority"),
        "run_at": from_ms((started or created) + delay) if is_delayed else None,
        "created_at": created,
        "started_at": started,
        "finished_at": finished,
    }
