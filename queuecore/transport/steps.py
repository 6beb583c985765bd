"""Operations are written once, as generators that yield requests and are sent the replies.

The sync and asyncio connections only differ in how they run them.
"""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar

from queuecore.errors import QueueError
from queuecore.model.keys import QueueRef

T = TypeVar("T")
Order = TypeVar("Order")

SLICE_BYTES = 1 << 20
Command: TypeAlias = tuple[str | bytes | int | float, ...]


@dataclass(slots=True)
class Request:
    """Commands to send in one round trip. They must be safe to resend after a lost reply."""

    commands: Sequence[Command]
    # A key that decides which node of a cluster gets the commands, or one key for each command.
    route: str | Sequence[str] = ""
    atomic: bool = False
    # Return an error reply as a RedisRefused in its place rather than raise it.
    keep_errors: bool = False
    # Send to every primary, and reply with a list for each. `node` picks one by its number.
    everywhere: bool = False
    node: int | None = None
    # Seconds for which a command may block.
    blocks: float = 0
    # Wait for as many replicas as the URL asks for.
    durable: bool = False


Steps: TypeAlias = Generator[Request, list[Any], T]


def answered_by(
    steps: Steps[T], answer: Callable[[Request], Generator[Order, Any, list[Any]]]
) -> Generator[Order, Any, T]:
    """Runs `answer` for each request, and gives the operation its replies or its QueueError."""
    try:
        request = next(steps)
        while True:
            try:
                replies = yield from answer(request)
            except QueueError as error:
                request = steps.throw(error)
            else:
                request = steps.send(replies)
    except StopIteration as done:
        return done.value  # type: ignore[no-any-return]


def command(queue: QueueRef, *parts: str | bytes | int | float) -> Steps[Any]:
    """Send one command to the queue's server."""
    return (yield Request((parts,), queue.base))[0]


def next_slice(count: int, size: int, maximum: int) -> int:
    """How many rows of unknown size to ask for, after `count` of them took `size` bytes."""
    return max(min(4 * count, count * SLICE_BYTES // max(size, 1), maximum), 1)


def pairs(flat: Sequence[Any]) -> dict[Any, Any]:
    """Redis's flat list of names and values as a dict."""
    items = iter(flat)
    return dict(zip(items, items, strict=False))
