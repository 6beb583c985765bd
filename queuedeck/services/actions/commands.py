"""The commands of docs/commands.md: permitted by kind, scoped, masked and audited."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from queuecore import Job, RawJson
from queuecore.commands import Command, Done, find_command, to_payload
from queuecore.errors import InvalidInput
from queuecore.model.states import STATES, check_state, states_named
from queuecore.ops.inspect.families import descendants
from queuecore.ops.manage.cleaning import drained_states
from queuecore.ops.schedulers.records import Scheduler
from queuedeck import exactjson
from queuedeck.auth.access import Permission
from queuedeck.services.actions.adding import new_ids
from queuedeck.services.actions.families import with_descendants
from queuedeck.services.actions.protected_jobs import require_each_job
from queuedeck.services.actions.queues import pause_for, permission_to_clean
from queuedeck.services.arguments import Milliseconds, Object, check_request_jobs
from queuedeck.services.bulk.relatives import require_descendants
from queuedeck.services.catalogue import Call, Result, action
from queuedeck.services.job_options import check_new_job
from queuedeck.services.known_queues import remember
from queuedeck.services.masking import JobMask, template_mask
from queuedeck.services.queries.flows import parent_of
from queuedeck.services.queries.job_detail import visible_opts
from queuedeck.services.queries.scope import open_queue
from queuedeck.services.queries.summaries import safe_text

# The audit log has one name for a change, through whichever interface it came.
SAME_AS = {
    "add": "add_job",
    "addBulk": "add_jobs",
    "retryJob": "retry_job",
    "removeJob": "delete_job",
    "promoteJob": "promote_job",
    "changeDelay": "reschedule_job",
    "changePriority": "prioritize_job",
    "pause": "pause_queue",
    "resume": "resume_queue",
    "clean": "clean_queue",
    "drain": "drain_queue",
    "setGlobalConcurrency": "set_concurrency",
    "removeGlobalConcurrency": "set_concurrency",
    "setGlobalRateLimit": "set_rate_limit",
    "removeGlobalRateLimit": "set_rate_limit",
    "rateLimit": "hold_queue",
    "removeRateLimitKey": "lift_rate_limit",
    "upsertJobScheduler": "save_scheduler",
    "removeJobScheduler": "delete_scheduler",
}
# Arguments that hold no job data.
AUDITED = {"jobName", "state", "delay", "priority", "lifo", "delayed", "grace", "limit"}
AUDITED |= {"concurrency", "max", "duration", "deduplicationId"}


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
    permission = Permission(command.kind)
    call.caller.require(permission, call.queue_name)
    if command.name == "clean":
        state = message.get("state") or "completed"
        call.caller.require(permission_to_clean({"state": state}), call.queue_name)
    if not command.creates:
        open_queue(call.caller, call.queue_name)
    is_on_job = command.subject == "job" and call.target
    if is_on_job and call.caller.is_hooked and (job := call.queue.get_job(call.target)):
        call.caller.require(permission, call.queue_name, job)
    if is_on_job and command.name == "removeJob":
        require_descendants(call.caller, call.queue_name, call.target)


def _target(command: Command, message: Mapping[str, Any]) -> str:
    key = {"job": "jobId", "scheduler": "schedulerId"}.get(command.subject)
    value = message.get(key) if key else None
    if not isinstance(value, str | int | None):
        raise InvalidInput(f"{key} must be text.")
    return "" if value is None else str(value)


def _audit_name(call: Call) -> str | None:
    command = find_command(call.arguments["message"])
    return SAME_AS.get(command.name, command.name) if command.writes else None


@action(
    label="Run command",
    past="ran a command on",
    subject="queue",
    permission=Permission.VIEW,
    states=(),  # It is no button.
    creates=True,
    authorize=_authorize,
    audit_as=_audit_name,
    arguments=[Object("message", "`cmd` and its arguments.", required=True, exact=True)],
)
def run_command(call: Call, message: dict[str, Any]) -> Result:
    """Run one command. The value is its payload, in BullMQ's shapes."""
    command, queue = find_command(message), call.queue
    if call.caller.is_hooked:
        _require_each_job(call, command, exactjson.plain(message))
    if command.name == "pause":
        return Result(pause_for(call), True)
    is_removal = command.name == "removeJob" and call.target
    along = queue.run(descendants(queue, call.target, "delete")) if is_removal else []
    result = queue.run(command.run(queue, _with_exact_data(call, command, message)))
    if command.creates:
        remember(call.queue_name)
    if command.name == "getJobLogs":
        job = queue.get_job(call.target) or Job(queue.name, call.target, {})
        mask = JobMask(call.queue_name, job)
        result["logs"] = [safe_text(call.caller, call.queue_name, mask, t) for t in result["logs"]]
    payload = to_payload(queue, _masked(call, result), load=RawJson)
    if along and result:
        return replace(with_descendants(call, "Ran removeJob.", along), value=payload)
    count, job_ids = _touched(command, result)
    return Result(f"Ran {command.name}.", payload, count, job_ids)


def _require_each_job(call: Call, command: Command, message: dict[str, Any]) -> None:
    permission = Permission(command.kind)
    if command.name == "clean":
        state = message.get("state") or "completed"
        grace_ms = Milliseconds("grace").clean(message.get("grace") or 0)
        require_each_job(call, permission_to_clean({"state": state}), states_named(state), grace_ms)
    elif command.name == "retryJobs":
        opts = Object("opts").clean(message.get("opts") or {})
        require_each_job(call, permission, [check_state(opts.get("state") or "failed")])
    elif command.name == "promoteJobs":
        require_each_job(call, permission, ["delayed"])
    elif command.name == "drain":
        require_each_job(call, permission, drained_states(bool(message.get("delayed"))))
    elif command.name == "stopAndRemoveAllJobs":
        require_each_job(call, permission, [state for state in STATES if state != "active"])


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
