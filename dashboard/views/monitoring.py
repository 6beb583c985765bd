"""What has failed, what is running, and who runs it."""

from collections import Counter

from django.http import HttpRequest, HttpResponse

from queuedeck.auth.access import Caller, Permission
from queuedeck.dashboard.addresses import given, pager, paginate
from queuedeck.dashboard.guard import guarded
from queuedeck.dashboard.responses import is_refresh, page
from queuedeck.services.failures.groups import failure_groups
from queuedeck.services.failures.retrying import retrying_groups
from queuedeck.services.queries.leases import list_leases
from queuedeck.services.queries.listing import page_rows
from queuedeck.services.queries.workers import get_worker, list_workers

GROUPING_SECONDS = 0.06  # Each refresh takes the grouping further.
RETRYING_SHOWN = 5  # Causes. More would push the failed jobs off the screen.


@guarded()
def failures(request: HttpRequest, caller: Caller) -> HttpResponse:
    queue = given(request, "queue")
    seconds = 0.25 if is_refresh(request) else GROUPING_SECONDS
    found = failure_groups(caller, queue, seconds=seconds)
    retrying = retrying_groups(caller, queue, seconds / 3)
    groups, paging = paginate(request, found.groups, 30)
    return page(
        request,
        caller,
        "pages/failures",
        title="Failures",
        every=5 if found.complete and retrying.complete else 0.3,
        problems=found.problems,
        queue=queue,
        failures=found,
        retrying=retrying,
        retrying_rows=[
            (group, caller.may(Permission.PROMOTE, group.queue))
            for group in retrying.groups[:RETRYING_SHOWN]
        ],
        more_retrying=len(retrying.groups[RETRYING_SHOWN:]),
        may_retry=caller.may(Permission.RETRY, queue),
        rows=[
            (group, *(caller.may(kind, group.queue) for kind in ("retry", "delete")))
            for group in groups
        ],
        **paging,
    )


@guarded()
def leases(request: HttpRequest, caller: Caller) -> HttpResponse:
    queue = given(request, "queue")
    listing = list_leases(caller, queue, given(request, "cursor"), page_rows(None, 100))
    expired = Counter(lease.queue for lease in listing.items if lease.expired)
    return page(
        request,
        caller,
        "pages/leases",
        title="Leases",
        problems=listing.problems,
        queue=queue,
        leases=listing.items,
        abandoned=[
            (name, number, caller.may(Permission.RETRY, name)) for name, number in expired.items()
        ],
        **pager(request, listing.next),
    )


@guarded()
def workers(request: HttpRequest, caller: Caller) -> HttpResponse:
    queue = given(request, "queue")
    listing = list_workers(caller, queue)
    shown, paging = paginate(request, listing.items, 100)
    return page(
        request,
        caller,
        "pages/workers",
        title="Workers",
        problems=listing.problems,
        queue=queue,
        workers=shown,
        unwell=[worker for worker in listing.items if worker.problem][:5],
        total=len(listing.items),
        **paging,
    )


@guarded()
def worker(request: HttpRequest, caller: Caller, worker_id: str) -> HttpResponse:
    view = get_worker(caller, worker_id)
    title = view.name or view.host
    return page(request, caller, "pages/worker", title=title, section="workers", worker=view)
