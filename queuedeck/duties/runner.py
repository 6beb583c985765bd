"""Runs the duties that this process holds, each in a thread of its own."""

import logging
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Self

from django import db

from queuecore.errors import QueueError
from queuedeck.duties import Duty, Turn
from queuedeck.duties.status import due_duties
from queuedeck.services.duty_leases import Leases

logger = logging.getLogger("queuedeck.duties")

STOP_SECONDS = 5


class DutyRunner:
    """A context manager. Any number of processes can run one: each duty has a single holder."""

    def __init__(self, duties: Mapping[str, Duty] | None = None, lease: float = 15) -> None:
        self.duties = due_duties() if duties is None else duties
        self._lease = lease
        self._leases = Leases(self.duties, lease)
        self._threads: dict[str, DutyThread] = {}
        self._stopping = threading.Event()
        self._renewer = threading.Thread(
            target=self._renew_until_stopped, name="duties", daemon=True
        )

    def __enter__(self) -> Self:
        self._renewer.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._stopping.set()
        self._renewer.join(STOP_SECONDS * 2)

    def run_once(self) -> dict[str, str]:
        """Run each duty that nobody else holds, and return its error, or "", by name."""
        self._renew(once=True)
        threads = dict(self._threads)
        for thread in threads.values():
            while thread.is_alive():
                thread.join(self._lease / 5)
                self._renew(start=False)
        self._leases.release(threads)
        return {name: thread.error or "" for name, thread in threads.items()}

    def _renew_until_stopped(self) -> None:
        failing = False
        while not self._stopping.is_set():
            try:
                self._renew()
                failing = False
            except db.Error as error:
                if not failing:
                    logger.warning("Background duties wait for the database: %s", error)
                failing = True
                db.connections.close_all()
            self._stopping.wait(self._lease / 5)
        self._hand_over()

    def _renew(self, start: bool = True, once: bool = False) -> None:
        # Counted from before the query, so our view of a lease ends before the database's does.
        until = time.monotonic() + self._lease
        held = self._leases.take()
        for name, thread in self._threads.items():
            if name in held:
                thread.until = until
            else:
                thread.ended.set()
        for name in held if start else ():
            if name not in self._threads or not self._threads[name].is_alive():
                self._threads[name] = DutyThread(name, self.duties[name], self._leases, until, once)
                self._threads[name].start()

    def _hand_over(self) -> None:
        for thread in self._threads.values():
            thread.ended.set()
        deadline = time.monotonic() + STOP_SECONDS
        for thread in self._threads.values():
            thread.join(max(0, deadline - time.monotonic()))
        # A lease that is not released, here or because its duty still runs, expires by itself.
        with suppress(db.Error):
            self._leases.release([name for name, s in self._threads.items() if not s.is_alive()])
        db.connections.close_all()


class DutyThread(threading.Thread):
    """Repeats one duty for as long as its lease lasts."""

    def __init__(self, name: str, duty: Duty, leases: Leases, until: float, once: bool) -> None:
        super().__init__(name=name, daemon=True)
        self.duty = duty
        self.leases = leases
        self.until = until
        self.once = once
        self.ended = threading.Event()
        self.error: str | None = None
        self._logged = ""  # Apart from `error`, which cannot be stored while the database is away.

    def held(self) -> bool:
        if time.monotonic() >= self.until:
            # For good: even if the lease comes back, another process may have held it meanwhile.
            self.ended.set()
        return not self.ended.is_set()

    def run(self) -> None:
        turn = Turn(self.held)
        while self.held():
            began = time.monotonic()
            self._run_duty(turn)
            if self.once:
                break
            # Duties keep to one clock, so that they wake together and can share a survey.
            due = (began // self.duty.every + 1) * self.duty.every
            self.ended.wait(due - time.monotonic())
        db.connections.close_all()

    def _run_duty(self, turn: Turn) -> None:
        db.close_old_connections()
        error = ""
        try:
            self.duty.run(turn)
        except Exception as cause:
            # Every signed-in user can read this, so it must not name a queue or quote a payload.
            error = f"It fails with {type(cause).__name__}. The server's log has the details."
            if error != self._logged:
                logger.error(
                    "The duty %s failed: %s",
                    self.name,
                    cause,
                    exc_info=not isinstance(cause, QueueError),
                    extra={"action": "duty_failed"},
                )
            db.close_old_connections()
        self._logged = error
        if error != self.error:
            with suppress(db.Error):  # The next run reports it.
                self.leases.report(self.name, error)
                self.error = error
        db.reset_queries()
