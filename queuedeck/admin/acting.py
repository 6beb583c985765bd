"""An action's form, its confirmation and its result, derived from its declaration."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from django import forms
from django.contrib import messages
from django.contrib.admin.helpers import AdminForm
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.utils import timezone

from queuecore.errors import InvalidInput, NotFound, QueueError, RedisUnavailable
from queuedeck import exactjson
from queuedeck.actions import Action, Result, confirmation, get_action, perform
from queuedeck.admin.rows import Place, caller_of
from queuedeck.errors import Forbidden

if TYPE_CHECKING:
    from queuedeck.admin.base import DoorAdmin

# What the confirmation page hands on, to be seen as the same request again.
CARRIED = ("action", "index", "_selected_action", "select_across", "from_page")
MESSAGES_SHOWN = 5


class ActionPage:
    """Asks until the form is valid and the question that was answered is about its values."""

    def __init__(
        self,
        model_admin: DoorAdmin,
        request: HttpRequest,
        action: Action,
        back: str,
        initial: dict[str, Any] | None = None,
        first_fields: dict[str, forms.Field] | None = None,
    ) -> None:
        self.model_admin, self.request, self.action, self.back = model_admin, request, action, back
        self.is_sent = "confirm" in request.POST
        self.form: Any = action.form_class()(
            request.POST if self.is_sent else None, initial=initial
        )
        self.form.fields = {**(first_fields or {}), **self.form.fields}
        self.form.fields.pop("idempotency_key", None)
        for field in self.form.fields.values():
            if isinstance(field, forms.DateTimeField):
                field.help_text = f"{field.help_text} In {timezone.get_current_timezone_name()}."
        self.hidden = [(name, value) for name in CARRIED for value in request.POST.getlist(name)]

    @property
    def arguments(self) -> dict[str, Any]:
        if self.is_sent:
            return dict(self.form.cleaned_data)
        return {field.name: field.initial for field in self.form if field.initial is not None}

    def is_confirmed(self) -> bool:
        if not (self.is_sent and self.form.is_valid()):
            return False
        changes_the_question = self.action.confirm and self.action.arguments
        return not changes_the_question or self.request.POST["confirm"] == self._fingerprint()

    def refuse(self, error: InvalidInput) -> None:
        name = getattr(error, "argument", None)
        self.form.add_error(name if name in self.form.fields else None, str(error))

    def render(self, title: str, ask: Callable[[], Sequence[str]] = tuple) -> HttpResponse:
        questions: Sequence[str] = ()
        try:
            if not self.form.errors:
                questions = ask()
        except InvalidInput as error:
            if self.is_sent:  # Before that, a required value is simply not typed yet.
                self.refuse(error)
        fieldsets: Any = [(None, {"fields": list(self.form.fields)})]
        return self.model_admin.render(
            self.request,
            "action",
            400 if self.form.errors else 200,
            title=title,
            action=self.action,
            adminform=AdminForm(self.form, fieldsets, {}),
            questions=questions,
            answer=self._fingerprint() if questions else "yes",
            button=self._button(bool(questions)),
            hidden=self.hidden,
            back=self.back,
        )

    def _button(self, has_asked: bool) -> str:
        if self.action.confirm:
            return f"Yes, {self.action.label.lower()}" if has_asked else "Continue"
        return "Save" if self.action.label.startswith("Edit") else self.action.label

    def _fingerprint(self) -> str:
        values = {
            name: v for name, v in self.arguments.items() if name != "reason" and v is not None
        }
        return hashlib.sha256(exactjson.render(values).encode()).hexdigest()


def run_on_rows(
    model_admin: DoorAdmin, request: HttpRequest, name: str, places: Sequence[Place]
) -> HttpResponse:
    caller, action = caller_of(request), get_action(name)
    if not places or (len(places) > 1 and name not in model_admin.list_actions):
        raise InvalidInput(f"Choose one {model_admin.opts.verbose_name}.")
    for queue in {place.queue for place in places}:
        caller.require(action.permission, queue)
    only = places[0] if len(places) == 1 else None
    on_its_page = only and "from_page" in request.POST
    back = model_admin.url(place=only) if on_its_page else request.get_full_path()
    initial = model_admin.initial(request, name, only) if only else None
    which = model_admin.queue_field(request, name, only) if only else None
    page = ActionPage(
        model_admin, request, action, back, initial, {"queue": which} if which else {}
    )

    if page.is_confirmed():
        results, errors = _perform_each(page, places)
        if results or not isinstance(errors[0], InvalidInput):
            if only and results and (shown := model_admin.show_result(request, name, results[0])):
                return model_admin.render_detail(request, only, shown)
            _report(request, results, errors)
            is_gone = on_its_page and results and action.destructive and results[0].value is None
            return HttpResponseRedirect(model_admin.url() if is_gone else back)
        page.refuse(errors[0])

    def ask() -> list[str]:
        if not action.confirm:
            return [] if only else [str(place) for place in places]
        return [_question(page, place) for place in places]

    opts = model_admin.opts
    what = f"{opts.verbose_name} {only}" if only else f"{len(places):,} {opts.verbose_name_plural}"
    return page.render(f"{action.label}: {what}", ask)


def run_add(model_admin: DoorAdmin, request: HttpRequest) -> HttpResponse:
    name = model_admin.add_action
    page = ActionPage(
        model_admin, request, get_action(name), model_admin.url(), None, model_admin.place_fields()
    )
    if page.is_confirmed():
        arguments = page.arguments
        place = Place(arguments.pop("queue", None), arguments.pop("target", ""))
        try:
            result = perform(caller_of(request), name, *place, arguments)
        except InvalidInput as error:
            page.refuse(error)
        else:
            if shown := model_admin.show_result(request, name, result):
                return model_admin.render_detail(request, Place(None, result.target), shown)
            messages.success(request, result.message)
            made = Place(result.value.queue, result.value.id)
            return HttpResponseRedirect(model_admin.url(place=made))
    return page.render(f"Add {model_admin.opts.verbose_name}")


def _question(page: ActionPage, place: Place) -> str:
    try:
        return confirmation(caller_of(page.request), page.action.name, *place, page.arguments) or ""
    except NotFound as error:
        return str(error)  # It has gone since the list was drawn. The others are still there.


def _perform_each(
    page: ActionPage, places: Sequence[Place]
) -> tuple[list[Result], list[QueueError]]:
    results: list[Result] = []
    errors: list[QueueError] = []
    caller, arguments = caller_of(page.request), page.arguments
    chosen = arguments.pop("queue", None)
    for queue, target in places:
        try:
            results.append(perform(caller, page.action.name, queue or chosen, target, arguments))
        except QueueError as error:
            errors.append(error)
            if isinstance(error, RedisUnavailable):
                break  # Each further row would only wait out the same timeout.
    if not results and isinstance(errors[0], Forbidden | RedisUnavailable):
        raise errors[0]
    return results, errors


def _report(request: HttpRequest, results: list[Result], errors: list[QueueError]) -> None:
    for level, texts, rest in (
        (messages.SUCCESS, [result.message for result in results], "done"),
        (messages.ERROR, [str(error) for error in errors], "refused"),
    ):
        if more := max(len(texts) - MESSAGES_SHOWN, 0):
            texts = [*texts[:MESSAGES_SHOWN], f"{more:,} more were {rest}."]
        if texts:
            messages.add_message(request, level, " ".join(texts))
