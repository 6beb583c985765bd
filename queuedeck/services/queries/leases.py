"""Running jobs and their deadlines."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from queuecore import Connection, ops
from queuecore.model.times import from_ms
from queuecore.ops.consume.leases import queue_leases
from queuecore.ops.inspect.clock import now_ms
from queuecore.ops.inspect.reading import read_jobs
from queuedeck.auth.access import Caller
from queuedeck.conf import get_config
from queuedeck.connections import join_name
from queuedeck.services.catalogue import offered
from queuedeck.services.queries.listing import Listing, page_rows, read_cursor, write_cursor
from queuedeck.services.queries.scope import gather


@dataclass(frozen=True)
class LeaseView:
    queue: str
    job_id: str
    name: str
    worker: str | None
    started_at: datetime | None
    expires_at: datetime | None
    expired: bool
    running_for: timedelta | None
    long_running: bool  # A hung handler renews its lease for ever, so only this gives it away.
    attempts_started: int
    stalls: int
    actions: tuple[str, ...]


def list_leases(
    caller: Caller, queue: str | None = None, cursor: str | None = None, limit: int | None = None
) -> Listing[LeaseView]:
    """Expired ones first, then the longest running."""
    config = get_config()
    limit = page_rows(limit, config.max_page_rows)
    too_long = timedelta(seconds=config.long_running_seconds)

    def read(alias: str, connection: Connection, names: list[str]) -> Iterator[LeaseView]:
        running = {
            own: found for own, found in ops.run(connection, queue_leases, names).items() if found
        }
        if not running:
            return
        now = from_ms(ops.run(connection.queue(next(iter(running))), now_ms))
        for own, leases in running.items():
            name, ids = join_name(alias, own), [lease.job_id for lease in leases]
            jobs = (
                ops.run(connection.queue(own), read_jobs, ids)
                if caller.is_hooked
                else [None] * len(ids)
            )
            recover = ("recover_leases",) if caller.may("retry", name) else ()
            for lease, job in zip(leases, jobs, strict=True):
                if not caller.sees(name, job):
                    continue
                ran = max(now - lease.started_at, timedelta()) if lease.started_at else None
                actions = offered(caller, "job", name, "active", job)
                yield LeaseView(
                    queue=name,
                    job_id=lease.job_id,
                    name=lease.name,
                    worker=lease.worker,
                    started_at=lease.started_at,
                    expires_at=lease.expires_at,
                    expired=lease.expired,
                    running_for=ran,
                    long_running=ran is not None and ran > too_long,
                    attempts_started=lease.attempts_started,
                    stalls=lease.stalls,
                    actions=(*recover, *actions) if lease.expired else actions,
                )

    found = gather(caller, queue, read)
    rows = sorted(found.items, key=_place)
    if cursor:
        after = tuple(read_cursor(cursor, int, int, str, str))
        rows = [row for row in rows if _place(row) > after]
    following = write_cursor(*_place(rows[limit - 1])) if len(rows) > limit else None
    return Listing(rows[:limit], following, found.problems, found.discovering)


def _place(lease: LeaseView) -> tuple[int, int, str, str]:
    started = round(lease.started_at.timestamp() * 1000) if lease.started_at else 0
    return int(not lease.expired), started, lease.queue, lease.job_id
