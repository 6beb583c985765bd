"""A job's life between its claim and its outcome: admitting it, stopping it, settling it."""

import asyncio
import logging
from contextvars import Context

from queuecore.worker import attempts
from queuecore.worker.attempts import Outcome, Setback
from queuecore.worker.job import RunningJob
from queuecore.worker.lane import Lane
from queuecore.worker.logs import report
from queuecore.worker.settings import Settings
from queuecore.worker.suspects import NOTE, Suspects
from queuecore.worker.tasks import TaskRunner
from queuecore.worker.threads import ThreadRunner

_UNWIND_FOR = 1.0  # A stopped handler has this long to clean up before it counts as overrunning.


class Execution:
    """Runs on the event loop."""

    def __init__(self, lanes: dict[str, Lane], settings: Settings, context: Context) -> None:
        self.suspects = Suspects(settings.max_stalls)
        self.started = 0
        self._lanes = lanes
        self._settings = settings
        self._loop = asyncio.get_running_loop()
        self._tasks = TaskRunner(context, self._start_timer, self._settle)
        self._threads = ThreadRunner(context, self._settle)
        self._verdicts: dict[RunningJob, Outcome] = {}  # For stopped jobs that are unwinding.

    def close(self) -> None:
        self._threads.close()

    def admit(self, lane: Lane, jobs: list[RunningJob]) -> None:
        handlers, fallback = lane.handlers, lane.handlers.get(None)
        for_tasks, for_threads = self._tasks.ready.append, self._threads.ready.append
        plain = 0
        for job in jobs:
            fields = job.fields
            handler = handlers.get(fields.get("name"), fallback)
            if handler is not None:
                job.handler = handler
            if (
                handler is None
                or handler.policy.timeout_ms
                or "stc" in fields
                or "defa" in fields
                or '"timeout"' in fields.get("opts", "")
            ):
                self._screen(lane, job, handler is not None)
            else:
                plain += 1
                (for_tasks if handler.on_loop else for_threads)(job)
        lane.running += plain
        self.started += plain
        self._tasks.start()
        self._threads.start()

    def start_suspect(self) -> None:
        job = self.suspects.start()
        self._enlist(job)
        self._tasks.start()
        self._threads.start()

    def interrupt(self, job: RunningJob, reason: str) -> None:
        """Tell a job's handler to stop, and decide its outcome without it."""
        lane = self._lanes[job.queue]
        if job.ended or job in self._verdicts or job not in lane.held:
            return
        job.watched = True
        job.stop_reason = reason = job.stop_reason or reason
        self._verdicts[job] = attempts.judge_stop(job, reason)
        if self.suspects.waiting and job is self.suspects.job:
            self._settle(job, None)
            return
        if isinstance(job.runner, asyncio.Task):
            job.runner.cancel(f"The job was stopped: {reason}")
        if job.timer:
            job.timer.cancel()
        job.timer = self._loop.call_later(_UNWIND_FOR, self._give_up_on, job)

    def conclude(self, job: RunningJob, outcome: Outcome) -> None:
        """Queue an outcome for Redis. None means that the job is no longer ours to finish."""
        lane = self._lanes[job.queue]
        job.ended = True
        if outcome is None:
            lane.held.discard(job)
            lane.wake()
        elif isinstance(outcome, Setback):
            lane.failed += outcome.spends_attempt
            lane.rate_limit_ms = max(lane.rate_limit_ms, outcome.rate_limit_ms)
            lane.finish(outcome.finish)
        else:
            lane.finish(outcome)

    def _screen(self, lane: Lane, job: RunningJob, has_handler: bool) -> None:
        """Admit a job that needs a closer look."""
        if reason := job.deferred_failure:
            return self.conclude(job, attempts.refuse(job, reason))
        if not has_handler:
            return self.conclude(job, attempts.judge_unhandled(job, self._settings.unhandled_ms))
        suspect = job.stalls >= self.suspects.stalls
        if suspect and self.suspects.job:
            delay = self.suspects.postponement_ms()
            return self.conclude(job, attempts.postpone(job, delay, NOTE))
        lane.running += 1
        self.started += 1
        job.watched = suspect or bool(job.timeout_ms)
        if suspect:
            self.suspects.job = job  # It starts once Redis has everything else that we hold back.
            return None
        return self._enlist(job)

    def _enlist(self, job: RunningJob) -> None:
        if job.handler.on_loop:
            self._tasks.ready.append(job)
        else:
            self._start_timer(job)
            self._threads.ready.append(job)

    def _start_timer(self, job: RunningJob) -> None:
        if job.timer is None and (timeout_ms := job.timeout_ms):
            job.timer = self._loop.call_later(timeout_ms / 1000, self.interrupt, job, "timeout")

    def _give_up_on(self, job: RunningJob) -> None:
        if job.ended:
            return
        self._lanes[job.queue].overrunning.add(job)
        message = f"was told to stop ({job.stop_reason}) and runs on. It keeps its slot."
        report(logging.WARNING, "job_overrunning", message, job)
        self.conclude(job, self._verdicts.pop(job))

    def _settle(self, job: RunningJob, outcome: Outcome) -> None:
        """The job's handler has returned."""
        lane = self._lanes[job.queue]
        lane.running -= 1
        if job.watched:
            if job.timer:
                job.timer.cancel()
                job.timer = None
            self.suspects.release(job)
            if job in lane.overrunning:
                lane.overrunning.remove(job)
                return lane.wake()
            if job.stop_reason:
                return self.conclude(job, self._verdicts.pop(job, None))
        if outcome is None or isinstance(outcome, Setback):
            return self.conclude(job, outcome)
        lane.completed += 1
        return lane.finish(outcome)
