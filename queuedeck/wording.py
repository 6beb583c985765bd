"""Phrases that actions and pages share."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

from django.utils import timezone
from django.utils.text import get_text_list

from queuecore.model.parsing import describe_duration

NOTHING = "–"
QUEUES_NAMED = 10
FOR_GOOD = "This cannot be undone."
REVEAL_RECORDED = "The audit log will record that you saw the masked values."


def counted(count: int, noun: str) -> str:
    """As in "1 job" and "1,200 jobs"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def jobs(count: int, kind: str = "") -> str:
    """As in "1 job" and "1,200 failed jobs"."""
    return counted(count, f"{kind} job".lstrip())


def in_queues(counts: Mapping[str, int]) -> str:
    """As in "in mail" and "(3 in parts and 1 in mail)". A queue called "" is not to be named."""
    named = sorted(filter(None, counts), key=lambda queue: (-counts[queue], queue))[:QUEUES_NAMED]
    if len(counts) == 1:
        return f"in {named[0] if named else 'other queues'}"
    parts: list[Any] = [f"{counts[queue]:,} in {queue}" for queue in named]
    if rest := sum(counts.values()) - sum(counts[queue] for queue in named):
        parts.append(f"{rest:,} in other queues")
    return f"({get_text_list(parts, 'and')})"


def descendants(counts: Mapping[str, int], name_queues: bool = True) -> str:
    """An audit entry names no queue but its own, since its readers may see only that one."""
    text = counted(sum(counts.values()), "descendant")
    return f"{text} {in_queues(counts)}" if name_queues else text


def stamp(moment: datetime | None) -> str:
    """The time in the operator's zone, which it names."""
    if moment is None:
        return NOTHING
    try:
        local = moment.astimezone(timezone.get_current_timezone())
    except OverflowError:  # Within a day of the last time that Python can hold.
        local = moment
    return local.strftime("%Y-%m-%d %H:%M:%S %Z").replace(" +", " UTC+").replace(" -", " UTC-")


def rough_duration(length: timedelta) -> str:
    """In words, to the second if it is short and else to the minute."""
    seconds = max(round(length.total_seconds()), 1)
    return describe_duration(1000 * (seconds if seconds < 120 else round(seconds / 60) * 60))
