"""The commands of docs/reference/commands.md: permitted by kind, scoped, masked and audited."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from queuecore import Job, RawJson, ops
from queuecore.commands import Command, Done, find_command, to_payload
from queuecore.commands.arguments import Arguments
from queuecore.errors import InvalidInput
from queuecore.model.states import STATES, check_state
from queuecore.ops.schedulers.records import Scheduler
from queuedeck import exactjson
from queuedeck.auth.access import Permission
from queuedeck.services import fields
from queuedeck.services.actions.adding import new_ids
from queuedeck.services.actions.families import with_descendants
from queuedeck.services.actions.protected_jobs import require_each_job
from queuedeck.services.actions.queues import pause_for
from queuedeck.services.catalogue import Action, Call, Result, action, all_actions
from queuedeck.services.fields import check_request_jobs
from queuedeck.services.job_options import check_new_job
from queuedeck.services.known_queues import remember
from queuedeck.services.masking import JobMask, template_mask
from queuedeck.services.queries.flows import parent_of
from queuedeck.services.queries.job_detail import visible_opts
from queuedeck.services.queries.scope import open_queue
from queuedeck.services.queries.summaries import safe_text
from queuedeck.services.serializers import StrictSerializer

# Arguments that hold no job data.
AUDITED = {"jobName", "state", "delay", "priority", "lifo", "delayed", "grace", "limit"}
AUDITED |= {"concurrency", "max", "duration", "deduplicationId"}
# The states whose jobs a command changes, for those that are no action's.
STATES_CHANGED: dict[str, Callable[[Arguments], Sequence[str]]] = {
    "retryJobs": lambda message: [
        check_state(message.part("opts", "state", "timestamp", "count").get("state", "failed"))
    ],
    "promoteJobs": lambda message: ["delayed"],
    "stopAndRemoveAllJobs": lambda message: [state for state in STATES if state != "active"],
}


def _action_of(command: Command) -> Action | None:
    return next((one for one in all_actions().values() if command.name in one.commands), None)


def _authorize(call: Call) -> None:
    message = call.arguments["message"]
    command = find_command(message)
    call.subject = command.subject
    call.target = _target(command, message)
    call.audited = {"cmd": command.name} | {
        name: message[name]
        for name in command.arguments
        if name in AUDITED and isinstance(message.get(name), str | int)
    }
    same = _action_of(command)
    permission = same.permission if same else Permission(command.kind)
    call.caller.require(permission, call.queue_name)
    if same and same.permission_for:
        arguments = same.command_arguments(exactjson.plain(message))
        call.caller.require(same.permission_for(arguments), call.queue_name)
    if not command.creates:
        open_queue(call.caller, call.queue_name)
    if command.subject == "job" and call.target and (call.caller.is_hooked or same and same.check):
        # Unlike an action, a command has an answer of its own for a job that is not there.
        job = call.queue.get_job(call.target)
        call.job = job or Job(call.queue.name, call.target, {})
        call.caller.require(permission, call.queue_name, job)


def _check(call: Call, arguments: Mapping[str, Any]) -> None:
    message = arguments["message"]
    command = find_command(message)
    same = _action_of(command)
    if same and same.check and (call.target or command.subject == "queue"):
        same.check(call, same.command_arguments(exactjson.plain(message)))
    elif call.caller.is_hooked and (states := STATES_CHANGED.get(command.name)):
        given = Arguments(command.name, exactjson.plain(message))
        require_each_job(call, Permission(command.kind), states(given))


def _target(command: Command, message: Mapping[str, Any]) -> str:
    key = {"job": "jobId", "scheduler": "schedulerId"}.get(command.subject)
    value = message.get(key) if key else None
    if not isinstance(value, str | int | None):
        raise InvalidInput(f"{key} must be text.")
    return "" if value is None else str(value)


def _audit_name(call: Call) -> str | None:
    command = find_command(call.arguments["message"])
    return (_action_of(command) or command).name if command.writes else None


class RunCommandSerializer(StrictSerializer):
    message = fields.DictField(exact=True, help_text="`cmd` and its arguments.")


@action(
    label="Run command",
    past="ran a command on",
    subject="queue",
    permission=Permission.VIEW,
    states=(),  # It is no button.
    creates=True,
    authorize=_authorize,
    audit_as=_audit_name,
    check=_check,
    serializer=RunCommandSerializer,
)
def run_command(call: Call, message: dict[str, Any]) -> Result:
    """Run one command. The value is its payload, in BullMQ's shapes."""
    command, queue = find_command(message), call.queue
    if command.name == "pause":
        return Result(pause_for(call), True)
    result = ops.run(queue, command.run, _with_exact_data(call, command, message))
    if command.creates:
        remember(call.queue_name)
    if command.name == "getJobLogs":
        job = queue.get_job(call.target) or Job(queue.name, call.target, {})
        mask = JobMask(call.queue_name, job)
        result["logs"] = [safe_text(call.caller, call.queue_name, mask, t) for t in result["logs"]]
    payload = to_payload(ops.ref(queue), _masked(call, result), load=RawJson)
    if call.along and result:
        return replace(with_descendants(call, f"Ran {command.name}."), value=payload)
    count, job_ids = _touched(command, result)
    return Result(f"Ran {command.name}.", payload, count, job_ids)


