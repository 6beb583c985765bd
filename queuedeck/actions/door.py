"""Runs an action: check the right, validate, record, take effect, complete the record."""

from collections.abc import Mapping
from typing import Any

from queuecore.errors import InvalidInput, QueueError, RedisRefused, RedisUnavailable
from queuecore.scripts import require_supported
from queuedeck import audit
from queuedeck.access import Caller, Permission
from queuedeck.actions.arguments import clean_arguments
from queuedeck.actions.registry import REASON, Action, Call, Result, get_action
from queuedeck.errors import Forbidden, ReadOnly
from queuedeck.models import AuditEntry
from queuedeck.reads.scope import open_job, open_queue
from queuedeck.sql import storable

IN_A_QUEUE = ("job", "queue", "scheduler")


def perform(
    caller: Caller,
    name: str,
    queue: str | None = None,
    target: str | int = "",
    arguments: Mapping[str, Any] | None = None,
    reason: str = "",
) -> Result:
    """Raises a QueueError whose message names the cause. `reason` may also be an argument."""
    action = get_action(name)
    call = Call(caller, queue or "", str(target), {}, action.subject)
    try:
        _prepare(action, call, {"reason": reason, **(arguments or {})})
    except Forbidden as error:
        # Someone with no access at all must not be able to fill the log.
        if not isinstance(error, ReadOnly) and caller.may(Permission.VIEW):
            audit.finish(_begin(action, call, name), AuditEntry.Outcome.DENIED, str(error))
        raise

    audit_name = action.audit_as(call) if action.audit_as else name
    if audit_name is None:
        return action.effect(call, **call.arguments)

    call.entry = _begin(action, call, audit_name)
    try:
        result = action.effect(call, **call.arguments)
    except Exception as error:
        audit.finish(call.entry, *_outcome_of(error))
        raise
    if result.finished:
        call.entry.target = call.entry.target or storable(result.target)
        audit.link_jobs(call.entry, call.queue_name, result.job_ids)
        audit.finish(call.entry, AuditEntry.Outcome.DONE, result.message, result.count)
    return result


def confirmation(
    caller: Caller,
    name: str,
    queue: str | None = None,
    target: str | int = "",
    arguments: Mapping[str, Any] | None = None,
) -> str | None:
    """The question to ask first, with the queue's name and the count. Changes nothing."""
    action = get_action(name)
    call = Call(caller, queue or "", str(target), {}, action.subject)
    _prepare(action, call, arguments or {})
    return action.confirm(call) if action.confirm else None


def _prepare(action: Action, call: Call, given: Mapping[str, Any]) -> None:
    caller, queue = call.caller, call.queue_name or None
    # The right comes before validation, so that a refusal does not depend on the input.
    caller.require(Permission.VIEW if action.authorize else action.permission, queue)
    if queue is None and action.subject in IN_A_QUEUE:
        raise InvalidInput("queue is required.")

    try:
        call.arguments = clean_arguments([*action.arguments, REASON], given)
    except InvalidInput:
        caller.require(action.permission, queue)
        raise
    call.reason = call.arguments.pop("reason") or ""
    permission = (
        action.permission_for(call.arguments) if action.permission_for else action.permission
    )
    if action.authorize:
        action.authorize(call)
    elif permission is not action.permission:
        caller.require(permission, queue)

    if action.subject == "job":
        call.job = open_job(caller, call.queue_name, call.target)
        caller.require(permission, queue, call.job)
    elif action.subject in IN_A_QUEUE and not action.creates:
        open_queue(caller, call.queue_name)
    # The effect would be refused too, but only after a question, or as an operation that has begun.
    if queue and permission.writes and not action.creates:
        call.queue.run(require_supported(call.queue))


def _begin(action: Action, call: Call, name: str) -> AuditEntry:
    kept = {
        argument.name: call.arguments[argument.name]
        for argument in action.arguments
        if argument.audited and call.arguments.get(argument.name) is not None
    }
    return audit.begin(
        call.caller,
        name,
        queue=call.queue_name,
        subject=call.subject,
        target=call.target,
        arguments=kept | call.audited,
        reason=call.reason,
    )


def _outcome_of(error: Exception) -> tuple[str, str]:
    if isinstance(error, RedisUnavailable | RedisRefused):
        return AuditEntry.Outcome.FAILED, str(error)
    if isinstance(error, Forbidden):
        return AuditEntry.Outcome.DENIED, str(error)
    if isinstance(error, InvalidInput):
        # Its message may quote the input, which may hold a secret.
        return AuditEntry.Outcome.REFUSED, "The input was not valid."
    if isinstance(error, QueueError):
        return AuditEntry.Outcome.REFUSED, str(error)
    return AuditEntry.Outcome.FAILED, f"Unexpected {type(error).__name__}."
