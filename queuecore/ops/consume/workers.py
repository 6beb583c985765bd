"""Who serves a queue: our workers' heartbeats, operators' controls, and BullMQ's workers.

The hash `ext:workers` of each queue holds, for each of our workers:

    <id>              "<expiry by Redis's clock, ms> <state> <JSON report>"
    <id> mode         "<pause, resume or stop> <when it was asked>"
    <id> concurrency  "<slots> <when it was asked>"

A report covers the process and that one queue, so reading some queues shows nothing of the rest.
"""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, TypeAlias, get_args

from queuecore.errors import InvalidInput, NotFound, QueueError
from queuecore.model import jsontext
from queuecore.model.integers import whole
from queuecore.model.keys import Keyspace, QueueRef
from queuecore.model.names import check_list, check_queue_name, check_text
from queuecore.model.times import from_ms
from queuecore.ops.consume.bullmq_workers import worker_clients
from queuecore.ops.inspect.clock import now_ms, parse_time
from queuecore.transport.scripts import Script
from queuecore.transport.steps import Command, Request, Steps, pairs

KEY = "ext:workers"
WorkerCommand: TypeAlias = Literal["pause", "resume", "stop", "concurrency"]
COMMANDS = get_args(WorkerCommand)
MAX_CONCURRENCY = 10_000
SILENCE_MS = 15_000  # A worker that has not been heard for this long is gone.

OTHER_JOB = "a job of another queue"

_CONTROL = Script("worker_control")


class WorkerNotFound(NotFound):
    """No such worker."""


@dataclass(frozen=True)
class HandlerInfo:
    """One handler and its policy. A job's own options win over the policy."""

    name: str | None  # The job name it takes; None for any.
    function: str
    runs_in: str  # "loop", "thread" or "process"
    attempts: int | None
    backoff: str | None  # In words, such as "exponential from 2 s".
    timeout_ms: int | None
    validator: str | None


@dataclass(frozen=True)
class QueueLoad:
    """A worker's part in one queue. Totals count attempts since the worker started."""

    queue: str
    concurrency: int
    running: int
    completed: int
    failed: int
    overrunning: list[str]  # Ids of jobs that were told to stop and still hold a slot.
    handlers: list[HandlerInfo]
    problem: str | None = None  # What keeps it from working, or from using all of its slots.
    can_work: bool = True


@dataclass
class WorkerInfo:
    """A live worker. Of BullMQ's, only the fields up to `started_at` are known."""

    id: str
    kind: str  # "queuedeck" or "bullmq"
    name: str  # What its jobs and leases have as `worker`.
    host: str
    queues: list[str]
    started_at: datetime
    state: str = "running"  # or "paused", "stopping" or "unwell"
    pid: int | None = None
    seen_at: datetime | None = None
    lease_ms: int | None = None
    max_concurrency: int | None = None  # The cap for the whole process, if it has one.
    memory_bytes: int | None = None
    cpu_percent: float | None = None
    queue_count: int = 1  # Includes queues that were not asked about.
    loads: list[QueueLoad] = field(default_factory=list)
    running_in_all: int | None = None  # Over all of its queues, asked about or not.

    @property
    def controllable(self) -> bool:
        return self.kind == "queuedeck"

    @property
    def running(self) -> int:
        return sum(load.running for load in self.loads)

    @property
    def concurrency(self) -> int | None:
        slots = sum(load.concurrency for load in self.loads)
        return min(slots, self.max_concurrency or slots) or None

    @property
    def problem(self) -> str | None:
        """The most specific one: only a job's own queue is told which job it is."""
        problems = [load.problem for load in self.loads if load.problem]
        return min(problems, key=lambda problem: OTHER_JOB in problem, default=None)

    @property
    def overrunning(self) -> int:
        return sum(len(load.overrunning) for load in self.loads)


def list_workers(keyspace: Keyspace, names: Iterable[str]) -> Steps[list[WorkerInfo]]:
    """The live workers of these queues, ours and BullMQ's, by name. Writes nothing."""
    names = list(dict.fromkeys(map(check_queue_name, check_list(names, "queues"))))
    now, beats = yield from read_beats(keyspace, names)
    found: dict[str, WorkerInfo] = {}
    for queue, worker_id, expiry, state, text in beats:
        try:
            worker = _read_report(queue, worker_id, expiry, state, json.loads(text))
        except (ValueError, LookupError, TypeError):
            continue  # Not ours, or from a version we cannot read: it affects only itself.
        first = found.setdefault(worker_id, worker)
        if first is not worker:
            first.queues += worker.queues
            first.loads += worker.loads
        if worker.problem and first.state == "running":
            first.state = "unwell"
    others = yield from _bullmq_workers(keyspace, names, now)
    return sorted([*found.values(), *others], key=lambda worker: (worker.name, worker.id))


