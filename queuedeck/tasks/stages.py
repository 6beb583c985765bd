"""The task that runs a chain or a fan-out. It is a workflow that adds each stage as its children.

A stage is a member, or a list of members that run side by side. A member is a child as
`wait_for_children` takes it. If it is `fed`, its first argument is a place for the last result.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from queuecore import ChildFailed, QueueError, RunningJob
from queuecore.model.masking.logs import scrubber_for
from queuecore.worker import current_job
from queuedeck.connections import join_name
from queuedeck.enqueue.producer import get_queue

MAX_NAME = 150  # Of a task, in the name of its stage's step.


def flow_task(like: Any) -> Any:
    """On the backend and the queue of that task. `@task` would need them at import."""
    return replace(like, func=run_flow, priority=0, run_after=None, takes_context=False)


def run_flow(*given: Any, stages: Any, on_failure: Any = None, connection: Any = "") -> Any:
    job = current_job()
    assert job is not None
    names = [_step_name(number, stage) for number, stage in enumerate(stages, 1)]
    done = {step.name for step in job.steps if step.status == "completed"}
    # A stage needs only the one before it, so the results of earlier ones are not read again.
    first = max((index for index, name in enumerate(names) if name in done), default=0)
    value = given[0] if given else None
    for name, stage in zip(names[first:], stages[first:], strict=True):
        members = stage if isinstance(stage, list) else [stage]
        try:
            results = job.wait_for_children(name, _children(job, members, value))
        except ChildFailed as error:
            if on_failure:
                job.wait_for_children("on failure", _callback(job, on_failure, error, connection))
            raise
        value = results if isinstance(stage, list) else results[0]
    return value


FLOW_NAME = f"{run_flow.__module__}.{run_flow.__qualname__}"


def _step_name(number: int, stage: Any) -> str:
    task = "fan out" if isinstance(stage, list) else stage["name"].rpartition(".")[2]
    return f"{number}. {task[:MAX_NAME]}"


def _children(job: RunningJob, members: list[Any], value: Any) -> Iterator[Any]:
    for member in members:
        child = dict(member)
        if child.pop("fed", False):
            child["data"] = {**child["data"], "args": [value, *child["data"]["args"][1:]]}
        if job.headers:
            own = child["opts"].get("headers", {})
            child["opts"] = {**child["opts"], "headers": {**job.headers, **own}}
        yield child


def _callback(job: RunningJob, member: Any, error: ChildFailed, connection: str) -> Iterator[Any]:
    """Its own failure must not hide the one that it was called for."""
    index, ref = next(iter(error.jobs.items()))
    try:
        child = get_queue(join_name(connection, ref.queue)).get_job(ref.id)
    except QueueError:
        child = None
    reason = scrubber_for(child or job)(error.errors[index])
    more = f" ({len(error.errors) - 1:,} more failed)" * (len(error.errors) > 1)
    text = f"{child.name if child else f'Job {ref.id}'}: {reason}{more}"
    yield from _children(job, [{**member, "on_failure": "ignore"}], text)
