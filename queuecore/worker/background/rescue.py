"""What the monitor process does for a worker that is blocked or dead."""

import logging
import os
import re
import signal
import sys
from contextlib import suppress
from pathlib import Path
from time import monotonic
from typing import Any

from queuecore.errors import QueueError
from queuecore.model.job import Job
from queuecore.ops.consume import heartbeats, outcomes
from queuecore.ops.consume.attempt_reports import AttemptCounter, report_attempts
from queuecore.ops.consume.claims import exchange
from queuecore.ops.consume.leases import find_leases, recover, renew_leases, renew_many
from queuecore.ops.consume.outcomes import Finish
from queuecore.ops.inspect.clock import now_ms
from queuecore.ops.inspect.reading import read_jobs
from queuecore.transport.client import Client
from queuecore.worker.activity import ActivityTable, job_key
from queuecore.worker.background.health import name_job
from queuecore.worker.engine import outcome
from queuecore.worker.engine.judging import STUCK
from queuecore.worker.engine.suspects import next_crash_groups
from queuecore.worker.logs import log, report
from queuecore.worker.policy import Policy
from queuecore.worker.settings import GIVE_UP_AFTER, KILL_BY
from queuecore.worker.signals import INTERRUPT_SIGNAL
from queuecore.worker.supervision import ToSupervisor

_MAX_WAIT = 5.0  # Less than `grace`, because every other job stands still meanwhile.
_REPORT_AFTER = 3.0
_HELD_THE_GIL = "It held Python's global lock, so that no other job could run."
_CRASH = re.compile(r"^Fatal Python error: (.*)", re.MULTILINE)
_CRASHED_THREAD = re.compile(r"^Current thread (0x[0-9a-f]+).*\n((?:  .*\n)*)", re.MULTILINE)


