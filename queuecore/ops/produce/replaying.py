"""Adding the jobs of calls that were saved for later, each call once, under a key of its own."""

from collections.abc import Mapping, Sequence

from queuecore.errors import LimitExceeded, QueueFull, WrongState
from queuecore.model import jsontext
from queuecore.model.job import Job
from queuecore.model.keys import QueueRef
from queuecore.ops.produce.adding import add_entries, once_key, takes_several_calls
from queuecore.ops.produce.plans import Entry
from queuecore.ops.produce.saved_calls import SavedCall
from queuecore.transport.steps import Request, Steps

FORGET_AFTER_MS = 60_000


def can_share(call: SavedCall) -> bool:
    """Whether it can go to Redis together with other calls, and ahead of other queues' calls."""
    if call.idempotency_key is not None or not call.entries or takes_several_calls(call.entries):
        return False
    parents = (jsontext.load_object(entry[3]).get("parent") for entry in call.entries)
    return all("in_flow" in parent for parent in parents if parent)


def replay(queue: QueueRef, calls: Mapping[str, SavedCall]) -> Steps[dict[str, str]]:
    """Adds calls that `can_share`, or any one call. Several are added all or not at all.

    Returns the ids that were deduplicated away, each with that of the job that stands for it.
    Raises LimitExceeded if they are too large to be added at once.
    """
    (key, call), *others = calls.items()
    if others or can_share(call):
        entries = [_planned(e, once_key(queue, k, 0)) for k in calls for e in calls[k].entries]
        if not takes_several_calls(entries):
            try:
                return _stand_ins(entries, (yield from add_entries(queue, entries)))
            except (QueueFull, WrongState):  # It may fit in parts, or have been added in parts.
                if others:
                    raise
        elif others:
            raise LimitExceeded("These calls are too large to be added at once.")
    entries, key = list(map(_planned, call.entries)), call.idempotency_key or key
    jobs = yield from add_entries(queue, entries, key, call.fingerprint, fill=True)
    return _stand_ins(entries, jobs)


def forget_keys(queue: QueueRef, keys: Sequence[str]) -> Steps[None]:
    """Lets the keys of calls expire early, once nothing will send them again."""
    number = 0
    while keys:
        expiries = [("PEXPIRE", once_key(queue, key, number), FORGET_AFTER_MS) for key in keys]
        found = yield Request(expiries, queue.base)
        keys, number = [key for key, was in zip(keys, found, strict=True) if was], number + 1


def _planned(entry: Entry, once: str = "") -> Entry:
    plan = jsontext.load_object(entry[3])
    if once:
        plan["once"] = once
    if "dedup" in plan and "id" in plan:
        plan["promised"] = True
    return *entry[:3], jsontext.dump_text(plan) if plan else ""


def _stand_ins(entries: list[Entry], jobs: list[Job]) -> dict[str, str]:
    unadded = [(entry, job) for entry, job in zip(entries, jobs, strict=True) if job.state is None]
    ids = ((jsontext.load_object(entry[3]).get("id"), job.id) for entry, job in unadded)
    return {promised: actual for promised, actual in ids if promised not in (None, actual)}
