"""One run's view of its job's steps and signals: their names, their limits, and what to write."""

import asyncio
import threading
from collections.abc import Sequence
from typing import Any

from queuecore.errors import UnreadableJob
from queuecore.model import jsontext, workflow
from queuecore.model.job import Job
from queuecore.model.times import local_ms
from queuecore.model.workflow import Step, StepKind, StoredSignal
from queuecore.ops.workflows.storing import StepWrite
from queuecore.transport.steps import pairs
from queuecore.worker.job import on_a_loop
from queuecore.worker.workflows.errors import InvalidStep, StepLimitExceeded

# A failure is recorded even when results have filled the job, within so many bytes more.
_ROOM_FOR_ERRORS = 64 << 10


class Journal:
    """Safe to use from the threads that a handler starts."""

    def __init__(self, job: Job, view: Job) -> None:
        self.job = job
        self._view = view  # The handler's copy.
        self.stored: dict[str, Step] = {}
        self.last_signal = 0
        self._signals: list[StoredSignal] = []
        self._sizes: dict[str, int] = {}
        self._opened: set[str] = set()
        self._repeats: dict[str, tuple[int, object]] = {}  # How often, and by which task or thread.
        self._lock = threading.Lock()
        fields = job.fields
        if workflow.STEP_BYTES in fields:
            self._read_steps(fields)
        if workflow.LAST_SIGNAL in fields:
            self.last_signal = int(fields[workflow.LAST_SIGNAL])
            self._signals = workflow.read_signals(fields)
        self._bytes = sum(self._sizes.values())
        self._count = len(self.stored)
        self._last_number = max((step.number for step in self.stored.values()), default=0)

    def _read_steps(self, fields: dict[str, str]) -> None:
        for field, text in fields.items():
            if field.startswith(workflow.STEP):
                name = field[len(workflow.STEP) :]
                if (step := workflow.read_step(name, text)) is None:
                    # Running it again could repeat what must happen once.
                    raise UnreadableJob(f"The step {name!r} of job {self.job.id} cannot be read.")
                self.stored[name], self._sizes[name] = step, jsontext.byte_size(text)

    def open(self, name: str, kind: StepKind, signals: Sequence[str] = ()) -> Step:
        """The record for this use of a name: the stored one, or a new one.

        A wait for `signals` is named after them, so a deploy that changes them renames it.
        """
        user = asyncio.current_task() if on_a_loop() else threading.get_ident()
        with self._lock:
            repeat, first_user = self._repeats.get(name, (0, user))
            if first_user != user:
                # A replay may bring them here in another order, and would swap their results.
                raise InvalidStep(
                    f"Two tasks or threads of the job use the name {name!r}. Give each its own."
                )
            while True:
                repeat += 1
                key = name if repeat == 1 else f"{name}#{repeat}"
                step = self.stored.get(key)
                # A deploy may have given the name to another kind of step.
                if key not in self._opened and (step is None or step.kind == kind):
                    break
            self._repeats[name] = repeat, user
            self._opened.add(key)
            if step := step or (self._earlier_wait(signals) if signals else None):
                self._opened.add(step.name)
                return step
            if self._count >= workflow.MAX_STEPS:
                raise StepLimitExceeded(
                    f"The step {key!r} is over the limit of {workflow.MAX_STEPS:,} steps and waits "
                    "in one job. Hand the rest of the work to another job."
                )
            self._count += 1
            self._last_number += 1
            return Step(key, kind, self._last_number, local_ms())

    def _earlier_wait(self, signals: Sequence[str]) -> Step | None:
        """The first unopened wait that took one of these signals, or that took none but could."""

        def fits(step: Step) -> bool:
            taken = step.details.get("signal")
            names = [taken] if taken else step.details.get("signals", ())
            return step.name not in self._opened and any(name in signals for name in names)

        return min(filter(fits, self.stored.values()), key=lambda one: one.number, default=None)

    def write_of(self, step: Step, uses_up: str = "") -> StepWrite:
        record = workflow.dump_step(step)
        size = jsontext.byte_size(record)
        with self._lock:
            total = self._bytes + size - self._sizes.get(step.name, 0)
            if total > workflow.MAX_STEP_BYTES + _ROOM_FOR_ERRORS * (step.status == "failed"):
                raise StepLimitExceeded(
                    f"With the step {step.name!r}, the job's steps would take {total:,} bytes, "
                    f"over the limit of {workflow.MAX_STEP_BYTES:,}."
                )
            self._bytes, self._sizes[step.name], self.stored[step.name] = total, size, step
        job, field = self.job, workflow.STEP + step.name
        # Log lines are scrubbed of the secrets that the job's fields hold.
        for fields in (job.fields, self._view.fields):
            fields[field], fields[workflow.STEP_BYTES] = record, str(total)
        return StepWrite(job.id, job.token, field, record, total, uses_up)

    def is_to_redo(self, step: Step) -> bool:
        return workflow.REDO + step.name in self.job.fields

    def ask_for_signals(self) -> StepWrite:
        return StepWrite(self.job.id, self.job.token, last_signal=self.last_signal)

    def receive_signals(self, answer: list[Any]) -> None:
        last, *records = answer
        with self._lock:
            arrived = workflow.read_signals(pairs(records))
            self._signals += [one for one in arrived if one.number > self.last_signal]
            self.last_signal = max(self.last_signal, last)

    def take_signal(self, names: Sequence[str]) -> StoredSignal | None:
        """The oldest with one of these names."""
        with self._lock:
            found = next((one for one in self._signals if one.name in names), None)
            if found:
                self._signals.remove(found)
            return found

    def has_signal(self, names: Sequence[str]) -> bool:
        return any(one.name in names for one in self._signals)
