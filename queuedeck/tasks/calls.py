"""A call of a task as a value: to give it options, or to enqueue many together."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Concatenate, Generic, ParamSpec, Protocol, TypeVar, Unpack, overload

from asgiref.sync import sync_to_async

from queuecore.errors import InvalidInput
from queuedeck.tasks import compat
from queuedeck.tasks.backend import RedisBackend
from queuedeck.tasks.batch import TaskBatch
from queuedeck.tasks.options import CallOptions, check_call_options
from queuedeck.tasks.signatures import InvalidCall, signature_of

P = ParamSpec("P")
R = TypeVar("R", covariant=True)
_NO_OPTIONS: Mapping[str, Any] = {}


class Task(Protocol[P, R]):
    """A task of django.tasks, or of its backport. `R` is its `TaskResult`."""

    def enqueue(self, *args: P.args, **kwargs: P.kwargs) -> R: ...


class PartialCall(Protocol):
    """To a type checker, a call that lacks its first argument. Only a flow can supply that."""

    def options(self, **options: Unpack[CallOptions]) -> "PartialCall": ...


class BaseCall(Generic[R]):
    """What can be enqueued: a call of a task, or a flow."""

    __slots__ = ()

    def enqueue(self) -> R:
        """Add the job, and return its `TaskResult`. A duplicate gets that of the existing job.

        Raises:
            InvalidInput: An argument is missing or cannot be stored.
        """
        return enqueue_many([self])[0]

    async def aenqueue(self) -> R:
        """Do what `enqueue` does, from async code."""
        return await sync_to_async(self.enqueue)()

    def _as_call(self) -> "Call[R]":
        raise NotImplementedError


class Call(BaseCall[R]):
    """A task with its arguments, made by `call`. Nothing happens until it is enqueued."""

    __slots__ = ("args", "job_options", "kwargs", "task")

    def __init__(
        self,
        task: Any,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        job_options: Mapping[str, Any] = _NO_OPTIONS,
    ) -> None:
        self.task, self.args, self.kwargs, self.job_options = task, args, kwargs, job_options

    def __repr__(self) -> str:
        return f"<Call of {self.task.module_path}>"

    def options(self, **options: Unpack[CallOptions]) -> "Call[R]":
        """Return the same call with these job options too.

        Raises:
            InvalidInput: An option is unknown or wrong.
        """
        merged = {**self.job_options, **options}
        try:
            check_call_options(merged, self.task.func)
        except InvalidInput as error:
            message = f"The options for {self.task.module_path} are not valid. {error}"
            raise type(error)(message) from None
        return Call(self.task, self.args, self.kwargs, merged)

    def _as_call(self) -> "Call[R]":
        return self


@overload
def call(task: Task[P, R], /, *args: P.args, **kwargs: P.kwargs) -> Call[R]: ...
@overload
def call(
    task: Task[Concatenate[Any, P], R], /, *args: P.args, **kwargs: P.kwargs
) -> PartialCall: ...
def call(task: Task[..., R], /, *args: Any, **kwargs: Any) -> Call[R] | PartialCall:
    """Describe a call of a task. For another queue or priority, give `task.using(...)`.

    In a flow, leave out the first argument, which is the result of the call before it.

    Raises:
        InvalidInput: The task does not take these arguments.
    """
    if not isinstance(task, compat.base.Task):
        raise InvalidCall(f"call() takes a function that has @task, not {task!r:.80}.")
    signature_of(task).check(args, kwargs, partial=True)
    return Call(task, args, kwargs)


def enqueue_many(calls: Iterable[BaseCall[R]]) -> list[R]:
    """Add the jobs in bulk, and return their results in order. One bad call adds none.

    Raises:
        InvalidInput: A call is wrong.
        PartlyAdded: Redis failed midway. Inside `atomic()` that cannot happen.
        QueueFull: A queue has no room. Its `stored` are any jobs that were added before.
    """
    batches: dict[str, TaskBatch | _OneByOne] = {}
    order = []
    for given in calls:
        if not isinstance(given, BaseCall):
            raise InvalidCall(f"enqueue_many() takes what call() returns, not {given!r:.80}.")
        one = given._as_call()
        if (alias := one.task.backend) not in batches:
            backend = one.task.get_backend()
            batches[alias] = (
                TaskBatch(backend) if isinstance(backend, RedisBackend) else _OneByOne()
            )
        batches[alias].add(one.task, one.args, one.kwargs, one.job_options)
        order.append(alias)
    results = {alias: iter(batch.enqueue()) for alias, batch in batches.items()}
    return [next(results[alias]) for alias in order]


async def aenqueue_many(calls: Iterable[BaseCall[R]]) -> list[R]:
    """Do what `enqueue_many` does, from async code."""
    return await sync_to_async(enqueue_many)(calls)


def cancel(result: Any) -> bool:
    """Cancel the task of a `TaskResult`, or its whole flow, and stop what is running.

    Returns False if it had already ended, or is gone.
    """
    if not isinstance(result, compat.base.TaskResult):
        raise InvalidCall(
            f"cancel() takes a TaskResult, not {result!r:.80}. For an id, use get_result() first."
        )
    backend = compat.framework.task_backends[result.backend]
    if isinstance(backend, RedisBackend):
        return backend.cancel(result.id)
    if result.is_finished:
        return False
    raise InvalidCall(f"The backend {result.backend!r} cannot cancel {result.task.module_path}.")


class _OneByOne:
    """For another backend, such as Django's immediate one, to which job options mean nothing."""

    def __init__(self) -> None:
        self._calls: list[tuple[Any, Any, Any]] = []

    def add(self, task: Any, args: Any, kwargs: Any, options: Mapping[str, Any]) -> None:
        signature_of(task).check(args, kwargs)
        self._calls.append((task, args, kwargs))

    def enqueue(self) -> list[Any]:
        return [task.enqueue(*args, **kwargs) for task, args, kwargs in self._calls]