def _with_exact_data(call: Call, command: Command, message: dict[str, Any]) -> dict[str, Any]:
    """Ordinary values for the arguments, and job data as the text that was sent."""
    plain = exactjson.plain(message)

    def keep(source: Any, into: Any, key: str, name: Any, opts: Any) -> None:
        if isinstance(source, dict):
            if source.get(key) is not None:
                into[key] = RawJson(exactjson.render(source[key]))
            check_new_job(call, call.queue_name, into.get(name), into.get(key), into.get(opts))

    if command.name == "add":
        key = "payload" if message.get("jobData") is None else "jobData"
        keep(message, plain, key, "jobName", "jobopts")
    elif command.name == "addBulk" and isinstance(items := message.get("payload"), list):
        check_request_jobs(len(items))
        for item, into in zip(items, plain["payload"], strict=True):
            keep(item, into, "data", "name", "opts")
    elif command.name == "upsertJobScheduler":
        keep(message.get("template"), plain.get("template"), "data", "name", "opts")
    return dict(plain)


def _masked(call: Call, result: Any) -> Any:
    caller, queue = call.caller, call.queue_name
    if isinstance(result, list):
        seen = [row for row in result if not isinstance(row, Job) or caller.sees(queue, row)]
        return [_masked(call, row) for row in seen]
    if isinstance(result, Scheduler):
        stored = result.fields
        mask = template_mask(queue, result.name, stored.get("data", ""), stored.get("opts", ""))
        template = {name: mask.masked(name) or "" for name in ("data", "opts") if name in stored}
        return replace(result, fields=stored | template)
    return _masked_job(call, result) if isinstance(result, Job) else result


def _masked_job(call: Call, job: Job) -> Job:
    caller, queue = call.caller, call.queue_name
    mask = JobMask(queue, job)
    fields: dict[str, str | None] = {
        **job.fields,
        "data": mask.data,
        "returnvalue": mask.result,
        "progress": mask.progress,
        "deid": mask.deduplication_id,
        "opts": visible_opts(caller, queue, job, mask),
        "stacktrace": exactjson.render([safe_text(caller, queue, mask, t) for t in job.traces]),
    }
    for name in job.fields.keys() & {"failedReason", "defa"}:
        fields[name] = safe_text(caller, queue, mask, job.fields[name])
    if caller.is_limited and not parent_of(caller, queue, job):
        fields["parent"] = fields["parentKey"] = None
    kept = {name: text for name, text in fields.items() if text is not None}
    masked = Job(job.queue, job.id, kept, job.state)
    masked.observe(problem=job.problem)
    return masked


def _touched(command: Command, result: Any) -> tuple[int | None, list[str]]:
    """How many jobs a change touched, and which, as far as its result tells."""
    if isinstance(result, Done):
        return result.count, []
    if command.name == "clean":
        return len(result), []
    if command.name == "stopAndRemoveAllJobs":
        return result["removed"], []
    if command.name == "removeJob":
        return result, []
    if command.name in ("add", "addBulk"):
        ids = new_ids(result if isinstance(result, list) else [result])
        return len(ids), ids
    return (1 if command.subject == "job" else None), []
