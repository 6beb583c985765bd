"""What an action is, and the table of all of them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules
from typing import Any, Literal, TypeVar

from queuecore import Job, Queue
from queuecore.errors import NotFound
from queuecore.model.job import JobRef
from queuecore.model.workflow import STEP_BYTES
from queuedeck.auth.access import Caller, Permission
from queuedeck.conf import get_config
from queuedeck.connections import get_queue
from queuedeck.models import AuditEntry
from queuedeck.models.operations import Confirmation
from queuedeck.services import fields
from queuedeck.services.serializers import StrictSerializer, combine

Subject = Literal[
    "job",
    "queue",
    "scheduler",
    "group",
    "worker",
    "token",
    "operation",
    "outbox",
    "alert",
    "rule",
    "user",
    "invitation",
    "",
]


class ReasonSerializer(StrictSerializer):
    reason = fields.CharField(default=None, help_text="Why, for the audit log.")


class ConfirmationSerializer(StrictSerializer):
    confirmation = fields.CharField(
        default=None,
        max_length=100,
        audited=False,
        help_text="From `POST /confirmations`. "
        "The action then takes no other jobs than that counted.",
    )


@dataclass
class Call:
    """What an effect works on. By then the caller's right to it has been checked."""

    caller: Caller
    queue_name: str  # With its alias; empty for an action outside any queue.
    target: str  # The id of the job, scheduler, worker or token.
    arguments: dict[str, Any]
    subject: str = ""
    reason: str = ""
    audited: dict[str, Any] = field(default_factory=dict)  # For the log, beside the arguments.
    confirmation: Confirmation | None = None  # The question that the caller answers, if any.
    count_seconds: float = 0  # How long a question may count before it reports its progress.
    asked: Confirmation = field(init=False, repr=False)  # Set while a question is being put.
    along: Sequence[JobRef] = ()  # The descendants that go with the job: see families.py.
    job: Job = field(init=False, repr=False)  # Unmasked. Set for actions on one job.
    entry: AuditEntry = field(init=False, repr=False)  # Set before the effect runs.

    @property
    def queue(self) -> Queue:
        return get_queue(self.queue_name)


@dataclass(frozen=True)
class Result:
    message: str  # One sentence for the operator, kept in the audit log. Never job data.
    value: Any = None  # Already scoped and masked.
    count: int | None = None  # How many jobs it touched.
    job_ids: Sequence[str] = ()  # Whose history should show it, besides the target.
    target: str = ""  # What it made, if it had no target.
    detail: str = ""  # For the audit log, if the message names other queues.
    finished: bool = True  # If not, the effect completes `call.entry` itself, later.


@dataclass(frozen=True)
class Question:
    text: str
    confirmation: str | None = None  # Given to the action, it holds that to the jobs counted here.
    count: int | None = None  # With their descendants.
    complete: bool = True  # If not, ask again with the `confirmation` to count on.
    percent: int = 100


@dataclass(frozen=True, kw_only=True)
class Form:
    """How pages and the admin ask for an action's arguments."""

    # A subclass of ActionForm in services/forms, as "jobs.Reschedule", for a form that needs code:
    # to fill in values, to preview them, or to add fields that are no arguments.
    form_class: str = "base.ActionForm"
    shown: Sequence[str] | None = None  # The fields, in order. None: every argument.
    folded: Sequence[str] = ()  # Further fields, under `folded_label`.
    halves: Sequence[str] = ()  # Fields that share a line.
    watched: Sequence[str] = ()  # Fields that the preview depends on.
    # Better (label, help) than the API's.
    labels: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    intro: str | None = None  # In place of the action's description.
    folded_label: str = "More options"
    submit_label: str = ""


Effect = TypeVar("Effect", bound=Callable[..., Result])


