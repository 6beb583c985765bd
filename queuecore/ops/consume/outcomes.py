"""How a claimed job ended, in the form that exchange.lua takes."""

from functools import lru_cache
from typing import Any, NamedTuple

from queuecore.model import error_classes, jsontext
from queuecore.model.integers import stored_number
from queuecore.model.job import Job
from queuecore.model.keys import Limits
from queuecore.model.run_options import RunOptions, removal, run_options
from queuecore.model.times import MAX_DURATION_MS
from queuecore.ops.consume.job_logs import cut_middle

MAX_REASON = 8_000
MAX_TRACE = 16_000
# Without a stack_trace_limit. It bounds a job that is retried for days.
KEPT_TRACES = 25
# In all, whatever the limit: they are sent through Lua again at each failure.
MAX_TRACES = 500_000
# A job's field, set when its worker died with no sign of which job was the cause.
CRASH_GROUP = "ext.crashGroup"


class Finish(NamedTuple):
    job: Job
    # The result as JSON, or the reason.
    value: str
    plan: str


@lru_cache(maxsize=1024)
def _completion_plan(options: RunOptions, earlier_attempts: str | None, linked: bool) -> str:
    attempts_made = (stored_number(earlier_attempts) or 0) + 1
    plan = {"to": "completed", "atm": str(attempts_made), **options.on_complete.as_plan()}
    if options.result_ttl_ms is not None:
        plan["ttl"] = options.result_ttl_ms
    return jsontext.dump_text({**plan, "linked": True} if linked else plan)


def completed(job: Job, result: Any, limits: Limits = jsontext.DEFAULT_LIMITS) -> Finish:
    """Raises InvalidInput for a result that is not strict JSON."""
    text = "null" if result is None else jsontext.dump_text(result, "The result", limits)
    fields = job.fields
    # BullMQ can give a running job a parent, but only one with a custom id.
    linked = "deid" in fields or "parentKey" in fields or not job.id.isdigit()
    plan = _completion_plan(run_options(fields.get("opts")), fields.get("atm"), linked)
    return Finish(job, text, plan)


def failed(
    job: Job,
    reason: str,
    trace: str,
    retry_in_ms: int | None,
    error_class: type[BaseException] | None = None,
) -> Finish:
    """Spends an attempt. With `retry_in_ms` None the failure is final.

    A failure that no exception caused has neither a `trace` nor an `error_class`.
    """
    opts, attempts_made = job.opts, job.attempts_made + 1
    keep = stored_number(opts.get("stackTraceLimit"))
    keep = KEPT_TRACES if keep is None else keep
    traces = [*job.traces, cut_middle(trace or reason, MAX_TRACE)][-keep:] if keep > 0 else []
    size = sum(map(len, traces))
    while size > MAX_TRACES:
        size -= len(traces.pop(0))
    reason = cut_middle(reason, MAX_REASON)
    path = error_classes.class_path(error_class) if error_class else None if trace else ""
    plan: dict[str, Any] = {
        "atm": str(attempts_made),
        "traces": jsontext.dump_text(traces),
        "classes": error_classes.updated(job.fields, traces or [reason], path),
    }
    if retry_in_ms is None:
        exhausted = attempts_made >= (stored_number(opts.get("attempts")) or 0)
        plan |= {"to": "failed", "exhausted": exhausted, **removal(opts, "removeOnFail").as_plan()}
    else:
        plan |= {"to": "queue", "delay": _bounded(retry_in_ms), "lifo": opts.get("lifo") is True}
    return Finish(job, reason, jsontext.dump_text(plan))


def postponed(job: Job, delay_ms: int, note: str) -> Finish:
    """Runs the job later without spending an attempt, and says why on it."""
    note = cut_middle(note, MAX_REASON)
    since = job.fields.get("ext.notedOn") if job.note == note else None
    noted = since or job.fields.get("processedOn", "0")
    plan = {"to": "queue", "delay": _bounded(delay_ms), "noted": noted}
    return Finish(job, note, jsontext.dump_text(plan))


def handed_back(job: Job, crash_group: int | None = None) -> Finish:
    """Returns the job to the front of the line without spending an attempt."""
    mark = "" if crash_group is None else f',"crash_group":"{crash_group}"'
    return Finish(job, "", f'{{"to":"queue","delay":0,"front":true{mark}}}')


def cancelled(job: Job, reason: str) -> Finish:
    """Ends a job that was never started."""
    return Finish(job, reason, '{"to":"ext:cancelled"}')


def holding_group(job: Job, hold_ms: int) -> Finish:
    """As handed_back, and no job of its group starts for so long."""
    plan = {"to": "queue", "delay": 0, "front": True, "group_hold": _bounded(hold_ms)}
    return Finish(job, "", jsontext.dump_text(plan))


def set_aside(job: Job, reason: str) -> Finish:
    """Fails a job for good, and relies on nothing that it holds."""
    return Finish(job, reason, f'{{"to":"failed","atm":"{job.attempts_made + 1}"}}')


def _bounded(ms: float) -> int:
    return round(min(max(ms, 0), MAX_DURATION_MS))
