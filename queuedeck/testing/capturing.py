"""What a test sees of the jobs that its code has added."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import inf
from typing import Any

from queuecore import Duration, Job
from queuecore.model.times import to_ms
from queuedeck.tasks import RedisBackend
from queuedeck.tasks.computed import canonical
from queuedeck.tasks.results import restored_arguments
from queuedeck.tasks.signatures import signature_of
from queuedeck.testing.queues import in_place_of_redis
from queuedeck.testing.running import Runner
from queuedeck.testing.store import MemoryStore

_ANY: Any = object()


@contextmanager
def capture_jobs() -> Iterator["CapturedJobs"]:
    """Within this block, tasks and `get_queue` work on queues in memory, and never on Redis."""
    store = MemoryStore()
    with in_place_of_redis(store):
        yield CapturedJobs(store)


class CapturedJobs:
    """A sequence of the jobs added so far, but for duplicates and those that were rolled back."""

    def __init__(self, store: MemoryStore) -> None:
        self._store = store

    def __iter__(self) -> Iterator[Job]:
        return self._store.jobs()

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __getitem__(self, index: int) -> Job:
        return list(self)[index]

    def __repr__(self) -> str:
        return "\n".join(f"{job.queue}: {job.name} {job.data_text}" for job in self) or "no jobs"

    def assert_task(self, task: Any, /, *args: Any, **kwargs: Any) -> Job:
        """That the task was enqueued exactly once with these arguments, by position or by name."""
        if not isinstance(task.get_backend(), RedisBackend):
            raise AssertionError(f"{task.module_path} is not on Queuedeck's backend. See TASKS.")
        signature = signature_of(task)
        wanted = canonical(signature.by_name(**signature.load(signature.dump(args, kwargs))))
        found = [
            job
            for job in self
            if job.name == task.module_path
            and canonical(signature.by_name(**restored_arguments(task, job))) == wanted
        ]
        return self._only(found, f"{task.module_path} with {args!r} and {kwargs!r}")

    def assert_job(self, queue: str | None, name: str, data: Any = _ANY) -> Job:
        """That there is exactly one such job."""
        named = [job for job in self if job.name == name and queue in (None, job.queue)]
        found = [job for job in named if data is _ANY or job.data == data]
        return self._only(found, name if data is _ANY else f"{name} with {data!r}")

    def run(self, within: Duration | None = None, raise_errors: bool = True) -> list[Any]:
        """Run the jobs in this thread as one worker would, and return the results of those that
        complete. Nothing sleeps: when no job is ready, the clock skips to the next that is due.

        Args:
            within: How far the clock may skip. With 0, delayed jobs and retries stay.
            raise_errors: Whether the exception that fails a job for good is raised here.
        """
        skip_ms = inf if within is None else to_ms(within, "within")
        with in_place_of_redis(self._store):
            return Runner(self._store, raise_errors).run(self._store.now() + skip_ms)

    def _only(self, found: list[Job], wanted: str) -> Job:
        if len(found) != 1:
            raise AssertionError(f"Expected one {wanted}, found {len(found)}. Enqueued:\n{self!r}")
        return found[0]
