"""A worker's side of the queue: finishing jobs and claiming more, in one call."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from queuecore.errors import RedisFull, RedisRefused, RedisUnavailable
from queuecore.model.backoff import backoff_ms
from queuecore.model.job import Job
from queuecore.model.jsontext import byte_size
from queuecore.model.keys import QueueRef, hash_tag
from queuecore.model.run_options import run_options
from queuecore.ops.consume import outcomes
from queuecore.ops.consume.outcomes import Finish
from queuecore.ops.schedulers.running import begin_run
from queuecore.transport.scripts import LUA_BYTES, LUA_CHARACTERS, Script, Ticket, with_places
from queuecore.transport.steps import Command, Request, Steps, pairs

EXCHANGE = Script("exchange")
LARGE_RESULT = Script("large_result")
MAX_JOBS = 500
MAX_GROUPED_JOBS = 150  # Each costs Redis about three times as much.

# Calls that Redis may have run without our hearing of it, by token, for the caller to repeat.
_unanswered: dict[str, tuple[Ticket, list[Finish]]] = {}


class JobWrites(Protocol):
    """What a claimed job has to say. It is stored only while the job's lease holds."""

    job: Job
    lines: list[str]
    progress: list[str]  # JSON texts
    fields: tuple[str, ...]  # Names and values


@dataclass(slots=True)
class Exchange:
    jobs: list[Job]
    # Finishes that were not stored, each with "cancelled" or "lost".
    refused: dict[str, str]
    # Until the next delayed job is due or the rate limit lifts.
    wait_ms: int | None
    # Whether any job is running, or ready on a queue that is not paused.
    unfinished: bool
    now_ms: int
    # What Redis raised as it stored a job's outcome or writes, by the job's id.
    errors: dict[str, str]
    # How many of the jobs were read in a further round trip.
    fetched: int


def exchange(
    queue: QueueRef,
    finishes: Sequence[Finish],
    claim: int,
    lease_ms: int,
    worker: str,
    token: str | None = None,
    writes: Sequence[JobWrites] = (),
) -> Steps[Exchange]:
    """Stores the writes and finishes, then claims up to `claim` jobs under one lease token.

    After RedisUnavailable, repeat the call with the same `token` and finishes to get the jobs
    that it may have claimed. Otherwise those run again once their lease has expired.
    With `writes`, the caller sees to it that the finishes fit in one script.
    """
    refused: dict[str, str] = {}
    raised: list[str] = []
    last = finishes
    characters = 0
    for _, value, plan in finishes:
        characters += len(value) + len(plan)
    if not writes and (len(finishes) > MAX_JOBS or characters > LUA_CHARACTERS):
        *parts, last = _split(finishes)
        for part in parts:
            reply = yield from _call(queue, part, 0, lease_ms, worker, Ticket.take())
            refused |= pairs(reply[1])
            raised += reply[-1]

    ticket, sent = _unanswered.pop(token, (None, None)) if token else (None, None)
    if ticket is None or sent != list(last):
        ticket = Ticket.take()
    lease_token = token or f"{ticket.sender}:{ticket.number}"
    try:
        written = _dump_writes(writes) if writes else ""
        reply = yield from _call(queue, last, claim, lease_ms, worker, ticket, lease_token, written)
        now, turned_down, wait, unfinished, ids, joined, partial, largest, caught = reply
        rows, partial = _split_rows(joined, partial)
        if partial:
            yield from _fetch(queue, ids, rows, partial, largest)
        jobs = _claimed(queue, ids, rows, set(partial), now, worker, lease_token)
        if partial:  # One that was cancelled and deleted before its fetch must not run empty.
            jobs = [job for job in jobs if "processedOn" in job.fields]
        for job in jobs:
            if "rjk" in job.fields:
                yield from begin_run(queue, job)
        if turned_down:
            refused |= pairs(turned_down)
        if refused:
            yield from _fail_early_parents(queue, finishes, refused, lease_ms, worker)
    except RedisUnavailable:
        if token:
            _unanswered[token] = (ticket, list(last))
        raise
    ticket.give_back()
    errors = {}
    if raised := raised + caught:
        errors = {job_id: with_places(EXCHANGE.sha, text) for job_id, text in pairs(raised).items()}
    wait_ms = None if wait < 0 else wait
    return Exchange(jobs, refused, wait_ms, bool(unfinished), now, errors, len(partial))


def _dump_writes(writes: Sequence[JobWrites]) -> str:
    rows: list[tuple[object, ...]] = []
    for write in writes:
        job = write.job
        keep = run_options(job.fields.get("opts")).kept_log_lines
        rows.append((job.id, job.token, keep, write.lines, write.progress, *write.fields))
    return json.dumps(rows, ensure_ascii=False, check_circular=False, separators=(",", ":"))


