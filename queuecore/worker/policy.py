"""A handler's retry and timeout rules. A job's own options win over them."""

from typing import Any, NamedTuple

from queuecore.model.job import Job
from queuecore.model.times import to_ms
from queuecore.ops.consume import outcomes

# Stands in for a backoff function that raises, or that died with its process.
FALLBACK_BACKOFF = {"type": "exponential", "delay": 1000}


class Policy(NamedTuple):
    """Plain data, so that the monitor process can apply it too."""

    attempts: int | None = None
    backoff: dict[str, Any] | None = None
    timeout_ms: int | None = None
    has_custom_backoff: bool = False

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
        own = FALLBACK_BACKOFF if self.uses_custom_backoff(job) else job.opts.get("backoff")
        return outcomes.backoff_ms(self.backoff if own is None else own, job.attempts_made + 1)
