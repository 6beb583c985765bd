"""One check of every rule: raises alerts, fires them and resolves them.

Every write is conditional or unique, so two processes that check at once still send one message.
"""

from collections import Counter
from collections.abc import Iterable
from datetime import datetime, timedelta

from django.db.models import Q

from queuedeck.models.alerts import Alert, AlertMessage, AlertRule
from queuedeck.services.alerts import causes
from queuedeck.services.alerts.conditions import CONDITIONS, Reading
from queuedeck.services.alerts.rules import all_rules, breaches, channels_of, coverage
from queuedeck.services.alerts.snapshot import Snapshot
from queuedeck.sql import atomic, storable

# An alert resolves once its condition has been gone this long. Each time that it comes straight
# back, the wait is four times longer, so a flapping value soon stays one alert.
CLEAR_FOR = timedelta(seconds=30)
MAX_CLEAR_FOR = timedelta(minutes=30)
KEPT_FOR = timedelta(days=30)
MAX_PER_QUEUE = 10  # Open alerts of one rule: for its schedulers, or its causes.
MAX_REFRESHED = 50  # Alerts whose figures one check brings up to date.
BATCH = 500

Breaches = dict[str, tuple[AlertRule, Reading]]  # By fingerprint.


def check(snapshot: Snapshot, causes_read_until: dict[str, int]) -> None:
    """A condition that raises leaves its alerts as they are. Its error is raised at the end."""
    rules = list(all_rules().filter(enabled=True, when__in=CONDITIONS))
    found: Breaches = {}
    errors: dict[str, Exception] = {}
    for when in dict.fromkeys(rule.when for rule in rules):
        own = [rule for rule in rules if rule.when == when]
        try:
            if when == "new_cause":
                causes.learn(snapshot, causes_read_until, min(rule.created_at for rule in own))
            readings = list(CONDITIONS[when].read(snapshot))
        except Exception as error:
            errors[when] = error
            continue
        for rule in own:
            for reading in breaches(rule, readings):
                found[causes.fingerprint(rule.pk, when, reading.queue, reading.key)] = rule, reading

    alerts = _open_alerts()
    if _raise_new(found, alerts, snapshot.now):
        alerts = _open_alerts()
    holding = [alert for alert in alerts if alert.fingerprint in found]
    _refresh(holding, found, snapshot.now)
    _fire(holding, snapshot.now)
    # A condition that is unknown here is a newer release's, and is left to that.
    readable = CONDITIONS.keys() - errors.keys()
    _clear([a for a in alerts if a.fingerprint not in found and a.when in readable], snapshot)
    for raised in errors.values():
        raise raised


def prune(now: datetime) -> None:
    old = Alert.objects.filter(resolved_at__lt=now - KEPT_FOR).exclude(silenced_until__gt=now)
    while ids := list(old.values_list("pk", flat=True)[:BATCH]):
        Alert.objects.filter(pk__in=ids).delete()
    causes.forget_old(now)


def _open_alerts() -> list[Alert]:
    statuses = (Alert.Status.PENDING, Alert.Status.FIRING)
    return list(Alert.objects.filter(status__in=statuses).prefetch_related("rule"))


def _figures(reading: Reading) -> dict[str, object]:
    return {
        "value": reading.value,
        "summary": storable(reading.summary, 1000),
        "detail": reading.detail,
        "path": reading.path,
    }


def _raise_new(found: Breaches, alerts: list[Alert], now: datetime) -> bool:
    taken = {alert.fingerprint for alert in alerts}
    counts = Counter((alert.rule_id, alert.queue) for alert in alerts)
    new = {}
    for mark, (rule, reading) in found.items():
        if mark not in taken and counts[rule.pk, reading.queue] < MAX_PER_QUEUE:
            counts[rule.pk, reading.queue] += 1
            new[mark] = Alert(
                rule=rule,
                when=rule.when,
                queue=reading.queue,
                fingerprint=mark,
                open_fingerprint=mark,
                since=now,
                updated_at=now,
                **_figures(reading),
            )
    if not new:
        return False
    recent = Q(resolved_at__gt=now - MAX_CLEAR_FOR) | Q(silenced_until__gt=now)
    for last in Alert.objects.filter(recent, fingerprint__in=new).order_by("pk"):
        alert = new[last.fingerprint]
        alert.silenced_until, alert.silenced_by = last.silenced_until, last.silenced_by
        alert.flaps = last.flaps + 1
    Alert.objects.bulk_create(new.values(), BATCH, ignore_conflicts=True)
    return True


