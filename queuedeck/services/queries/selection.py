"""Which jobs a bulk action takes. Its confirmation and its run both ask here."""

from queuecore.errors import InvalidInput
from queuecore.model.states import BULK_ACTIONS, READY, states_named
from queuedeck.auth.access import Caller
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
