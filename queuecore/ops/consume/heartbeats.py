"""Publishing a worker's heartbeats, in the form that workers.py describes and reads."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict
from typing import NamedTuple

from queuecore.errors import QueueError
from queuecore.model import jsontext
from queuecore.model.keys import Keyspace, QueueRef
from queuecore.ops.consume.workers import KEY, SILENCE_MS, QueueLoad, read_beats
from queuecore.transport.pipelining import call_each
from queuecore.transport.scripts import Script
from queuecore.transport.steps import Steps

_BEAT = Script("worker_beat")


class BeatReply(NamedTuple):
    mode: str  # The latest controls, "" for none.
    concurrency: str
    claim_in_ms: int  # Until a claim is worth trying, or -1.
    may_have_expired_leases: int
    is_retention_due: int
    has_cancelled_jobs: int
    has_endings: int


def dump_load(load: QueueLoad) -> str:
    # The rest has its own place in a report, where an older release does not trip over it.
    fields = {k: v for k, v in asdict(load).items() if k not in ("problem", "can_work")}
    return jsontext.dump_text(fields)


def dump_report(
    process: str, load: str, problem: str | None = None, running: int | None = None
) -> str:
    """From JSON texts, which a worker with many queues reuses.

    `process` has the process's fields of WorkerInfo, and `uptime_ms`.
    """
    more = f',"problem":{jsontext.dump_text(problem)}' if problem else ""
    more += "" if running is None else f',"running":{running}'
    return f'{{"process":{process},"load":{load}{more}}}'


def beat(
    worker_id: str,
    reports: Iterable[tuple[QueueRef, str, str]],
    wanted: Mapping[str, str] | None = None,
) -> Steps[list[BeatReply | QueueError]]:
    """Publish a heartbeat on each (queue, state, report). `wanted` endings are by queue."""
    listening = {name: (endings,) for name, endings in (wanted or {}).items()}
    calls = [
        (q, _BEAT.command(q, worker_id, state, text, SILENCE_MS, *listening.get(q.name, ())))
        for q, state, text in reports
    ]
    replies = yield from call_each(calls)
    return [reply if isinstance(reply, QueueError) else BeatReply(*reply) for reply in replies]


def report_unwell(
    keyspace: Keyspace, names: list[str], worker_id: str, problem: Callable[[str], str]
) -> Steps[None]:
    """Repeat the last heartbeats of a worker that cannot, with each queue's problem."""
    reports = []
    for queue, other_id, _, _, text in (yield from read_beats(keyspace, names))[1]:
        if other_id == worker_id:
            report = jsontext.load_object(text) | {"problem": problem(queue)}
            reports.append((keyspace.ref(queue), "unwell", jsontext.dump_text(report)))
    yield from beat(worker_id, reports)


def leave(queues: Iterable[QueueRef], worker_id: str) -> Steps[None]:
    fields = worker_id, f"{worker_id} mode", f"{worker_id} concurrency"
    yield from call_each([(queue, ("HDEL", queue.key(KEY), *fields)) for queue in queues])
