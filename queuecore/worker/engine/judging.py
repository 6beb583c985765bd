"""Turning what a handler returned or raised into an outcome."""

import logging
from typing import Any

from queuecore.errors import InvalidInput, UnreadableJob
from queuecore.model.times import to_ms
from queuecore.ops.consume import outcomes
from queuecore.ops.workflows.storing import failed_by_wait
from queuecore.worker.engine import outcome
from queuecore.worker.engine.attempt import Attempt
from queuecore.worker.engine.batch import Batch
from queuecore.worker.engine.outcome import Outcome, Setback
from queuecore.worker.exceptions import DoNotRetry, RateLimited, RetryLater, unwrap_group
from queuecore.worker.logs import report
from queuecore.worker.stacks import format_error, format_stack, reason_of
from queuecore.worker.workflows.errors import WaitFailed
from queuecore.worker.workflows.replay import Replay

STUCK = "Its handler could not be stopped, so it is not tried again."


def judge(attempt: Attempt, result: Any = None, error: BaseException | None = None) -> Outcome:
    """Never raises. A handler that was told to stop has no say."""
    try:
        if type(attempt) is Batch:
            return _judge_batch(attempt, error)
        if attempt.stop_reason:
            return judge_stop(attempt)
        if attempt.replay and (setback := _judge_workflow(attempt, attempt.replay, error)):
            return setback
        if error is not None:
            return _judge_error(attempt, error)
        try:
            return outcomes.completed(attempt.job, result, attempt.handler.limits)
        except InvalidInput as invalid:
            # The work is done. A retry would do it again, and return the same.
            return outcome.refusal(attempt.job, str(invalid))
    except BaseException as unexpected:
        return outcome.internal_error(attempt.job, unexpected)


def _judge_batch(batch: Batch, error: BaseException | None) -> Setback:
    batch.close()
    batch.outcomes = [
        judge(member, ending.result, error if ending.is_open else ending.error)
        for member, ending in zip(batch.members, batch.endings, strict=True)
    ]
    batch.endings = []  # An error's trace leads back to the batch.
    return Setback(None)


def judge_stop(attempt: Attempt, is_stuck: bool = False) -> Setback:
    """`is_stuck`: the handler runs on, and so will its process."""
    if attempt.stop_reason == "shutdown":
        return outcome.hand_back(attempt.job)
    if attempt.stop_reason != "timeout":
        return Setback(None)  # Cancelled or lost. The lease renewer has logged it.
    reason, trace = describe_timeout(attempt, STUCK if is_stuck else "")
    return _failure(attempt, TimeoutError(reason), reason, trace, is_final=is_stuck)


def describe_timeout(attempt: Attempt, remark: str = "") -> tuple[str, str]:
    """The reason and the trace."""
    words = [outcome.timed_out_after(attempt.job, attempt.handler.policy), remark]
    if attempt.blocked_loop:
        words.insert(1, "It blocked the worker's event loop.")
    reason = " ".join(filter(None, words))
    return reason, format_stack(attempt.stack, f"TimeoutError: {reason}")


def _judge_workflow(
    attempt: Attempt, replay: Replay, error: BaseException | None
) -> Setback | None:
    """A handler cannot undo a suspension or a lost lease by catching it."""
    job = attempt.job
    if replay.refusal:
        report(logging.WARNING, "step_refused", f"had a step refused: {replay.refusal}.", job)
        return Setback(None)
    for write in replay.close(None if replay.is_suspended else error):
        attempt.writer.write_field(job, write.field, write.record)
    if replay.is_suspended:
        report(logging.DEBUG, "job_suspended", "is suspended.", job)
        return Setback(replay.suspension())
    if error is None and replay.unawaited:
        return outcome.refusal(job, f"The handler never awaited {min(replay.unawaited)!r}.")
    if error and issubclass(type(cause := unwrap_group(error)), WaitFailed):
        failure = _judge_error(attempt, error)
        return failure._replace(
            finish=failure.finish and failed_by_wait(failure.finish, vars(cause)["step"])
        )
    return None


def _judge_error(attempt: Attempt, error: BaseException) -> Setback:
    cause = unwrap_group(error)
    kind, job = type(cause), attempt.job  # isinstance() would run the exception's own code.
    if issubclass(kind, RetryLater):
        return outcome.postponement(job, vars(cause)["delay_ms"], str(cause))
    if issubclass(kind, RateLimited):
        return outcome.rate_limit(job, vars(cause)["duration_ms"], str(cause))
    is_final = issubclass(kind, DoNotRetry | UnreadableJob)
    if attempt.is_stopping_by_signal and not is_final:
        return outcome.hand_back(job, f"after a {kind.__name__} during the stop")
    error = cause if is_final else error  # The reason, class and trace are of one exception.
    is_last = is_final or not attempt.policy.retries(error)
    failure = _failure(attempt, error, reason_of(error), format_error(error), is_last)
    return failure._replace(may_be_from_stop=not is_final)


def _failure(
    attempt: Attempt, error: BaseException, reason: str, trace: str, is_final: bool
) -> Setback:
    job, policy, custom = attempt.job, attempt.policy, attempt.handler.declared.custom_backoff

    def backoff_ms() -> int:
        if custom and policy.uses_custom_backoff(job):
            try:
                return to_ms(custom(attempt.view(), error), "A backoff")
            except BaseException as mistake:
                report(logging.ERROR, "backoff_failed", "has a broken backoff.", job, mistake)
        return policy.backoff_ms(job)

    return outcome.failure(job, policy, reason, trace, error, is_final, backoff_ms)
