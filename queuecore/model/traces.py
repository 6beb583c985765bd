"""Which trace a job's attempts belong to."""

import re
from typing import NamedTuple

from queuecore.model.job import Job

# A job's field: the `traceparent` of the latest attempt that began a trace.
OWN_TRACE = "ext.trace"
# In its trace context: it is one of so many that they must not share a trace.
FAN_OUT = "queuedeck-fan-out"

_TRACEPARENT = re.compile(r"[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-[0-9a-f]{16}-([0-9a-f]{2})")


class Trace(NamedTuple):
    id: str
    is_sampled: bool


def starts_own_trace(job: Job) -> bool:
    """A scheduled run may carry the context of the deploy that declared its schedule."""
    return bool(job.scheduler_id) or FAN_OUT in job.trace_context


def trace_of(job: Job) -> Trace | None:
    added_in = "" if job.scheduler_id else job.trace_context.get("traceparent", "")
    found = _TRACEPARENT.match(job.fields.get(OWN_TRACE) or added_in)
    return Trace(found[1], bool(int(found[2], 16) & 1)) if found else None
