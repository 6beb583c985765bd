"""Generated from queue.py by `python -m scripts.generate_async`. Do not edit."""

from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from datetime import datetime
from functools import lru_cache
from typing import Any, Literal, Self, Unpack, cast, overload

from queuecore import commands
from queuecore.errors import InvalidInput
from queuecore.model.groups import Group, GroupLimitChanges, GroupLimits, GroupOrder
from queuecore.model.inputs import DraftOptions, FlowJob, NewJob, SchedulerChanges, SchedulerOptions
from queuecore.model.job import Job, JobRef
from queuecore.model.keys import QueueRef
from queuecore.model.names import GroupName
from queuecore.model.options import JobOptions, PriorityName
from queuecore.model.queue_settings import Band, RateLimit
from queuecore.model.states import FinishedState, JobAction, State, StateFilter
from queuecore.model.times import Duration, Instant
from queuecore.ops import AsyncBaseConnection, Handle
from queuecore.ops.consume import job_logs, leases, workers
from queuecore.ops.consume.job_logs import Logs
from queuecore.ops.consume.leases import Lease, Recovery
from queuecore.ops.consume.workers import WorkerCommand
from queuecore.ops.inspect import events, flows, forecast, listing, reading, status
from queuecore.ops.inspect.events import Event
from queuecore.ops.inspect.flows import Children, FlowNode
from queuecore.ops.inspect.forecast import Forecast
from queuecore.ops.inspect.groups import (
    get_group,
    get_group_limits,
    get_groups,
    get_paused_job_names,
)
from queuecore.ops.inspect.listing import Page
from queuecore.ops.inspect.status import QueueStatus
from queuecore.ops.manage import (
    cleaning,
    deduplication,
    editing,
    groups,
    jobs,
    limits,
    retention,
    teardown,
)
from queuecore.ops.manage.cleaning import Selection
from queuecore.ops.manage.jobs import Changes
from queuecore.ops.manage.priorities import (
    get_bands,
    get_counts_per_priority,
    set_bands,
    set_default_priority,
)
from queuecore.ops.produce import adding, flow_adding
from queuecore.ops.produce.drafts import Draft, add_job, create_job
from queuecore.ops.schedulers import records, running, saving
from queuecore.ops.schedulers.records import Scheduler
from queuecore.ops.workflows import rewinding, signals
from queuecore.transport.client import DEFAULT_URL, AsyncClient

FOLLOW_SECONDS = 5

# Queues made from one URL share its sockets, so making a queue per request is cheap.
_shared_client = lru_cache(maxsize=64)(AsyncClient)


def _connect(url: str | AsyncBaseConnection, prefix: str | None) -> AsyncClient:
    if isinstance(url, str):
        return _shared_client(url, "bull" if prefix is None else prefix)
    client = getattr(url, "_ref", None)  # A connection's keyspace is its client.
    if not isinstance(client, AsyncClient) or prefix not in (None, client.prefix):
        raise InvalidInput("Give a Redis URL, or an AsyncConnection with the prefix set on it.")
    return client


