"""Sending a signal to a job."""

from hashlib import sha256
from typing import Any

from queuecore.errors import LimitExceeded, WrongState
from queuecore.model import jsontext, workflow
from queuecore.model.keys import Limits, QueueRef
from queuecore.model.names import check_job_id, check_text
from queuecore.model.workflow import CheckedSignal
from queuecore.ops.inspect.reading import being_moved, no_such_job, on_job_or_stand_in
from queuecore.transport.scripts import Change
from queuecore.transport.steps import Steps

SIGNAL = Change("signal")


def check_signal(
    queue: QueueRef, job_id: str, name: str, data: Any = None, idempotency_key: str | None = None
) -> CheckedSignal:
    limits = Limits(workflow.MAX_SIGNAL_BYTES, queue.limits.nesting)
    return CheckedSignal(
        check_job_id(job_id),
        workflow.check_name(name, "A signal's name"),
        jsontext.dump_text(data, "The signal's data", limits),
        None if idempotency_key is None else check_text(idempotency_key, "An idempotency key"),
    )


def signal(
    queue: QueueRef, job_id: str, name: str, data: Any = None, idempotency_key: str | None = None
) -> Steps[None]:
    checked = check_signal(queue, job_id, name, data, idempotency_key)
    if not queue.hold_back_signal(checked):
        yield from send_signal(queue, checked)


def send_signal(queue: QueueRef, checked: CheckedSignal) -> Steps[None]:
    yield from on_job_or_stand_in(queue, checked.job_id, lambda to: _send(queue, to, checked))


def _send(queue: QueueRef, job_id: str, checked: CheckedSignal) -> Steps[None]:
    _, name, data, key = checked
    once = f"ext.signalKey.{sha256(key.encode()).hexdigest()[:24]}" if key else ""
    limits = workflow.MAX_UNREAD_SIGNALS, workflow.MAX_UNREAD_BYTES
    quoted = jsontext.dump_text(name)
    (word,) = yield from SIGNAL(queue, job_id, name, quoted, data, once, *limits, durable=True)
    if word == "missing":
        raise no_such_job(queue.name, job_id)
    if word == "moving":
        raise being_moved(job_id)
    if word == "finished":
        raise WrongState(f"Job {job_id} has finished, so it takes no signal. Retry it first.")
    if word == "full":
        raise LimitExceeded(
            f"Job {job_id} has as many unread signals as it may: "
            f"{limits[0]:,}, or {limits[1]:,} bytes."
        )
