"""Sends the messages that are due, and tries again when a channel is down."""

import logging
import uuid
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta

from django.db.models import Exists, F, OuterRef, Q, QuerySet

from queuedeck.conf import get_config
from queuedeck.models.alerts import Alert, AlertMessage
from queuedeck.services.alerts import channels, messages
from queuedeck.sql import storable

logger = logging.getLogger("queuedeck.alerts")

CLAIM_FOR = timedelta(seconds=3 * channels.SEND_SECONDS)
FIRST_RETRY, MAX_RETRY = timedelta(seconds=5), timedelta(minutes=5)
GIVE_UP_AFTER = 300  # Attempts, which take about a day.
STUCK_AFTER = 7  # Attempts, which take about five minutes.
MAX_SINGLY = 5  # More alerts of one rule at once are summed up in one message.
MAX_DUE = 1000

Status = AlertMessage.Status


def waiting(now: datetime) -> QuerySet[AlertMessage]:
    """The messages that are to be sent. A silence holds back those of firing alerts."""
    silenced = Q(alert__silenced_until__gt=now) | Q(alert__rule__silenced_until__gt=now)
    unsent = AlertMessage.objects.filter(status=Status.WAITING)
    return unsent.exclude(silenced & Q(kind=Alert.Status.FIRING))


def stuck(now: datetime) -> QuerySet[AlertMessage]:
    return waiting(now).filter(attempts__gte=STUCK_AFTER)


def deliver(
    held: Callable[[], bool] = lambda: True,
    clock: Callable[[], datetime] = lambda: datetime.now(UTC),
) -> None:
    now = clock()
    # An alert's "resolved" must not arrive before its "firing".
    earlier = AlertMessage.objects.filter(
        status=Status.WAITING, alert=OuterRef("alert"), channel=OuterRef("channel")
    ).filter(pk__lt=OuterRef("pk"))
    due = waiting(now).filter(~Exists(earlier), due_at__lte=now).select_related("alert__rule")
    down: dict[str, str] = {}
    for batch in _batches(list(due.order_by("due_at", "pk")[:MAX_DUE])):
        if not held():
            return
        if batch := _claim(batch, clock()):
            channel = batch[0].channel
            # One attempt in a run, or a channel that hangs would keep the others waiting.
            if error := down.get(channel) or _send(batch):
                down[channel] = error
            _settle(batch, error, clock())


def _batches(due: list[AlertMessage]) -> Iterator[list[AlertMessage]]:
    groups: dict[tuple[str, int, str], list[AlertMessage]] = {}
    for message in due:
        groups.setdefault((message.channel, message.alert.rule_id, message.kind), []).append(
            message
        )
    for (channel, _, _), group in groups.items():
        is_gone = channel not in get_config().alert_channels
        if is_gone or (len(group) > MAX_SINGLY and not channels.tracks_incidents(channel)):
            yield group
        else:
            yield from ([message] for message in group)


def _claim(batch: list[AlertMessage], now: datetime) -> list[AlertMessage]:
    """Those that no other process has taken. If this one dies, they fall due again."""
    claim = uuid.uuid4().hex
    rows = AlertMessage.objects.filter(pk__in=[message.pk for message in batch])
    rows.filter(status=Status.WAITING, due_at__lte=now).update(
        claim=claim, due_at=now + CLAIM_FOR, attempts=F("attempts") + 1
    )
    ours = set(rows.filter(claim=claim).values_list("pk", flat=True))
    return [message for message in batch if message.pk in ours]


def _send(batch: list[AlertMessage]) -> str:
    channel = batch[0].channel
    if channel not in get_config().alert_channels:
        return "The channel is not in ALERT_CHANNELS."
    alerts = [message.alert for message in batch]
    if error := channels.send(channel, messages.about(alerts, batch[0].kind)):
        logger.warning(
            "An alert did not reach %s: %s", channel, error, extra={"action": "alert_undelivered"}
        )
    return error


def _settle(batch: list[AlertMessage], error: str, now: datetime) -> None:
    rows = AlertMessage.objects.filter(pk__in=[message.pk for message in batch])
    if not error:
        rows.update(status=Status.SENT, sent_at=now, claim="", error="")
        return
    failures = min(message.attempts for message in batch)
    wait = min(FIRST_RETRY * 2 ** min(failures, 10), MAX_RETRY)
    rows.update(due_at=now + wait, claim="", error=storable(error, 500))
    rows.filter(attempts__gte=GIVE_UP_AFTER).update(status=Status.FAILED)
