"""Running each job of a handler in a process of its own, which can be killed.

A process with threads cannot fork safely: a lock that another thread holds stays locked in the
child. So the worker forks a nursery before it starts any thread, and the nursery forks the jobs.
Each job has two sockets. Its own process answers on the channel. The nursery holds the lifeline,
writes the exit code to it, and kills the job when the worker's end closes, as it also does when
the worker dies.
"""

import json
import multiprocessing
import os
import signal
import socket
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe, wait
from multiprocessing.process import BaseProcess
from typing import Any

from queuecore.worker.attempts import Outcome, attempt, judge_error, pack, unpack
from queuecore.worker.exceptions import RetryLater
from queuecore.worker.handler import BoundHandler
from queuecore.worker.job import RunningJob
from queuecore.worker.signals import STOP_SIGNALS, describe_exit

_FORK = multiprocessing.get_context("fork")


class Nursery:
    def __init__(self, handlers: list[BoundHandler], after_fork: Callable[[], None]) -> None:
        self._handlers = handlers
        self._after_fork = after_fork
        self._orders, theirs = socket.socketpair()
        self._process = _FORK.Process(target=self._serve, args=(theirs,))
        self._process.start()
        theirs.close()

    @property
    def alive(self) -> bool:
        return self._process.is_alive()

    def close(self) -> None:
        with suppress(OSError):
            self._orders.shutdown(socket.SHUT_RDWR)
        self._orders.close()
        self._process.join()

    def attempt(self, job: RunningJob) -> Outcome:
        """Run the job in a new process, and wait for it in the calling thread."""
        if job.should_stop:
            return None
        (channel, far_channel), (lifeline, far_lifeline) = Pipe(), Pipe()
        with channel, lifeline:
            try:
                with far_channel, far_lifeline:
                    descriptors = [far_channel.fileno(), far_lifeline.fileno()]
                    socket.send_fds(self._orders, [b"."], descriptors)
                return self._mind(job, channel, lifeline)
            except (OSError, EOFError):
                return judge_error(job, RetryLater(1, "Its process could not be started."))

    def _mind(self, job: RunningJob, channel: Connection, lifeline: Connection) -> Outcome:
        order = [self._handlers.index(job.handler), job.queue, job.id, job.token, job.fields]
        outcome: Outcome = None
        with suppress(OSError, EOFError):  # The process died, and the lifeline will say how.
            channel.send_bytes(json.dumps(order).encode())
            while not wait([channel, lifeline], 0.05):
                if job.should_stop:
                    return None
            if channel.poll():
                outcome = unpack(job, channel.recv_bytes())
        if outcome is not None:
            lifeline.poll(1)  # Time to flush its output and exit.
            return outcome
        ending = describe_exit(int(lifeline.recv_bytes()))
        return judge_error(job, ChildProcessError(f"The job's process {ending}."))

    def _serve(self, orders: socket.socket) -> None:
        self._orders.close()
        # A signal to the whole process group is for the worker, which decides when jobs end.
        signal.set_wakeup_fd(-1)
        for number in STOP_SIGNALS:
            signal.signal(number, lambda *_: None)
        jobs: dict[Connection, BaseProcess] = {}
        try:
            while True:
                awaited: list[Any] = [orders, *jobs, *(job.sentinel for job in jobs.values())]
                ready = wait(awaited, 1 if jobs else None)
                for lifeline, job in list(jobs.items()):
                    if lifeline in ready or job.sentinel in ready or job.exitcode is not None:
                        _end(jobs.pop(lifeline), lifeline)
                if orders in ready:
                    _, descriptors, _, _ = socket.recv_fds(orders, 1, 2)
                    if not descriptors:
                        return
                    channel, lifeline = map(_connection, descriptors)
                    job = _FORK.Process(target=self._run, args=(channel, [orders, lifeline, *jobs]))
                    job.start()
                    jobs[lifeline] = job
                    channel.close()
        finally:
            for lifeline, job in jobs.items():
                _end(job, lifeline)

    def _run(self, channel: Connection, inherited: list[Any]) -> None:
        os.setpgid(0, 0)  # So that what the handler starts is killed with it.
        for descriptor in inherited:
            descriptor.close()
        index, queue, job_id, token, fields = json.loads(channel.recv_bytes())
        job = RunningJob(queue, job_id, fields, "active")
        job.token, job.handler = token, self._handlers[index]
        self._after_fork()
        channel.send_bytes(pack(attempt(job)))


def _connection(descriptor: int) -> Connection:
    os.set_inheritable(descriptor, False)  # Not for the programs that a handler runs.
    return Connection(descriptor)


def _end(job: BaseProcess, lifeline: Connection) -> None:
    assert job.pid is not None
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(job.pid, signal.SIGKILL)
    job.kill()  # In case it has yet to make its group.
    job.join()
    with lifeline, suppress(OSError):
        lifeline.send_bytes(b"%d" % (job.exitcode or 0))
    job.close()
