"""The queue clients. Each method is a step function from the module that it names."""

from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from functools import lru_cache
from typing import Any, Self, TypeVar

from queuecore import commands
from queuecore.connection import AsyncConnection, BaseConnection, Connection
from queuecore.errors import InvalidInput
from queuecore.model.keys import QueueRef
from queuecore.operation import Awaiting, Blocking, operation
from queuecore.ops.consume import claims, job_logs, leases
from queuecore.ops.inspect import events, flows, forecast, listing, reading, status
from queuecore.ops.inspect.events import Event
from queuecore.ops.manage import cleaning, editing, jobs, limits, priorities, retention, teardown
from queuecore.ops.produce import adding, drafts, flow_adding
from queuecore.ops.schedulers import records, running, saving
from queuecore.transport.steps import Steps

T = TypeVar("T")
C = TypeVar("C", bound=BaseConnection)
DEFAULT_URL = "redis://localhost:6379"
FOLLOW_SECONDS = 5


@lru_cache(maxsize=64)
def _shared(kind: Callable[[str, str], Any], url: str, prefix: str) -> Any:
    """Queues made from one URL share its sockets, so making a queue per request is cheap."""
    return kind(url, prefix)


def _connect(kind: type[C], given: str | C, prefix: str | None) -> C:
    if isinstance(given, str):
        return _shared(kind, given, "bull" if prefix is None else prefix)  # type: ignore[arg-type, no-any-return]
    if not isinstance(given, kind) or prefix not in (None, given.prefix):
        raise InvalidInput(f"Give a Redis URL, or a {kind.__name__} with the prefix set on it.")
    return given


class BaseQueue(QueueRef):
    add = operation(adding.add)
    add_bulk = operation(adding.add_bulk)
    check_jobs = operation(adding.check_jobs)
    forget_idempotency_key = operation(adding.forget_idempotency_key)
    create_job = drafts.create_job
    add_job = operation(drafts.add_job)

    add_flow = operation(flow_adding.add_flow)
    get_children = operation(flows.get_children)
    children_results = operation(flows.children_results)
    children_failures = operation(flows.children_failures)
    forecast = operation(forecast.forecast)

    get_job = operation(reading.get_job)
    get_job_state = operation(reading.get_job_state)
    read_jobs = operation(reading.read_jobs)
    list_ids = operation(listing.list_ids)
    list_jobs = operation(listing.list_jobs)
    get_jobs = operation(listing.get_jobs)
    get_delayed = operation(listing.get_delayed)
    get_prioritized = operation(listing.get_prioritized)

    counts = get_job_counts = operation(status.counts)
    exists = operation(status.exists)
    is_paused = operation(status.is_paused)
    is_maxed = operation(status.is_maxed)
    get_version = operation(status.get_version)
    status = operation(status.status)

    retry_job = operation(jobs.retry_job)
    retry_jobs = operation(jobs.retry_jobs)
    cancel_job = operation(jobs.cancel_job)
    reschedule_job = operation(jobs.reschedule_job)
    change_delay = operation(jobs.change_delay)
    promote_job = operation(jobs.promote_job)
    promote_jobs = operation(jobs.promote_jobs)
    change_priority = operation(jobs.change_priority)
    remove_job = operation(jobs.remove_job)
    change_jobs = operation(jobs.change_jobs)

    update_data = operation(editing.update_data)
    update_progress = operation(job_logs.update_progress)
    add_job_log = operation(job_logs.add_job_log)
    get_job_logs = operation(job_logs.get_job_logs)
    get_deduplication_job_id = operation(job_logs.get_deduplication_job_id)
    remove_deduplication_key = operation(job_logs.remove_deduplication_key)

    pause = operation(limits.pause)
    resume = operation(limits.resume)
    set_global_concurrency = operation(limits.set_global_concurrency)
    get_global_concurrency = operation(limits.get_global_concurrency)
    remove_global_concurrency = operation(limits.remove_global_concurrency)
    set_global_rate_limit = operation(limits.set_global_rate_limit)
    get_global_rate_limit = operation(limits.get_global_rate_limit)
    remove_global_rate_limit = operation(limits.remove_global_rate_limit)
    rate_limit = operation(limits.rate_limit)
    get_rate_limit_ttl = operation(limits.get_rate_limit_ttl)
    remove_rate_limit_key = operation(limits.remove_rate_limit_key)

    set_default_priority = operation(priorities.set_default_priority)
    set_bands = operation(priorities.set_bands)
    get_bands = operation(priorities.get_bands)
    get_counts_per_priority = operation(priorities.get_counts_per_priority)

    clean = operation(cleaning.clean)
    clean_ids = operation(cleaning.clean_ids)
    count_cleanable = operation(cleaning.count_cleanable)
    select_clean = operation(cleaning.select_clean)
    drain = operation(cleaning.drain)
    select_drain = operation(cleaning.select_drain)
    stop_and_remove_all_jobs = operation(teardown.stop_and_remove_all_jobs)
    select_all = operation(teardown.select_all)
    obliterate = operation(teardown.obliterate)
    set_retention = operation(retention.set_retention)
    get_retention = operation(retention.get_retention)
    apply_retention = operation(retention.apply_retention)

    upsert_job_scheduler = operation(saving.upsert_job_scheduler)
    edit_job_scheduler = operation(saving.edit_job_scheduler)
    remove_job_scheduler = operation(running.remove_job_scheduler)
    pause_job_scheduler = operation(running.pause_job_scheduler)
    resume_job_scheduler = operation(running.resume_job_scheduler)
    repair_job_scheduler = operation(running.repair_job_scheduler)
    run_job_scheduler = operation(running.run_job_scheduler)
    get_job_scheduler = operation(records.get_job_scheduler)
    get_job_schedulers = operation(records.get_job_schedulers)
    get_job_schedulers_count = operation(records.get_job_schedulers_count)
    all_job_schedulers = operation(records.all_job_schedulers)
    next_runs = operation(records.next_runs)
    recent_runs = operation(records.recent_runs)

    read_events = operation(events.read_events)
    last_event_id = operation(events.last_event_id)
    wait_for_result = operation(events.wait_for_result)

    command = operation(commands.run_command)

    exchange = operation(claims.exchange)
    renew_leases = operation(leases.renew_leases)
    get_leases = operation(leases.get_leases)
    recover = operation(leases.recover)


