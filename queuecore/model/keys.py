"""What an operation needs to know of a queue: its keys and its limits."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

from queuecore.errors import InvalidInput
from queuecore.model.integers import whole
from queuecore.model.names import check_queue_name, check_text


@dataclass(frozen=True, slots=True)
class Limits:
    """The most bytes in a job's data or result, levels in its JSON, and rows in one listing."""

    data_bytes: int = 16 << 20
    nesting: int = 200
    page_rows: int = 1000

    def __post_init__(self) -> None:
        for name in ("data_bytes", "nesting", "page_rows"):
            whole(getattr(self, name), name, 1)


def hash_tag(key: str) -> str:
    """The part of a key that decides its slot on a cluster, or "" if the whole key does."""
    tag, closed, _ = key.partition("{")[2].partition("}")
    return tag if closed else ""


class QueueRef:
    middleware: tuple[object, ...] = ()  # Only those that have a part in adding.

    def __init__(self, name: str, prefix: str, limits: Limits, is_clustered: bool = False) -> None:
        self.name = check_queue_name(name)
        self.is_clustered = is_clustered
        self.prefix = prefix
        self.limits = limits
        self.base = f"{prefix}:{name}:"
        self.meta = self.base + "meta"
        if is_clustered and not hash_tag(self.base):
            raise InvalidInput(
                f"On a cluster the keys of a queue must share a slot. Name it '{{{name}}}', "
                "or put a hash tag in the prefix."
            )

    def key(self, tail: str) -> str:
        return self.base + tail

    def sibling(self, name: str) -> "QueueRef":
        """Another queue under the same prefix."""
        if name == self.name:
            return self
        sibling = QueueRef(name, self.prefix, self.limits, self.is_clustered)
        sibling.middleware = self.middleware
        return sibling

    def hold_back(self, entries: list[Any], idempotency_key: str | None) -> list[Any] | None:
        """A subclass may keep checked jobs to add them later, and return stand-ins for them."""
        return None

    def hold_back_signal(self, signal: Any) -> bool:
        """A subclass may keep a checked signal to send it later, and say so."""
        return False

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r}>"


class Keyspace:
    """The queues under one prefix, for operations on several of them."""

    middleware: tuple[object, ...] = ()  # For the queues that users add to.

    def __init__(self, prefix: str, limits: Limits, is_cluster: bool) -> None:
        self.prefix = check_text(prefix, "The prefix")
        self.limits = limits
        self.is_cluster = is_cluster
        # An overview of all queues asks for each of them several times a request.
        self.ref: Callable[[str], QueueRef] = lru_cache(maxsize=16_384)(
            partial(QueueRef, prefix=prefix, limits=limits, is_clustered=is_cluster)
        )