def _refresh(alerts: list[Alert], found: Breaches, now: datetime) -> None:
    back = [alert.pk for alert in alerts if alert.clear_since]
    Alert.objects.filter(pk__in=back, resolved_at=None).update(clear_since=None)
    changed = [
        (alert, figures)
        for alert in sorted(alerts, key=lambda alert: alert.updated_at)
        if (figures := _figures(found[alert.fingerprint][1]))["summary"] != alert.summary
    ]
    if changed:
        with atomic():
            for alert, figures in changed[:MAX_REFRESHED]:
                Alert.objects.filter(pk=alert.pk).update(updated_at=now, **figures)


def _fire(alerts: list[Alert], now: datetime) -> None:
    due = [
        alert
        for alert in alerts
        if not alert.fired_at and now - alert.since >= timedelta(milliseconds=alert.rule.for_ms)
    ]
    if due:
        with atomic():
            pending = Alert.objects.filter(pk__in=[alert.pk for alert in due], fired_at=None)
            pending.update(status=Alert.Status.FIRING, fired_at=now)
            pairs = ((alert.pk, channel) for alert in due for channel in channels_of(alert.rule))
            _queue_messages(pairs, Alert.Status.FIRING, now)


def _clear(alerts: list[Alert], snapshot: Snapshot) -> None:
    """For alerts whose condition was not seen to hold."""
    now = snapshot.now
    if pending := [alert.pk for alert in alerts if not alert.fired_at]:
        Alert.objects.filter(pk__in=pending, fired_at=None).delete()
    clearing, unknown = [], []
    resolved: dict[str, list[Alert]] = {}
    for alert in (alert for alert in alerts if alert.fired_at):
        condition = CONDITIONS[alert.when]
        if why := _why_rule_no_longer_applies(alert):
            resolved.setdefault(why, []).append(alert)
        elif condition.needs_redis and not snapshot.has_read(alert.queue):
            unknown += [alert.pk] * bool(alert.clear_since)
        elif not alert.clear_since:
            clearing.append(alert.pk)
        elif now - alert.clear_since >= min(CLEAR_FOR * 4 ** min(alert.flaps, 5), MAX_CLEAR_FOR):
            why = "The queue is paused." if alert.queue in snapshot.paused else condition.resolution
            resolved.setdefault(why, []).append(alert)
    Alert.objects.filter(pk__in=clearing).update(clear_since=now)
    Alert.objects.filter(pk__in=unknown, resolved_at=None).update(clear_since=None)
    for why, group in resolved.items():
        _resolve(group, why, now)


def _why_rule_no_longer_applies(alert: Alert) -> str:
    rule = alert.rule
    if rule.deleted or not rule.enabled:
        return f"Its rule was {'deleted' if rule.deleted else 'turned off'}."
    return (
        "" if rule.when == alert.when and coverage(rule)(alert.queue) else "Its rule was changed."
    )


def _resolve(alerts: list[Alert], why: str, now: datetime) -> None:
    ids = [alert.pk for alert in alerts]
    with atomic():
        still_open = Alert.objects.filter(pk__in=ids, resolved_at=None)
        still_open.filter(clear_since=None).update(clear_since=now)
        still_open.update(
            status=Alert.Status.RESOLVED, open_fingerprint=None, resolved_at=now, resolution=why
        )
        # A channel that was not told of the alert is not told that it has resolved.
        firing = AlertMessage.objects.filter(alert__in=ids, kind=Alert.Status.FIRING)
        silenced = [alert.pk for alert in alerts if silent_until(alert, now)]
        firing.filter(alert__in=silenced, sent_at=None, claim="").delete()
        told = firing.exclude(status=AlertMessage.Status.FAILED).values_list("alert", "channel")
        _queue_messages(told, Alert.Status.RESOLVED, now)


def silent_until(alert: Alert, now: datetime) -> datetime | None:
    ends = (alert.silenced_until, alert.rule.silenced_until)
    return max((end for end in ends if end and end > now), default=None)


def _queue_messages(pairs: Iterable[tuple[int, str]], kind: str, now: datetime) -> None:
    messages = [
        AlertMessage(alert_id=pk, channel=channel, kind=kind, created_at=now, due_at=now)
        for pk, channel in pairs
    ]
    AlertMessage.objects.bulk_create(messages, BATCH, ignore_conflicts=True)
