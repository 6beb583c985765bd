"""Deleting many jobs at once, in slices: clean and drain."""

import secrets
from collections.abc import Callable
from typing import Any

from queuecore import jsontext
from queuecore.base import QueueRef
from queuecore.clock import now_ms
from queuecore.events import free_events
from queuecore.integers import MAX_SAFE, whole
from queuecore.scripts import Change
from queuecore.states import FINISHED, READY, is_list, keys_of, states_named
from queuecore.steps import Steps, command
from queuecore.times import Duration, to_ms

SWEEP = Change("sweep")
SLICE_JOBS = 500


def sweep(
    queue: QueueRef,
    state: str,
    mode: str,
    most: int = MAX_SAFE,
    found: Callable[[list[str]], None] | None = None,
    **options: Any,
) -> Steps[int]:
    """Looks at no more jobs than were there at the start, so it ends while producers go on."""
    total = 0
    for key in keys_of(state):
        left = yield from command(queue, "LLEN" if is_list(state) else "ZCARD", queue.key(key))
        kept, anchor = 0, ""
        while left > 0 and total < most:
            size = min(left, SLICE_JOBS)
            place = {"key": key, "size": size, "kept": kept, "anchor": anchor}
            order = {**options, **place, "mode": mode, "most": min(most - total, size)}
            ids, seen, kept, anchor, released = yield from SWEEP(queue, jsontext.dump_text(order))
            total += len(ids)
            left = left - seen + released if seen else 0
            if found:
                found(ids)
    return total


def cutoff_for(queue: QueueRef, grace: Duration) -> Steps[dict[str, int]]:
    """No grace means every job, also one from a producer whose clock is ahead."""
    ms = to_ms(grace, "grace")
    return {"cutoff": (yield from now_ms(queue)) - ms} if ms else {}


def clean(
    queue: QueueRef,
    state: str,
    grace: Duration = 0,
    limit: int = 0,
    found: Callable[[list[str]], None] | None = None,
) -> Steps[int]:
    """Deletes the jobs of a state that are older than `grace`, up to `limit` (0: all).

    Spares running jobs and schedulers' next runs. `found` is given each slice of deleted ids.
    Also frees the memory of large events that are as old.
    """
    states, most = states_named(state), whole(limit, "limit") or MAX_SAFE
    cutoff, total = (yield from cutoff_for(queue, grace)), 0
    sweep_id = secrets.token_hex(6)
    for name in states:
        total += yield from sweep(queue, name, "clean", most - total, found, id=sweep_id, **cutoff)
    yield from free_events(queue, cutoff.get("cutoff"))
    return total


def clean_ids(queue: QueueRef, state: str, grace: Duration = 0, limit: int = 0) -> Steps[list[str]]:
    """As clean, but returns the ids."""
    ids: list[str] = []
    yield from clean(queue, state, grace, limit, ids.extend)
    return ids


def count_cleanable(queue: QueueRef, state: str, grace: Duration = 0) -> Steps[int]:
    """How many jobs clean would delete now."""
    states, cutoff = states_named(state), (yield from cutoff_for(queue, grace))
    if state in FINISHED:
        key, newest = queue.key(keys_of(state)[0]), cutoff.get("cutoff", "+inf")
        return int((yield from command(queue, "ZCOUNT", key, "-inf", newest)))
    total = 0
    for name in states:
        total += yield from sweep(queue, name, "clean", MAX_SAFE, None, dry=True, **cutoff)
    return total


def drain(queue: QueueRef, delayed: bool = False) -> Steps[int]:
    """Deletes the ready jobs, and with `delayed` those too. Spares schedulers' next runs."""
    total, sweep_id = 0, secrets.token_hex(6)
    for state in (*READY, "delayed") if delayed else READY:
        total += yield from sweep(queue, state, "drain", id=sweep_id)
    return total
