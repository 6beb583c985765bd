"""What a page does once an action has succeeded. Most show a toast and refresh."""

from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from django.http import HttpResponseBase

from queuecore.model.states import BULK_ACTIONS
from queuedeck.dashboard.panels import job_panels, scheduler_panels
from queuedeck.dashboard.responses import dialog, toast
from queuedeck.services.actions import Result
from queuedeck.services.forms import ActionForm
from queuedeck.services.queries.job_detail import JobDetail
from queuedeck.services.transfer.export import Export
from queuedeck.templatetags.queuedeck_links import link

Answer = Callable[[ActionForm, Result], HttpResponseBase]


def answer(form: ActionForm, result: Result) -> HttpResponseBase:
    return ANSWERS.get(form.action.name, _stay)(form, result)


def _stay(form: ActionForm, result: Result) -> HttpResponseBase:
    job = result.value
    is_new = isinstance(job, JobDetail) and job.id != form.target
    made = link("job", job.queue, job.id) if is_new else None
    return toast(form.subject.request, form.message(result), link=made)


def _go_to(page: str, in_queue: bool = False) -> Answer:
    """For an action that takes away what its own page shows."""

    def go(form: ActionForm, result: Result) -> HttpResponseBase:
        address = link(page, queue=form.queue if in_queue else None)
        return toast(form.subject.request, form.message(result), go=address)

    return go


def _moved(form: ActionForm, result: Result) -> HttpResponseBase:
    address = link("job", result.value.queue, result.value.id)
    return toast(form.subject.request, form.message(result), go=address)


def _stopped_worker(form: ActionForm, result: Result) -> HttpResponseBase:
    """The list keeps its filter and its page. The worker's own page is about to go."""
    current = urlsplit(form.subject.request.headers.get("HX-Current-URL", "")).path
    return (_stay if current == link("workers") else _go_to("workers"))(form, result)


def _operation(form: ActionForm, result: Result) -> HttpResponseBase:
    request, operation = form.subject.request, result.value
    if operation.status == "running":
        bar = link("operation", operation.pk)
        return toast(request, form.message(result), unpick=True, watch=bar)
    details = link("operations") if operation.skipped or operation.error else None
    failed = operation.status == "failed"
    return toast(request, form.message(result), unpick=True, link=details, failed=failed)


def _revealed(form: ActionForm, result: Result) -> HttpResponseBase:
    is_job = form.action.subject == "job"
    panels = job_panels(result.value) if is_job else scheduler_panels(result.value)
    title = f"Secrets of {form.action.subject} {form.target}"
    job = result.value if is_job else None
    return dialog(form.subject.request, form.caller, "revealed", title, panels=panels, job=job)


def _download(form: ActionForm, result: Result) -> HttpResponseBase:
    export: Export = result.value
    return export.response()


def _token(form: ActionForm, result: Result) -> HttpResponseBase:
    request, secret = form.subject.request, result.value.secret
    response = dialog(request, form.caller, "token", "Your new token", secret=secret)
    response["HX-Trigger"] = "queuedeck:refresh"
    return response


def _invitation(form: ActionForm, result: Result) -> HttpResponseBase:
    request, new = form.subject.request, result.value
    address = request.build_absolute_uri(link("overview") + new.path)
    context: dict[str, Any] = {"invitation": new.invitation, "address": address}
    response = dialog(request, form.caller, "invitation", "The invitation's link", **context)
    response["HX-Trigger"] = "queuedeck:refresh"
    return response


def _trial(form: ActionForm, result: Result) -> HttpResponseBase:
    failed = bool(result.value.failed or not result.value.sent)
    return toast(form.subject.request, result.message, failed=failed)


ANSWERS: dict[str, Answer] = {
    **{f"bulk_{kind}": _operation for kind in BULK_ACTIONS},
    "delete_job": _go_to("jobs", in_queue=True),
    "move_job": _moved,
    "obliterate_queue": _go_to("overview"),
    "delete_scheduler": _go_to("schedulers"),
    "stop_worker": _stopped_worker,
    "reveal_job": _revealed,
    "reveal_scheduler": _revealed,
    "export_revealed": _download,
    "create_token": _token,
    "create_invitation": _invitation,
    "test_alert_rule": _trial,
}
