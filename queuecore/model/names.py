"""Which text can be stored, and which names and ids would clash with other keys."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias
from uuid import UUID

from queuecore.errors import InvalidInput, LimitExceeded

GroupName: TypeAlias = str | int | UUID

MAX_NAME = 1024
RESERVED_IDS = {
    *("wait", "paused", "active", "prioritized", "delayed", "waiting-children"),
    *("completed", "failed", "id", "pc", "meta", "marker", "stalled", "stalled-check", "limiter"),
    *("events", "repeat", "de", "dn", "metrics", "delay", "priority", "ext"),
}
_INTEGER = re.compile(r"0|-?[1-9][0-9]*")
_RESERVED_STARTS = ("repeat:", "de:", "dn:", "metrics:", "ext:", "0:")
_JOB_TAILS = (":lock", ":logs", ":dependencies", ":processed", ":failed", ":unsuccessful")


def check_text(value: object, what: str, *, empty: bool = False) -> str:
    if not isinstance(value, str):
        raise InvalidInput(f"{what} must be text, not {type(value).__name__}.")
    if not value and not empty:
        raise InvalidInput(f"{what} cannot be empty.")
    if len(value) > MAX_NAME:
        raise LimitExceeded(f"{what} is over the limit of {MAX_NAME:,} characters.")
    if not value.isascii() and escape_surrogates(value) != value:
        raise InvalidInput(f"{what} holds half of a surrogate pair, which is not valid Unicode.")
    return value


def check_group(group: object, what: str = "A group") -> str:
    """A tenant is mostly known by its primary key, so an integer or a UUID stands for its text."""
    return check_text(str(group) if type(group) is int or isinstance(group, UUID) else group, what)


def stored_group(opts: Mapping[str, Any]) -> str | None:
    """Another client may have stored anything under that key."""
    group = opts.get("group")
    return group if group and isinstance(group, str) else None


def check_list(values: object, what: str) -> list[Any]:
    """Text is refused: as a list of ids, "12" would be the jobs 1 and 2."""
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        raise InvalidInput(f"{what} must be a list, not {type(values).__name__}.")
    return list(values)


def escape_surrogates(text: str) -> str:
    """UTF-8 cannot hold a lone one. In a JSON string the meaning stays."""
    return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode()


def check_queue_name(name: object) -> str:
    text = check_text(name, "A queue name")
    if ":" in text:
        raise InvalidInput(f"The queue name {text!r} cannot hold a colon.")
    return text


def check_job_id(job_id: object) -> str:
    """An id to look up. It is refused if its key would be something other than a job."""
    if type(job_id) is int:
        return str(job_id)
    text = check_text(job_id, "A job id")
    if text in RESERVED_IDS:
        raise InvalidInput(f"The job id {text!r} is the name of one of the queue's own keys.")
    if ":" not in text:
        return text
    if text.startswith("repeat:") and text.count(":") > 1 and text.rpartition(":")[2].isdigit():
        return text
    if text.startswith(_RESERVED_STARTS):
        start = text.partition(":")[0]
        raise InvalidInput(f"The job id {text!r} starts with '{start}:', which is reserved.")
    if text.count(":") != 2:
        raise InvalidInput(f"The job id {text!r} must hold no colon, or exactly two.")
    return text


def check_custom_id(job_id: object) -> str:
    """An id for a new job."""
    text = check_job_id(job_id)
    if _INTEGER.fullmatch(text):
        raise InvalidInput(
            f"The job id {text!r} is an integer, and those are given out by the queue. "
            f"Use one like 'order-{text}'."
        )
    if text.startswith("repeat:"):
        raise InvalidInput(f"The job id {text!r} starts with 'repeat:', which is reserved.")
    if text.endswith(_JOB_TAILS):
        raise InvalidInput(f"The job id {text!r} ends like one of another job's keys.")
    return text
