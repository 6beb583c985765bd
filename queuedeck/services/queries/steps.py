"""A job's steps and its unread signals, masked like its data."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from queuecore import Job, RawJson, Step
from queuecore.model import workflow
from queuecore.model.integers import stored_number
from queuecore.model.jsonspans import is_json
from queuecore.model.names import escape_surrogates
from queuecore.model.times import from_ms
from queuedeck.auth.access import Caller
from queuedeck.services.masking import JobMask
from queuedeck.services.queries.summaries import safe_text

SHOWN_BYTES = 8 * 1024  # Of one result, unless the whole job is asked for.


@dataclass(frozen=True)
class StepView:
    name: str
    kind: str  # "step", "time", "signal" or "children"
    status: str  # "waiting", "running", "interrupted", "completed" or "failed"
    started_at: datetime
    finished_at: datetime | None
    duration: timedelta | None
    until: datetime | None
    tries: int
    signal: str | None  # The name of the one that ended the wait.
    children: int | None
    result: RawJson | None
    omitted: int | None  # The size of a result that was left out.
    error: str | None
    caught: bool  # Whether the handler caught the error and went on.


@dataclass(frozen=True)
class UnreadSignal:
    name: str
    sent_at: datetime
    data: RawJson | None
    omitted: int | None


def describe_steps(
    caller: Caller, queue: str, job: Job, mask: JobMask, whole: bool
) -> Iterator[StepView]:
    latest = {step.name: step for step in (*job.steps, *job.unfinished_steps)}
    for step in sorted(latest.values(), key=lambda step: step.number):
        text = mask.payload(workflow.STEP + step.name) if step.has_result else None
        signal = step.details.get("signal")
        yield StepView(
            escape_surrogates(step.name),
            step.kind,
            step.status,
            step.started_at,
            step.finished_at,
            step.finished_at - step.started_at if step.finished_at else None,
            step.until,
            stored_number(step.details.get("tries")) or 1,
            signal and escape_surrogates(str(signal)),
            stored_number(step.details.get("children")),
            *_shown(text, whole),
            step.error and safe_text(caller, queue, mask, step.error),
            step.was_caught,
        )


def describe_signals(job: Job, mask: JobMask, whole: bool) -> Iterator[UnreadSignal]:
    for signal in workflow.read_signals(job.fields):
        shown = _shown(mask.payload(signal.field), whole)
        yield UnreadSignal(escape_surrogates(signal.name), from_ms(signal.sent_ms), *shown)


def failed_step(job: Job) -> Step | None:
    """The last one to have failed, unless the handler dealt with that and went on."""
    failed = [s for s in job.steps if s.status == "failed" and not s.was_caught]
    blamed = (s for s in failed if s.kind == "step" or workflow.REDO + s.name in job.fields)
    return max(blamed, key=lambda step: step.ended_ms or 0, default=None)


def _shown(text: str | None, whole: bool) -> tuple[RawJson | None, int | None]:
    if text and len(text) > SHOWN_BYTES and not whole:
        return None, len(text)
    return RawJson(escape_surrogates(text)) if text and is_json(text) else None, None
