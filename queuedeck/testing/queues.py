"""The methods of `get_queue`'s queues while jobs are captured."""

import inspect
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any
from unittest.mock import patch

from queuecore import Job, Logs, Queue, RawJson, Scheduler, ops
from queuecore.errors import JobFailed, WaitTimeout, WrongState
from queuecore.model.states import ACTIONS, FINISHED, STATES, past_tense, states_named
from queuecore.ops.schedulers.records import no_such_scheduler
from queuecore.ops.schedulers.saving import Definition
from queuedeck.enqueue import producer
from queuedeck.enqueue.producer import TransactionalQueue
from queuedeck.testing.store import MemoryStore, Record

# Limits on a queue mean nothing to jobs that run one at a time and never sleep.
WITHOUT_EFFECT = (
    *("set_global_concurrency", "remove_global_concurrency", "set_group_limits", "set_retention"),
    *("set_global_rate_limit", "remove_global_rate_limit", "rate_limit", "remove_rate_limit_key"),
)


@contextmanager
def in_place_of_redis(store: MemoryStore) -> Iterator[None]:
    """It patches the class, so it also holds for a queue that a module made as it was imported."""

    def in_memory(name: str) -> Callable[..., Any]:
        def method(queue: Any, /, *args: Any, **kwargs: Any) -> Any:
            inspect.signature(getattr(Queue, name)).bind(queue, *args, **kwargs)
            if name in WITHOUT_EFFECT:
                return None
            return getattr(MemoryQueue(store, queue), name)(*args, **kwargs)

        return method

    def keep_client(queue: Any, client: Any) -> None:
        vars(queue)["_client"] = client

    replacements: dict[str, Any] = {
        name: in_memory(name) for name in (*vars(MemoryQueue), *WITHOUT_EFFECT) if name[0] != "_"
    }
    replacements["_client"] = property(lambda queue: _NoRedis(), keep_client)
    with ExitStack() as stack:
        stack.enter_context(patch.object(producer, "stand_in", store))
        stack.enter_context(patch.multiple(TransactionalQueue, create=True, **replacements))
        yield


class _NoRedis:
    """A client for operations that need no reply, as the adds do not once they are held back."""

    def run(self, steps: Any) -> Any:
        try:
            next(steps)
        except StopIteration as done:
            return done.value
        raise NotImplementedError(
            f"capture_jobs has no {steps.__name__}() in memory, and does not let it reach Redis."
        )

    def close(self) -> None:
        pass


