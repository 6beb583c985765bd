"""Addresses of pages, and the buttons that start actions."""

from collections.abc import Collection
from html import escape
from typing import Any
from urllib.parse import urlencode

from django import template
from django.urls import reverse
from django.utils.safestring import SafeString

from queuedeck import urlnames
from queuedeck.services.actions import get_action
from queuedeck.services.queries.summaries import JobSummary
from queuedeck.templatetags.queuedeck_pages import icon

register = template.Library()

# These run on the click. Every other action opens a dialog first.
AT_ONCE = {
    *("retry_job", "promote_job", "resume_queue", "lift_rate_limit", "recover_leases"),
    *("pause_scheduler", "resume_scheduler", "repair_scheduler"),
    *("pause_worker", "resume_worker", "stop_operation"),
}
# By the verb that an action's name has first, or after "bulk".
ICONS = {
    **{verb: verb for verb in ("retry", "cancel", "reschedule", "promote", "prioritize", "delete")},
    **dict.fromkeys(("clean", "drain"), "clean"),
    **dict.fromkeys(("resume", "lift"), "play"),
    **dict.fromkeys(("recover", "repair"), "retry"),
    **dict.fromkeys(("edit", "save", "set"), "edit"),
    **dict.fromkeys(("add", "create"), "plus"),
    "pause": "pause",
    "hold": "pause",
    "stop": "stop",
    "revoke": "cancel",
    "run": "promote",
    "obliterate": "delete",
    "duplicate": "copy",
    "reveal": "eye",
    "import": "up",
    "export": "down",
}
JOB_ACTIONS = ("retry_job", "promote_job", "reschedule_job", "cancel_job")
KEYS = {"retry_job": "r", "cancel_job": "c", "reschedule_job": "s", "edit_job": "e"}


@register.filter
def segment(name: object) -> str:
    return urlnames.segment(str(name or ""))


def with_query(path: str, query: dict[str, Any]) -> str:
    given = {name: value for name, value in query.items() if value}
    return f"{path}?{urlencode(given, errors='replace')}" if given else path


@register.filter
def action_label(name: str) -> str:
    """An action's name in the audit log, where "Pause" alone would not say of what."""
    return name.replace("_", " ").capitalize()


@register.simple_tag
def link(page: str, *names: object, **query: Any) -> str:
    """Like {% url %}, with a query. Empty values are left out."""
    return with_query(reverse(f"queuedeck:{page}", args=names), query)


@register.simple_tag
def action_url(name: str, queue: str | None = "", target: object = "", **query: Any) -> str:
    return link("action", name, queue or "", target or "", **query)


@register.simple_tag
def button(
    name: str,
    queue: str | None = "",
    target: object = "",
    look: str = "btn",
    label: str = "",
    ask: bool = False,
    **query: Any,
) -> SafeString:
    """`look` is its classes, or "icon" for one with no text. The query fills in its dialog."""
    action = get_action(name)
    label = escape(label or action.label)
    attributes = f'hx-{"post" if name in AT_ONCE and not ask else "get"}="'
    attributes += f'{escape(action_url(name, queue, target, **query))}"'
    if name in KEYS:
        attributes += f' data-key="{KEYS[name]}"'
    picture = icon(ICONS[name.removeprefix("bulk_").partition("_")[0]])
    if look == "icon":
        return SafeString(f'<button {attributes} title="{label}">{picture}</button>')
    classes = f"{look} danger" if action.destructive else look
    return SafeString(f'<button class="{classes}" {attributes}>{picture}{label}</button>')


@register.simple_tag
def buttons(
    wanted: str, offered: Collection[str], queue: str | None, target: object = "", look: str = "btn"
) -> SafeString:
    """A button for each of the wanted actions that the door offers."""
    return SafeString(
        "".join(button(name, queue, target, look) for name in wanted.split() if name in offered)
    )


@register.simple_tag
def job_buttons(job: JobSummary, look: str = "btn") -> SafeString:
    """Running a job again that did not fail may repeat its effects, so that asks first."""
    names = [name for name in JOB_ACTIONS if name in job.actions]
    asks = {"retry_job": job.state != "failed"}
    return SafeString(
        "".join(button(name, job.queue, job.id, look, ask=asks.get(name, False)) for name in names)
    )
