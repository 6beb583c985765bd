"""How long a job waits before its next attempt."""

import random
from collections.abc import Mapping
from typing import Any

from queuecore.model.integers import stored_number
from queuecore.model.times import MAX_DURATION_MS

DEFAULT_MAX_MS = 3_600_000
# A long first delay still doubles this often.
MIN_DOUBLINGS = 4


def backoff_ms(backoff: object, attempts_made: int) -> int:
    """The wait after that many failed attempts, for a stored `backoff` option.

    A type that only some BullMQ worker's code knows counts as fixed.
    """
    rule = backoff if isinstance(backoff, Mapping) else {"delay": backoff}
    delay: float = stored_number(rule.get("delay")) or 0
    if rule.get("type") == "exponential":
        delay *= 2 ** min(max(attempts_made - 1, 0), 64)
    delay = min(delay, stored_number(rule.get("max")) or MAX_DURATION_MS)
    jitter = rule.get("jitter")
    if isinstance(jitter, int | float) and 0 < jitter <= 1:
        delay *= 1 - jitter * random.random()
    return round(min(max(delay, 0), MAX_DURATION_MS))


def with_default_max(backoff: Any) -> Any:
    """A stored `backoff` option, with a cap if it is exponential and states none."""
    if not isinstance(backoff, Mapping) or backoff.get("type") != "exponential":
        return backoff
    longest = (stored_number(backoff.get("delay")) or 0) * 2**MIN_DOUBLINGS
    return {
        **backoff,
        "max": backoff.get("max", min(max(DEFAULT_MAX_MS, longest), MAX_DURATION_MS)),
    }


def for_attempts(backoff: Mapping[str, Any], attempts: int) -> Any:
    """What a new job stores: the default cap, only if its attempts would reach it."""
    capped = with_default_max(backoff)
    last_wait = backoff_ms({**backoff, "jitter": 0}, attempts - 1)
    return capped if last_wait > capped.get("max", last_wait) else backoff
