"""Several worker processes under one parent, which replaces those that crash or are recycled."""

import logging
import multiprocessing
import os
import signal
import sys
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from multiprocessing.connection import Connection, Pipe, wait
from multiprocessing.process import BaseProcess
from socket import socket
from time import monotonic
from typing import Any

from queuecore.errors import QueueError
from queuecore.worker import sentry
from queuecore.worker.logs import log, report
from queuecore.worker.probes import ProbeServer, ProbeState
from queuecore.worker.signals import (
    STOP_SIGNALS,
    describe_exit,
    handling,
    stop_handler,
    take_signals,
)
from queuecore.worker.supervision import (
    CANNOT_START,
    DONE,
    REPLACE,
    Slots,
    SupervisorLink,
    exit_code_for,
)

_SETTLED_AFTER = 10.0  # A child that lived this long was not in a crash loop.
_FREE_CRASHES = 15  # Finding the job that kills its worker can take so many, and must be quick.
_MAX_DELAY = 5.0
_MONITORS_WITHIN = 0.8

Run = Callable[[SupervisorLink], str]  # Builds and runs a worker, and returns why it ended.


@dataclass(eq=False)
class _Child:
    process: BaseProcess
    channel: Connection
    probe_state: ProbeState
    in_use: Slots = field(default_factory=dict)  # Once it has retired.
    is_open: bool = True


@dataclass(eq=False)
class _Place:
    """One of the `processes`: the child that claims jobs, and those that only finish theirs."""

    child: _Child | None = None
    retired: list[_Child] = field(default_factory=list)
    is_closed: bool = False
    start_at: float = 0.0
    crashed_at: float = -_SETTLED_AFTER
    crashes: int = 0
    starts: int = 0

    @property
    def children(self) -> list[_Child]:
        return [*self.retired, *filter(None, [self.child])]

    @property
    def inherited(self) -> Slots:
        return dict(sum((Counter(child.in_use) for child in self.retired), Counter[str]()))


class Supervisor:
    def __init__(self, run: Run, processes: int, burst: bool, probes: ProbeServer | None) -> None:
        self._probes = probes
        self._run = run
        self._burst = burst
        self._places = [_Place() for _ in range(processes)]
        self._gone: list[_Child] = []  # Their monitors, which share the channel, may be at work.
        self._is_stopping = False
        self._exit_code = 0

    def run(self) -> int:
        with handling(STOP_SIGNALS, stop_handler(self._stop)):
            while any(place.children or not place.is_closed for place in self._places):
                for place in self._places:
                    self._update(place)
                self._wait(0.1)
            # As a container's first process, our exit would end them too.
            deadline = monotonic() + _MONITORS_WITHIN
            while self._gone and monotonic() < deadline:
                self._wait(0.1)
        for child in self._gone:
            child.channel.close()
        return self._exit_code

    def _children(self) -> list[_Child]:
        return [child for place in self._places for child in place.children]

    def _stop(self, at_once: bool = False) -> None:
        self._is_stopping = True
        for child in self._children():
            if child.process.pid and child.process.exitcode is None:
                os.kill(child.process.pid, signal.SIGQUIT if at_once else signal.SIGTERM)

    def _wait(self, seconds: float) -> None:
        children = self._children()
        awaited: list[Any] = [child.channel for child in (*children, *self._gone) if child.is_open]
        awaited += self._probes.sockets if self._probes else ()
        wait([*awaited, *(child.process.sentinel for child in children)], seconds)
        if self._probes:
            self._probes.serve({"/live": self._why_not_live, "/ready": self._why_not_ready})
        for child in self._gone:
            _read(child)
        self._gone = [child for child in self._gone if child.is_open]
        if os.getpid() == 1:
            _reap_orphans({child.process.pid for child in children})

    def _why_not_live(self) -> str | None:
        """Only what a restart can mend. A child that is waiting for Redis to start is live."""
        for place in () if self._is_stopping else self._places:
            if place.child and place.child.probe_state.is_blocked:
                return f"Worker process {place.child.process.pid} is blocked."
            if place.crashes > _FREE_CRASHES and monotonic() < place.crashed_at + _SETTLED_AFTER:
                return "A worker process keeps crashing."
        return None

    def _why_not_ready(self) -> str | None:
        if self._is_stopping:
            return "The worker is stopping."
        if any(place.child and place.child.probe_state.is_ready for place in self._places):
            return self._why_not_live()
        waiting = "The worker is starting, or waits for Redis or for something else that it needs."
        return self._why_not_live() or waiting

    def _update(self, place: _Place) -> None:
        inherited = place.inherited
        for child in place.children:
            if _read(child) and child is place.child:
                place.child, place.start_at = None, 0
                place.retired.append(child)
            if (code := child.process.exitcode) is not None:
                self._remove(place, child, code)
        place.is_closed |= self._is_stopping
        if place.child and place.inherited != inherited:
            with suppress(OSError):
                place.child.channel.send(place.inherited)
        elif not (place.child or place.is_closed) and monotonic() >= place.start_at:
            self._start(place)

    def _start(self, place: _Place) -> None:
        ours, theirs = Pipe()
        link = SupervisorLink(theirs, place.inherited, place.crashed_at)
        not_its_own: list[Connection | socket] = [ours]
        not_its_own += (child.channel for child in (*self._children(), *self._gone))
        not_its_own += self._probes.sockets if self._probes else ()
        fork = multiprocessing.get_context("fork")
        process = fork.Process(target=_in_child, args=(self._run, link, not_its_own))
        # Held back until each side is ready for them: a stop must not miss the new child.
        signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
        try:
            if not self._is_stopping:
                process.start()
                place.child, place.start_at = _Child(process, ours, link.probe_state), monotonic()
                place.starts += 1
        finally:
            theirs.close()
            signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)

    def _remove(self, place: _Place, child: _Child, code: int) -> None:
        self._gone.append(child)
        pid, was_current = child.process.pid, child is place.child
        if self._is_stopping and pid:
            with suppress(OSError):  # Pass the stop on to what its handlers have left running.
                os.killpg(pid, signal.SIGTERM)
        if was_current:
            place.child = None
        else:
            place.retired.remove(child)
        if code == CANNOT_START and (place.starts == 1 or self._burst):
            self._exit_code = 1  # A mistake in the set-up, which no restart would mend.
            self._stop()
        elif code == DONE:
            place.is_closed |= was_current
        elif code != REPLACE and not self._is_stopping:
            message = f"Worker process {pid} {describe_exit(code)}. Starting another."
            report(logging.ERROR, "process_crashed", message, pid=pid)
            if was_current:
                _delay_restart(place, code)


