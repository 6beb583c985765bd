"""The aliases of renamed tasks, and how many jobs still need each."""

from dataclasses import dataclass

from queuecore.model.states import UNFINISHED
from queuecore.ops.inspect.search.query import quote
from queuedeck.auth.access import Caller
from queuedeck.services.queries.matching import Filter, Scan
from queuedeck.services.queries.workers import handlers_of

SCAN_SECONDS = 1.5


@dataclass
class FormerName:
    name: str
    task: str
    unfinished: int = 0
    retryable: int = 0  # Failed or cancelled.
    complete: bool = True  # Or the queue was too long, and these are lower bounds.

    @property
    def q(self) -> str:
        return f"name:={quote(self.name)}"


def aliases_in(caller: Caller, queue: str) -> dict[str, str]:
    """Each task's path by alias, as the live workers report them."""
    found: dict[str, str] = {}
    for handlers in handlers_of(caller, queue).values():
        # A task's handler has the task's path as its name, and a further one for each alias.
        tasks = {one.name for one in handlers if one.name == one.function}
        found |= {
            one.name: one.function
            for one in handlers
            if one.name and one.function in tasks and one.name != one.function
        }
    return found


def list_former_names(caller: Caller, queue: str) -> list[FormerName]:
    rows = [FormerName(*pair) for pair in sorted(aliases_in(caller, queue).items())]
    for row in rows:
        scan = Scan(caller, Filter(row.q, queue, (*UNFINISHED, "failed", "cancelled")))
        for hits in scan.run(SCAN_SECONDS / len(rows)):
            if hits.state in UNFINISHED:
                row.unfinished += len(hits.ids)
            else:
                row.retryable += len(hits.ids)
        row.complete = scan.cursor is None and not scan.problems
    return rows