class AsyncQueue(Handle[AsyncClient, QueueRef]):
    """A queue by name. Making one sends nothing to Redis.

    It is safe to share between threads and to keep across a fork. A duration is a `timedelta` or
    a number of seconds. An instant is an aware `datetime`, or ISO 8601 text with an offset.

    Any method can raise `InvalidInput` for a wrong argument, and `RedisUnavailable`. One that
    takes a `version` raises `Conflict` if the same thing has been changed since that was read:
    it is `Job.version` for a job, `Scheduler.version` for a scheduler, and
    `QueueStatus.settings_version` for the queue's settings.

    Args:
        name: The queue's name, which cannot hold a colon.
        url: A Redis URL, or an `AsyncConnection`. Queues made from one URL share their sockets.
        prefix: What every key starts with. It is "bull" unless given here or to the connection.
    """

    def __init__(
        self, name: str, url: str | AsyncBaseConnection = DEFAULT_URL, prefix: str | None = None
    ) -> None:
        self._client = client = _connect(url, prefix)
        self._ref = QueueRef(name, client.prefix, client.limits, client.is_cluster)
        self._ref.middleware = client.middleware
        self.name = name
        self.prefix = client.prefix

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r}>"

    # Adding jobs

    async def add(self, /, name: str, data: Any = None, **options: Unpack[JobOptions]) -> Job:
        """Add one job and return it.

        If its `job_id` or its deduplication id is in use, nothing is added. The returned job then
        has the existing job's id, and no state.

        Raises:
            InvalidInput: The data is not JSON, or an option is wrong.
            QueueFull: The queue or the job's group is at its maximum size.
            RedisUnavailable: Check `may_have_run` before you retry.
        """
        return await self._client.run(adding.add(self._ref, name, data, **options))

    async def add_bulk(
        self, items: Iterable[NewJob], idempotency_key: str | None = None
    ) -> list[Job]:
        """Add any number of jobs in order, and return them.

        Sending the same jobs with the same `idempotency_key` within 24 hours adds only those that
        are missing.

        Raises:
            InvalidInput: An item is wrong. The error names it, and nothing was added.
            QueueFull: Not all of them fit. The error's `stored` says which were added.
            WrongState: The key was already used for different jobs.
            PartlyAdded: Redis failed midway. The error says which jobs were stored.
        """
        return await self._client.run(adding.add_bulk(self._ref, items, idempotency_key))

    @overload
    def create_job(self, count: int, /, **keywords: Unpack[DraftOptions]) -> list[Draft]: ...
    @overload
    def create_job(
        self,
        /,
        options: DraftOptions | None = None,
        *,
        count: int,
        **keywords: Unpack[DraftOptions],
    ) -> list[Draft]: ...
    @overload
    def create_job(
        self, /, options: DraftOptions | None, count: int, **keywords: Unpack[DraftOptions]
    ) -> list[Draft]: ...
    @overload
    def create_job(
        self, /, options: DraftOptions | None = None, **keywords: Unpack[DraftOptions]
    ) -> Draft: ...
    def create_job(
        self,
        /,
        options: DraftOptions | int | None = None,
        count: int | None = None,
        **keywords: Unpack[DraftOptions],
    ) -> Draft | list[Draft]:
        """Return a draft to fill in, or with a count a list of them.

        Nothing is in Redis before `add_job`. The options can be a dict, keywords or both, and the
        count can be the only positional argument.

        Raises:
            InvalidInput: An option is wrong, or several drafts would share a `job_id`.
        """
        return create_job(self, options, count, keywords)

    async def add_job(self, drafts: Draft | Iterable[Draft]) -> list[Draft]:
        """Add one draft or many, and return them with their `status` and times filled in.

        Adding a draft again changes nothing.

        Raises:
            InvalidInput: A draft is wrong. The error names it, and nothing was added.
            PartlyAdded: Redis failed midway. The error says which jobs were stored.
        """
        return await self._client.run(add_job(self._ref, drafts))

    # Flows

    async def add_flow(self, tree: FlowJob) -> FlowNode:
        """Add a tree of jobs in which each parent waits for its children, and return its root.

        Raises:
            InvalidInput: A job is wrong. The error gives its path, and nothing was added.
            QueueFull: The flow does not fit in one of its queues.
            PartlyAdded: Redis failed midway. Add the same tree with the root's `job_id` to
                complete the flow, or cancel the root.
        """
        return await self._client.run(flow_adding.add_flow(self._ref, tree))

    async def get_children(self, job_id: str, limit: int | None = 100) -> Children:
        """Return up to `limit` each of a job's pending, completed, ignored and failed children.

        The `counts` of the result cover all of them.
        """
        return await self._client.run(flows.get_children(self._ref, job_id, limit))

    async def children_results(self, job_id: str) -> dict[str, Any]:
        """Return the results of a job's completed children, by job key ("prefix:queue:id")."""
        return await self._client.run(flows.children_results(self._ref, job_id))

    async def children_failures(self, job_id: str) -> dict[str, str]:
        """Return the reasons of the children whose failure a job tolerates, by job key."""
        return await self._client.run(flows.children_failures(self._ref, job_id))

    async def forecast(
        self,
        action: Literal["delete", "cancel", "clean", "drain", "obliterate", "retention"],
        ids: Iterable[str | JobRef],
    ) -> Forecast:
        """Return what an action on these jobs would do to the other jobs of their flows.

        Give all the jobs that the action would take. Nothing is changed.
        """
        return await self._client.run(forecast.forecast(self._ref, action, ids))

    # Reading jobs

    async def get_job(self, job_id: str) -> Job | None:
        """Return the whole job, or None if there is no such job."""
        return await self._client.run(reading.get_job(self._ref, job_id))

    async def get_job_state(self, job_id: str) -> State | Literal["unknown"]:
        """Return a job's state without reading the job, or "unknown" if there is no such job."""
        return cast(State, await self._client.run(reading.get_job_state(self._ref, job_id)))

    async def list_jobs(
        self,
        state: StateFilter,
        cursor: str | None = None,
        limit: int = 50,
        field_bytes: int | None = 16384,
    ) -> Page[Job]:
        """Return one page of a state's jobs. Give its `next` as `cursor` for the page after.

        Unfinished jobs come in the order of service, and finished ones newest first. Fields over
        `field_bytes` are left out, and named in `job.omitted`.

        Raises:
            LimitExceeded: `limit` is over `Limits.page_rows`.
        """
        return await self._client.run(
            listing.list_jobs(self._ref, state, cursor, limit, field_bytes)
        )

    async def get_jobs(
        self,
        states: StateFilter | Iterable[StateFilter] | None = None,
        start: int = 0,
        end: int = -1,
        ascending: bool = False,
    ) -> list[Job]:
        """Return whole jobs, state by state, newest first unless `ascending`.

        The range is inclusive, counts from the end when negative, and applies to each state.

        Raises:
            LimitExceeded: The range is over `Limits.page_rows`. Use `list_jobs`.
        """
        return await self._client.run(listing.get_jobs(self._ref, states, start, end, ascending))

    async def get_delayed(self, start: int = 0, end: int = -1) -> list[Job]:
        """Return a range of the delayed jobs, soonest first. The range is as in `get_jobs`."""
        return await self._client.run(listing.get_delayed(self._ref, start, end))

    async def get_prioritized(self, start: int = 0, end: int = -1) -> list[Job]:
        """Return a range of the prioritized jobs, next first. The range is as in `get_jobs`."""
        return await self._client.run(listing.get_prioritized(self._ref, start, end))

    async def get_job_logs(self, job_id: str, start: int = 0, end: int = -1) -> Logs:
        """Return a range of a job's log, oldest first, and the log's whole length.

        Raises:
            LimitExceeded: The range, which is inclusive, is over `Limits.page_rows`.
        """
        return await self._client.run(job_logs.get_job_logs(self._ref, job_id, start, end))

    async def get_deduplication_job_id(self, deduplication_id: str) -> str | None:
        """Return the id of the job that owns a deduplication id, or None if it is free."""
        return await self._client.run(
            deduplication.get_deduplication_job_id(self._ref, deduplication_id)
        )

    # How the queue stands

    async def status(self) -> QueueStatus:
        """Return the queue's counts, its settings and what holds it back, read at one moment.

        A queue that does not exist yet is empty.
        """
        return await self._client.run(status.status(self._ref))

    async def counts(self) -> dict[State, int]:
        """Return the number of jobs in each state. A paused queue's jobs count as waiting."""
        return cast("dict[State, int]", await self._client.run(status.counts(self._ref)))

    async def get_job_counts(self) -> dict[State, int]:
        """Return the same as `counts`, under BullMQ's name for it."""
        return await self.counts()

    async def get_counts_per_priority(
        self, priorities: Iterable[int | PriorityName]
    ) -> dict[int, int]:
        """Return the number of ready jobs at each priority. 0 counts the jobs that have none."""
        return await self._client.run(get_counts_per_priority(self._ref, priorities))

    async def is_paused(self) -> bool:
        """Return whether the queue is paused."""
        return await self._client.run(status.is_paused(self._ref))

    async def is_maxed(self) -> bool:
        """Return whether as many jobs are running as the global concurrency allows."""
        return await self._client.run(status.is_maxed(self._ref))

    async def get_version(self) -> str | None:
        """Return the client that is recorded on the queue, such as "bullmq:6.9.0", if any."""
        return await self._client.run(status.get_version(self._ref))

    # Changing jobs

    async def retry_job(
        self, job_id: str, state: FinishedState | None = None, reset_attempts: bool = False
    ) -> Job:
        """Make a failed, completed or cancelled job ready again, and return it.

        A job that has used up its attempts gets one more, or all of them with `reset_attempts`.

        Raises:
            JobNotFound: There is no such job.
            WrongState: The job has not finished, or is not in the given `state`.
        """
        return await self._client.run(jobs.retry_job(self._ref, job_id, state, reset_attempts))

    async def retry_jobs(
        self,
        state: Literal["failed", "completed"] = "failed",
        finished_before: Instant | None = None,
    ) -> int:
        """Retry every job of that state once, oldest first, and return how many were retried."""
        return await self._client.run(jobs.retry_jobs(self._ref, state, finished_before))

    async def retry_from_step(
        self, job_id: str, step: str | None, reset_attempts: bool = False
    ) -> Job:
        """Retry a finished job so that this step and the later ones run again, or with None all.

        Children that those steps added are deleted, and added anew. If `step` has failed children,
        only those run again.

        Raises:
            InvalidInput: The job has no such step.
            WrongState: The job has not finished, or a child that would be deleted is running.
        """
        return await self._client.run(
            rewinding.retry_from_step(self._ref, job_id, step, reset_attempts)
        )

    async def signal(
        self, job_id: str, name: str, data: Any = None, idempotency_key: str | None = None
    ) -> None:
        """Send a signal, which the job keeps until its handler's `wait_for` takes it.

        A job takes only the first of the signals that share an `idempotency_key`.

        Raises:
            JobNotFound: There is no such job.
            WrongState: The job has finished.
            LimitExceeded: The data is too large, or the job has too many unread signals.
        """
        await self._client.run(signals.signal(self._ref, job_id, name, data, idempotency_key))

    async def cancel_job(self, job_id: str) -> Job:
        """End a job and its unfinished descendants for good, and return it.

        A running job loses its lease, so its handler is told to stop and its result is refused.

        Raises:
            JobNotFound: There is no such job.
            WrongState: The job has already finished, and is not one that blocks its ordered group.
        """
        return await self._client.run(jobs.cancel_job(self._ref, job_id))

    async def reschedule_job(
        self, job_id: str, run_at: Instant | None = None, delay: Duration | None = None
    ) -> Job:
        """Make a job due at `run_at`, or after `delay` from now, and return it.

        Raises:
            JobNotFound: There is no such job.
            WrongState: The job is not delayed, waiting, prioritized, failed or cancelled.
        """
        return await self._client.run(jobs.reschedule_job(self._ref, job_id, run_at, delay))

    async def change_delay(self, job_id: str, delay: Duration) -> Job:
        """Make a delayed job due after `delay` from now, and return it.

        Raises:
            JobNotFound: There is no such job.
            WrongState: The job is not delayed.
        """
        return await self._client.run(jobs.change_delay(self._ref, job_id, delay))

    async def promote_job(self, job_id: str) -> Job:
        """Make a delayed job ready now, and return it.

        Raises:
            JobNotFound: There is no such job.
            WrongState: The job is not delayed.
        """
        return await self._client.run(jobs.promote_job(self._ref, job_id))

    async def promote_jobs(self) -> int:
        """Make every delayed job ready now, and return how many there were."""
        return await self._client.run(jobs.promote_jobs(self._ref))

    async def change_priority(
        self, job_id: str, priority: int | PriorityName, lifo: bool = False
    ) -> Job:
        """Give a job a new priority, and return it.

        A ready job goes to the back of that priority, or with `lifo` to the front.

        Raises:
            JobNotFound: There is no such job.
        """
        return await self._client.run(jobs.change_priority(self._ref, job_id, priority, lifo))

    async def remove_job(self, job_id: str) -> dict[str, int]:
        """Delete a job with its log and descendants. Return how many descendants went, by queue.

        Raises:
            JobNotFound: There is no such job.
            WrongState: The job or a descendant is running, or it is a scheduler's next run.
        """
        return await self._client.run(jobs.remove_job(self._ref, job_id))

    async def change_jobs(
        self,
        action: JobAction,
        ids: Iterable[str],
        state: StateFilter | None = None,
        finished_before: Instant | None = None,
        run_at: Instant | None = None,
        delay: Duration | None = None,
        spread: Duration | None = None,
        priority: int | PriorityName | None = None,
    ) -> Changes:
        """Apply one action to any number of jobs. Return those changed, and why others were not.

        Args:
            action: What to do with each job.
            ids: The jobs. One that the action does not apply to is skipped.
            state: Skip the jobs that are no longer in this state.
            finished_before: Skip the jobs that have finished since.
            run_at: When a retried or rescheduled job is due.
            delay: The same, as a duration from now.
            spread: Space the due times evenly over this long.
            priority: The new priority, for "prioritize".
        """
        return await self._client.run(
            jobs.change_jobs(
                self._ref, action, ids, state, finished_before, run_at, delay, spread, priority
            )
        )

    async def update_data(self, job_id: str, data: Any, *, version: str | None = None) -> Job:
        """Replace a job's data, and return the job. A running handler keeps the data it has.

        Raises:
            JobNotFound: There is no such job.
            Conflict: The data has changed since the job had this `version`.
        """
        return await self._client.run(editing.update_data(self._ref, job_id, data, version=version))

    async def add_job_log(
        self, job_id: str, line: str | Sequence[str], keep: int | None = None
    ) -> int:
        """Add one line or several to a job's log, and return the log's length.

        `keep` takes the place of the job's `keep_logs`.

        Raises:
            JobNotFound: There is no such job.
        """
        return await self._client.run(job_logs.add_job_log(self._ref, job_id, line, keep))

    async def remove_deduplication_key(self, deduplication_id: str) -> bool:
        """Free a deduplication id for the next job. Return False if it was free already."""
        return await self._client.run(
            deduplication.remove_deduplication_key(self._ref, deduplication_id)
        )

    # Groups and job names

    async def get_groups(
        self, sort: GroupOrder = "backlog", offset: int = 0, limit: int = 100
    ) -> list[Group]:
        """Return the groups with the most ready jobs, the oldest one, or the most running jobs.

        With `sort="blocked"`, return only the groups that a failed job blocks.
        """
        return await self._client.run(get_groups(self._ref, sort, offset, limit))

    async def get_group(self, group: GroupName) -> Group:
        """Return a group's counts and limits, and what holds it back. An unknown one is empty."""
        return await self._client.run(get_group(self._ref, group))

    async def set_group_limits(
        self, group: GroupName | None = None, **limits: Unpack[GroupLimitChanges]
    ) -> bool:
        """Change the given limits of a group, or with no group the default for every group.

        None unsets a limit, and a group then has the default again. Return whether any changed.
        """
        return await self._client.run(groups.set_group_limits(self._ref, group, **limits))

    async def get_group_limits(self, group: GroupName | None = None) -> GroupLimits:
        """Return the limits that were set for a group, or with no group the default."""
        return await self._client.run(get_group_limits(self._ref, group))

    async def remove_group_limits(self, group: GroupName | None = None) -> bool:
        """Unset all of a group's own limits, or the default. Return whether there were any."""
        return await self._client.run(groups.remove_group_limits(self._ref, group))

    async def pause_group(self, group: GroupName) -> bool:
        """Let no job of a group start until `resume_group`. Return False if it was paused."""
        return await self._client.run(groups.pause_group(self._ref, group))

    async def resume_group(self, group: GroupName) -> bool:
        """End the pause of a group, or its wait after `RateLimited`. Return whether it had one."""
        return await self._client.run(groups.resume_group(self._ref, group))

    async def unblock_group(self, group: GroupName) -> bool:
        """Let an ordered group go on past its failed job. Return whether it was blocked."""
        return await self._client.run(groups.unblock_group(self._ref, group))

    async def pause_job_name(self, name: str) -> bool:
        """Let no job of this name start, while the others run. Return False if it was paused."""
        return await self._client.run(groups.pause_job_name(self._ref, name))

    async def resume_job_name(self, name: str) -> bool:
        """Let the jobs of a name start again, in their order. Return whether it was paused."""
        return await self._client.run(groups.resume_job_name(self._ref, name))

    async def get_paused_job_names(self) -> dict[str, datetime]:
        """Return the paused job names, each with the time of its pause."""
        return await self._client.run(get_paused_job_names(self._ref))

    # Holding the queue back

    async def pause(self) -> None:
        """Let no job start until `resume`. Running jobs finish, and jobs can still be added."""
        await self._client.run(limits.pause(self._ref))

    async def resume(self) -> None:
        """Let jobs start again after `pause`."""
        await self._client.run(limits.resume(self._ref))

    async def set_max_size(self, max_size: int | None, version: str | None = None) -> None:
        """Make an add raise `QueueFull` if it would leave more unfinished jobs than this.

        None removes the limit. Jobs that are there already stay, and the runs of schedulers and
        retries are never refused.
        """
        await self._client.run(limits.set_max_size(self._ref, max_size, version))

    async def set_global_concurrency(self, concurrency: int, version: str | None = None) -> int:
        """Let at most so many jobs run at once, over all workers.

        Return 1 if the queue had no such limit, and else 0.
        """
        return await self._client.run(
            limits.set_global_concurrency(self._ref, concurrency, version)
        )

    async def get_global_concurrency(self) -> int | None:
        """Return how many jobs may run at once, or None if there is no limit."""
        return await self._client.run(limits.get_global_concurrency(self._ref))

    async def remove_global_concurrency(self, version: str | None = None) -> int:
        """Remove the limit on running jobs. Return 1 if there was one, and else 0."""
        return await self._client.run(limits.remove_global_concurrency(self._ref, version))

    async def set_global_rate_limit(
        self, max: int, duration: Duration, version: str | None = None
    ) -> int:
        """Let at most `max` jobs start in each window of `duration`, the open one included.

        Return 0 if the queue had a rate limit already, and else a number above 0.
        """
        return await self._client.run(
            limits.set_global_rate_limit(self._ref, max, duration, version)
        )

    async def get_global_rate_limit(self) -> RateLimit | None:
        """Return the queue's rate limit, or None if it has none."""
        return await self._client.run(limits.get_global_rate_limit(self._ref))

    async def remove_global_rate_limit(self, version: str | None = None) -> int:
        """Remove the rate limit. Return 0 if there was none. A hold by `rate_limit` goes on."""
        return await self._client.run(limits.remove_global_rate_limit(self._ref, version))

    async def rate_limit(self, duration: Duration) -> None:
        """Hold the queue, so that no job starts for that long. BullMQ obeys from 5.60 on."""
        await self._client.run(limits.rate_limit(self._ref, duration))

    async def get_rate_limit_ttl(self, max_jobs: int | None = None) -> int:
        """Return the milliseconds until the rate limit lifts, or 0 if it has not been reached.

        `max_jobs` takes the place of the queue's maximum. With neither, the result is the rest of
        the open window, or -2 if none is open.
        """
        return await self._client.run(limits.get_rate_limit_ttl(self._ref, max_jobs))

    async def remove_rate_limit_key(self) -> int:
        """End the open window or the hold now. Return 1 if there was one, and else 0."""
        return await self._client.run(limits.remove_rate_limit_key(self._ref))

    # Priorities

    async def set_default_priority(
        self, priority: int | PriorityName | None, version: str | None = None
    ) -> None:
        """Set the priority of new jobs that give none and are not `lifo`. None or 0 removes it."""
        await self._client.run(set_default_priority(self._ref, priority, version))

    async def set_bands(
        self,
        bands: Iterable[tuple[str, int] | Band] | Mapping[str, int] | None,
        version: str | None = None,
    ) -> None:
        """Set the queue's priority bands, each a name and a bandwidth, most urgent first.

        None removes them. Existing jobs keep their priorities.
        """
        await self._client.run(set_bands(self._ref, bands, version))

    async def get_bands(self) -> list[Band]:
        """Return each band with its range of priorities and its number of ready jobs."""
        return await self._client.run(get_bands(self._ref))

    # Deleting many jobs

    async def clean(
        self,
        state: StateFilter,
        grace: Duration = 0,
        limit: int = 0,
        *,
        only: Selection | None = None,
    ) -> int:
        """Delete the jobs of a state that are older than `grace`, and return how many.

        A `limit` of 0 means all of them. Running jobs and schedulers' next runs are spared, and
        with `only` so is any job that `select_clean` did not return.
        """
        return await self._client.run(cleaning.clean(self._ref, state, grace, limit, only=only))

    async def select_clean(
        self, state: StateFilter, grace: Duration = 0, limit: int = 0
    ) -> Selection:
        """Return the jobs that `clean` would delete now, to give to it as `only`."""
        return await self._client.run(cleaning.select_clean(self._ref, state, grace, limit))

    async def drain(self, delayed: bool = False, only: Selection | None = None) -> int:
        """Delete the ready jobs, and with `delayed` the delayed ones too. Return how many.

        Schedulers' next runs are spared, and with `only` so is any job that `select_drain` did
        not return.
        """
        return await self._client.run(cleaning.drain(self._ref, delayed, only))

    async def select_drain(self, delayed: bool = False) -> Selection:
        """Return the jobs that `drain` would delete now, to give to it as `only`."""
        return await self._client.run(cleaning.select_drain(self._ref, delayed))

    async def stop_and_remove_all_jobs(self) -> dict[str, int]:
        """Remove the schedulers and every job that is not running.

        Return the numbers of jobs `removed`, of `schedulers` removed and of `active` jobs left.
        """
        return await self._client.run(teardown.stop_and_remove_all_jobs(self._ref))

    async def obliterate(self, force: bool = False, only: Selection | None = None) -> int:
        """Delete the queue with its jobs, schedulers and settings. Return the number of jobs.

        Raises:
            WrongState: Jobs are running and `force` is not set, or new jobs keep arriving.
            Conflict: The queue holds a job that is not in `only`. Nothing was deleted.
        """
        return await self._client.run(teardown.obliterate(self._ref, force, only))

    async def select_all(self) -> Selection:
        """Return the jobs that `obliterate` would delete now, to give to it as `only`."""
        return await self._client.run(teardown.select_all(self._ref))

    async def set_retention(
        self,
        state: FinishedState,
        age: Duration | None = None,
        count: int | None = None,
        version: str | None = None,
    ) -> None:
        """Keep at most `count` jobs of a finished state, and none older than `age`.

        With neither, all are kept. The policy is stored on the queue, and our workers apply it.
        """
        await self._client.run(retention.set_retention(self._ref, state, age, count, version))

    async def apply_retention(self) -> int:
        """Delete the jobs that are past their retention or `result_ttl`, and return how many."""
        return await self._client.run(retention.apply_retention(self._ref))

    # Schedulers

    async def upsert_job_scheduler(
        self,
        /,
        scheduler_id: str,
        pattern: str | None = None,
        every: Duration | None = None,
        **options: Unpack[SchedulerOptions],
    ) -> Job | None:
        """Create or replace a scheduler, which adds a job on a cron `pattern` or `every` so often.

        Return its next run, or None if it is paused or no run comes before its `end`. The
        pattern's zone `tz` is UTC unless given. This is safe to call at every deploy, and from
        many processes at once.

        Raises:
            InvalidInput: The timing or an option is wrong, or `end` is in the past.
        """
        return await self._client.run(
            saving.upsert_job_scheduler(self._ref, scheduler_id, pattern, every, **options)
        )

    async def edit_job_scheduler(
        self, scheduler_id: str, /, version: str | None = None, **changes: Unpack[SchedulerChanges]
    ) -> Scheduler:
        """Change only what is given, and return the scheduler. None empties a setting.

        Past runs still count towards `limit`.

        Raises:
            SchedulerNotFound: There is no such scheduler.
            Conflict: The scheduler has changed since it had this `version`.
        """
        return await self._client.run(
            saving.edit_job_scheduler(self._ref, scheduler_id, version, **changes)
        )

    async def remove_job_scheduler(self, scheduler_id: str) -> bool:
        """Remove a scheduler and its next run. Return False if there was no such scheduler."""
        return await self._client.run(running.remove_job_scheduler(self._ref, scheduler_id))

    async def pause_job_scheduler(self, scheduler_id: str) -> Scheduler:
        """Take a scheduler's next run away until it is resumed, and return the scheduler.

        Raises:
            SchedulerNotFound: There is no such scheduler.
        """
        return await self._client.run(running.pause_job_scheduler(self._ref, scheduler_id))

    async def resume_job_scheduler(self, scheduler_id: str) -> Scheduler:
        """Let a paused scheduler go on from now, and return it. Missed runs are not made up for.

        Raises:
            SchedulerNotFound: There is no such scheduler.
        """
        return await self._client.run(running.resume_job_scheduler(self._ref, scheduler_id))

    async def repair_job_scheduler(self, scheduler_id: str) -> Scheduler:
        """Create the next run of a scheduler that has lost it, and return the scheduler.

        A healthy one is left alone.

        Raises:
            SchedulerNotFound: There is no such scheduler.
        """
        return await self._client.run(running.repair_job_scheduler(self._ref, scheduler_id))

    async def run_job_scheduler(self, scheduler_id: str) -> Job:
        """Add one extra job from a scheduler's template now, and return the job.

        Raises:
            SchedulerNotFound: There is no such scheduler.
        """
        return await self._client.run(running.run_job_scheduler(self._ref, scheduler_id))

    async def get_job_scheduler(self, scheduler_id: str) -> Scheduler | None:
        """Return a scheduler with its settings, next run and health, or None if there is none."""
        return await self._client.run(records.get_job_scheduler(self._ref, scheduler_id))

    async def get_job_schedulers(
        self, start: int = 0, end: int = -1, ascending: bool = False
    ) -> list[Scheduler]:
        """Return an inclusive range of the schedulers, latest next run first unless `ascending`.

        Raises:
            LimitExceeded: The range is over `Limits.page_rows`. Use `all_job_schedulers`.
        """
        return await self._client.run(records.get_job_schedulers(self._ref, start, end, ascending))

    async def all_job_schedulers(self) -> list[Scheduler]:
        """Return all of the queue's schedulers, however many there are."""
        return await self._client.run(records.all_job_schedulers(self._ref))

    async def get_job_schedulers_count(self) -> int:
        """Return the number of the queue's schedulers."""
        return await self._client.run(records.get_job_schedulers_count(self._ref))

    async def next_runs(self, scheduler_id: str, count: int = 5) -> list[datetime]:
        """Return a scheduler's coming times. If it is paused, those that resuming now would give.

        Raises:
            SchedulerNotFound: There is no such scheduler.
        """
        return await self._client.run(records.next_runs(self._ref, scheduler_id, count))

    async def recent_runs(self, scheduler_id: str, count: int = 10) -> list[Job]:
        """Return a scheduler's latest stored jobs, newest first, without their large fields.

        Raises:
            SchedulerNotFound: There is no such scheduler.
        """
        return await self._client.run(records.recent_runs(self._ref, scheduler_id, count))

    # Workers

    async def get_leases(self, limit: int = 1000) -> list[Lease]:
        """Return the leases of the running jobs: expired ones first, then the longest running."""
        return await self._client.run(leases.get_leases(self._ref, limit))

    async def recover(self, ids: Iterable[str] | None = None, max_stalls: int = 3) -> Recovery:
        """Put jobs whose lease has expired back in line. Return the ids requeued and failed.

        It spends no attempt, but a job that has been abandoned more than `max_stalls` times fails.
        With `ids`, other jobs are left alone. Workers do this every few seconds.
        """
        return await self._client.run(leases.recover(self._ref, ids, max_stalls))

    async def control_worker(
        self, worker_id: str, command: WorkerCommand, concurrency: int | None = None
    ) -> None:
        """Ask one of this queue's workers to pause, resume, stop or change its concurrency.

        The worker obeys at its next heartbeat. "concurrency" sets its slots for this queue, and
        the other commands bind its whole process. `AsyncConnection.list_workers` gives the ids.

        Raises:
            WorkerNotFound: No live worker with this id serves the queue.
            InvalidInput: The worker is BullMQ's, which takes no commands.
        """
        await self._client.run(workers.control_worker(self._ref, worker_id, command, concurrency))

    # Events, results and commands

    def events(self, after: str | None = None) -> AsyncIterator[Event]:
        """Follow the queue's events without end, from now on or from after the given event id.

        With asyncio, "now" is when the first event is awaited.
        """
        return self._follow(after)

    async def _follow(self, after: str | None) -> AsyncIterator[Event]:
        last = after or await self._client.run(events.last_event_id(self._ref))
        while True:
            for event in await self._client.run(
                events.read_events(self._ref, last, wait=FOLLOW_SECONDS)
            ):
                last = event.id
                yield event

    async def wait_for_result(self, job_id: str, timeout: Duration) -> Any:
        """Wait until a job has completed, and return its result.

        Raises:
            JobFailed: The job failed or was cancelled.
            JobNotFound: There is no such job, or it was removed.
            WaitTimeout: The job has not finished within `timeout`.
        """
        return await self._client.run(events.wait_for_result(self._ref, job_id, timeout))

    async def command(self, message: Mapping[str, Any]) -> dict[str, Any]:
        """Run a command message, and return a copy of it with the result as its `payload`.

        Names and results are BullMQ's, and durations are milliseconds.

        Raises:
            InvalidInput: The command is unknown, or an argument is wrong.
        """
        return await self._client.run(commands.run_command(self._ref, message))

    async def close(self) -> None:
        """Close the sockets, which other queues may share. A later call opens new ones."""
        await self._client.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
