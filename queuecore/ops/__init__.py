"""What can be done with a queue, each written once as a generator of requests.

`Queue` and `Connection` have a method for each operation that users need. The worker and the
console reach the others from here, as in `ops.run(queue, read_jobs, ids)`.
"""

from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, Generic, ParamSpec, TypeAlias, TypeVar, overload

from queuecore.model.keys import Keyspace, QueueRef
from queuecore.transport.client import AsyncClient, Client
from queuecore.transport.gating import current_gate as current_gate
from queuecore.transport.scripts import require_supported as require_supported
from queuecore.transport.steps import Steps

P = ParamSpec("P")
T = TypeVar("T")
C = TypeVar("C", Client, AsyncClient)
R = TypeVar("R", bound=QueueRef | Keyspace)


class Handle(Generic[C, R]):
    """What a queue or a connection is made of: a client, and the keys that it works on."""

    _client: C
    _ref: R


BaseConnection: TypeAlias = Handle[Client, Keyspace]
AsyncBaseConnection: TypeAlias = Handle[AsyncClient, Keyspace]


@overload
def run(
    handle: Handle[Client, R],
    operation: Callable[Concatenate[R, P], Steps[T]],
    /,
    *args: P.args,
    **kwargs: P.kwargs,
) -> T: ...
@overload
def run(
    handle: Handle[AsyncClient, R],
    operation: Callable[Concatenate[R, P], Steps[T]],
    /,
    *args: P.args,
    **kwargs: P.kwargs,
) -> Coroutine[Any, Any, T]: ...
def run(handle: Any, operation: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Runs an operation on a queue or a connection, whose keys are its first argument."""
    return handle._client.run(operation(handle._ref, *args, **kwargs))


def ref(handle: Handle[Any, R]) -> R:
    """The keys and limits of a queue, or the keyspace of a connection."""
    return handle._ref


def client(handle: Handle[C, Any]) -> C:
    """The client under a queue or a connection, which runs any steps."""
    return handle._client
