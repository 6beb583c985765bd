"""Actions on a job that has steps: sending it a signal, and retrying it from one of them."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from queuecore import Job, RawJson, Step
from queuecore.errors import InvalidInput
from queuecore.model.states import FINISHED, UNFINISHED
from queuecore.ops.workflows.children import children_of
from queuecore.ops.workflows.rewinding import steps_to_repeat
from queuedeck import wording
from queuedeck.auth.access import Permission
from queuedeck.connections import sibling_name
from queuedeck.errors import Forbidden
from queuedeck.services import fields
from queuedeck.services.actions.families import take_descendants
from queuedeck.services.actions.jobs import RetryJobSerializer, changed
from queuedeck.services.catalogue import Call, Form, Result, action
from queuedeck.services.queries.steps import failed_step
from queuedeck.services.serializers import StrictSerializer

NAMED_STEPS = 8


class SignalJobSerializer(StrictSerializer):
    name = fields.CharField(help_text="The name that the job's handler waits for.")
    data = fields.JSONField(default=None, help_text="What its `wait_for` returns.")  # type: ignore[assignment]
    idempotency_key = fields.CharField(
        default=None, help_text="The job takes only the first signal that has this key."
    )


@action(
    label="Send signal",
    past="sent a signal to",
    subject="job",
    permission=Permission.SIGNAL,
    states=UNFINISHED,
    serializer=SignalJobSerializer,
    needs_steps=True,
    form=Form(
        form_class="workflows.SendSignal",
        shown=["name", "data"],
        watched=["name"],
        labels={"name": ("Signal", ""), "data": ("Data", "Optional. The handler receives it.")},
        intro="",
    ),
    icon="arrow",
    button="menu",
    admin="page",
)
def signal_job(call: Call, name: str, data: RawJson | None, idempotency_key: str | None) -> Result:
    """Send a signal to an unfinished job, which keeps it until its handler waits for that name."""
    call.queue.signal(call.target, name, data, idempotency_key)
    wait = call.job.waiting_for
    effect = "goes on" if wait and name in wait.signals else "keeps it until it waits for it"
    job = call.queue.get_job(call.target) or Job(call.queue.name, call.target, {}, "unknown")
    return changed(call, job, f"Job {call.target} has the signal “{name}”, and {effect}.")


class RetryFromStepSerializer(RetryJobSerializer):
    step = fields.CharField(
        default=None, help_text="The first step to run again. By default, the one that failed."
    )
    from_start = fields.BooleanField(help_text="Run all of its steps again.")


def _first_step(job: Job, arguments: Mapping[str, Any]) -> str | None:
    """None is the start. With no failed step it is empty, and every step stays."""
    name = arguments.get("step")
    if arguments.get("from_start"):
        if name:
            raise InvalidInput("Give either step or from_start, not both.")
        return None
    if name:
        return str(name)
    return step.name if (step := failed_step(job)) else ""


def _affected(job: Job, first: str | None) -> tuple[list[Step], Step | None]:
    return ([], None) if first == "" else steps_to_repeat(job, first)


def _in_words(first: str | None) -> str:
    return "the start" if first is None else f"“{first}”" if first else "where it stopped"


def _children_by_queue(call: Call, steps: list[Step]) -> Counter[str]:
    below = (child for step in steps if step.kind == "children" for child in children_of(step))
    counts = Counter(sibling_name(call.queue_name, child.ref.queue) for child in below)
    if not all(call.caller.may(Permission.RETRY, name) for name in counts):
        raise Forbidden(f"Job {call.target} has children in a queue where you may not retry jobs.")
    return counts


def _check(call: Call, arguments: Mapping[str, Any]) -> None:
    forgotten, resumed = _affected(call.job, _first_step(call.job, arguments))
    deleted = _children_by_queue(call, forgotten)
    _children_by_queue(call, [resumed] if resumed else [])
    take_descendants(call, arguments)
    if deleted:
        call.audited["children_deleted"], call.along = deleted.total(), ()


def _question(call: Call) -> str:
    first = _first_step(call.job, call.arguments)
    forgotten, resumed = _affected(call.job, first)
    sentences = [f"Retry job {call.target} from {_in_words(first)}?"]
    if resumed:
        sentences.append("Only its children that failed run again.")
    if done := [f"“{step.name}”" for step in forgotten if step.status == "completed"]:
        more = f" and {len(done) - NAMED_STEPS:,} more" * (len(done) > NAMED_STEPS)
        sentences.append(
            f"{wording.counted(len(done), 'completed step')} will lose "
            f"{'its result' if len(done) == 1 else 'their results'} and run again, "
            f"with every effect: {', '.join(done[:NAMED_STEPS])}{more}."
        )
    else:
        sentences.append("No completed step runs again.")
    if any(step.kind == "signal" and step.status == "completed" for step in forgotten):
        sentences.append("A signal that they took must be sent again.")
    if count := _children_by_queue(call, forgotten).total():
        sentences.append(
            f"The {wording.jobs(count)} that they added will be deleted and added anew."
        )
    return " ".join(sentences)


@action(
    label="Retry from step",
    past="retried from a step",
    subject="job",
    permission=Permission.RETRY,
    states=FINISHED,
    serializer=RetryFromStepSerializer,
    needs_steps=True,
    check=_check,
    confirm=_question,
    form=Form(
        form_class="workflows.RetryFromStep",
        shown=["step", "reset_attempts"],
        watched=["step"],
        labels={"reset_attempts": ("Give it all of its attempts again, not just one", "")},
        intro="",
        submit_label="Retry job",
    ),
    icon="retry",
    button="page",
    admin="page",
)
def retry_from_step(call: Call, step: str | None, from_start: bool, reset_attempts: bool) -> Result:
    """Retry a finished job from its failed step, an earlier one or the start."""
    first = _first_step(call.job, {"step": step, "from_start": from_start})
    if first == "":
        job = call.queue.retry_job(call.target, reset_attempts=reset_attempts)
    else:
        job = call.queue.retry_from_step(call.target, first, reset_attempts)
    return changed(call, job, f"Job {call.target} runs again from {_in_words(first)}.")
