"""The task that runs a chain or a fan-out. It is a workflow that adds each stage as its children.

A stage is a member, or a list of members that run side by side. A member is a child as
`wait_for_children` takes it, and waiting jobs hold this form across deploys. It may also have:

    fed             its first argument is a place for the last result
    computes_group  its task's `group` function has yet to see that result
    secrets         in place of `data`, if its own job masks more than the flow's. The key masks it.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from queuecore import ChildFailed, Job, QueueError, RunningJob
from queuecore.errors import InvalidInput
from queuecore.model import follow_up, jsontext
from queuecore.model.job import JobRef
from queuecore.model.masking.logs import scrubber_for
from queuecore.model.workflow import REDO
from queuecore.ops.consume.job_logs import cut_middle
from queuecore.ops.workflows.children import children_of
from queuecore.worker import DoNotRetry, JobSuspended, RetryLater, current_job
from queuedeck.connections import get_limits
from queuedeck.enqueue.producer import get_queue
from queuedeck.tasks import compat
from queuedeck.tasks.computed import compute
from queuedeck.tasks.options import job_options
from queuedeck.tasks.registry import find_task
from queuedeck.tasks.signatures import signature_of

MAX_NAME = 150  # Of the tasks, in the name of their stage's step.
MAX_REASON = 2000
UNKNOWN_TASK_SECONDS = 10
_CALLBACK, _RETRY = "on failure", "retry"  # How the names of those steps begin.


def flow_task(backend: str, queue: str) -> Any:
    """`@task` would need the backend at import.

    It only starts the next stage, which must not wait behind a backlog a second time.
    """
    where = {"backend": backend, "queue_name": queue}
    return compat.base.Task(func=run_flow, priority=100, run_after=None, **where)


# A backend's defaults are meant for the project's own tasks.
@job_options(
    attempts=8,
    backoff={"type": "exponential", "delay": 1},
    retry_on=None,
    timeout=None,
    expires=None,
    group=None,
    isolation=None,
    unique=False,
)
def run_flow(*given: Any, stages: Any, backend: Any, on_failure: Any = None) -> Any:
    job = current_job()
    assert job is not None
    if job.name == FOLLOW_UP_NAME:
        # The flow's own job has stalled out, expired or otherwise ended outside the code below.
        text = f"{FLOW_NAME}: {_shown(job, job.fields.get(follow_up.REASON, 'It has failed.'))}"
        job.wait_for_children(_CALLBACK, _children(job, backend, [on_failure], text))
        return None
    callback = _callback_name(job)
    names = [_step_name(number, stage) for number, stage in enumerate(stages, 1)]
    members = [stage if isinstance(stage, list) else [stage] for stage in stages]
    status = {step.name: step.status for step in job.steps}
    # A stage needs only the one before it, so the results of earlier ones are not read again.
    first = max((n for n, name in enumerate(names) if status.get(name) == "completed"), default=0)
    value = given[0] if given else None
    try:
        for index in range(first, len(stages)):
            if index and names[index] not in status:
                job.update_progress(100 * sum(map(len, members[:index])) // _count(members))
            children = _children(job, backend, members[index], value)
            results = job.wait_for_children(names[index], children)
            value = results if isinstance(stages[index], list) else results[0]
        _check_size(value)
    except DoNotRetry as error:
        if on_failure:
            _call_back(job, callback, _callback(job, backend, on_failure, error))
        raise
    return value


FLOW_NAME = f"{run_flow.__module__}.{run_flow.__qualname__}"
FOLLOW_UP_NAME = FLOW_NAME + follow_up.SUFFIX


def _count(members: list[list[Any]]) -> int:
    return sum(map(len, members)) or 1


def _step_name(number: int, stage: Any) -> str:
    members, size = (stage, f" ({len(stage):,})") if isinstance(stage, list) else ([stage], "")
    tasks = ", ".join(dict.fromkeys(one["name"].rpartition(".")[2] for one in members))
    return f"{number}. {tasks[:MAX_NAME] or 'nothing'}{size}"


def _callback_name(job: RunningJob) -> str:
    """The same in every replay, but new once the flow has been retried after a callback."""
    callbacks = sum(step.name.startswith(_CALLBACK) for step in job.steps)
    if callbacks and any(field.startswith(REDO) for field in job.fields):
        job.step(f"{_RETRY} {callbacks}", lambda: None)
    retries = sum(step.name.startswith(_RETRY) for step in job.steps)
    return f"{_CALLBACK} {retries + 1}" if retries else _CALLBACK


def _check_size(value: Any) -> None:
    """Here, where `on_failure` can still hear of it."""
    try:
        jsontext.dump_text(value, "The flow's result", get_limits())
    except InvalidInput as error:
        raise DoNotRetry(str(error)) from None


def _children(job: RunningJob, backend: str, members: list[Any], value: Any) -> Iterator[Any]:
    """Lazy, since a replay that has added them does not look."""
    headers, tasks = job.headers, {}
    for member in members:
        child = dict(member)
        if (where := (child["name"], child["queue"])) not in tasks:
            tasks[where] = _task_for(backend, *where)
        if "secrets" in child:
            child["data"] = child.pop("secrets")
        if child.pop("fed", False):
            child["data"] = {**child["data"], "args": [value, *child["data"]["args"][1:]]}
        if child.pop("computes_group", False):
            child["group"] = _group(tasks[where], child["data"])
        if headers:
            own = child["opts"].get("headers", {})
            child["opts"] = {**child["opts"], "headers": {**headers, **own}}
        if "children" in child:
            raise DoNotRetry(f"{child['name']} cannot have children of its own in a flow.")
        yield child


def _task_for(backend: str, name: str, queue: str) -> Any:
    """Whoever may add jobs to this queue must reach no more through a flow than the tasks."""
    task = flow_task(backend, queue) if name == FLOW_NAME else find_task(name)
    if task is None:
        raise RetryLater(UNKNOWN_TASK_SECONDS, f"It waits for a worker that has the task {name}.")
    try:
        return task.using(backend=backend, queue_name=queue)
    except compat.exceptions.TaskException as error:
        raise DoNotRetry(f"{name} cannot be enqueued. {error}") from None


def _group(task: Any, data: dict[str, Any]) -> Any:
    signature, options = signature_of(task), task.get_backend().options_of(task)
    return compute({"group": options.get("group")}, signature, **signature.load(data))["group"]


def _call_back(job: RunningJob, name: str, children: Iterator[Any]) -> None:
    try:
        with suppress(DoNotRetry):  # It must not hide the failure that it was called for.
            job.wait_for_children(name, children)
    except JobSuspended:
        job.store_field(follow_up.DONE, "1")
        raise
    job.store_field(follow_up.DONE, "1")


def _callback(job: RunningJob, backend: str, member: Any, error: DoNotRetry) -> Iterator[Any]:
    text = str(error)
    if isinstance(error, ChildFailed):
        index, ref = next(iter(error.jobs.items()))
        more = f" ({len(error.errors) - 1:,} more failed)" * (len(error.errors) > 1)
        text = _cause(compat.framework.task_backends[backend], job, ref, error.errors[index]) + more
    yield from _children(job, backend, [{**member, "on_failure": "ignore"}], text)


def _cause(backend: Any, parent: Job, ref: JobRef, reason: str) -> str:
    """The task that failed, also within a nested flow, and its error without its secrets."""
    child, queue = None, get_queue(backend.full_name(ref.queue))
    with suppress(QueueError):
        child = queue.get_job(ref.id)
        if child and child.name == FLOW_NAME and child.state == "failed":
            failures = queue.children_failures(ref.id)
            reasons = {tuple(key.split(":")[-2:]): text for key, text in failures.items()}
            for step in (step for step in child.steps if step.status == "failed"):
                for inner, may_fail in children_of(step):
                    if not may_fail and inner in reasons:
                        return _cause(backend, child, inner, reasons[inner])
    if child and child.state == "cancelled":  # Only the job itself says that it expired.
        reason = child.error or reason
    return f"{child.name if child else f'Job {ref.id}'}: {_shown(child or parent, reason)}"


def _shown(job: Job, reason: str) -> str:
    return cut_middle(scrubber_for(job)(reason), MAX_REASON)
