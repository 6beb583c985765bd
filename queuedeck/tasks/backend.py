"""Turns tasks into jobs, and jobs back into results."""

import inspect
import secrets
from datetime import timedelta
from functools import cache
from typing import Any

from django.core.exceptions import ImproperlyConfigured

from queuecore.errors import InvalidInput, NotFound, UnreadableJob
from queuecore.model.masking.rules import ARG_NAMES
from queuedeck.connections import join_name
from queuedeck.enqueue import outbox
from queuedeck.enqueue.producer import find_job, get_queue
from queuedeck.services.masking import rules_for
from queuedeck.tasks import compat
from queuedeck.tasks.options import check_options, for_job
from queuedeck.tasks.registry import declared, find_task
from queuedeck.tasks.results import ZERO_PRIORITY, new_result, result_of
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
        return {**self.defaults, **getattr(task.func, "job_options", {})}

    def full_name(self, queue: str) -> str:
        return join_name(self.connection, queue)

    def job_for(self, task: Any, args: Any, kwargs: Any) -> dict[str, Any]:
        """The arguments of `Queue.add`."""
        data = {"args": compat.normalize_json(args), "kwargs": compat.normalize_json(kwargs)}
        if names := _parameters(task.func)[task.takes_context :][: len(args)]:
            # Secrets are known by their keys, and a positional argument has none.
            rules = rules_for(self.full_name(task.queue_name), task.module_path)
            if any(map(rules.is_secret_key, names)):
                data = {ARG_NAMES: names, **data}
        return {
            "name": task.module_path,
            "data": data,
            # Never left out: a job with no priority would overtake the most urgent task.
            "priority": ZERO_PRIORITY - int(task.priority),
            **for_job(self.options_of(task)),
        }

    def enqueue(self, task: Any, args: Any, kwargs: Any) -> Any:
        self.validate_task(task)
        item = self.job_for(task, args, kwargs)
        item |= time_options(task.run_after, is_held_back=bool(outbox.open_transaction()))
        # Results are fetched by id alone, often one from a URL, so it must not be guessable.
        job_id = f"t{secrets.token_hex(12)}"
        job = get_queue(self.full_name(task.queue_name)).add(**item, job_id=job_id)
        result = new_result(task, job_id, item["data"], enqueued_at(job))
        compat.signals.task_enqueued.send(type(self), task_result=result)
        return result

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


@cache
def _parameters(function: Any) -> list[str]:
    """The names of those that can be passed by position."""
    parameters = inspect.signature(function).parameters.values()
    return [one.name for one in parameters if one.kind <= one.POSITIONAL_OR_KEYWORD]
