"""The shapes of what users give to a queue, beyond the options of one job."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Required, TypedDict
from zoneinfo import ZoneInfo

from queuecore.model.options import JobOptions, TemplateOptions
from queuecore.model.times import Duration, Instant


class NewJob(JobOptions, total=False):
    """One job of `add_bulk`: its name, its data and any job options."""

    name: Required[str]
    data: Any


class FlowJob(NewJob, total=False):
    """One job of a flow. Its queue is its parent's, unless it names another."""

    queue: str | None
    children: Sequence["FlowJob"] | None


class DraftOptions(JobOptions, total=False):
    """The job options, with a draft's name and its own spelling of backoff and attempts."""

    name: str
    retry_delay: Duration
    retry_max: int


class _Schedule(TypedDict, total=False):
    tz: str | ZoneInfo | None
    start: Instant | None
    end: Instant | None
    limit: int | None
    immediately: bool
    offset: Duration | None
    name: str | None
    data: Any


class SchedulerOptions(_Schedule, TemplateOptions, total=False):
    """A scheduler's zone and bounds, and the name, data and job options of each of its runs.

    With `overlap="skip"`, a run is cancelled if it comes up while an earlier one is unfinished.
    """

    overlap: Literal["allow", "skip"] | None


class SchedulerChanges(_Schedule, total=False):
    """What an edit of a scheduler can change. `opts` replaces all of its job options."""

    pattern: str | None
    every: Duration | None
    opts: Mapping[str, Any] | None
