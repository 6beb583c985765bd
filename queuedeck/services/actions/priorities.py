"""Priorities in words, and what the first priority name does to a queue."""

from queuecore.model.options import PRIORITIES, check_priority
from queuedeck.connections import get_queue

DEFAULT = f"normal ({PRIORITIES['normal']})"


def priority_in_words(priority: int | str) -> str:
    number = check_priority(priority)
    if not number:
        return "none (0), which runs before every other priority"
    return f"{priority.strip().lower()} ({number})" if isinstance(priority, str) else f"{number:,}"


def sets_default(queue: str, priority: int | str | None) -> bool:
    """Jobs with no priority run first, so the first name that is used gives them a default."""
    if not isinstance(priority, str):
        return False
    status = get_queue(queue).status()
    return not (status.default_priority or status.bands)


def default_warning(queues: str) -> str:
    return (
        f"This also sets the default priority of {queues} to {DEFAULT}: later jobs that give no "
        "priority get that one. Give a number to leave the default as it is."
    )


def default_report(queue: str) -> str:
    return f" The default priority of {queue} is now {DEFAULT}."