class Queue(BaseQueue, Blocking):
    """A queue by name. Making one touches nothing in Redis. Safe to share between threads."""

    def __init__(
        self, name: str, url: str | Connection = DEFAULT_URL, prefix: str | None = None
    ) -> None:
        self.connection = connection = _connect(Connection, url, prefix)
        super().__init__(name, connection.prefix, connection.limits, connection.is_cluster)

    def run(self, steps: Steps[T]) -> T:
        return self.connection.run(steps)

    def events(self, after: str | None = None) -> Iterator[Event]:
        """Follows the queue's events without end: from now on, or from after that id."""

        def follow(last: str) -> Iterator[Event]:
            while True:
                for event in self.read_events(last, wait=FOLLOW_SECONDS):
                    last = event.id
                    yield event

        return follow(after or self.last_event_id())

    def close(self) -> None:
        self.connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncQueue(BaseQueue, Awaiting):
    """As Queue, with every method but create_job awaited."""

    def __init__(
        self, name: str, url: str | AsyncConnection = DEFAULT_URL, prefix: str | None = None
    ) -> None:
        self.connection = connection = _connect(AsyncConnection, url, prefix)
        super().__init__(name, connection.prefix, connection.limits, connection.is_cluster)

    def run(self, steps: Steps[T]) -> Coroutine[Any, Any, T]:
        return self.connection.run(steps)

    async def events(self, after: str | None = None) -> AsyncIterator[Event]:
        """Follows the queue's events without end: from the first step on, or from after that id."""
        last = after or await self.last_event_id()
        while True:
            for event in await self.read_events(last, wait=FOLLOW_SECONDS):
                last = event.id
                yield event

    async def close(self) -> None:
        await self.connection.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
