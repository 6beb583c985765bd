"""Adding jobs: everything is checked first, then written in slices that are safe to resend."""

import re
import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from hashlib import sha256
from itertools import chain, islice
from operator import itemgetter
from typing import Any

from queuecore.errors import (
    InvalidInput,
    JobNotFound,
    QueueError,
    RedisUnavailable,
    WrongState,
)
from queuecore.model import jsontext
from queuecore.model.job import Job
from queuecore.model.keys import QueueRef
from queuecore.model.names import check_text
from queuecore.ops.produce.outgoing import Outgoing, without_context
from queuecore.ops.produce.plans import PLAIN, Entry, at_item, make_entries, make_entry, prepare
from queuecore.ops.produce.room import SizeLimit, require_room, stopped_midway
from queuecore.transport.scripts import LUA_BYTES, LUA_CHARACTERS, Change, require_supported
from queuecore.transport.steps import Request, Steps

ADD = Change("add")
SLICE_JOBS = 1000
SLICE_GROUPED_JOBS = 250  # Each costs Redis about three times as much.
STAGING_SECONDS = 600
_CHECKED_IN_REDIS = re.compile('"(?:band|named|parent)":')  # Keys of a plan.


class _Bounded(Exception):
    """The queue has a maximum size, so the room for the later slices must be checked first."""


def add(queue: QueueRef, /, name: str, data: Any = None, **options: Any) -> Steps[Job]:
    """Adds one job. If its id or deduplication id is taken, nothing is added:

    the job that is returned then has the existing job's id, and no state.
    """
    entry = make_entry(queue, name, data, prepare(options) if options else PLAIN)
    jobs: list[Job]
    if not queue.middleware:
        jobs = queue.hold_back([entry], None) or (yield from _add_slice(queue, [entry], ""))
        return jobs[0]
    with Outgoing(queue) as outgoing:
        entries = outgoing.with_headers([entry])
        jobs = queue.hold_back(entries, None) or (yield from _add_slice(queue, entries, ""))
        outgoing.added(jobs)
    return jobs[0]


def add_bulk(
    queue: QueueRef, items: Iterable[Mapping[str, Any]], idempotency_key: str | None = None
) -> Steps[list[Job]]:
    """Adds jobs in order. One bad item adds none. Raises PartlyAdded if Redis fails midway.

    Within 24 hours, the same jobs under the same `idempotency_key` are not added again.
    """
    return (yield from add_new(queue, make_entries(queue, items), idempotency_key))


def add_new(
    queue: QueueRef, entries: list[Entry], idempotency_key: str | None = None
) -> Steps[list[Job]]:
    """As add_entries, for jobs that the middleware has yet to see."""
    with Outgoing(queue) as outgoing:
        jobs = yield from add_entries(queue, outgoing.with_headers(entries), idempotency_key)
        outgoing.added(jobs)
    return jobs


def check_jobs(queue: QueueRef, items: Iterable[Mapping[str, Any]]) -> Steps[None]:
    """Raises what add_bulk would raise for these items, and adds nothing."""
    yield from _check_with_queue(queue, make_entries(queue, items))


def add_entries(
    queue: QueueRef,
    entries: list[Entry],
    idempotency_key: str | None = None,
    fingerprint: str = "",
    fill: bool = False,
) -> Steps[list[Job]]:
    """With `fill`, stores the first jobs that fit before it raises QueueFull, unless they are a
    flow. Repeated under one key, that gets any number of jobs through a small queue.
    """
    if (held := queue.hold_back(entries, idempotency_key)) is not None:
        return held
    if idempotency_key is None:
        slices = list(_slices(entries))
    else:
        slices, fingerprint = _repeatable_slices(entries), fingerprint or fingerprint_of(entries)
    if len(slices) > 1:
        yield from _check_with_queue(queue, entries)
    jobs: list[Job] = []
    fill = fill and not (entries and jsontext.load_object(entries[0][3]).get("has_children"))
    for number, part in enumerate(slices):
        mode: dict[str, Any] = {"fill": True} if fill else {}
        if idempotency_key is not None:
            mode |= {"key": once_key(queue, idempotency_key, number), "fingerprint": fingerprint}
        try:
            if fill:
                yield from _fill(queue, part, mode, jobs)
            elif number == 0 and len(slices) > 1:
                jobs += yield from _add_first_slice(queue, part, mode, entries)
            else:
                jobs += yield from _add_slice(queue, part, jsontext.dump_text(mode) if mode else "")
        except QueueError as error:
            in_doubt = isinstance(error, RedisUnavailable) and error.may_have_run
            if jobs or (in_doubt and len(slices) > 1):
                raise stopped_midway(error, jobs, len(part) * in_doubt, len(entries)) from error
            if isinstance(error, InvalidInput) and error.index is not None:
                raise at_item(error, error.index) from None
            raise
    return jobs


def _add_first_slice(
    queue: QueueRef, part: list[Entry], mode: dict[str, Any], entries: list[Entry]
) -> Steps[list[Job]]:
    try:
        return (yield from _add_slice(queue, part, jsontext.dump_text({**mode, "more": True})))
    except _Bounded:
        yield from require_room(queue, entries)
    return (yield from _add_slice(queue, part, jsontext.dump_text(mode)))


def _fill(queue: QueueRef, part: list[Entry], mode: dict[str, Any], jobs: list[Job]) -> Steps[None]:
    """Appends to `jobs`. Each piece has its own key, so a repeat finds the same pieces."""
    done = 0
    while done < len(part):
        own = {"key": f"{mode['key']}-{done}"} if done and "key" in mode else {}
        piece = yield from _add_slice(queue, part[done:], jsontext.dump_text(mode | own))
        jobs += piece
        done += len(piece)


