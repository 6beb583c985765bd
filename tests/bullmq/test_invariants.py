"""Whatever is done to a queue, in whatever order, these stay true of what Redis holds."""

from collections import Counter
from contextlib import closing, suppress
from itertools import count

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from queuecore import Connection, ops
from queuecore.errors import JobNotFound, SchedulerNotFound, WrongState
from queuecore.model.options import FAILURE_FLAGS
from queuecore.model.states import ACTIONS, FINISHED, STATES, UNFINISHED
from queuecore.ops.consume import outcomes
from queuecore.ops.consume.claims import exchange
from queuecore.ops.inspect.events import read_events
from queuecore.ops.inspect.reading import read_jobs
from tests.bullmq.stored import Stored
from tests.support.redis_server import RedisServer

HOUR = 3600
QUEUE_KEYS = {
    *("wait", "prioritized", "delayed", "waiting-children", "active", "completed", "failed"),
    *("ext:cancelled", "ext:expiry", "repeat", "metrics:completed", "metrics:failed"),
    *("meta", "id", "pc", "marker", "paused"),
}
JOB_TAILS = ("lock", "logs", "dependencies", "processed", "failed", "unsuccessful")

pick = st.integers(0, 50)
run_options = {
    "priority": st.sampled_from([1, 2]),
    "attempts": st.just(2),
    "remove_on_complete": st.sampled_from([True, 1]),
    "remove_on_fail": st.sampled_from([True, 1]),
}
job_options = {**run_options, "delay": st.just(HOUR), "lifo": st.just(True)}
deduplication = st.sampled_from([{}, {"replace": True}, {"keep_last_if_active": True}])
lone_job = st.fixed_dictionaries(
    {"name": st.just("job")},
    optional={
        **job_options,
        "job_id": st.sampled_from("ab"),
        "deduplication": deduplication.map(lambda mode: {"id": "d", **mode}),
    },
)
child = st.fixed_dictionaries(
    {"name": st.just("child")},
    optional={**job_options, "on_failure": st.sampled_from(list(FAILURE_FLAGS))},
)
scheduler_id = st.sampled_from("st")


