"""Deletes the finished jobs that a queue's retention policy, or their own expiry, gives up."""

from queuecore.errors import QueueError, UnsupportedQueue
from queuedeck.auth.access import Caller
from queuedeck.connections import get_queue
from queuedeck.duties import Duty, Turn
from queuedeck.services.queries.scope import visible_queues


def run(turn: Turn) -> None:
    first_error = None
    for name in visible_queues(Caller.system("duty")):
        if not turn.held():
            return
        try:
            get_queue(name).apply_retention()
        except UnsupportedQueue:
            continue
        except QueueError as error:
            first_error = first_error or error  # The other queues still get their turn.
    if first_error:
        raise first_error


DUTY = Duty(run, every=30, missed="Retention policies are not being applied.", changes_queues=True)
