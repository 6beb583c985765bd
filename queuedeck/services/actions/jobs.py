"""Actions on one job."""

from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from queuecore import Job, RawJson, ops
from queuecore.errors import InvalidInput, UnreadableJob
from queuecore.model.masking.jobs import FORMER_SECRETS
from queuecore.model.options import FAILURE_FLAGS, SingleJobOptions, options_in
from queuecore.model.states import ACTIONS, STATES
from queuecore.model.stored_options import long_names
from queuecore.ops.manage.editing import stale_job, update_data
from queuecore.ops.manage.jobs import change_one, change_priority
from queuedeck import exactjson, wording
from queuedeck.auth.access import Permission
from queuedeck.services import fields
from queuedeck.services.actions.adding import added
from queuedeck.services.actions.consequences import effects_in_words
from queuedeck.services.actions.families import (
    as_many,
    require_as_asked,
    subject_of_question,
    take_descendants,
    with_descendants,
)
from queuedeck.services.actions.priorities import default_report, sets_default
from queuedeck.services.catalogue import Call, Form, Result, action
from queuedeck.services.masking import JobMask, check_repeats, restore, template_mask
from queuedeck.services.queries.job_detail import describe_job, version_of
from queuedeck.services.serializers import StrictSerializer

# What ties a job to its own id, time, schedule or flow.
NOT_COPIED = {
    *(option.long_name or option.key for option in options_in(SingleJobOptions).values()),
    *long_names(dict.fromkeys(FAILURE_FLAGS.values())),
    *("timestamp", "priority", "debounce", "parent"),
    *("repeat", "repeatJobKey", "prevMillis", "telemetry", "taskTimes"),
}
WHEN = ("mode", "run_at", "time_zone", "delay_ms")
RESCHEDULE_FORM = Form(
    form_class="jobs.Reschedule",
    shown=WHEN,
    halves=["run_at", "time_zone"],
    watched=WHEN,
    labels={"run_at": ("Date and time", ""), "delay_ms": ("Delay from now", "")},
)


def changed(call: Call, job: Job, message: str) -> Result:
    detail = describe_job(call.caller, call.queue_name, job)
    return replace(with_descendants(call, message), value=detail)


class RetryJobSerializer(StrictSerializer):
    reset_attempts = fields.BooleanField(
        help_text="Give it all of its attempts again, not just one."
    )


@action(
    label="Retry",
    past="retried",
    subject="job",
    permission=Permission.RETRY,
    states=ACTIONS["retry"],
    serializer=RetryJobSerializer,
    check=take_descendants,
    commands=["retryJob"],
    form=Form(
        labels={"reset_attempts": ("Give it all of its attempts again, not just one", "")},
        intro="Its handler will run again from the start, and skip any steps that it has stored.",
    ),
    icon="retry",
    key="r",
    at_once=True,
    button="row",
    admin="list",
)
def retry_job(call: Call, reset_attempts: bool) -> Result:
    """Put a finished job back in its queue."""
    job = call.queue.retry_job(call.target, reset_attempts=reset_attempts)
    return changed(call, job, f"Job {call.target} is back in the queue.")


def _cancel_question(call: Call) -> str:
    question = f"Cancel {subject_of_question(call, 'cancel')}?"
    if call.asked.facts["standing"].startswith("active"):
        question += (
            " It is running. A Queuedeck worker stops it. A Node handler cannot be "
            "interrupted: it runs to its end, and its result is refused."
        )
    else:
        question += " It will not run." if call.asked.total == 1 else " Any that run are stopped."
    return question + effects_in_words(call.asked)


@action(
    label="Cancel",
    past="cancelled",
    subject="job",
    permission=Permission.CANCEL,
    states=ACTIONS["cancel"],
    confirm=_cancel_question,
    selects=(),
    destructive=True,
    check=take_descendants,
    form=Form(form_class="jobs.NamingTheJob"),
    icon="cancel",
    key="c",
    button="row",
    admin="list",
)
def cancel_job(call: Call) -> Result:
    """End an unfinished job and its descendants, even running ones, without a further attempt."""
    queue = call.queue
    require_as_asked(call, "cancel")
    counts = ops.client(queue).run(change_one(ops.ref(queue), "cancel", call.target))
    call.along = as_many(call.along, counts)
    job = queue.get_job(call.target) or Job(queue.name, call.target, {}, "unknown")
    return changed(call, job, f"Job {call.target} is cancelled.")


@action(
    label="Promote",
    past="promoted",
    subject="job",
    permission=Permission.PROMOTE,
    states=ACTIONS["promote"],
    commands=["promoteJob"],
    form=Form(),
    icon="promote",
    at_once=True,
    button="row",
    admin="list",
)
def promote_job(call: Call) -> Result:
    """Make a delayed job ready now."""
    return changed(call, call.queue.promote_job(call.target), f"Job {call.target} is ready now.")


class RescheduleJobSerializer(StrictSerializer):
    run_at = fields.DateTimeField(
        default=None, help_text="When it should run. A past time makes it ready now."
    )
    delay_ms = fields.MillisecondsField(
        default=None, label="Delay (ms)", help_text="Or how long from now."
    )


