"""Moving jobs to another queue, which may be in another hash slot or on another server.

No script can reach both, so a move has three steps, and a job is whole in one queue at least:

1. The source holds the job, so that no worker takes it.
2. The destination takes a copy, and in the same script records that under the move's name.
3. The source deletes the job, or releases it if the destination has refused.

A move that was interrupted is finished by running it again under the same name.
"""

import secrets
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

from queuecore.errors import InvalidInput, QueueError, WrongState
from queuecore.model import jsontext
from queuecore.model.job import Job
from queuecore.model.keys import QueueRef
from queuecore.model.names import check_job_id, stored_group
from queuecore.model.states import ACTIONS, BULK_ACTIONS, FINISHED
from queuecore.ops import Handle, ref, run
from queuecore.ops.inspect.reading import read_jobs
from queuecore.ops.inspect.search.fetching import whole_jobs
from queuecore.ops.manage.jobs import apply_action, refusal_for
from queuecore.transport.client import Client
from queuecore.transport.scripts import Script
from queuecore.transport.steps import SLICE_BYTES, Command, Request, Steps, command

ARRIVE = Script("arrive")
SLICE_JOBS = 200
LOG_LINES = 1000
STAGED_SECONDS = 600
OPTS_BYTES = 64 << 10
MARK = "ext.moving"
_CLOSED = "closed"
_REFUSALS = {
    "run_of_scheduler": "is a scheduler's run, and cannot leave its scheduler's queue.",
    "in_flow": "is part of a flow, whose other jobs know it by its queue.",
    "suspended": "waits in the middle of its handler, where signals must be able to find it.",
    "moving": "is being moved already.",
    "not_text": "holds bytes that are not UTF-8, so a copy would differ.",
    "id_taken": "has the id of a job in the destination.",
    "duplicate": "has the deduplication id of an unfinished job in the destination.",
    "full": "does not fit under the destination's maximum size.",
    "staging_expired": "took too long to copy.",
    _CLOSED: "belongs to a move that has ended.",
    "ran": "was started while it was being moved, so it is now in both queues.",
    "left": "was changed while it was being moved.",
}

Queue = Handle[Client, QueueRef]


@dataclass(slots=True)
class Moved:
    ids: dict[str, str] = field(default_factory=dict)  # The new id of each job, by its old one.
    skipped: dict[str, QueueError] = field(default_factory=dict)


