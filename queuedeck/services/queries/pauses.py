"""Who paused a queue. Redis holds the tag of the audit entry whose pause is in force."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from zlib import crc32

from django.db.models import Exists, OuterRef

from queuecore import ops
from queuecore.ops.manage.pauses import PauseTag, is_paused_since, pause_tags
from queuedeck.auth.access import Caller
from queuedeck.connections import by_alias, get_connection, get_queue
from queuedeck.models import AuditEntry
from queuedeck.sql import is_row_id, storable


@dataclass(frozen=True)
class PauseView:
    """With no actor, the pause was made outside the console."""

    actor: str = ""
    at: datetime | None = None
    reason: str = ""

    @property
    def origin(self) -> str:
        """Follows "Paused", or "Paused 5m ago"."""
        if not self.actor:
            return "outside the console"
        return f"by {self.actor}: {self.reason}" if self.reason else f"by {self.actor}"


def pause_tag(entry: AuditEntry) -> str:
    """With its actor, since another database may have an entry of the same number."""
    return f"{entry.pk}:{crc32(entry.actor.encode())}"


def paused_by(caller: Caller, queues: Iterable[str]) -> dict[str, PauseView]:
    """A queue is left out if it is not paused, or if there is no telling who paused it."""
    tags = _read_tags(filter(caller.sees, queues))
    if not tags:
        return {}  # Even a query for nothing takes a millisecond to build.
    numbers = (tag.text.partition(":")[0] for tag in tags.values() if tag.text)
    rows = AuditEntry.objects.filter(pk__in=list(filter(is_row_id, numbers)), action="pause_queue")
    entries = {(entry.queue, pause_tag(entry)): entry for entry in rows}
    earlier = _paused_before_tags([name for name, tag in tags.items() if tag.text is None])
    found = {}
    for name, tag in tags.items():
        if entry := earlier.get(storable(name)):
            queue = get_queue(name)
            if ops.run(queue, is_paused_since, entry.at):
                found[name] = PauseView(entry.actor, entry.at, entry.reason)
        elif not tag.text:
            found[name] = PauseView()
        elif tag.is_certain and (entry := entries.get((storable(name), tag.text or ""))):
            found[name] = PauseView(entry.actor, entry.at, entry.reason)
    return found


def _read_tags(names: Iterable[str]) -> dict[str, PauseTag]:
    return {
        full_names[own]: tag
        for alias, full_names in by_alias({name: name for name in names}).items()
        for own, tag in ops.run(get_connection(alias), pause_tags, full_names).items()
    }


def _paused_before_tags(names: list[str]) -> dict[str, AuditEntry]:
    """Version 0.1 left no tag, so its first pause after its last resume may be the present one."""
    done = AuditEntry.objects.filter(outcome=AuditEntry.Outcome.DONE)
    resumes = done.filter(
        queue=OuterRef("queue"),
        action__in=["resume_queue", "obliterate_queue"],
        pk__gt=OuterRef("pk"),
    )
    pauses = done.filter(
        ~Exists(resumes), queue__in=list(map(storable, names)), action="pause_queue"
    )
    return {entry.queue: entry for entry in pauses.order_by("-pk")}
