"""The one view for changes: it shows an action's dialog, previews it, and performs it."""

from django.http import HttpRequest, HttpResponseBase

from queuecore.errors import QueueError
from queuedeck.auth.access import Caller
from queuedeck.conf import get_config
from queuedeck.dashboard.addresses import given, here
from queuedeck.dashboard.answers import answer
from queuedeck.dashboard.guard import guarded
from queuedeck.dashboard.responses import dialog, fragment, is_htmx
from queuedeck.errors import Forbidden, ReadOnly, http_status
from queuedeck.services.actions import get_action, perform
from queuedeck.services.forms import ActionForm, Subject, form_class


@guarded("GET", "POST")
def act(
    request: HttpRequest, caller: Caller, name: str, queue: str, target: str
) -> HttpResponseBase:
    build = form_class(get_action(name))
    ticked = request.POST.getlist("ids") if given(request, "ticked") else None
    subject = Subject(request, caller, get_action(name), queue or None, target, ticked)
    if subject.action.subject == "token" and get_config().read_only:
        raise ReadOnly  # Tokens need no permission that read-only mode would take away.
    step = request.GET.get("step")
    # Ticked rows open their dialog by POST, since they may not fit in an address.
    if request.method == "GET" or step == "open":
        caller.require(subject.action.permission, subject.queue)
        return _show(build(subject))

    form = build(subject, request.POST, request.FILES)
    if step == "preview":
        caller.require(subject.action.permission, subject.queue)
        context = {"form": form, "preview": form.safe_preview(), "urls": _urls(request)}
        return fragment(request, "dialogs/preview", 200, **context)

    if not caller.may(subject.action.permission, subject.queue):
        # `perform` refuses it whatever the input, and records the attempt.
        perform(caller, name, subject.queue, target)
    if not form.is_valid():
        return _show(form, 400)
    if not form.is_confirmed():
        return _show(form)
    try:
        result = form.perform()
    except QueueError as error:
        from_a_button = is_htmx(request) and request.headers.get("HX-Source") != "form#action"
        if from_a_button or isinstance(error, Forbidden):
            raise
        form.refuse(error)
        return _show(form, http_status(error))
    return answer(form, result)


def _urls(request: HttpRequest) -> dict[str, str]:
    return {
        "submit": here(request, step=None),
        "preview": here(request, step="preview"),
    }


def _show(form: ActionForm, status: int = 200) -> HttpResponseBase:
    request, preview = form.subject.request, form.safe_preview()
    if status == 200 and form.is_bound and "problem" in preview:
        status = 400
    if form.errors:
        preview.pop("problem", None)  # It is beside its field already.
    context = {"form": form, "preview": preview, "urls": _urls(request)}
    return dialog(request, form.caller, "action", form.title(), status, **context)
