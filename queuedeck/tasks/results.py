"""A job, seen as a `TaskResult`."""

import os
import re
from typing import Any

from queuecore import Job
from queuecore.errors import UnreadableJob
from queuecore.model import error_classes
from queuecore.model.masking.rules import ARG_NAMES
from queuedeck.tasks import compat, times
from queuedeck.tasks.registry import find_task
from queuedeck.tasks.signatures import signature_of
from queuedeck.tasks.stages import FLOW_NAME

Status = compat.base.TaskResultStatus

# Tasks go from 100 (first) to -100, and jobs from 1 (first) upwards.
ZERO_PRIORITY = 101
STATUSES = {
    "active": Status.RUNNING,
    "completed": Status.SUCCESSFUL,
    "failed": Status.FAILED,
    "cancelled": Status.FAILED,
}
# For endings that are no exception of the task's: a cancel, a timeout, a worker that died.
OTHER_ERROR = "queuecore.errors.JobFailed"
# The line after a stack's last frame names the exception. A group's lines start with "  | ".
RAISED = re.compile(r'^(|  \| )  File ".*\n(?:\1  .*\n)*\1([\w.<>]+)(?::|$)', re.MULTILINE)
# The ids of version 0.1.0, which stored arguments without a look at their annotations.
UNCHECKED_ID = re.compile(r"t[0-9a-f]{24}")


def new_job_id() -> str:
    # Results are fetched by id alone, often one from a URL, so it must not be guessable.
    return f"j{os.urandom(12).hex()}"


def restored_arguments(task: Any, job: Job) -> dict[str, Any]:
    """As the task takes them. Raises UnreadableJob or InvalidCall."""
    stored, signature = arguments_of(job), signature_of(task)
    if not signature.is_typed:
        return stored
    return signature.load(stored, is_lenient=bool(UNCHECKED_ID.fullmatch(job.id)))


def arguments_of(job: Job) -> dict[str, Any]:
    data = job.data
    if type(data) is dict and data.keys() <= {"args", "kwargs", ARG_NAMES}:
        args, kwargs = data.get("args", []), data.get("kwargs", {})
        if type(args) is list and type(kwargs) is dict:
            return {"args": args, "kwargs": kwargs}
    raise UnreadableJob('The data of a task must be {"args": [...], "kwargs": {...}}.')


def new_result(task: Any, job_id: str, arguments: dict[str, Any], at: Any, **known: Any) -> Any:
    result = compat.base.TaskResult(
        task=task,
        id=f"{task.queue_name}:{job_id}",
        backend=task.backend,
        status=Status.READY,
        enqueued_at=at,
        started_at=None,
        last_attempted_at=None,
        finished_at=None,
        errors=[],
        worker_ids=[],
        args=None,
        kwargs=None,
    )
    # Set afterwards: they are JSON already, and Django would copy them to make sure.
    known["args"], known["kwargs"] = arguments["args"], arguments["kwargs"]
    for name, value in known.items():
        object.__setattr__(result, name, value)
    return result


def result_of(task: Any, job: Job, status: Any = None) -> Any:
    """`task` is the declared one, already bound to the job's queue."""
    status = status or STATUSES.get(job.state or "", Status.READY)
    priority = ZERO_PRIORITY - job.priority
    if priority != task.priority and abs(priority) <= 100:
        task = task.using(priority=priority)
    if run_after := times.run_after(job):
        task = task.using(run_after=run_after)
    started = times.for_project(job.started_at)
    result = new_result(
        task,
        job.id,
        arguments_of(job),
        times.enqueued_at(job),
        status=status,
        started_at=started,
        last_attempted_at=started,
        finished_at=times.for_project(job.finished_at),
        errors=_errors(job, status),
        # A job names only its latest worker, and Django counts attempts by this list's length.
        worker_ids=[job.worker or ""] * (job.attempts_made + (status == Status.RUNNING)),
    )
    if status == Status.SUCCESSFUL:
        compat.set_return_value(result, return_value(job.name, task, job.result, job.data))
    return result


def return_value(name: str, task: Any, stored: Any, data: Any) -> Any:
    """With the type that the task declares. A flow's is that of its last stage."""

    def of_member(member: Any, value: Any) -> Any:
        return return_value(member["name"], find_task(member["name"]), value, member.get("data"))

    if name != FLOW_NAME or stored is None:
        return signature_of(task).load_result(stored) if task else stored
    last = data["kwargs"]["stages"][-1]
    return list(map(of_member, last, stored)) if isinstance(last, list) else of_member(last, stored)


def _errors(job: Job, status: Any) -> list[Any]:
    traces = list(job.traces)
    if job.state == "cancelled" or (status == Status.FAILED and not traces):
        traces.append(job.error or "The job was cancelled.")
    return [
        compat.base.TaskError(exception_class_path=_class_path(job, trace), traceback=trace)
        for trace in traces
    ]


def _class_path(job: Job, trace: str) -> str:
    if (stored := error_classes.find(job.fields, trace)) is not None:
        return stored or OTHER_ERROR
    found = RAISED.findall(trace)
    if not found:
        return OTHER_ERROR
    name: str = found[-1][1]
    return name if "." in name else f"builtins.{name}"
