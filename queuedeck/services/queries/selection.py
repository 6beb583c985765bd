"""Which jobs a bulk action takes. Its confirmation and its run both ask here."""

from collections.abc import Sequence

from queuecore.errors import InvalidInput
from queuecore.model.states import BULK_ACTIONS, READY, states_named
from queuedeck.auth.access import Caller
from queuedeck.errors import InvalidArgument
from queuedeck.services.queries.matching import Filter
from queuedeck.services.queries.scope import visible_queues

# Completed and cancelled jobs run again only if their state is asked for by name.
UNLESS_NAMED = {"retry": ("failed",), **dict.fromkeys(["reschedule", "move"], ("delayed", *READY))}


def states_for(action: str, state: str | None) -> tuple[str, ...]:
    if action not in BULK_ACTIONS:
        raise InvalidInput(f"action must be one of {', '.join(BULK_ACTIONS)}.")
    if not state:
        return UNLESS_NAMED.get(action, BULK_ACTIONS[action])
    if not set(states := states_named(state)) <= set(BULK_ACTIONS[action]):
        raise InvalidInput(
            f"Cannot {action} jobs that are {state}, only ones that are "
            f"{', '.join(BULK_ACTIONS[action])}."
        )
    return states


def ticked_jobs(
    q: str, queue: str | None, ids: Sequence[str] | None, pairs: Sequence[Sequence[str]] | None
) -> dict[str, list[str]] | None:
    """The jobs that were picked one by one, by queue. None if the search decides."""
    if ids is None and pairs is None:
        return None
    if q.strip() or (ids is not None and pairs is not None):
        raise InvalidInput("Give only one of q, ids and jobs.")
    if ids is not None and not queue:
        raise InvalidArgument("ids", "ids needs a queue.")
    by_queue: dict[str, dict[str, None]] = {}
    for pair in pairs or [(queue or "", job_id) for job_id in ids or ()]:
        if len(pair) != 2 or queue not in (None, pair[0]):
            raise InvalidArgument("jobs", "jobs takes [queue, id] pairs, of the queue if given.")
        by_queue.setdefault(pair[0], {})[pair[1]] = None
    if not by_queue:
        raise InvalidInput("No job is selected.")
    return {name: list(found) for name, found in by_queue.items()}


def filter_for(
    caller: Caller, action: str, q: str, queue: str | None, state: str | None, zone: str
) -> Filter:
    states = states_for(action, state)
    queues = (
        [queue]
        if queue
        else [n for n in visible_queues(caller, whole=True) if caller.may(action, n)]
    )
    return Filter(q, queue, states, zone, queues)
