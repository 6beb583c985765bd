"""Random steps that suit a queue's present state.

Every duration is in hours, so that nothing depends on how fast the test runs.
"""

import time
from itertools import count

HOUR = 3_600_000
FAILURE_FLAGS = [
    "failParentOnFailure",
    "continueParentOnFailure",
    "ignoreDependencyOnFailure",
    "removeDependencyOnFailure",
]
STATES = ["waiting", "prioritized", "delayed", "active", "completed", "failed"]
BASICS = {
    "add": 12,
    "add_bulk": 2,
    "claim": 14,
    "finish": 14,
    "change_one": 10,
    "change_many": 2,
    "elapse": 2,
    "pause": 2,
    "read": 8,
    "log": 1,
}
# What a run concentrates on, besides the basics.
THEMES = {
    "pausing": {"pause": 8},
    "deduplication": {"add_deduplicated": 22, "deduplication_key": 2},
    "limits": {"limit": 10, "claim": 20},
    "schedulers": {"schedule": 8, "promote_run": 8, "add": 4},
    "flows": {"add_flow": 6, "add": 2, "add_bulk": 0},
    "everything": {
        "add_deduplicated": 6,
        "limit": 3,
        "schedule": 3,
        "promote_run": 3,
        "add_flow": 3,
    },
}


