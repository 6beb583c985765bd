"""What is known of the failures of one cause, in a size that does not grow with their number."""

import time
from collections import Counter
from dataclasses import dataclass, field

from queuecore.ops.inspect.search.causes import Cause

MAX_CAUSES = 250
MAX_NAMES = 10
TREND_MINUTES = 25 * 60


@dataclass(slots=True)
class Tally:
    cause: Cause
    first_ms: int
    last_ms: int
    sample_id: str  # The latest.
    sample_error: str
    count: int = 0
    names: Counter[str] = field(default_factory=Counter)
    minutes: Counter[int] = field(default_factory=Counter)  # By Unix minute.

    def add(self, name: str, time_ms: int) -> None:
        self.count += 1
        self.first_ms, self.last_ms = min(self.first_ms, time_ms), max(self.last_ms, time_ms)
        self.names[name] += 1
        self.minutes[time_ms // 60_000] += 1


Tallies = dict[str, Tally]  # By the cause's key.


def combine(parts: list[Tallies]) -> Tallies:
    """The sum of the parts, which are newest first. Only the commonest causes are kept."""
    total: Tallies = {}
    for part in parts:
        for key, tally in part.items():
            if (into := total.get(key)) is None:
                into = total[key] = Tally(
                    tally.cause, tally.first_ms, tally.last_ms, tally.sample_id, tally.sample_error
                )
            into.count += tally.count
            into.first_ms = tally.first_ms
            into.names.update(tally.names)
            into.minutes.update(tally.minutes)
    kept = sorted(total.values(), key=lambda tally: -tally.count)[:MAX_CAUSES]
    oldest = time.time() // 60 - TREND_MINUTES
    for tally in kept:
        tally.names = Counter(dict(tally.names.most_common(MAX_NAMES)))
        tally.minutes = Counter({m: n for m, n in tally.minutes.items() if m >= oldest})
    return {tally.cause.key: tally for tally in kept}
