"""Bulk operations and their progress."""

from queuecore.errors import NotFound
from queuedeck.auth.access import Caller, Permission
from queuedeck.models.operations import Operation
from queuedeck.services.bulk import runner
from queuedeck.services.queries.listing import Listing, newest_first, page_rows
from queuedeck.sql import is_row_id


def find_operation(caller: Caller, operation_id: int | str) -> Operation:
    caller.require(Permission.VIEW)
    text = str(operation_id)
    operation = Operation.objects.filter(pk=int(text)).first() if is_row_id(text) else None
    if operation is None or not _is_visible(caller, operation):
        raise NotFound(f"There is no operation {text[:40]!r}.")
    return operation


def get_operation(caller: Caller, operation_id: int | str) -> Operation:
    """Also picks up an operation whose process has died, for sites that run no duties."""
    operation = find_operation(caller, operation_id)
    if not operation.finished_at and runner.unheld().filter(pk=operation.pk).exists():
        runner.start(operation.pk)
        operation.refresh_from_db()
    return operation


def list_operations(
    caller: Caller, running: bool = False, cursor: str | None = None, limit: int | None = None
) -> Listing[Operation]:
    """Newest first. A page may be short before the last."""
    caller.require(Permission.VIEW)
    limit = page_rows(limit, 50)
    rows = Operation.objects.all()
    if running:
        rows = rows.filter(status=Operation.Status.RUNNING)
    page = newest_first(rows, cursor, limit)
    return Listing([row for row in page.items if _is_visible(caller, row)], page.next)


def _is_visible(caller: Caller, operation: Operation) -> bool:
    """Its counts are of all its queues together."""
    if not operation.queues:
        return not caller.is_limited or operation.actor == caller.name
    return all(map(caller.sees, filter(None, [*operation.queues, operation.destination])))
