"""The middleware of a chaos run, and its check.

heard  queue, id, state, key (from the job's headers)
"""

from tests.chaos.workload import WORKFLOWS

# Only our workers finish their jobs.
HEARD_QUEUES = ("tenants", WORKFLOWS)


class Stamp:
    def on_add(self, job):
        job.headers["key"] = job.data["key"]


class Listener:
    def __init__(self, ledger):
        self._ledger = ledger

    def on_end(self, job):
        if job.queue in HEARD_QUEUES:
            told = {"state": job.state, "key": job.headers.get("key")}
            self._ledger.write("heard", queue=job.queue, id=job.id, **told)


def endings_heard(evidence):
    """Every ending reached `on_end` at least once, with the job's headers"""
    heard = {(e["queue"], e["id"], e["state"], e["key"]) for e in evidence.ledger["heard"]}
    for queue, told in evidence.added("stored"):
        job = queue in HEARD_QUEUES and evidence.jobs.get((queue, told["id"]))
        if job and not any(
            (queue, told["id"], state, told["key"]) in heard for state in job.states
        ):
            yield f"{queue, told['id']} is {job.states}, and nobody heard"
