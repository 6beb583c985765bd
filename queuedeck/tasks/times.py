"""A task's `run_after` and `enqueued_at`, stored so that a result gives back what `enqueue` had."""

from datetime import UTC, datetime
from typing import Any

from django.conf import settings
from django.utils import timezone

from queuecore import Job
from queuecore.errors import InvalidInput
from queuecore.model.times import from_ms, timestamp_ms

OPTION = "taskTimes"


def time_options(run_after: datetime | None, is_held_back: bool) -> dict[str, Any]:
    """For `Queue.add`. Most tasks need none."""
    options: dict[str, Any] = {}
    exact = {}
    if run_after:
        if timezone.is_naive(run_after):  # Allowed with USE_TZ = False.
            run_after = timezone.make_aware(run_after, timezone.get_default_timezone())
        options["run_at"] = run_after  # Stored to the millisecond only.
        exact["runAfter"] = run_after.isoformat()
    if is_held_back:
        # Redis will stamp the job only after the commit.
        exact["enqueuedAt"] = datetime.now(UTC).isoformat()
    return {**options, "opts": {OPTION: exact}} if exact else {}


def run_after(job: Job) -> datetime | None:
    return for_project(_exact(job, "runAfter") or _run_at(job))


def enqueued_at(job: Job) -> datetime | None:
    return for_project(_exact(job, "enqueuedAt") or job.created_at)


def for_project(instant: datetime | None) -> datetime | None:
    """As `timezone.now()` gives times in this project."""
    if instant is None or settings.USE_TZ:
        return instant
    return timezone.make_naive(instant, timezone.get_default_timezone())


def _exact(job: Job, name: str) -> datetime | None:
    try:
        return datetime.fromisoformat(job.opts[OPTION][name]).astimezone(UTC)
    except (KeyError, TypeError, ValueError, OverflowError):
        return None


def _run_at(job: Job) -> datetime | None:
    """Of a task that was added as a plain job, as over REST."""
    try:
        return from_ms(timestamp_ms(job.opts["runAt"], "runAt"))
    except (KeyError, InvalidInput):
        return None
