"""What the Python contenders share. Usage of each: python FILE SCENARIO SETTINGS_AS_JSON"""

import json
import sys
import time

SCENARIO = sys.argv[1]
SETTINGS = json.loads(sys.argv[2])
JOBS = SETTINGS["jobs"]
QUEUE = SETTINGS["queue"]
CONCURRENCY = SETTINGS.get("concurrency", 1)
URL = f"redis://127.0.0.1:{SETTINGS['port']}/0"

_seen = []
_started = []


def data_of(n):
    return {"n": n, "text": SETTINGS["text"]}


def report(**result):
    print(json.dumps(result), flush=True)


def count(data):
    """A handler's whole work. Reports the time from the first job's start to the last's."""
    if not _started:
        _started.extend((time.monotonic(), time.process_time()))
    _seen.append(data["n"])
    if len(_seen) == JOBS:
        seconds, cpu = time.monotonic() - _started[0], time.process_time() - _started[1]
        report(seconds=seconds, cpu=cpu, distinct=len(set(_seen)))
