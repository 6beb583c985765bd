"""A real Redis server that belongs to the test that starts it."""

import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from tests.support import find_program, free_port, wait_until

READY = ("ready to accept connections", "sentinel id is")


def server_program():
    chosen = os.environ.get("QUEUEDECK_TEST_REDIS_SERVER")
    return chosen or find_program("redis-server", "valkey-server")


class RedisServer:
    """Listens on a free loopback port, or with `unix=True` on a socket. Keeps nothing by default.

        with RedisServer(appendonly="yes", maxmemory_policy="volatile-lru") as server:
            server.url

    Keyword arguments are redis.conf settings, with `_` for `-`. `config` takes whole lines, and
    `arguments` command-line flags. The address and the files stay the same over a restart.
    """

    def __init__(self, *, unix=False, port=None, config=(), arguments=(), **settings):
        # A short path: that of a Unix socket may have about 100 bytes.
        self.directory = Path(tempfile.mkdtemp(prefix="redis-"))
        self.socket = self.directory / "redis.sock" if unix else None
        self.port = 0 if unix else port or free_port()
        self.process = None
        self._may_change_port = not unix and port is None
        self._arguments = list(arguments)
        self._lines = [f"{name.replace('_', '-')} {value}" for name, value in settings.items()]
        self._lines += config
        self._log = self.directory / "redis.log"
        self._config = self.directory / "redis.conf"
        self._write_config()

    @property
    def url(self):
        return f"unix://{self.socket}" if self.socket else f"redis://127.0.0.1:{self.port}/0"

    def client(self, **options):
        """A redis-py client that decodes text and never resends."""
        options = {"decode_responses": True, "retry": Retry(NoBackoff(), 0), **options}
        return redis.Redis.from_url(self.url, **options)

    def start(self):
        while not self._launch():
            log = self._log.read_text()
            if not (self._may_change_port and "Address already in use" in log):
                raise RuntimeError(f"Redis did not start:\n{log}")
            # Another process took the port between our choice and Redis's bind.
            self.port = free_port()
            self._write_config()
        self._may_change_port = False
        return self

    def stop(self):
        """Shut down cleanly. The files stay."""
        self._end(signal.SIGTERM)

    def kill(self):
        """End it as a crash would. The files stay."""
        self._end(signal.SIGKILL)

    def restart(self):
        self.stop()
        return self.start()

    def close(self):
        self.kill()
        shutil.rmtree(self.directory, ignore_errors=True)

    def __enter__(self):
        return self.start()

    def __exit__(self, *exception):
        self.close()

    def _write_config(self):
        lines = ["bind 127.0.0.1", f"port {self.port}", f'dir "{self.directory}"', 'save ""']
        if self.socket:
            lines.append(f'unixsocket "{self.socket}"')
        self._config.write_text("\n".join([*lines, *self._lines, ""]))

    def _launch(self):
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [server_program(), self._config, *self._arguments], stdout=log, stderr=log
            )
        # The log says that this very process listens, whatever its password or TLS settings.
        wait_until(lambda: self.process.poll() is not None or self._is_ready(), timeout=60)
        return self.process.poll() is None

    def _is_ready(self):
        log = self._log.read_text().lower()
        return any(phrase in log for phrase in READY)

    def _end(self, how):
        if self.process and self.process.poll() is None:
            self.process.send_signal(how)
            self.process.send_signal(signal.SIGCONT)  # In case the test froze it.
            self.process.wait(60)
