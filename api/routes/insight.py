"""Failures by cause, charts, the audit log and the health of Redis."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Any
from urllib.parse import urlencode

from queuedeck.api.links import Links
from queuedeck.api.paging import PAGING, QUEUE, SHORT_PAGING, Page, cut, page
from queuedeck.api.routes.jobs import Progress
from queuedeck.api.routing import Ask, Section
from queuedeck.api.shapes import publish
from queuedeck.services.arguments import Boolean, Choice, Instant, Text
from queuedeck.services.failures.groups import Group, failure_groups
from queuedeck.services.queries import audit, charts, health
from queuedeck.services.queries.audit import AuditView
from queuedeck.services.queries.charts import Chart
from queuedeck.services.queries.health import RedisHealth
from queuedeck.services.queries.listing import Listing
from queuedeck.services.queries.search import STEP_SECONDS

section = Section("Insight")
GROUPING_SECONDS = 5.0


def _jobs_url(group: Group, links: Links) -> str:
    return f"{links.root}/jobs?{urlencode({'queue': group.queue, 'state': 'failed', 'q': group.q})}"


publish(AuditView, "AuditEntry")
publish(
    Group,
    "FailureGroup",
    names=(dict[str, int], lambda group, _: dict(group.names)),
    sample_url=(str, lambda group, links: links.job(group.queue, group.sample_id)),
    jobs_url=(str, _jobs_url),
)


@dataclass(frozen=True)
class FailurePage:
    results: list[Group]
    next: str | None
    problems: dict[str, str]
    discovering: bool
    other: int  # Jobs whose causes are too rare to list.
    trend_step: timedelta
    progress: Progress


@section.read(
    "/failures",
    FailurePage,
    QUEUE,
    Boolean("partial", "Answer with the groups so far, even if some jobs are not yet grouped."),
    *PAGING,
)
def list_failures(
    ask: Ask, queue: str | None, partial: bool, cursor: str | None, limit: int | None
) -> FailurePage:
    """Group failed jobs by cause, the largest group first.

    While a long backlog is being grouped, `results` is empty and `next` asks again.
    """
    seconds = STEP_SECONDS if partial else GROUPING_SECONDS
    found = failure_groups(ask.caller, queue, seconds)
    rows = cut(ask, Listing(found.groups), _largest_first, cursor, limit)
    if not found.complete and not partial:
        rows = Page([], ask.links.again())
    progress = Progress(found.grouped, found.total, found.percent, found.complete)
    return FailurePage(
        rows.results,
        rows.next,
        found.problems,
        found.discovering,
        found.other,
        found.trend_step,
        progress,
    )


def _largest_first(group: Group) -> str:
    return f"{10**12 - group.count:013} {group.key} {group.queue}"


@section.read(
    "/charts", Chart, QUEUE, Choice("period", choices=tuple(charts.PERIODS), default="hour")
)
def get_chart(ask: Ask, queue: str | None, period: str) -> Chart:
    """Read rates per minute, backlog, and wait and run times in ms. Null is a gap, not zero."""
    return charts.chart(ask.caller, queue, period)


@section.read(
    "/audit",
    Page[AuditView],
    QUEUE,
    Text("actor", "Who made the change. Names match in any letter case."),
    Text("user", "Whose groups, rights, scopes or tokens were changed."),
    Text("action", "Such as `retry_job`."),
    Text("interface", "Such as `api`, `command`, `dashboard` or `admin`."),
    Text("outcome", "Such as `done` or `denied`."),
    Text("job_id", "Only what was done to this job.", max_length=2000),
    Instant("after"),
    Instant("before"),
    *SHORT_PAGING,
)
def list_audit(ask: Ask, **wanted: Any) -> Page[AuditView]:
    """Read the audit log, newest first."""
    return page(ask, audit.list_audit(ask.caller, **wanted))


@section.read("/connections", Page[RedisHealth])
def list_connections(ask: Ask) -> Page[RedisHealth]:
    """List each Redis, up or down, with its memory and what should be fixed."""
    return Page(health.redis_health(ask.caller))
