"""What everyone did and was told, in files: one for each process, one JSON object a line.

added      queue, jobs [{key, id, ...}], outcome "stored", "in doubt" or "refused"
started    queue, id, run (the claim's number), claimed, worker, key, and for tenants the group
ended      queue, id, run                       (on the capped and tenants queues)
overlapped queue, id, run                       (a run that found its job's lock taken)
acted      action, queue, ids, began, outcome "done" or "in doubt"
operation  what the web server said of its bulk retry in the end
groups     queue, jobs: the ids that its groups still count in the end
fault      name
calm       the faults are over

workflows.py, task_flows.py, endings.py and failovers.py add kinds of their own.
Each has its time as `at`, in ms.
"""

import json
import os
from collections import defaultdict

from tests.chaos.workload import now_ms


class Ledger:
    def __init__(self, directory):
        flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND
        self._file = os.open(directory / f"{os.getpid()}.jsonl", flags)

    def write(self, kind, **entry):
        """In one system call, so that a killed process has lost nothing."""
        os.write(self._file, json.dumps({"kind": kind, "at": now_ms(), **entry}).encode() + b"\n")

    def close(self):
        os.close(self._file)


def read_ledger(directory):
    """The entries by kind."""
    entries = defaultdict(list)
    for path in directory.glob("*.jsonl"):
        # A kill can cut a write that spans two pages. Its handler had then not begun.
        for line in path.read_bytes().split(b"\n")[:-1]:
            entry = json.loads(line)
            entries[entry["kind"]].append(entry)
    return entries
