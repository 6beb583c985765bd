"""Which queues exist. Redis keeps no list of them, so it takes a scan of all keys.

A request only reads the last scan, and starts the next in a thread when that one is old. Slow
scans are shared through SQL, so that each process need not repeat them.
"""

import hashlib
import logging
import threading
import time
from contextlib import suppress
from typing import Any

from django import db
from django.core.signals import setting_changed
from django.dispatch import receiver

from queuecore import ops
from queuecore.errors import QueueError, RedisRefused, RedisUnavailable
from queuecore.ops.inspect.server import count_keys, discover_queues, ping
from queuedeck.connections import connection_settings, get_connection, split_name
from queuedeck.models.discovery import QueueScan
from queuedeck.services.duty_leases import Leases
from queuedeck.sql import upsert

logger = logging.getLogger("queuedeck.discovery")

QUICK_SCAN = 0.05  # Seconds. A scan this quick is not worth sharing, and is worth waiting for.
REST_PER_SECOND = 120  # Between scans, for each second that the last one took.
MIN_REST = 1.0
# While someone is looking at a list, a new queue matters more than the cost of finding it.
WATCHED_REST_PER_SECOND, MAX_WATCHED_REST = 30, 18.0
WATCHED_FOR = 30.0
LATE_AFTER = 10.0  # Past the longest rest.
MANY_KEYS = 100_000  # With more, only one process scans at a time.
LEASE_SECONDS = 15.0
MAX_WAIT, WAIT_WHILE_DOWN = 1.0, 0.1


