"""Shows an action's form and question as an admin page, performs it, and reports the result."""

from __future__ import annotations

import secrets
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from django.contrib import messages
from django.contrib.admin.helpers import AdminForm
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect

from queuecore.errors import Conflict, InvalidInput, NotFound, QueueError, RedisUnavailable
from queuedeck.admin.base import BaseAdmin
from queuedeck.admin.rows import Place, caller_of
from queuedeck.errors import Forbidden, NotRecorded, http_status
from queuedeck.services.actions import Result, get_action
from queuedeck.services.forms import ActionForm, Subject, form_class

# What the confirmation page hands on, to be seen as the same request again.
CARRIED = ("action", "index", "_selected_action", "select_across", "from_page")
MESSAGES_SHOWN = 5
# In the session: what the latest forms made whose answer was a page, since a reload resends them.
MADE = "queuedeck_made"
MAX_MADE = 20
COUNT_SECONDS = 10  # The page cannot show progress, so it counts further at once.


class ActionPage:
    """One form for each row. They share their fields, and each has its own question."""

    def __init__(
        self,
        model_admin: BaseAdmin,
        request: HttpRequest,
        name: str,
        places: Sequence[Place],
        back: str,
        ticked: Sequence[str] | None = None,
    ) -> None:
        self.model_admin, self.request, self.back = model_admin, request, back
        self.places, self.action = places, get_action(name)
        subject = Subject(request, caller_of(request), self.action, None, "", ticked, COUNT_SECONDS)
        self.forms = [
            self._form(replace(subject, queue=place.queue, target=place.target), row)
            for row, place in enumerate(places)
        ]
        self.form, self.status = self.forms[0], 200

    def _form(self, subject: Subject, row: int) -> ActionForm:
        build = form_class(self.action)
        if "confirm" not in self.request.POST:
            return build(subject)
        data = self.request.POST.copy()
        if "asked" in data:
            data.setlist("asked", data.getlist("asked")[row : row + 1] or [""])
        return build(subject, data, self.request.FILES)

    def perform(self) -> list[Result] | None:
        """None if the page is to be shown, or shown again."""
        if not all(form.is_valid() and form.is_confirmed(live=False) for form in self.forms):
            return None
        self.done: list[str] = []
        self.errors: list[QueueError] = []
        results = []
        for form in self.forms:
            try:
                results.append(form.perform())
                self.done.append(form.message(results[-1]))
            except QueueError as error:
                self.errors.append(error)
                if isinstance(error, RedisUnavailable | NotRecorded):
                    break  # Each further row would only wait out the same timeout.
        if not results and isinstance(self.errors[0], Forbidden | RedisUnavailable | NotRecorded):
            raise self.errors[0]
        if not results and isinstance(self.errors[0], InvalidInput | Conflict):
            self.form.refuse(self.errors[0])
            self.status = http_status(self.errors[0])
            return None
        return results

    def report(self) -> None:
        for level, texts, rest in (
            (messages.SUCCESS, self.done, "done"),
            (messages.ERROR, [str(error) for error in self.errors], "refused"),
        ):
            if more := max(len(texts) - MESSAGES_SHOWN, 0):
                texts = [*texts[:MESSAGES_SHOWN], f"{more:,} more were {rest}."]
            if texts:
                messages.add_message(self.request, level, " ".join(texts))

    def render(self, title: str) -> HttpResponse:
        form, previews = self.form, [self._preview(form) for form in self.forms]
        if form.errors:
            self.status = max(self.status, 400)
            previews[0].pop("problem", None)  # It is beside its field already.
        hidden = [(name, value) for name in CARRIED for value in self.request.POST.getlist(name)]
        hidden += [("asked", preview.get("asked", "")) for preview in previews]
        hidden.append(("form_id", secrets.token_hex(8)))
        is_only = len(self.forms) == 1
        has_asked = any("question" in preview for preview in previews)
        return self.model_admin.render(
            self.request,
            "action",
            self.status,
            title=title,
            action=self.action,
            intro=form.intro() if is_only else self.action.description,
            adminform=AdminForm(form, _fieldsets(form), {}),  # type: ignore[arg-type]
            rows=[] if is_only or self.action.confirm else [str(place) for place in self.places],
            previews=previews if self.action.confirm else previews[:1],
            has_asked=has_asked,
            button=self._button(has_asked),
            hidden=hidden,
            back=self.back,
        )

    def _preview(self, form: ActionForm) -> dict[str, Any]:
        try:
            preview = form.safe_preview()
        except NotFound as error:
            if len(self.forms) == 1:
                raise
            preview = {"problem": str(error), "error": error}
        # A row that has gone since the list was drawn does not hold up the others.
        if isinstance(preview.get("error"), NotFound):
            preview["asked"] = f"{form.fingerprint()}:gone"
        return preview

    def _button(self, has_asked: bool) -> str:
        if self.action.confirm:
            return f"Yes, {self.action.label.lower()}" if has_asked else "Continue"
        return self.form.layout.submit_label or self.action.label


def _fieldsets(form: ActionForm) -> Any:
    collapse = () if form.is_unfolded() else ("collapse",)
    groups = (
        (None, form.main_fields(), ()),
        (form.layout.folded_label, form.folded_fields(), collapse),
        (None, form.reason_fields(), ()),
    )
    return [
        (heading, {"fields": [field.name for field in fields], "classes": classes})
        for heading, fields, classes in groups
        if fields
    ]


def run_on_rows(
    model_admin: BaseAdmin, request: HttpRequest, name: str, places: Sequence[Place]
) -> HttpResponse:
    caller, action = caller_of(request), get_action(name)
    if not places or (len(places) > 1 and name not in model_admin.list_actions):
        raise InvalidInput(f"Choose one {model_admin.opts.verbose_name}.")
    for queue in {place.queue for place in places}:
        caller.require(action.permission, queue)
    only = places[0] if len(places) == 1 else None
    on_its_page = only and "from_page" in request.POST
    back = model_admin.url(place=only) if on_its_page else request.get_full_path()
    page = ActionPage(model_admin, request, name, places, back)

    if (results := page.perform()) is not None:
        if only and results and (shown := model_admin.show_result(request, name, results[0])):
            return model_admin.render_detail(request, only, shown)
        page.report()
        is_gone = on_its_page and results and action.destructive and results[0].value is None
        return HttpResponseRedirect(model_admin.url() if is_gone else back)

    opts = model_admin.opts
    what = f"{opts.verbose_name} {only}" if only else f"{len(places):,} {opts.verbose_name_plural}"
    return page.render(f"{action.label}: {what}")


def run_add(model_admin: BaseAdmin, request: HttpRequest) -> HttpResponse:
    name, form_id = model_admin.add_action, request.POST.get("form_id", "")[:32]
    made_before = request.session.get(MADE, [])
    if form_id and (target := dict(made_before).get(form_id)):
        messages.info(request, "That form was sent already, so nothing new was made.")
        return HttpResponseRedirect(model_admin.url(place=Place(None, target)))
    page = ActionPage(model_admin, request, name, [Place(None, "")], model_admin.url())
    if (results := page.perform()) is None:
        return page.render(f"Add {model_admin.opts.verbose_name}")
    if not results:
        raise page.errors[0]
    if shown := model_admin.show_result(request, name, results[0]):
        request.session[MADE] = [*made_before, [form_id, results[0].target]][-MAX_MADE:]
        return model_admin.render_detail(request, Place(None, results[0].target), shown)
    page.report()
    made = results[0].value
    return HttpResponseRedirect(model_admin.url(place=Place(made.queue, made.id)))
