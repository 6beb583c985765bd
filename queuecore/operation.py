"""Turns a step function into a method: a plain one on sync clients, a coroutine on asyncio's."""

from collections.abc import Callable, Coroutine
from functools import wraps
from types import MethodType
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar, overload

from queuecore.model.keys import Keyspace, QueueRef
from queuecore.ops.consume import claims, job_logs, leases
from queuecore.ops.inspect import events, listing, reading, server, status
from queuecore.ops.manage import cleaning, retention
from queuecore.ops.produce import adding
from queuecore.transport.steps import Steps

P = ParamSpec("P")
R = TypeVar("R")


class Blocking:
    """Marks a client whose operations return their result."""


class Awaiting:
    """Marks a client whose operations are awaited."""


class operation(Generic[P, R]):
    def __init__(self, steps: Callable[Concatenate[Any, P], Steps[R]]) -> None:
        @wraps(steps)
        def method(client: Any, /, *args: P.args, **kwargs: P.kwargs) -> Any:
            return client.run(steps(client._ref, *args, **kwargs))

        self._method = method

    @overload
    def __get__(self, client: Blocking, owner: type) -> Callable[P, R]: ...
    @overload
    def __get__(self, client: Awaiting, owner: type) -> Callable[P, Coroutine[Any, Any, R]]: ...
    @overload
    def __get__(self, client: None, owner: type) -> Callable[..., Any]: ...
    def __get__(self, client: object, owner: type) -> Any:
        return self._method if client is None else MethodType(self._method, client)


class _Runs:  # Typed by Handle.
    pass


class _Sync(_Runs, Blocking):
    def run(self, steps: Steps[R]) -> R:
        return vars(self)["_client"].run(steps)  # type: ignore[no-any-return]


class _Async(_Runs, Awaiting):
    def run(self, steps: Steps[R]) -> Coroutine[Any, Any, R]:
        return vars(self)["_client"].run(steps)  # type: ignore[no-any-return]


class _Connection(_Runs, Keyspace):
    def _adopt(self, client: Any) -> None:
        vars(self).update(_client=client, _ref=client)
        self.address = str(client.address)
        for name in ("prefix", "limits", "is_cluster", "ref"):
            setattr(self, name, getattr(client, name))

    ping = operation(server.ping)
    server_info = operation(server.server_info)
    discover_queues = operation(server.discover_queues)
    wait_for_marker = operation(server.wait_for_marker)
    queue_statuses = operation(status.queue_statuses)
    queue_leases = operation(leases.queue_leases)


class _Queue(_Runs, QueueRef):
    connection: Any

    def _adopt(self, url: Any) -> None:
        vars(self).update(vars(vars(self)["_ref"]))
        vars(self)["_ref"] = self
        if isinstance(url, str):
            is_sync = isinstance(self, Blocking)
            url = object.__new__(ConnectionInternals if is_sync else AsyncConnectionInternals)
            url._adopt(vars(self)["_client"])
        self.connection = url

    check_jobs = operation(adding.check_jobs)
    forget_idempotency_key = operation(adding.forget_idempotency_key)
    read_jobs = operation(reading.read_jobs)
    list_ids = operation(listing.list_ids)
    exists = operation(status.exists)
    update_progress = operation(job_logs.update_progress)
    clean_ids = operation(cleaning.clean_ids)
    count_cleanable = operation(cleaning.count_cleanable)
    get_retention = operation(retention.get_retention)
    read_events = operation(events.read_events)
    last_event_id = operation(events.last_event_id)
    exchange = operation(claims.exchange)
    renew_leases = operation(leases.renew_leases)


class QueueInternals(_Queue, _Sync):
    pass


class AsyncQueueInternals(_Queue, _Async):
    pass


class ConnectionInternals(_Connection, _Sync):
    pass


class AsyncConnectionInternals(_Connection, _Async):
    pass
