"""Enqueuing any number of calls on one backend. All are checked before any is added."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from queuecore import Job, ops
from queuecore.errors import InvalidInput, QueueError
from queuecore.model.jsontext import encode_ahead
from queuecore.model.keys import QueueRef
from queuecore.ops.produce.adding import add_new
from queuecore.ops.produce.plans import Entry, Prepared, make_entry, prepare
from queuecore.ops.produce.room import stopped_midway
from queuedeck.enqueue import outbox
from queuedeck.enqueue.producer import get_queue
from queuedeck.tasks import compat
from queuedeck.tasks.results import new_job_id, new_result
from queuedeck.tasks.template import JobTemplate
from queuedeck.tasks.times import enqueued_at

# Stands in options that many jobs share, until each gets its own id.
_ID_TO_COME = new_job_id()


class _Planned(NamedTuple):
    place: int  # Among all the calls.
    template: JobTemplate
    data: dict[str, Any]
    how: Prepared
    job_id: str


class TaskBatch:
    def __init__(self, backend: Any) -> None:
        self._backend = backend
        self._is_held_back = bool(outbox.open_transaction())
        self._templates: dict[int, JobTemplate] = {}  # By the task's id(). Each holds its task.
        self._shared: dict[JobTemplate, Prepared] = {}
        self._by_queue: dict[str, list[_Planned]] = defaultdict(list)
        self._count = 0

    def add(
        self, task: Any, args: Sequence[Any], kwargs: Mapping[str, Any], options: Mapping[str, Any]
    ) -> None:
        if not (template := self._templates.get(id(task))):
            template = self._templates[id(task)] = self._backend.template_of(task)
        data = template.data(args, kwargs)
        if options or template.depends_on_arguments:
            how = self._prepare(template, template.options(args, kwargs, options))
        elif template in self._shared:
            how = self._shared[template]
        else:
            how = self._shared[template] = self._prepare(template, template.options((), {}, {}))
        job_id = options.get("job_id") or new_job_id()
        self._by_queue[template.queue].append(_Planned(self._count, template, data, how, job_id))
        self._count += 1

    def enqueue(self) -> list[Any]:
        """Returns each call's `TaskResult`."""
        queues = [(get_queue(name), calls) for name, calls in self._by_queue.items()]
        checked = [list(_entries(ops.ref(queue), calls)) for queue, calls in queues]
        results: list[Any] = [None] * self._count
        stored: list[Job] = []
        for (queue, calls), entries in zip(queues, checked, strict=True):
            try:
                jobs = ops.run(queue, add_new, entries)
            except QueueError as error:
                raise self._explained(error, calls, stored) from error.__cause__
            self._collect(calls, jobs, results)
            stored += jobs
        return results

    def _explained(self, error: QueueError, calls: list[_Planned], stored: list[Job]) -> QueueError:
        """`stored` are the jobs of the queues that came before."""
        if stored and not self._is_held_back:
            in_doubt = getattr(error, "uncertain", len(calls) * getattr(error, "may_have_run", 0))
            stored = [*stored, *getattr(error, "stored", ())]
            return stopped_midway(error, stored, in_doubt, self._count)
        if isinstance(error, InvalidInput):
            return _named(error, calls[error.index or 0].template)
        return error

    def _prepare(self, template: JobTemplate, options: dict[str, Any]) -> Prepared:
        options["job_id"] = options.get("job_id") or _ID_TO_COME
        try:
            return prepare(template.with_times(options, self._is_held_back))
        except InvalidInput as error:
            raise _named(error, template) from None

    def _collect(self, calls: list[_Planned], jobs: list[Job], results: list[Any]) -> None:
        enqueued, sender = compat.signals.task_enqueued, type(self._backend)
        is_observed = compat.has_receivers(enqueued) or compat.task_log.isEnabledFor(logging.DEBUG)
        known, at = None, None
        for (place, template, data, how, job_id), job in zip(calls, jobs, strict=True):
            if (source := (id(how), job.fields.get("timestamp"))) != known:
                known, at = source, enqueued_at(job)
            results[place] = result = new_result(template.task, job.id, data, at)
            # A duplicate has no state, and neither has a job in the outbox.
            if is_observed and job.id == job_id and (job.state or self._is_held_back):
                enqueued.send(sender, task_result=result)


def _entries(queue: QueueRef, calls: list[_Planned]) -> Iterator[Entry]:
    texts = encode_ahead([call.data for call in calls])
    for (_, template, data, how, job_id), encoded in zip(calls, texts, strict=True):
        try:
            name, text, opts, plan = make_entry(queue, template.name, data, how, encoded)
        except InvalidInput as error:
            raise _named(error, template) from None
        yield name, text, opts.replace(_ID_TO_COME, job_id), plan.replace(_ID_TO_COME, job_id)


def _named(error: InvalidInput, template: JobTemplate) -> InvalidInput:
    cause = str(error).removeprefix(f"Item {error.index}: ")
    return type(error)(f"{template.name} cannot be enqueued. {cause}")