def survey_workers(
    keyspace: Keyspace, names: Iterable[str]
) -> Steps[tuple[dict[str, int], dict[str, str]]]:
    """By queue: how many workers would take a job, and the problem of one that is unwell."""
    counts, problems = dict.fromkeys(names, 0), {}
    now, beats = yield from read_beats(keyspace, list(counts))
    for queue, _, _, state, text in beats:
        counts[queue] += state == "running"
        if state == "unwell":
            problems[queue] = str(jsontext.load_object(text).get("problem"))
    for worker in (yield from _bullmq_workers(keyspace, list(counts), now)):
        counts[worker.queues[0]] += 1
    return counts, problems


def control_worker(
    queue: QueueRef, worker_id: str, command: str, concurrency: int | None = None
) -> Steps[None]:
    """Ask one of our workers to pause, resume, stop, or change its concurrency on this queue."""
    if command not in COMMANDS:
        raise InvalidInput(f"A worker command is one of {', '.join(COMMANDS)}, not {command!r}.")
    if command == "concurrency":
        setting, value = "concurrency", str(check_concurrency(concurrency))
    else:
        setting, value = "mode", command
    if check_text(worker_id, "A worker id").startswith("bullmq-"):
        raise InvalidInput("A BullMQ worker takes no commands. Pause its queue instead.")
    if not (yield from _CONTROL(queue, worker_id, setting, value)):
        raise WorkerNotFound(f"No live worker {worker_id!r} serves queue {queue.name!r}.")


def check_concurrency(value: object) -> int:
    return whole(value, "concurrency", 1, MAX_CONCURRENCY)


_Beat = tuple[str, str, int, str, str]  # queue, worker id, expiry, state, report


def read_beats(keyspace: Keyspace, names: list[str]) -> Steps[tuple[int, list[_Beat]]]:
    if not names:
        return 0, []
    keys = [keyspace.ref(name).key(KEY) for name in names]
    # Where all workers are BullMQ's, one command can tell that there is nothing to read.
    is_worth_asking = len(keys) > 1 and not keyspace.is_cluster
    if is_worth_asking and (yield Request([("EXISTS", *keys)], keep_errors=True)) == [0]:
        return (yield from now_ms(keyspace.ref(names[0]))), []
    commands: list[Command] = [("TIME",), *(("HGETALL", key) for key in keys)]
    clock, *hashes = yield Request(commands, route=[keys[0], *keys], keep_errors=True)
    if isinstance(clock, QueueError):
        raise clock
    now = parse_time(clock)
    beats: list[_Beat] = []
    for name, flat in zip(names, hashes, strict=True):
        if isinstance(flat, list):
            beats += _live_beats(name, flat, now)
    return now, beats


def _live_beats(queue: str, flat: list[str], now: int) -> Iterator[_Beat]:
    for worker_id, record in pairs(flat).items():
        parts = record.split(" ", 2)
        if len(parts) == 3 and parts[0].isdecimal() and int(parts[0]) > now:
            yield queue, worker_id, int(parts[0]), parts[1], parts[2]


def _read_report(queue: str, worker_id: str, expiry: int, state: str, report: Any) -> WorkerInfo:
    process, load = report["process"], report["load"]
    load["handlers"] = [HandlerInfo(**handler) for handler in load["handlers"]]
    seen = expiry - SILENCE_MS
    return WorkerInfo(
        id=worker_id,
        kind="queuedeck",
        queues=[queue],
        state=state,
        seen_at=from_ms(seen),
        started_at=from_ms(seen - process.pop("uptime_ms")),
        loads=[QueueLoad(**load, problem=report.get("problem"), can_work=state != "unwell")],
        running_in_all=report.get("running"),
        **process,
    )


def _bullmq_workers(keyspace: Keyspace, names: list[str], now: int) -> Steps[list[WorkerInfo]]:
    return [
        WorkerInfo(
            f"bullmq-{client.id}",
            "bullmq",
            client.name or client.host,
            client.host,
            [client.queue],
            from_ms(now - client.age * 1000),
        )
        for client in (yield from worker_clients(keyspace, names))
    ]
