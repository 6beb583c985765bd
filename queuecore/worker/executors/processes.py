"""Running each job of an isolated handler in a process of its own, which can be killed."""

import json
import os
import signal
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from time import monotonic
from types import FrameType

from queuecore.model.job import Job
from queuecore.ops.consume.outcomes import Finish
from queuecore.worker import sentry
from queuecore.worker.engine.attempt import RETURNED, RUNNING, Attempt, Writes
from queuecore.worker.engine.judging import judge
from queuecore.worker.engine.outcome import Outcome, Setback
from queuecore.worker.exceptions import RetryLater
from queuecore.worker.executors.calling import interrupt_here, run_handler
from queuecore.worker.executors.fork_server import ForkServer, kill_group
from queuecore.worker.executors.inline import Detached
from queuecore.worker.handler import BoundHandler
from queuecore.worker.settings import INTERRUPT_AFTER, KILL_AFTER
from queuecore.worker.signals import INTERRUPT_SIGNAL, describe_exit

_INTERRUPT = b"interrupt"


class ProcessRunner:
    def __init__(
        self,
        handlers: dict[str, dict[str | None, BoundHandler]],
        writers: Callable[[str], Writes],
        after_fork: Callable[[], None],
    ) -> None:
        self._handlers = handlers
        self._writers = writers
        self._after_fork = after_fork
        self.server = ForkServer(self._in_child)

    def run(self, attempt: Attempt, check_deadline: Callable[[Attempt], None]) -> Outcome:
        """Runs the job in a new process, and waits in the calling thread until that is gone."""
        attempt.handler_state = RUNNING
        ending: Outcome | BaseException | None = None
        try:
            if not attempt.stop_reason:
                with self.server.child() as (channel, status):
                    ending = _follow(attempt, channel, status)
        except (OSError, EOFError):
            ending = RetryLater(1, "Its process could not be started.")
        check_deadline(attempt)
        attempt.handler_state = RETURNED
        if isinstance(ending, BaseException):
            return judge(attempt, error=ending)
        return judge(attempt) if attempt.stop_reason or ending is None else ending

    def _in_child(self, channel: Connection) -> None:
        queue, name, job_id, token, fields = json.loads(channel.recv_bytes())
        job = Job(queue, job_id, fields, "active")
        job.token = token
        attempt = Attempt(job, self._handlers[queue][name], Detached(self._writers(queue)))

        def obey(_: int, frame: FrameType | None) -> None:
            while channel.poll():
                if (order := channel.recv_bytes()) == _INTERRUPT:
                    interrupt_here(attempt, frame)
                else:
                    attempt.stop(order.decode())

        signal.signal(INTERRUPT_SIGNAL, obey)
        channel.send_bytes(b"%d" % os.getpid())
        self._after_fork()
        result, error = run_handler(attempt, lambda _: None)
        outcome = None if attempt.stop_reason else judge(attempt, result, error)
        sentry.flush()
        if outcome:  # The worker judges a stopped job.
            channel.send_bytes(_pack(outcome))


def _follow(
    attempt: Attempt, channel: Connection, status: Connection
) -> Outcome | BaseException | None:
    job, outcome, pid = attempt.job, None, 0
    order = [job.queue, attempt.handler.declared.name, job.id, job.token, job.fields]
    with suppress(OSError, EOFError):  # The process died, and `status` will say how.
        channel.send_bytes(json.dumps(order).encode())
        if channel in wait([channel, status]):
            pid = int(channel.recv_bytes())
            if _answers(attempt, pid, channel, status):
                outcome = _unpack(job, channel.recv_bytes())
    has_died = not attempt.stop_reason and outcome is None
    is_overdue = monotonic() - attempt.stopped_at > KILL_AFTER
    if not has_died and (is_overdue or not status.poll(1)):  # Time to flush its output and exit.
        with suppress(OSError):
            status.send_bytes(b"kill")
        if not status.poll(1):
            return outcome
    try:
        code = int(status.recv_bytes())
    except (OSError, EOFError):
        if pid:  # The fork server has died, and the job must not run again beside its process.
            kill_group(pid)
            channel.poll(1)
        return outcome or RetryLater(1, "The parent of its process died.")
    return ChildProcessError(f"The job's process {describe_exit(code)}.") if has_died else outcome


def _answers(attempt: Attempt, pid: int, channel: Connection, status: Connection) -> bool:
    """Passes a stop on, in the same steps as for a thread. False if it ends with no outcome."""
    steps = [0.0, INTERRUPT_AFTER]
    while not wait([channel, status], 0.05):
        stopped_for = monotonic() - attempt.stopped_at
        if stopped_for > KILL_AFTER:
            return False
        if attempt.stop_reason and steps and stopped_for > steps[0]:
            channel.send_bytes(_INTERRUPT if steps.pop(0) else attempt.stop_reason.encode())
            os.kill(pid, INTERRUPT_SIGNAL)
    return channel.poll()


def _pack(outcome: Outcome) -> bytes:
    finish, *rest = outcome if isinstance(outcome, Setback) else (outcome,)
    return json.dumps([finish and finish[1:], *rest]).encode()


def _unpack(job: Job, packed: bytes) -> Outcome:
    stored, *rest = json.loads(packed)
    finish = stored and Finish(job, *stored)
    return Setback(finish, *rest) if rest else finish
