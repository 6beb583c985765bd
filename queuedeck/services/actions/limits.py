"""A queue's settings."""

from datetime import timedelta
from functools import partial
from typing import Any

from queuecore import ops
from queuecore.errors import Conflict
from queuecore.model.parsing import describe_duration
from queuecore.model.states import FINISHED
from queuecore.ops.manage import priorities, retention
from queuecore.ops.manage.cleaning import count_cleanable
from queuedeck import wording
from queuedeck.auth.access import Permission
from queuedeck.errors import InvalidArgument
from queuedeck.models.operations import Confirmation
from queuedeck.services import fields
from queuedeck.services.actions.confirming import hold
from queuedeck.services.actions.consequences import conclude, effects_in_words, require_same_fates
from queuedeck.services.actions.priorities import priority_in_words
from queuedeck.services.actions.protected_jobs import require_each_job
from queuedeck.services.actions.queues import queue_result
from queuedeck.services.catalogue import Call, Form, Result, action
from queuedeck.services.serializers import StrictSerializer

setting = partial(action, subject="queue", permission=Permission.LIMITS, icon="edit", admin="page")
setting_form = partial(Form, submit_label="Save")

VersionField = partial(
    fields.CharField,
    default=None,
    help_text="The queue's `settings_version`. A change to this setting since then is a conflict.",
    audited=False,
)
RETENTION = ("state", "age_ms", "count")
RETENTION_MARGIN = 100


class BandSerializer(StrictSerializer):
    name = fields.CharField(max_length=100)
    bandwidth = fields.IntegerField(min_value=1, help_text="How many priorities it spans.")


class SetConcurrencySerializer(StrictSerializer):
    concurrency = fields.IntegerField(
        default=None, min_value=1, help_text="Across all workers. Leave out for no cap."
    )
    version = VersionField()


@setting(
    label="Set concurrency",
    past="set the concurrency of",
    serializer=SetConcurrencySerializer,
    commands=["setGlobalConcurrency", "removeGlobalConcurrency"],
    form=setting_form(
        form_class="queues.Concurrency",
        labels={"concurrency": ("Jobs at once", "Across all workers. Leave it empty for no cap.")},
    ),
)
def set_concurrency(call: Call, concurrency: int | None, version: str | None) -> Result:
    """Cap how many jobs run at once, or remove the cap."""
    if concurrency is None:
        call.queue.remove_global_concurrency(version)
        return queue_result(call, "The concurrency cap is removed.")
    call.queue.set_global_concurrency(concurrency, version)
    return queue_result(call, f"The concurrency cap is {concurrency:,}.")


class SetRateLimitSerializer(StrictSerializer):
    max = fields.IntegerField(
        default=None, min_value=1, help_text="Jobs that may start. Leave both out for no limit."
    )
    duration_ms = fields.MillisecondsField(
        default=None, min_value=1, label="Duration (ms)", help_text="In this long."
    )
    version = VersionField()


@setting(
    label="Set rate limit",
    past="set the rate limit of",
    serializer=SetRateLimitSerializer,
    commands=["setGlobalRateLimit", "removeGlobalRateLimit"],
    form=setting_form(
        form_class="queues.RateLimit",
        halves=["max", "duration_ms"],
        labels={"max": ("Jobs", "Leave both empty for no limit."), "duration_ms": ("Per", "")},
    ),
)
def set_rate_limit(
    call: Call, max: int | None, duration_ms: int | None, version: str | None
) -> Result:
    """Limit how many jobs start in a period, or remove the limit."""
    if max is None and duration_ms is None:
        call.queue.remove_global_rate_limit(version)
        return queue_result(call, "The rate limit is removed.")
    if max is None or duration_ms is None:
        missing = "max" if max is None else "duration_ms"
        raise InvalidArgument(missing, f"{missing} is missing. A rate limit needs both values.")
    call.queue.set_global_rate_limit(max, timedelta(milliseconds=duration_ms), version)
    return queue_result(call, f"The rate limit is {max:,} in {describe_duration(duration_ms)}.")


class SetMaxSizeSerializer(StrictSerializer):
    max_size = fields.IntegerField(
        default=None, min_value=1, help_text="Unfinished jobs. Leave out for no limit."
    )
    version = VersionField()


@setting(
    label="Set maximum size",
    past="set the maximum size of",
    serializer=SetMaxSizeSerializer,
    form=setting_form(
        form_class="queues.MaxSize",
        labels={"max_size": ("Unfinished jobs", "Leave it empty for no limit.")},
    ),
)
def set_max_size(call: Call, max_size: int | None, version: str | None) -> Result:
    """Refuse new jobs while the queue has this many that are unfinished, or remove the limit."""
    call.queue.set_max_size(max_size, version)
    now = "removed" if max_size is None else wording.jobs(max_size)
    return queue_result(call, f"The maximum size is {now}.")


class HoldQueueSerializer(StrictSerializer):
    duration_ms = fields.MillisecondsField(min_value=1, label="Duration (ms)")


@setting(
    label="Hold",
    past="held",
    serializer=HoldQueueSerializer,
    commands=["rateLimit"],
    form=Form(),
    icon="pause",
)
def hold_queue(call: Call, duration_ms: int) -> Result:
    """Start no job for a while, as if the rate limit were reached."""
    call.queue.rate_limit(timedelta(milliseconds=duration_ms))
    return queue_result(call, f"{call.queue_name} is held for {describe_duration(duration_ms)}.")


