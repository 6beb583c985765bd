"""Tasks that run one after another, or side by side, as one flow."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias, Unpack

from asgiref.sync import sync_to_async

from queuecore import ops
from queuecore.errors import InvalidInput, LimitExceeded
from queuecore.model.options import check_options
from queuecore.model.workflow import MAX_CHILDREN, MAX_STEPS
from queuecore.ops.produce.flow_adding import check_same_slot
from queuedeck.enqueue.producer import get_queue
from queuedeck.tasks.backend import RedisBackend
from queuedeck.tasks.calls import Call
from queuedeck.tasks.options import CallOptions
from queuedeck.tasks.registry import find_task
from queuedeck.tasks.signatures import FED, InvalidCall, signature_of
from queuedeck.tasks.stages import FLOW_NAME, flow_task
from queuedeck.tasks.template import JobTemplate

Member: TypeAlias = "Call[Any] | Flow"
MAX_STAGES = MAX_STEPS - 1  # One step is kept for on_failure.
MAX_DEPTH = 20
# Its own job only starts the next stage, which must not wait behind a backlog a second time.
FLOW_PRIORITY = 1


@dataclass(frozen=True, repr=False)
class Flow:
    """Calls that belong together, made by `chain` or `fan_out`. Each method returns a new one.

    A call gets the result before it as its first argument, unless it has no room for one.
    """

    _stages: tuple[Any, ...]  # Each is a member, or a tuple of them.
    _on_failure: "Call[Any] | Flow | None" = None
    _options: Mapping[str, Any] = field(default_factory=dict)

    def then(self, member: Member) -> "Flow":
        """Run this when all before it have succeeded. After `fan_out` it gets their results."""
        return replace(self, _stages=(*self._stages, *_stages_of(member, "then")))

    def on_failure(self, member: Member) -> "Flow":
        """Run this once if a call of the flow fails for good, or is cancelled or deleted.

        It gets a text that names the task and its error. The flow still fails.
        """
        if self._on_failure:
            raise InvalidCall("This flow has an on_failure already. Give a chain or a fan_out.")
        return replace(self, _on_failure=_checked(member, "on_failure"))

    def options(self, **options: Unpack[CallOptions]) -> "Flow":
        """Give the flow as a whole a `delay`, a `job_id`, `headers` or other job options."""
        return replace(self, _options={**self._options, **options})

    def enqueue(self) -> Any:
        """Add the flow, and return a `TaskResult` that has its last result and can cancel it all.

        Raises:
            InvalidInput: A call is wrong. Nothing was added.
        """
        first = next(self._calls(), None)
        like = first.task if first else find_task(FLOW_NAME)
        if like is None or not isinstance(like.get_backend(), RedisBackend):
            raise InvalidCall("A flow needs tasks on Queuedeck's backend. Test with capture_jobs.")
        return _Planner(like).as_call(self, is_fed=False, depth=0).enqueue()

    async def aenqueue(self) -> Any:
        """Do what `enqueue` does, from async code."""
        return await sync_to_async(self.enqueue)()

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


def _checked(member: object, where: str) -> Member:
    if not isinstance(member, Call | Flow):
        raise InvalidCall(f"{where}() takes what call() returns, or a flow, not {member!r:.80}.")
    return member


def _stages_of(member: Member, where: str) -> tuple[Any, ...]:
    """A flow with nothing of its own needs no job of its own."""
    member = _checked(member, where)
    is_plain = isinstance(member, Flow) and not (member._on_failure or member._options)
    return member._stages if is_plain else (member,)  # type: ignore[union-attr]


class _Planner:
    """Checks every call now, and writes it as the child that it will be: see stages.py."""

    def __init__(self, like: Any) -> None:
        self._task, self._backend = flow_task(like), like.get_backend()
        self._home = ops.ref(get_queue(self._backend.full_name(like.queue_name)))
        self._templates: dict[int, JobTemplate] = {}  # By the task's id(). Each holds its task.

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
        plan = {
            "stages": stages,
            "on_failure": flow._on_failure and self._member(flow._on_failure, True, depth),
            "connection": self._backend.connection,
        }
        own = Call[Any](self._task, (), {name: part for name, part in plan.items() if part})
        return own.options(**{"priority": FLOW_PRIORITY, **flow._options})

    def _member(self, member: Member, is_fed: bool, depth: int) -> dict[str, Any]:
        one = self.as_call(member, is_fed, depth + 1) if isinstance(member, Flow) else member
        template = self._template(one.task)
        is_fed = is_fed and _has_room(one)
        args = (FED, *one.args) if is_fed else one.args
        data = template.data(args, one.kwargs)
        options = template.with_times(template.options(args, one.kwargs, one.job_options), False)
        child = {
            name: value for name in ("job_id", "on_failure") if (value := options.pop(name, None))
        }
        stored = check_options(options)
        if "de" in stored or "parent" in stored:
            raise InvalidCall(
                f"{template.name} cannot be unique, or have another parent, inside a flow. "
                "For a unique task, give its call .options(unique=None)."
            )
        if child.get("on_failure", "ignore") != "ignore":
            raise InvalidInput(
                f"Inside a flow, on_failure of {template.name} can only be 'ignore'."
            )
        if "job_id" in child:
            check_options({"job_id": child["job_id"]})
        child |= {"name": template.name, "queue": one.task.queue_name, "data": data, "opts": stored}
        return child | {"fed": True} if is_fed else child

    def _template(self, task: Any) -> JobTemplate:
        if id(task) not in self._templates:
            if task.backend != self._backend.alias:
                raise InvalidCall(
                    f"{task.module_path} is on another backend than the flow's first."
                )
            check_same_slot(self._home, self._home.sibling(task.queue_name))
            self._templates[id(task)] = self._backend.template_of(task)
        return self._templates[id(task)]


def _has_room(one: Call[Any]) -> bool:
    try:
        signature_of(one.task).check((FED, *one.args), one.kwargs, partial=True)
    except InvalidCall:
        return False
    return True
