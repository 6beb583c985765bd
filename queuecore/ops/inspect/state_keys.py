"""Which keys hold a state's ids, for walks that take many calls."""

from queuecore.model.keys import QueueRef
from queuecore.model.states import READY
from queuecore.transport.scripts import Script
from queuecore.transport.steps import Steps

READY_KEYS = Script("ready_keys")


def keys_of(queue: QueueRef, state: str) -> Steps[list[str]]:
    """Their names after the prefix, in serving order. Only ready.lua knows the ready jobs' keys."""
    if state in READY:
        return list((yield from READY_KEYS(queue, state)))
    return ["ext:cancelled" if state == "cancelled" else state]
