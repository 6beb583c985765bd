"""Turns tasks into jobs, and jobs back into results."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from django.core.exceptions import ImproperlyConfigured

from queuecore.errors import InvalidInput, NotFound, UnreadableJob, WrongState
from queuedeck.connections import join_name
from queuedeck.enqueue.producer import cancel_job, find_job
from queuedeck.tasks import compat
from queuedeck.tasks.batch import TaskBatch
from queuedeck.tasks.options import check_options, declared_options
from queuedeck.tasks.registry import declared, find_task
from queuedeck.tasks.results import result_of
from queuedeck.tasks.stages import FLOW_NAME, flow_task
from queuedeck.tasks.template import JobTemplate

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
        if task.module_path != FLOW_NAME:
            declared.setdefault(task.module_path, task)

    def options_of(self, task: Any) -> dict[str, Any]:
        return {**self.defaults, **declared_options(task)}

    def full_name(self, queue: str) -> str:
        return join_name(self.connection, queue)

    def template_of(self, task: Any) -> JobTemplate:
        return JobTemplate(task, self.full_name(task.queue_name), self.options_of(task))

    def job_for(
        self, task: Any, args: Any, kwargs: Any, options: Mapping[str, Any] | None = None
    ) -> dict[str, Any]:
        """The arguments of `Queue.add`, but for an id and the task's `run_after`."""
        template = self.template_of(task)
        job = {"name": template.name, "data": template.data(args, kwargs)}
        return job | template.options(args, kwargs, options or {})

    def enqueue(self, task: Any, args: Any, kwargs: Any) -> Any:
        self.validate_task(task)
        batch = TaskBatch(self)
        batch.add(task, args, kwargs, {})
        return batch.enqueue()[0]

    def cancel(self, result_id: str) -> bool:
        queue, _, job_id = result_id.partition(":")
        try:
            cancel_job(self.full_name(queue), job_id)
        except (NotFound, WrongState):
            return False
        return True

    def get_result(self, result_id: str) -> Any:
        queue, _, job_id = str(result_id).partition(":")
        try:
            if not self.queues or queue in self.queues:
                job = find_job(self.full_name(queue), job_id)
                if job and job.name == FLOW_NAME:
                    return result_of(flow_task(self.alias, queue), job)
                if job and (task := find_task(job.name)):
                    return result_of(task.using(queue_name=queue, backend=self.alias), job)
        except (InvalidInput, NotFound, UnreadableJob) as error:
            raise compat.exceptions.TaskResultDoesNotExist(result_id) from error
        raise compat.exceptions.TaskResultDoesNotExist(result_id)
