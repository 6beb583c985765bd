"""The queues of a chaos run, and what their jobs do.

A job's data has a `key` that no other job has, and may have `sleep` (ms), `failures` (how many
attempts fail), `not_before` (ms since 1970), `children` (their keys) and `may_expire`.
"""

import time

PREFIX = "{chaos}"  # On a cluster, all queues are then on the node that fails.
LEASE_MS = 2000
ALWAYS = 1_000_000

# Each worker's slots by queue.
SLOTS = {
    "main": 50,  # Plain, prioritized, delayed and failing jobs, which the operator meddles with.
    "slow": 20,  # Long enough that a thawed worker finds its jobs running elsewhere.
    "capped": 5,
    "limited": 20,
    "flows": 10,
    "trees": 10,  # Flows with delayed children, which the operator meddles with.
    "refunds": 50,  # Always fail, and are retried once by the web server.
    "ticks": 2,
    "tenants": 20,  # Groups under limits.
    "shared-tenants": 20,  # Groups too, whose retried and stalled jobs Node's workers may take.
}
NODE_SLOTS = {queue: slots for queue, slots in SLOTS.items() if queue != "tenants"}
TENANT_QUEUES = ("tenants", "shared-tenants")
UNRULY = "unruly"  # Its handlers misbehave. It has workers of its own: see unruly.py.
WORKFLOWS = "workflows"  # Only our workers serve it: see workflows.py.
QUEUES = (*SLOTS, WORKFLOWS, UNRULY)
CONCURRENCY = 4
MAX_SIZE = 200  # Of the limited queue.
RATE_MAX, RATE_WINDOW_MS = 10, 200
GROUP_LIMITS = {
    "ordered-1": {"ordered": True},
    "ordered-2": {"ordered": True},
    "capped": {"concurrency": 2},
    "limited": {"rate": (RATE_MAX, RATE_WINDOW_MS / 1000)},
    "free": {},
}
SCHEDULES = {"interval": {"every": 1}, "cron": {"pattern": "* * * * * *"}}
SCHEDULE_MS = 1000


def now_ms(clock=time.time):
    """The true time, even in the worker whose clock is then set wrong."""
    return int(clock() * 1000)


def tenant_job(random, group):
    options = {"group": group, "priority": random.choice([0, 0, 2]), "data": {"sleep": 10}}
    if random.random() < 0.2:
        options |= {"attempts": 2, "backoff": random.choice([0, 0.02]), "data": {"failures": 1}}
    elif random.random() < 0.1:
        options["delay"] = 0.05
    return options


def main_job(random):
    roll = random.random()
    if roll < 0.10:
        return {"priority": random.randint(1, 5)}
    if roll < 0.20:
        delay = random.randint(50, 3000)
        return {"delay": delay / 1000, "data": {"not_before": now_ms() + delay}}
    if roll < 0.25:
        return {"attempts": 3, "backoff": 0.05, "data": {"failures": 2}}
    if roll < 0.27:
        return {"attempts": 2, "data": {"failures": ALWAYS}}
    if roll < 0.29:
        return {"expires": 0.05, "data": {"may_expire": True}}
    return {"lifo": True} if roll < 0.31 else {}
