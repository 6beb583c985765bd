"""Runs an action: check the right, validate, record, take effect, complete the record."""

from collections.abc import Mapping
from typing import Any

from queuecore import ops
from queuecore.errors import Conflict, InvalidInput, QueueError, RedisRefused, RedisUnavailable
from queuecore.ops import require_supported
from queuecore.ops.manage.changed_jobs import on_jobs_changed
from queuecore.ops.manage.teardown import StillArriving
from queuedeck import wording
from queuedeck.auth.access import Caller, Permission
from queuedeck.errors import Forbidden, ReadOnly
from queuedeck.models import AuditEntry
from queuedeck.services import audit
from queuedeck.services.actions import confirming
from queuedeck.services.catalogue import Action, Call, Question, Result, get_action
from queuedeck.services.queries.scope import open_job_or_stand_in, open_queue
from queuedeck.services.serializers import validate
from queuedeck.sql import storable

IN_A_QUEUE = ("job", "queue", "scheduler", "group")
COUNT_SECONDS = 10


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
        token = _prepare(action, call, {"reason": reason, **(arguments or {})})
    except Forbidden as error:
        # Someone with no access at all must not be able to fill the log.
        if not isinstance(error, ReadOnly) and caller.may(Permission.VIEW):
            audit.finish(_begin(action, call, name), AuditEntry.Outcome.DENIED, str(error))
        raise

    audit_name = action.audit_as(call) if action.audit_as else name
    if audit_name is None:
        return action.effect(call, **call.arguments)

    call.entry = _begin(action, call, audit_name)
    changed = 0

    def record_slice(job_ids: list[str]) -> None:
        nonlocal changed
        changed += len(job_ids)
        audit.link_jobs(call.entry, call.queue_name, job_ids)

    try:
        with on_jobs_changed(record_slice):
            result = _take_effect(action, call, token)
    except Exception as error:
        if changed and isinstance(error, RedisUnavailable | RedisRefused):
            # The slice that was under way may have gone through as well.
            error.args = (f"{error} It stopped midway, after at least {wording.jobs(changed)}.",)
        audit.finish(call.entry, *_outcome_of(error), getattr(error, "changed", changed or None))
        raise
    if result.finished:
        call.entry.target = call.entry.target or storable(result.target)
        audit.link_jobs(call.entry, call.queue_name, result.job_ids)
        audit.finish(
            call.entry, AuditEntry.Outcome.DONE, result.detail or result.message, result.count
        )
    return result


def _take_effect(action: Action, call: Call, token: str | None) -> Result:
    if action.check:
        action.check(call, call.arguments)
    if not token:
        return action.effect(call, **call.arguments)
    call.confirmation = confirming.find(action, call, token)
    try:
        result = action.effect(call, **call.arguments)
    except (Conflict, StillArriving):
        confirming.outdate(call.confirmation)
        raise
    confirming.discard(call.confirmation)
    return result


def ask_first(
    caller: Caller,
    name: str,
    queue: str | None = None,
    target: str | int = "",
    arguments: Mapping[str, Any] | None = None,
    seconds: float = COUNT_SECONDS,
) -> Question:
    """The question to put before an action. It changes nothing in Redis.

    With the `confirmation` of an earlier question among the arguments, it goes on with that one.
    """
    action = get_action(name)
    call = Call(caller, queue or "", str(target), {}, action.subject, count_seconds=seconds)
    token = _prepare(action, call, arguments or {})
    if action.confirm is None:
        raise InvalidInput(f"{name} asks no question.")
    if action.selects is None:
        return Question(action.confirm(call))
    asked = call.asked = confirming.begin(action, call, token)
    try:
        text = action.confirm(call)
    except QueueError as error:
        if not isinstance(error, Conflict):  # Then another request is using it.
            confirming.discard(asked)
        raise
    percent = 100 if asked.is_complete else asked.scan_percent
    return Question(text, asked.token, asked.total, asked.is_complete, percent)


def _prepare(action: Action, call: Call, given: Mapping[str, Any]) -> str | None:
    """Returns the token of a confirmation, if one was given."""
    caller, queue = call.caller, call.queue_name or None
    # The right comes before validation, so that a refusal does not depend on the input.
    caller.require(Permission.VIEW if action.authorize else action.permission, queue)
    if queue is None and action.subject in IN_A_QUEUE:
        raise InvalidInput("queue is required.")

    try:
        call.arguments = validate(action.serializer, given)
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
        call.job = open_job_or_stand_in(caller, call.queue_name, call.target)
        call.target = call.job.id
        caller.require(permission, queue, call.job)
    elif action.subject in IN_A_QUEUE and not action.creates:
        open_queue(caller, call.queue_name)
    # The effect would be refused too, but only after a question, or as an operation that has begun.
    if queue and permission.writes and not action.creates:
        ops.run(call.queue, require_supported)
    token: str | None = call.arguments.pop("confirmation", None)
    return token


def _begin(action: Action, call: Call, name: str) -> AuditEntry:
    kept = {
        key: call.arguments[key]
        for key, argument in action.arguments.items()
        if argument.audited and call.arguments.get(key) is not None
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
    if isinstance(error, RedisUnavailable | RedisRefused | StillArriving):
        return AuditEntry.Outcome.FAILED, str(error)
    if isinstance(error, Forbidden):
        return AuditEntry.Outcome.DENIED, str(error)
    if isinstance(error, InvalidInput):
        # Its message may quote the input, which may hold a secret.
        return AuditEntry.Outcome.REFUSED, "The input was not valid."
    if isinstance(error, QueueError):
        return AuditEntry.Outcome.REFUSED, str(error)
    return AuditEntry.Outcome.FAILED, f"Unexpected {type(error).__name__}."
