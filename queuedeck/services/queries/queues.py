"""Queues, with their counts, their settings and why they are not moving."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from queuecore import Connection, GroupLimits, ops
from queuecore.model.queue_settings import Band, RateLimit, Retention
from queuecore.model.states import STATES
from queuecore.ops.consume import workers as worker_records
from queuecore.ops.consume.bullmq_workers import lists_every_worker
from queuecore.ops.inspect.status import QueueStatus, in_slices, queue_statuses
from queuedeck.auth.access import Caller, Permission, no_such_queue
from queuedeck.connections import get_connection, join_name, split_name
from queuedeck.services.catalogue import offered
from queuedeck.services.known_queues import remember
from queuedeck.services.queries.blockers import (
    Blocker,
    are_all_held,
    explain_standstill,
    find_blockers,
    find_partial_blockers,
    has_live_lease,
    limited_for,
)
from queuedeck.services.queries.listing import Listing
from queuedeck.services.queries.pauses import PauseView, paused_by
from queuedeck.services.queries.scope import gather, open_queue


@dataclass(slots=True)  # Not frozen: that triples the cost of making one.
class QueueView:
    name: str
    connection: str
    counts: dict[str, int]
    paused: bool
    oldest_ready_at: datetime | None
    oldest_ready_age: timedelta | None
    concurrency: int | None
    rate_limit: RateLimit | None
    rate_limited_for: timedelta | None
    max_size: int | None
    groups: int
    held_groups: int
    blocked_groups: int
    group_limits: GroupLimits
    paused_job_names: dict[str, datetime]
    default_priority: int | None
    bands: list[str]
    retention: dict[str, Retention]
    settings_version: str
    version: str | None
    schedulers: int
    expired_leases: int
    completed_total: int
    failed_total: int
    problem: str | None
    workers: int | None  # None if they were not counted.
    blockers: tuple[Blocker, ...]
    actions: tuple[str, ...]
    pause: PauseView | None = None  # None also if there is no telling who paused it.

    @property
    def ready(self) -> int:
        return self.counts["waiting"] + self.counts["prioritized"]

    @property
    def total(self) -> int:
        return sum(self.counts.values())


def list_queues(
    caller: Caller, queue: str | None = None, workers: bool = True, skip: Container[str] = ()
) -> Listing[QueueView]:
    """All queues but those to `skip`, by name. Leaving out the `workers` saves a call to Redis."""

    def read(alias: str, connection: Connection, names: list[str]) -> Iterator[QueueView]:
        wanted = [name for name in names if join_name(alias, name) not in skip] if skip else names
        return _read_views(caller, alias, connection, wanted, workers)

    return gather(caller, queue, read)


def _read_views(
    caller: Caller, alias: str, connection: Connection, names: list[str], workers: bool
) -> Iterator[QueueView]:
    statuses: dict[str, QueueStatus] = {}
    views: dict[str, QueueView] = {}
    reads = (queue_statuses(ops.ref(connection), some) for some in in_slices(names))
    for found in ops.client(connection).run_ahead(reads):
        statuses |= found
        views |= {name: _view(caller, alias, status) for name, status in found.items()}
    surveyed = statuses if workers else ()
    counts, problems = ops.run(connection, worker_records.survey_workers, surveyed)
    blockers = _blockers(connection, statuses, counts, problems)
    for name, view in views.items():
        view.workers, view.blockers = counts.get(name), blockers[name] + view.blockers
        yield view


def get_queue_view(caller: Caller, name: str) -> QueueView:
    caller.require(Permission.VIEW, name)
    alias, own = split_name(name)
    for view in _read_views(caller, alias, get_connection(alias), [own], workers=True):
        remember(name)
        add_pauses(caller, [view])
        return view
    raise no_such_queue(name)


def add_pauses(caller: Caller, views: Sequence[QueueView]) -> None:
    """Fills in each view's `pause`. `list_queues` leaves it out, since it takes further reads."""
    pauses = paused_by(caller, [view.name for view in views if view.paused])
    for view in views:
        view.pause = pauses.get(view.name)


def is_unsupported(caller: Caller, name: str) -> bool:
    return open_queue(caller, name).status().classic


def queue_bands(caller: Caller, name: str) -> list[Band]:
    return open_queue(caller, name).get_bands()


def total_counts(views: Iterable[QueueView]) -> dict[str, int]:
    views = list(views)
    return {state: sum(view.counts[state] for view in views) for state in STATES}


def _view(caller: Caller, alias: str, status: QueueStatus) -> QueueView:
    """Without what depends on its workers."""
    name, oldest = join_name(alias, status.name), status.oldest_ready_at
    state = "paused" if status.paused else "running"
    return QueueView(
        name=name,
        connection=alias,
        counts=status.counts,
        paused=status.paused,
        oldest_ready_at=oldest,
        oldest_ready_age=max(status.now - oldest, timedelta()) if oldest else None,
        concurrency=status.concurrency,
        rate_limit=status.rate_limit,
        rate_limited_for=limited_for(status),
        max_size=status.max_size,
        groups=status.groups,
        held_groups=status.held_groups,
        blocked_groups=status.blocked_groups,
        group_limits=status.group_limits,
        paused_job_names=status.paused_job_names,
        default_priority=status.default_priority,
        bands=status.bands,
        retention=status.retention,
        settings_version=status.settings_version,
        version=status.version,
        schedulers=status.schedulers,
        expired_leases=status.expired_leases,
        completed_total=status.completed_total,
        failed_total=status.failed_total,
        problem=status.problem,
        workers=None,
        blockers=tuple(find_partial_blockers(status)),
        actions=() if status.classic else offered(caller, "queue", name, state),
    )


def _is_held(connection: Connection, status: QueueStatus) -> bool:
    if not (status.held_groups or status.paused_job_names):
        return False
    return are_all_held(status, connection.queue(status.name).get_groups())


def _blockers(
    connection: Connection,
    statuses: dict[str, QueueStatus],
    counts: dict[str, int],
    problems: dict[str, str],
) -> dict[str, tuple[Blocker, ...]]:
    # Where workers can go unlisted, a live lease proves that there is one.
    unserved = {name for name in counts if not counts[name]} - problems.keys()
    unlisted = {name for name in unserved if has_live_lease(statuses[name])}
    if unlisted:
        is_complete = ops.run(connection, lists_every_worker)
        unlisted = set() if is_complete else unlisted
    found = {
        name: tuple(
            find_blockers(
                status, None if name in unlisted else counts.get(name), problems.get(name)
            )
        )
        for name, status in statuses.items()
    }
    # Only these are worth reading the workers' whole reports for.
    unexplained = [name for name in counts if statuses[name].standstill and not found[name]]
    unexplained = [name for name in unexplained if not _is_held(connection, statuses[name])]
    workers = ops.run(connection, worker_records.list_workers, unexplained)
    for name in unexplained:
        serving = [worker for worker in workers if name in worker.queues]
        found[name] = (explain_standstill(statuses[name], serving),)
    return found
