"""Finding the job that kills its worker, when the death itself does not name it.

Jobs that were there at two such deaths run in groups, and each further death halves the group.
So the others still run side by side, and in the end the job at fault runs alone.
"""

import math
import random
from time import monotonic

from queuecore.model.integers import stored_number
from queuecore.model.job import Job
from queuecore.ops.consume import outcomes
from queuecore.worker.engine import outcome
from queuecore.worker.engine.attempt import RELEASED, RETURNED, Attempt
from queuecore.worker.engine.outcome import Setback

NOTE = "Its worker died more than once while it ran, so it runs beside fewer such jobs."
MAX_DELAY = 3.0
# Before a suspect starts, so that the jobs that were put off for it are sent back to Redis first.
START_DELAY = 0.05


def crash_group(job: Job) -> int | None:
    """How many suspects may run together with this job among them. 0: any, after one death."""
    return stored_number(job.fields.get(outcomes.CRASH_GROUP))


def next_crash_groups(jobs: list[Job]) -> dict[Job, int | None]:
    """Each job's group after a death that any of them may have caused. None: count a stall.

    Within a queue, the jobs come with the newest claim first.
    """
    groups = {job: crash_group(job) for job in jobs}
    marked = sum(group is not None for group in groups.values())
    limited = [job for job in reversed(jobs) if groups[job]]
    # A job that must run alone was only being put off, unless it came before the others.
    first = min(limited, key=lambda job: int(job.fields.get("processedOn", 0)), default=None)
    narrowed: dict[Job, int | None] = {}
    for job, group in groups.items():
        if (group == 1 and job is first) or len(jobs) == 1:
            narrowed[job] = None
        elif group is None:
            narrowed[job] = 0  # One death is as likely to be a `kill -9`.
        else:
            narrowed[job] = math.ceil((min(group, len(limited)) if group else marked) / 2)
    return narrowed


class Suspects:
    def __init__(self, max_stalls: int, postponed_until: float) -> None:
        self.postponed_until = postponed_until
        self._max_stalls = max(max_stalls, 1)
        self._running: dict[Attempt, tuple[int, float]] = {}  # Each one's group and start.

    def screen(self, attempt: Attempt, slots: int) -> Setback | None:
        """None if the job may start now."""
        if not (group := self._group(attempt.job, slots)):
            return None
        now = monotonic()
        # Until Redis has its outcome, the next suspect's crash would count against it too.
        running = {
            one: known
            for one, known in self._running.items()
            if one.handler_state is not RETURNED or one.lease_state is not RELEASED
        }
        self._running = running
        if len(running) < min([group, *(size for size, _ in running.values())]):
            running[attempt] = group, now
            return None
        # The delay grows with the time that the others have taken, and spreads out those waiting.
        taken = now - max(start for _, start in running.values())
        delay = min(max(taken / 4, 0.2), MAX_DELAY) * random.uniform(0.5, 1)
        self.postponed_until = max(self.postponed_until, now + delay)
        return outcome.postponement(attempt.job, int(delay * 1000), NOTE)

    def include_any(self, attempts: list[Attempt]) -> bool:
        return not self._running.keys().isdisjoint(attempts)

    def _group(self, job: Job, slots: int) -> int | None:
        # Stalls are all that is known of deaths that took the monitor process along.
        if job.stalls >= self._max_stalls:
            return 1
        return crash_group(job) or (math.ceil(math.sqrt(slots)) if job.stalls > 1 else None)
