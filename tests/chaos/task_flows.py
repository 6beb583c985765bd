"""Fan-outs of Django tasks with both callbacks: their producer and their check.

They have a prefix and workers of their own: see task_worker.py.

launched  key, last_part ("completes", "fails" or "may expire")
task_job  id, task, args, added, ended, completed      (each job that Redis has in the end)
"""

import itertools
import json
import sys
from collections import defaultdict

from queuecore import Connection
from queuecore.model.states import FINISHED

PREFIX = "{tasks}"
QUEUES = ["default", "parts"]
PARTS = 4
_FIELDS = ("name", "data", "timestamp", "finishedOn", "returnvalue")


def start_workers(stage):
    for name in ("tasks-1", "tasks-2"):
        given = json.dumps({"name": name, "url": stage.url})
        command = (sys.executable, "-m", "tests.chaos.task_worker", given)
        stage.task_workers.append(stage.start(name, *command))


def produce(stage, calm):
    """A task enqueues each flow, since this process has no Django."""
    random, retries = stage.dice("task flows"), {"attempts": 1000, "backoff": 0.2}

    def launch(queue, key, last_part):
        data = {"args": [key, last_part]}
        stage.until(lambda: queue.add("__main__.launch", data, job_id=key, **retries))
        stage.ledger.write("launched", key=key, last_part=last_part)

    with Connection(stage.url, PREFIX) as connection:
        for number in itertools.takewhile(lambda _: not calm.is_set(), itertools.count()):
            last_part = random.choice(["completes", "completes", "fails", "may expire"])
            launch(connection.queue(QUEUES[0]), f"launch-{number}", last_part)
            stage.rest(0.1)


def settle(stage):
    """A flow's own job is in its first task's queue, and outlasts its tasks."""
    with Connection(stage.url, PREFIX) as connection:

        def is_busy(queue):
            counts = connection.queue(queue).counts()
            return any(count for state, count in counts.items() if state not in FINISHED)

        stage.until(lambda: not any(map(is_busy, QUEUES)))


def record_jobs(client, ledger):
    for key in set(client.scan_iter(f"{PREFIX}:*", count=10_000, _type="hash")):
        name, data, added, ended, result = client.hmget(key, _FIELDS)
        if data:
            job = {"id": key.rpartition(":")[2], "task": name.rpartition(".")[2]}
            job |= {"args": json.loads(data)["args"], "completed": result is not None}
            ledger.write("task_job", added=int(added), ended=ended and int(ended), **job)


def task_callbacks_once(evidence):
    """Every callback job of a fan-out of tasks was created exactly once, after all its children"""
    parts, callbacks, flows = defaultdict(list), defaultdict(list), {}
    for job in evidence.ledger["task_job"]:
        if job["task"] == "part":
            parts[job["args"][0]].append(job)
        elif job["task"] in ("then", "on_failure"):
            callbacks[job["args"][1]].append(job)
        flows[job["id"]] = job
    for launched in evidence.ledger["launched"]:
        own = parts[key := launched["key"]]
        if sorted(job["args"][1] for job in own) != list(range(PARTS)):
            yield f"{key} has the children {own}"
            continue
        is_whole = all(job["completed"] for job in own)
        if [job["task"] for job in callbacks[key]] != ["then" if is_whole else "on_failure"]:
            yield f"{key} has the callbacks {callbacks[key]} for the children {own}"
            continue
        (callback,), flow = callbacks[key], flows[f"{key}-flow"]
        if not all(job["ended"] and job["ended"] <= callback["added"] for job in own):
            yield f"the callback of {key} was created before a child had ended: {own}"
        if is_whole and callback["args"][0] != list(range(PARTS)):
            yield f"the callback of {key} got {callback['args'][0]}"
        if not (callback["completed"] and flow["ended"] and flow["completed"] == is_whole):
            yield f"{key} ended as {flow}, with the callback {callback}"
