"""A job's steps, its unread signals and what it waits for, as its hash holds them.

They are fields of the job, so whichever client deletes the job deletes them too. A step or a
signal is a line of JSON that describes it, and then its payload, which Lua never decodes.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

from queuecore.errors import InvalidInput, LimitExceeded, UnreadableJob
from queuecore.model import jsontext
from queuecore.model.integers import stored_number
from queuecore.model.names import check_text
from queuecore.model.times import from_ms, stored_time

# A claim copies a job's whole hash into Lua, which is what these keep short.
MAX_STEPS = 1000
MAX_RESULT_BYTES = 256 << 10
MAX_STEP_BYTES = 2 << 20  # All of a job's steps together.
MAX_SIGNAL_BYTES = 64 << 10
MAX_UNREAD_SIGNALS = 1000
MAX_UNREAD_BYTES = 512 << 10
MAX_NAME = 200
MAX_CHILDREN = 100_000  # Of one step.
MAX_RUNNING_STEPS = 20  # That are shown of one job.

STEP = "ext.step."  # And the step's name.
SIGNAL = "ext.signal."  # And the signal's number.
REDO = "ext.redo."  # And the name of the wait that failed the job, which a retry begins anew.
STEP_BYTES = "ext.stepBytes"
LAST_SIGNAL = "ext.lastSignal"
WAITING_FOR = "ext.waitingFor"
RUNNING_STEPS = "ext.runningSteps"
OMITTED = "steps"  # Stands for all steps and signals among the fields that a listing left out.
_REPEAT = re.compile(r"#\d+$")

StepKind: TypeAlias = Literal["step", "time", "signal", "children"]
StoredStatus: TypeAlias = Literal["waiting", "completed", "failed"]
StepStatus: TypeAlias = Literal[StoredStatus, "running", "interrupted"]
WaitKind: TypeAlias = Literal["time", "signal", "children"]


class Signal(NamedTuple):
    """A signal's `name`, and the `data` that was sent with it."""

    name: str
    data: Any


@dataclass(slots=True)
class Step:
    """A step or a wait of a job. Its `kind` is "step", "time", "signal" or "children".

    Its `status` is "waiting", "completed" or "failed", and a failed one has an `error`. A name that
    the handler repeats is counted, as in "poll", "poll#2". Those in `Job.unfinished_steps` are
    "running" or "interrupted".
    """

    name: str
    kind: StepKind
    number: int
    started_ms: int
    status: StepStatus = "waiting"
    ended_ms: int | None = None
    error: str | None = None
    # By kind: tries, error_class, handled, passed, until, signals, signal, children, seed.
    details: dict[str, Any] = field(default_factory=dict)
    payload: str = "null"

    @property
    def started_at(self) -> datetime:
        return from_ms(self.started_ms)

    @property
    def finished_at(self) -> datetime | None:
        return None if self.ended_ms is None else from_ms(self.ended_ms)

    @property
    def until(self) -> datetime | None:
        """When a wait ends at the latest."""
        return stored_time(self.details.get("until"))

    @property
    def was_caught(self) -> bool:
        """Whether the handler caught its error and went on."""
        return "handled" in self.details or "passed" in self.details

    @property
    def has_result(self) -> bool:
        return self.status == "completed" and self.kind in ("step", "signal")

    @property
    def result(self) -> Any:
        """What the step returned, or the data of the signal that ended the wait."""
        return load_payload(self.payload, f"step {self.name!r}") if self.has_result else None


class CheckedSignal(NamedTuple):
    """A signal that is ready to send."""

    job_id: str
    name: str
    data_text: str
    idempotency_key: str | None


class StoredSignal(NamedTuple):
    """A signal that no wait has taken yet."""

    number: int
    name: str
    sent_ms: int
    payload: str

    @property
    def field(self) -> str:
        return f"{SIGNAL}{self.number}"


@dataclass(frozen=True, slots=True)
class WaitingFor:
    """Why a job is suspended: in which `step`, and for what `kind` of thing.

    That is "time", "children", or a "signal" with one of the names in `signals`. The wait ends at
    `until` at the latest.
    """

    kind: WaitKind
    step: str
    signals: tuple[str, ...] = ()
    until: datetime | None = None


def check_name(name: object, what: str) -> str:
    text = check_text(name, what)
    if len(text) > MAX_NAME:
        raise LimitExceeded(f"{what} is over the limit of {MAX_NAME} characters.")
    if not text.isprintable():
        raise InvalidInput(f"{what} cannot hold control characters.")
    return text


def without_count(name: str) -> str:
    """The name that the handler gave, as "poll" for "poll#2"."""
    return _REPEAT.sub("", name)


def load_payload(text: str, whose: str) -> Any:
    try:
        return jsontext.load(text, f"The stored value of {whose}")
    except InvalidInput as error:
        raise UnreadableJob(str(error)) from None


