"""The worker's end of its monitor, a small process that acts for a worker that cannot.

It renews leases while one call into C holds the GIL, ends a worker that such a call keeps past a
timeout or a stop, and settles the jobs of a worker that has died. See monitor_main.py.
"""

import faulthandler
import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from queuecore.worker.activity import ActivityTable, scratch_file

_PROGRAM = Path(__file__).with_name("monitor_main.py")
_diverted: list[bool] = []  # While crash reports go to a monitor: whether they were on before.


class Monitor:
    def __init__(
        self, orders: dict[str, Any], activity: ActivityTable, takes_signals: bool
    ) -> None:
        self.has_jobs_to_settle = False
        self._process: subprocess.Popen[bytes] | None = None
        # The orders are in a file, not in arguments: the URL may hold a password.
        self._orders, self._crash_report = scratch_file(), scratch_file()
        theirs, self._pipe = os.pipe()
        os.set_blocking(self._pipe, False)
        # Python notes each signal here even without the GIL. The monitor passes it on to the loop.
        self._wakeup = signal.set_wakeup_fd(self._pipe) if takes_signals else None
        files = {"activity": activity.descriptor, "crash_report": self._crash_report}
        files |= {} if self._wakeup in (None, -1) else {"wakeup": self._wakeup or 0}
        self._note({**orders, **files, "path": sys.path, "pid": os.getpid()})
        with suppress(OSError):  # Without a monitor, leases run out and other workers step in.
            self._process = subprocess.Popen(
                [sys.executable, "-P", _PROGRAM, str(self._orders)],
                stdin=theirs,
                pass_fds=[self._orders, *files.values(), *filter(None, [orders["supervisor"]])],
                start_new_session=True,  # Out of reach of Ctrl-C.
            )
        os.close(theirs)
        self._has_crash_reports = self._process is not None and not _diverted
        if self._has_crash_reports:
            _diverted.append(faulthandler.is_enabled())
            faulthandler.enable(self._crash_report)

    @property
    def is_alive(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def leave_job(self, key: int, failure: tuple[str, str] | None) -> None:
        """The process will exit. Only then is this job failed (reason, trace) or handed back."""
        self.has_jobs_to_settle = True
        self._note({"key": key, "failure": failure})

    def release_signals(self) -> None:
        if self._wakeup is not None:
            signal.set_wakeup_fd(self._wakeup)

    def close(self) -> None:
        if self._has_crash_reports:
            _restore_crash_reports()
        if self.has_jobs_to_settle:
            return
        if self._process:
            self._process.kill()
            self._process.wait()
        for descriptor in (self._orders, self._crash_report, self._pipe):
            os.close(descriptor)

    def _note(self, entry: dict[str, Any]) -> None:
        with open(self._orders, "a", closefd=False) as file:
            print(json.dumps(entry, default=str), file=file)


def _restore_crash_reports() -> None:
    """Also in a forked process, whose crash is not the worker's."""
    if _diverted:
        faulthandler.enable(2) if _diverted.pop() else faulthandler.disable()


os.register_at_fork(after_in_child=_restore_crash_reports)
