"""The words of the messages that channels get."""

from collections.abc import Iterator, Sequence

from queuecore.model.names import escape_surrogates
from queuedeck.models.alerts import Alert, AlertRule
from queuedeck.services.addresses import console_url, page_path
from queuedeck.services.alerts.channels import Notification
from queuedeck.services.alerts.conditions import CONDITIONS
from queuedeck.services.alerts.rules import describe
from queuedeck.wording import counted, rough_duration

MAX_LISTED = 10


def link_label(alert: Alert) -> str:
    return CONDITIONS[alert.when].link_label if alert.when in CONDITIONS else "Open"


def about(alerts: Sequence[Alert], kind: str) -> Notification:
    """For one alert, or for many of one rule that have fired or resolved together."""
    first, is_firing = alerts[0], kind == Alert.Status.FIRING
    title = f"{kind.capitalize()}: {first.rule.name}"
    if len(alerts) > 1:
        title += f" ({counted(len(alerts), 'alert')})"
        lines = _many(alerts)
    else:
        title += f" in {first.queue}" if first.queue else ""
        lines = _firing(first) if is_firing else _resolved(first)
    return Notification(
        escape_surrogates(title),
        escape_surrogates("\n".join(filter(None, lines))),
        "failure" if is_firing else "success",
        f"queuedeck-{first.pk}-{first.fingerprint[:12]}",
    )


def trial(rule: AlertRule, sender: str) -> Notification:
    lines = [f"{sender} sent this test. Nothing is wrong.", f"The rule: {describe(rule)}."]
    lines.append(_link("Rules", page_path("alert-rules")))
    return Notification(f"Test: {rule.name}", "\n".join(filter(None, lines)), "info")


def _link(label: str, path: str) -> str:
    root = console_url()
    return root and f"{label}: {root}{path}"


def _firing(alert: Alert) -> Iterator[str]:
    yield from (alert.summary, alert.detail)
    yield _link(link_label(alert), alert.path)
    yield _link("The alert", page_path("alerts", alert.pk))


def _resolved(alert: Alert) -> Iterator[str]:
    lasted = rough_duration(alert.clear_since - alert.since)
    yield f"It lasted {lasted}. {alert.resolution}".strip()
    yield f"Last reading: {alert.summary} {alert.detail}".strip()
    yield _link("The alert", page_path("alerts", alert.pk))


def _many(alerts: Sequence[Alert]) -> Iterator[str]:
    for alert in alerts[:MAX_LISTED]:
        text = alert.resolution or f"{alert.summary} {alert.detail}".strip()
        yield f"{alert.queue}: {text}" if alert.queue else text
    if rest := len(alerts[MAX_LISTED:]):
        yield f"And {rest:,} more."
    yield _link("The alerts", page_path("alerts"))
