"""Actions on one scheduler."""

import json
from datetime import timedelta
from functools import partial
from typing import Any

from queuecore import RawJson, ops
from queuecore.errors import Conflict, InvalidInput
from queuecore.model.stored_options import long_names
from queuecore.ops.schedulers.records import Scheduler
from queuecore.ops.schedulers.saving import changed_meanwhile, edit_job_scheduler
from queuedeck import exactjson, wording
from queuedeck.auth.access import Permission
from queuedeck.services import fields
from queuedeck.services.actions.adding import added
from queuedeck.services.catalogue import Call, Form, Result, action
from queuedeck.services.job_options import check_new_job
from queuedeck.services.known_queues import remember
from queuedeck.services.masking import check_repeats, restore, template_mask
from queuedeck.services.queries.schedulers import get_scheduler, open_scheduler, public_version
from queuedeck.services.serializers import StrictSerializer

on_scheduler = partial(
    action, subject="scheduler", permission=Permission.SCHEDULERS, form=Form(), admin="list"
)


class ScheduleSerializer(StrictSerializer):
    pattern = fields.CharField(
        default=None,
        max_length=500,
        help_text="A cron pattern. With six fields, seconds come first.",
    )
    every_ms = fields.MillisecondsField(
        default=None, min_value=1, label="Every (ms)", help_text="Or an interval."
    )
    tz = fields.CharField(
        default=None,
        max_length=100,
        label="Time zone",
        help_text="The pattern's time zone. UTC for a new one.",
    )
    start = fields.DateTimeField(required=False, help_text="No run before this.")
    end = fields.DateTimeField(required=False, help_text="No run after this.")
    limit = fields.IntegerField(required=False, min_value=1, help_text="How many runs in all.")


SCHEDULE_FIELDS = [*ScheduleSerializer.shared().declared]
# For a save without a version, which is merged again if another gets in between.
MAX_TRIES = 5


def _result(call: Call, happened: str, if_ended: str = "") -> Result:
    view = get_scheduler(call.caller, call.queue_name, call.target)
    if view.health == "ended":
        happened = f"{if_ended or happened}. It has ended, as its end or limit leaves no run"
    return Result(f"Scheduler {call.target} {happened}.", view)


class SaveSchedulerSerializer(ScheduleSerializer):
    immediately = fields.BooleanField(help_text="Run once now, then follow the pattern.")
    name = fields.CharField(
        default=None, label="Job name", help_text="Of its jobs. The id for a new one."
    )
    data = fields.JSONField(
        default=None, help_text="Of its jobs. Masked values that are left in place are kept."
    )  # type: ignore[assignment]
    opts = fields.DictField(
        default=None, label="Options", help_text="Of its jobs, in BullMQ's spelling."
    )
    version = fields.CharField(
        default=None,
        max_length=100,
        audited=False,
        help_text="As it was read. The save is a conflict if it has changed since.",
    )


@on_scheduler(
    label="Edit",
    past="saved",
    creates=True,
    serializer=SaveSchedulerSerializer,
    commands=["upsertJobScheduler"],
    form=Form(
        form_class="schedulers.SaveScheduler",
        shown=["queue_name", "scheduler_id", "mode", "pattern", "every_ms", "tz", "version"],
        folded=["name", "limit", "start", "end", "data", "opts", "immediately"],
        halves=["queue_name", "scheduler_id", "name", *SCHEDULE_FIELDS],
        watched=["mode", *SCHEDULE_FIELDS],
        labels={
            "pattern": ("Cron pattern", "Five fields, or six with seconds first."),
            "every_ms": ("Every", ""),
            "name": ("Job name", "By default the scheduler's id."),
            "data": ("Job data", "Masked values that are left in place are kept."),
            "opts": ("Job options", 'In BullMQ\'s spelling, such as {"attempts": 3}.'),
        },
        folded_label="Its jobs, start, end and limit",
        submit_label="Save",
    ),
    icon="edit",
    button="row",
    admin="page",
)
def save_scheduler(call: Call, version: str | None, every_ms: int | None, **given: Any) -> Result:
    """Create a scheduler, or change it and replace its pending run.

    What is left out stays, and so does a pause. Null removes a start, end or limit.
    """
    given["every"] = None if every_ms is None else timedelta(milliseconds=every_ms)
    removable = ("start", "end", "limit")
    given = {key: value for key, value in given.items() if value is not None or key in removable}
    for tries_left in reversed(range(MAX_TRIES)):
        old = call.queue.get_job_scheduler(call.target)
        if version and not (old and version == public_version(call.queue_name, old)):
            raise changed_meanwhile(call.target, old)
        try:
            _edit(call, old, given) if old else _create(call, given)
            break
        except Conflict:
            if not tries_left:
                raise
    remember(call.queue_name)
    return _result(call, "is saved")


