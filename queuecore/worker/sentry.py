"""Sentry, if the program has set it up. It is never imported from here."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache, partial
from typing import Any

from queuecore.model.job import Job
from queuecore.model.masking.logs import scrubber_for

FLUSH_SECONDS = 2
FAILURE_ACTION = "job_failed"  # Of the line that the worker logs for a final failure.
# The scopes of the attempt that ran in this context. Its failure is judged after it has left them.
_last: ContextVar[tuple[Any, Any] | None] = ContextVar("queuecore_sentry", default=None)


def is_imported() -> bool:
    return hasattr(sys.modules.get("sentry_sdk"), "isolation_scope")  # From version 2 on.


@contextmanager
def job_scope(job: Job) -> Iterator[None]:
    """What a job sets, such as its user, tags and breadcrumbs, goes with it."""
    if not (sdk := _sdk()):
        yield
        return
    with _new_scopes(sdk, job) as scopes:
        _last.set(scopes)
        yield


def capture_failure(job: Job, reason: str, error: BaseException | None) -> None:
    """Sends the one event of a job that has failed for good. It never raises."""
    if not (sdk := _sdk()):
        return
    with suppress(BaseException), _scope_of(sdk, job), sdk.new_scope() as scope:
        _describe(scope, job)  # The jobs of a batch have shared a scope.
        scope.add_event_processor(partial(_masked, job))
        if error is None or error.__traceback__ is None:
            # With no stack to go by, Sentry would put every job's timeouts in one issue.
            scope.fingerprint = [job.name, reason if error is None else type(error).__name__]
        if error is None:
            sdk.capture_message(reason, "error")
        else:
            sdk.capture_exception((type(error), error, error.__traceback__))


def capture_logged(record: logging.LogRecord) -> None:
    """For a line of a worker's monitor, which is a program of its own and has no Sentry."""
    facts = vars(record)
    if facts.get("action") == FAILURE_ACTION:
        job = Job(facts["queue"], facts["job_id"], {"name": facts["job_name"]})
        job.fields["atm"] = str(facts.get("attempt", 1) - 1)
        capture_failure(job, record.getMessage().partition(") failed: ")[2], None)


def flush() -> None:
    """Before a process ends without Python's exit handlers."""
    if sdk := _sdk():
        with suppress(Exception):
            sdk.flush(FLUSH_SECONDS)


def _sdk() -> Any:
    if not (is_imported() and (sdk := sys.modules["sentry_sdk"]).is_initialized()):
        return None
    _ignore_failure_logs(sdk.get_global_scope())
    return sdk


@cache
def _ignore_failure_logs(global_scope: Any) -> None:
    """Version 2 would make a second event of the line that the worker logs."""

    def drop(event: Any, hint: Any) -> Any:
        record: logging.LogRecord | None = hint.get("log_record")
        is_ours = record is not None and record.name == "queuecore.worker"
        return None if is_ours and getattr(record, "action", "") == FAILURE_ACTION else event

    global_scope.add_event_processor(drop)


@contextmanager
def _new_scopes(sdk: Any, job: Job) -> Iterator[tuple[Any, Any]]:
    with sdk.isolation_scope() as isolation:
        current = sdk.get_current_scope()
        isolation.clear_breadcrumbs()
        isolation.set_new_propagation_context()
        current.set_new_propagation_context()
        _describe(current, job)
        yield isolation, current


@contextmanager
def _scope_of(sdk: Any, job: Job) -> Iterator[None]:
    if last := _last.get():
        with sdk.scope.use_isolation_scope(last[0]), sdk.scope.use_scope(last[1]):
            yield
    else:  # It never ran, or it did in a process that is gone.
        with _new_scopes(sdk, job):
            yield


def _describe(scope: Any, job: Job) -> None:
    scope.set_transaction_name(job.name, "task")
    scope.set_tag("queue", job.queue)
    scope.set_context("job", {"id": job.id, "queue": job.queue, "attempt": job.attempts_made + 1})


def _masked(job: Job, event: Any, hint: Any) -> Any:
    scrub = scrubber_for(job)
    for raised in event.get("exception", {}).get("values", ()):
        raised["value"] = scrub(raised.get("value") or "")
        raised["mechanism"] = {**(raised.get("mechanism") or {}), "handled": False}
    if "message" in event:
        event["message"] = scrub(event["message"])
    if "fingerprint" in event:
        event["fingerprint"] = list(map(scrub, event["fingerprint"]))
    return event
