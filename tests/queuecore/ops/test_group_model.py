"""Random moves on a queue with groups, against a model that is a plain list of jobs."""

import itertools
import random
from collections import Counter
from dataclasses import dataclass

import pytest

from queuecore import QueueFull, ops
from queuecore.ops.consume import outcomes
from queuecore.ops.consume.claims import exchange
from queuecore.ops.inspect.listing import list_ids
from tests.queuecore.ops.helpers import finish, nonzero_counts
from tests.support.groups import abandon, beat, group_keys

GROUPS, ORDERED, NAMES = "abcd", "cd", "xxy"
UNFINISHED = ("ready", "delayed", "active")


@dataclass
class Entry:
    id: str
    name: str
    group: str | None
    priority: int
    state: str = "delayed"
    place: int = 0
    claimed: object = None


class Model:
    def __init__(self, queue, raw, seed):
        self.queue, self.raw, self.random = queue, raw, random.Random(seed)
        self.jobs, self.heads, self.paused, self.paused_names = {}, {}, set(), set()
        self.limits = {group: {} for group in (None, *GROUPS)}  # None: the default.
        self.places = itertools.count(1)
        queue.set_group_limits("c", ordered=True)
        queue.set_group_limits("d", ordered=True, on_failure="continue")

    def limit(self, group, name):
        return group and (self.limits[group].get(name) or self.limits[None].get(name))

    def having(self, *states, group=...):
        return [j for j in self.jobs.values() if j.state in states and group in (..., j.group)]

    def pick(self, *states):
        found = self.having(*states)
        return self.random.choice(found) if found else None

    def next_of(self, group):
        """The job that the group may start now, or None."""
        ready, running = self.having("ready", group=group), self.having("active", group=group)
        if group in self.paused or len(running) >= (self.limit(group, "concurrency") or 10**6):
            return None
        if group and group in ORDERED:
            line = self.having("ready", "delayed", group=group)
            first = self.heads.get(group) or min(line, key=lambda j: j.place, default=None)
            return first if first in ready and first.name not in self.paused_names else None
        ready = [job for job in ready if job.name not in self.paused_names]
        return min(ready, key=lambda job: (job.priority, job.place), default=None)

    def make_ready(self, job, front=False):
        job.state, job.place = "ready", next(self.places) * (-1 if front else 1)

    def end(self, job, state):
        job.state = state
        if self.heads.get(job.group) is job and (state, job.group) != ("failed", "c"):
            del self.heads[job.group]

    # The moves

    def add(self):
        group, name = self.random.choice([None, *GROUPS]), self.random.choice(NAMES)
        priority, delay = self.random.choice([0, 0, 1, 2]), self.random.choice([0, 0, 0, 600])
        size = len(self.having(*UNFINISHED, group=group))
        options = {"group": group, "priority": priority, "delay": delay}
        if size >= (self.limit(group, "max_size") or 10**6):
            with pytest.raises(QueueFull):
                self.queue.add(name, **options)
            return
        job = Entry(self.queue.add(name, **options).id, name, group, priority)
        self.jobs[job.id] = job
        if not delay:
            self.make_ready(job)
        elif group and group in ORDERED:
            job.place = next(self.places)

    def claim(self):
        wanted, jobs = self.random.randint(1, 6), []
        while len(jobs) < wanted:
            reply = ops.run(self.queue, exchange, [], wanted - len(jobs), 60_000, "test")
            jobs += reply.jobs
            if reply.wait_ms != 0:
                break
        for claimed in jobs:
            job = self.jobs[claimed.id]
            assert job is self.next_of(job.group)
            job.state, job.claimed = "active", claimed
            if job.group and job.group in ORDERED:
                self.heads[job.group] = job
        free = [group for group in (None, *GROUPS) if self.next_of(group)]
        assert len(jobs) == wanted or not free
        turns = Counter(job.group for job in jobs)
        if not self.paused_names:  # Parking a job takes a turn too.
            assert all(turns[group] >= max(turns.values()) - 2 for group in free)

    def settle(self):
        if not (job := self.pick("active")):
            return
        how = self.random.choice(["completed"] * 4 + ["failed", "delayed", "retry", "stall"])
        if how == "stall" and not job.priority and not self.paused_names:
            abandon(self.raw, self.queue, job)
            self.queue.recover(max_stalls=1000)
            self.make_ready(job, front=True)
            return
        wait = {"failed": None, "delayed": 600_000}.get(how, 0)
        ending = outcomes.failed(job.claimed, "boom", "", wait)
        finish(self.queue, outcomes.completed(job.claimed, 1) if how == "completed" else ending)
        if how in ("completed", "failed"):
            self.end(job, how)
        elif how == "delayed":
            job.state = how
        else:
            self.make_ready(job)

    def revive(self):
        if job := self.pick("delayed", "failed", "cancelled"):
            (self.queue.promote_job if job.state == "delayed" else self.queue.retry_job)(job.id)
            if job.state == "delayed" and job.group and job.group in ORDERED:
                job.state = "ready"
            else:
                self.make_ready(job)

    def take_away(self):
        if job := self.pick("ready", "delayed", "failed", "active"):
            if job.state == "active" or (job.state != "failed" and self.random.random() < 0.5):
                self.queue.cancel_job(job.id)
                if job.state == "active" and job.group:  # Ends the wait for its handler to stop.
                    for _ in range(1 + (job.group in self.paused)):
                        self.queue.resume_group(job.group)
                    self.paused.discard(job.group)
                self.end(job, "cancelled")
            else:
                self.queue.remove_job(job.id)
                self.end(self.jobs.pop(job.id), "gone")

    def set_limit(self):
        group = self.random.choice([None, *GROUPS])
        name, values = self.random.choice([("concurrency", [1, 2]), ("max_size", [4, 9])])
        self.limits[group][name] = value = self.random.choice([None, *values])
        self.queue.set_group_limits(group, **{name: value})

    def toggle(self):
        queue = self.queue
        paused, name, pause, resume = self.random.choice(
            [
                (self.paused, self.random.choice(GROUPS), queue.pause_group, queue.resume_group),
                (self.paused_names, "y", queue.pause_job_name, queue.resume_job_name),
            ]
        )
        assert (resume if name in paused else pause)(name)
        paused ^= {name}

    def upkeep(self):
        self.raw.hdel(ops.ref(self.queue).key("ext:group-state"), "audited")
        beat(self.queue)

    def check(self):
        def state_of(job):
            return (
                job.state if job.state != "ready" else ("waiting", "prioritized")[job.priority > 0]
            )

        assert nonzero_counts(self.queue) == Counter(map(state_of, self.jobs.values()))
        listed = ops.run(self.queue, list_ids, "ready").items
        assert sorted(listed) == sorted(job.id for job in self.having("ready"))
        for name in GROUPS:
            group = self.queue.get_group(name)
            assert group.running == len(self.having("active", group=name))
            assert group.backlog + group.deferred == len(
                self.having("ready", "delayed", group=name)
            )
            head = self.heads.get(name)
            assert bool(group.blocked_at) == bool(head and head.state == "failed")


@pytest.mark.parametrize("seed", range(3))
def test_random_moves_agree_with_the_model(queue, raw, seed):
    model = Model(queue, raw, seed)
    weights = {"add": 8, "claim": 4, "settle": 7, "revive": 3, "take_away": 1.5}
    weights |= {"set_limit": 1, "toggle": 1, "upkeep": 0.5}
    for move in model.random.choices(list(weights), list(weights.values()), k=500):
        getattr(model, move)()
        model.check()

    queue.change_jobs("cancel", [job.id for job in model.having("active")])
    queue.change_jobs("delete", list(model.jobs))
    queue.resume_job_name("y")
    for group in GROUPS:
        for _ in range(1 + (group in model.paused)):
            queue.resume_group(group)
        queue.remove_group_limits(group)
    ops.run(queue, exchange, [], 1, 60_000, "test")
    assert group_keys(raw, queue) == set()
