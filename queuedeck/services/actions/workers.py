"""Controls for our own workers. A worker obeys at its next heartbeat, within about a second."""

from functools import partial

from queuecore import ops
from queuecore.errors import InvalidInput, WrongState
from queuecore.ops.consume import workers
from queuedeck.auth.access import Permission
from queuedeck.connections import split_name
from queuedeck.errors import Forbidden
from queuedeck.services import audit, fields
from queuedeck.services.catalogue import Call, Form, Result, action
from queuedeck.services.queries.workers import WorkerView, get_worker
from queuedeck.services.serializers import StrictSerializer


def _find(call: Call) -> WorkerView:
    call.caller.require(Permission.WORKERS, call.queue_name or None)
    worker = get_worker(call.caller, call.target)
    if call.queue_name and call.queue_name not in worker.queues:
        raise InvalidInput(f"Worker {worker.name} does not serve {call.queue_name!r}.")
    call.audited["worker"] = worker.name
    return worker


def _whole_process(call: Call) -> None:
    worker = _find(call)
    call.queue_name = call.queue_name or worker.queues[0]
    for queue in worker.queues:
        call.caller.require(Permission.WORKERS, queue)
    if worker.controllable and worker.state == "stopping":
        raise WrongState(f"Worker {worker.name} is stopping already.")
    # Stopping is offered to just those who may control all of the worker.
    if worker.controllable and "stop_worker" not in worker.actions:
        raise Forbidden("This worker also does work that you may not control.")


def _one_queue(call: Call) -> None:
    worker = _find(call)
    if not call.queue_name and len(worker.queues) > 1:
        raise InvalidInput(f"Say which queue: this worker serves {', '.join(worker.queues)}.")
    call.queue_name = call.queue_name or worker.queues[0]
    call.caller.require(Permission.WORKERS, call.queue_name)


def _tell(call: Call, command: str, request: str, concurrency: int | None = None) -> Result:
    queue, alias = call.queue, split_name(call.queue_name)[0]
    worker_id = call.target.removeprefix(f"{alias}:") if alias else call.target
    served = get_worker(call.caller, call.target).queues
    ops.run(queue, workers.control_worker, worker_id, command, concurrency)
    message = f"Asked worker {call.audited['worker']} to {request}."
    for other in served:
        if other != call.queue_name and concurrency is None:
            audit.record_part(call.entry, other, message)
    return Result(message)


on_worker = partial(
    action,
    subject="worker",
    permission=Permission.WORKERS,
    authorize=_whole_process,
    form=Form(),
    button="row",
    admin="list",
)


@on_worker(label="Pause", past="paused", states=["running", "unwell"], icon="pause", at_once=True)
def pause_worker(call: Call) -> Result:
    """Let a worker finish its jobs and take no new ones."""
    return _tell(call, "pause", "pause")


@on_worker(label="Resume", past="resumed", states=["paused"], icon="play", at_once=True)
def resume_worker(call: Call) -> Result:
    """Let a paused worker take jobs again."""
    return _tell(call, "resume", "resume")


def _stop_question(call: Call) -> str:
    worker = get_worker(call.caller, call.target)
    return (
        f"Stop 1 worker, {worker.name}, of {', '.join(worker.queues)}? What does not finish in "
        "its grace period goes back in the queue. It cannot be started again from here."
    )


@on_worker(
    label="Stop",
    past="stopped",
    states=["running", "paused", "unwell"],
    confirm=_stop_question,
    destructive=True,
    icon="stop",
)
def stop_worker(call: Call) -> Result:
    """Stop a worker gracefully."""
    return _tell(call, "stop", "stop")


class SetWorkerConcurrencySerializer(StrictSerializer):
    concurrency = fields.IntegerField(min_value=1, max_value=workers.MAX_CONCURRENCY)


@on_worker(
    label="Set concurrency",
    past="set the concurrency of",
    states=["running", "paused", "unwell"],
    authorize=_one_queue,
    serializer=SetWorkerConcurrencySerializer,
    form=Form(
        form_class="queues.WorkerConcurrency",
        shown=["queue_name", "concurrency"],
        halves=["queue_name", "concurrency"],
        submit_label="Save",
    ),
    icon="edit",
    admin="page",
)
def set_worker_concurrency(call: Call, concurrency: int) -> Result:
    """Change how many jobs of one queue a worker runs at once, until it restarts."""
    return _tell(call, "concurrency", f"run {concurrency:,} at once", concurrency)
