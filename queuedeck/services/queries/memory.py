"""What takes Redis's memory, and when it will be full."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from statistics import correlation, linear_regression

from queuecore import Connection, ops
from queuecore.model.queue_settings import Retention
from queuecore.model.states import FINISHED, STATES
from queuecore.model.times import from_ms
from queuecore.ops.inspect.status import QueueStatus, queue_statuses
from queuedeck.auth.access import Caller
from queuedeck.conf import MIB
from queuedeck.connections import join_name
from queuedeck.models.memory import QueueMemory, RedisMemory
from queuedeck.services.queries.health import RedisHealth
from queuedeck.services.queries.listing import Listing
from queuedeck.services.queries.queues import QueueView
from queuedeck.services.queries.scope import gather
from queuedeck.sql import storable

# Finished jobs with no retention policy pile up from either of these on.
PILE_JOBS, PILE_BYTES = 10_000, 50 * MIB
TREND_SECONDS, MIN_TREND_SECONDS = 3600, 60
DROP = 0.1  # A fall by this share is a clean-up, and what came before it says nothing of now.
MIN_CORRELATION = 0.7
HORIZON = timedelta(days=365)


@dataclass(frozen=True)
class StateMemory:
    state: str
    jobs: int
    bytes: int | None  # None until it has been sampled.
    retention: Retention | None
    piling_up: bool


@dataclass(frozen=True)
class MemoryUse:
    queue: str
    bytes: int | None
    states: list[StateMemory]  # Those that have jobs, largest first.
    other_bytes: int | None  # Its events and the like.
    sampled_at: datetime | None


@dataclass(frozen=True)
class Forecast:
    connection: str
    used_bytes: int | None
    max_bytes: int | None
    bytes_per_hour: int | None  # 0 if it has no clear trend, and None if it is too early to say.
    full_in: timedelta | None  # None if it has no limit, or will not reach it within a year.


def memory_use(caller: Caller, queue: str | None = None) -> Listing[MemoryUse]:
    """The present counts times the sampled sizes, largest queue first."""

    def read(alias: str, link: Connection, names: list[str]) -> Iterable[tuple[str, QueueStatus]]:
        statuses = ops.run(link, queue_statuses, names)
        return [(join_name(alias, name), status) for name, status in statuses.items()]

    found = gather(caller, queue, read)
    uses = sorted(_uses(dict(found.items)), key=lambda use: -(use.bytes or 0))
    return Listing(uses, None, found.problems, found.discovering)


def piles(views: Iterable[QueueView]) -> list[tuple[str, StateMemory]]:
    """The queues and states in which finished jobs pile up, largest first."""
    unbounded = {
        view.name: view
        for view in views
        if any(view.counts[state] and state not in view.retention for state in FINISHED)
    }
    found = [(use.queue, one) for use in _uses(unbounded, FINISHED) for one in use.states]
    return sorted(
        (pair for pair in found if pair[1].piling_up),
        key=lambda pair: (-(pair[1].bytes or 0), -pair[1].jobs),
    )


def forecasts(health: list[RedisHealth]) -> list[Forecast]:
    histories = dict(RedisMemory.objects.values_list("alias", "history"))
    rows = []
    for redis in health:
        used, limit = (
            (redis.info.used_memory, redis.info.max_memory) if redis.info else (None, None)
        )
        growth = growth_per_second(histories.get(storable(redis.alias), []), time.time())
        full_in = None
        if used and limit and growth and 0 < growth > (limit - used) / HORIZON.total_seconds():
            full_in = timedelta(seconds=max(round((limit - used) / growth), 0))
        per_hour = None if growth is None else round(growth * 3600)
        rows.append(Forecast(redis.alias, used, limit, per_hour, full_in))
    return rows


def growth_per_second(history: Sequence[Sequence[int]], now: float) -> float | None:
    """The slope of the last hour, or of the time since memory was last freed."""
    recent = [point for point in history if point[0] > now - TREND_SECONDS]
    drops = [at for at in range(1, len(recent)) if recent[at][1] < recent[at - 1][1] * (1 - DROP)]
    recent = recent[drops[-1] if drops else 0 :]
    if len(recent) < 3 or recent[-1][0] - recent[0][0] < MIN_TREND_SECONDS:
        return None
    times, sizes = zip(*recent, strict=True)
    if len(set(sizes)) == 1 or abs(correlation(times, sizes)) < MIN_CORRELATION:
        return 0
    return linear_regression(times, sizes).slope


def _uses(
    queues: Mapping[str, QueueStatus | QueueView], states: Sequence[str] = STATES
) -> Iterator[MemoryUse]:
    rows = QueueMemory.objects.filter(queue__in=map(storable, queues))
    samples = {
        row[0]: row[1:] for row in rows.values_list("queue", "time", "states", "other_bytes")
    }
    for name, queue in queues.items():
        sampled_ms, sizes, other = samples.get(storable(name), (None, {}, None))
        own = [_state(state, queue, sizes) for state in states if queue.counts[state]]
        own.sort(key=lambda one: -(one.bytes or 0))
        total = None if other is None else other + sum(one.bytes or 0 for one in own)
        yield MemoryUse(name, total, own, other, from_ms(sampled_ms) if sampled_ms else None)


def _state(state: str, queue: QueueStatus | QueueView, sizes: dict[str, list[int]]) -> StateMemory:
    jobs, retention = queue.counts[state], queue.retention.get(state)
    # Jobs that have reached a state since the sample are much like those of the commonest state.
    _, each = sizes.get(state) or max(sizes.values(), default=(0, None))
    size = None if each is None else jobs * each
    is_large = jobs >= PILE_JOBS or (size or 0) >= PILE_BYTES
    return StateMemory(
        state, jobs, size, retention, state in FINISHED and is_large and not retention
    )
