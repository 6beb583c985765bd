"""Upgrades a released Queuedeck to this one as the changelog says, while jobs run on both."""

import argparse
import shutil
import sys
import time
from collections import Counter, defaultdict
from contextlib import ExitStack
from pathlib import Path

from queuecore import Connection, Worker
from tests.chaos.command import report, run_in_scratch
from tests.chaos.ledger import read_ledger
from tests.chaos.upgrade.checks import AFTERWARDS, SIDE_BY_SIDE, ran_once, soon
from tests.chaos.upgrade.releases import PATIENCE, Release, unpack
from tests.support import ROOT, wait_until
from tests.support.redis_server import RedisServer

RELEASED = "c8891aa"  # Version 0.1.0.


class Upgrade(ExitStack):
    def __init__(self, directory):
        super().__init__()
        self.directory = directory

    def build(self, commit):
        self._url = self.enter_context(RedisServer()).url
        self.connection = self.enter_context(Connection(self._url))
        for name in ("project.py", "producer.py"):
            shutil.copy(Path(__file__).with_name(name), self.directory)
        source = unpack(commit, self.directory / "released")
        self.old = Release("old", source, self.directory, self._url, self)
        self.new = Release("new", ROOT, self.directory, self._url, self)

    def start(self, release):
        def has_run_jobs():
            assert not release.has_crashed, f"A process of the {release.name} release has ended."
            runs = read_ledger(self.directory)["ran"]
            return sum(entry["release"] == release.name for entry in runs) >= 30

        release.start()
        wait_until(has_run_jobs, PATIENCE, 0.5)

    def work_off(self, queue, count=0):
        """The jobs that a worker of the new release finds, given a few heartbeats for `count`."""
        jobs, deadline = [], time.monotonic() + 10
        while True:
            worker = Worker(self._url)
            worker.register(queue, jobs.append)
            worker.run(burst=True)
            if len(jobs) >= count or time.monotonic() > deadline:
                return jobs
            time.sleep(0.5)


def upgrade(directory, commit):
    with Upgrade(directory) as run:
        run.build(commit)
        run.start(run.old)
        run.new.manage("migrate")
        run.start(run.new)
        held = [report(check, list(check(run))) for check in SIDE_BY_SIDE]
        run.old.stop()
        run.new.stop_producer()
        soon(lambda: not any(ran_once(run)))
        held += [report(check, list(check(run))) for check in AFTERWARDS]

    ledger, runs = read_ledger(directory), defaultdict(Counter)
    kinds = {entry["key"]: entry["job"] for entry in ledger["added"]}
    for entry in ledger["ran"]:
        if entry["key"] in kinds:
            runs[entry["key"][:3], entry["release"]][kinds[entry["key"]]] += 1
    for (producer, worker), counts in sorted(runs.items()):
        listed = ", ".join(f"{kind} {count}" for kind, count in sorted(counts.items()))
        print(f"Added by the {producer} release, run by the {worker}: {listed}")
    return all(held)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos.upgrade", description=__doc__)
    parser.add_argument("--commit", default=RELEASED, help=f"of the earlier release: {RELEASED}")
    return run_in_scratch(upgrade, **vars(parser.parse_args()))


if __name__ == "__main__":
    sys.exit(main())
