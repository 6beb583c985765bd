"""Deletes the finished jobs that a queue's retention policy, or their own expiry, gives up.

It also finishes the actions on flows that were interrupted.
"""

from queuecore import ops
from queuecore.errors import QueueError, UnsupportedQueue
from queuecore.ops.manage.jobs import finish_interrupted
from queuedeck.connections import all_connections, get_queue, join_name
from queuedeck.duties import Duty, Turn
from queuedeck.duties.surveys import survey


def run(turn: Turn) -> None:
    due, errors = [], []  # After an error, the other connections and queues still get their turn.
    for alias in all_connections():
        try:
            glances = survey(turn, alias).queues
        except QueueError as error:
            errors.append(error)
        else:
            due += [join_name(alias, name) for name, one in glances.items() if one.is_retention_due]
    for name in due:
        if not turn.held():
            return
        try:
            ops.run(get_queue(name), finish_interrupted)
            get_queue(name).apply_retention()
        except UnsupportedQueue:
            continue
        except QueueError as error:
            errors.append(error)
    if errors:
        raise errors[0]


DUTY = Duty(run, every=30, missed="Retention policies are not being applied.", changes_queues=True)
