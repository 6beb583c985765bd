"""Jobs that are no longer wanted by the time they are claimed."""

from queuecore.model import follow_up
from queuecore.model.integers import stored_number
from queuecore.model.job import Job
from queuecore.worker.engine import outcome


def reason_to_expire(job: Job, expires_ms: int) -> str | None:
    """Only the first start can be too late. Retries and resumed jobs never expire."""
    fields, opts = job.fields, job.opts
    if follow_up.REASON in fields:
        return None  # The option was meant for the job that it follows.
    if job.attempts_started <= 1:
        # A BullMQ worker makes a job ready without saying when.
        due = _ms(opts.get("runAt")), _ms(fields.get("timestamp")) + _ms(opts.get("delay"))
        ready = _ms(fields.get("ext.readyOn")) or max(due)
    elif outcome.is_unhandled(job) and not job.attempts_made:
        ready = _ms(fields.get("ext.notedOn"))
    else:
        return None
    if _ms(fields.get("processedOn")) - ready <= expires_ms:
        return None
    return f"Expired: it was not started within {outcome.in_words(expires_ms)}."


def _ms(stored: object) -> int:
    return stored_number(stored) or 0
