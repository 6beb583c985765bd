"""A job's log."""

from collections.abc import Sequence
from dataclasses import dataclass

from queuecore.errors import InvalidInput
from queuecore.model.integers import whole
from queuecore.model.keys import QueueRef
from queuecore.model.names import check_job_id, escape_surrogates
from queuecore.ops.inspect.listing import resolve_range
from queuecore.ops.inspect.reading import no_such_job, on_job_or_stand_in, stand_in_for
from queuecore.transport.scripts import Change
from queuecore.transport.steps import Request, Steps, command

ADD_LOG = Change("add_log")
MAX_LOG_LINE = 32_000
LINES_PER_CALL = 32
LINES_PER_READ = 100


@dataclass(slots=True)
class Logs:
    """Some `lines` of a job's log, and the `count` of all of them."""

    lines: list[str]
    count: int


def cut_middle(text: str, maximum: int) -> str:
    """Keeps both ends: a Python trace names its cause last, and other text first."""
    if len(text) > maximum:
        cut = len(text) - maximum
        text = f"{text[: maximum // 2]}\n[{cut:,} characters left out]\n{text[-(maximum // 2) :]}"
    return escape_surrogates(text)


def add_job_log(
    queue: QueueRef, job_id: str, line: str | Sequence[str], keep: int | None = None
) -> Steps[int]:
    """Appends a line or several, and returns the log's length. `keep` overrides `keep_logs`."""
    lines = [line] if isinstance(line, str) else line
    if not isinstance(lines, Sequence) or not lines or not all(isinstance(t, str) for t in lines):
        raise InvalidInput("A log line must be text.")
    job_id, maximum = check_job_id(job_id), "" if keep is None else whole(keep, "keep")
    return (
        yield from on_job_or_stand_in(queue, job_id, lambda to: _add(queue, to, lines, maximum))
    )


def _add(queue: QueueRef, job_id: str, lines: Sequence[str], maximum: int | str) -> Steps[int]:
    count = 0
    for start in range(0, len(lines), LINES_PER_CALL):
        part = [cut_middle(text, MAX_LOG_LINE) for text in lines[start : start + LINES_PER_CALL]]
        (count,) = yield from ADD_LOG(queue, job_id, maximum, *part)
        if count < 0:
            raise no_such_job(queue.name, job_id)
    return count


def get_job_logs(queue: QueueRef, job_id: str, start: int = 0, end: int = -1) -> Steps[Logs]:
    """An inclusive range of the log, oldest first, and its whole length."""
    key = queue.key(f"{check_job_id(job_id)}:logs")
    count, is_stored = yield Request([("LLEN", key), ("EXISTS", queue.key(job_id))], queue.base)
    if not (count or is_stored) and (other := (yield from stand_in_for(queue, job_id))):
        key = queue.key(f"{other}:logs")
        count = yield from command(queue, "LLEN", key)
    first, stop = resolve_range(queue, start, end, count)
    lines: list[str] = []
    for at in range(first, stop, LINES_PER_READ):
        lines += yield from command(queue, "LRANGE", key, at, min(at + LINES_PER_READ, stop) - 1)
    return Logs(lines, count)