class Rescue:
    def __init__(self, orders: dict[str, Any]) -> None:
        self._orders = orders
        self._pid: int = orders["pid"]
        self._is_supervised = orders["supervisor"] is not None
        if self._is_supervised:
            log.addHandler(ToSupervisor(orders["supervisor"]))
        self._client = Client(orders["url"], orders["prefix"])
        self._queues = {name: self._client.ref(name) for name in orders["queues"]}
        self._numbers = {name: number for number, name in enumerate(self._queues, 1)}
        self._activity = ActivityTable(orders["activity"])
        self._failures: dict[int, tuple[str, str]] | None = None  # Set if the death is planned.
        self._silent_since = self._acted_at = 0.0
        self._first_cpu: dict[int, int] = {}
        self._last_cpu: dict[int, int] = {}
        self._told_at: dict[int, float] = {}

    # A blocked worker

    def cover_for(self, silent_since: float) -> None:
        """No thread of the worker can run. One that is frozen or deadlocked loses its leases."""
        if monotonic() - self._acted_at < min(self._orders["lease_ms"] / 5000, 0.5):
            return
        before, self._last_cpu = self._last_cpu, _cpu_by_thread(self._pid)
        if silent_since != self._silent_since:
            self._silent_since, self._first_cpu, self._told_at = silent_since, self._last_cpu, {}
            self._activity.request_stop(0)
        elif self._last_cpu != before:
            self._acted_at = monotonic()
            with suppress(QueueError):
                self._act_for_blocked()

    def _act_for_blocked(self) -> None:
        jobs, key = self._held_jobs(), self._busiest_key()
        leases = [(self._queues[job.queue], [(job.id, job.token)]) for job in jobs.values()]
        self._client.run(renew_many(leases, self._orders["lease_ms"]))
        culprit = jobs.get(key)
        if (seconds := monotonic() - self._silent_since) > _REPORT_AFTER:
            self._report_blocked(int(seconds), culprit, is_job=bool(key))
        if key and (culprit is None or self._is_overdue(culprit)):
            # A job that runs without a lease has been cancelled.
            self._activity.request_stop(key, "timeout" if culprit else "cancelled")
            os.kill(self._pid, INTERRUPT_SIGNAL)
            max_wait = max(min(self._orders["grace"], _MAX_WAIT), GIVE_UP_AFTER)
            if monotonic() - self._told_at.setdefault(key, monotonic()) > max_wait:
                self._give_up_on(key, jobs)

    def _busiest_key(self) -> int:
        gained = {tid: n - self._first_cpu.get(tid, 0) for tid, n in self._last_cpu.items()}
        busiest = max(gained, key=gained.__getitem__, default=0)
        return next((one.key for one in self._activity.running() if one.kernel_id == busiest), 0)

    def _is_overdue(self, job: Job) -> bool:
        timeout_ms, queue = self._policy(job).timeout_ms_of(job), self._queues[job.queue]
        claimed = int(job.fields.get("processedOn", 0))
        return bool(timeout_ms and self._client.run(now_ms(queue)) > claimed + timeout_ms)

    def _report_blocked(self, seconds: int, culprit: Job | None, is_job: bool) -> None:
        def problem(queue: str) -> str:
            who = "a job that has ended" if is_job and not culprit else name_job(culprit, queue)
            return (
                f"It has been blocked for {seconds:,} s by {who}, which holds Python's global lock."
            )

        names, worker_id = list(self._queues), self._orders["id"]
        self._client.run(heartbeats.report_unwell(self._client, names, worker_id, problem))

    def _give_up_on(self, key: int, jobs: dict[int, Job]) -> None:
        is_supervised, failures = self._is_supervised, {}
        if culprit := jobs.get(key):
            words = [outcome.timed_out_after(culprit, self._policy(culprit)), _HELD_THE_GIL]
            reason = " ".join(words if is_supervised else [*words, STUCK])
            failures[key] = reason, f"TimeoutError: {reason}\n"
        if is_supervised:
            self._kill(failures)
        else:
            self._store(self._planned(jobs, failures, is_final=True))

    def end_if_overdue(self, seconds_past_grace: float) -> None:
        if seconds_past_grace > KILL_BY:
            self._kill({})

    def _kill(self, failures: dict[int, tuple[str, str]]) -> None:
        self._failures = failures | (self._failures or {})
        if os.getppid() == self._pid:
            os.kill(self._pid, signal.SIGKILL)

    # A dead worker

    def settle_after_death(self, left_jobs: list[dict[str, Any]], crash_report: str) -> None:
        if self._is_supervised:  # Then its process group is its own.
            with suppress(OSError):
                os.killpg(self._pid, signal.SIGKILL)
        print(crash_report, end="", file=sys.stderr)
        with suppress(QueueError):  # The leases then run out, and other workers step in.
            jobs = self._held_jobs()
            if left_jobs or self._failures is not None:
                failures = {
                    entry["key"]: entry["failure"] for entry in left_jobs if entry["failure"]
                }
                self._store(self._planned(jobs, failures | (self._failures or {})))
            elif not self._charge_crash(jobs, crash_report):
                self._narrow_down(list(jobs.values()))
            self._client.run(heartbeats.leave(self._queues.values(), self._orders["id"]))

    def _charge_crash(self, jobs: dict[int, Job], crash_report: str) -> bool:
        cause, thread = _CRASH.search(crash_report), _CRASHED_THREAD.search(crash_report)
        if not (cause and thread):
            return False
        running = self._activity.running()
        key = next((one.key for one in running if one.thread_id == int(thread[1], 16)), 0)
        # Which job of a batch it was has to be narrowed down.
        if key not in jobs or self._policy(jobs[key]).is_batch:
            return False
        reason = f"It crashed its worker's process: {cause[1]}."
        stack = "".join(thread[2].splitlines(keepends=True)[::-1])
        trace = f"Traceback (most recent call last):\n{stack}ChildProcessError: {reason}\n"
        self._store(self._planned(jobs, {key: (reason, trace)}, kind=ChildProcessError))
        return True

    def _narrow_down(self, jobs: list[Job]) -> None:
        groups = next_crash_groups(jobs)
        # Before the others, which then go ahead of it.
        for job in [job for job in jobs if groups[job] is None]:
            queue = self._queues[job.queue]
            self._client.run(renew_leases(queue, [(job.id, job.token)], 1))
            while not self._client.run(renew_leases(queue, [(job.id, job.token)], None)):
                pass  # For a millisecond, until it has run out.
            if self._client.run(recover(queue, [job.id], self._orders["max_stalls"])).failed:
                report(logging.ERROR, "job_failed", "failed: its worker died too often.", job)
        self._store([outcomes.handed_back(job, n) for job, n in groups.items() if n is not None])

    # Both

    def _planned(
        self,
        jobs: dict[int, Job],
        failures: dict[int, tuple[str, str]],
        is_final: bool = False,
        kind: type[Exception] = TimeoutError,
    ) -> list[Finish]:
        """The culprits spend an attempt, and the rest go back at no cost."""
        finishes = []
        for key, job in jobs.items():
            finish: Finish | None = outcomes.handed_back(job)
            if failure := failures.get(key):
                reason, trace = failure
                policy = self._policy(job)
                finish = outcome.failure(job, policy, reason, trace, kind(reason), is_final).finish
            finishes += [finish] if finish else []
        return finishes

    def _store(self, finishes: list[Finish]) -> None:
        by_queue: dict[str, list[Finish]] = {}
        for finish in finishes:
            by_queue.setdefault(finish.job.queue, []).append(finish)
        for name, part in by_queue.items():
            queue, lease_ms = self._queues[name], self._orders["lease_ms"]
            reply = self._client.run(exchange(queue, part, 0, lease_ms, ""))
            counter = AttemptCounter(queue)
            counter.add(part, reply.refused, reply.now_ms)
            self._client.run(report_attempts([counter]))

    def _held_jobs(self) -> dict[int, Job]:
        """By key, with the newest claim first, so that handing them back keeps their order."""
        jobs = {}
        steps = find_leases(self._queues.values(), self._orders["token_prefix"])
        for ref, leases in self._client.run(steps):
            read = self._client.run(read_jobs(ref, [job_id for job_id, _ in leases]))
            for (_, token), job in zip(leases, read, strict=True):
                if job:
                    job.token = token
                    jobs[job_key(self._numbers[ref.name], job.id)] = job
        return jobs

    def _policy(self, job: Job) -> Policy:
        named = dict(self._orders["queues"][job.queue])
        return Policy(*named.get(job.name, named.get(None, ())))


def _cpu_by_thread(pid: int) -> dict[int, int]:
    """Empty without Linux's /proc."""
    ticks = {}
    for stat in Path(f"/proc/{pid}/task").glob("*/stat"):
        with suppress(OSError):
            user, system = stat.read_text().rpartition(")")[2].split()[11:13]
            ticks[int(stat.parent.name)] = int(user) + int(system)
    return ticks