class MemoryQueue:
    """Each public method stands for that of `Queue`."""

    def __init__(self, store: MemoryStore, queue: Any) -> None:
        self._store, self._queue, self._name = store, queue, ops.ref(queue).full_name

    def get_job(self, job_id: str) -> Job | None:
        return self._store.find(self._name, job_id)

    def get_job_state(self, job_id: str) -> str:
        job = self.get_job(job_id)
        return (job and job.state) or "unknown"

    def get_jobs(
        self, states: Any = None, start: int = 0, end: int = -1, ascending: bool = False
    ) -> list[Job]:
        names = [states] if isinstance(states, str) else states or STATES
        jobs = [job for job in self._store.jobs() if job.queue == self._name]
        found = []
        for name in names:
            in_state = [job for job in jobs if job.state in states_named(name)]
            found += in_state[:: 1 if ascending else -1][start : end + 1 or None]
        return found

    def counts(self) -> dict[str, int]:
        counted = Counter[Any](job.state for job in self.get_jobs())
        return {state: counted[state] for state in STATES}

    def get_job_logs(self, job_id: str, start: int = 0, end: int = -1) -> Logs:
        record = self._store.record(self._name, job_id)
        lines = record.logs if record else []
        return Logs(lines[start : end + 1 or None], len(lines))

    def children_results(self, job_id: str) -> dict[str, Any]:
        return self._store.require(self._name, job_id).children_results()

    def children_failures(self, job_id: str) -> dict[str, str]:
        return {
            child.key: child.job.error or "cancelled"
            for child in self._store.require(self._name, job_id).children
            if child.job.state in ("failed", "cancelled")
            and any(map(child.job.opts.get, ("idof", "cpof")))
        }

    def wait_for_result(self, job_id: str, timeout: Any) -> Any:
        job = self._store.require(self._name, job_id).job
        if job.state not in FINISHED:
            raise WaitTimeout(f"Job {job_id} is {job.state}. Captured jobs run only in run().")
        if job.state != "completed":
            raise JobFailed(job.error or "cancelled")
        return job.result

    def cancel_job(self, job_id: str) -> Job:
        self._store.cancel(record := self._for_action("cancel", job_id))
        return record.job

    def promote_job(self, job_id: str) -> Job:
        record = self._for_action("promote", job_id)
        record.due = 0
        self._store.place(record)
        return record.job

    def remove_job(self, job_id: str) -> dict[str, int]:
        record = self._for_action("delete", job_id)
        before = Counter(job.queue for job in self._store.jobs() if job is not record.job)
        self._store.remove(record)
        return dict(before - Counter(job.queue for job in self._store.jobs()))

    def pause(self) -> None:
        self._store.set_paused((self._name,), True)

    def resume(self) -> None:
        self._store.set_paused((self._name,), False)

    def is_paused(self) -> bool:
        return self._store.is_paused((self._name,))

    def pause_group(self, group: object) -> bool:
        return self._store.set_paused((self._name, "group", str(group)), True)

    def resume_group(self, group: object) -> bool:
        return self._store.set_paused((self._name, "group", str(group)), False)

    def pause_job_name(self, name: str) -> bool:
        return self._store.set_paused((self._name, "name", name), True)

    def resume_job_name(self, name: str) -> bool:
        return self._store.set_paused((self._name, "name", name), False)

    # Schedulers are kept, so that a test can look at them, but make no runs by themselves.

    def upsert_job_scheduler(
        self, /, scheduler_id: str, pattern: Any = None, every: Any = None, **options: Any
    ) -> Job | None:
        options = {"tz": "UTC", "pattern": pattern, "every": every, **options}
        definition = Definition.build(scheduler_id, ops.ref(self._queue).limits, **options)
        now, queue, schedule = self._store.now(), self._queue.name, definition.schedule
        due = schedule.first(now)
        fields = {name: str(value) for name, value in definition.fields(due or now).items()}
        if (old := self.get_job_scheduler(scheduler_id)) and old.paused:
            fields["ext.paused"] = old.fields["ext.paused"]
        run_id, state = f"repeat:{scheduler_id}:{due}", "delayed" if due else "unknown"
        self._store.schedulers[self._name, scheduler_id] = Scheduler(
            queue, scheduler_id, fields, {}, "", schedule, due or now, run_id, state, {}, now
        )
        run = {"name": definition.name, "data": definition.data, "rjk": scheduler_id}
        return Job(queue, run_id, run, "delayed") if due and "ext.paused" not in fields else None

    def get_job_scheduler(self, scheduler_id: str) -> Scheduler | None:
        return self._store.schedulers.get((self._name, scheduler_id))

    def get_job_schedulers(
        self, start: int = 0, end: int = -1, ascending: bool = False
    ) -> list[Scheduler]:
        own = [one for (queue, _), one in self._store.schedulers.items() if queue == self._name]
        return sorted(own, key=lambda one: one.due, reverse=not ascending)[start : end + 1 or None]

    def all_job_schedulers(self) -> list[Scheduler]:
        return self.get_job_schedulers(ascending=True)

    def get_job_schedulers_count(self) -> int:
        return len(self.get_job_schedulers())

    def remove_job_scheduler(self, scheduler_id: str) -> bool:
        return self._store.schedulers.pop((self._name, scheduler_id), None) is not None

    def pause_job_scheduler(self, scheduler_id: str) -> Scheduler:
        (scheduler := self._scheduler(scheduler_id)).fields["ext.paused"] = str(self._store.now())
        return replace(scheduler, run_state="unknown")

    def resume_job_scheduler(self, scheduler_id: str) -> Scheduler:
        (scheduler := self._scheduler(scheduler_id)).fields.pop("ext.paused", None)
        return scheduler

    def run_job_scheduler(self, scheduler_id: str) -> Any:
        one = self._scheduler(scheduler_id)
        return self._queue.add(one.name, RawJson(one.data_text), opts=one.opts)

    def _scheduler(self, scheduler_id: str) -> Scheduler:
        if scheduler := self.get_job_scheduler(scheduler_id):
            return scheduler
        raise no_such_scheduler(self._name, scheduler_id)

    def _for_action(self, action: str, job_id: str) -> Record:
        record = self._store.require(self._name, job_id)
        if (state := record.job.state) not in ACTIONS[action]:
            raise WrongState(f"Job {job_id} is {state}, so it cannot be {past_tense(action)}.")
        return record
