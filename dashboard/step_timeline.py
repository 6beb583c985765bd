"""A job's steps as rows, each with its place on a time axis."""

from datetime import UTC, datetime, timedelta
from typing import Any

from queuecore.model.states import FINISHED
from queuedeck.services.queries.job_detail import JobDetail
from queuedeck.services.queries.steps import StepView
from queuedeck.wording import counted

MAX_ROWS = 100
MIN_WIDTH = 1.5  # Percent, so that a short step beside a wait of days can be seen.
GIST_LENGTH = 120
ALWAYS_SHOWN = ("failed", "running", "interrupted")
TONES = {"waiting": "delayed", "running": "active", "interrupted": "cancelled"}


def step_timeline(job: JobDetail, whole: bool) -> dict[str, Any]:
    """The last steps, and any earlier one that failed or is still running."""
    is_over = job.state in FINISHED
    now = job.finished_at if is_over and job.finished_at else datetime.now(UTC)
    first = min(step.started_at for step in job.steps)
    last = max(_end(step, now) for step in job.steps)
    percent = max(last - first, timedelta(milliseconds=100)) / 100
    rows = []
    for number, step in enumerate(job.steps, 1):
        if whole or number > len(job.steps) - MAX_ROWS or step.status in ALWAYS_SHOWN:
            width = max((_end(step, now) - step.started_at) / percent, MIN_WIDTH)
            status = "interrupted" if is_over and step.status == "waiting" else step.status
            rows.append(
                {
                    "step": step,
                    "number": number,
                    "tone": TONES.get(status, status),
                    "gist": _gist(step)[:GIST_LENGTH],
                    "left": round(min((step.started_at - first) / percent, 100 - width), 2),
                    "width": round(width, 2),
                    "is_running": status in ("waiting", "running"),
                    "is_open": step.status == "failed"
                    and job.state == "failed"
                    and not step.caught,
                }
            )
    return {"rows": rows, "hidden": len(job.steps) - len(rows)}


def _end(step: StepView, now: datetime) -> datetime:
    """A worker's clock may be ahead."""
    return step.finished_at or max(now, step.started_at)


def _gist(step: StepView) -> str:
    if step.status == "running":
        return "is running"
    if step.status == "interrupted":
        return "the attempt ended in this step"
    if step.error:
        return f"caught: {step.error}" if step.caught else step.error
    if step.kind == "children":
        return counted(step.children or 0, "child job")
    if step.kind == "time":
        return "waits for its time" if step.status == "waiting" else "waited"
    if step.status == "waiting":
        return "waits for a signal"
    result = step.result.text if step.result and step.result.text != "null" else ""
    return f"signal “{step.signal}” {result}" if step.signal else result
