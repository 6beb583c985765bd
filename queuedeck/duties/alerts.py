"""Checks the alert rules, and tells an outside watchdog that it has. It only reads Redis."""

import logging
import time
from datetime import UTC, datetime
from http.client import HTTPException
from urllib.request import urlopen

from queuecore.errors import QueueError
from queuedeck.auth.access import Caller
from queuedeck.conf import get_config
from queuedeck.connections import all_connections, join_name
from queuedeck.duties import Duty, Turn
from queuedeck.duties.surveys import survey
from queuedeck.services.alerts import causes, checking, delivery
from queuedeck.services.alerts.rules import create_default_rules
from queuedeck.services.alerts.snapshot import Snapshot, UnchangedQueue

logger = logging.getLogger("queuedeck.alerts")

PING_SECONDS, PRUNE_SECONDS = 60, 3600
PING_TIMEOUT = 5


def run(turn: Turn) -> None:
    now = datetime.now(UTC)
    if "causes" not in turn.memory:
        create_default_rules()  # A release may bring a new one without a migration.
        turn.memory["causes"] = causes.read_so_far()
    checking.check(Snapshot(Caller.system("duty"), now, _resting(turn)), turn.memory["causes"])
    if _is_due(turn, "prune", PRUNE_SECONDS):
        checking.prune(now)
    url = get_config().alert_watchdog_url
    # The ping says that an alert would reach someone, so a channel that stays down stops it too.
    if url and _is_due(turn, "ping", PING_SECONDS) and not delivery.stuck(now).exists():
        _ping(url)


def _resting(turn: Turn) -> dict[str, UnchangedQueue]:
    earlier, resting = turn.memory.get("resting", {}), {}
    for alias in all_connections():
        try:
            glances = survey(turn, alias).queues
        except QueueError:
            continue  # The check itself meets the error, and knows what it means for each alert.
        for own, glance in glances.items():
            if not glance.is_under_way:
                rest = earlier.get(name := join_name(alias, own))
                resting[name] = (
                    rest if rest and rest.stamp == glance.stamp else UnchangedQueue(glance.stamp)
                )
    turn.memory["resting"] = resting
    return resting


def _is_due(turn: Turn, name: str, seconds: float) -> bool:
    if is_due := time.monotonic() >= turn.memory.get(name, 0):
        turn.memory[name] = time.monotonic() + seconds
    return bool(is_due)


def _ping(url: str) -> None:
    try:
        urlopen(url, timeout=PING_TIMEOUT).close()
    except (OSError, HTTPException) as error:
        # Only the kind of error, since its text may quote the URL.
        why = getattr(error, "code", type(error).__name__)
        logger.warning("The watchdog was not reached: %s", why, extra={"action": "ping_failed"})


DUTY = Duty(run, every=5, missed="Alert rules are not being checked.")
