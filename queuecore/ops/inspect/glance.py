"""A cheap look at many queues, which says which of them are worth a closer one."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from queuecore.model.keys import Keyspace
from queuecore.ops.inspect.clock import now_ms
from queuecore.ops.inspect.status import for_each_queue
from queuecore.transport.scripts import Script
from queuecore.transport.steps import Steps

_GLANCE = Script("glance")


class Glance(NamedTuple):
    # It changes when a job is added, moves or goes, and when the queue is paused or resumed.
    stamp: str | None
    # Time alone can make it worse: a job is ready, due or running, or a worker is unwell.
    is_under_way: bool
    needs_tidying: bool
    is_retention_due: bool

    def is_unchanged(self, stamp: str | None) -> bool:
        return stamp is not None and stamp == self.stamp


# A queue that cannot be read gets every closer look, and those say what is wrong with it.
UNREADABLE = Glance(None, True, True, True)


class Survey(NamedTuple):
    time: int  # Unix ms by Redis's clock, from before the first glance.
    queues: dict[str, Glance]


def survey_queues(keyspace: Keyspace, names: Sequence[str]) -> Steps[Survey]:
    if not names:
        return Survey(0, {})
    survey = Survey((yield from now_ms(keyspace.ref(names[0]))), dict.fromkeys(names, UNREADABLE))
    for queue, reply in (yield from for_each_queue(keyspace, names, _GLANCE)).items():
        survey.queues[queue.name] = _parse(reply)
    return survey


@lru_cache(maxsize=16_384)
def _parse(reply: str) -> Glance:
    return Glance(reply[3:], *(digit == "1" for digit in reply[:3]))
