"""Deleting many jobs at once, in slices: clean and drain. Also fixing their set beforehand."""

import secrets
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from queuecore.errors import InvalidInput
from queuecore.model import jsontext
from queuecore.model.integers import MAX_SAFE, whole
from queuecore.model.keys import QueueRef
from queuecore.model.states import FINISHED, READY, states_named
from queuecore.model.times import Duration, to_ms
from queuecore.ops.inspect.clock import now_ms
from queuecore.ops.inspect.events import free_events
from queuecore.ops.inspect.families import layers
from queuecore.ops.inspect.state_keys import is_list_key, keys_of
from queuecore.ops.manage.changed_jobs import report_changed
from queuecore.transport.scripts import Change
from queuecore.transport.steps import Steps, command

SWEEP = Change("sweep")
SLICE_JOBS = 500
SLICE_READ = 2000  # Looking at a job costs a fraction of deleting it.


@dataclass(slots=True)
class Selection:
    """The jobs that a clean, drain or obliterate would have deleted at one moment."""

    ids: set[str] = field(default_factory=set)
    # A job with one of these ids that was added or finished later is not the one that was meant.
    latest_ms: int = 0
    children: set[str] = field(default_factory=set)  # Those of flows, which need a forecast.

    def __len__(self) -> int:
        return len(self.ids)

    def __iter__(self) -> Iterator[str]:
        return iter(self.ids)


def sweep(
    queue: QueueRef,
    state: str,
    mode: str,
    maximum: int = MAX_SAFE,
    found: Callable[[list[str]], None] | None = None,
    only: Selection | None = None,
    into: Selection | None = None,
    **options: Any,
) -> Steps[int]:
    """Looks at no more jobs than were there at the start, so it ends while producers go on.

    It spares jobs that are not in `only`. With `into`, it deletes none, and selects them instead.
    """
    total, slice_jobs = 0, SLICE_JOBS
    if into is not None:
        options["dry"], slice_jobs = True, SLICE_READ
    if only is not None:
        options["latest"], maximum = check_selection(only).latest_ms, min(maximum, len(only))
    for key in (yield from keys_of(queue, state)):
        options["is_list"] = is_list = is_list_key(state, key)
        left = yield from command(queue, "LLEN" if is_list else "ZCARD", queue.key(key))
        kept, anchor = 0, ""
        while left > 0 and total < maximum:
            size = min(left, slice_jobs)
            place = {"key": key, "size": size, "kept": kept, "anchor": anchor}
            order = {**options, **place, "mode": mode, "most": min(maximum - total, size)}
            if only is not None:
                ahead = yield from SWEEP(queue, jsontext.dump_text({**order, "peek": True}))
                if not ahead:
                    break
                order["chosen"] = {job_id: job_id in only.ids for job_id in ahead}
                order["lossy"] = "\N{REPLACEMENT CHARACTER}" in "".join(ahead)
            reply = yield from SWEEP(queue, jsontext.dump_text(order))
            ids, seen, kept, anchor, released, latest, children = reply
            total += len(ids)
            # With `only`, nothing is seen if workers have moved the slice since the peek.
            left = left - max(seen, 1) + released if seen or only is not None else 0
            if into is not None:
                into.ids.update(ids)
                into.children.update(children)
                into.latest_ms = max(into.latest_ms, latest)
            else:
                report_changed(ids)
            if found:
                found(ids)
    return total


def check_selection(only: object) -> Selection:
    if not isinstance(only, Selection):
        raise InvalidInput("only takes what select_clean, select_drain or select_all returned.")
    return only


def select(
    queue: QueueRef, states: Iterable[str], mode: str, maximum: int = MAX_SAFE, **options: Any
) -> Steps[Selection]:
    selection = Selection()
    for state in states:
        yield from sweep(queue, state, mode, maximum - len(selection), into=selection, **options)
    return selection


def cutoff_for(queue: QueueRef, grace: Duration) -> Steps[dict[str, Any]]:
    """No grace means every job, also one from a producer whose clock is ahead."""
    ms = to_ms(grace, "grace")
    return {"cutoff": (yield from now_ms(queue)) - ms} if ms else {}


def clean(
    queue: QueueRef,
    state: str,
    grace: Duration = 0,
    limit: int = 0,
    found: Callable[[list[str]], None] | None = None,
    only: Selection | None = None,
) -> Steps[int]:
    """Deletes the jobs of a state that are older than `grace`, up to `limit` (0: all).

    Spares running jobs and schedulers' next runs, and with `only` any job that select_clean did
    not return. `found` is given each slice of deleted ids.
    Also frees the memory of large events that are as old.
    """
    states, maximum = states_named(state), whole(limit, "limit") or MAX_SAFE
    cutoff, total = (yield from cutoff_for(queue, grace)), 0
    options = {**cutoff, "id": secrets.token_hex(6)}
    for name in states:
        parts = [only]
        if name == "waiting-children":
            parts = [*(yield from _parents_first(queue, maximum - total, only, cutoff))]
        for part in parts:
            total += yield from sweep(queue, name, "clean", maximum - total, found, part, **options)
    yield from free_events(queue, cutoff.get("cutoff"))
    return total


def _parents_first(
    queue: QueueRef, maximum: int, only: Selection | None, cutoff: dict[str, Any]
) -> Steps[list[Selection]]:
    """A parent that lost its child in an earlier slice would fail or run, and so be missed."""
    if only is None:
        only = yield from select(queue, ["waiting-children"], "clean", maximum, **cutoff)
    parts = yield from layers(queue, check_selection(only).ids)
    return [Selection(ids, only.latest_ms) for ids in parts]


def clean_ids(queue: QueueRef, state: str, grace: Duration = 0, limit: int = 0) -> Steps[list[str]]:
    """As clean, but returns the ids."""
    ids: list[str] = []
    yield from clean(queue, state, grace, limit, ids.extend)
    return ids


def select_clean(
    queue: QueueRef, state: str, grace: Duration = 0, limit: int = 0
) -> Steps[Selection]:
    """The jobs that clean would delete now. Give them to it as `only`, and it takes no others."""
    states, maximum = states_named(state), whole(limit, "limit") or MAX_SAFE
    cutoff = yield from cutoff_for(queue, grace)
    return (yield from select(queue, states, "clean", maximum, **cutoff))


def count_cleanable(queue: QueueRef, state: str, grace: Duration = 0) -> Steps[int]:
    """How many jobs clean would delete now."""
    if state in FINISHED:
        cutoff = yield from cutoff_for(queue, grace)
        (key,) = map(queue.key, (yield from keys_of(queue, state)))
        newest = cutoff.get("cutoff", "+inf")
        return int((yield from command(queue, "ZCOUNT", key, "-inf", newest)))
    return len((yield from select_clean(queue, state, grace)))


def drained_states(delayed: bool) -> tuple[str, ...]:
    return (*READY, "delayed") if delayed else READY


def drain(queue: QueueRef, delayed: bool = False, only: Selection | None = None) -> Steps[int]:
    """Deletes the ready jobs, and with `delayed` those too. Spares schedulers' next runs.

    With `only`, it also spares any job that select_drain did not return.
    """
    total, sweep_id = 0, secrets.token_hex(6)
    for state in drained_states(delayed):
        total += yield from sweep(queue, state, "drain", only=only, id=sweep_id)
    return total


def select_drain(queue: QueueRef, delayed: bool = False) -> Steps[Selection]:
    """The jobs that drain would delete now. Give them to it as `only`, and it takes no others."""
    # In the direction in which jobs travel, so that one which moves on is met further down.
    return (yield from select(queue, reversed(drained_states(delayed)), "drain"))
