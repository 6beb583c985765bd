"""The one way in which a scheduler changes.

Each change reads the scheduler, computes a due time, and writes only if nothing moved meanwhile.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from queuecore.errors import WrongState
from queuecore.model import jsontext
from queuecore.model.integers import stored_number
from queuecore.model.keys import QueueRef
from queuecore.model.names import check_text, stored_group
from queuecore.model.options import MAX_PRIORITY
from queuecore.model.schedule import Schedule
from queuecore.ops.produce.adding import refusal
from queuecore.ops.schedulers import repeatables
from queuecore.ops.schedulers.records import Scheduler, read_schedulers
from queuecore.transport.scripts import Change
from queuecore.transport.steps import Steps

SCHEDULE = Change("schedule")


@dataclass(slots=True)
class Run:
    """The next run, to be made."""

    schedule: Schedule
    due: int
    count: int
    name: str
    data: str
    opts: Mapping[str, Any]
    plan: Mapping[str, Any]
    # Of an old-style repeatable, and None for any other scheduler.
    repeat_extras: Mapping[str, Any] | None = None

    @property
    def lag(self) -> int:
        return repeatables.lag(self.repeat_extras or {}, self.schedule.every)


@dataclass(slots=True)
class Write:
    """`order` is as schedule.lua describes it."""

    order: dict[str, Any]
    fields: dict[str, Any] = field(default_factory=dict)
    run: Run | None = None
    # The id of the run that it made, once it is written.
    run_id: str | None = None


def removal() -> Write:
    return Write({"withdraw": True, "remove": True})


def stored_plan(opts: Mapping[str, Any]) -> dict[str, Any]:
    """From options that another client may have written, so nothing is refused."""
    plan: dict[str, Any] = {"lifo": opts.get("lifo") is True}
    if (priority := stored_number(opts.get("priority"))) is not None:
        plan["priority"] = min(max(priority, 0), MAX_PRIORITY)
    if isinstance(opts.get("band"), str):
        plan["band"] = opts["band"]
    if group := stored_group(opts):
        plan["group"] = group
    return plan


def _run_arguments(scheduler_id: str, run_id: str, run: Run, now: int) -> tuple[str, str, str]:
    """BullMQ's workers make the next run from these options, so they must be complete."""
    repeat = {**run.schedule.stored(run.due), "count": run.count}
    if run.repeat_extras is not None:
        del repeat["offset"]
        repeat |= run.repeat_extras
    opts = {
        "attempts": 0,
        **run.opts,
        "jobId": run_id,
        "repeatJobKey": scheduler_id,
        "timestamp": now,
        "delay": max(run.due + run.lag - now, 0),
        "repeat": repeat,
    }
    if run.schedule.pattern or run.repeat_extras is not None:
        opts["prevMillis"] = run.due
    return run.name, run.data, jsontext.dump_text(opts)


def change_scheduler(
    queue: QueueRef, scheduler_id: str, decide: Callable[[Scheduler | None, int], Write | None]
) -> Steps[Write | None]:
    """`decide` gets the scheduler and Redis's time, and is asked again if its write was stale."""
    check_text(scheduler_id, "A scheduler id")
    for _ in range(100):
        now, (current,) = yield from read_schedulers(queue, [scheduler_id])
        if (write := decide(current, now)) is None:
            return None
        word = yield from _send(queue, scheduler_id, current, write, now)
        if word == "done":
            return write
        if word != "moved":
            raise refusal(queue, word, write.run.plan if write.run else {})
    raise WrongState(f"The scheduler {scheduler_id} keeps changing. Try again.")


def _send(
    queue: QueueRef, scheduler_id: str, current: Scheduler | None, write: Write, now: int
) -> Steps[str]:
    prefix = current.run_prefix if current else f"repeat:{scheduler_id}"
    seen = {"seen": str(current.due), "stamp": current.stamp} if current else {"seen": ""}
    order, run = {**write.order, **seen, "prefix": prefix}, write.run
    while True:
        job, fields = ("", "", ""), dict(write.fields)
        if run:
            order |= {"due": run.due, "lag": run.lag, "plan": run.plan}
            job = _run_arguments(scheduler_id, f"{prefix}:{run.due}", run, now)
            write.run_id = None if order.get("idle") else f"{prefix}:{run.due}"
            if fields or (current and current.stamp):  # BullMQ 5.7 would leave a hash behind.
                fields["ext.count"] = run.count
            if run.repeat_extras is None:
                iterations = (current.iterations if current else 1) + ("advance" in order)
                fields["ext.countBase"] = iterations - run.count
            if order.get("idle"):
                fields["ext.unrun"] = run.due
            else:
                order["unset"] = [*write.order.get("unset", ()), "ext.unrun"]
        flat = chain.from_iterable(fields.items())
        (word,) = yield from SCHEDULE(queue, scheduler_id, jsontext.dump_text(order), *job, *flat)
        if word != "taken" or not run:
            return str(word)
        # That slot has run already, ahead of its time. It must not run twice.
        if (later := run.schedule.after(run.due, now)) is None:
            order["idle"] = True
        else:
            run.due = later
