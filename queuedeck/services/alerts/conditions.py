"""What a rule can watch for. Each condition is one function here, named as `when` names it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, NamedTuple

from queuecore import ops
from queuecore.model.parsing import describe_duration
from queuecore.model.times import MILLISECOND, MINUTE_MS, instant_ms
from queuecore.ops.inspect.score_ranges import schedulers_due_by
from queuecore.ops.schedulers.records import OVERDUE_MS, read_schedulers
from queuedeck import wording
from queuedeck.conf import get_config
from queuedeck.connections import get_queue
from queuedeck.enqueue import outbox
from queuedeck.services.addresses import page_path
from queuedeck.services.alerts import causes, history
from queuedeck.services.alerts.snapshot import Snapshot
from queuedeck.services.alerts.units import COUNT, DURATION, SHARE, Unit
from queuedeck.services.job_types.attempts import recent_attempts
from queuedeck.services.queries.health import NEARLY_FULL
from queuedeck.services.queries.leases import list_leases
from queuedeck.services.queries.queues import QueueView
from queuedeck.sql import storable

MAX_LATE_SCHEDULERS = 200  # In each queue.


class Reading(NamedTuple):
    """One thing that a condition holds for, or that has a value to compare with `above`."""

    queue: str  # Empty for Redis itself.
    summary: str
    path: str  # Of the page that shows the cause and has the buttons to mend it.
    value: float | None = None
    key: str = ""  # Tells apart several things in one queue.
    detail: str = ""  # Text from a job, masked. Not everyone who sees the queue may read it.


class DefaultRule(NamedTuple):
    name: str
    for_ms: int = 0
    above: float | None = None


@dataclass(frozen=True, kw_only=True)
class Condition:
    name: str
    read: Callable[[Snapshot], Iterable[Reading]]
    label: str
    unit: Unit | None = None  # Of its readings' values. With none, a rule has no `above`.
    default: DefaultRule | None = None  # The rule that every site starts with.
    past: history.Source | None = None  # For previews. With none, earlier alerts serve.
    link_label: str = "Open the jobs"
    resolution: str = ""  # If "resolved" alone would promise too much.
    per_queue: bool = True
    needs_redis: bool = True  # If so, its alerts stay as they are while Redis is down.


CONDITIONS: dict[str, Condition] = {}


def condition(**declaration: Any) -> Callable[[Any], Any]:
    """Declares `read(snapshot)` as the condition of that name. See Condition's fields."""

    def register(read: Any) -> Any:
        CONDITIONS[read.__name__] = Condition(name=read.__name__, read=read, **declaration)
        return read

    return register


def _blocker(view: QueueView, *codes: str) -> str:
    return next((blocker.message for blocker in view.blockers if blocker.code in codes), "")


def _ready_jobs(view: QueueView) -> str:
    return page_path("jobs", queue=view.name, state="ready")


@condition(label="Ready jobs", unit=COUNT, past=history.backlogs)
def backlog(snapshot: Snapshot) -> Iterator[Reading]:
    for name, view in snapshot.queues.items():
        if view.ready:
            summary = f"It has {wording.jobs(view.ready, 'ready')}."
            yield Reading(name, summary, _ready_jobs(view), view.ready)


@condition(label="Oldest ready job's wait", unit=DURATION)
def oldest_age(snapshot: Snapshot) -> Iterator[Reading]:
    for name, view in snapshot.queues.items():
        if view.oldest_ready_age:
            ms = view.oldest_ready_age // MILLISECOND
            waited = describe_duration(ms - ms % (MINUTE_MS if ms > MINUTE_MS else 1000))
            yield Reading(name, f"Its oldest ready job has waited {waited}.", _ready_jobs(view), ms)


@condition(
    label="Failure rate",
    unit=SHARE,
    default=DefaultRule("Failure spike", MINUTE_MS, 0.25),
    past=history.failure_rates,
    link_label="Open the failures",
)
def failure_rate(snapshot: Snapshot) -> Iterator[Reading]:
    # Few of many queues have any, so it is quicker to read them all than to name each.
    recent = recent_attempts(None, history.RATE_MINUTES)
    for name in snapshot.queues if recent else ():
        if (attempts := recent.get(storable(name))) and (rate := history.rate_of(attempts)):
            summary = (
                f"{rate:.0%} of {attempts.total:,} attempts failed "
                f"in the last {history.RATE_MINUTES} minutes."
            )
            yield Reading(name, summary, page_path("failures", queue=name), rate)


@condition(
    label="Jobs fail for a new cause",
    default=DefaultRule("New cause of failure"),
    resolution="The cause is no longer new. Jobs may still fail for it.",
)
def new_cause(snapshot: Snapshot) -> Iterator[Reading]:
    for cause in causes.new_causes(snapshot.now):
        if cause.queue in snapshot.queues:
            path = page_path("jobs", queue=cause.queue, state="failed", q=f"cause:{cause.key}")
            summary = "Jobs have failed for a cause that the queue has not had lately."
            yield Reading(cause.queue, summary, path, key=cause.key, detail=cause.text)


