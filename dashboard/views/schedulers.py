"""The list of schedulers, and one of them."""

from django.http import HttpRequest, HttpResponse

from queuedeck.auth.access import Caller, Permission
from queuedeck.dashboard.addresses import given, pager
from queuedeck.dashboard.guard import guarded
from queuedeck.dashboard.panels import scheduler_panels
from queuedeck.dashboard.responses import page
from queuedeck.services.queries.listing import page_rows
from queuedeck.services.queries.schedulers import STATUSES, get_scheduler, list_schedulers


@guarded()
def schedulers(request: HttpRequest, caller: Caller) -> HttpResponse:
    queue = given(request, "queue")
    wanted = {"q": request.GET.get("q", ""), "status": request.GET.get("status", "")}
    listing = list_schedulers(
        caller, queue, given(request, "cursor"), page_rows(None, 50), **wanted
    )
    return page(
        request,
        caller,
        "pages/schedulers",
        title="Schedulers",
        every=5,
        problems=listing.problems,
        queue=queue,
        schedulers=listing.items,
        wanted=wanted,
        statuses=STATUSES,
        may_create=caller.may(Permission.SCHEDULERS, queue),
        **pager(request, listing.next),
    )


@guarded()
def scheduler(request: HttpRequest, caller: Caller, queue: str, scheduler_id: str) -> HttpResponse:
    view = get_scheduler(caller, queue, scheduler_id)
    return page(
        request,
        caller,
        "pages/scheduler",
        title=scheduler_id,
        section="schedulers",
        queue=queue,
        scheduler=view,
        runs=[
            (job, job.finished_at - job.started_at if job.finished_at and job.started_at else None)
            for job in view.recent_runs
        ],
        panels=scheduler_panels(view),
        may_reveal=view.masked and "reveal_scheduler" in view.actions,
    )