class KnownQueues:
    """The queues of one connection, as far as this process knows."""

    def __init__(self, alias: str) -> None:
        self.connection = get_connection(alias)
        self.error: QueueError | None = None  # Why the last scan failed.
        self._source = hashlib.sha256(" ".join(connection_settings()[alias]).encode()).hexdigest()
        self._names: list[str] = []
        self._met: dict[str, float] = {}  # Found by name, and when.
        self._started = 0.0
        self._seconds: float | None = None
        self._looked = self._launched = self._watched_until = 0.0
        self._shared_until = 0.0
        self._lock = threading.Lock()
        self._scanner: threading.Thread | None = None

    @property
    def age(self) -> float:
        """Since the last scan ended."""
        return time.time() - self._started - (self._seconds or 0)

    @property
    def discovering(self) -> bool:
        """Whether queues may be missing because no recent scan has finished."""
        return self.age > self._too_old() + (self._seconds or 0) and self.error is None

    @property
    def awaits_first_scan(self) -> bool:
        """An old scan that found nothing is no better than none."""
        return self.discovering and (self._seconds is None or not self._names)

    def names(self) -> list[str]:
        """Sorted. Some may be gone by now. Raises RedisUnavailable."""
        if self._is_due():
            self._adopt_shared()
        if self.error or (self._is_due() and time.time() > self._shared_until):
            self._scan_in_thread().join(self._seconds_to_wait())
        if isinstance(self.error, RedisUnavailable) and len(connection_settings()) > 1:
            # The thread keeps trying. The other connections' queues must not wait for this one.
            raise type(self.error)(str(self.error))
        if self.error or self.discovering:
            ops.run(self.connection, ping)  # "Redis is down" must not look like "no queues".
        return self._names

    def fail_if_down(self) -> None:
        """Raises the last outage without a timeout's wait, until a thread finds Redis back."""
        if isinstance(self.error, RedisUnavailable):
            self._scan_in_thread().join(WAIT_WHILE_DOWN)
        if isinstance(error := self.error, RedisUnavailable):
            raise type(error)(str(error))

    def watch(self) -> None:
        self._watched_until = time.time() + WATCHED_FOR

    def remember(self, name: str) -> None:
        with self._lock:
            self._met[name] = time.time()
            if name not in self._names:
                self._names = sorted([*self._names, name])

    def scan_and_share(self) -> None:
        """For the duty. A Redis that is quick to scan is left to whoever looks at it."""
        if self._is_due() and (self._is_slow() or self.age > MAX_WATCHED_REST):
            self._scan_in_thread().join()
            if self._is_slow():
                self._share()

    def _share(self) -> None:
        if self._seconds is not None and not self.error:
            scan = {"names": self._names, "started": self._started, "seconds": self._seconds}
            upsert(QueueScan, [QueueScan(source=self._source, **scan)], ["source"], list(scan))

    def _is_slow(self) -> bool:
        return self._seconds is None or self._seconds > QUICK_SCAN

    def _is_due(self) -> bool:
        return self.age > self._rest()

    def _rest(self) -> float:
        seconds = self._seconds or 0
        if time.time() < self._watched_until:
            return min(max(seconds * WATCHED_REST_PER_SECOND, MIN_REST), MAX_WATCHED_REST)
        return max(seconds * REST_PER_SECOND, MIN_REST)

    def _too_old(self) -> float:
        return max(self._rest(), MAX_WATCHED_REST) + LATE_AFTER

    def _seconds_to_wait(self) -> float:
        if self.error:
            return WAIT_WHILE_DOWN
        stale = self.age > (self._too_old() if self._is_slow() else 2 * MIN_REST)
        # Counted from the scan's start, or each read of a page would wait anew for a long one.
        return max(self._launched + MAX_WAIT - time.time(), 0) if stale else 0

    def _adopt_shared(self) -> None:
        if not self._is_slow() or time.time() - self._looked < MIN_REST:
            return
        self._looked = time.time()
        scan = QueueScan.objects.filter(source=self._source, started__gt=self._started).first()
        if scan:
            self._store(scan.names, scan.started, scan.seconds)
            self._shared_until = scan.started + scan.seconds + MAX_WATCHED_REST

    def _scan_in_thread(self) -> threading.Thread:
        with self._lock:
            if self._scanner is None or not self._scanner.is_alive():
                self._scanner = threading.Thread(target=self._scan, name="discovery", daemon=True)
                self._launched = time.time()
                self._scanner.start()
            return self._scanner

    def _scan(self) -> None:
        try:
            if isinstance(self.error, RedisUnavailable):
                ops.run(self.connection, ping)
                self.error = None
            if self._is_slow() and self._is_large():
                self._scan_alone()
            else:
                self._discover()
        except QueueError as error:
            if self.error is None:
                logger.warning("Could not look for queues: %s", error)
            self.error = error

    def _is_large(self) -> bool:
        try:
            return ops.client(self.connection).run(count_keys()) > MANY_KEYS
        except RedisRefused:
            return False  # This Redis user may not ask.

    def _discover(self) -> None:
        started = time.time()
        self._store(ops.run(self.connection, discover_queues), started, time.time() - started)
        self.error = None

    def _scan_alone(self) -> None:
        """One process scans a large Redis, and the others take over what it finds."""
        lease = Leases([f"scan-{self._source[:16]}"], LEASE_SECONDS)
        try:
            if lease.take():
                try:
                    self._looked = 0
                    self._adopt_shared()
                    if self._is_due():
                        self._discover_holding(lease)
                        self._share()
                finally:
                    lease.release(lease.names)
            else:
                self._shared_until = time.time() + MIN_REST
        except db.Error:
            if self._is_due():
                self._discover()  # With no database to agree through, each scans for itself.
        finally:
            db.connections.close_all()

    def _discover_holding(self, lease: Leases) -> None:
        ended = threading.Event()

        def renew() -> None:
            while not ended.wait(LEASE_SECONDS / 3):
                with suppress(db.Error):
                    lease.take()
            db.connections.close_all()

        renewer = threading.Thread(target=renew, name="discovery lease", daemon=True)
        renewer.start()
        try:
            self._discover()
        finally:
            ended.set()
            renewer.join()

    def _store(self, names: list[str], started: float, seconds: float) -> None:
        with self._lock:
            self._met = {name: at for name, at in self._met.items() if at >= started}
            self._names = sorted({*names, *self._met})
            self._started, self._seconds = started, seconds


_known: dict[str, KnownQueues] = {}


def known_queues(alias: str = "") -> KnownQueues:
    return _known.get(alias) or _known.setdefault(alias, KnownQueues(alias))


def queue_names(alias: str = "") -> list[str]:
    """The connection's queues by their own names, with no access check."""
    return known_queues(alias).names()


def remember(full_name: str) -> None:
    """List a queue that was found or made by name, without waiting for a scan."""
    alias, name = split_name(full_name)
    known_queues(alias).remember(name)


@receiver(setting_changed)
def _forget_queues(setting: str, **_: Any) -> None:
    if setting == "QUEUEDECK":
        _known.clear()