class Moves:
    def __init__(self, rng, theme):
        self.rng = rng
        self.weights = BASICS | THEMES[theme]
        self.numbers = count(1)
        # A multiple of every interval used here: BullMQ keeps a replaced scheduler's `offset`.
        self.next_year = (int(time.time() * 1000) // (10 * HOUR) + 900) * 10 * HOUR

    def next(self, stored):
        self.stored = stored
        while True:
            (name,) = self.rng.choices(list(self.weights), list(self.weights.values()))
            if message := getattr(self, name)():
                return message

    def one(self, *choices):
        return self.rng.choice(choices)

    def some(self, chance, **options):
        return {name: value for name, value in options.items() if self.rng.random() < chance}

    def hours(self):
        return self.rng.randint(1, 200) * HOUR

    def job_in(self, *states):
        """Mostly a job in one of these states; at times any other, or none that exists."""
        ids = self.stored.ids(*states) if self.rng.random() < 0.85 else self.stored.ids()
        # Sorted, since the order of jobs that entered a state together depends on the clock.
        return self.one(*sorted(ids)) if ids and self.rng.random() < 0.97 else "missing"

    def data(self):
        return {"n": next(self.numbers), **self.some(0.2, empty=[], text='ü "😀"\n', none=None)}

    def run_options(self):
        backoff = {"type": self.one("fixed", "exponential"), "delay": self.hours()}
        keep = [True, False, 0, 2, {"count": 1}, {"age": 3600}]
        return {
            **self.some(0.35, priority=self.one(1, 2, 2, 2_097_151), attempts=self.one(1, 2, 3)),
            **self.some(0.15, lifo=True, backoff=backoff, keepLogs=2),
            **self.some(0.1, removeOnComplete=self.one(*keep), removeOnFail=self.one(*keep)),
        }

    def options(self):
        job_id = self.one("a", "b", "order/7", "x:y:z")
        options = self.run_options() | self.some(0.05, backoff=self.hours())
        return options | self.some(0.2, delay=self.hours(), jobId=job_id)

    def add(self, **more):
        options = self.options() | more
        return {
            "cmd": "add",
            "jobName": self.one("x", "y"),
            "jobData": self.data(),
            "jobopts": options,
        }

    def add_bulk(self):
        size = self.rng.randint(1, 4)
        jobs = [{"name": "bulk", "data": self.data(), "opts": self.options()} for _ in range(size)]
        return {"cmd": "addBulk", "payload": jobs}

    def add_deduplicated(self):
        modes = [{}, {"ttl": HOUR}, {"ttl": HOUR, "extend": True}, {"keepLastIfActive": True}]
        modes += [{"replace": True}, {"replace": True, "ttl": HOUR, "extend": True}]
        modes += [{"reschedule": True}]
        number = self.rng.randrange(len(modes))
        # Mostly one mode to an id, as in real use.
        rule = {"id": f"d{self.one(number, number, number, 0)}", **modes[number]}
        needs_delay = "reschedule" in rule or ("replace" in rule and self.rng.random() < 0.8)
        return self.add(deduplication=rule, **({"delay": self.hours()} if needs_delay else {}))

    def deduplication_key(self):
        name = self.one("getDeduplicationJobId", "removeDeduplicationKey")
        return {"cmd": name, "deduplicationId": f"d{self.rng.randrange(7)}"}

    def add_flow(self):
        return {"cmd": "addFlow", "tree": self._flow_node(0)}

    def _flow_node(self, depth):
        opts = {"jobId": f"f{next(self.numbers)}", **self.some(0.1, delay=self.hours())}
        opts |= self.some(0.2, priority=self.one(1, 2), attempts=2, removeOnComplete=True)
        if depth and self.rng.random() < 0.8:
            opts[self.one(*FAILURE_FLAGS)] = True
        width = [self.one(1, 2, 3), self.one(0, 0, 0, 2), 0][depth]
        children = [self._flow_node(depth + 1) for _ in range(width)]
        return {"name": "flow", "data": self.data(), "opts": opts, "children": children}

    def claim(self):
        # Windows last an hour, so a run has to end them itself in order to get anywhere.
        ends_window = "limiter" in self.stored.keys and self.rng.random() < 0.2
        return {"cmd": "removeRateLimitKey" if ends_window else "claim"}

    def finish(self):
        if not (active := self.stored.ids("active")):
            return None
        job_id = self.one(*active)
        if doomed := self.stored.jobs[job_id].get("defa"):
            return {"cmd": "fail", "jobId": job_id, "reason": doomed, "retry": False}
        waits = any(
            f"{job_id}:{tail}" in self.stored.keys for tail in ("dependencies", "unsuccessful")
        )
        if not waits and self.rng.random() < 0.5:
            return {"cmd": "complete", "jobId": job_id, "result": self.one(None, 7, {"ok": []})}
        return {"cmd": "fail", "jobId": job_id, "reason": "no", "retry": self.rng.random() < 0.85}

    def change_one(self):
        state = self.one("failed", "failed", "completed")
        priority = {"priority": self.one(0, 1, 2), "lifo": self.one(False, False, True)}
        return self.one(
            {"cmd": "removeJob", "jobId": self.job_in()},
            {"cmd": "retryJob", "jobId": self.job_in(state), "state": state},
            {"cmd": "promoteJob", "jobId": self.job_in("delayed")},
            {"cmd": "changeDelay", "jobId": self.job_in("delayed"), "delay": self.hours()},
            {"cmd": "changePriority", "jobId": self.job_in(), **priority},
        )

    def change_many(self):
        clean = {
            "grace": self.one(0, 0, HOUR),
            "limit": self.one(0, 0, 2),
            "state": self.one(*STATES),
        }
        return self.one(
            {"cmd": "retryJobs", "opts": {"state": self.one("failed", "completed")}},
            {"cmd": "promoteJobs"},
            {"cmd": "drain", "delayed": self.one(False, True)},
            {"cmd": "clean", **clean},
            {"cmd": "clean", **clean},
        )

    def elapse(self):
        """Not a call: the test moves the job's due time into the past."""
        delayed = self.stored.ids("delayed")
        return delayed and {
            "cmd": "elapse",
            "jobId": self.one(*sorted(delayed)),
            "at": next(self.numbers),
        }

    def pause(self):
        return {
            "cmd": "resume"
            if "paused" in self.stored.keys.get("meta", ())
            else self.one("pause", "resume")
        }

    def read(self):
        span = {"start": self.one(0, 0, 1), "end": self.one(-1, -1, 2)}
        types = self.rng.sample(STATES, self.one(1, 2, 6))
        return self.one(
            {"cmd": "getJob", "jobId": self.job_in()},
            {"cmd": "getJobState", "jobId": self.job_in()},
            {"cmd": "getJobs", "types": types, **span, "asc": self.one(False, True)},
            {"cmd": self.one("getDelayed", "getPrioritized"), **span},
            {"cmd": "getCountsPerPriority", "priorities": [0, 1, 2, 2_097_151]},
            {"cmd": self.one("getJobCounts", "isPaused", "isMaxed")},
        )

    def log(self):
        job_id = self.one(*sorted(self.stored.ids())[:2], "missing")
        return self.one(
            {"cmd": "addJobLog", "jobId": job_id, "logRow": str(self.data()), "keepLogs": 2},
            {
                "cmd": "getJobLogs",
                "jobId": job_id,
                "start": 0,
                "end": 1,
                "asc": self.one(False, True),
            },
        )

    def limit(self):
        removals = ["removeGlobalConcurrency", "removeGlobalRateLimit", "removeRateLimitKey"]
        return self.one(
            {"cmd": "setGlobalConcurrency", "concurrency": self.one(1, 2, 3)},
            {"cmd": "setGlobalRateLimit", "max": self.one(1, 2, 4), "duration": HOUR},
            {"cmd": "rateLimit", "duration": 2 * HOUR},
            {"cmd": self.one("getGlobalConcurrency", "getGlobalRateLimit", "getRateLimitTtl")},
            {"cmd": self.one(*removals)},
            {"cmd": "removeRateLimitKey"},
        )

    def schedule(self):
        name = self.one("s1", "s2")
        # Each upsert starts later than the last, so that no two runs have one id.
        start = self.next_year + next(self.numbers) * 1000 * HOUR
        rule = self.one(
            {"every": self.one(2, 5) * HOUR}, {"pattern": self.one("30 2 * * *", "@hourly")}
        )
        start += "pattern" in rule  # Off its slots: we alone would run at the start itself.
        rule |= {"tz": self.one("UTC", "Asia/Tokyo"), "startDate": start, **self.some(0.3, limit=2)}
        template = self.some(0.7, name="run", data=self.data(), opts=self.run_options())
        upsert = {"cmd": "upsertJobScheduler", "repeat": rule, "template": template}
        other = self.one("getJobScheduler", "getJobSchedulers", "getJobSchedulersCount")
        message = self.one(
            upsert, upsert, {"cmd": other}, {"cmd": self.one(other, "removeJobScheduler")}
        )
        return {**message, "schedulerId": name}

    def promote_run(self):
        runs = [run for run in self.stored.next_runs() if run in self.stored.ids("delayed")]
        return runs and {"cmd": "promoteJob", "jobId": self.one(*sorted(runs))}