class QueueMachine(RuleBasedStateMachine):
    def __init__(self, queue, client):
        super().__init__()
        self.queue, self.client = queue, client
        self.held = []
        self.flows = 0
        self.stored = Stored(client, ops.ref(queue).base)

    def job_id(self, number, *states):
        ids = self.stored.ids(*states) or ["missing"]
        return ids[number % len(ids)]

    @rule(jobs=st.lists(lone_job, min_size=1, max_size=3))
    def add(self, jobs):
        self.queue.add_bulk(jobs)

    @rule(children=st.lists(child, min_size=1, max_size=2), deep=st.booleans())
    def add_flow(self, children, deep):
        self.flows += 1
        named = [{**job, "job_id": f"f{self.flows}-{n}"} for n, job in enumerate(children)]
        if deep:
            named = [{**named[0], "job_id": f"f{self.flows}-middle", "children": named}]
        self.queue.add_flow({"name": "parent", "job_id": f"f{self.flows}", "children": named})

    @rule(claim=st.integers(0, 3), endings=st.lists(st.integers(0, 5), max_size=3))
    def work(self, claim, endings):
        """Also finishes jobs that were cancelled, removed or recovered since their claim."""
        ways = [
            lambda job: outcomes.completed(job, 1),
            lambda job: outcomes.failed(job, "no", "", None),
            lambda job: outcomes.failed(job, "no", "", 0),
            lambda job: outcomes.failed(job, "no", "", HOUR * 1000),
            lambda job: outcomes.postponed(job, HOUR * 1000, "later"),
            outcomes.handed_back,
        ]
        finishes = [ways[way](job) for way, job in zip(endings, self.held, strict=False)]
        del self.held[: len(finishes)]
        self.held += ops.run(self.queue, exchange, finishes, claim, HOUR * 1000, "test").jobs

    @rule(failing=st.booleans())
    def run_next(self, failing):
        for job in ops.run(self.queue, exchange, [], 1, HOUR * 1000, "test").jobs:
            self.queue.add_job_log(job.id, "running")
            end = outcomes.failed(job, "no", "", None) if failing else outcomes.completed(job, 1)
            ops.run(self.queue, exchange, [end], 0, HOUR * 1000, "test")

    @rule(number=pick, max_stalls=st.integers(0, 1))
    def abandon(self, number, max_stalls):
        self.client.delete(ops.ref(self.queue).key(f"{self.job_id(number, 'active')}:lock"))
        self.queue.recover(max_stalls=max_stalls)

    @rule(action=st.sampled_from(list(ACTIONS)), numbers=st.lists(pick, min_size=1, max_size=3))
    def act(self, action, numbers):
        ids = [self.job_id(number, *ACTIONS[action]) for number in numbers]
        delay = HOUR if action == "reschedule" else None
        self.queue.change_jobs(action, ids, delay=delay, priority=numbers[0] % 3)

    @rule(number=pick)
    def remove(self, number):
        job_id = self.job_id(number)
        with suppress(JobNotFound, WrongState):
            self.queue.remove_job(job_id)
            assert not self.client.exists(ops.ref(self.queue).key(job_id))

    @rule(state=st.sampled_from(STATES), limit=st.integers(0, 1))
    def clean(self, state, limit):
        self.queue.clean(state, limit=limit)

    @rule(
        name=st.sampled_from(["drain", "retry_jobs", "promote_jobs", "pause", "resume", "resume"])
    )
    def operate(self, name):
        getattr(self.queue, name)()

    @rule(
        name=scheduler_id,
        when=st.sampled_from([{"every": HOUR}, {"every": 2 * HOUR}, {"pattern": "@yearly"}]),
        options=st.fixed_dictionaries({}, optional=run_options),
    )
    def schedule(self, name, when, options):
        self.queue.upsert_job_scheduler(name, **when, **options)

    @rule(name=scheduler_id, verb=st.sampled_from(["pause", "resume", "run", "repair", "remove"]))
    def operate_scheduler(self, name, verb):
        with suppress(SchedulerNotFound):
            getattr(self.queue, f"{verb}_job_scheduler")(name)

    @invariant()
    def redis_is_consistent(self):
        self.stored = stored = Stored(self.client, ops.ref(self.queue).base)
        self.check_states(stored)
        self.check_keys(stored)
        self.check_schedulers(stored)

    def check_states(self, stored):
        assert Counter(stored.ids()) == dict.fromkeys(stored.jobs, 1), "one state for each job"
        assert self.queue.counts() == {state: len(stored.ids(state)) for state in STATES}
        jobs = ops.run(self.queue, read_jobs, stored.ids())
        assert [job.state for job in jobs] == [s for s in STATES for _ in stored.ids(s)]
        for job in jobs:
            assert (f"{job.id}:lock" in stored.keys) == (job.state == "active")
            assert bool(job.finished_at) == (job.state in FINISHED)

    def check_keys(self, stored):
        for tail in stored.keys.keys() - QUEUE_KEYS - stored.jobs.keys():
            kind, _, name = tail.partition(":")
            owner, _, last = tail.rpartition(":")
            if kind in ("de", "dn"):
                assert stored.keys.get(f"de:{name}") in stored.ids(*UNFINISHED), f"stray {tail}"
            elif last in JOB_TAILS:
                assert owner in stored.jobs, f"stray {tail}"
            else:
                assert kind == "repeat" and name in stored.keys["repeat"], f"stray {tail}"

    def check_schedulers(self, stored):
        pending = set(stored.ids("waiting", "prioritized", "delayed"))
        for name, run in zip(stored.keys.get("repeat", ()), stored.next_runs(), strict=True):
            paused = "ext.paused" in stored.keys[f"repeat:{name}"]
            assert (run in pending) != paused, f"the next run of {name}"
            # An older run waits only after a retry or an operator's move, never a second upsert.
            others = {i for i in pending - {run} if stored.jobs[i].get("rjk") == name}
            assert not others & self.untouched_runs(stored)

    def untouched_runs(self, stored):
        events = ops.run(self.queue, read_events, limit=10_000)
        moves = Counter(event.job_id for event in events if event.name != "added")
        return {job_id for job_id in stored.jobs if moves[job_id] == 1}

    def teardown(self):
        self.queue.obliterate(force=True)
        assert Stored(self.client, ops.ref(self.queue).base).keys == {}


def test_invariants_hold():
    with (
        RedisServer() as server,
        server.client() as client,
        closing(Connection(server.url)) as connection,
    ):
        names = (f"jobs{number}" for number in count())
        run_state_machine_as_test(
            lambda: QueueMachine(connection.queue(next(names)), client),
            settings=settings(max_examples=80, stateful_step_count=40),
        )
