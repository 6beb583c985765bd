import io
import json
import shlex
from dataclasses import dataclass

import pytest
from django.core.management import CommandError, call_command


@dataclass
class Ran:
    out: str
    err: str
    error: str  # Why it failed, if it did.

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def rows(self):
        return [line.split() for line in self.out.splitlines()[1:]]


class Screen(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def cli(deck, monkeypatch):
    """`cli("pause jobs")` runs `manage.py queuedeck pause jobs`. `typed` is its input."""

    def run(line, typed="", ok=True, stream=io.StringIO):
        out, err, error = stream(), stream(), ""
        monkeypatch.setattr("sys.stdin", io.StringIO(typed) if isinstance(typed, str) else typed)
        try:
            call_command("queuedeck", *shlex.split(line), stdout=out, stderr=err)
        except CommandError as raised:
            error = str(raised)
        assert (not error) == ok, error or out.getvalue()
        return Ran(out.getvalue(), err.getvalue(), error)

    return run
