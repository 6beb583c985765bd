"""Hides secrets in log records."""

import logging
from collections.abc import Callable

from queuecore.model.job import Job
from queuecore.model.masking.jobs import JobMask
from queuecore.model.masking.rules import Rules

WITHHELD = "[withheld: the rules for masking could not be read]"
_BUILT_IN = Rules()
_rules_of: Callable[[Job], Rules] | None = None


def set_log_rules(rules_of: Callable[[Job], Rules] | None) -> None:
    """Choose each job's rules for this process's log lines. None means the built-in rules."""
    global _rules_of
    _rules_of = rules_of


def scrubber_for(job: Job) -> Callable[[str], str]:
    """For text about the job that leaves the process in another way than a log line."""
    try:
        return _scrubber(job)
    except Exception:
        return lambda text: WITHHELD


def _scrubber(job: Job | None) -> Callable[[str], str]:
    rules = _rules_of(job) if job and _rules_of else _BUILT_IN
    return JobMask(job or Job("", "", {}), rules).scrub


def mask_record(record: logging.LogRecord, job: Job | None) -> None:
    """Rewrite the record's message and exception without secrets, the job's own among them."""
    try:
        scrub = _scrubber(job)
    except Exception as error:  # A project's hook must not be able to stop a worker.
        record.msg, record.args = f"{WITHHELD} {type(error).__name__}", None
        record.exc_info = record.exc_text = None
        return
    message = record.getMessage()
    if (masked := scrub(message)) != message:
        record.msg, record.args = "%s", (masked,)
    if record.exc_info and (raised := record.exc_info[1]) is not None:
        trace = record.exc_text or logging.Formatter().formatException(record.exc_info)
        record.exc_text = scrub(trace)
        if record.exc_text != trace:
            # Some formatters and error trackers read the exception itself, not `exc_text`.
            copy = _masked_copy(raised, scrub)
            record.exc_info = type(copy), copy, copy.__traceback__


def _masked_copy(error: BaseException, scrub: Callable[[str], str]) -> BaseException:
    """An exception with the same name and frames. The original may still be in use."""
    kind = type(error)
    names = {"__module__": kind.__module__, "__qualname__": kind.__qualname__}
    try:
        message = scrub(str(error))
    except Exception:
        message = ""
    copy: BaseException = type(kind.__name__, (Exception,), names)(message)
    return copy.with_traceback(error.__traceback__)
