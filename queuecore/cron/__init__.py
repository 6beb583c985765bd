"""Cron patterns in BullMQ's dialect: five fields, or six with seconds first."""

from datetime import tzinfo

from queuecore.cron import search, spelling, words
from queuecore.cron.fields import parse

__all__ = ["Cron"]


class Cron:
    """A checked pattern. Raises InvalidInput, naming the cause.

    `seed` picks the value of each `H`; pass the scheduler's id. `stored` is for a pattern read
    from Redis: it also takes the slips that some writer lets through (missing fields, a value
    given twice, a step longer than its field), so that its schedule goes on as it did.
    """

    def __init__(self, pattern: str, *, seed: str = "", stored: bool = False) -> None:
        self._fields = parse(pattern, seed, stored)
        self._typed = pattern

    @property
    def pattern(self) -> str:
        """The spelling to store, which BullMQ 5 and 6 run at the same times as we do."""
        return spelling.portable(self._typed, self._fields)

    def has_times_of(self, other: "Cron") -> bool:
        """Whether the two name the same times, however they are spelled."""
        return spelling.in_numbers(self._fields) == spelling.in_numbers(other._fields)

    def next_after(self, ms: int, zone: tzinfo) -> int | None:
        """The first run strictly after `ms`, in Unix ms. None past the end of the calendar."""
        return search.next_after(self._fields, ms, zone)

    def describe(self) -> str:
        """The pattern in plain words, such as "At 09:00, on Monday to Friday"."""
        return words.describe(self._fields)

    def __repr__(self) -> str:
        return f"Cron({self._typed!r})"
