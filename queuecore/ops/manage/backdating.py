"""Gives finished jobs a past. For demonstrations: nothing else should rewrite a job's times."""

from collections.abc import Iterable
from typing import NamedTuple

from queuecore.model.keys import QueueRef
from queuecore.transport.steps import Command, Request, Steps


class Times(NamedTuple):
    """In Unix ms."""

    job_id: str
    created: int
    started: int
    finished: int


def backdate(queue: QueueRef, state: str, jobs: Iterable[Times]) -> Steps[None]:
    """The jobs must be in that state, completed or failed, with nothing else at work on them."""
    commands: list[Command] = []
    for job_id, created, started, finished in jobs:
        times = ("timestamp", created, "processedOn", started, "finishedOn", finished)
        commands.append(("HSET", queue.key(job_id), *times))
        commands.append(("ZADD", queue.key(state), "XX", finished, job_id))
    if commands:
        yield Request(commands, queue.base)
