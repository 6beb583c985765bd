"""What the holder of a job's lease writes: its steps, and at last that it waits."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from queuecore.model import jsontext, workflow
from queuecore.model.job import Job
from queuecore.model.keys import QueueRef
from queuecore.model.workflow import Step
from queuecore.ops.consume.outcomes import Finish
from queuecore.transport.scripts import Change
from queuecore.transport.steps import Steps

STEPS = Change("steps")


class StepWrite(NamedTuple):
    """See steps.lua, whose arguments these are."""

    job_id: str
    token: str
    field: str = ""
    record: str = ""
    step_bytes: int = 0
    uses_up: str = ""
    last_signal: int | str = ""


def write_steps(queue: QueueRef, writes: Sequence[StepWrite]) -> Steps[tuple[int, list[Any]]]:
    """Redis's time, and the answers to the first writes, or to all. They must fit in one script."""
    now, answers = yield from STEPS(queue, *[part for write in writes for part in write])
    return now, answers


def suspended(job: Job, waits: list[Step], last_signal: int) -> Finish:
    """Gives up the slot without spending an attempt, until one of the waits may be over."""
    plan: dict[str, Any] = {"to": "queue", "waits": True}
    if any(one.kind == "children" for one in waits):
        plan["children"] = True
    else:
        if deadlines := [one.details["until"] for one in waits if "until" in one.details]:
            plan["due"] = min(deadlines)
        if any(one.kind == "signal" for one in waits):
            plan["last_signal"] = last_signal
    return Finish(job, workflow.dump_wait(waits, job.attempts_started), jsontext.dump_text(plan))


def failed_by_wait(finish: Finish, step: str) -> Finish:
    """Marks the wait whose error ended the job. Replaying that error would end every retry too."""
    redo = jsontext.dump_text(workflow.REDO + step)
    return finish._replace(plan=f'{finish.plan[:-1]},"redo":{redo}}}')
