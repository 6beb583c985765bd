"""What a rule covers, what it says in words, and the rules that every site starts with."""

from collections.abc import Callable, Iterable, Iterator

from django.db.models import QuerySet

from queuecore.model.parsing import describe_duration
from queuedeck.auth.patterns import compile_patterns
from queuedeck.conf import get_config
from queuedeck.models.alerts import AlertRule
from queuedeck.services.alerts.conditions import CONDITIONS, Reading

EVERY_QUEUE = "*"


def all_rules() -> QuerySet[AlertRule]:
    return AlertRule.objects.filter(deleted=False).order_by("pk")


def create_default_rules() -> None:
    """Each is made once. After that it belongs to the operators, who may edit or delete it."""
    made = set(AlertRule.objects.values_list("default_for", flat=True))
    rules = [
        AlertRule(when=name, default_for=name, **condition.default._asdict())
        for name, condition in CONDITIONS.items()
        if condition.default and name not in made
    ]
    AlertRule.objects.bulk_create(rules, ignore_conflicts=True)


def coverage(rule: AlertRule) -> Callable[[str], bool]:
    """Whether the rule is about a queue. "" stands for Redis itself."""
    wanted, excluded = compile_patterns([rule.queue]), compile_patterns(rule.exclude)
    return lambda queue: (
        not queue or bool(wanted.fullmatch(queue) and not excluded.fullmatch(queue))
    )


def breaches(rule: AlertRule, readings: Iterable[Reading]) -> Iterator[Reading]:
    covers = coverage(rule)
    for reading in readings:
        if covers(reading.queue) and (rule.above is None or (reading.value or 0) > rule.above):
            yield reading


def channels_of(rule: AlertRule) -> list[str]:
    """A channel that has left the settings is skipped."""
    configured = get_config().alert_channels
    return [name for name in configured if rule.channels is None or name in rule.channels]


def describe(rule: AlertRule) -> str:
    if not (condition := CONDITIONS.get(rule.when)):
        return f"{rule.when}, which this release does not know"
    words = condition.label
    if condition.unit and rule.above is not None:
        words += f" above {condition.unit.show(rule.above)}"
    return f"{words}, for {describe_duration(rule.for_ms)}" if rule.for_ms else words
