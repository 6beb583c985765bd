"""Every change goes through `perform`. Every module here is loaded for the actions it declares."""

from queuedeck.services.actions.performing import ask_first, perform
from queuedeck.services.catalogue import (
    Action,
    Call,
    Question,
    Result,
    action,
    all_actions,
    get_action,
)

__all__ = [
    "Action",
    "Call",
    "Question",
    "Result",
    "action",
    "all_actions",
    "ask_first",
    "get_action",
    "perform",
]
