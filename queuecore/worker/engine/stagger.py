"""Keeping a queue's calls out of step, so that Redis and the worker are busy at the same time."""

import asyncio

# The loop needs one turn to run the jobs of a reply, one to make the next call and one to send it.
_TURNS_TO_NEXT_CALL = 3


class Stagger:
    """Of two replies that come together, the second waits until the first has led to a new call.

    Otherwise both next calls leave together, and are answered together, again and again.
    """

    def __init__(self) -> None:
        self._lock = asyncio.Lock()

    async def wait(self) -> None:
        await self._lock.acquire()
        self._release_after(_TURNS_TO_NEXT_CALL)

    def _release_after(self, turns: int) -> None:
        if turns:
            asyncio.get_running_loop().call_soon(self._release_after, turns - 1)
        else:
            self._lock.release()
