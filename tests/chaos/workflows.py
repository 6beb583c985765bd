"""Jobs with steps, signals, a wait and children: their handler, their producer and their checks.

stepped    id, step, run             (a step's function began)
recalled   id, step, run, claimed, value (the handler was given this value, so it was stored)
signalled  id, value                 (Redis acknowledged a signal)
"""

import itertools
from collections import defaultdict

from tests.chaos.workload import WORKFLOWS

SIGNALS = (1, 2)
PARTS = ("left", "right")


def register(worker, ledger, begin, end, threads):
    """`begin` and `end` are those of every job."""

    def stages(job):
        def step(name):
            ledger.write("stepped", id=job.id, step=name, run=job.attempts_started)
            return job.attempts_started

        children = [{"name": "part", "data": {"key": f"{job.id}-{part}"}} for part in PARTS]
        yield "first", job.step("first", step, "first")
        for number in SIGNALS:
            yield f"signal {number}", job.wait_for("go")
        yield "pause", job.wait("pause", 0.05)
        yield "parts", job.wait_for_children("parts", children)
        callback = {"name": "part", "data": {"key": f"{job.id}-callback"}}
        yield "callback", job.wait_for_children("callback", [callback])
        yield "last", job.step("last", step, "last")

    def note(job, name, value):
        claim = {"run": job.attempts_started, "claimed": int(job.fields["processedOn"])}
        ledger.write("recalled", id=job.id, step=name, value=value, **claim)

    def flow(job):
        begin(job)
        for name, value in stages(job) if job.name != "part" else ():
            note(job, name, value)
        return end(job)

    async def flow_async(job):
        begin(job)
        for name, value in stages(job) if job.name != "part" else ():
            note(job, name, await value)
        return end(job)

    worker.register(WORKFLOWS, flow if threads else flow_async, concurrency=20)


def produce(stage, calm):
    """Each call is repeated until it is acknowledged: under the job's id, or the signal's key."""
    queue, random, unsent = stage.connection.queue(WORKFLOWS), stage.dice("workflows"), []

    def add(job_id):
        stage.until(lambda: queue.add("flow", {"key": job_id}, job_id=job_id))
        told = [{"key": job_id, "id": job_id}]
        stage.ledger.write("added", queue=WORKFLOWS, outcome="stored", jobs=told)
        unsent.append((job_id, list(SIGNALS)))

    def signal():
        job_id, values = entry = random.choice(unsent)
        value = values.pop(0)
        stage.until(lambda: queue.signal(job_id, "go", value, idempotency_key=str(value)) or True)
        stage.ledger.write("signalled", id=job_id, value=value)
        if not values:
            unsent.remove(entry)

    for number in itertools.takewhile(lambda _: not calm.is_set(), itertools.count()):
        add(f"flow-{number}")
        while len(unsent) > random.randint(0, 5):
            signal()
        stage.rest(0.1)
    while unsent:
        signal()


def _recalled(evidence):
    entries = defaultdict(list)
    for entry in evidence.ledger["recalled"]:
        entries[entry["id"], entry["step"]].append(entry)
    return entries


def steps_once(evidence):
    """No stored step ran again, and every replay was given the same results"""
    recalled = _recalled(evidence)
    for began in evidence.ledger["stepped"]:
        if any(entry["run"] < began["run"] for entry in recalled[began["id"], began["step"]]):
            yield f"{began['id']} ran its stored step {began['step']} again in run {began['run']}"
    for name, entries in recalled.items():
        if any(entry["value"] != entries[0]["value"] for entry in entries):
            yield f"{name} had different results: {entries}"


def callbacks_once(evidence):
    """Every workflow's callback job was created exactly once, and began after its other children"""
    ids = defaultdict(list)
    for (queue, job_id), job in evidence.jobs.items():
        ids[job.key].append((queue, job_id))
    for queue, told in evidence.added("stored"):
        if queue != WORKFLOWS:
            continue
        if len(callbacks := ids[f"{told['id']}-callback"]) != 1:
            yield f"{told['id']} has the callbacks {callbacks}"
            continue
        began = min(start["claimed"] for start in evidence.starts[callbacks[0]])
        parts = (name for part in PARTS for name in ids[f"{told['id']}-{part}"])
        if any(start["claimed"] > began for name in parts for start in evidence.starts[name]):
            yield f"the callback of {told['id']} was claimed before another child"


def signals_kept(evidence):
    """Every acknowledged signal reached its job, once and in order"""
    recalled = _recalled(evidence)
    for sent in evidence.ledger["signalled"]:
        values = {entry["value"] for entry in recalled[sent["id"], f"signal {sent['value']}"]}
        if values != {sent["value"]}:
            yield f"{sent['id']} was sent {sent['value']}, and got {values or 'nothing'}"
