"""Holding a queue back: pause, global concurrency and rate limits. They bind all workers."""

from queuecore.errors import InvalidInput
from queuecore.model.integers import stored_number, whole
from queuecore.model.keys import QueueRef
from queuecore.model.queue_settings import RateLimit, parse_rate_limit
from queuecore.model.times import Duration, to_ms
from queuecore.ops.manage.settings_versions import STALE, expected_fields, stale_setting
from queuecore.transport.scripts import Change
from queuecore.transport.steps import Request, Steps, command

PAUSE = Change("pause")
CONFIGURE = Change("configure")
HOLD = Change("hold")


def configure(
    queue: QueueRef, *arguments: str | int, setting: str = "", version: str | None = None
) -> Steps[int]:
    """With the queue's `settings_version`, raises Conflict if that setting has changed since."""
    expected = yield from expected_fields(queue, setting, version)
    return _unless_stale(queue, setting, (yield from CONFIGURE(queue, expected, *arguments)))


def _change_limit(
    queue: QueueRef, verb: str, ms: int, maximum: int, version: str | None
) -> Steps[int]:
    expected = yield from expected_fields(queue, "rate limit", version)
    return _unless_stale(queue, "rate limit", (yield from HOLD(queue, verb, ms, maximum, expected)))


def _unless_stale(queue: QueueRef, setting: str, reply: list[int]) -> int:
    if reply[0] == STALE:
        raise stale_setting(queue, setting)
    return reply[0]


def pause(queue: QueueRef) -> Steps[None]:
    """No job starts until resume. Running jobs finish."""
    while not (yield from PAUSE(queue, "pause"))[0]:
        pass


def resume(queue: QueueRef) -> Steps[None]:
    while not (yield from PAUSE(queue, "resume"))[0]:
        pass


def set_global_concurrency(
    queue: QueueRef, concurrency: int, version: str | None = None
) -> Steps[int]:
    change = "HSET", "concurrency", whole(concurrency, "concurrency", 1)
    return (yield from configure(queue, *change, setting="concurrency", version=version))


def get_global_concurrency(queue: QueueRef) -> Steps[int | None]:
    return stored_number((yield from command(queue, "HGET", queue.meta, "concurrency")))


def remove_global_concurrency(queue: QueueRef, version: str | None = None) -> Steps[int]:
    return (
        yield from configure(queue, "HDEL", "concurrency", setting="concurrency", version=version)
    )


def set_max_size(queue: QueueRef, max_size: int | None, version: str | None = None) -> Steps[None]:
    change: tuple[str | int, ...] = ("HDEL", "ext.maxSize")
    if max_size is not None:
        change = ("HSET", "ext.maxSize", whole(max_size, "max_size", 1))
    yield from configure(queue, *change, setting="maximum size", version=version)


def _window_ms(duration: Duration) -> int:
    if (ms := to_ms(duration, "duration")) == 0:
        raise InvalidInput("duration must be above 0.")
    return ms


def set_global_rate_limit(
    queue: QueueRef, max: int, duration: Duration, version: str | None = None
) -> Steps[int]:
    """At most `max` jobs start in each window of `duration`, the open one included."""
    maximum, ms = whole(max, "max", 1), _window_ms(duration)
    return (yield from _change_limit(queue, "limit", ms, maximum, version))


def get_global_rate_limit(queue: QueueRef) -> Steps[RateLimit | None]:
    return parse_rate_limit(*(yield from command(queue, "HMGET", queue.meta, "max", "duration")))


def remove_global_rate_limit(queue: QueueRef, version: str | None = None) -> Steps[int]:
    """A hold goes on."""
    return (yield from _change_limit(queue, "unlimit", 0, 0, version))


def rate_limit(queue: QueueRef, duration: Duration) -> Steps[None]:
    """Holds the queue: no job starts for `duration`. BullMQ's workers obey from 5.60 on."""
    yield from HOLD(queue, "hold", _window_ms(duration))


def extend_hold(queue: QueueRef, duration: Duration) -> Steps[None]:
    """As rate_limit, but never shortens a hold."""
    yield from HOLD(queue, "extend", _window_ms(duration))


def get_rate_limit_ttl(queue: QueueRef, max_jobs: int | None = None) -> Steps[int]:
    """Milliseconds until the limit lifts, 0 if it is not reached.

    With no maximum here or on the queue: the rest of the window, or -2 if none is open.
    """
    given = None if max_jobs is None else whole(max_jobs, "max_jobs")
    limiter = queue.key("limiter")
    asks = [("HGET", queue.meta, "max"), ("GET", limiter), ("PTTL", limiter)]
    maximum, used, rest = yield Request(asks, queue.base)
    maximum = given or stored_number(maximum)
    if not maximum:
        return int(rest)
    return max(int(rest), 0) if (stored_number(used) or 0) >= maximum else 0


def remove_rate_limit_key(queue: QueueRef) -> Steps[int]:
    """Ends the current window, or a manual limit, now."""
    return int((yield from HOLD(queue, "lift"))[0])