def dump_step(step: Step) -> str:
    head = f'{{"n":{step.number},"kind":"{step.kind}","status":"{step.status}"'
    head += f',"started":{step.started_ms}'
    if step.ended_ms is not None:
        head += f',"ended":{step.ended_ms}'
    if step.error is not None:
        head += f',"error":{jsontext.dump_text(step.error)}'
    if step.details:
        head += f',"details":{jsontext.dump_text(step.details)}'
    return f"{head}}}\n{step.payload}"


def read_step(name: str, text: str) -> Step | None:
    """None for a corrupt record."""
    line, _, payload = text.partition("\n")
    head = jsontext.load_object(line)
    number, started, ended = (stored_number(head.get(key)) for key in ("n", "started", "ended"))
    kind, status, error, details = map(head.get, ("kind", "status", "error", "details"))
    if number is None or started is None:
        return None
    if kind not in get_args(StepKind) or status not in get_args(StoredStatus):
        return None
    error = error if isinstance(error, str) else None
    details = details if isinstance(details, dict) else {}
    return Step(name, kind, number, started, status, ended, error, details, payload)  # type: ignore[arg-type]


def read_steps(fields: Mapping[str, str]) -> list[Step]:
    """In the order in which they began."""
    if STEP_BYTES not in fields:
        return []
    found = (
        read_step(key[len(STEP) :], text)
        for key, text in list(fields.items())
        if key.startswith(STEP)
    )
    return sorted(filter(None, found), key=lambda step: step.number)


def dump_running(steps: list[Step], fields: Mapping[str, str]) -> str:
    """No worker clears the mark. It holds only for the claim whose time it has."""
    rows = [
        [step.name, step.number, step.started_ms, step.details.get("tries", 1)]
        for step in steps[:MAX_RUNNING_STEPS]
    ]
    return jsontext.dump_text({"claimed": fields.get("processedOn"), "steps": rows})


def read_running(fields: Mapping[str, str], is_active: bool) -> list[Step]:
    """The steps of the last claim that have no record, or only one of an earlier try."""
    mark = jsontext.load_object(fields.get(RUNNING_STEPS))
    if not isinstance(rows := mark.get("steps"), list) or mark.get("claimed") != fields.get(
        "processedOn"
    ):
        return []
    status: StepStatus = "running" if is_active else "interrupted"
    found = []
    for row in rows:
        match row:
            case [str(name), int(number), int(started), int(tries)]:
                stored = read_step(name, fields.get(STEP + name, ""))
                if not stored or stored.details.get("tries", 1) != tries:
                    found.append(
                        Step(name, "step", number, started, status, details={"tries": tries})
                    )
    return found


def read_signals(fields: Mapping[str, str]) -> list[StoredSignal]:
    """Oldest first."""
    signals = []
    for key, text in list(fields.items()):
        if key.startswith(SIGNAL) and (number := stored_number(key[len(SIGNAL) :])):
            line, _, payload = text.partition("\n")
            head = jsontext.load_object(line)
            sent = stored_number(head.get("sent")) or 0
            signals.append(StoredSignal(number, str(head.get("name")), sent, payload))
    return sorted(signals)


def named_payloads(fields: Mapping[str, str]) -> dict[str, tuple[str, str, str]]:
    """For masking, by field: each value between the two ends of an object with its name as the key.

    The parts of a name such as "login/token" are nested keys, so that any of them can hide it.
    """
    if STEP_BYTES not in fields and LAST_SIGNAL not in fields:
        return {}
    found = {one.field: _under_name(one.name, one.payload) for one in read_signals(fields)}
    for step in read_steps(fields):
        if step.kind in ("step", "signal"):
            name = str(step.details.get("signal") or step.name)
            found[STEP + step.name] = _under_name(name, step.payload)
    return found


def _under_name(name: str, text: str) -> tuple[str, str, str]:
    keys = [jsontext.dump_text(without_count(part)) for part in name.split("/")]
    return "".join(f"{{{key}:" for key in keys), text, "}" * len(keys)


def dump_wait(waits: list[Step], claims: int) -> str:
    """Of waits that are open together, children come first, and else the one that ends soonest."""
    first = min(waits, key=lambda one: (one.kind != "children", one.details.get("until", 2**63)))
    mark: dict[str, Any] = {"kind": first.kind, "step": first.name, "claims": str(claims)}
    if first.kind != "children":
        names = [name for one in waits for name in one.details.get("signals", ())]
        mark |= {"kind": "signal", "signals": list(dict.fromkeys(names))} if names else {}
        mark |= {"until": first.details["until"]} if "until" in first.details else {}
    return jsontext.dump_text(mark)


def read_wait(mark_text: str | None, claims: str | None) -> WaitingFor | None:
    """No worker clears the mark. It holds only until the job's next claim, whose count it has."""
    mark = jsontext.load_object(mark_text)
    if mark.get("kind") not in get_args(WaitKind) or mark.get("claims") != claims:
        return None
    names = mark.get("signals")
    signals = tuple(map(str, names)) if isinstance(names, list) else ()
    return WaitingFor(mark["kind"], str(mark.get("step")), signals, stored_time(mark.get("until")))
