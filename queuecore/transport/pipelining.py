"""One short command for each of many queues, in few round trips."""

from collections.abc import Sequence
from itertools import islice
from typing import Any

from queuecore.errors import QueueError, RedisUnavailable
from queuecore.model.keys import QueueRef
from queuecore.transport.steps import Command, Request, Steps

# Redis runs a pipeline's commands without a break, so a long one would block it too.
SLICE_CALLS = 200
SLICE_ARGUMENTS = 8000


def call_each(calls: Sequence[tuple[QueueRef, Command]]) -> Steps[list[Any]]:
    """The replies, in order. A call that fails has its QueueError in its place."""
    replies: list[Any] = []
    while len(replies) < len(calls):
        part = _next_slice(calls, len(replies))
        try:
            replies += yield _request(part)
        except QueueError as error:
            if not part[0][0].is_clustered:
                return replies + [error] * (len(calls) - len(replies))
            replies += yield from _one_by_one(part, error)
    return replies


def in_step(operations: Sequence[Steps[Any]]) -> Steps[list[Any]]:
    """Runs reads side by side, so that they share round trips.

    Returns their results in order. One that fails has its QueueError in its place.
    """
    results: list[Any] = [None] * len(operations)
    answers: dict[int, Any] = dict.fromkeys(range(len(operations)))
    while answers:
        asked: dict[int, Request] = {}
        for number, answer in answers.items():
            try:
                asked[number] = operations[number].send(answer)
            except StopIteration as end:
                results[number] = end.value
            except QueueError as error:
                results[number] = error
        answers = {}
        numbers = iter(asked)
        while part := [*islice(numbers, SLICE_CALLS)]:
            commands = [command for number in part for command in asked[number].commands]
            routes = [str(asked[number].route) for number in part for _ in asked[number].commands]
            replies = iter((yield Request(commands, routes, keep_errors=True)))
            for number in part:
                own = [*islice(replies, len(asked[number].commands))]
                errors = [reply for reply in own if isinstance(reply, QueueError)]
                if errors and not asked[number].keep_errors:
                    results[number] = errors[0]
                else:
                    answers[number] = own
    return results


def _one_by_one(calls: Sequence[tuple[QueueRef, Command]], error: QueueError) -> Steps[list[Any]]:
    """One node of a cluster that is down must not keep the calls from the others."""
    if len(calls) == 1 or not isinstance(error, RedisUnavailable):
        return [error] * len(calls)
    replies = []
    for call in calls:
        replies += yield from call_each([call])
    return replies


def _next_slice(
    calls: Sequence[tuple[QueueRef, Command]], start: int
) -> Sequence[tuple[QueueRef, Command]]:
    arguments = 0
    for count, (_, command) in enumerate(calls[start : start + SLICE_CALLS]):
        arguments += len(command)
        if count and arguments > SLICE_ARGUMENTS:
            return calls[start : start + count]
    return calls[start : start + SLICE_CALLS]


def _request(calls: Sequence[tuple[QueueRef, Command]]) -> Request:
    commands, route = [command for _, command in calls], [queue.base for queue, _ in calls]
    return Request(commands, route, keep_errors=True)
