"""Limiting, pausing and unblocking groups, and pausing job names. These bind all our workers."""

from typing import Unpack

from queuecore.errors import LimitExceeded
from queuecore.model.groups import LIMIT_NAMES, MAX_PAUSED_NAMES, GroupLimitChanges, dump_limits
from queuecore.model.keys import QueueRef
from queuecore.model.names import GroupName, check_group, check_text
from queuecore.transport.scripts import Change
from queuecore.transport.steps import Steps

GROUP_CHANGE = Change("group_change")
_TOO_MANY_NAMES = -1


def _change(queue: QueueRef, verb: str, name: str, argument: str | int = "") -> Steps[bool]:
    """Returns whether anything changed."""
    changed, has_more = yield from GROUP_CHANGE(queue, verb, name, argument)
    if changed == _TOO_MANY_NAMES:
        raise LimitExceeded(
            f"The queue {queue.name} is at its limit of {MAX_PAUSED_NAMES} paused job names."
        )
    while has_more:
        _, has_more = yield from GROUP_CHANGE(queue, "continue", "", "")
    return bool(changed)


def _name_or_default(group: GroupName | None) -> str:
    return "" if group is None else check_group(group)


def set_group_limits(
    queue: QueueRef, group: GroupName | None = None, **limits: Unpack[GroupLimitChanges]
) -> Steps[bool]:
    """Changes the given limits of a group, or with no group the default. None unsets a limit."""
    return (yield from _change(queue, "limit", _name_or_default(group), dump_limits(limits)))


def remove_group_limits(queue: QueueRef, group: GroupName | None = None) -> Steps[bool]:
    unset = dump_limits(dict.fromkeys(LIMIT_NAMES))
    return (yield from _change(queue, "limit", _name_or_default(group), unset))


def pause_group(queue: QueueRef, group: GroupName) -> Steps[bool]:
    return (yield from _change(queue, "pause", check_group(group)))


def resume_group(queue: QueueRef, group: GroupName) -> Steps[bool]:
    return (yield from _change(queue, "resume", check_group(group)))


def unblock_group(queue: QueueRef, group: GroupName) -> Steps[bool]:
    """Lets an ordered group go on past its failed head, which stays failed."""
    return (yield from _change(queue, "unblock", check_group(group)))


def _change_name(queue: QueueRef, verb: str, name: str) -> Steps[bool]:
    name = check_text(name, "A job name", empty=True)
    return (yield from _change(queue, verb, name, MAX_PAUSED_NAMES))


def pause_job_name(queue: QueueRef, name: str) -> Steps[bool]:
    return (yield from _change_name(queue, "pause_name", name))


def resume_job_name(queue: QueueRef, name: str) -> Steps[bool]:
    return (yield from _change_name(queue, "resume_name", name))
