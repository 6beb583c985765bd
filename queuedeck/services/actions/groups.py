"""Limiting, pausing and unblocking a queue's groups, and pausing a job name."""

from datetime import timedelta
from functools import partial
from typing import Any, get_args

from queuecore import Group, ops
from queuecore.errors import WrongState
from queuecore.model.groups import GroupFailure
from queuecore.ops.manage import groups
from queuedeck.auth.access import Permission
from queuedeck.errors import InvalidArgument
from queuedeck.services import fields
from queuedeck.services.actions.queues import queue_result
from queuedeck.services.catalogue import Call, Form, Result, action
from queuedeck.services.queries.groups import get_group, limits_in_words
from queuedeck.services.serializers import StrictSerializer

group_action = partial(action, subject="group", form=Form(), admin="list")
LimitField = partial(fields.IntegerField, required=False, min_value=1)
limits_form = partial(
    Form,
    submit_label="Save",
    halves=["concurrency", "max_size", "rate_max", "rate_duration_ms", "ordered", "on_failure"],
    labels={
        "concurrency": ("Jobs at once", "Across all workers."),
        "max_size": ("Maximum size", "Further adds are refused."),
        "rate_max": ("Jobs that may start", ""),
        "rate_duration_ms": ("Per", ""),
    },
)


class GroupLimitsSerializer(StrictSerializer):
    concurrency = LimitField(help_text="Jobs of the group at once, across all workers.")
    max_size = LimitField(help_text="Its unfinished jobs, past which an add is refused.")
    rate_max = LimitField(help_text="Jobs that may start in each `rate_duration_ms`.")
    rate_duration_ms = fields.MillisecondsField(
        required=False, min_value=1, label="Rate duration (ms)"
    )
    ordered = fields.OptionalBooleanField(help_text="One at a time, in the order of adding.")
    on_failure = fields.ChoiceField(
        choices=get_args(GroupFailure),
        required=False,
        help_text="What an ordered group does when a job has failed for good.",
    )


def _changes(given: dict[str, Any]) -> dict[str, Any]:
    changes = dict(given)
    maximum, ms = changes.pop("rate_max", None), changes.pop("rate_duration_ms", None)
    if (maximum is None) != (ms is None):
        missing = "rate_max" if maximum is None else "rate_duration_ms"
        raise InvalidArgument(missing, f"{missing} is missing. A rate limit needs both values.")
    if len(changes) < len(given):
        changes["rate"] = maximum and (maximum, timedelta(milliseconds=ms))
    return changes


def _result(call: Call, what: str) -> Result:
    view = get_group(call.caller, call.queue_name, call.target)
    return Result(f"The group {call.target} {what}.", view)


def _limits_result(call: Call) -> Result:
    words = limits_in_words(call.queue.get_group(call.target).limits)
    return _result(call, f"runs with these limits: {words}" if words else "has no limits")


@group_action(
    label="Set limits",
    past="set the limits of",
    permission=Permission.LIMITS,
    serializer=GroupLimitsSerializer,
    form=limits_form(
        form_class="groups.OwnLimits", intro="An empty field takes the queue's default."
    ),
    icon="sliders",
    admin="page",
)
def set_group_limits(call: Call, **limits: Any) -> Result:
    """Change a group's own limits. One that is left out stays, and null restores the default."""
    call.queue.set_group_limits(call.target, **_changes(limits))
    return _limits_result(call)


@group_action(
    label="Remove limits", past="removed the limits of", permission=Permission.LIMITS, icon="close"
)
def remove_group_limits(call: Call) -> Result:
    """Remove a group's own limits, so that the default holds for it."""
    call.queue.remove_group_limits(call.target)
    return _limits_result(call)


@action(
    label="Set group limits",
    past="set the default group limits of",
    subject="queue",
    permission=Permission.LIMITS,
    serializer=GroupLimitsSerializer,
    form=limits_form(
        form_class="groups.DefaultLimits",
        intro="Each group has these, unless it has its own. An empty field sets no limit.",
    ),
    icon="edit",
    admin="page",
)
def set_default_group_limits(call: Call, **limits: Any) -> Result:
    """Change the limits that each group has. One that is left out stays, and null removes one."""
    call.queue.set_group_limits(**_changes(limits))
    words = limits_in_words(call.queue.get_group_limits())
    return queue_result(call, f"The default for each group is: {words or 'no limits'}.")


@group_action(
    label="Pause",
    past="paused",
    permission=Permission.PAUSE,
    states=["running"],
    icon="pause",
    button="row",
)
def pause_group(call: Call) -> Result:
    """Start no job of this group. Its running jobs finish, and the other groups go on."""
    is_new = call.queue.pause_group(call.target)
    return _result(call, "is paused" if is_new else "was paused already")


@group_action(
    label="Resume",
    past="resumed",
    permission=Permission.PAUSE,
    states=["paused"],
    icon="play",
    at_once=True,
    button="row",
)
def resume_group(call: Call) -> Result:
    """Let the jobs of a paused group start again."""
    is_new = call.queue.resume_group(call.target)
    return _result(call, "is running again" if is_new else "was not paused")


def _blocked(call: Call) -> Group:
    group = call.queue.get_group(call.target)
    if group.blocked_at is None:
        raise WrongState(f"The group {call.target} is not blocked.")
    if group.head and (head := call.queue.get_job(group.head)):
        call.caller.require(Permission.CANCEL, call.queue_name, head)
    return group


def _unblock_question(call: Call) -> str:
    return (
        f"Let the group {call.target} go on without job {_blocked(call).head}? That job stays "
        "failed. To keep the order, retry it instead."
    )


@group_action(
    label="Unblock",
    past="unblocked",
    permission=Permission.CANCEL,
    confirm=_unblock_question,
    icon="promote",
)
def unblock_group(call: Call) -> Result:
    """Let an ordered group go on past the job that has failed, which stays failed."""
    head = _blocked(call).head
    ops.run(call.queue, groups.unblock_group, call.target)
    return _result(call, f"goes on without job {head}")


class JobNameSerializer(StrictSerializer):
    name = fields.CharField(label="Job name", help_text="Exactly as the jobs have it.")


name_action = partial(
    action,
    subject="queue",
    permission=Permission.PAUSE,
    serializer=JobNameSerializer,
    admin="page",
)


@name_action(
    label="Pause job name",
    past="paused a job name in",
    icon="pause",
    form=Form(form_class="groups.JobName"),
)
def pause_job_name(call: Call, name: str) -> Result:
    """Start no job of one name. Those jobs wait in order while the rest of the queue runs."""
    is_new = call.queue.pause_job_name(name)
    return queue_result(call, f"Jobs named {name} {'are' if is_new else 'were already'} paused.")


@name_action(
    label="Resume job name",
    past="resumed a job name in",
    icon="play",
    form=Form(form_class="groups.PausedJobName"),
)
def resume_job_name(call: Call, name: str) -> Result:
    """Let the jobs of a paused name start again."""
    if not call.queue.resume_job_name(name):
        return queue_result(call, f"Jobs named {name} were not paused.")
    return queue_result(call, f"Jobs named {name} are running again.")
