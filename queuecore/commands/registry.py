"""What a command is, and the table of all of them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Any, Literal, TypeAlias

from queuecore.commands.arguments import Arguments
from queuecore.errors import InvalidInput
from queuecore.model.keys import QueueRef
from queuecore.transport.steps import Steps

Kind: TypeAlias = Literal[
    "view",
    "add",
    "retry",
    "promote",
    "reschedule",
    "prioritize",
    "edit",
    "delete",
    "schedulers",
    "pause",
    "limits",
    "clean",
    "drain",
    "obliterate",
]
Effect: TypeAlias = Callable[[QueueRef, Arguments], Steps[Any]]

REMOVED = {
    "getRepeatableJobs": "getJobSchedulers",
    "getRepeatableJobByKey": "getJobScheduler",
    "removeRepeatable": "removeJobScheduler",
    "removeRepeatableByKey": "removeJobScheduler",
}
_ENVELOPE = ("cmd", "queue", "payload")
# How alike two names must be for one to pass as a typo of the other: `data` for `jobData` does.
_LIKENESS = 0.72


@dataclass(frozen=True, slots=True)
class Command:
    name: str
    # The kind of action, for callers that grant permissions by kind.
    kind: Kind
    arguments: tuple[str, ...]
    effect: Effect
    # Whether it makes its queue.
    creates: bool

    @property
    def writes(self) -> bool:
        return self.kind != "view"

    @property
    def subject(self) -> Literal["job", "scheduler", "queue"]:
        if "jobId" in self.arguments:
            return "job"
        return "scheduler" if "schedulerId" in self.arguments else "queue"

    def run(self, queue: QueueRef, message: Mapping[str, Any]) -> Steps[Any]:
        """The result, with jobs and schedulers still as records: see to_payload."""
        self._refuse_typos(message)
        return (yield from self.effect(queue, Arguments(self.name, message)))

    def _refuse_typos(self, message: Mapping[str, Any]) -> None:
        """A message may carry other keys, but `grace_ms` must not pass as a clean with no grace."""
        others = {
            key.lower(): key
            for key in message
            if isinstance(key, str) and key not in (*_ENVELOPE, *self.arguments)
        }
        for name in self.arguments:
            if name in message:
                continue
            if typos := get_close_matches(name.lower(), others, 1, _LIKENESS):
                raise InvalidInput(
                    f"{self.name} does not read {others[typos[0]]!r}. "
                    f"Its arguments are {', '.join(self.arguments)}."
                )


COMMANDS: dict[str, Command] = {}


def command(
    name: str, kind: Kind, *arguments: str, creates: bool = False
) -> Callable[[Effect], Effect]:
    def register(effect: Effect) -> Effect:
        COMMANDS[name] = Command(name, kind, arguments, effect, creates)
        return effect

    return register


def find_command(message: object) -> Command:
    name = message.get("cmd") if isinstance(message, Mapping) else None
    if not isinstance(name, str):
        raise InvalidInput("A message must be an object with the command's name in cmd.")
    if name in REMOVED:
        raise InvalidInput(f"{name} was removed with repeatable jobs. Use {REMOVED[name]}.")
    if name not in COMMANDS:
        close = get_close_matches(name[:60], COMMANDS, 1)
        hint = f"Did you mean {close[0]}?" if close else f"The commands are {', '.join(COMMANDS)}."
        raise InvalidInput(f"Unknown command {name[:60]!r}. {hint}")
    return COMMANDS[name]