def _delay_restart(place: _Place, code: int) -> None:
    now = monotonic()
    place.crashes = place.crashes + 1 if now - place.start_at < _SETTLED_AFTER else 0
    counted = place.crashes - (0 if code == CANNOT_START else _FREE_CRASHES)
    delay = min(0.1 * 2 ** min(max(counted, 0), 10), _MAX_DELAY)
    place.crashed_at, place.start_at = now, now + delay


def _read(child: _Child) -> bool:
    """Whether it has said that it is retiring."""
    has_retired = False
    try:
        while child.is_open and child.channel.poll():
            if not isinstance(message := child.channel.recv(), logging.LogRecord):
                child.in_use, has_retired = message, True
                continue
            sentry.capture_logged(message)
            if log.isEnabledFor(message.levelno):
                with suppress(Exception):  # A project's handler must not end the supervisor.
                    log.handle(message)
    except (OSError, EOFError):
        child.is_open = False
        child.channel.close()
    return has_retired


def _reap_orphans(ours: set[int | None]) -> None:
    """A container's first process inherits the monitors of the children that have died."""
    with suppress(ChildProcessError):
        peek = os.WEXITED | os.WNOHANG | os.WNOWAIT
        while (ended := os.waitid(os.P_ALL, 0, peek)) and ended.si_pid not in ours:
            os.waitpid(ended.si_pid, 0)


def _in_child(run: Run, link: SupervisorLink, not_its_own: list[Connection | socket]) -> None:
    os.setsid()  # Ctrl-C then reaches the supervisor alone, and not the programs that jobs run.
    for channel in not_its_own:
        channel.close()
    with suppress(OSError):  # multiprocessing has replaced it, and a debugger needs it.
        sys.stdin = open(0, closefd=False)  # noqa: SIM115
    take_signals(STOP_SIGNALS, link.exit_on_signal)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
    try:
        reason = run(link)
    except Exception as error:
        explained = isinstance(error, QueueError)
        message = f"The worker cannot run: {error}"
        report(logging.ERROR, "worker_failed", message, error=None if explained else error)
        sys.exit(CANNOT_START)
    sys.exit(exit_code_for(reason))
