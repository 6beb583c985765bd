"""Noting on its job that a step is running, once it has run for a while.

A short step costs only its entry in a dict. One thread for each process looks at them, so this also
serves an isolated handler, and one that blocks its event loop.
"""

import os
import threading
import time
from collections import defaultdict
from typing import Protocol

from queuecore.model import workflow
from queuecore.model.job import Job
from queuecore.model.workflow import Step
from queuecore.worker.job import Writer

LOOK_SECONDS = 0.5  # A step is noted when two looks in a row have seen it.
_IDLE_LOOKS = 10


class Running(Protocol):
    job: Job
    stop_reason: str | None

    @property
    def writer(self) -> Writer: ...


class LongSteps:
    def __init__(self) -> None:
        self._reset()
        if hasattr(os, "fork"):
            os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._running: dict[int, tuple[Running, Step]] = {}
        self._lock = threading.Lock()
        self._has_thread = False

    def add(self, attempt: Running, step: Step) -> None:
        self._running[id(step)] = attempt, step
        if not self._has_thread:
            with self._lock:
                if not self._has_thread:
                    threading.Thread(
                        target=self._watch, name="queuecore-long-steps", daemon=True
                    ).start()
                    self._has_thread = True

    def remove(self, step: Step) -> None:
        self._running.pop(id(step), None)

    def _watch(self) -> None:
        seen: dict[int, tuple[Running, Step]] = {}
        noted: dict[Running, list[Step]] = {}
        idle_looks = 0
        while idle_looks < _IDLE_LOOKS or self._goes_on():
            time.sleep(LOOK_SECONDS)
            earlier, seen = seen, self._running.copy()
            idle_looks = 0 if seen else idle_looks + 1
            long: dict[Running, list[Step]] = defaultdict(list)
            for key, (attempt, step) in seen.items():
                if key in earlier and step.status == "waiting":
                    long[attempt].append(step)
            for attempt in long.keys() | noted.keys():
                _note(attempt, long.get(attempt, []), noted.get(attempt, []))
            noted = long

    def _goes_on(self) -> bool:
        with self._lock:
            self._has_thread = False  # First, so that a step that this look misses starts a thread.
            self._has_thread = bool(self._running)
            return self._has_thread


def _note(attempt: Running, steps: list[Step], noted: list[Step]) -> None:
    """A step's record outdates its note. The note of a stopped attempt says where it stopped."""
    if noted and attempt.stop_reason:
        return
    if [step.name for step in steps] != [step.name for step in noted if step.status == "waiting"]:
        mark = workflow.dump_running(steps, attempt.job.fields)
        attempt.writer.write_field(attempt.job, workflow.RUNNING_STEPS, mark)


long_steps = LongSteps()
