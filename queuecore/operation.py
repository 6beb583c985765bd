"""Turns a step function into a method: a plain one on sync clients, a coroutine on asyncio's."""

from collections.abc import Callable, Coroutine
from functools import wraps
from types import MethodType
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar, overload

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
            return client.run(steps(client, *args, **kwargs))

        self._method = method

    @overload
    def __get__(self, client: Blocking, owner: type) -> Callable[P, R]: ...
    @overload
    def __get__(self, client: Awaiting, owner: type) -> Callable[P, Coroutine[Any, Any, R]]: ...
    @overload
    def __get__(self, client: None, owner: type) -> Callable[..., Any]: ...
    def __get__(self, client: object, owner: type) -> Any:
        return self._method if client is None else MethodType(self._method, client)