@dataclass(frozen=True, kw_only=True)
class Action:
    name: str
    effect: Callable[..., Result]
    label: str  # On its button: "Retry".
    past: str  # In a history: "retried".
    subject: Subject
    permission: Permission  # The least that it can need.
    # The permission for these arguments, where it depends on them.
    permission_for: Callable[[Mapping[str, Any]], Permission] | None = None
    serializer: type[StrictSerializer]  # Of its arguments. `action` adds the reason.
    states: Collection[str] | None = None  # Of the job; or of the queue, scheduler or worker.
    needs_steps: bool = False  # It is offered only for a job that has steps.
    confirm: Callable[[Call], str] | None = None  # The question to ask before it runs.
    # The arguments that decide which jobs it takes, if its question fixes those: see confirming.py.
    selects: Sequence[str] | None = None
    destructive: bool = False
    creates: bool = False  # Its queue need not exist yet.
    # Replaces the usual check of the permission, for actions that span queues or have none.
    authorize: Callable[[Call], None] | None = None
    # The name under which the audit log keeps it, or None for a call that only reads.
    audit_as: Callable[[Call], str | None] | None = None
    # What it must refuse beyond its permission, given its arguments. It runs before the effect.
    check: Callable[[Call, Mapping[str, Any]], None] | None = None

    # The commands that are this action in BullMQ's dialect. They have its permission, its check
    # and its name in the audit log.
    commands: Sequence[str] = ()
    # From a command's message, the arguments that `check` and `permission_for` read.
    command_arguments: Callable[[Mapping[str, Any]], dict[str, Any]] = lambda message: {}

    form: Form | None = None  # Without one, pages and the admin do not have the action.
    icon: str = ""
    key: str = ""  # The keyboard shortcut of its button.
    at_once: bool = False  # Its button runs it, where others open the form first.
    # Its button is in each row of a list and on that row's page, on the page alone, or in the
    # page's menu. With none of them, a template places it by name.
    button: Literal["row", "page", "menu", ""] = ""
    # The admin has it for the ticked rows of a list and on a row's page, or on the page alone.
    admin: Literal["list", "page", ""] = ""

    @property
    def description(self) -> str:
        return " ".join((self.effect.__doc__ or "").split())

    @property
    def arguments(self) -> dict[str, fields.Field]:
        """The serializer's fields by name, without the reason."""
        declared = self.serializer.shared().declared
        return {name: argument for name, argument in declared.items() if name != "reason"}


_actions: dict[str, Action] = {}


def action(**declaration: Any) -> Callable[[Effect], Effect]:
    """Declares `effect(call, **arguments)` as the action of that name. See Action's fields."""

    parts = [declaration.pop("serializer")] if "serializer" in declaration else []
    if declaration.get("selects") is not None:
        parts.append(ConfirmationSerializer)

    def register(effect: Effect) -> Effect:
        name = effect.__name__
        serializer = combine(name, *parts, ReasonSerializer)
        _actions[name] = Action(name=name, effect=effect, serializer=serializer, **declaration)
        return effect

    return register


@cache
def all_actions() -> Mapping[str, Action]:
    for module in iter_modules([str(Path(__file__).with_name("actions"))]):
        import_module(f"{__package__}.actions.{module.name}")
    return _actions


def get_action(name: str) -> Action:
    try:
        return all_actions()[name]
    except KeyError:
        raise NotFound(f"There is no action {name!r}.") from None


def offered(
    caller: Caller, subject: Subject, queue: str | None, state: str, job: Job | None = None
) -> tuple[str, ...]:
    """The actions that the caller may take on something they see, in this state."""
    has_steps = job is not None and STEP_BYTES in job.fields
    if not caller.is_hooked:
        # The answer is then the same for every row of a list.
        return _allowed(
            subject, state, has_steps, caller.grants.permissions, get_config().read_only
        )
    valid = _valid_in(subject, state, has_steps)
    return tuple(entry.name for entry in valid if caller.may(entry.permission, queue, job))


@lru_cache(maxsize=1024)
def _allowed(
    subject: Subject, state: str, has_steps: bool, held: frozenset[Permission], read_only: bool
) -> tuple[str, ...]:
    return tuple(
        entry.name
        for entry in _valid_in(subject, state, has_steps)
        if entry.permission in held and not (read_only and entry.permission.writes)
    )


def _valid_in(subject: Subject, state: str, has_steps: bool) -> list[Action]:
    return [
        entry
        for entry in all_actions().values()
        if entry.subject == subject
        and (entry.states is None or state in entry.states)
        and (has_steps or not entry.needs_steps)
    ]
