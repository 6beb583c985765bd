"""Addresses of pages, and the buttons that start actions."""

from collections.abc import Collection
from functools import lru_cache
from html import escape
from typing import Any
from urllib.parse import urlencode

from django import template
from django.urls import reverse
from django.utils.safestring import SafeString

from queuecore.ops.inspect.search.query import quote
from queuedeck import urlnames
from queuedeck.connections import split_name
from queuedeck.services.actions import get_action
from queuedeck.services.queries.summaries import JobSummary
from queuedeck.templatetags.queuedeck_pages import icon

register = template.Library()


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


@register.filter
def children_query(job: JobSummary) -> str:
    return f"parent:{quote(f'{split_name(job.queue)[1]}/{job.id}')}"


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
    attributes = f'hx-{"post" if action.at_once and not ask else "get"}="'
    attributes += f'{escape(action_url(name, queue, target, **query))}"'
    if action.key:
        attributes += f' data-key="{action.key}"'
    picture = icon(action.icon)
    if look == "icon":
        return SafeString(f'<button {attributes} title="{label}">{picture}</button>')
    classes = f"{look} danger" if action.destructive else look
    return SafeString(f'<button class="{classes}" {attributes}>{picture}{label}</button>')


@register.simple_tag
def buttons(
    wanted: str, offered: Collection[str], queue: str | None, target: object = "", look: str = "btn"
) -> SafeString:
    """A button for each of the wanted actions that the caller may do."""
    return SafeString(
        "".join(button(name, queue, target, look) for name in wanted.split() if name in offered)
    )


@lru_cache(maxsize=1024)
def _placed(places: str, offered: tuple[str, ...]) -> list[str]:
    """Those that need no input come first, and destructive ones last."""
    placed = [action for action in map(get_action, offered) if action.button in places.split()]
    placed.sort(key=lambda action: (action.destructive, bool(action.arguments)))
    return [action.name for action in placed]


@register.simple_tag
def buttons_in(
    places: str, offered: Collection[str], queue: str | None, target: object = "", look: str = "btn"
) -> SafeString:
    """A button for each offered action that declares one of these places as its `button`."""
    return buttons(" ".join(_placed(places, tuple(offered))), offered, queue, target, look)


@register.simple_tag
def job_buttons(job: JobSummary, places: str, look: str = "btn") -> SafeString:
    """Running a job again that did not fail may repeat its effects, so that asks first."""

    def one(name: str) -> str:
        is_retry, is_failed = name == "retry_job", job.state == "failed"
        classes = "btn primary" if is_retry and is_failed and look == "btn" else look
        return button(name, job.queue, job.id, classes, ask=is_retry and not is_failed)

    return SafeString("".join(map(one, _placed(places, tuple(job.actions)))))
