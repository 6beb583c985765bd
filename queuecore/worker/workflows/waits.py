"""The three kinds of wait, each written once for `def` and async handlers.

A wait is a generator. It yields a write and is sent Redis's reply, or yields a function that
blocks and is sent its result. It returns its value, or OPEN if the job must be suspended.
"""

import secrets
from collections.abc import Callable, Generator
from functools import partial
from typing import Any, TypeAlias

from queuecore.errors import WrongState
from queuecore.model import workflow
from queuecore.model.job import Job
from queuecore.model.times import local_ms
from queuecore.model.workflow import Signal, Step
from queuecore.ops.produce.plans import Entry
from queuecore.ops.workflows import children
from queuecore.ops.workflows.children import Child, Ending
from queuecore.ops.workflows.storing import StepWrite
from queuecore.worker.workflows.errors import ChildFailed, InvalidStep, SignalTimeout
from queuecore.worker.workflows.journal import Journal
from queuecore.worker.workflows.store import StepStore

Wait: TypeAlias = Generator[StepWrite | Callable[[], Any], Any, Any]
OPEN: Any = object()


def for_time(journal: Journal, step: Step, ms: int) -> Wait:
    if step.status == "completed":
        return None
    now = (yield journal.ask_for_signals()).now  # Redis's clock decides when the job is due.
    is_new = "until" not in step.details
    if is_new:
        step.started_ms, step.details["until"] = now, now + ms
    if now >= step.details["until"] or _was_promoted(journal, step):
        step.status, step.ended_ms = "completed", now
    if is_new or step.status == "completed":
        yield journal.write_of(step)
    return None if step.status == "completed" else OPEN


def _was_promoted(journal: Journal, step: Step) -> bool:
    """Only its due time wakes a job that waits for nothing else, so someone has changed that."""
    job = journal.job
    last = workflow.read_wait(job.fields.get(workflow.WAITING_FOR), str(job.attempts_started - 1))
    return last is not None and (last.kind, last.step) == ("time", step.name)


def for_signal(
    journal: Journal, step: Step, names: list[str], timeout_ms: int | None, with_name: bool
) -> Wait:
    if journal.is_to_redo(step):
        step.status, step.ended_ms, step.error, step.details = "waiting", None, None, {}
        step.started_ms = local_ms()
        yield journal.write_of(step, uses_up=workflow.REDO + step.name)
    if step.status == "waiting":
        yield from _look_for_signal(journal, step, names, timeout_ms)
    if step.status == "waiting":
        return OPEN
    if step.status == "failed":
        raise SignalTimeout(step.error or "", step.name)
    return Signal(step.details["signal"], step.result) if with_name else step.result


def _look_for_signal(
    journal: Journal, step: Step, names: list[str], timeout_ms: int | None
) -> Wait:
    is_new, now = "signals" not in step.details, local_ms()
    step.details["signals"] = names
    if not journal.has_signal(names):
        reply = yield journal.ask_for_signals()
        journal.receive_signals(reply.answer)
        now = reply.now
    if is_new:
        step.started_ms = now
        step.details |= {} if timeout_ms is None else {"until": now + timeout_ms}
    if signal := journal.take_signal(names):
        step.status, step.ended_ms, step.payload = "completed", now, signal.payload
        step.details["signal"] = signal.name
        yield journal.write_of(step, uses_up=signal.field)
    elif now >= step.details.get("until", now + 1):
        step.status, step.ended_ms = "failed", now
        step.error = f"No signal {' or '.join(map(repr, names))} came in time."
        yield journal.write_of(step)
    elif is_new:
        yield journal.write_of(step)


def for_children(journal: Journal, store: StepStore, step: Step, items: object) -> Wait:
    job = journal.job
    if journal.is_to_redo(step):
        yield from _retry_failed_children(journal, store, step)
    if not step.details.get("added"):
        yield from _add_children(journal, store, step, items)
    if step.status == "waiting" and (yield partial(store.needs_children, job)):
        return OPEN
    listed = children.children_of(step)
    endings = yield partial(store.read_endings, job, [child.ref for child in listed])
    if Ending(None, None) in endings and (yield partial(store.needs_children, job)):
        return OPEN  # One has been retried since the step ended.

    errors = _errors(listed, endings)
    message = None
    if errors:
        # Not their reasons, which may hold what only the children's own masks and scopes hide.
        message = f"{len(errors):,} of {len(listed):,} children of step {step.name!r} failed. "
        message += f"The first is at index {next(iter(errors))}."
    if step.status == "waiting" or step.error != message:
        step.status, step.error = "failed" if errors else "completed", message
        step.ended_ms = local_ms()
        yield journal.write_of(step)
    results = [text and workflow.load_payload(text, "a child") for text, _ in endings]
    if message:
        error = ChildFailed(message, step.name)
        error.errors, error.results = errors, results
        error.jobs = {index: listed[index].ref for index in errors}
        raise error
    return results


def _errors(listed: list[Child], endings: list[Ending]) -> dict[int, str]:
    return {
        index: "It was deleted." if ending.error is None else ending.error
        for index, (child, ending) in enumerate(zip(listed, endings, strict=True))
        if ending.result_text is None and not child.may_fail
    }


def _add_children(journal: Journal, store: StepStore, step: Step, items: object) -> Wait:
    is_new = "seed" not in step.details
    seed = step.details.setdefault("seed", secrets.token_hex(8))
    others = (one for one in list(journal.stored.values()) if one is not step)
    earlier = sum(one.details.get("children", 0) for one in others)
    listed = children.list_items(items)
    entries, layout = yield partial(
        children.plan, store.queue, journal.job.id, listed, seed, earlier
    )
    if not is_new and layout != step.payload:
        raise InvalidStep(
            f"The step {step.name!r} has other children than when it began to add them. "
            "Make the list from the job's data and its steps' results alone."
        )
    step.payload, step.details["children"] = layout, len(listed)
    # The seed is safe, and the lease is ours, before any child exists.
    yield journal.write_of(step)
    if entries:
        yield partial(_add_entries, store, journal.job, entries)
    step.details["added"] = True
    yield journal.write_of(step)


def _add_entries(store: StepStore, job: Job, entries: list[Entry]) -> None:
    try:
        store.add_children(job, entries)
    except WrongState as error:  # A child's own id is taken, as it would be at every attempt.
        raise InvalidStep(str(error)) from None


def _retry_failed_children(journal: Journal, store: StepStore, step: Step) -> Wait:
    listed = children.children_of(step)
    endings = yield partial(store.read_endings, journal.job, [child.ref for child in listed])
    failed = [listed[index].ref for index in _errors(listed, endings)]
    yield partial(store.retry_children, journal.job, failed)
    step.status, step.ended_ms, step.error = "waiting", None, None
    step.details["added"] = False
    yield journal.write_of(step, uses_up=workflow.REDO + step.name)
