"""The jump-to box, the help dialogs and the choice of time zone."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from django import forms
from django.http import HttpRequest, HttpResponse

from queuecore.errors import QueueError
from queuecore.ops.inspect.search import HELP, quote
from queuedeck.auth.access import Caller
from queuedeck.dashboard.guard import guarded
from queuedeck.dashboard.navigation import ACCOUNT_PAGES, PAGES, TEAM_PAGE
from queuedeck.dashboard.preferences import ZONE_COOKIE
from queuedeck.dashboard.responses import dialog, fragment, toast
from queuedeck.services.forms.fields import PARSED_FIELDS, ZoneField
from queuedeck.services.queries.scope import visible_queues
from queuedeck.services.queries.search import search_jobs
from queuedeck.templatetags.queuedeck_links import link

MAX_QUEUES = 6
SHORTCUTS = (
    ("Ctrl K", "Jump to a page, a queue or a job"),
    ("/", "Search"),
    ("j k", "Next and previous row; Enter opens it"),
    ("x", "Tick the row; Shift and a click tick a range"),
    ("r c s e", "Retry, cancel, reschedule or edit the job; each asks first"),
    ("a", "Add a job or a scheduler"),
    ("n u", "Next page; up to the list"),
    ("f", "Freeze or resume live refresh"),
    ("Shift", "With a click on Retry or the like: give a reason first"),
    ("Esc", "Close, or clear the ticks"),
)


class Place(NamedTuple):
    icon: str
    label: str
    note: str
    url: str


@guarded()
def jump(request: HttpRequest, caller: Caller) -> HttpResponse:
    typed = request.GET.get("q", "")
    return fragment(request, "parts/jump", typed=typed, places=list(_places(caller, typed.strip())))


def _places(caller: Caller, text: str) -> Iterator[Place]:
    folded = text.casefold()
    team = [TEAM_PAGE] * caller.may("team")
    for name, label, key in (*PAGES, *ACCOUNT_PAGES, *team):
        if f" {folded}" in f" {label.casefold()}":
            yield Place("arrow", label, key and f"g {key}", link(name))
    if not text:
        return
    # With Redis down, the box still leads to pages.
    with suppress(QueueError):
        names = [name for name in visible_queues(caller) if folded in name.casefold()]
        names.sort(key=lambda name: (not name.casefold().startswith(folded), len(name)))
        for name in names[:MAX_QUEUES]:
            yield Place("queue", name, "Queue", link("queue", name))
        for job in search_jobs(caller, f"id:{quote(text)}", limit=5, seconds=0.05).jobs:
            note = f"{job.state} in {job.queue}"
            yield Place("info", f"{job.name} #{job.id}", note, link("job", job.queue, job.id))
    yield Place("search", f"Search all jobs for “{text}”", "", link("jobs", q=text))


@guarded()
def shortcuts(request: HttpRequest, caller: Caller) -> HttpResponse:
    rows = [(keys.split(), meaning) for keys, meaning in SHORTCUTS]
    return dialog(request, caller, "shortcuts", "Keyboard shortcuts", rows=rows, places=PAGES)


@guarded()
def search_help(request: HttpRequest, caller: Caller) -> HttpResponse:
    return dialog(request, caller, "search_help", "Search syntax", search_help=HELP)


@guarded()
def reading(request: HttpRequest, caller: Caller) -> HttpResponse:
    """How a field reads the text that is being typed in it."""
    field = PARSED_FIELDS.get(request.GET.get("kind", ""))
    text = (
        field().reading(request.GET.get("text", ""), request.GET.get("zone", "")) if field else ""
    )
    return HttpResponse(text, content_type="text/plain; charset=utf-8")


class ZoneForm(forms.Form):
    zone = ZoneField(required=False, help_text="Leave it empty to follow this browser.")


@guarded("GET", "POST")
def zone(request: HttpRequest, caller: Caller) -> HttpResponse:
    data = request.POST if request.method == "POST" else None
    form = ZoneForm(data, initial={"zone": request.COOKIES.get(ZONE_COOKIE, "")})
    form.fields["zone"].widget.attrs["autofocus"] = True
    if not form.is_valid():
        return dialog(request, caller, "zone", "Time zone", 400 if form.errors else 200, form=form)
    name = form.cleaned_data["zone"]
    response = toast(request, f"Times are now shown in {name or 'the zone of this browser'}.")
    lifetime = 365 * 86400 if name else 0
    response.set_cookie(ZONE_COOKIE, name, lifetime, path=link("overview"), samesite="Lax")
    return response
