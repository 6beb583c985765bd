"""What our long-lived processes do to a queue, one step at a time."""

from queuecore.ops.consume import workers
from queuedeck.duties import Turn, holds
from tests.queuecore.worker.helpers import publish_heartbeat


def beat(queue, running=0, concurrency=1, **process):
    """The heartbeat of one of our workers."""
    load = workers.QueueLoad(queue.name, concurrency, running, 0, 0, [], [])
    process |= {"name": "w", "host": "h", "uptime_ms": 1}
    publish_heartbeat(queue, "w", process, load)


TIDIERS = {"duty": lambda queue: holds.run(Turn()), "worker": beat}