class Move:
    """Of up to a few thousand jobs. Call `close` once the outcome has been stored."""

    def __init__(self, source: Queue, destination: Queue, name: str) -> None:
        self._source, self._destination, self._name = source, destination, name
        self._field = f"into-{name}"

    def run(
        self,
        ids: Sequence[str],
        states: Sequence[str] = BULK_ACTIONS["move"],
        refused: Mapping[str, QueueError] | None = None,
        **guards: int,
    ) -> Moved:
        """`refused` jobs stay, unless they have arrived already. For `guards`, see change.lua."""
        moved = Moved(run(self._destination, _read_record, self._field))
        moved.skipped = {key: why for key, why in (refused or {}).items() if key not in moved.ids}
        ids = [*_possible(ids, moved)]
        left = [job_id for job_id in ids if not (job_id in moved.ids or job_id in moved.skipped)]
        # Asked first, since a waiting job that is held and released loses its place.
        found = filter(None, run(self._source, read_jobs, left, OPTS_BYTES, states[0]))
        movable = [job for job in found if job.state in BULK_ACTIONS["move"]]
        words = run(self._destination, _check, self._field, movable)
        # A job that an earlier run has parked is delayed, whichever state it was chosen in.
        parked = run(self._source, _marked, left, self._name)
        for some, valid in (
            (parked, BULK_ACTIONS["move"]),
            ([job_id for job_id in left if job_id not in parked], states),
        ):
            willing = [job_id for job_id in some if job_id not in words]
            words |= self._step("hold", "reschedule", willing, valid, **guards)
        held = [job_id for job_id in left if words[job_id] in ("changed", "marked")]
        words |= dict.fromkeys(held, "left")
        for jobs in self._held_jobs(held):
            copies = run(self._source, _with_logs, jobs, words)
            moved.ids |= run(self._destination, _take, self._field, copies, words)
        for job_id in left:
            if job_id not in moved.ids:
                moved.skipped[job_id] = self._refusal(job_id, words[job_id], states)
        return self._settle(ids, moved)

    def abandon(self, ids: Sequence[str]) -> Moved:
        """Ends an interrupted move. What has not arrived stays in the source."""
        moved = Moved(run(self._destination, _read_record, self._field))
        return self._settle([*_possible(ids, Moved())], moved)

    def close(self) -> None:
        """Forgets the ids. A run that is still going on elsewhere can then add nothing."""
        run(self._destination, _close_record, self._field)

    def _settle(self, ids: Sequence[str], moved: Moved) -> Moved:
        stay = [job_id for job_id in ids if job_id not in moved.ids]
        marked = run(self._source, _marked, stay, self._name)
        self._step("release", "reschedule", [*marked], ["delayed", *ACTIONS["delete"]])
        gone = self._step("depart", "delete", [*moved.ids], ["delayed", *ACTIONS["delete"]])
        for job_id, word in gone.items():
            if word in ("ran", "active"):
                del moved.ids[job_id]
                moved.skipped[job_id] = self._refusal(job_id, "ran", ())
        return moved

    def _step(
        self, step: str, action: str, ids: Sequence[str], states: Sequence[str], **guards: int
    ) -> dict[str, str]:
        options = {"states": list(states), "move": {"name": self._name, "step": step}, **guards}
        return run(self._source, apply_action, action, ids, options)

    def _held_jobs(self, ids: Sequence[str]) -> Iterator[list[Job]]:
        """In slices. A job that someone has promoted, cancelled or retried since is left out."""
        jobs: list[Job] = []
        size = 0
        for _, job in whole_jobs(self._source, ids, "delayed"):
            mark = jsontext.load_object(job.fields.get(MARK)) if job else {}
            if job and job.state == ("delayed" if mark.get("parked") else mark.get("state")):
                jobs.append(job)
                size += sum(map(len, job.fields.values()))
            if len(jobs) == SLICE_JOBS or size >= SLICE_BYTES:
                yield jobs
                jobs, size = [], 0
        if jobs:
            yield jobs

    def _refusal(self, job_id: str, word: str, states: Sequence[str]) -> QueueError:
        if word in _REFUSALS:
            return WrongState(f"Job {job_id} {_REFUSALS[word]}")
        return refusal_for(ref(self._source), "move", job_id, word, list(states))


def _possible(ids: Sequence[str], moved: Moved) -> Iterator[str]:
    for job_id in dict.fromkeys(ids):
        try:
            yield check_job_id(job_id)
        except InvalidInput as error:
            moved.skipped[job_id] = error


def _marked(queue: QueueRef, ids: Sequence[str], name: str) -> Steps[dict[str, None]]:
    """Those of the jobs that have this move's mark, in order."""
    commands = [("HGET", queue.key(job_id), MARK) for job_id in ids]
    marks = (yield Request(commands, queue.base, keep_errors=True)) if ids else []
    return {
        job_id: None
        for job_id, mark in zip(ids, marks, strict=True)
        if isinstance(mark, str) and jsontext.load_object(mark).get("name") == name
    }


