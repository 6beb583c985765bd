"""OpenTelemetry tracing, as middleware. It needs the `otel` extra.

The context travels in the job option that bullmq-otel uses, so a trace crosses to and from Node.
"""

import os
import threading
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

try:
    from opentelemetry import context, propagate, trace
    from opentelemetry.trace import Link, Span, SpanKind, StatusCode, TracerProvider
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator
except ImportError as error:
    raise ImportError("Tracing needs the extra: pip install 'queuedeck[otel]'") from error

from queuecore.model.error_classes import class_path
from queuecore.model.masking.logs import scrubber_for
from queuecore.model.middleware import OutgoingJob
from queuecore.model.traces import FAN_OUT, OWN_TRACE, starts_own_trace
from queuecore.worker import JobSuspended, RateLimited, RetryLater, RunningJob, format_error

__all__ = ["Tracing"]

FLUSH_MS = 2000
MAX_STARTS_IN_TRACE = 100  # A job that puts itself off may go on for ever.
_REMEMBERED_TRACES = 10_000
_NO_FAILURES = (RetryLater, RateLimited, JobSuspended)
_W3C = TraceContextTextMapPropagator()


class Tracing:
    """Middleware that makes a span for each call that adds jobs, and one for each attempt.

    Args:
        tracer_provider: The global one, unless given.
        max_jobs_in_trace: Once a process has added so many jobs to one trace, each further job
            gets a trace of its own, with a link to that one.
    """

    def __init__(
        self, tracer_provider: TracerProvider | None = None, max_jobs_in_trace: int = 100
    ) -> None:
        self._provider = tracer_provider
        self._tracer = trace.get_tracer("queuedeck", tracer_provider=tracer_provider)
        self._max_jobs = max_jobs_in_trace
        self._jobs_in_trace: OrderedDict[int, int] = OrderedDict()
        self._worker_pid = 0
        self._reset_lock()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset_lock)

    @contextmanager
    def around_add(self, jobs: list[OutgoingJob]) -> Iterator[None]:
        first, is_batch = jobs[0], len(jobs) > 1
        attributes = _attributes("send", first.queue)
        if is_batch:
            attributes["messaging.batch.message_count"] = len(jobs)
        if all(job.name == first.name for job in jobs):
            attributes["messaging.queuedeck.job.name"] = first.name
        span = self._tracer.start_span(f"send {first.queue}", None, SpanKind.PRODUCER, attributes)
        try:
            self._inject(span, jobs)
            yield
            if not is_batch and first.id:
                span.set_attribute("messaging.message.id", first.id)
        except Exception as error:
            _record(span, first, error)
            raise
        finally:
            span.end()

    @contextmanager
    def around(self, job: RunningJob) -> Iterator[None]:
        parent, links = _extract(job)
        attributes: dict[str, Any] = _attributes("process", job.queue) | {
            "messaging.message.id": job.id,
            "messaging.queuedeck.job.name": job.name,
            "messaging.queuedeck.job.attempt": job.attempt,
        }
        name = f"process {job.queue}"
        span = self._tracer.start_span(name, parent, SpanKind.CONSUMER, attributes, links)
        token = context.attach(trace.set_span_in_context(span, parent))
        try:
            if not trace.get_current_span(parent).get_span_context().is_valid:
                _keep_trace(job)
            yield
        except BaseException as error:
            if not job.should_stop and not isinstance(error, _NO_FAILURES):
                _record(span, job, error)
            raise
        finally:
            if job.stop_reason == "timeout":
                _record(span, job, TimeoutError("The attempt timed out."))
            elif job.stop_reason:
                span.set_attribute("messaging.queuedeck.job.stop_reason", job.stop_reason)
            context.detach(token)
            span.end()
            if self._worker_pid not in (0, os.getpid()):  # An isolated job's process ends with it.
                self._flush()

    def on_start(self) -> None:
        self._worker_pid = os.getpid()

    def on_stop(self) -> None:
        self._flush()  # A supervised process does not run Python's exit handlers.

    def _flush(self) -> None:
        if flush := getattr(self._provider or trace.get_tracer_provider(), "force_flush", None):
            flush(FLUSH_MS)

    def _inject(self, span: Span, jobs: list[OutgoingJob]) -> None:
        carrier: dict[str, str] = {}
        propagate.inject(carrier, trace.set_span_in_context(span))
        if not carrier:
            return
        if self._count(span.get_span_context().trace_id, len(jobs)) > self._max_jobs:
            carrier[FAN_OUT] = "1"
        for job in jobs:
            if not job.opts.get("omc"):  # BullMQ's omitContext.
                job.trace_context = carrier

    def _count(self, trace_id: int, jobs: int) -> int:
        counts = self._jobs_in_trace
        with self._lock:
            counts[trace_id] = total = counts.pop(trace_id, 0) + jobs
            if len(counts) > _REMEMBERED_TRACES:
                counts.popitem(last=False)
        return total if trace_id else 0

    def _reset_lock(self) -> None:
        self._lock = threading.Lock()


def _attributes(operation: str, queue: str) -> dict[str, Any]:
    return {
        "messaging.system": "queuedeck",
        "messaging.operation.name": operation,
        "messaging.operation.type": operation,
        "messaging.destination.name": queue,
    }


def _extract(job: RunningJob) -> tuple[context.Context, list[Link]]:
    """An attempt's parent, and its link to the span that added the job."""
    parent = propagate.extract(job.trace_context, context.Context())
    sender = trace.get_current_span(parent).get_span_context()
    if job.attempts_started % MAX_STARTS_IN_TRACE == 1 and job.attempts_started > 1:
        parent = trace.set_span_in_context(trace.INVALID_SPAN, parent)
    elif own := job.fields.get(OWN_TRACE):
        parent = _W3C.extract({"traceparent": own}, parent)
    elif starts_own_trace(job):
        parent = trace.set_span_in_context(trace.INVALID_SPAN, parent)
    return parent, [Link(sender)] if sender.is_valid else []


def _keep_trace(job: RunningJob) -> None:
    """So that its further attempts, and its page in the console, find the trace."""
    carrier: dict[str, str] = {}
    _W3C.inject(carrier)
    if carrier:
        job.store_field(OWN_TRACE, carrier["traceparent"])


def _record(span: Span, job: RunningJob | OutgoingJob, error: BaseException) -> None:
    """As `record_exception`, with secrets masked as in the worker's log."""
    if not span.is_recording():
        return
    scrub, kind = scrubber_for(job), class_path(type(error)).removeprefix("builtins.")
    message = ""
    with suppress(Exception):
        message = scrub(str(error))
    details = {"exception.message": message, "exception.stacktrace": scrub(format_error(error))}
    span.add_event("exception", {"exception.type": kind, **details})
    span.set_attribute("error.type", kind)
    span.set_status(StatusCode.ERROR, message)
