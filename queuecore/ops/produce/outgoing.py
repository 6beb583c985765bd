"""Showing new jobs to middleware, and storing the headers that it gives them."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any, Self

from queuecore.errors import InvalidInput
from queuecore.model import jsontext
from queuecore.model.job import HEADERS, TRACE_CONTEXT, Job
from queuecore.model.keys import QueueRef
from queuecore.model.middleware import OutgoingJob, methods_of
from queuecore.model.stored_options import check_headers
from queuecore.ops.produce.plans import Entry, dump_opts


class Outgoing:
    """One call that adds jobs. Enter it around the writing, be that to Redis or to an outbox."""

    def __init__(self, queue: QueueRef) -> None:
        self._queue = queue
        self._jobs: list[OutgoingJob] = []
        self._around = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *raised: Any) -> None:
        self._around.__exit__(*raised)  # Middleware cannot make a failed add look like a success.

    def with_headers(self, entries: list[Entry]) -> list[Entry]:
        """Calls the middleware the first time. A flow that is planned again keeps its headers."""
        middleware = self._queue.middleware
        if not (middleware and entries):
            return entries
        if not self._jobs:
            self._jobs = [_job_of(self._queue, entry) for entry in entries]
            for one in middleware:
                for on_add in methods_of([one], "on_add"):
                    for job in self._jobs:
                        on_add(job)
                for around_add in methods_of([one], "around_add"):
                    self._around.enter_context(around_add(list(self._jobs)))
        return [_with_context(entry, job) for entry, job in zip(entries, self._jobs, strict=True)]

    def added(self, jobs: Sequence[Job]) -> None:
        for outgoing, job in zip(self._jobs, jobs, strict=False):
            outgoing.id, outgoing.state = job.id, job.state


def without_context(entry: Entry) -> Entry:
    """What tells one job from another. A repeated call has another request's headers and trace."""
    name, data, opts, plan = entry
    if f'"{HEADERS}":' not in opts and f'"{TRACE_CONTEXT}":' not in opts:
        return entry
    return name, data, jsontext.dump_text(_other_options(opts)), plan


def _other_options(opts: str) -> dict[str, Any]:
    stored = jsontext.load_object(opts)
    return {key: value for key, value in stored.items() if key not in (HEADERS, TRACE_CONTEXT)}


def _job_of(queue: QueueRef, entry: Entry) -> OutgoingJob:
    name, data, opts, plan_text = entry
    plan = jsontext.load_object(plan_text) if plan_text else {}
    queue_name = plan["queue"].split(":")[-2] if "queue" in plan else queue.name
    fields = {"name": name, "data": data, "opts": opts, "priority": str(plan.get("priority", 0))}
    given, job = Job("", "", fields), OutgoingJob(queue_name, plan.get("id", ""), fields)
    job.headers, job.trace_context = given.headers, given.trace_context
    return job


def _with_context(entry: Entry, job: OutgoingJob) -> Entry:
    name, data, opts, plan = entry
    context: dict[str, Any] = {}
    try:
        if job.headers:
            context[HEADERS] = check_headers(job.headers, "headers")
        if job.trace_context:
            context[TRACE_CONTEXT] = jsontext.dump_text(job.trace_context, "The trace context")
        return name, data, dump_opts(_other_options(opts) | context), plan
    except InvalidInput as error:
        raise type(error)(f"Middleware gave the job {name!r} bad headers. {error}") from None
