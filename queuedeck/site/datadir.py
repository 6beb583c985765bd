"""The directory in which the standalone site keeps its files."""

import hashlib
import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO
from urllib.parse import quote

from django.core.exceptions import ImproperlyConfigured

with suppress(ImportError):  # On Windows a project's commands import this module, but never use it.
    import fcntl

# The path of a Unix socket may have 103 bytes on macOS, and 107 on Linux.
SOCKET_PATH_BYTES = 100


class DataDir:
    """Naming one touches nothing. Whatever is secret in it is readable by its owner alone."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser().resolve()
        self.database = self.path / "queuedeck.sqlite3"
        self.redis = self.path / "redis"
        self.static = self.path / "static"
        self.address = self.path / "address"  # Of the site, for login links.
        self._source = self.path / "source"

    @classmethod
    def from_environment(cls) -> "DataDir":
        shared = os.environ.get("XDG_DATA_HOME") or "~/.local/share"
        return cls(os.environ.get("QUEUEDECK_DATA_DIR") or Path(shared, "queuedeck"))

    def create(self) -> None:
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            with self.lock("setup"):
                # Never opened if it exists: closing it would drop this process's SQLite locks.
                if not self.database.exists():
                    self.database.touch(mode=0o600)
        except OSError as error:
            raise ImproperlyConfigured(
                f"Cannot use {self.path} as the data directory: {error.strerror}."
            ) from None

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        """Wait until no other process holds the lock of this name."""
        with (self.path / f"{name}.lock").open("a") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield

    def source(self) -> str:
        """The Redis whose queues the database here describes, or "" if there is none yet."""
        return self._source.read_text() if self._source.exists() else ""

    @contextmanager
    def describing(self, source: str, may_switch: bool) -> Iterator[bool]:
        """Tie the directory to one Redis, or yield False if it is tied to another.

        Otherwise a bulk operation begun on one server could be resumed on a different one.
        """
        with (self.path / "source.lock").open("a") as file:
            with self.lock("setup"):
                if (may_switch or not self.source()) and try_lock(file):
                    self._source.write_text(source)
                if tied := self.source() == source:
                    fcntl.flock(file, fcntl.LOCK_SH)
            yield tied

    def secret_key(self) -> str:
        file = self.path / "secret-key"
        with self.lock("setup"):
            file.touch(mode=0o600)
            if not file.read_text().strip():
                file.write_text(secrets.token_urlsafe(48))
            return file.read_text().strip()

    @property
    def socket(self) -> Path:
        """Where the private Redis listens."""
        path = self.redis / "redis.sock"
        if len(bytes(path)) <= SOCKET_PATH_BYTES:
            return path
        digest = hashlib.sha256(bytes(self.path)).hexdigest()[:16]
        # Not TMPDIR, which can differ between the commands that must meet here.
        return private_directory(Path("/tmp", f"queuedeck-{digest}")) / path.name

    @property
    def redis_url(self) -> str:
        return f"unix://{quote(str(self.socket))}"


def try_lock(file: IO[str]) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def private_directory(path: Path) -> Path:
    """Create it, or make sure that nobody else has put one there first."""
    path.mkdir(mode=0o700, exist_ok=True)
    found = path.lstat()
    if found.st_uid != os.getuid() or not stat.S_ISDIR(found.st_mode):
        raise ImproperlyConfigured(f"{path} must be a directory that belongs to this user.")
    path.chmod(0o700)
    return path
