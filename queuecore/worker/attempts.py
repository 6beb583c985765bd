"""Calling a handler, and judging what it returned or raised."""

import asyncio
import json
import logging
import sys
import threading
import traceback
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from types import CoroutineType, FrameType
from typing import Any, NamedTuple

from queuecore import outcomes
from queuecore.errors import InvalidInput, UnreadableJob
from queuecore.outcomes import Finish
from queuecore.times import to_ms
from queuecore.worker.exceptions import DoNotRetry, Evicted, RateLimited, RetryLater
from queuecore.worker.job import CURRENT, RunningJob
from queuecore.worker.logs import report

_OUR_FILES = str(Path(__file__).parent)
_NO_HANDLER = "No handler for"


class Setback(NamedTuple):
    """Any ending but success."""

    finish: Finish
    spends_attempt: bool = False
    rate_limit_ms: int = 0  # Hold the whole queue back this long.


# A plain Finish is a success. None: the job was stopped, and its handler has no say.
Outcome = Finish | Setback | None


def call_handler(job: RunningJob) -> Any:
    """Run a job in this thread, in a context that is the job's own."""
    CURRENT.set(job)
    job.data  # noqa: B018 - unreadable data fails the job before it runs.
    result = job.handler.call(job)
    return asyncio.run(result) if type(result) is CoroutineType else result


def attempt(job: RunningJob) -> Outcome:
    if job.stop_reason is not None:
        return None
    try:
        return judge_result(job, call_handler(job))
    except BaseException as error:
        return judge_error(job, error)
    finally:
        if job.last_write is not None:
            job.last_write.result()


def judge_result(job: RunningJob, result: Any) -> Outcome:
    try:
        return outcomes.completed(job, result, job.handler.limits)
    except InvalidInput as error:
        # The work is done. A retry would do it again, and return the same.
        return refuse(job, str(error))


def judge_error(job: RunningJob, error: BaseException) -> Outcome:
    if job.stop_reason is not None:
        return None
    if isinstance(error, Evicted):
        return judge_stop(job, "shutdown")
    if isinstance(error, RetryLater):
        return postpone(job, error.delay_ms, str(error))
    if isinstance(error, RateLimited):
        message = f"holds its queue back for {_in_words(error.duration_ms)}: {error}"
        report(logging.INFO, "rate_limited", message, job)
        return Setback(outcomes.handed_back(job), rate_limit_ms=error.duration_ms)
    # The worker's own frames would be the same in every trace.
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename.startswith(_OUR_FILES):
        frames = frames.tb_next
    trace = "".join(traceback.format_exception(error.with_traceback(frames)))
    return _fail(job, error, trace)


def judge_stop(job: RunningJob, reason: str) -> Outcome:
    """What becomes of a job that is being stopped. Call it before its handler unwinds."""
    if reason == "timeout":
        error = TimeoutError(f"Timed out after {_in_words(job.timeout_ms or 0)}.")
        stack = "".join(_where_it_is(job).format())
        return _fail(
            job, error, f"Traceback (most recent call last):\n{stack}TimeoutError: {error}\n"
        )
    if reason == "shutdown":
        report(logging.WARNING, "job_handed_back", "goes back to its queue unfinished.", job)
        return Setback(outcomes.handed_back(job))
    if reason == "cancelled":
        report(logging.INFO, "job_cancelled", "was cancelled.", job)
    else:
        report(logging.WARNING, "lease_lost", "has lost its lease, and is being stopped.", job)
    return None


