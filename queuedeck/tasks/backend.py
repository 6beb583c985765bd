"""Turns tasks into jobs, and jobs back into results."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from django.core.exceptions import ImproperlyConfigured

from queuecore import ops
from queuecore.errors import InvalidInput, NotFound, UnreadableJob, WrongState
from queuecore.model.masking.rules import ARG_NAMES
from queuecore.ops.produce.adding import add_new
from queuecore.ops.produce.plans import make_entries
from queuedeck.connections import join_name
from queuedeck.enqueue import outbox
from queuedeck.enqueue.producer import find_job, get_queue
from queuedeck.services.masking import rules_for
from queuedeck.tasks import compat
from queuedeck.tasks.computed import COMPUTED, compute
from queuedeck.tasks.options import check_options, declared_options, for_job
from queuedeck.tasks.registry import declared, find_task
from queuedeck.tasks.results import ZERO_PRIORITY, new_job_id, new_result, result_of
from queuedeck.tasks.signatures import signature_of
from queuedeck.tasks.times import enqueued_at, time_options

RESULT_TTL = timedelta(days=7)


class RedisBackend(compat.BaseTaskBackend):  # type: ignore[misc]
    supports_defer = True
    supports_priority = True
    supports_async_task = True
    supports_get_result = True

    def __init__(self, alias: str, params: dict[str, Any]) -> None:
        super().__init__(alias, params)
        options = {name.lower(): value for name, value in self.options.items()}
        self.connection: str = options.pop("connection", "")
        self.defaults = {"result_ttl": RESULT_TTL, **options}
        try:
            check_options(self.defaults)
        except InvalidInput as error:
            raise ImproperlyConfigured(f"TASKS[{alias!r}]['OPTIONS']: {error}") from None

    def validate_task(self, task: Any) -> None:
        super().validate_task(task)
        # Django calls this for every new Task, and the first of a path is the one `@task` made.
        declared.setdefault(task.module_path, task)

    def options_of(self, task: Any) -> dict[str, Any]:
        return {**self.defaults, **declared_options(task)}

    def full_name(self, queue: str) -> str:
        return join_name(self.connection, queue)

    def job_for(
        self, task: Any, args: Any, kwargs: Any, options: Mapping[str, Any] | None = None
    ) -> dict[str, Any]:
        """The arguments of `Queue.add`, but for an id and the task's `run_after`."""
        signature = signature_of(task)
        signature.check(args, kwargs)
        data = signature.dump(args, kwargs)
        # Secrets are known by their keys, and a positional argument has none.
        if names := signature.positional[: len(args)]:
            rules = rules_for(self.full_name(task.queue_name), signature.path)
            if any(map(rules.is_secret_key, names)):
                data = {ARG_NAMES: names, **data}
        given = for_job(self.options_of(task))
        if options:
            given |= options
        if not COMPUTED.keys().isdisjoint(given):
            given = compute(given, signature, args, kwargs)
        # Never left out: a job with no priority would overtake the most urgent task.
        if given.get("priority") is None and not given.get("band"):
            given["priority"] = ZERO_PRIORITY - int(task.priority)
        return {"name": signature.path, "data": data, **given}

    def enqueue(self, task: Any, args: Any, kwargs: Any) -> Any:
        self.validate_task(task)
        return self.add_jobs([(task, self.job_for(task, args, kwargs))])[0]

    def add_jobs(self, calls: list[tuple[Any, dict[str, Any]]]) -> list[Any]:
        """Takes each task with what `job_for` made of its call. Returns their results."""
        is_held_back = bool(outbox.open_transaction())
        places: dict[str, list[int]] = defaultdict(list)
        for place, (task, item) in enumerate(calls):
            complete(item, task, is_held_back)
            places[task.queue_name].append(place)
        batches = []
        for name, members in places.items():  # All are checked before any is added.
            queue = get_queue(self.full_name(name))
            with _naming_the_task([calls[place][0] for place in members]):
                entries = make_entries(ops.ref(queue), [calls[place][1] for place in members])
            batches.append((queue, members, entries))
        results: list[Any] = [None] * len(calls)
        for queue, members, entries in batches:
            with _naming_the_task([calls[place][0] for place in members]):
                jobs = ops.run(queue, add_new, entries)
            for place, job in zip(members, jobs, strict=True):
                task, item = calls[place]
                results[place] = result = new_result(task, job.id, item["data"], enqueued_at(job))
                if job.id == item["job_id"]:
                    compat.signals.task_enqueued.send(type(self), task_result=result)
        return results

    def cancel(self, result_id: str) -> bool:
        queue, _, job_id = result_id.partition(":")
        try:
            # A duplicate that went through the outbox is found under the id of its original.
            if job := find_job(self.full_name(queue), job_id):
                get_queue(self.full_name(queue)).cancel_job(job.id)
        except (NotFound, WrongState):
            return False
        return job is not None

    def get_result(self, result_id: str) -> Any:
        queue, _, job_id = str(result_id).partition(":")
        try:
            if not self.queues or queue in self.queues:
                job = find_job(self.full_name(queue), job_id)
                if job and (task := find_task(job.name)):
                    return result_of(task.using(queue_name=queue, backend=self.alias), job)
        except (InvalidInput, NotFound, UnreadableJob) as error:
            raise compat.exceptions.TaskResultDoesNotExist(result_id) from error
        raise compat.exceptions.TaskResultDoesNotExist(result_id)


def complete(item: dict[str, Any], task: Any, is_held_back: bool) -> None:
    """Gives what `job_for` made its id and its times."""
    if task.run_after or is_held_back:
        # A time that the call gives wins over the task's.
        has_own = item.get("delay") is not None or item.get("run_at") is not None
        times = time_options(None if has_own else task.run_after, is_held_back)
        item |= times | {"opts": {**times.get("opts", {}), **(item.get("opts") or {})}}
    if item.get("job_id") is None:
        item["job_id"] = new_job_id()


@contextmanager
def _naming_the_task(tasks: list[Any]) -> Iterator[None]:
    try:
        yield
    except InvalidInput as error:
        cause = str(error).removeprefix("Item 0: " * (len(tasks) == 1))
        path = tasks[error.index or 0].module_path
        raise type(error)(f"{path} cannot be enqueued. {cause}") from None
