"""Running a worker on an event loop: its own, or the caller's. Only this side needs Unix."""

import asyncio
import gc
from contextlib import ExitStack, suppress

import uvloop

from queuecore.worker.resources import Resources
from queuecore.worker.runtime import Runtime
from queuecore.worker.signals import STOP_SIGNALS, handling, stop_handler


def run_on_own_loop(resources: Resources) -> str:
    controls = resources.controls

    def stop(at_once: bool) -> None:
        controls.was_signalled = True
        controls.stop("stopped", 0 if at_once else None)

    with ExitStack() as undo:
        undo.enter_context(handling(STOP_SIGNALS, stop_handler(stop)))
        runtime = Runtime(resources, owns_loop=True)
        undo.callback(runtime.close)
        resources.open()
        undo.callback(resources.close)
        loop = uvloop.new_event_loop()
        undo.callback(_close_loop, loop)
        # A full collection would walk every imported module, and stall all jobs for 20 ms.
        gc.freeze()
        undo.callback(gc.unfreeze)
        serving = loop.create_task(runtime.serve())
        while not serving.done():
            with suppress(SystemExit, KeyboardInterrupt):  # From a callback that a handler set up.
                loop.run_until_complete(serving)
        return serving.result()


async def run_on_this_loop(resources: Resources) -> str:
    runtime = Runtime(resources, owns_loop=False)
    opening = asyncio.ensure_future(asyncio.to_thread(resources.open))
    try:
        await asyncio.shield(opening)
        return await runtime.serve()
    finally:
        resources.controls.stop("stopped", 0)
        await asyncio.wait([opening])
        with ExitStack() as undo:
            undo.callback(runtime.close)
            await asyncio.to_thread(resources.close)


def _close_loop(loop: asyncio.AbstractEventLoop) -> None:
    """As asyncio.run would, except that a task that ignores cancellation is left behind."""
    tasks = asyncio.all_tasks(loop)
    for task in tasks:
        task.cancel()
    if tasks:
        loop.run_until_complete(asyncio.wait(tasks, timeout=0.3))
    loop.run_until_complete(
        asyncio.wait([loop.create_task(loop.shutdown_asyncgens())], timeout=0.3)
    )
    loop.close()
