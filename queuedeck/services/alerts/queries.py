"""Alerts and rules as a caller may see them. They are in SQL, so Redis may be down."""

from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta

from django.db.models import Count, QuerySet

from queuecore.errors import NotFound
from queuedeck.auth.access import Caller, Permission
from queuedeck.models.alerts import Alert, AlertRule
from queuedeck.services.alerts import delivery
from queuedeck.services.alerts.checking import silent_until
from queuedeck.services.alerts.messages import link_label
from queuedeck.services.alerts.rules import EVERY_QUEUE, all_rules, describe
from queuedeck.services.catalogue import offered
from queuedeck.services.queries.listing import Listing, newest_first, page_rows
from queuedeck.sql import is_row_id

STATUSES = ("firing", "resolved")


@dataclass(frozen=True)
class MessageView:
    channel: str
    kind: str  # "firing" or "resolved"
    status: str  # "waiting", "sent" or "failed"
    attempts: int
    sent_at: datetime | None
    error: str


@dataclass(frozen=True)
class AlertView:
    id: int
    rule: str
    rule_id: int
    when: str
    queue: str | None
    status: str
    summary: str
    detail: str
    value: float | None
    since: datetime
    fired_at: datetime
    recovering: bool  # Its condition has gone, but not yet for long enough.
    resolved_at: datetime | None
    lasted: timedelta | None
    resolution: str
    silenced_until: datetime | None
    silenced_by: str
    path: str
    link_label: str
    actions: tuple[str, ...]
    messages: list[MessageView] = field(default_factory=list)  # Only for one alert, not in lists.


@dataclass(frozen=True)
class RuleView:
    id: int
    name: str
    queue: str
    exclude: list[str]
    when: str
    above: float | None
    for_ms: int
    channels: list[str] | None
    enabled: bool
    silenced_until: datetime | None
    description: str
    actions: tuple[str, ...]


def visible_alerts(caller: Caller, statuses: tuple[str, ...] = STATUSES) -> QuerySet[Alert]:
    caller.require(Permission.VIEW)
    alerts = Alert.objects.filter(status__in=statuses)
    if caller.is_limited:
        names = alerts.values_list("queue", flat=True).distinct()
        alerts = alerts.filter(queue__in=[name for name in names if not name or caller.sees(name)])
    return alerts


def list_alerts(
    caller: Caller,
    status: str | None = None,
    queue: str | None = None,
    cursor: str | None = None,
    limit: int | None = None,
) -> Listing[AlertView]:
    """Newest first."""
    alerts = visible_alerts(caller, (status,) if status else STATUSES)
    if queue:
        caller.require(Permission.VIEW, queue)
        alerts = alerts.filter(queue=queue)
    page = newest_first(alerts.select_related("rule"), cursor, page_rows(limit, 50))
    return Listing([alert_view(caller, alert) for alert in page.items], page.next)


def count_firing(caller: Caller) -> dict[int, int]:
    """By the id of the rule."""
    return dict(visible_alerts(caller, ("firing",)).values_list("rule").annotate(Count("pk")))


def failing_channels(caller: Caller) -> dict[str, str]:
    """The last error of each channel that messages are waiting for."""
    caller.require(Permission.VIEW)
    failing = delivery.waiting(datetime.now(UTC)).exclude(error="")
    return dict(failing.values_list("channel", "error").distinct())


def open_alert(caller: Caller, alert_id: str) -> Alert:
    caller.require(Permission.VIEW)
    alerts = Alert.objects.filter(status__in=STATUSES).select_related("rule")
    alert = alerts.filter(pk=alert_id).first() if is_row_id(alert_id) else None
    if alert is None or (alert.queue and not caller.sees(alert.queue)):
        raise NotFound(f"There is no alert {alert_id!r}.")
    return alert


def get_alert(caller: Caller, alert_id: str) -> AlertView:
    alert = open_alert(caller, alert_id)
    messages = [
        MessageView(one.channel, one.kind, one.status, one.attempts, one.sent_at, one.error)
        for one in alert.messages.order_by("pk")
    ]
    return replace(alert_view(caller, alert), messages=messages)


def manages(caller: Caller, pattern: str) -> bool:
    """Whether the caller may look after alerts for every queue that the pattern stands for."""
    return caller.may(Permission.ALERTS, pattern)  # Only a * in a scope matches a * here.


def alert_view(caller: Caller, alert: Alert) -> AlertView:
    now = datetime.now(UTC)
    may_silence = alert.status == "firing" and manages(caller, alert.queue or EVERY_QUEUE)
    return AlertView(
        id=alert.pk,
        rule=alert.rule.name,
        rule_id=alert.rule_id,
        when=alert.when,
        queue=alert.queue or None,
        status=alert.status,
        summary=alert.summary,
        detail=""
        if caller.is_hooked
        else alert.detail,  # The hook may hide the job that it quotes.
        value=alert.value,
        since=alert.since,
        fired_at=alert.fired_at,
        recovering=bool(alert.clear_since and not alert.resolved_at),
        resolved_at=alert.resolved_at,
        lasted=alert.clear_since - alert.since if alert.resolved_at else None,
        resolution=alert.resolution,
        silenced_until=silent_until(alert, now),
        silenced_by=alert.silenced_by
        if alert.silenced_until and alert.silenced_until > now
        else "",
        path=alert.path,
        link_label=link_label(alert),
        actions=("silence_alert",) if may_silence else (),
    )


def _sees_rule(caller: Caller, rule: AlertRule) -> bool:
    """Another's pattern could name a hidden queue."""
    return rule.queue == EVERY_QUEUE or caller.sees(rule.queue)


def list_rules(caller: Caller) -> Listing[RuleView]:
    caller.require(Permission.VIEW)
    return Listing([rule_view(caller, rule) for rule in all_rules() if _sees_rule(caller, rule)])


def open_rule(caller: Caller, rule_id: str) -> AlertRule:
    caller.require(Permission.VIEW)
    rule = all_rules().filter(pk=rule_id).first() if is_row_id(rule_id) else None
    if rule is None or not _sees_rule(caller, rule):
        raise NotFound(f"There is no alert rule {rule_id!r}.")
    return rule


def rule_view(caller: Caller, rule: AlertRule) -> RuleView:
    is_silenced = rule.silenced_until and rule.silenced_until > datetime.now(UTC)
    is_theirs = manages(caller, rule.queue)  # Then their edit must keep its exceptions.
    return RuleView(
        id=rule.pk,
        name=rule.name,
        queue=rule.queue,
        exclude=rule.exclude if is_theirs else list(filter(caller.sees, rule.exclude)),
        when=rule.when,
        above=rule.above,
        for_ms=rule.for_ms,
        channels=rule.channels,
        enabled=rule.enabled,
        silenced_until=rule.silenced_until if is_silenced else None,
        description=describe(rule),
        actions=offered(caller, "rule", None, "saved") if is_theirs else (),
    )
