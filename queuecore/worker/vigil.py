"""Staying awake for a reply that is about to come.

For a sleeping process to be woken takes as long as a nearby Redis needs to answer. A worker with
few slots and short jobs would lose a quarter of its time to that.
"""

import asyncio
from time import monotonic

_AWAKE_FOR = 0.0001
_MOST_SKIPPED = 1000


class Vigil:
    """Keeps the loop turning, not blocked. After each wait in vain it skips twice as many."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._until = 0.0
        self._is_turning = False
        self._penalty = self._to_skip = 0

    def begin(self) -> None:
        if self._to_skip:
            self._to_skip -= 1
            return
        self._until = monotonic() + _AWAKE_FOR
        if not self._is_turning:
            self._is_turning = True
            self._loop.call_soon(self._turn)

    def end(self) -> None:
        """The reply has come."""
        if self._until:
            self._until, self._penalty = 0.0, self._penalty // 2

    def _turn(self) -> None:
        if monotonic() < self._until:
            self._loop.call_soon(self._turn)
            return
        self._is_turning = False
        if self._until:
            self._until = 0.0
            self._to_skip = self._penalty = min(2 * self._penalty + 1, _MOST_SKIPPED)
