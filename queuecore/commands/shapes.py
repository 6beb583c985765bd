"""Jobs and schedulers in the shapes that BullMQ's Node client gives them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

from queuecore.errors import InvalidInput
from queuecore.model import jsontext
from queuecore.model.integers import stored_number
from queuecore.model.job import Job
from queuecore.model.keys import QueueRef
from queuecore.model.stored_options import long_names
from queuecore.ops.schedulers.records import Scheduler

Load: TypeAlias = Callable[[str], Any]

# Stored field: its name in the shape.
_COUNTS = {
    "delay": "delay",
    "priority": "priority",
    "ats": "attemptsStarted",
    "atm": "attemptsMade",
    "stc": "stalledCounter",
}
_TIMES = ("timestamp", "processedOn", "finishedOn")
_TEXTS = {
    "failedReason": "failedReason",
    "pb": "processedBy",
    "defa": "deferredFailure",
    "deid": "deduplicationId",
    "rjk": "repeatJobKey",
    "parentKey": "parentKey",
}


@dataclass(frozen=True, slots=True)
class Done:
    """A change to many jobs. Its payload is just `true`; the count is for an audit log."""

    count: int


def to_payload(queue: QueueRef, result: Any, load: Load = jsontext.load) -> Any:
    """A command's result as JSON values. `load` is given the text of each user's JSON value."""
    if isinstance(result, list):
        return [to_payload(queue, item, load) for item in result]
    if isinstance(result, Done):
        return True
    if isinstance(result, Job):
        return _job(queue, result, load)
    return _scheduler(result, load) if isinstance(result, Scheduler) else result


def _decode(texts: dict[str, str], load: Load) -> dict[str, Any]:
    """Another writer's bad JSON becomes null and a `problem`, so it affects only its own row."""
    values: dict[str, Any] = {}
    for name, text in texts.items():
        try:
            value = jsontext.load(text, name)
            values[name] = value if load is jsontext.load else load(text)
        except InvalidInput as error:
            values |= {name: None, "problem": str(error)}
    return values


def _job(queue: QueueRef, job: Job, load: Load) -> dict[str, Any]:
    fields, opts = job.fields, long_names(job.opts)
    opts.pop("repeatJobKey", None)
    texts = {
        "data": job.data_text,
        "progress": job.progress_text or "0",
        "returnvalue": job.result_text or "null",
    }
    shape = {
        "id": job.id,
        "name": job.name,
        "queueQualifiedName": queue.base.removesuffix(":"),
        **_decode(texts, load),
        "opts": opts,
        "stacktrace": job.traces,
        **{name: stored_number(fields.get(field)) or 0 for field, name in _COUNTS.items()},
        **{name: stored_number(fields[name]) for name in _TIMES if name in fields},
        **{name: fields[field] for field, name in _TEXTS.items() if field in fields},
    }
    if "parent" in fields:
        shape["parent"] = jsontext.load_object(fields["parent"])
    if job.problem:
        shape["problem"] = job.problem
    return shape


def _scheduler(scheduler: Scheduler, load: Load) -> dict[str, Any]:
    schedule = scheduler.schedule
    template = _decode({"data": scheduler.data_text}, load) if "data" in scheduler.fields else {}
    if scheduler.opts:
        template["opts"] = long_names(scheduler.opts)
    shape = {
        "key": scheduler.id,
        "name": scheduler.name,
        "next": scheduler.due,
        "iterationCount": scheduler.iterations or None,
        "pattern": schedule.pattern,
        "every": schedule.every,
        "tz": schedule.tz,
        "offset": schedule.offset,
        "limit": schedule.limit,
        "startDate": schedule.start,
        "endDate": schedule.end,
        "template": template or None,
        "paused": scheduler.paused or None,
    }
    return {name: value for name, value in shape.items() if value is not None}
