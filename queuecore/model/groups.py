"""Groups of jobs: their limits, and the words for what holds a group or a job back."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, TypeAlias, TypedDict, get_args

from queuecore.errors import InvalidInput
from queuecore.model import jsontext
from queuecore.model.integers import whole
from queuecore.model.queue_settings import RateLimit
from queuecore.model.times import Duration, duration_of, from_ms, to_ms

# Each script call on the queue reads them all.
MAX_PAUSED_NAMES = 100
MAX_LIMIT = 10**12  # Lua writes JSON with 14 digits.

GroupOrder: TypeAlias = Literal["backlog", "age", "running", "blocked"]
GroupFailure: TypeAlias = Literal["block", "continue"]
GroupHold: TypeAlias = Literal["paused", "blocked", "order", "rate_limited", "rate", "concurrency"]

_HOLDS = {
    "paused": "is paused",
    "blocked": "is blocked, because job {head} has failed. Retry, cancel or delete that job",
    "order": "is ordered, and waits for job {head}",
    "rate_limited": "is held, because one of its jobs raised RateLimited",
    "rate": "has reached its rate limit",
    "concurrency": "runs as many jobs as its concurrency allows",
}


class GroupLimitChanges(TypedDict, total=False):
    """Limits to change. One that is left out stays as it is, and None unsets one."""

    concurrency: int | None
    rate: tuple[int, Duration] | RateLimit | None
    max_size: int | None
    ordered: bool | None
    on_failure: GroupFailure | None


LIMIT_NAMES = tuple(GroupLimitChanges.__annotations__)


@dataclass(frozen=True, slots=True)
class GroupLimits:
    """The limits of one group, or the default for all groups. Each is None where it is not set."""

    concurrency: int | None = None
    rate: RateLimit | None = None
    max_size: int | None = None
    ordered: bool | None = None
    on_failure: GroupFailure | None = None


NO_LIMITS = GroupLimits()


@dataclass(frozen=True, slots=True)
class Group:
    """A group as it was when it was read."""

    name: str
    backlog: int  # Its ready jobs.
    running: int
    # Its jobs that wait for a time, for children, or for their name to be resumed.
    deferred: int
    oldest_ready_at: datetime | None
    limits: GroupLimits  # Those in force: its own, and else the default.
    own_limits: GroupLimits
    paused: bool
    # Why none of its jobs may start now.
    held_by: GroupHold | None
    held_until: datetime | None
    # The id of the job that an ordered group is at. If the group is blocked, that job has failed.
    head: str | None
    blocked_at: datetime | None

    @property
    def reason(self) -> str | None:
        """`held_by` as a sentence."""
        return self.held_by and hold_in_words(self.held_by, self.name, self.head)


def hold_in_words(cause: str, name: str, head: str | None = None) -> str:
    """`name` is the group's, or for the cause "name" the job's."""
    if cause == "name":
        return f"Jobs named {name!r} are paused."
    if cause == "order" and not head:
        return f"The group {name!r} is ordered, and waits for its running jobs."
    return f"The group {name!r} {_HOLDS[cause].format(head=head)}."


def _check_rate(rate: object) -> list[int]:
    if isinstance(rate, RateLimit):
        rate = rate.max, rate.duration
    if not isinstance(rate, tuple | list) or len(rate) != 2:
        raise InvalidInput("rate must be a number of jobs and a duration, such as (100, 60).")
    if not (ms := to_ms(rate[1], "The duration of rate")):
        raise InvalidInput("The duration of rate must be above 0.")
    return [whole(rate[0], "The jobs of rate", 1, MAX_LIMIT), ms]


def _check_limit(name: str, value: object) -> object:
    if name not in LIMIT_NAMES:
        raise InvalidInput(f"A group's limits are {', '.join(LIMIT_NAMES)}, not {name!r:.40}.")
    if value is None:
        return None
    if name == "rate":
        return _check_rate(value)
    if name in ("concurrency", "max_size"):
        return whole(value, name, 1, MAX_LIMIT)
    if name == "ordered" and not isinstance(value, bool):
        raise InvalidInput("ordered must be true or false.")
    if name == "on_failure" and value not in get_args(GroupFailure):
        raise InvalidInput(f"on_failure must be block or continue, not {value!r:.40}.")
    return value


def dump_limits(changes: Mapping[str, object]) -> str:
    return jsontext.dump_text({name: _check_limit(name, value) for name, value in changes.items()})


def parse_limits(stored: Mapping[str, Any]) -> GroupLimits:
    known = {name: stored[name] for name in LIMIT_NAMES if name in stored}
    if rate := known.get("rate"):
        known["rate"] = RateLimit(rate[0], duration_of(rate[1]))
    return GroupLimits(**known)


def parse_settings(stored: str | None) -> tuple[GroupLimits, dict[str, datetime]]:
    """The default limits and the paused job names, from `ext.groups` in a queue's `meta`."""
    settings = jsontext.load_object(stored)
    names = sorted(settings.get("names", {}).items())
    paused = {name: from_ms(since) for name, since in names if since}
    return parse_limits(settings.get("limits", {})), paused
