"""When a scheduler runs: a cron pattern or an interval, within optional bounds."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from functools import lru_cache
from typing import Any

from queuecore.cron import Cron
from queuecore.errors import InvalidInput
from queuecore.model import times
from queuecore.model.integers import stored_number, whole
from queuecore.model.names import check_text
from queuecore.model.times import Duration, Instant

_cron = lru_cache(maxsize=1024)(Cron)


def _stored_time(value: object) -> int | None:
    """BullMQ stores a date as it was given: in ms, or as text."""
    if (ms := stored_number(value)) is not None or not value:
        return ms
    try:
        return times.instant_ms(value)
    except InvalidInput:
        return None


@dataclass(frozen=True, slots=True)
class Schedule:
    """Times and durations are in ms."""

    pattern: str | None
    every: int | None
    tz: str | None
    start: int | None
    end: int | None
    limit: int | None
    offset: int | None
    # The scheduler's id, which fixes what `H` means in the pattern.
    seed: str = ""

    @classmethod
    def build(
        cls,
        pattern: str | None = None,
        every: Duration | None = None,
        tz: object = "UTC",
        start: Instant | None = None,
        end: Instant | None = None,
        limit: int | None = None,
        offset: Duration | None = None,
        seed: str = "",
    ) -> "Schedule":
        if (pattern is None) == (every is None):
            raise InvalidInput("A scheduler needs either a cron pattern or an interval (every).")
        if pattern is not None:
            pattern = _cron(check_text(pattern, "The cron pattern"), seed=seed).pattern
        every_ms = None if every is None else times.to_ms(every, "every")
        if every_ms == 0:
            raise InvalidInput("every must be above 0.")
        schedule = cls(
            pattern,
            every_ms,
            times.zone(tz or "UTC").key,
            None if start is None else times.instant_ms(start, "start"),
            None if end is None else times.instant_ms(end, "end"),
            None if limit is None else whole(limit, "limit", 1),
            times.to_ms(offset, "offset") % every_ms if every_ms and offset is not None else None,
            seed,
        )
        if schedule.start and schedule.end is not None and schedule.end < schedule.start:
            raise InvalidInput("The end is before the start.")
        return schedule

    def edited(self, **changes: Any) -> "Schedule":
        """With these arguments of `build` changed. The rest stays as another writer stored it."""
        if changes.get("pattern") is not None or changes.get("every") is not None:
            changes = {"pattern": None, "every": None, **changes}
        given: dict[str, Any] = {
            "pattern": self.pattern,
            "every": self.every and times.duration_of(self.every),
            "tz": self.tz,
            "start": self.start and times.from_ms(self.start),
            "end": self.end and times.from_ms(self.end),
            "limit": self.limit,
            **changes,
        }
        kept = {
            name: value
            for name in ("pattern", "tz")
            if (value := getattr(self, name)) == given[name] and (value or name == "tz")
        }
        # Stand-ins, since what is stored may be more than a user may type.
        given |= {name: {"pattern": "* * * * *", "tz": "UTC"}[name] for name in kept}
        return replace(self.build(**given, seed=self.seed), **kept)

    @classmethod
    def parse(cls, stored: Mapping[str, Any], seed: str) -> "Schedule":
        """From a scheduler's hash."""
        every = min(max(stored_number(stored.get("every")) or 0, 0), times.MAX_DURATION_MS)
        return cls(
            stored.get("pattern") or None,
            every or None,
            stored.get("tz") or None,
            _stored_time(stored.get("startDate")),
            _stored_time(stored.get("endDate")),
            stored_number(stored.get("limit")) or None,
            stored_number(stored.get("offset")),
            seed,
        )

    def stored(self, due: int) -> dict[str, Any]:
        """The fields of the scheduler's hash, and of each run's `repeat` option."""
        fields = {
            "pattern": self.pattern,
            "every": self.every,
            "tz": self.tz,
            "startDate": self.start,
            "endDate": self.end,
            "limit": self.limit,
            "offset": due % self.every if self.every else 0,
        }
        return {name: value for name, value in fields.items() if value is not None}

    @property
    def cron(self) -> Cron:
        if not self.pattern:
            raise InvalidInput("It has neither a cron pattern nor an interval.")
        return _cron(self.pattern, seed=self.seed, stored=True)

    def has_slots_of(self, old: "Schedule") -> bool:
        """Whether it differs from `old` only in where it ends, or in spelling."""
        if self.start != old.start or self.every != old.every:
            return False
        if self.every:
            return self.offset in (None, old.offset)
        try:
            return self.tz == old.tz and (
                self.pattern == old.pattern or self.cron.has_times_of(old.cron)
            )
        except InvalidInput:
            return False

    def within_end(self, due: int | None) -> int | None:
        return None if due is None or (self.end is not None and due > self.end) else due

    def first(self, now: int) -> int | None:
        if not self.every:
            return self.after(now, now)
        earliest = max(now, self.start or 0)
        phase = 0 if self.offset is None else (self.offset - earliest) % self.every
        return self.within_end(earliest + phase)

    def after(self, previous: int, now: int) -> int | None:
        """The first slot after both. Missed slots are not made up for."""
        if self.every:
            missed = max(now - previous, 0) // self.every
            return self.within_end(previous + (missed + 1) * self.every)
        zone = times.zone(self.tz) if self.tz else times.local_zone()
        since = max(previous, now, (self.start or 0) - 1)  # A run may fall on the start itself.
        return self.within_end(self.cron.next_after(since, zone))

    def slots_from(self, due: int | None, count: int, now: int = 0) -> list[datetime]:
        slots: list[datetime] = []
        while due is not None and len(slots) < count:
            slots.append(times.from_ms(due))
            due = self.after(due, now)
        return slots

    def upcoming(self, after: datetime, count: int = 5) -> list[datetime]:
        """The first runs of a scheduler created at that time."""
        return self.slots_from(self.first(times.instant_ms(after)), min(count, self.limit or count))

    def slots_before(self, due: int, count: int) -> list[int]:
        """The latest slots before `due`, newest first, for finding runs that BullMQ made."""
        if self.every:
            return [due - number * self.every for number in range(1, count + 1)]
        open_ended = replace(self, start=None, end=None)
        slots: list[int] = []
        span, upper = 1000 * count, due
        while len(slots) < count and span < 4 * 366 * 86_400_000:
            found: list[int] = []
            slot = open_ended.after(due - span - 1, 0)
            while slot is not None and slot < upper and len(found) < 100 * count:
                found.append(slot)
                slot = open_ended.after(slot, 0)
            slots += reversed(found)
            span, upper = span * 4, due - span
        return slots[:count]