@condition(
    label="Ready jobs are not starting",
    default=DefaultRule("Not moving", 2 * MINUTE_MS),
    link_label="See what is running",
)
def not_moving(snapshot: Snapshot) -> Iterator[Reading]:
    too_long = timedelta(seconds=get_config().long_running_seconds)
    for name, view in snapshot.queues.items():
        if message := _blocker(view, "not_moving"):
            yield Reading(name, message, page_path("workers", queue=name))
        elif (view.oldest_ready_age or timedelta()) > too_long and _blocker(
            view, "workers_busy", "at_concurrency"
        ):
            # Handlers that hang look just like busy ones, but for how long they have run.
            leases = list_leases(snapshot.caller, name).items
            if leases and all(lease.long_running or lease.expired for lease in leases):
                summary = "Jobs are waiting, and every job that holds a slot is running long."
                yield Reading(name, summary, page_path("leases", queue=name))


@condition(label="No worker takes its jobs", default=DefaultRule("No workers", MINUTE_MS))
def no_workers(snapshot: Snapshot) -> Iterator[Reading]:
    for name, view in snapshot.queues.items():
        if message := _blocker(view, "no_workers", "workers_unwell"):
            yield Reading(name, message, _ready_jobs(view))


@condition(label="Expired leases", unit=COUNT, link_label="Open the leases")
def expired_leases(snapshot: Snapshot) -> Iterator[Reading]:
    for name, view in snapshot.queues.items():
        if count := view.expired_leases:
            summary = f"It has {wording.counted(count, 'expired lease')}."
            yield Reading(name, summary, page_path("leases", queue=name), count)


@condition(
    label="A schedule misses its run",
    default=DefaultRule("Missed schedule", MINUTE_MS),
    link_label="Open the scheduler",
)
def schedule_missed(snapshot: Snapshot) -> Iterator[Reading]:
    late = instant_ms(snapshot.now) - OVERDUE_MS
    times = {name: late for name, view in snapshot.queues.items() if view.schedulers}
    problems = {"overdue": "has a run that no worker has started", "lost": "has no next run"}
    for name, ids in snapshot.look_into(schedulers_due_by, times, MAX_LATE_SCHEDULERS):
        for scheduler in filter(None, ops.run(get_queue(name), read_schedulers, ids)[1]):
            is_paused = scheduler.name in snapshot.queues[name].paused_job_names
            if not is_paused and (problem := problems.get(scheduler.health)):
                path = page_path("queues", name, "schedulers", scheduler.id)
                summary = f"The scheduler “{scheduler.id}” {problem}."
                yield Reading(name, summary, path, key=scheduler.id)


@condition(
    label="Jobs stuck in the outbox",
    unit=COUNT,
    default=DefaultRule("Outbox not relayed", 2 * MINUTE_MS, 0),
    link_label="Open the outbox",
    needs_redis=False,
)
def outbox_backlog(snapshot: Snapshot) -> Iterator[Reading]:
    for name, late in outbox.backlogs().items():
        if name not in snapshot.paused:  # A paused queue that is full holds them up on purpose.
            summary = f"Not yet in Redis: {wording.jobs(late.count, 'committed')}."
            yield Reading(name, summary, page_path("outbox", queue=name), late.count)


@condition(
    label="Redis's memory use",
    unit=SHARE,
    default=DefaultRule("Redis nearly full", MINUTE_MS, NEARLY_FULL),
    link_label="See what takes the memory",
    per_queue=False,
)
def redis_memory(snapshot: Snapshot) -> Iterator[Reading]:
    for server in {server.address: server for server in snapshot.servers}.values():
        if server.info and server.info.max_memory:
            share = (server.info.used_memory or 0) / server.info.max_memory
            summary = f"Redis at {server.address} uses {share:.0%} of its memory limit."
            yield Reading("", summary, page_path("memory"), share, server.address)


@condition(
    label="Redis does not answer",
    default=DefaultRule("Redis down", 30_000),
    link_label="Open the overview",
    per_queue=False,
    needs_redis=False,
)
def redis_down(snapshot: Snapshot) -> Iterator[Reading]:
    for server in {server.address: server for server in snapshot.servers}.values():
        if server.error:
            yield Reading("", server.error, "", key=server.address)


@condition(
    label="An ordered group is blocked",
    default=DefaultRule("Blocked group", MINUTE_MS),
    link_label="Open the blocked groups",
)
def group_blocked(snapshot: Snapshot) -> Iterator[Reading]:
    """One alert for a queue, since an outage can block thousands of its groups together."""
    for name, view in snapshot.queues.items():
        if view.blocked_groups and (first := get_queue(name).get_groups("blocked", limit=3)):
            named = ", ".join(f"“{group.name[:100]}”" for group in first)
            more = " and more" * (view.blocked_groups > len(first))
            summary = f"{_blocker(view, 'groups_blocked').removesuffix('.')}: {named}{more}."
            yield Reading(name, summary, page_path("queues", name, "groups", sort="blocked"))
