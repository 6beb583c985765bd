"""Queues, their settings and their events."""

from dataclasses import dataclass
from datetime import timedelta
from operator import attrgetter

from queuecore.bands import Band
from queuedeck.actions import Result
from queuedeck.actions.arguments import Milliseconds, Text
from queuedeck.api.paging import PAGING, Limit, Page, cut
from queuedeck.api.routing import Ask, Section
from queuedeck.api.shapes import publish
from queuedeck.reads import events, queues
from queuedeck.reads.events import EventView
from queuedeck.reads.pauses import PauseView
from queuedeck.reads.queues import QueueView

# The actions would be a third of a list of queues, and /capabilities has them.
publish(QueueView, "Queue", actions=None, url=(str, lambda queue, links: links.queue(queue.name)))
publish(PauseView, "Pause")
publish(EventView, "Event")

section = Section("Queues")
settings = Section("Queue settings")
ONE = "/queues/{queue}"
WAIT = Milliseconds("timeout_ms", "How long to wait, up to 30,000. By default not at all.")


@dataclass(frozen=True)
class Removed:
    removed: int
    detail: str
    queue: QueueView


@dataclass(frozen=True)
class Recovered:
    recovered: int
    detail: str
    queue: QueueView


def _removed(result: Result) -> Removed:
    return Removed(result.count or 0, result.message, result.value)


def _recovered(result: Result) -> Recovered:
    return Recovered(result.count or 0, result.message, result.value)


@section.read("/queues", Page[QueueView], *PAGING)
def list_queues(ask: Ask, cursor: str | None, limit: int | None) -> Page[QueueView]:
    """List the queues by name, with their counts, their limits and what holds them back."""
    page = cut(ask, queues.list_queues(ask.caller), attrgetter("name"), cursor, limit)
    queues.add_pauses(ask.caller, page.results)
    return page


@section.read(ONE, QueueView)
def get_queue(ask: Ask, queue: str) -> QueueView:
    """Read one queue. It is found at once, even if it is not listed yet."""
    return queues.get_queue_view(ask.caller, queue)


section.action("POST", f"{ONE}/pause", "pause_queue", QueueView, example={"reason": "Upgrade"})
section.action("POST", f"{ONE}/resume", "resume_queue", QueueView)
section.action(
    "POST",
    f"{ONE}/clean",
    "clean_queue",
    Removed,
    present=_removed,
    example={"state": "completed", "grace_ms": 86_400_000},
)
section.action("POST", f"{ONE}/drain", "drain_queue", Removed, present=_removed)
section.action("POST", f"{ONE}/recover", "recover_leases", Recovered, present=_recovered)
section.action("DELETE", ONE, "obliterate_queue", None)


@section.read(
    f"{ONE}/events",
    Page[EventView],
    Text("after", "An event's id, or `now`. By default from the oldest that is kept.", default="0"),
    WAIT,
    Limit(usual=100),
)
def list_events(
    ask: Ask, queue: str, after: str, timeout_ms: int | None, limit: int | None
) -> Page[EventView]:
    """Follow a queue's events, oldest first. The stream has no end, so `next` is never null."""
    wait = timedelta(milliseconds=timeout_ms or 0)
    found = events.read_events(ask.caller, queue, after, limit, wait)
    return Page(found.items, ask.links.again(after=found.last_id))


settings.setting(
    f"{ONE}/concurrency",
    "set_concurrency",
    QueueView,
    example={"concurrency": 10},
    removal="Remove the cap on how many jobs run at once.",
)
settings.setting(
    f"{ONE}/rate-limit",
    "set_rate_limit",
    QueueView,
    example={"max": 100, "duration_ms": 60_000},
    removal="Remove the rate limit.",
)
settings.action("PUT", f"{ONE}/hold", "hold_queue", QueueView, example={"duration_ms": 60_000})
settings.action("DELETE", f"{ONE}/hold", "lift_rate_limit", None)
settings.setting(
    f"{ONE}/default-priority",
    "set_default_priority",
    QueueView,
    example={"priority": "normal"},
    removal="Give no priority to later jobs that state none.",
)


@settings.read(f"{ONE}/bands", Page[Band])
def list_bands(ask: Ask, queue: str) -> Page[Band]:
    """List the priority bands, most urgent first, with their ranges and counts."""
    return Page(queues.queue_bands(ask.caller, queue))


settings.setting(
    f"{ONE}/bands",
    "set_bands",
    QueueView,
    example={"bands": [{"name": "vip", "bandwidth": 1000}, {"name": "free", "bandwidth": 1000}]},
    removal="Remove the priority bands.",
)
settings.action(
    "PUT",
    f"{ONE}/retention",
    "set_retention",
    QueueView,
    example={"state": "completed", "age_ms": 86_400_000, "count": 10_000},
)
