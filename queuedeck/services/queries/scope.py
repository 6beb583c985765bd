"""The queues that a caller sees. Every read starts here."""

from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

from queuecore import Connection, Job, Queue, ops
from queuecore.errors import JobNotFound, RedisUnavailable
from queuecore.model.names import check_job_id
from queuecore.ops.inspect.reading import no_such_job, read_jobs, stand_in_for
from queuecore.ops.inspect.status import exists
from queuedeck.auth.access import Caller, Permission, no_such_queue
from queuedeck.connections import all_connections, get_queue, join_name, split_name
from queuedeck.errors import Discovering
from queuedeck.services.known_queues import known_queues, remember
from queuedeck.services.queries.listing import Listing

Row = TypeVar("Row")


def open_queue(caller: Caller, name: str) -> Queue:
    """Raises QueueNotFound alike for a queue that is hidden and one that does not exist."""
    caller.require(Permission.VIEW, name)
    queue = get_queue(name)
    if not ops.run(queue, exists):
        raise no_such_queue(name)
    remember(name)
    return queue


def open_job(caller: Caller, queue: str, job_id: str, field_bytes: int | None = None) -> Job:
    """The job as Redis holds it, unmasked."""
    caller.require(Permission.VIEW, queue)
    [job] = ops.run(get_queue(queue), read_jobs, [check_job_id(job_id)], field_bytes=field_bytes)
    if job is None:
        open_queue(caller, queue)
    if job is None or not caller.sees(queue, job):
        raise no_such_job(queue, job_id)
    return job


def open_job_or_stand_in(caller: Caller, queue: str, job_id: str) -> Job:
    """An id that the outbox gave out, and that was deduplicated, leads to the other job."""
    try:
        return open_job(caller, queue, job_id)
    except JobNotFound:
        if not (other := ops.run(get_queue(queue), stand_in_for, job_id)):
            raise
    return open_job(caller, queue, other)


def gather(
    caller: Caller,
    queue: str | None,
    read: Callable[[str, Connection, list[str]], Iterable[Row]],
) -> Listing[Row]:
    """Rows from `read(alias, connection, own names)`, for one queue or all that the caller sees.

    A connection that is down costs only its own rows, unless none is up.
    """
    if queue is not None:
        opened = open_queue(caller, queue)
        alias = split_name(queue)[0]
        return Listing(list(read(alias, all_connections()[alias], [opened.name])))

    caller.require(Permission.VIEW)
    connections = all_connections()
    rows: list[Row] = []
    problems, down, discovering = {}, [], False
    for alias, connection in sorted(connections.items()):
        known = known_queues(alias)
        if caller.interface not in ("duty", "metrics"):
            known.watch()
        try:
            names = [name for name in known.names() if caller.sees(join_name(alias, name))]
            rows += read(alias, connection, names)
        except RedisUnavailable as error:
            known.error = error
            problems[alias] = str(error)
            down.append(error)
        else:
            discovering |= known.discovering
            if known.error and not isinstance(known.error, RedisUnavailable):
                problems[alias] = f"Only queues opened by name are listed. {known.error}"
    if len(down) == len(connections):
        raise down[0]
    return Listing(rows, problems=problems, discovering=discovering)


def queues_in_view(caller: Caller, queue: str | None = None) -> Listing[str]:
    """The full name of that queue, or those of all that the caller sees."""
    return gather(caller, queue, lambda alias, _, names: [join_name(alias, n) for n in names])


def visible_queues(caller: Caller, whole: bool = False) -> list[str]:
    """Full names, by connection and then by name. Some may be gone by now."""
    found = queues_in_view(caller)
    if whole:
        require_all_queues(found.problems, found.discovering)
    return found.items


def require_all_queues(problems: Mapping[str, str], discovering: bool) -> None:
    """For work on every queue whose result has no place to say that it is partial."""
    for problem in problems.values():
        raise RedisUnavailable(f"{problem} Take one queue at a time.")
    if discovering:
        raise Discovering


def awaits_first_scan() -> bool:
    """Whether it is still unknown which queues some connection has. Ask after a read."""
    return any(known_queues(alias).awaits_first_scan for alias in all_connections())


def require_first_scan() -> None:
    """For figures over all queues, in which a queue that is not yet found would count as zero."""
    if awaits_first_scan():
        raise Discovering