def _create(call: Call, given: dict[str, Any]) -> None:
    name = given.get("name", call.target)
    check_new_job(call, call.queue_name, name, given.get("data"), given.get("opts"))
    call.queue.upsert_job_scheduler(call.target, **given)


def _edit(call: Call, old: Scheduler, given: dict[str, Any]) -> None:
    name = given.get("name", old.name)
    data, opts = _template(call.queue_name, old, name, given.get("data"), given.get("opts"))
    check_new_job(call, call.queue_name, name, data, opts)
    restored = {key: value for key, value in (("data", data), ("opts", opts)) if key in given}
    ops.run(call.queue, edit_job_scheduler, call.target, old.version, **given | restored)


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


@on_scheduler(
    label="Pause",
    past="paused",
    states=["ok", "overdue", "lost"],
    icon="pause",
    at_once=True,
    button="row",
)
def pause_scheduler(call: Call) -> Result:
    """Make no runs until it is resumed, even if a deploy declares it again."""
    call.queue.pause_job_scheduler(call.target)
    return _result(call, "is paused")


@on_scheduler(
    label="Resume", past="resumed", states=["paused"], icon="play", at_once=True, button="row"
)
def resume_scheduler(call: Call) -> Result:
    """Go on with the next slot."""
    call.queue.resume_job_scheduler(call.target)
    return _result(call, "is running again", if_ended="is no longer paused")


@on_scheduler(label="Run now", past="ran", icon="promote", button="row")
def run_scheduler(call: Call) -> Result:
    """Add one run now, beside the schedule."""
    job = call.queue.run_job_scheduler(call.target)
    return Result(f"Added job {job.id}.", added(call, job), count=1, job_ids=[job.id])


@on_scheduler(label="Repair", past="repaired", states=["lost"], icon="retry", at_once=True)
def repair_scheduler(call: Call) -> Result:
    """Give a scheduler that has lost its next run a new one."""
    call.queue.repair_job_scheduler(call.target)
    return _result(call, "has its next run")


def _delete_question(call: Call) -> str:
    declaration = open_scheduler(call.caller, call.queue_name, call.target).declaration
    question = f"Delete 1 scheduler, {call.target}, from {call.queue_name}, with its pending run?"
    if declaration and "missed" not in declaration:
        return (
            f"{question} It is declared in {declaration['module']}, so a worker will store it "
            "again as declared. To stop it, pause it instead."
        )
    return question


@on_scheduler(
    label="Delete",
    past="deleted",
    confirm=_delete_question,
    destructive=True,
    commands=["removeJobScheduler"],
    icon="delete",
    button="page",
)
def delete_scheduler(call: Call) -> Result:
    """Delete a scheduler and its pending run. Earlier runs stay."""
    open_scheduler(call.caller, call.queue_name, call.target)
    call.queue.remove_job_scheduler(call.target)
    return Result(f"Scheduler {call.target} is deleted.")


@on_scheduler(
    label="Reveal secrets",
    past="revealed the secrets of",
    permission=Permission.REVEAL,
    form=Form(intro=wording.REVEAL_RECORDED),
    icon="eye",
    admin="page",
)
def reveal_scheduler(call: Call) -> Result:
    """Show a scheduler's template with nothing masked."""
    view = get_scheduler(call.caller, call.queue_name, call.target, reveal=True)
    return Result(f"The masked values of scheduler {call.target} are revealed.", view)
