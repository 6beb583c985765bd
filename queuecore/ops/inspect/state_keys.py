"""Which keys hold a state's ids, for walks that take many calls."""

from queuecore.model.keys import QueueRef
from queuecore.model.states import READY, is_list
from queuecore.transport.scripts import Script
from queuecore.transport.steps import Steps

READY_KEYS = Script("ready_keys")


def is_list_key(state: str, name: str) -> bool:
    """Our own key of a state, which holds the jobs of groups, is always a sorted set."""
    return is_list(state) and not name.startswith("ext:")


def keys_of(queue: QueueRef, state: str) -> Steps[list[str]]:
    """Their names after the prefix, in listing order. Only ready.lua knows the ready jobs' keys."""
    if state in READY:
        return list((yield from READY_KEYS(queue, state)))
    return ["ext:cancelled" if state == "cancelled" else state]
