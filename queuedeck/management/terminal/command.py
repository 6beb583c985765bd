"""What the commands that read and those that act have in common."""

from abc import ABC, abstractmethod
from argparse import ArgumentParser
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from queuecore.errors import InvalidInput
from queuedeck.auth.access import Caller
from queuedeck.management.terminal.flags import not_empty
from queuedeck.management.terminal.output import Output


@dataclass(frozen=True)
class Session:
    caller: Caller
    output: Output
    api_root: str  # For the addresses in JSON.
    as_json: bool


class Subcommand(ABC):
    name: str  # Of its action or its REST operation.
    description: str
    places: Sequence[str]  # What its positional arguments stand for, such as a queue and an id.
    writes = False
    needs_own_redis = False  # Whether the site's database must be about the Redis that is given.

    @abstractmethod
    def add_arguments(self, parser: ArgumentParser) -> None: ...

    @abstractmethod
    def run(self, session: Session, options: Mapping[str, Any]) -> None: ...

    def add_places(self, parser: ArgumentParser) -> None:
        """The queue comes first, or after --queue as for the commands where it is optional."""
        names = " ".join(self.places).upper()
        if self.places:
            parser.add_argument("places", nargs="*", type=not_empty, metavar=names)
        if "queue" in self.places:
            parser.add_argument("--queue", type=not_empty, help="In place of QUEUE.")
        parser.usage = " ".join(filter(None, ["%(prog)s", names, "[options]"]))

    def given_places(self, options: Mapping[str, Any]) -> dict[str, str]:
        named = {"queue": options["queue"]} if options.get("queue") else {}
        rest = [name for name in self.places if name not in named]
        if len(given := options.get("places", ())) != len(rest):
            raise InvalidInput(f"This command takes {' '.join(self.places).upper()}.")
        return named | dict(zip(rest, given, strict=True))