def _split(finishes: Sequence[Finish]) -> Iterator[list[Finish]]:
    part: list[Finish] = []
    size = 0
    for finish in finishes:
        finish_size = byte_size(finish.value) + byte_size(finish.plan)
        if part and (len(part) == MAX_JOBS or size + finish_size > LUA_BYTES):
            yield part
            part, size = [], 0
        part.append(finish)
        size += finish_size
    yield part


def _call(
    queue: QueueRef,
    finishes: Sequence[Finish],
    claim: int,
    lease_ms: int,
    worker: str,
    ticket: Ticket,
    token: str = "",
    writes: str = "",
    through_lua: bool = False,
) -> Steps[list[Any]]:
    wanted = min(claim, MAX_JOBS)
    arguments = [ticket.sender, ticket.number, token, lease_ms, worker, wanted, writes]
    before: list[Command] = []
    after: list[Command] = []
    for job, value, plan in finishes:
        if len(value) > LUA_CHARACTERS and byte_size(value) > LUA_BYTES:
            key, parent = queue.key(job.id), None if through_lua else _reachable_parent(queue, job)
            plan = f'{plan[:-1]},"written":{json.dumps(parent or True, ensure_ascii=False)}}}'
            if parent:
                before.append(LARGE_RESULT.command(queue, "before", key, parent))
                before.append(("HSETNX", f"{parent}:processed", key, value))
                after.append(LARGE_RESULT.command(queue, "after", key, parent))
            if not through_lua:
                # Only a result is this large. It cannot replace one that another worker stored.
                before.append(("HSETNX", key, "returnvalue", value))
                value = ""
        arguments += (job.id, job.token, value, plan)
    commands = [*before, EXCHANGE.command(queue, *arguments), *after]
    try:
        reply: list[Any] = (yield Request(commands, queue.base, bool(before)))[len(before)]
    except (RedisFull, RedisRefused):
        if not before:
            raise
        # Slower for Redis, but the script is let through when Redis is full or the parent's key
        # is barred or corrupt, and the queue must keep moving.
        return (
            yield from _call(queue, finishes, claim, lease_ms, worker, ticket, token, writes, True)
        )
    return reply


def _reachable_parent(queue: QueueRef, job: Job) -> str | None:
    """The key of the job's parent, unless a cluster keeps that out of the job's transaction."""
    key = job.fields.get("parentKey")
    if key and queue.is_clustered and hash_tag(key) != hash_tag(queue.base):
        return None
    return key


def _split_rows(joined: list[Any], partial: list[int]) -> tuple[list[list[str]], list[int]]:
    """Each job's fields, and the numbers of the jobs to fetch. A NUL in a field adds its job."""
    rows, sizes = [text.split("\0") for text in joined[::2]], joined[1::2]
    if list(map(len, rows)) != sizes:
        unclear = {n for n, size in enumerate(sizes, 1) if len(rows[n - 1]) != size}
        rows = [[] if n in unclear else row for n, row in enumerate(rows, 1)]
        partial = sorted({*partial, *unclear})
    return rows, partial


def _fetch(
    queue: QueueRef, ids: list[str], rows: list[list[str]], numbers: list[int], largest: int
) -> Steps[None]:
    """Adds the whole hash to these rows, reading about a MiB in each round trip."""
    together = max(LUA_BYTES // max(largest, 1), 1)
    for start in range(0, len(numbers), together):
        part = numbers[start : start + together]
        hashes = yield Request([("HGETALL", queue.key(ids[n - 1])) for n in part], queue.base)
        for number, fields in zip(part, hashes, strict=True):
            rows[number - 1] += fields


def _claimed(
    queue: QueueRef,
    ids: list[str],
    rows: list[list[str]],
    fetched: set[int],
    now: int,
    worker: str,
    token: str,
) -> list[Job]:
    """The script sends each hash as it was before the claim. Fetched ones are up to date."""
    jobs, name, started = [], queue.name, str(now)
    for job_id, row in zip(ids, rows, strict=True):
        items = iter(row)
        fields = dict(zip(items, items))  # noqa: B905 - the keyword is slow.
        job = Job(name, job_id, fields, "active")
        job.token = token
        jobs.append(job)
        if not fetched or len(jobs) not in fetched:
            fields["ats"] = str(job.attempts_started + 1) if "ats" in fields else "1"
            fields["processedOn"] = started
            fields["pb"] = worker
    return jobs


def _fail_early_parents(
    queue: QueueRef, finishes: Sequence[Finish], refused: dict[str, str], lease_ms: int, worker: str
) -> Steps[None]:
    """A job cannot complete before its children, so the attempt fails instead."""
    reason = "The job cannot complete while it has unfinished or failed children."
    for job, _, _ in finishes:
        if refused.get(job.id) == "children":
            made = job.attempts_made + 1
            wait = backoff_ms(job.opts.get("backoff"), made)
            failure = outcomes.failed(job, reason, reason, wait if made < job.attempts else None)
            again = yield from exchange(queue, [failure], 0, lease_ms, worker)
            refused[job.id] = again.refused.get(job.id, "children")
