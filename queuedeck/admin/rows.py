"""How the admin names a row, describes it and knows who is asking."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from django.http import HttpRequest

from queuedeck import urlnames
from queuedeck.auth.access import Caller

Value = TypeVar("Value")


class Place(NamedTuple):
    """A row, as `perform` takes it."""

    queue: str | None
    target: str

    @property
    def key(self) -> str:
        """The row in a URL or a checkbox."""
        return "/".join(urlnames.encode(part) for part in self if part)

    def __str__(self) -> str:
        return f"{self.target} in {self.queue}" if all(self) else self.queue or self.target


@dataclass(frozen=True)
class Detail:
    title: str
    actions: Sequence[str]
    fields: dict[str, Any]
    sections: dict[str, Any]  # Wide content by heading. Empty ones are left out.


def caller_of(request: HttpRequest) -> Caller:
    return Caller.of(request, "admin")


def once(request: HttpRequest, read: Callable[[Caller], Value]) -> Value:
    """A read that each filter of a list would otherwise repeat."""
    done: dict[object, Value] = vars(request).setdefault("queuedeck_reads", {})
    if read not in done:
        done[read] = read(caller_of(request))
    return done[read]
