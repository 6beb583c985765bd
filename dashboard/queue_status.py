"""A queue's condition in a word, and its counts as links."""

from typing import Any

from django.utils.safestring import SafeString

from queuecore.model.queue_settings import Retention
from queuecore.model.states import STATES
from queuedeck.services.queries.charts import Drain
from queuedeck.services.queries.queues import QueueView
from queuedeck.templatetags.queuedeck_links import link
from queuedeck.templatetags.queuedeck_pages import span
from queuedeck.wording import counted


def needs_attention(view: QueueView) -> bool:
    is_blocked = any(blocker.kind.tone != "info" for blocker in view.blockers)
    return bool(view.problem or view.expired_leases or is_blocked)


def status_badges(view: QueueView) -> SafeString:
    badges = [(blocker.kind.tone, blocker.kind.label) for blocker in view.blockers]
    if view.expired_leases:
        badges.append(("bad", counted(view.expired_leases, "expired lease")))
    if view.problem:
        badges.append(("bad", "Unreadable"))
    if not badges:
        is_served = view.workers or view.counts["active"]
        badges = [("good", "Running") if is_served else ("plain", "Idle")]
    return SafeString(
        " ".join(f'<span class="badge {tone}">{text}</span>' for tone, text in badges)
    )


def drain_words(drain: Drain) -> str:
    if drain.trend == "draining" and drain.seconds is not None:
        return f"Drains in about {span(drain.seconds)}"
    return {"growing": "Growing", "steady": "Steady"}.get(drain.trend, "")


def blocker_context(view: QueueView | None) -> dict[str, Any]:
    """The context of parts/blockers.html and parts/queue_menu.html."""
    return {"view": view, "pause": view and view.pause}


def state_links(
    counts: dict[str, int], queue: str | None, chosen: str | None = None, q: str = ""
) -> list[dict[str, Any]]:
    return [
        {
            "name": state,
            "label": state.replace("-", " ").capitalize(),
            "count": counts[state],
            "url": link("jobs", queue=queue, state=state, q=q),
            "chosen": state == chosen,
        }
        for state in STATES
    ]


def retention_words(policy: Retention | None) -> str:
    bounds = []
    if policy and policy.age is not None:
        bounds.append(f"for {span(policy.age)}")
    if policy and policy.count is not None:
        bounds.append(f"at most {counted(policy.count, 'job')}")
    return ", ".join(bounds).capitalize() or "No limit"
