"""The ways in which an attempt can end. Each setback is logged as it is made."""

import logging
from collections.abc import Callable
from datetime import timedelta
from typing import NamedTuple

from queuecore.model.job import Job
from queuecore.ops.consume import outcomes
from queuecore.ops.consume.outcomes import Finish
from queuecore.worker.logs import report
from queuecore.worker.policy import Policy

_NO_HANDLER = "No handler for"


class Setback(NamedTuple):
    """Any ending but success."""

    finish: Finish | None  # None: the job is no longer ours to finish.
    spends_attempt: bool = False
    hold_ms: int = 0  # Hold the whole queue back this long.
    may_be_from_stop: bool = False  # An error that a stop signal to its subprocess would explain.


Outcome = Finish | Setback  # A plain Finish is a success.


def failure(
    job: Job,
    policy: Policy,
    reason: str,
    trace: str,
    error: BaseException,
    is_final: bool = False,
    backoff_ms: Callable[[], int] | None = None,
) -> Setback:
    """Spends an attempt. The job runs again if it has another, unless `is_final`."""
    number = job.attempts_made + 1
    if is_final or policy.is_last_attempt(job):
        wait_ms = None
        report(logging.ERROR, "job_failed", f"failed: {reason}", job, error, attempt=number)
    else:
        wait_ms = backoff_ms() if backoff_ms else policy.backoff_ms(job)
        message = f"failed, and runs again in {in_words(wait_ms)}: {reason}"
        report(logging.WARNING, "job_retrying", message, job, error, attempt=number)
    return Setback(outcomes.failed(job, reason, trace, wait_ms, type(error)), spends_attempt=True)


def refusal(job: Job, reason: str) -> Setback:
    """Fails a job for good, for a cause that has no trace."""
    report(logging.ERROR, "job_failed", f"failed: {reason}", job, attempt=job.attempts_made + 1)
    return Setback(outcomes.failed(job, reason, "", None), spends_attempt=True)


def cancellation(job: Job, reason: str) -> Setback:
    """For a job that is not to start at all."""
    report(logging.INFO, "job_dropped", f"is cancelled. {reason}", job)
    return Setback(outcomes.cancelled(job, reason))


def internal_error(job: Job, error: BaseException) -> Setback:
    """The last resort, for when the real outcome cannot be built. It cannot itself fail."""
    reason = f"The worker could not work out how this attempt ended: {type(error).__name__}."
    report(logging.ERROR, "job_failed", f"failed: {reason}", job, error)
    return Setback(outcomes.set_aside(job, reason), spends_attempt=True)


def postponement(job: Job, delay_ms: int, note: str) -> Setback:
    report(logging.INFO, "job_postponed", f"is put off for {in_words(delay_ms)}: {note}", job)
    return Setback(outcomes.postponed(job, delay_ms, note))


def hand_back(job: Job, why: str = "unfinished") -> Setback:
    report(logging.WARNING, "job_handed_back", f"goes back to its queue {why}.", job)
    return Setback(outcomes.handed_back(job))


def rate_limit(job: Job, hold_ms: int, reason: str) -> Setback:
    message = (
        f"holds its {'group' if job.group else 'queue'} back for {in_words(hold_ms)}: {reason}"
    )
    report(logging.INFO, "rate_limited", message, job)
    if job.group:
        return Setback(outcomes.holding_group(job, hold_ms))
    return Setback(outcomes.handed_back(job), hold_ms=hold_ms)


def unhandled(job: Job, max_wait_ms: int) -> Setback:
    """The job may be meant for another worker, or for the next deploy."""
    max_wait, note, waited = in_words(max_wait_ms), job.note or "", 0
    if not is_unhandled(job):
        note = f"{_NO_HANDLER} {job.name!r} so far. It fails if none turns up within {max_wait}."
        report(logging.WARNING, "job_unhandled", "has no handler here, and is put off.", job)
    elif job.noted_at and job.started_at:
        waited = (job.started_at - job.noted_at) // timedelta(milliseconds=1)
    if waited >= max_wait_ms:
        return refusal(job, f"{_NO_HANDLER} {job.name!r} turned up within {max_wait}.")
    delay_ms = min(max(waited // 4, 1000), 60_000, max_wait_ms - waited)
    return Setback(outcomes.postponed(job, delay_ms, note))


def is_unhandled(job: Job) -> bool:
    """Whether the last worker to claim it had no handler for it."""
    return (job.note or "").startswith(_NO_HANDLER)


def timed_out_after(job: Job, policy: Policy) -> str:
    return f"Timed out after {in_words(policy.timeout_ms_of(job) or 0)}."


def in_words(ms: float) -> str:
    return f"{ms / 3_600_000:g} h" if ms >= 3_600_000 else f"{ms / 1000:g} s"
