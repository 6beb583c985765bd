"""Tasks that run one after another, or side by side, as one flow."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias, TypedDict, Unpack

from queuecore import Duration, Instant, ops
from queuecore.errors import LimitExceeded
from queuecore.model import follow_up
from queuecore.model.options import FAILURE_FLAGS, Deduplication
from queuecore.model.stored_options import check_options
from queuecore.model.workflow import MAX_CHILDREN
from queuecore.ops.produce.flow_adding import check_same_slot
from queuedeck.enqueue.producer import get_queue
from queuedeck.services.masking import rules_for
from queuedeck.tasks import compat
from queuedeck.tasks.backend import RedisBackend
from queuedeck.tasks.calls import BaseCall, Call, PartialCall
from queuedeck.tasks.options import check_call_options
from queuedeck.tasks.signatures import FED, InvalidCall, signature_of
from queuedeck.tasks.stages import FLOW_NAME, flow_task, run_flow
from queuedeck.tasks.template import JobTemplate

Member: TypeAlias = "Call[Any] | PartialCall | Flow"
MAX_STAGES = 900  # Of a job's 1,000 steps, the rest are for callbacks and retries.
MAX_DEPTH = 20


class FlowOptions(TypedDict, total=False):
    """The options of a flow as a whole. Its tasks get its `headers` too."""

    job_id: str | None
    deduplication: str | Deduplication | None
    unique: bool
    delay: Duration | None
    run_at: Instant | None
    expires: Duration | None
    result_ttl: Duration | None
    headers: Mapping[str, Any] | None
    on_failure: Literal["ignore"] | None


@dataclass(frozen=True, repr=False)
class Flow(BaseCall[Any]):
    """Calls that belong together, made by `chain` or `fan_out`. Each method returns a new one.

    A call gets the result before it as its first argument, unless it has no room for one.
    `enqueue` returns a `TaskResult` that has the last result, and with which to cancel it all.
    """

    _stages: tuple[Any, ...]  # Each is a member, or a tuple of them.
    _on_failure: "Call[Any] | Flow | None" = None
    _options: Mapping[str, Any] = field(default_factory=dict)

    def then(self, member: Member) -> "Flow":
        """Run this when all before it have succeeded. After `fan_out` it gets their results."""
        return replace(self, _stages=(*self._stages, *_stages_of(member, "then")))

    def on_failure(self, member: Member) -> "Flow":
        """Run this once if the flow expires or fails, as when a call is cancelled or deleted.

        It gets a text that names the task and its error. The flow still fails.
        """
        if self._on_failure:
            raise InvalidCall("This flow has an on_failure already. Give a chain or a fan_out.")
        return replace(self, _on_failure=_checked(member, "on_failure"))

    def options(self, **options: Unpack[FlowOptions]) -> "Flow":
        """Give the flow as a whole a `delay`, a `job_id`, `headers` or the like.

        Raises:
            InvalidInput: An option is wrong, or is one for single calls, such as `timeout`.
        """
        known = tuple(FlowOptions.__annotations__)
        check_call_options(merged := {**self._options, **options}, run_flow)
        if unknown := sorted(options.keys() - set(known)):
            raise InvalidCall(f"{unknown[0]} is for each call. A flow takes {', '.join(known)}.")
        return replace(self, _options=merged)

    def _as_call(self) -> Call[Any]:
        first = next(self._calls(), None)
        where = (first.task.backend, first.task.queue_name) if first else ("default", "default")
        if not isinstance(compat.framework.task_backends[where[0]], RedisBackend):
            raise InvalidCall("A flow needs tasks on Queuedeck's backend. Test with capture_jobs.")
        return _Planner(flow_task(*where)).as_call(self, is_fed=False, depth=0)

    def _calls(self) -> Iterator[Call[Any]]:
        pending = [self._on_failure, *reversed(self._stages)]
        while pending:
            if isinstance(part := pending.pop(), Call):
                yield part
            elif part:
                pending += reversed(part if isinstance(part, tuple) else part._stages)


def chain(*members: Member) -> Flow:
    """Run calls or flows one after another. Each gets the last one's result as its first argument.

    Raises:
        InvalidInput: There are none, or one is not a call or a flow.
    """
    if not members:
        raise InvalidCall("chain() needs at least one call.")
    return Flow(tuple(stage for member in members for stage in _stages_of(member, "chain")))


def fan_out(members: Iterable[Member]) -> Flow:
    """Run calls or flows side by side. Its result is the list of theirs, in the order given.

    Raises:
        InvalidInput: One is not a call or a flow, or there are more than 100,000.
    """
    if not isinstance(members, Iterable):
        raise InvalidCall(f"fan_out() takes a list of calls, not {members!r:.80}.")
    stage: list[Member] = []
    for member in members:
        if len(stage) == MAX_CHILDREN:
            raise LimitExceeded(f"fan_out() takes at most {MAX_CHILDREN:,} calls.")
        stage.append(_checked(member, "fan_out"))
    return Flow((tuple(stage),))


def _checked(member: object, where: str) -> "Call[Any] | Flow":
    if not isinstance(member, Call | Flow):
        raise InvalidCall(f"{where}() takes what call() returns, or a flow, not {member!r:.80}.")
    return member


def _stages_of(member: Member, where: str) -> tuple[Any, ...]:
    """A flow with nothing of its own needs no job of its own."""
    if isinstance(member, Flow) and not (member._on_failure or member._options):
        return member._stages
    return (_checked(member, where),)


class _Planner:
    """Checks every call now, and writes it as the child that it will be: see stages.py."""

    def __init__(self, task: Any) -> None:
        self._task, self._backend = task, task.get_backend()
        self._home = ops.ref(get_queue(name := self._backend.full_name(task.queue_name)))
        self._rules = rules_for(name, FLOW_NAME)
        self._templates: dict[int, JobTemplate] = {}  # By the task's id(). Each holds its task.
        self._data_keys: dict[JobTemplate, str] = {}
        self._job_ids: set[tuple[str, str]] = set()

    def as_call(self, flow: Flow, is_fed: bool, depth: int) -> Call[Any]:
        if len(flow._stages) > MAX_STAGES or depth > MAX_DEPTH:
            raise LimitExceeded(
                f"A flow has at most {MAX_STAGES} stages in a row, and nests {MAX_DEPTH} deep."
            )
        stages = [
            [self._member(one, is_fed or index > 0, depth) for one in stage]
            if isinstance(stage, tuple)
            else self._member(stage, is_fed or index > 0, depth)
            for index, stage in enumerate(flow._stages)
        ]
        plan = {"stages": stages, "backend": self._backend.alias}
        options = dict(flow._options)
        if flow._on_failure:
            plan["on_failure"] = self._member(flow._on_failure, True, depth)
            options["opts"] = {follow_up.OPTION: True}
        return Call(self._task, (), plan, options)

    def _member(self, member: "Call[Any] | Flow", is_fed: bool, depth: int) -> dict[str, Any]:
        one = self.as_call(member, is_fed, depth + 1) if isinstance(member, Flow) else member
        template = self._template(one.task)
        is_fed = is_fed and _has_room(one)
        args = (FED, *one.args) if is_fed else one.args
        child: dict[str, Any] = {"name": template.name, "queue": one.task.queue_name}
        child[self._data_keys[template]] = template.data(args, one.kwargs)
        own, declared = dict(one.job_options), self._backend.options_of(one.task)
        if {**declared, **own}.get("unique"):
            raise _not_a_member(template)
        if is_fed:
            child["fed"] = True
            if "group" not in own and callable(declared.get("group")):
                own["group"], child["computes_group"] = None, True
        options = template.with_times(template.options(args, one.kwargs, own), False)
        return child | self._options(template, options)

    def _options(self, template: JobTemplate, options: dict[str, Any]) -> dict[str, Any]:
        """As they are stored, but for those that `wait_for_children` reads by their names."""
        stored = check_options(options)
        if "de" in stored or "parent" in stored:
            raise _not_a_member(template)
        named: dict[str, Any] = {"opts": stored}
        if any(stored.get(flag) for name, flag in FAILURE_FLAGS.items() if name != "ignore"):
            raise InvalidCall(f"Inside a flow, on_failure of {template.name} can only be 'ignore'.")
        if stored.get(FAILURE_FLAGS["ignore"]):
            named["on_failure"] = "ignore"
        if isinstance(options.get("priority"), str):  # A name sets more than its number.
            named["priority"] = options["priority"]
        if job_id := stored.pop("jobId", None):
            if (template.queue, job_id) in self._job_ids:
                raise InvalidCall(f"The job_id {job_id!r} is used twice in this flow.")
            self._job_ids.add((template.queue, job_id))
            named["job_id"] = job_id
        return named

    def _template(self, task: Any) -> JobTemplate:
        if id(task) not in self._templates:
            if task.backend != self._backend.alias:
                raise InvalidCall(
                    f"{task.module_path} is on another backend than the flow's first."
                )
            check_same_slot(self._home, self._home.sibling(task.queue_name))
            template = self._templates[id(task)] = self._backend.template_of(task)
            is_masked_alike = rules_for(template.queue, template.name) is self._rules
            self._data_keys[template] = "data" if is_masked_alike else "secrets"
        return self._templates[id(task)]


def _not_a_member(template: JobTemplate) -> InvalidCall:
    return InvalidCall(
        f"{template.name} cannot be unique, or have another parent, inside a flow. "
        "For a unique task, give its call .options(unique=None)."
    )


def _has_room(one: Call[Any]) -> bool:
    try:
        signature_of(one.task).check((FED, *one.args), one.kwargs, partial=True)
    except InvalidCall:
        return False
    return True
