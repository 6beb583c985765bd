"""The states of a job, and which action is valid in which."""

from typing import Literal, TypeAlias, get_args

from queuecore.errors import InvalidInput

State: TypeAlias = Literal[
    "waiting",
    "prioritized",
    "delayed",
    "waiting-children",
    "active",
    "completed",
    "failed",
    "cancelled",
]
FinishedState: TypeAlias = Literal["completed", "failed", "cancelled"]
StateFilter: TypeAlias = State | Literal["ready"]
JobAction: TypeAlias = Literal["retry", "cancel", "reschedule", "promote", "prioritize", "delete"]

STATES: tuple[str, ...] = get_args(State)
FINISHED: tuple[str, ...] = get_args(FinishedState)
READY = ("waiting", "prioritized")
STATE_NAMES = ("ready", *STATES)  # What a filter takes. No job's own state is "ready".
UNFINISHED = tuple(state for state in STATES if state not in FINISHED)

ACTIONS: dict[str, tuple[str, ...]] = {
    "retry": ("failed", "completed", "cancelled"),
    "cancel": UNFINISHED,
    "reschedule": ("delayed", *READY, "failed", "cancelled"),
    "promote": ("delayed",),
    "prioritize": (*READY, "delayed", "waiting-children"),
    "delete": tuple(state for state in STATES if state != "active"),
}
# A move involves a second queue, so it is none of change_jobs' actions.
BULK_ACTIONS = {**ACTIONS, "move": ACTIONS["reschedule"]}
BULK_ACTIONS["delete"] = BULK_ACTIONS.pop("delete")  # Menus have this order, and end with it.


def check_state(state: object, allowed: tuple[str, ...] = STATES) -> str:
    """BullMQ's key names `wait` and `paused` mean `waiting`."""
    name = "waiting" if state in ("wait", "paused") else state
    if not isinstance(name, str) or name not in allowed:
        raise InvalidInput(f"The state must be one of {', '.join(allowed)}, not {state!r:.40}.")
    return name


def states_named(name: object, allowed: tuple[str, ...] = STATES) -> tuple[str, ...]:
    """The states that a filter's name stands for: "ready" is waiting and prioritized together."""
    names = ("ready", *allowed) if set(READY) <= set(allowed) else allowed
    state = check_state(name, names)
    return READY if state == "ready" else (state,)


def is_list(state: str) -> bool:
    return state in ("waiting", "active")


def past_tense(action: str) -> str:
    return {"retry": "retried", "cancel": "cancelled"}.get(action, f"{action}d")
