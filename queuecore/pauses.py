"""Whose pause it is. A pause can carry a tag, which holds until any client resumes the queue."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from queuecore.base import QueueRef
from queuecore.events import LOOK_BACK, read_events
from queuecore.scripts import Script
from queuecore.status import for_each_queue
from queuecore.steps import Steps, command
from queuecore.throttling import PAUSE

if TYPE_CHECKING:
    from queuecore.connection import BaseConnection

PAUSE_TAG = Script("pause_tag")
# Between a request to pause and its event, by the clocks of two machines.
MAX_CLOCK_GAP = timedelta(seconds=3)


@dataclass(frozen=True, slots=True)
class PauseTag:
    text: str | None  # Empty if the present pause has no tag. None if no pause ever had one.
    is_certain: bool = True  # False if Redis no longer shows whether it was resumed since.


def pause_with_tag(queue: QueueRef, tag: str) -> Steps[bool]:
    """As `pause`. False if the queue was paused already, and that pause then keeps its own tag."""
    while not (yield from PAUSE(queue, "pause", tag))[0]:
        pass
    stored = yield from command(queue, "HGET", queue.meta, "ext.pause")
    return bool(stored) and stored.partition(" ")[0] == tag


def pause_tags(connection: "BaseConnection", names: Iterable[str]) -> Steps[dict[str, PauseTag]]:
    """Queues that are not paused are left out."""
    found = {}
    for queue, (stored, since) in (yield from for_each_queue(connection, names, PAUSE_TAG)).items():
        if stored is None:
            found[queue.name] = PauseTag(None)
            continue
        tag, _, event_id = stored.partition(" ")
        if since == "unknown" and event_id:
            since = yield from _since(queue, event_id)
        is_untagged = not tag or since == "resumed"
        found[queue.name] = PauseTag("") if is_untagged else PauseTag(tag, since == "same")
    return found


def is_paused_since(queue: QueueRef, moment: datetime) -> Steps[bool]:
    """For a pause with no tag: whether the events show one at that moment, and no resume since."""
    after = int((moment - MAX_CLOCK_GAP).timestamp() * 1000)
    events = yield from read_events(queue, str(after), LOOK_BACK)
    switches = [event for event in events if event.name in ("paused", "resumed")]
    if len(events) == LOOK_BACK or not switches or switches[0].time > moment + MAX_CLOCK_GAP:
        return False
    return all(event.name == "paused" for event in switches)


def _since(queue: QueueRef, event_id: str) -> Steps[str]:
    """What pause_tag.lua cannot tell for a large `meta`, from the events after the pause's own."""
    events = yield from read_events(queue, event_id, LOOK_BACK)
    if any(event.name == "resumed" for event in events):
        return "resumed"
    is_kept = yield from command(queue, "XRANGE", queue.key("events"), event_id, event_id)
    return "same" if is_kept and len(events) < LOOK_BACK else "unknown"
