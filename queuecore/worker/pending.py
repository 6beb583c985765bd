"""What a handler gets back for a write that is on its way to Redis."""

import asyncio
import threading
from collections.abc import Callable, Generator
from contextlib import suppress
from typing import Any, ClassVar


class Pending:
    """A write that goes ahead by itself. Awaiting it waits until Redis has it."""

    DONE: ClassVar["Pending"]

    def __init__(self) -> None:
        self._is_done = False
        self._waiters: list[Callable[[], object]] = []

    def __await__(self) -> Generator[Any, None, None]:
        if self._is_done:
            return
        loop, thread = asyncio.get_running_loop(), threading.get_ident()
        future = loop.create_future()

        def wake() -> None:
            if threading.get_ident() != thread:
                with suppress(RuntimeError):  # Its loop has closed.
                    loop.call_soon_threadsafe(wake)
            elif not future.done():
                future.set_result(None)

        self._waiters.append(wake)
        if not self._is_done:
            yield from future

    def wait(self) -> None:
        """As awaiting it, for a thread."""
        done = threading.Event()
        self._waiters.append(done.set)
        while not (self._is_done or done.wait(0.5)):
            pass  # Between two waits, a stop can be raised.

    def resolve(self) -> None:
        self._is_done = True
        for wake in self._waiters:
            wake()


Pending.DONE = Pending()
Pending.DONE.resolve()
