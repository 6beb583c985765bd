"""A Redis server of the site's own, on a Unix socket that only this user can open."""

import shutil
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

from django.core.management.base import CommandError

from queuecore import Connection, ops
from queuecore.errors import QueueError, UnsupportedServer
from queuecore.ops.inspect.server import ping
from queuedeck.site.datadir import DataDir, private_directory, try_lock
from queuedeck.site.processes import Child

PROGRAMS = ("redis-server", "valkey-server")


@contextmanager
def private_redis(data: DataDir, persistent: bool = True) -> Iterator[None]:
    program = next(filter(None, map(shutil.which, PROGRAMS)), None)
    if not program:
        raise CommandError(
            "Neither redis-server nor valkey-server is on PATH. "
            "Install one, or give `queuedeck serve` a server with --redis URL."
        )
    directory = private_directory(data.redis)
    log = directory / "redis.log"
    settings = {
        "port": 0,
        "unixsocket": data.socket,
        "unixsocketperm": 600,
        "dir": directory,
        "logfile": log,
        "save": "",
        "appendonly": "yes" if persistent else "no",
        "appendfsync": "everysec",
        # Redis's own repair leaves half a script in the file, and runs it at the start after next.
        "aof-load-truncated": "no",
        "maxmemory": 0 if persistent else "2gb",  # The demo's, which then has a forecast.
        "maxmemory-policy": "noeviction",
    }
    command = [program]
    for name, value in settings.items():
        command += [f"--{name}", str(value)]
    with (directory / "redis.lock").open("a") as lock:
        # Redis inherits the lock, so two servers never share the files, whatever happens to us.
        if not _within(3, lambda: try_lock(lock)):
            raise CommandError(
                f"Another Queuedeck is using {data.path}. Stop it, or choose another --data-dir."
            )
        log.write_text("")
        repair = partial(_drop_partial_write, program, log)
        with Child("Redis", command, 60, repair, pass_fds=[lock.fileno()]) as child:
            _wait_until_loaded(data, child, log)
            yield


def require_private_redis(data: DataDir) -> None:
    """For commands that use the Redis of a `serve`, which may be starting at this moment."""
    if not _within(10, lambda: _listens(data.socket)):
        raise CommandError(
            f"No Redis is running in {data.path}. Start `queuedeck serve` first, "
            "or name a server with --redis URL."
        )


def _drop_partial_write(server: str, log: Path) -> bool:
    """If a crash cut the last write short. Damage elsewhere is for a person to judge."""
    if "Unexpected end of file" not in _end_of(log):
        return False
    # The file that was written last. Valkey 9.1's checker fails if it is given the manifest.
    files = log.parent / "appendonlydir"
    last = files / (files / "appendonly.aof.manifest").read_text().splitlines()[-1].split()[1]
    shutil.copy(last, log.parent / "before-repair.aof")
    # The server is also the checker, when it is run under that name.
    command = [Path(server).name.replace("server", "check-aof"), "--fix", str(last)]
    fixed = subprocess.run(command, executable=server, input="y", capture_output=True, text=True)
    if "Successfully truncated" not in fixed.stdout:
        return False
    log.write_text("")
    return True


def _end_of(log: Path) -> str:
    return "\n".join(log.read_text(errors="replace").splitlines()[-8:])


def _wait_until_loaded(data: DataDir, child: Child, log: Path) -> None:
    # No deadline: replaying a large append-only file takes as long as it takes.
    with closing(Connection(data.redis_url, retry_for=0)) as connection:
        while not child.failures:
            try:
                ops.run(connection, ping)
                return
            except UnsupportedServer as error:
                raise CommandError(error) from None
            except QueueError:
                time.sleep(0.02)
    raise CommandError(f"Redis did not start. The end of {log}:\n{_end_of(log)}")


def _within(seconds: float, condition: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True


def _listens(path: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(str(path)) == 0
