"""A handler's retry and timeout rules. A job's own options win over them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from queuecore.model.backoff import backoff_ms, with_default_max
from queuecore.model.error_classes import class_path
from queuecore.model.job import Job
from queuecore.model.times import to_ms
from queuecore.worker.exceptions import unwrap_group

# Stands in for a backoff function that raises, or that died with its process.
FALLBACK_BACKOFF = {"type": "exponential", "delay": 1000}


class Policy(NamedTuple):
    """Plain data, so that the monitor process can apply it too."""

    attempts: int | None = None
    backoff: dict[str, Any] | None = None
    timeout_ms: int | None = None
    has_custom_backoff: bool = False
    retry_on: Sequence[str] | None = None  # The paths of exception classes. None for all.
    is_batch: bool = False

    def retries(self, error: BaseException) -> bool:
        """Whether a handler's exception is worth a further attempt, if the job has one."""
        if self.retry_on is None:
            return True
        kinds = (*type(error).__mro__, *type(unwrap_group(error)).__mro__)
        return any(class_path(kind) in self.retry_on for kind in kinds)

    def is_last_attempt(self, job: Job) -> bool:
        return job.attempts_made + 1 >= (job.attempts or self.attempts or 1)

    def timeout_ms_of(self, job: Job) -> int | None:
        own = job.timeout
        return to_ms(own) if own else self.timeout_ms

    def uses_custom_backoff(self, job: Job) -> bool:
        own = job.opts.get("backoff")
        # Any other type names a strategy in the worker's code, as it does for BullMQ.
        is_named = isinstance(own, dict) and own.get("type") not in ("fixed", "exponential")
        return self.has_custom_backoff and (own is None or is_named)

    def backoff_ms(self, job: Job) -> int:
        if self.uses_custom_backoff(job):
            rule = with_default_max(FALLBACK_BACKOFF)
        elif (rule := job.opts.get("backoff")) is None:
            rule = with_default_max(self.backoff)
        elif not job.attempts:  # With its own attempts, it is retried as a BullMQ worker would.
            rule = with_default_max(rule)
        return backoff_ms(rule, job.attempts_made + 1)
