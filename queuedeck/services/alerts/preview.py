"""What a rule would do, now and over the last day."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from queuedeck.auth.access import Caller
from queuedeck.models.alerts import AlertRule
from queuedeck.services.alerts import history
from queuedeck.services.alerts.conditions import CONDITIONS
from queuedeck.services.alerts.rules import breaches, coverage
from queuedeck.services.alerts.snapshot import Snapshot

MAX_QUEUES = 25  # Whose history is read, so that a preview stays quick.
MAX_LISTED = 5


@dataclass(frozen=True)
class Breach:
    queue: str
    summary: str


@dataclass(frozen=True)
class Episode:
    queue: str
    fired_at: datetime
    lasted: timedelta


@dataclass(frozen=True)
class RulePreview:
    queues: int  # That it covers and that are not paused.
    holding: int  # For how many things the condition holds now.
    holds_for: list[Breach]  # The first of them.
    queues_replayed: int
    replayed_from: str  # "charts", or "alerts" if only what other rules raised is known.
    times_fired: int  # In the last day.
    latest: list[Episode]


def preview_rule(caller: Caller, rule: AlertRule) -> RulePreview:
    condition, now = CONDITIONS[rule.when], datetime.now(UTC)
    snapshot = Snapshot(caller, now)
    readings = (one for one in condition.read(snapshot) if not one.queue or caller.sees(one.queue))
    holding = sorted(breaches(rule, readings), key=lambda reading: -(reading.value or 0))
    covered = list(filter(coverage(rule), snapshot.queues)) if condition.per_queue else [""]
    # Those in trouble now are the likeliest to have been so before.
    replayed = list(dict.fromkeys([*(reading.queue for reading in holding), *covered]))[:MAX_QUEUES]
    if condition.past:
        spans = condition.past(replayed, rule.above or 0, now)
    else:
        spans = history.earlier_alerts(rule.when, replayed, rule.above, now)
    wait = timedelta(milliseconds=rule.for_ms)
    episodes = []
    for span in history.joined(spans):
        start, end = (datetime.fromtimestamp(seconds, UTC) for seconds in (span.start, span.end))
        if (lasted := min(end, now) - start) >= wait:
            episodes.append(Episode(span.queue, start + wait, lasted))
    episodes.sort(key=lambda episode: episode.fired_at, reverse=True)
    return RulePreview(
        queues=len(covered) * condition.per_queue,
        holding=len(holding),
        holds_for=[Breach(reading.queue, reading.summary) for reading in holding[:MAX_LISTED]],
        queues_replayed=len(replayed) * condition.per_queue,
        replayed_from="charts" if condition.past else "alerts",
        times_fired=len(episodes),
        latest=episodes[:MAX_LISTED],
    )