def _slices(entries: list[Entry]) -> Iterator[list[Entry]]:
    has_groups = '"group":' in "".join(map(itemgetter(3), entries))
    maximum = SLICE_GROUPED_JOBS if has_groups else SLICE_JOBS
    for start in range(0, len(entries), maximum):
        part = entries[start : start + maximum]
        if sum(map(len, chain.from_iterable(part))) <= LUA_CHARACTERS:
            yield part
            continue
        first = size = 0
        for index, (name, data, opts, plan) in enumerate(part):
            entry_size = len(name) + jsontext.byte_size(data) + len(opts) + len(plan)
            if size and size + entry_size > LUA_BYTES:
                yield part[first:index]
                first, size = index, 0
            size += entry_size
        yield part[first:]


def _repeatable_slices(entries: list[Entry]) -> list[list[Entry]]:
    """Each slice has its own key, so a repeat with other headers must be cut in the same places."""
    rest = iter(entries)
    return [list(islice(rest, len(part))) for part in _slices(list(map(without_context, entries)))]


def takes_several_calls(entries: list[Entry]) -> bool:
    return len(next(_slices(entries))) < len(entries)


def once_key(queue: QueueRef, key: str, number: int) -> str:
    digest = sha256(check_text(key, "An idempotency key").encode()).hexdigest()[:32]
    return queue.key(f"ext:once-{digest}-{number}")


def fingerprint_of(entries: list[Entry]) -> str:
    digest = sha256()
    for entry in entries:
        digest.update("\0".join(without_context(entry)).encode() + b"\0")
    return digest.hexdigest()[:32]


def _check_with_queue(queue: QueueRef, entries: list[Entry]) -> Steps[None]:
    """Bands and parents live in Redis. A later slice must not be the first to find them wrong."""
    firsts: dict[str, int] = {}
    for index, entry in enumerate(entries):
        firsts.setdefault(entry[3], index)
    plans = [plan for plan in firsts if _CHECKED_IN_REDIS.search(plan)]
    for start in range(0, len(plans), SLICE_JOBS):
        part = plans[start : start + SLICE_JOBS]
        reply = yield from ADD(queue, "check", *chain.from_iterable(("", "", "", p) for p in part))
        if reply[0] != "added":
            plan = part[reply[1] - 1]
            error = refusal(queue, reply[0], jsontext.load(plan))
            raise at_item(error, firsts[plan]) if isinstance(error, InvalidInput) else error


def refusal(queue: QueueRef, word: str, plan: Mapping[str, Any]) -> QueueError:
    """The error for a script's refusal of a new job."""
    if word == "unknown_band":
        return InvalidInput(f"The queue {queue.name} has no band {plan['band']!r}.")
    if word == "named_on_banded":
        return InvalidInput(f"The queue {queue.name} has bands. Give a band, not a priority name.")
    if word == "no_parent":
        return JobNotFound(f"The parent job {plan['parent']['key']} does not exist.")
    if word == "parent_cancelled":
        return WrongState(f"The parent job {plan['parent']['key']} is cancelled. Retry it first.")
    if word == "other_parent":
        return WrongState(f"The job {plan['id']} exists already, and has another parent.")
    if word == "key_reused":
        return WrongState("This idempotency key was already used for different jobs.")
    return RedisUnavailable("The job's data expired in Redis before the job was added.")


def _stage(queue: QueueRef, entry: Entry) -> Steps[Entry]:
    """Writes large data to a key that the script renames, or that expires if it never runs."""
    name, data, opts, plan = entry
    key = queue.key(f"ext:staged-{secrets.token_hex(12)}")
    write = [("HSET", key, "data", data), ("EXPIRE", key, STAGING_SECONDS)]
    try:
        yield from require_supported(queue)
        yield Request(write, queue.base, atomic=True)
    except RedisUnavailable as error:
        error.may_have_run = False
        raise
    return name, "", opts, jsontext.dump_text({**jsontext.load_object(plan), "staged": key})


def _add_slice(queue: QueueRef, entries: list[Entry], mode: str) -> Steps[list[Job]]:
    arguments: Sequence[str] = entries[0]
    if len(entries) > 1:
        arguments = tuple(chain.from_iterable(entries))
    elif jsontext.byte_size(arguments[1]) > LUA_BYTES:
        arguments = yield from _stage(queue, entries[0])
    reply = yield from ADD(queue, mode, *arguments, durable=True)
    if reply[0] != "added":
        if reply[0] == "bounded":
            raise _Bounded
        if reply[0] == "full":
            raise SizeLimit(*reply[2]).error()
        error = refusal(queue, reply[0], jsontext.load_object(entries[reply[1] - 1][3]))
        if isinstance(error, InvalidInput):
            error.index = reply[1] - 1
        raise error

    if len(reply) > 4:
        entries = entries[: reply.pop()]
    _, now, before, exceptions = reply
    created, queue_name = str(now), queue.name
    jobs = [
        Job(
            queue_name,
            str(number),
            {"name": name, "data": data, "opts": opts, "timestamp": created},
            "waiting",
        )
        for number, (name, data, opts, _) in enumerate(entries, before + 1)
    ]
    for at in range(0, len(exceptions), 5):
        number, job_id, state, priority, due = exceptions[at : at + 5]
        job = jobs[number - 1]
        job.id, job.state = job_id, state or None
        if '"timestamp"' in (plan := entries[number - 1][3]):
            job.fields["timestamp"] = str(jsontext.load_object(plan).get("timestamp", created))
        if priority:
            job.fields["priority"] = str(priority)
        if due:
            job.fields["delay"] = str(due - int(job.fields["timestamp"]))
            job.observe(due=due)
    return jobs
