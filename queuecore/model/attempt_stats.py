"""How the attempts of one job name ended and how long they took, in figures that add up."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, Literal, Self, TypeAlias, get_args

from queuecore.model.histogram import Histogram

# "failed" is for good. "retried" failed too, but its job has another attempt.
AttemptOutcome: TypeAlias = Literal["completed", "failed", "retried"]
OUTCOMES: tuple[AttemptOutcome, ...] = get_args(AttemptOutcome)

# Names may hold ids, so those past a queue's first MAX_NAMES are counted together.
MAX_NAMES = 250
MAX_NAME_LENGTH = 200
OTHER = "other"


@dataclass(slots=True)
class AttemptStats:
    completed: int = 0
    failed: int = 0
    retried: int = 0
    estimated: int = 0  # How many of those attempts come from a sample.
    wait_ms: int = 0  # In all.
    run_ms: int = 0
    waits: Histogram = field(default_factory=Histogram)
    runs: Histogram = field(default_factory=Histogram)

    @classmethod
    def load(cls, row: list[Any]) -> Self:
        completed, failed, retried, estimated, wait_ms, run_ms = map(int, row[:6])
        waits, runs = Histogram(row[6]), Histogram(row[7])
        return cls(completed, failed, retried, estimated, wait_ms, run_ms, waits, runs)

    def dump(self) -> list[Any]:
        counts = self.completed, self.failed, self.retried, self.estimated
        return [*counts, self.wait_ms, self.run_ms, str(self.waits), str(self.runs)]

    @property
    def total(self) -> int:
        return self.completed + self.failed + self.retried

    def count(self, outcome: AttemptOutcome, number: int = 1) -> None:
        setattr(self, outcome, getattr(self, outcome) + number)

    def time(self, wait_ms: int | None, run_ms: int | None, weight: int = 1) -> None:
        """Clocks differ between machines, so a negative time counts as none."""
        if wait_ms is not None:
            self.wait_ms += max(wait_ms, 0) * weight
            self.waits.add_one(wait_ms, weight)
        if run_ms is not None:
            self.run_ms += max(run_ms, 0) * weight
            self.runs.add_one(run_ms, weight)

    def merge(self, other: "AttemptStats", sign: int = 1) -> None:
        """With a sign of -1, it takes away what was merged before."""
        self.completed += sign * other.completed
        self.failed += sign * other.failed
        self.retried += sign * other.retried
        self.estimated += sign * other.estimated
        self.wait_ms += sign * other.wait_ms
        self.run_ms += sign * other.run_ms
        self.waits.merge(other.waits, sign)
        self.runs.merge(other.runs, sign)


ByName: TypeAlias = dict[str, AttemptStats]


def cap_names(stats: ByName, known: set[str], limit: int = MAX_NAMES) -> ByName:
    """New names join `known` while it has room, the busiest first. The rest become OTHER."""
    capped: ByName = defaultdict(AttemptStats)
    for name, own in sorted(stats.items(), key=lambda item: -item[1].total):
        if len(known) - (OTHER in known) < limit and len(name) <= MAX_NAME_LENGTH:
            known.add(name)
        if name in known and name != OTHER:
            capped[name] = own
        else:
            capped[OTHER].merge(own)
    return dict(capped)
