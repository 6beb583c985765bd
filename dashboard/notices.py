"""What every page says above its content: trouble with the site, and bulk work under way."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from queuedeck.auth.access import Caller
from queuedeck.duties.status import missed_duties
from queuedeck.enqueue import outbox
from queuedeck.models.operations import Operation
from queuedeck.services.bulk.operations import list_operations
from queuedeck.services.queries.health import (
    PERSISTENCE_ADVICE,
    PERSISTENCE_RISK,
    RedisHealth,
    lacks_persistence,
    redis_health,
)
from queuedeck.services.queries.listing import page_rows
from queuedeck.services.queries.scope import awaits_first_scan, visible_queues
from queuedeck.wording import counted, stamp

MAX_RUNNING = 5


class Notice(NamedTuple):
    tone: str
    headline: str
    advice: str = ""
    command: str = ""
    details: str = ""  # Folded away.
    page: str = ""  # The name of the page that says more.


def site_notices(
    caller: Caller, met: Mapping[str, str], health: list[RedisHealth] | None
) -> list[Notice]:
    problems = dict(met)
    notices = []
    # Alerts are read and silenced while Redis hangs, so their pages must not wait for it.
    for redis in redis_health(caller, wait=False) if health is None else health:
        if redis.error:
            problems.setdefault(redis.alias, redis.error)
        where = f"{redis.alias}: " if redis.alias else ""
        notices += [Notice("warn", where + warning) for warning in redis.warnings]
        # A lasting choice, not an incident, so only on the pages that show Redis's health.
        if health is not None and redis.info and lacks_persistence(redis.info):
            notices.append(Notice("info", f"{where}Redis {PERSISTENCE_RISK}", PERSISTENCE_ADVICE))
    for alias, problem in problems.items():
        notices.append(
            Notice("bad", f"Queues of {alias or 'the main Redis'} may be missing.", problem)
        )
    if awaits_first_scan() and not problems and visible_queues(caller):
        advice = "The first scan of Redis is still running, so lists and totals are incomplete."
        notices.append(Notice("warn", "Some queues may be missing.", advice))
    return [*notices, *_outbox(caller), *_duties(caller)]


def running_operations(caller: Caller) -> list[tuple[Operation, bool]]:
    """Each with whether the caller may stop it."""
    listed = list_operations(caller, running=True, limit=page_rows(None, MAX_RUNNING)).items
    return [(operation, may_stop(caller, operation)) for operation in listed]


def may_stop(caller: Caller, operation: Operation) -> bool:
    return all(caller.may(operation.action, queue) for queue in operation.queues or [None])


def _outbox(caller: Caller) -> Iterator[Notice]:
    backlog = outbox.backlog(may_see=caller.sees)
    if backlog.count:
        yield Notice(
            "warn",
            f"Outbox: {counted(backlog.count, 'committed job')} not yet in Redis.",
            f"The oldest is from {stamp(backlog.oldest_at)}. Workers keep trying. {backlog.error}",
            page="outbox",
        )


def _duties(caller: Caller) -> Iterator[Notice]:
    missed = missed_duties()
    if idle := [duty.message for duty in missed if not duty.error]:
        headline, command = "Background duties are not running.", "manage.py queuedeck_duties"
        yield Notice("info", headline, "Run a worker, or", command, " ".join(idle))
    for duty in missed:
        if duty.error:
            # The error may name a queue.
            yield Notice("warn", duty.message, "" if caller.is_limited else duty.error)
