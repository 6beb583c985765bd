"""Producers and an operator. They write down what they were told, and never check it."""

import asyncio
import itertools
import time
from contextlib import suppress

from queuecore import AsyncConnection, ops
from queuecore.errors import PartlyAdded, QueueFull, RedisUnavailable
from queuecore.model.states import READY
from queuecore.ops.inspect.listing import list_ids
from tests.chaos.unruly import unruly_job
from tests.chaos.workload import (
    CONCURRENCY,
    GROUP_LIMITS,
    MAX_SIZE,
    PREFIX,
    RATE_MAX,
    RATE_WINDOW_MS,
    SCHEDULES,
    TENANT_QUEUES,
    UNRULY,
    main_job,
    now_ms,
    tenant_job,
)

BEAT = 0.1
MAX_BACKLOG = 5000


def set_up_queues(connection):
    connection.queue("capped").set_global_concurrency(CONCURRENCY)
    connection.queue("limited").set_global_rate_limit(RATE_MAX, RATE_WINDOW_MS / 1000)
    connection.queue("limited").set_max_size(MAX_SIZE)
    for name, (group, limits) in itertools.product(TENANT_QUEUES, GROUP_LIMITS.items()):
        connection.queue(name).set_group_limits(group, **limits)
    for name in SCHEDULES:
        upsert(connection, name)


def upsert(connection, name):
    connection.queue("ticks").upsert_job_scheduler(name, **SCHEDULES[name])


class Producer:
    """Never repeats an add that failed, so any second copy of a job is the engine's doing."""

    def __init__(self, stage, name):
        self.stage, self.random = stage, stage.dice(name)
        self.stored = 0
        self._keys = (f"{name}-{number}" for number in itertools.count())

    def item(self, data=None, **options):
        return {"name": "job", "data": {"key": next(self._keys), **(data or {})}, **options}

    def add(self, queue, items, send=None):
        """Returns how many were stored for sure. `send` returns the jobs in the items' order."""
        try:
            jobs, doubtful = (send or self.stage.connection.queue(queue).add_bulk)(items), 0
        except PartlyAdded as error:
            jobs, doubtful = error.stored, error.uncertain
        except RedisUnavailable as error:
            jobs, doubtful = [], len(items) * error.may_have_run
        except QueueFull:
            jobs, doubtful = [], 0
        told = [item["data"] for item in items]
        shares = {
            "stored": [{**data, "id": job.id} for data, job in zip(told, jobs, strict=False)],
            "in doubt": told[len(jobs) : len(jobs) + doubtful],
            "refused": told[len(jobs) + doubtful :],
        }
        for outcome, share in shares.items():
            if share:
                self.stage.ledger.write("added", queue=queue, outcome=outcome, jobs=share)
        self.stored += len(jobs)
        return len(jobs)

    def flood(self, count, seconds, calm, send=None):
        """Spreads `count` jobs over `seconds`, and goes on while there are faults, up to twice."""
        began, backlog = time.monotonic(), 0
        while not calm.is_set() and self.stored < 2 * count:
            owed = int(count * (time.monotonic() - began) / seconds) - self.stored
            with suppress(RedisUnavailable):
                backlog = sum(map(self.stage.connection.queue("main").counts().get, READY))
            # Jobs that only waited while the faults lasted would prove little.
            if backlog < MAX_BACKLOG:
                # After an outage this is more than one slice.
                items = [self.item(**main_job(self.random)) for _ in range(min(owed, 2500))]
                self.add("main", items, send)
            self.stage.rest(BEAT)

    def flood_with_asyncio(self, count, seconds, calm):
        queue = AsyncConnection(self.stage.url, PREFIX).queue("main")

        with asyncio.Runner() as runner:
            try:
                self.flood(count, seconds, calm, lambda items: runner.run(queue.add_bulk(items)))
            finally:
                runner.run(queue.close())

    def trickle(self, calm):
        """Single adds and flows, and enough to keep both limits busy."""
        connection = self.stage.connection

        def add_one(items):
            return [connection.queue("slow").add(**items[0])]

        def add_flow(queue, **options):
            children = [self.item(**options) for _ in range(2)]
            parent = self.item({"children": [child["data"]["key"] for child in children]})

            def send(_):
                flow = connection.queue(queue).add_flow({**parent, "children": children})
                return [flow.job, *(child.job for child in flow.children)]

            self.add(queue, [parent, *children], send)

        for beat in itertools.takewhile(lambda _: not calm.is_set(), itertools.count()):
            self.add("slow", [self.item({"sleep": self.random.randint(500, 4000)})], add_one)
            add_flow("flows")
            add_flow("trees", delay=1)
            self.add("capped", [self.item({"sleep": 20}) for _ in range(6)])
            if beat % 25 == 0:
                self.add("limited", [self.item() for _ in range(12 * RATE_MAX)])
            self.stage.rest(BEAT)

    def serve_tenants(self, calm):
        for beat in itertools.takewhile(lambda _: not calm.is_set(), itertools.count()):
            burst = ["limited"] * 8 * RATE_MAX if beat % 25 == 0 else []
            groups = [*GROUP_LIMITS, "capped", "capped", *burst]
            for queue in TENANT_QUEUES:
                self.add(queue, [self.item(**tenant_job(self.random, group)) for group in groups])
            self.stage.rest(BEAT)

    def provoke(self, calm):
        while not calm.is_set():
            with suppress(RedisUnavailable):
                if self.stage.connection.queue(UNRULY).counts()["waiting"] < 10:
                    self.add(UNRULY, [self.item(**unruly_job(self.random)) for _ in range(2)])
            self.stage.rest(2 * BEAT)


