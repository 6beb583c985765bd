"""A call that adds jobs, as text that a later release can still read.

Format 2 is an object with `format`, `idempotency_key`, `fingerprint` and `jobs`. Each job has its
`name`, and its `data` and `opts` as the JSON text that Redis will hold. It may also have:

    priority_name   "given" or "implied", if its priority was a name
    queue           "<prefix>:<queue>", for a job of a flow that goes to another queue
    has_children    true for a parent, whose children follow in the same call
    in_flow         true for such a child
    cancelled       true if a call of format 4 is to cancel it. It is added so that it cannot start.

Format 3 is a signal, and has `format` and `signal`: the job's id, the signal's name, its data as
JSON text, and its idempotency key or null.

Format 4 has `format` and `cancel`, the id of a job that was cancelled before it reached Redis.

Format 1 was `[entries, idempotency key]`, with add.lua's own arguments for each job. A process of
that release can write it during a deploy, so it is converted when it is read.
"""

import json
from typing import Any, NamedTuple

from queuecore.errors import UnreadableJob
from queuecore.model import jsontext
from queuecore.model.jsontext import dump_text
from queuecore.model.workflow import CheckedSignal
from queuecore.ops.produce.adding import fingerprint_of
from queuecore.ops.produce.plans import Entry, plan_for

FORMAT = 2
SIGNAL_FORMAT = 3
CANCEL_FORMAT = 4
CANCELLED_DELAY_MS = 10 * 365 * 86_400_000


class SavedCall(NamedTuple):
    entries: list[Entry]
    idempotency_key: str | None
    # Redis may know the key already, from a release that planned the same jobs in other words.
    fingerprint: str
    signal: CheckedSignal | None = None
    cancel: str | None = None  # The id of the job that this call cancels.
    cancelled: frozenset[str] = frozenset()  # The ids of its own jobs that another call cancels.


def dump_call(entries: list[Entry], idempotency_key: str | None) -> str:
    return json.dumps(_record(entries, idempotency_key))


def dump_signal(signal: CheckedSignal) -> str:
    return json.dumps({"format": SIGNAL_FORMAT, "signal": signal})


def dump_cancel(job_id: str) -> str:
    return json.dumps({"format": CANCEL_FORMAT, "cancel": job_id})


def with_cancelled(text: str, job_id: str) -> str:
    """The call with this job, and its descendants, marked as cancelled."""
    record, parents = _load_record(text), set[str]()
    for job in record["jobs"]:
        opts = jsontext.load_object(job["opts"])
        if opts.get("jobId") == job_id or ("in_flow" in job and opts["parent"]["id"] in parents):
            job["cancelled"] = True
            parents.add(opts["jobId"])
    return json.dumps(record)


def as_in_call(job_id: str) -> str:
    """Text that every call which adds a job with this id contains."""
    return json.dumps(dump_text(job_id))[1:-1]


def load_call(text: str) -> SavedCall:
    try:
        return _load_call(text)
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise UnreadableJob(f"This entry is corrupt: {error!r}") from None


def _load_record(text: str) -> Any:
    record = json.loads(text)
    return _record(*record) if isinstance(record, list) else record


def _load_call(text: str) -> SavedCall:
    record = _load_record(text)
    if record["format"] == CANCEL_FORMAT and "cancel" in record:
        return SavedCall([], None, "", cancel=record["cancel"])
    if record["format"] == SIGNAL_FORMAT and "signal" in record:
        return SavedCall([], None, "", CheckedSignal(*record["signal"]))
    if record["format"] > FORMAT:
        raise UnreadableJob(
            f"A newer Queuedeck stored these jobs, in format {record['format']}. "
            "They wait for a worker of that version."
        )
    plans = [_plan(job) for job in record["jobs"]]
    last_children = {p["parent"]["key"]: p for p in plans if "in_flow" in p.get("parent", ())}
    for plan in last_children.values():
        plan["parent"]["last_child"] = True
    entries = [
        (job["name"], job["data"], job["opts"], dump_text(plan) if plan else "")
        for job, plan in zip(record["jobs"], plans, strict=True)
    ]
    cancelled = frozenset(
        plan["id"] for job, plan in zip(record["jobs"], plans, strict=True) if "cancelled" in job
    )
    return SavedCall(entries, record["idempotency_key"], record["fingerprint"], cancelled=cancelled)


def _record(entries: list[Entry], idempotency_key: str | None) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "idempotency_key": idempotency_key,
        "fingerprint": fingerprint_of(entries),
        "jobs": [_job(*entry) for entry in entries],
    }


def _job(name: str, data: str, opts: str, plan_text: str) -> dict[str, Any]:
    """Of the plan, it keeps only what the options do not say."""
    plan = jsontext.load_object(plan_text)
    facts = {
        "priority_name": plan.get("named"),
        "queue": plan.get("queue", "").removesuffix(":"),
        "has_children": plan.get("has_children"),
        "in_flow": plan.get("parent", {}).get("in_flow"),
    }
    return {"name": name, "data": data, "opts": opts} | {k: v for k, v in facts.items() if v}


def _plan(job: dict[str, Any]) -> dict[str, Any]:
    plan = plan_for(jsontext.load_object(job["opts"]), {})
    if "priority_name" in job:
        plan["named"] = job["priority_name"]
    if "in_flow" in job:
        plan["parent"] |= {"in_flow": True, "last_child": False}
    if "has_children" in job:
        plan["has_children"] = True
    elif "cancelled" in job:
        plan.pop("at", None)
        plan["delay"] = CANCELLED_DELAY_MS
    if "queue" in job:
        plan["queue"] = f"{job['queue']}:"
    return plan
