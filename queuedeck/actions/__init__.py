"""The one door for changes. Every module here is loaded for the actions it declares."""

from queuedeck.actions.door import confirmation, perform
from queuedeck.actions.registry import Action, Call, Result, action, all_actions, get_action

__all__ = [
    "Action",
    "Call",
    "Result",
    "action",
    "all_actions",
    "confirmation",
    "get_action",
    "perform",
]
