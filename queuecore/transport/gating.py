"""Lets a server bound how many of its threads wait for Redis."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from typing import Any, TypeAlias, TypeVar

from queuecore.transport.address import Address
from queuecore.transport.steps import Request, Steps, answered_by

T = TypeVar("T")

# Given Redis's address, a context for one request with its resends. It may wait, or refuse.
Gate: TypeAlias = Callable[[str], AbstractContextManager[None]]

current_gate: ContextVar[Gate | None] = ContextVar("queuecore_gate", default=None)


def through_gate(steps: Steps[T], gate: Gate, address: str) -> Steps[T]:
    """To the operation, a refusal is an outage. A request that blocks on purpose is let past."""

    def ask(request: Request) -> Steps[list[Any]]:
        with nullcontext() if request.blocks else gate(address):
            return (yield request)

    return answered_by(steps, ask)


def each_through_gate(results: Iterator[T], address: Address) -> Iterator[T]:
    """The gate is passed for each result, and is not held while the caller works on it."""
    while True:
        gate = current_gate.get()
        with gate(str(address)) if gate else nullcontext():
            outer = current_gate.set(None)  # Whatever makes the reads may call Redis too.
            try:
                result = next(results)
            except StopIteration:
                return
            finally:
                current_gate.reset(outer)
        yield result
