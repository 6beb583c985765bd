"""Commands for the queue as a whole: counts, pausing, emptying, limits and metrics."""

from datetime import timedelta

from queuecore.commands.arguments import Arguments
from queuecore.commands.jobs import BULLMQ_STATES, asked_states
from queuecore.commands.registry import command
from queuecore.commands.shapes import Done
from queuecore.errors import InvalidInput
from queuecore.model.keys import QueueRef
from queuecore.model.states import states_named
from queuecore.model.times import to_ms
from queuecore.ops.inspect import status
from queuecore.ops.manage import cleaning, limits, teardown
from queuecore.transport.steps import Steps

_LABEL_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


@command("getJobCounts", "view", "types")
def get_job_counts(queue: QueueRef, message: Arguments) -> Steps[dict[str, int]]:
    states = asked_states(message)
    counts = yield from status.counts(queue)
    return {name: sum(counts[own] for own in states_named(state)) for name, state in states.items()}


@command("pause", "pause")
def pause(queue: QueueRef, message: Arguments) -> Steps[bool]:
    yield from limits.pause(queue)
    return True


@command("resume", "pause")
def resume(queue: QueueRef, message: Arguments) -> Steps[bool]:
    yield from limits.resume(queue)
    return True


@command("isPaused", "view")
def is_paused(queue: QueueRef, message: Arguments) -> Steps[bool]:
    return status.is_paused(queue)


@command("isMaxed", "view")
def is_maxed(queue: QueueRef, message: Arguments) -> Steps[bool]:
    return status.is_maxed(queue)


@command("drain", "drain", "delayed")
def drain(queue: QueueRef, message: Arguments) -> Steps[Done]:
    return Done((yield from cleaning.drain(queue, message.flag("delayed"))))


@command("clean", "clean", "grace", "limit", "state")
def clean(queue: QueueRef, message: Arguments) -> Steps[list[str]]:
    # BullMQ calls it `type`. Overlooking that would delete the completed jobs instead.
    if "state" not in message and ("type" in message or "types" in message):
        raise InvalidInput("clean takes the jobs' state in state.")
    if (state := message.get("state", "completed")) == "paused":
        raise InvalidInput("There is no paused state: a paused queue's jobs are waiting.")
    grace = message.duration("grace") if "grace" in message else timedelta()
    return cleaning.clean_ids(queue, state, grace, message.get("limit", 0))


@command("stopAndRemoveAllJobs", "obliterate")
def stop_and_remove_all_jobs(queue: QueueRef, message: Arguments) -> Steps[dict[str, int]]:
    return teardown.stop_and_remove_all_jobs(queue)


@command("getVersion", "view")
def get_version(queue: QueueRef, message: Arguments) -> Steps[str | None]:
    return status.get_version(queue)


@command("setGlobalConcurrency", "limits", "concurrency")
def set_global_concurrency(queue: QueueRef, message: Arguments) -> Steps[int]:
    return limits.set_global_concurrency(queue, message.require("concurrency"))


@command("getGlobalConcurrency", "view")
def get_global_concurrency(queue: QueueRef, message: Arguments) -> Steps[int | None]:
    return limits.get_global_concurrency(queue)


@command("removeGlobalConcurrency", "limits")
def remove_global_concurrency(queue: QueueRef, message: Arguments) -> Steps[int]:
    return limits.remove_global_concurrency(queue)


@command("setGlobalRateLimit", "limits", "max", "duration", "payload")
def set_global_rate_limit(queue: QueueRef, message: Arguments) -> Steps[int]:
    payload = message.get("payload")
    limit = Arguments(message.owner, payload) if isinstance(payload, dict) else message
    maximum = (message if "max" in message else limit).require("max")
    duration = (message if "duration" in message else limit).duration("duration")
    return limits.set_global_rate_limit(queue, maximum, duration)


@command("getGlobalRateLimit", "view")
def get_global_rate_limit(queue: QueueRef, message: Arguments) -> Steps[dict[str, int] | None]:
    limit = yield from limits.get_global_rate_limit(queue)
    return {"max": limit.max, "duration": to_ms(limit.duration)} if limit else None


@command("removeGlobalRateLimit", "limits")
def remove_global_rate_limit(queue: QueueRef, message: Arguments) -> Steps[int]:
    return limits.remove_global_rate_limit(queue)


@command("rateLimit", "limits", "duration")
def rate_limit(queue: QueueRef, message: Arguments) -> Steps[bool]:
    yield from limits.rate_limit(queue, message.duration("duration"))
    return True


@command("getRateLimitTtl", "view", "maxJobs")
def get_rate_limit_ttl(queue: QueueRef, message: Arguments) -> Steps[int]:
    return limits.get_rate_limit_ttl(queue, message.count("maxJobs"))


@command("removeRateLimitKey", "limits")
def remove_rate_limit_key(queue: QueueRef, message: Arguments) -> Steps[int]:
    return limits.remove_rate_limit_key(queue)


@command("exportPrometheusMetrics", "view")
def export_prometheus_metrics(queue: QueueRef, message: Arguments) -> Steps[str]:
    now = yield from status.status(queue)
    label = f'queue="{queue.name.translate(_LABEL_ESCAPES)}"'
    lines = ["# HELP bullmq_job_count Jobs in each state.", "# TYPE bullmq_job_count gauge"]
    for state in BULLMQ_STATES:
        lines.append(f'bullmq_job_count{{{label}, state="{state}"}} {now.counts[state]}')
    for outcome, total in (("completed", now.completed_total), ("failed", now.failed_total)):
        name = f"bullmq_job_{outcome}_total"
        lines += [f"# HELP {name} Jobs that have {outcome}.", f"# TYPE {name} counter"]
        lines.append(f"{name}{{{label}}} {total}")
    return "\n".join(lines) + "\n"