@action(
    label="Reschedule",
    past="rescheduled",
    subject="job",
    permission=Permission.RESCHEDULE,
    states=ACTIONS["reschedule"],
    serializer=RescheduleJobSerializer,
    check=take_descendants,
    commands=["changeDelay"],
    form=RESCHEDULE_FORM,
    icon="reschedule",
    key="s",
    button="row",
    admin="list",
)
def reschedule_job(call: Call, run_at: datetime | None, delay_ms: int | None) -> Result:
    """Move a job to a time, or by a delay from now."""
    if (run_at is None) == (delay_ms is None):
        raise InvalidInput("Give either run_at or delay_ms.")
    delay = None if delay_ms is None else timedelta(milliseconds=delay_ms)
    job = call.queue.reschedule_job(call.target, run_at=run_at, delay=delay)
    if job.state == "delayed" and job.run_at:
        when = f"runs at {job.run_at:%Y-%m-%d %H:%M:%S %Z}"
    else:
        when = "waits for its children" if job.state == "waiting-children" else "is ready now"
    return changed(call, job, f"Job {call.target} {when}.")


class PrioritizeJobSerializer(StrictSerializer):
    priority = fields.PriorityField(help_text="1 is the most urgent. 0, no priority, runs first.")
    lifo = fields.BooleanField(
        label="To the front", help_text="Put it ahead of the jobs that have this priority."
    )


@action(
    label="Change priority",
    past="changed the priority of",
    subject="job",
    permission=Permission.PRIORITIZE,
    states=ACTIONS["prioritize"],
    serializer=PrioritizeJobSerializer,
    commands=["changePriority"],
    form=Form(form_class="jobs.Prioritize", watched=["priority"]),
    icon="prioritize",
    button="menu",
    admin="list",
)
def prioritize_job(call: Call, priority: int | str, lifo: bool) -> Result:
    """Give a job another priority."""
    also = default_report(call.queue_name) * sets_default(call.queue_name, priority)
    job = ops.run(call.queue, change_priority, call.target, priority, lifo=lifo)
    return changed(call, job, f"Job {call.target} has priority {job.priority}.{also}")


def _with_secrets(call: Call, data: RawJson) -> RawJson:
    mask, stored = JobMask(call.queue_name, call.job), call.job.fields.get("data", "")
    return RawJson(restore(data.text, stored, mask.rules, mask.values_beside("data")))


class EditJobSerializer(StrictSerializer):
    data = fields.JSONField(
        takes_null=True, help_text="Masked values that are left in place are kept."
    )  # type: ignore[assignment]
    version = fields.CharField(
        default=None,
        audited=False,
        help_text="The job's, as you read it. A later edit is then a conflict.",
    )


@action(
    label="Edit data",
    past="edited",
    subject="job",
    permission=Permission.EDIT,
    states=STATES,
    serializer=EditJobSerializer,
    form=Form(form_class="jobs.WithData", submit_label="Save"),
    icon="edit",
    key="e",
    admin="page",
)
def edit_job(call: Call, data: RawJson, version: str | None) -> Result:
    """Replace a job's data."""
    if version and version != version_of(call.queue_name, call.job):
        raise stale_job(call.target)
    data = _with_secrets(call, data)
    edited = Job(call.job.queue, call.job.id, {"name": call.job.name, "data": data.text})
    former = JobMask(call.queue_name, call.job).values_in("data", FORMER_SECRETS)
    former -= JobMask(call.queue_name, edited).values_in("data")
    kept = {FORMER_SECRETS: exactjson.render(sorted(former))} if former else {}
    job = ops.run(
        call.queue,
        update_data,
        call.target,
        data,
        fields=kept,
        version=version and call.job.version,
    )
    return changed(call, job, f"The data of job {call.target} is saved.")


def _data_of_copy(call: Call, edited: RawJson, opts: dict[str, Any]) -> RawJson:
    data = _with_secrets(call, edited)
    source = JobMask(call.queue_name, call.job)
    copy = template_mask(call.queue_name, call.job.name, data.text, exactjson.render(opts))
    check_repeats(source, copy, "opts")
    if data.text != edited.text:
        check_repeats(source, copy, "data")
    return data


class DuplicateJobSerializer(StrictSerializer):
    data = fields.JSONField(
        default=None, help_text="Other data for the copy. Masked values left in place are kept."
    )  # type: ignore[assignment]


@action(
    label="Duplicate",
    past="duplicated",
    subject="job",
    permission=Permission.ADD,
    states=STATES,
    serializer=DuplicateJobSerializer,
    form=Form(form_class="jobs.WithData"),
    icon="copy",
    button="menu",
    admin="page",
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


def _delete_question(call: Call) -> str:
    subject = subject_of_question(call, "delete")
    return f"Delete {subject}?{effects_in_words(call.asked)} {wording.FOR_GOOD}"


@action(
    label="Delete",
    past="deleted",
    subject="job",
    permission=Permission.DELETE,
    states=ACTIONS["delete"],
    confirm=_delete_question,
    selects=(),
    destructive=True,
    check=take_descendants,
    commands=["removeJob"],
    form=Form(form_class="jobs.NamingTheJob"),
    icon="delete",
    button="menu",
    admin="list",
)
def delete_job(call: Call) -> Result:
    """Delete a job with its logs and its descendants."""
    require_as_asked(call, "delete")
    call.along = as_many(call.along, call.queue.remove_job(call.target))
    return with_descendants(call, f"Job {call.target} is deleted.")


@action(
    label="Reveal secrets",
    past="revealed the secrets of",
    subject="job",
    permission=Permission.REVEAL,
    form=Form(intro=wording.REVEAL_RECORDED),
    icon="eye",
    admin="page",
)
def reveal_job(call: Call) -> Result:
    """Show a job with nothing masked."""
    detail = describe_job(call.caller, call.queue_name, call.job, reveal=True)
    return Result(f"The masked values of job {call.target} are revealed.", detail, count=1)
