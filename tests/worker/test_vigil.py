import asyncio
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

from queuecore.worker.vigil import Vigil


def vigils_kept(calls, answer):
    """For how many of the calls the loop was kept awake."""

    async def count():
        vigil, loop, kept = Vigil(), asyncio.get_running_loop(), 0
        for _ in range(calls):
            with patch.object(loop, "call_soon", wraps=loop.call_soon) as scheduled:
                vigil.begin()
            kept += scheduled.call_count
            await answer(vigil)
        return kept

    with ThreadPoolExecutor(1) as pool:
        return pool.submit(asyncio.run, count()).result()


def test_it_stays_awake_for_a_redis_that_answers_at_once():
    async def at_once(vigil):
        vigil.end()
        await asyncio.sleep(0)

    assert vigils_kept(100, at_once) == 100


def test_it_soon_gives_up_on_a_distant_redis():
    async def late(vigil):
        await asyncio.sleep(0.001)
        await asyncio.sleep(0)
        vigil.end()

    assert vigils_kept(200, late) == 7