def _with_logs(
    queue: QueueRef, jobs: Sequence[Job], words: dict[str, str]
) -> Steps[list[tuple[Job, list[str]]]]:
    """Leaves out, with its word, a job that could not be copied exactly."""
    keys = [queue.key(f"{job.id}:logs") for job in jobs]
    lengths = yield Request([("LLEN", key) for key in keys], queue.base, keep_errors=True)
    logs: list[list[str]] = [[] for _ in jobs]
    pages = [
        (number, start)
        for number, length in enumerate(lengths)
        for start in range(0, length if isinstance(length, int) else 0, LOG_LINES)
    ]
    commands = [("LRANGE", keys[number], start, start + LOG_LINES - 1) for number, start in pages]
    replies = (yield Request(commands, queue.base)) if pages else []
    for (number, _), lines in zip(pages, replies, strict=True):
        logs[number] += lines
    copies = []
    for job, lines in zip(jobs, logs, strict=True):
        # Bytes that are not UTF-8 are read as U+FFFD, which has another length.
        for name in [name for name, value in job.fields.items() if "\ufffd" in value]:
            size = yield from command(queue, "HSTRLEN", queue.key(job.id), name)
            if size != jsontext.byte_size(job.fields[name]):
                words[job.id] = "not_text"
        if words[job.id] != "not_text":
            copies.append((job, lines))
    return copies


def _describe(job: Job) -> dict[str, Any]:
    """For arrive.lua. An id that a queue has counted out means nothing in another."""
    opts = jsontext.load_object(job.fields.get("opts"))
    described = {
        "id": job.id,
        "keeps_id": not job.id.isdecimal(),
        "is_finished": job.state in FINISHED,
        "dedup_id": job.deduplication_id,
        "band": opts.get("band") if isinstance(opts.get("band"), str) else None,
        "group": stored_group(opts),
    }
    return {name: value for name, value in described.items() if value}


def _check(queue: QueueRef, record: str, jobs: Sequence[Job]) -> Steps[dict[str, str]]:
    """The word for each job that the destination would refuse now."""
    described = jsontext.dump_text([*map(_describe, jobs)])
    replies = yield from ARRIVE(queue, record, "check", described)
    return {job.id: reply[1] for job, reply in zip(jobs, replies, strict=True) if not reply[0]}


def _take(
    queue: QueueRef, record: str, copies: Sequence[tuple[Job, list[str]]], words: dict[str, str]
) -> Steps[dict[str, str]]:
    """The new ids. The copies are written beside the script, since they may be too large for it."""
    stem = queue.key(f"ext:staged-{secrets.token_hex(8)}")
    described = [{**_describe(job), "staged": f"{stem}-{n}"} for n, (job, _) in enumerate(copies)]
    keys = [job["staged"] + tail for job in described for tail in ("", "-logs")]
    if not keys:
        return {}
    writes = (_staging(f"{stem}-{n}", job.fields, logs) for n, (job, logs) in enumerate(copies))
    yield Request([("UNLINK", *keys), *chain(*writes)], queue.base)
    take = ARRIVE.command(queue, record, "take", jsontext.dump_text(described))
    (replies,) = yield Request([take], queue.base, durable=True)
    outcomes = [(job.id, *reply) for (job, _), reply in zip(copies, replies, strict=True)]
    words.update((job_id, word[0]) for job_id, _, *word in outcomes if word)
    yield from command(queue, "UNLINK", *keys)
    return {job_id: new_id for job_id, new_id, *_ in outcomes if new_id}


def _staging(key: str, fields: Mapping[str, str], logs: Sequence[str]) -> Iterator[Command]:
    yield "HSET", key, *chain(*fields.items())
    yield "EXPIRE", key, STAGED_SECONDS
    for start in range(0, len(logs), LOG_LINES):
        yield "RPUSH", f"{key}-logs", *logs[start : start + LOG_LINES]
        yield "EXPIRE", f"{key}-logs", STAGED_SECONDS


def _read_record(queue: QueueRef, record: str) -> Steps[dict[str, str]]:
    lines = yield from command(queue, "HGET", queue.key("ext:batches"), record)
    parts = map(jsontext.load, (lines or "").split("\n")[1:])
    return {job_id: new_id for part in parts for job_id, new_id in part.items()}


def _close_record(queue: QueueRef, record: str) -> Steps[None]:
    key = queue.key("ext:batches")
    if (yield from command(queue, "HEXISTS", key, record)):
        yield from command(queue, "HSET", key, record, _CLOSED)
