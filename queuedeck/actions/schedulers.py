"""Actions on one scheduler."""

import json
from datetime import datetime, timedelta
from functools import partial
from typing import Any

from queuecore import RawJson
from queuecore.errors import InvalidInput
from queuecore.options import long_names
from queuecore.scheduler_records import Scheduler
from queuedeck import exactjson
from queuedeck.access import Permission
from queuedeck.actions.adding import added, check_new_job
from queuedeck.actions.arguments import Boolean, Instant, Integer, Json, Milliseconds, Object, Text
from queuedeck.actions.registry import Call, Result, action
from queuedeck.known_queues import remember
from queuedeck.masking import check_repeats, restore, template_mask
from queuedeck.reads.schedulers import get_scheduler, open_scheduler

on_scheduler = partial(action, subject="scheduler", permission=Permission.SCHEDULERS)

SCHEDULE = (
    Text("pattern", "A cron pattern. With six fields, seconds come first.", max_length=500),
    Milliseconds("every_ms", "Or an interval.", minimum=1, label="Every (ms)"),
    Text("tz", "The pattern's time zone.", default="UTC", max_length=100, label="Time zone"),
    Instant("start", "No run before this."),
    Instant("end", "No run after this."),
    Integer("limit", "How many runs in all.", minimum=1),
)


def _result(call: Call, happened: str) -> Result:
    view = get_scheduler(call.caller, call.queue_name, call.target)
    return Result(f"Scheduler {call.target} {happened}.", view)


@on_scheduler(
    label="Edit",
    past="saved",
    creates=True,
    arguments=[
        *SCHEDULE,
        Boolean("immediately", "Run once now, then follow the pattern."),
        Text("name", "Of its jobs. If left out it stays, or is the id.", label="Job name"),
        Json("data", "Of its jobs. If left out it stays, as do masked values left in place."),
        Object(
            "opts", "Of its jobs, in BullMQ's spelling. If left out they stay.", label="Options"
        ),
    ],
)
def save_scheduler(
    call: Call,
    pattern: str | None,
    every_ms: int | None,
    tz: str,
    start: datetime | None,
    end: datetime | None,
    limit: int | None,
    immediately: bool,
    name: str | None,
    data: RawJson | None,
    opts: dict[str, Any] | None,
) -> Result:
    """Create a scheduler, or change it and replace its pending run. A pause stays."""
    every = None if every_ms is None else timedelta(milliseconds=every_ms)
    if old := call.queue.get_job_scheduler(call.target):
        name = name or old.name
        data, opts = _template(call.queue_name, old, name, data, opts)
    check_new_job(call, call.queue_name, name or call.target, data, opts)
    call.queue.upsert_job_scheduler(
        call.target,
        pattern=pattern,
        every=every,
        tz=tz,
        start=start,
        end=end,
        limit=limit,
        immediately=immediately,
        name=name,
        data=data,
        opts=opts or {},
    )
    remember(call.queue_name)
    return _result(call, "is saved")


def _template(
    queue: str, old: Scheduler, name: str, data: RawJson | None, opts: dict[str, Any] | None
) -> tuple[RawJson, dict[str, Any]]:
    """The new data and options, with what was left out or left masked taken from the old."""
    stored = {"data": old.data_text, "opts": exactjson.render(long_names(old.opts))}
    given = {
        "data": data.text if data else None,
        "opts": None if opts is None else exactjson.render(opts),
    }
    before = template_mask(queue, old.name, stored["data"], stored["opts"])
    texts = stored | {
        field: restore(text, stored[field], before.rules, before.values_beside(field))
        for field, text in given.items()
        if text is not None
    }
    after = template_mask(queue, name, texts["data"], texts["opts"])
    for field, text in texts.items():
        if text != given[field]:
            if after.rules.mask(before.rules.mask(text)) != after.rules.mask(text):
                raise InvalidInput(
                    "Under the new job name, masked values would show. Type them again."
                )
            check_repeats(before, after, field)
    return RawJson(texts["data"]), json.loads(texts["opts"])


@on_scheduler(label="Pause", past="paused", states=["ok", "overdue", "lost"])
def pause_scheduler(call: Call) -> Result:
    """Make no runs until it is resumed, even if a deploy declares it again."""
    call.queue.pause_job_scheduler(call.target)
    return _result(call, "is paused")


@on_scheduler(label="Resume", past="resumed", states=["paused"])
def resume_scheduler(call: Call) -> Result:
    """Go on with the next slot."""
    call.queue.resume_job_scheduler(call.target)
    return _result(call, "is running again")


@on_scheduler(label="Run now", past="ran")
def run_scheduler(call: Call) -> Result:
    """Add one run now, beside the schedule."""
    job = call.queue.run_job_scheduler(call.target)
    return Result(f"Added job {job.id}.", added(call, job), count=1, job_ids=[job.id])


@on_scheduler(label="Repair", past="repaired", states=["lost"])
def repair_scheduler(call: Call) -> Result:
    """Give a scheduler that has lost its next run a new one."""
    call.queue.repair_job_scheduler(call.target)
    return _result(call, "has its next run")


def _delete_question(call: Call) -> str:
    open_scheduler(call.caller, call.queue_name, call.target)
    return f"Delete 1 scheduler, {call.target}, from {call.queue_name}, with its pending run?"


@on_scheduler(label="Delete", past="deleted", confirm=_delete_question, destructive=True)
def delete_scheduler(call: Call) -> Result:
    """Delete a scheduler and its pending run. Earlier runs stay."""
    open_scheduler(call.caller, call.queue_name, call.target)
    call.queue.remove_job_scheduler(call.target)
    return Result(f"Scheduler {call.target} is deleted.")


@on_scheduler(label="Reveal secrets", past="revealed the secrets of", permission=Permission.REVEAL)
def reveal_scheduler(call: Call) -> Result:
    """Show a scheduler's template with nothing masked."""
    view = get_scheduler(call.caller, call.queue_name, call.target, reveal=True)
    return Result(f"The masked values of scheduler {call.target} are revealed.", view)
