"""`--reload`: Django's reloader watches the files, and the worker is its child.

`runserver` restarts the watching process itself. Here that one stays, so that a worker can hand
its jobs back in peace, and a file that does not import ends nothing.
"""

import os
import signal
import subprocess
import sys
import sysconfig
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from django.apps import apps
from django.utils import autoreload

from queuecore.errors import WrongState

CHILD_VARIABLE = "QUEUEDECK_UNDER_RELOADER"


def is_under_reloader() -> bool:
    return CHILD_VARIABLE in os.environ


def run_reloader(load_modules: Callable[[], object], say: Callable[[str], object]) -> int:
    """Runs this command again, and once more after each change. Returns an exit code."""
    if not hasattr(os, "fork"):
        raise WrongState("A worker needs Linux, macOS or another Unix. On Windows, use WSL.")
    child = _Child(say)
    reloader = autoreload.get_reloader()
    reloader.watch_dir(Path.cwd(), "*.py")
    for directory in set(_project_directories()):
        reloader.watch_dir(directory, "**/*.py")  # Also what a task imports only when it runs.

    def stop(number: int, _: Any) -> None:
        child.stop()
        reloader.stop()

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, stop)
    autoreload.file_changed.connect(child.restart)
    with suppress(Exception):  # The child reports it, and an edit may mend it.
        load_modules()
    child.start()
    try:
        reloader.run(threading.current_thread())
    finally:
        if not child.is_stopping:
            child.stop()
    return child.wait()


class _Child:
    def __init__(self, say: Callable[[str], object]) -> None:
        self._say = say
        self._process: subprocess.Popen[bytes] | None = None
        self._started_at = 0.0
        self.is_stopping = False

    def start(self) -> None:
        if not self.is_stopping:
            self._started_at = time.time()
            # In a group of its own, or Ctrl-C would reach it twice, which means "at once".
            self._process = subprocess.Popen(
                [sys.executable, *sys.orig_argv[1:]],
                env={**os.environ, CHILD_VARIABLE: "1"},
                process_group=0,
            )

    def restart(self, file_path: Path, **_: Any) -> bool:
        """True tells Django that the change is dealt with."""
        with suppress(FileNotFoundError):
            # One restart covers all the files of a checkout.
            if file_path.stat().st_mtime >= self._started_at and not self.is_stopping:
                self._say(f"{file_path} changed, so the worker restarts.")
                self._terminate()
                self.wait()
                self.start()
        return True

    def stop(self) -> None:
        self.is_stopping = True
        self._terminate()

    def wait(self) -> int:
        return self._process.wait() if self._process else 0

    def _terminate(self) -> None:
        if self._process:
            self._process.terminate()


def _project_directories() -> Iterator[Path]:
    libraries = [Path(sysconfig.get_path(name)) for name in ("purelib", "platlib")]
    for app in apps.get_app_configs():
        if app.label != "queuedeck" and not any(map(Path(app.path).is_relative_to, libraries)):
            yield Path(app.path)
    yield from (module.parent for module in Path.cwd().glob("[!.]*/*.py"))