def judge_unhandled(job: RunningJob, patience_ms: int) -> Outcome:
    """The job may be meant for another worker, or for the next deploy."""
    patience, note, waited = _in_words(patience_ms), job.note or "", 0
    if not note.startswith(_NO_HANDLER):
        note = f"{_NO_HANDLER} {job.name!r} so far. It fails if none turns up within {patience}."
        report(logging.WARNING, "job_unhandled", "has no handler here, and is put off.", job)
    elif job.noted_at and job.started_at:
        waited = (job.started_at - job.noted_at) // timedelta(milliseconds=1)
    if waited >= patience_ms:
        return refuse(job, f"{_NO_HANDLER} {job.name!r} turned up within {patience}.")
    delay_ms = min(max(waited // 4, 1000), 60_000, patience_ms - waited)
    return Setback(outcomes.postponed(job, delay_ms, note))


def postpone(job: RunningJob, delay_ms: int, note: str) -> Setback:
    report(logging.INFO, "job_postponed", f"is put off for {_in_words(delay_ms)}: {note}", job)
    return Setback(outcomes.postponed(job, delay_ms, note))


def refuse(job: RunningJob, reason: str) -> Setback:
    """Fail a job for good, for a cause that has no trace."""
    report(logging.ERROR, "job_failed", f"failed: {reason}", job, attempt=job.attempt)
    return Setback(outcomes.failed(job, reason, "", None), spends_attempt=True)


def pack(outcome: Outcome) -> bytes:
    """An outcome as an isolated job's process sends it."""
    assert outcome is not None
    finish, *rest = outcome if isinstance(outcome, Setback) else (outcome,)
    return json.dumps([finish.value, finish.plan, *rest]).encode()


def unpack(job: RunningJob, packed: bytes) -> Outcome:
    value, plan, *rest = json.loads(packed)
    finish = Finish(job, value, plan)
    return Setback(finish, *rest) if rest else finish


def _fail(job: RunningJob, error: BaseException, trace: str) -> Setback:
    reason = _reason(error)
    if job.is_last_attempt or isinstance(error, DoNotRetry | UnreadableJob):
        wait_ms = None
        report(logging.ERROR, "job_failed", f"failed: {reason}", job, error, attempt=job.attempt)
    else:
        wait_ms = _backoff_ms(job, error)
        message = f"failed, and runs again in {_in_words(wait_ms)}: {reason}"
        report(logging.WARNING, "job_retrying", message, job, error, attempt=job.attempt)
    return Setback(outcomes.failed(job, reason, trace, wait_ms, type(error)), spends_attempt=True)


def _reason(error: BaseException) -> str:
    """The message alone, as BullMQ stores it, unless that would say too little."""
    kind = type(error).__name__
    with suppress(Exception):
        message = str(error)
        is_repr = isinstance(error, KeyError) or message.startswith(("(", "{"))
        return f"{kind}: {message}" if is_repr else message or kind
    return kind


def _backoff_ms(job: RunningJob, error: BaseException) -> int:
    own, policy = job.opts.get("backoff"), job.handler.policy
    # Any other type names a strategy in the worker's code, as it does for BullMQ.
    is_custom = isinstance(own, dict) and own.get("type") not in ("fixed", "exponential")
    if policy.custom_backoff and (own is None or is_custom):
        try:
            return to_ms(policy.custom_backoff(job, error), "A backoff")
        except Exception as mistake:
            report(logging.ERROR, "backoff_failed", "has a broken backoff.", job, mistake)
            return outcomes.backoff_ms({"type": "exponential", "delay": 1000}, job.attempt)
    return outcomes.backoff_ms(policy.backoff if own is None else own, job.attempt)


def _where_it_is(job: RunningJob) -> traceback.StackSummary:
    frames: list[tuple[FrameType, int]] = []
    if isinstance(job.runner, asyncio.Task):
        awaited: Any = job.runner.get_coro()
        while frame := getattr(awaited, "cr_frame", None):
            frames.append((frame, frame.f_lineno))
            awaited = awaited.cr_await
    elif job.runner and not job.handler.policy.isolated:
        frames = list(traceback.walk_stack(sys._current_frames()[job.runner]))[::-1]
    ours = (_OUR_FILES, threading.__file__)
    return traceback.StackSummary.extract(
        entry for entry in frames if not entry[0].f_code.co_filename.startswith(ours)
    )


def _in_words(ms: int) -> str:
    return f"{ms / 3_600_000:g} h" if ms >= 3_600_000 else f"{ms / 1000:g} s"
