"""The endings that Redis keeps until a worker's `on_end` has heard of them. See listeners.lua."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Literal, NamedTuple, TypeAlias, cast

from queuecore.model.job import Job
from queuecore.model.keys import QueueRef
from queuecore.model.states import FinishedState
from queuecore.transport.pipelining import call_each
from queuecore.transport.scripts import Script
from queuecore.transport.steps import Request, Steps, pairs

Wanted: TypeAlias = Literal["all", "unsuccessful"]

_LISTEN, _ENDINGS, _FORGET = Script("listen"), Script("endings"), Script("forget_endings")


class Ending(NamedTuple):
    number: str
    deliveries: int  # This one among them.
    job: Job

    @property
    def member(self) -> str:
        return f"{self.number} {self.deliveries} {self.job.state} {self.job.id}"


class Settled(NamedTuple):
    member: str
    again: str = ""  # The member that takes its place.
    delay_ms: int = 0


def heard(ending: Ending) -> Settled:
    return Settled(ending.member)


def retried(ending: Ending, delay_ms: int) -> Settled:
    return Settled(ending.member, ending.member, delay_ms)


def handed_back(ending: Ending) -> Settled:
    return Settled(ending.member, ending._replace(deliveries=ending.deliveries - 1).member)


def listen(wanted: Iterable[tuple[QueueRef, Wanted]]) -> Steps[None]:
    """Raises nothing: where it fails, the next heartbeat does the same."""
    yield from call_each([(queue, _LISTEN.command(queue, which)) for queue, which in wanted])


def take_endings(
    queue: QueueRef, settled: Sequence[Settled], count: int, lease_ms: int
) -> Steps[list[Ending]]:
    """Each job is as it ended, even if it has been deleted or retried since."""
    endings = []
    for member in (yield from _ENDINGS(queue, count, lease_ms, *chain.from_iterable(settled))):
        number, deliveries, state, job_id = member.split(" ", 3)
        job = Job(queue.name, job_id, {}, cast(FinishedState, state))
        endings.append(Ending(number, int(deliveries), job))
    yield from _read(queue, endings, [ending.job.id for ending in endings])
    moved = [one for one in endings if one.job.fields.get("ext.ending") != one.number]
    yield from _read(queue, moved, [f"ext:ended-{ending.number}" for ending in moved])
    return endings


def _read(queue: QueueRef, endings: list[Ending], tails: list[str]) -> Steps[None]:
    if endings:
        reads = [("HGETALL", queue.key(tail)) for tail in tails]
        hashes = yield Request(reads, queue.base, keep_errors=True)
        for ending, flat in zip(endings, hashes, strict=True):
            # BullMQ's own clients delete and retry a job without keeping it for us.
            ending.job.fields = pairs(flat) if flat and type(flat) is list else ending.job.fields


def forget_endings(queue: QueueRef) -> Steps[None]:
    while not (yield from _FORGET(queue)):
        pass