class Operator:
    def __init__(self, stage):
        self.stage, self.random = stage, stage.dice("operator")
        self.queue = stage.connection.queue

    def work(self, calm):
        moves = [
            lambda: self.change("cancel", "slow", "active", 1),
            lambda: self.change("cancel", "capped", "active", 1),
            lambda: self.change("cancel", "limited", "waiting", 2),
            lambda: self.change("cancel", "main", self.random.choice(["active", "delayed"]), 10),
            lambda: self.change("cancel", "ticks", "delayed", 1),
            lambda: self.change("delete", "main", "delayed", 5),
            lambda: self.change("promote", "main", "delayed", 20),
            lambda: self.change("reschedule", "main", "delayed", 20, delay=0.5),
            lambda: self.change("retry", "main", "failed", 20, state="failed"),
            lambda: self.queue(self.random.choice(["main", "slow"])).recover(max_stalls=1000),
            lambda: upsert(self.stage.connection, self.random.choice(list(SCHEDULES))),
            lambda: self.change("cancel", "trees", "waiting-children", 1),
            lambda: self.change("delete", "trees", "waiting-children", 1),
            lambda: self.change("delete", "trees", "delayed", 1),
            lambda: self.change("cancel", "tenants", self.random.choice(["active", "waiting"]), 2),
            lambda: self.change("prioritize", "tenants", "waiting", 5, priority=1),
            lambda: self.pause_briefly("group", self.random.choice(list(GROUP_LIMITS))),
            lambda: self.pause_briefly("job_name", "job"),
            self.clean_a_child,
            self.pause_and_meddle,
        ]
        while not calm.is_set():
            for move in self.random.sample(moves, len(moves)):
                with suppress(RedisUnavailable):
                    move()
                self.stage.rest(BEAT)
        self.stage.until(self.resume_everything)

    def resume_everything(self):
        """A failover may have undone a resume."""
        self.queue("main").resume()
        for queue in map(self.queue, TENANT_QUEUES):
            queue.resume_job_name("job")
            for group in GROUP_LIMITS:
                queue.resume_group(group)
        return True

    def clean_a_child(self):
        chosen = self.queue("trees").select_clean("delayed", limit=1)
        entry = {"action": "clean", "queue": "trees", "ids": list(chosen), "outcome": "in doubt"}
        entry["began"] = now_ms()
        try:
            if self.queue("trees").clean("delayed", only=chosen):
                entry["outcome"] = "done"
        finally:
            self.stage.ledger.write("acted", **entry)

    def pause_and_meddle(self):
        try:
            self.queue("main").pause()
            self.stage.rest(2 * BEAT)
            self.change("prioritize", "main", "waiting", 10, priority=3)
            self.change("cancel", "main", "waiting", 10)
        finally:
            self.stage.until(lambda: self.queue("main").resume() or True)

    def pause_briefly(self, what, name):
        queue = self.queue(self.random.choice(TENANT_QUEUES))
        try:
            getattr(queue, f"pause_{what}")(name)
            self.stage.rest(BEAT)
        finally:
            self.stage.until(lambda: getattr(queue, f"resume_{what}")(name) or True)

    def change(self, action, queue, among, most, **options):
        listed = ops.run(self.queue(queue), list_ids, among, limit=100).items
        ids = self.random.sample(listed, min(most, len(listed)))
        entry = {"action": action, "queue": queue, "ids": ids, "outcome": "in doubt"}
        entry["began"] = now_ms()
        try:
            changed = self.queue(queue).change_jobs(action, ids, **options).changed
            entry |= {"ids": changed, "outcome": "done"}
        finally:
            self.stage.ledger.write("acted", **entry)
