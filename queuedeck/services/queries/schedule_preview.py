"""A schedule in words, and the runs that it would make."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from queuecore.errors import InvalidInput
from queuecore.model.schedule import Schedule
from queuecore.ops.schedulers.records import Scheduler

UNITS = (("day", 86_400_000), ("hour", 3_600_000), ("minute", 60_000), ("second", 1000))
RUNS_AHEAD = 5


@dataclass(frozen=True)
class Preview:
    description: str
    next_runs: list[datetime]


def preview_schedule(
    pattern: str | None = None,
    every_ms: int | None = None,
    tz: str | None = None,
    start: datetime | None = None,
    end: datetime | None = None,
    limit: int | None = None,
    scheduler_id: str | None = None,
    edited: Scheduler | None = None,
) -> Preview:
    """Of a new scheduler, or of an edit to that one. Raises InvalidInput naming what is wrong."""
    every = None if every_ms is None else timedelta(milliseconds=every_ms)
    given = {"pattern": pattern or None, "every": every, "start": start, "end": end, "limit": limit}
    if edited:
        schedule = edited.schedule.edited(**given, tz=tz or edited.tz)
        return Preview(describe_schedule(schedule), edited.coming_runs(schedule, RUNS_AHEAD))
    schedule = Schedule.build(
        pattern or None, every, tz, start, end, limit, seed=scheduler_id or ""
    )
    words = describe_schedule(schedule)
    if not scheduler_id and pattern and re.search(r"\bH\b", pattern):
        words += " (for example: each H is picked by the scheduler's id)"
    return Preview(words, schedule.upcoming(datetime.now(UTC), RUNS_AHEAD))


def describe_schedule(schedule: Schedule) -> str:
    if length := schedule.every:
        unit, size = next((unit for unit in UNITS if length % unit[1] == 0), ("millisecond", 1))
        return f"Every {unit}" if length == size else f"Every {length // size:,} {unit}s"
    try:
        return schedule.cron.describe()
    except InvalidInput:
        return "Not readable by Queuedeck"