@setting(
    label="Lift now",
    past="lifted the rate limit of",
    commands=["removeRateLimitKey"],
    form=Form(),
    icon="play",
    at_once=True,
)
def lift_rate_limit(call: Call) -> Result:
    """End a hold, or the current period of the rate limit."""
    call.queue.remove_rate_limit_key()
    return queue_result(call, "Jobs may start again.")


def _past_retention(call: Call) -> int:
    """How many jobs the policy would delete now."""
    state, age_ms, count = (call.arguments[name] for name in RETENTION)
    too_many = 0 if count is None else call.queue.status().counts[state] - count
    too_old = (
        ops.run(call.queue, count_cleanable, state, timedelta(milliseconds=age_ms)) if age_ms else 0
    )
    return max(too_many, too_old)


def _retention_question(call: Call) -> str:
    state, age_ms, count = (call.arguments[name] for name in RETENTION)
    asked = call.asked
    if not asked.is_complete:
        due = _past_retention(call)
        if due and state != "completed":  # A parent may still need these.
            hold(call, call.queue.select_clean(state, limit=due))
        asked.total = due
        conclude(call, "retention")
    if age_ms is None and count is None:
        return f"Keep all {state} jobs of {call.queue_name}?"
    kept = f"{state} jobs" if count is None else f"at most {wording.jobs(count, state)}"
    age = f", each for {describe_duration(age_ms)}" if age_ms else ""
    margin = f" (up to {_most_deleted(asked):,} if more finish meanwhile)" * asked.is_repeated
    return (
        f"Keep {kept} in {call.queue_name}{age}? This deletes {asked.total:,} of the "
        f"{state} jobs now{margin}, and from then on every other that passes the limit."
        f"{effects_in_words(asked)}"
    )


def _most_deleted(asked: Confirmation) -> int:
    """On a busy queue the number never stands still, so a repeated question leaves a margin."""
    return 2 * asked.total + RETENTION_MARGIN if asked.is_repeated else asked.total


def _require_as_asked(call: Call) -> None:
    asked = call.confirmation
    if asked and (due := _past_retention(call)) > _most_deleted(asked):
        raise Conflict(f"The policy would now delete {wording.jobs(due)}, so it has not been set.")
    require_same_fates(call, "retention")


class SetRetentionSerializer(StrictSerializer):
    state = fields.ChoiceField(choices=FINISHED)
    age_ms = fields.MillisecondsField(
        default=None, min_value=1, label="Age (ms)", help_text="Keep jobs this long."
    )
    count = fields.IntegerField(
        default=None, help_text="Keep this many. Leave both out to keep all."
    )
    version = VersionField()


@setting(
    label="Set retention",
    past="set the retention of",
    serializer=SetRetentionSerializer,
    confirm=_retention_question,
    selects=RETENTION,
    form=setting_form(
        form_class="queues.Retention",
        halves=["age_ms", "count"],
        watched=RETENTION,
        labels={"age_ms": ("Keep for", "Leave both empty to keep all."), "count": ("At most", "")},
    ),
)
def set_retention(
    call: Call, state: str, age_ms: int | None, count: int | None, version: str | None
) -> Result:
    """Say how long, or how many, jobs of a finished state are kept."""
    age = None if age_ms is None else timedelta(milliseconds=age_ms)
    if count is not None and call.queue.status().counts[state] > count:
        require_each_job(call, Permission.LIMITS, [state])
    elif age_ms:
        require_each_job(call, Permission.LIMITS, [state], age_ms)
    _require_as_asked(call)
    ops.run(call.queue, retention.set_retention, state, age=age, count=count, version=version)
    if age is None and count is None:
        return queue_result(call, f"All {state} jobs are kept.")
    return queue_result(call, f"The retention of {state} jobs is set.")


class SetBandsSerializer(StrictSerializer):
    bands = fields.ListField(
        child=BandSerializer(label="band"),
        default=None,
        audited=True,
        help_text="Most urgent first. Leave out for none.",
    )
    version = VersionField()


@setting(
    label="Set bands",
    past="set the bands of",
    serializer=SetBandsSerializer,
    form=setting_form(form_class="queues.Bands"),
)
def set_bands(call: Call, bands: list[dict[str, Any]] | None, version: str | None) -> Result:
    """Divide the priorities into named tiers, or remove the tiers."""
    call.queue.set_bands(
        [(band["name"], band["bandwidth"]) for band in bands or ()] or None, version
    )
    return queue_result(call, "The bands are set." if bands else "The bands are removed.")


class SetDefaultPrioritySerializer(StrictSerializer):
    priority = fields.PriorityField(
        default=None, help_text="1 is the most urgent. With no value, there is no default."
    )
    version = VersionField()


@setting(
    label="Set default priority",
    past="set the default priority of",
    serializer=SetDefaultPrioritySerializer,
    form=setting_form(form_class="queues.DefaultPriority"),
)
def set_default_priority(call: Call, priority: int | str | None, version: str | None) -> Result:
    """Set the priority of new jobs that are added without one."""
    ops.run(call.queue, priorities.set_default_priority, priority or None, version)
    now = priority_in_words(priority) if priority else "removed"
    return queue_result(call, f"The default priority is {now}.")
