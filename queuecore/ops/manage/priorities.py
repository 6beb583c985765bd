"""Priorities of a queue: its default, its bands, and how many jobs wait at each."""

from collections.abc import Iterable
from typing import Any

from queuecore.errors import LimitExceeded
from queuecore.model import jsontext
from queuecore.model.keys import QueueRef
from queuecore.model.names import check_list
from queuecore.model.options import check_priority
from queuecore.model.queue_settings import Band, check_bands, parse_bands
from queuecore.ops.manage.limits import configure
from queuecore.transport.scripts import Script
from queuecore.transport.steps import Steps, command

READY_COUNTS = Script("ready_counts")


def set_bands(
    queue: QueueRef, bands: Iterable[Any] | None, version: str | None = None
) -> Steps[None]:
    """Names and bandwidths, most urgent first. None removes them. Jobs keep their priorities."""
    if checked := check_bands([] if bands is None else bands):
        yield from configure(
            queue,
            "HSET",
            "ext.bands",
            jsontext.dump_text(checked),
            setting="bands",
            version=version,
        )
    else:
        yield from configure(queue, "HDEL", "ext.bands", setting="bands", version=version)
        yield from configure(queue, "DEL", "ext:bands")


def get_bands(queue: QueueRef) -> Steps[list[Band]]:
    """Each band with its range of priorities and its ready jobs."""
    ranges, offset = [], 0
    for name, width in parse_bands((yield from command(queue, "HGET", queue.meta, "ext.bands"))):
        ranges.append((name, width, offset, offset + 1, offset + width))
        offset += width
    if not ranges:
        return []
    counts = yield from READY_COUNTS(queue, *(end for band in ranges for end in band[3:]))
    return [Band(*band, count) for band, count in zip(ranges, counts, strict=True)]


def set_default_priority(
    queue: QueueRef, priority: int | str | None, version: str | None = None
) -> Steps[None]:
    """The priority of new jobs that give none and are not `lifo`. None or 0 removes it."""
    number = check_priority(0 if priority is None else priority)
    change = ("HSET", "ext.defaultPriority", number) if number else ("HDEL", "ext.defaultPriority")
    yield from configure(queue, *change, setting="default priority", version=version)


def get_counts_per_priority(
    queue: QueueRef, priorities: Iterable[int | str]
) -> Steps[dict[int, int]]:
    """Ready jobs at each priority. 0 counts those that have none."""
    numbers = list(dict.fromkeys(map(check_priority, check_list(priorities, "priorities"))))
    if len(numbers) > queue.limits.page_rows:
        raise LimitExceeded(f"That is over the limit of {queue.limits.page_rows:,} priorities.")
    counts = yield from READY_COUNTS(queue, *(end for n in numbers for end in (n, n)))
    return dict(zip(numbers, counts, strict=True))
