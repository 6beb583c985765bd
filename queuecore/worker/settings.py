"""A worker's identity and its checked settings, which do not change while it runs."""

from dataclasses import dataclass

from queuecore.errors import InvalidInput
from queuecore.model.integers import whole

MIN_LEASE_MS = 100

# Seconds from when a handler is told to stop. See background/watchdog.py.
INTERRUPT_AFTER = 1.0
KILL_AFTER = 2.0
GIVE_UP_AFTER = 2.2
# Seconds from the end of the grace period. The process must be gone after five.
STORE_BY = 3.0
EXIT_BY = 3.6
KILL_BY = 4.0


@dataclass(frozen=True)
class Settings:
    id: str
    name: str
    lease_ms: int
    max_stalls: int
    unhandled_ms: int
    max_jobs: int | None
    max_memory: int | None
    token_prefix: str = ""  # Of every lease that one run of the worker takes.

    @property
    def stale_after(self) -> float:
        """Seconds after which a claim's reply may be out of date."""
        return min(self.lease_ms / 2000, 1)

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name.isprintable():
            raise InvalidInput(f"name must be printable text, not {self.name!r}.")
        if self.lease_ms < MIN_LEASE_MS:
            raise InvalidInput(f"lease must be at least {MIN_LEASE_MS / 1000} seconds.")
        whole(self.max_stalls, "max_stalls")
        for name in ("max_jobs", "max_memory"):
            if (value := getattr(self, name)) is not None:
                whole(value, name, 1)
