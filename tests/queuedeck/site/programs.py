"""Running the command line as a user does, and talking to the site that it serves."""

import os
import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import requests

from tests.support import ROOT, wait_until

QUEUEDECK = [sys.executable, str(ROOT / "manage.py")]


def environment(**variables):
    ours = ("QUEUEDECK_", "DJANGO_", "DATABASE_URL", "PYTHONPATH")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    kept["PATH"] += f"{os.pathsep}{ROOT / '.tools' / 'bin'}"
    return {**kept, **{name: str(value) for name, value in variables.items()}}


def run(*command, cwd=None, input="", ok=True, **variables):
    done = subprocess.run(
        list(map(str, command)),
        env=environment(**variables),
        cwd=cwd,
        input=input,
        capture_output=True,
        text=True,
        timeout=110,
    )
    assert (done.returncode == 0) == ok, done.stdout + done.stderr
    return done


def processes():
    """The parent and command line of every live process, by id."""
    listing = run("ps", "-Aww", "-o", "pid=,ppid=,stat=,args=").stdout
    rows = (line.split(None, 3) for line in listing.splitlines())
    return {int(row[0]): (int(row[1]), row[-1]) for row in rows if row[2][0] != "Z"}


class Program:
    """A command in the background, in a process group of its own as in a terminal."""

    def __init__(self, *command, cwd=None, **variables):
        self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            list(map(str, command)),
            env=environment(**variables),
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=self._log,
            stderr=self._log,
            start_new_session=True,
        )

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        if self.process.poll() is None:
            self.stop()
        print(self.output)
        self._log.close()

    @property
    def output(self):
        return Path(self._log.name).read_text()

    def wait_for(self, pattern):
        def found():
            ended = self.process.poll() is not None
            match = re.search(pattern, self.output, re.MULTILINE)
            assert match or not ended, self.output
            return match and match[0]

        return wait_until(found, timeout=90, interval=0.03)

    def link(self):
        """The last line of what `serve` prints when it is ready."""
        return self.wait_for(r"^https?://\S+$")

    def family(self):
        """The command lines of this process and its descendants, by id."""
        everyone, found = processes(), [self.process.pid]
        for pid in found:
            found += [child for child, (parent, _) in everyone.items() if parent == pid]
        return {pid: everyone[pid][1] for pid in found}

    def stop(self, how=signal.SIGTERM):
        """SIGINT goes to the whole group, like Ctrl-C. Fails if any process stays behind."""
        family = self.family()
        (os.killpg if how == signal.SIGINT else os.kill)(self.process.pid, how)
        code = self.process.wait(60)
        wait_until(lambda: not family.keys() & processes().keys(), message=f"Some of {family} stay")
        return code


class Browser(requests.Session):
    def __init__(self):
        super().__init__()
        self.trust_env = False

    def submit(self, url, **fields):
        self.get(url)
        return self.post(url, {"csrfmiddlewaretoken": self.cookies["csrftoken"], **fields})

    def assets(self, page):
        """The page's styles and scripts, fetched."""
        paths = re.findall(r'(?:href|src)="([^"]+\.(?:css|js))"', page.text)
        assert paths
        answers = [self.get(requests.compat.urljoin(page.url, path)) for path in paths]
        assert [answer.status_code for answer in answers] == [200] * len(paths)
        return answers


def site_of(link):
    return link.partition("login/")[0]
