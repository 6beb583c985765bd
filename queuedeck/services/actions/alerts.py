"""Managing alert rules, and silencing alerts. None of it needs Redis."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from rest_framework.fields import empty

from queuecore.errors import InvalidInput, LimitExceeded, WrongState
from queuecore.model.parsing import describe_duration
from queuedeck import exactjson
from queuedeck.auth.access import Caller, Permission
from queuedeck.conf import get_config
from queuedeck.errors import Forbidden, InvalidArgument
from queuedeck.models.alerts import Alert, AlertRule
from queuedeck.services import audit, fields
from queuedeck.services.alerts import channels, messages, queries
from queuedeck.services.alerts.conditions import CONDITIONS, Condition
from queuedeck.services.alerts.rules import EVERY_QUEUE, all_rules, channels_of, describe
from queuedeck.services.catalogue import Call, Form, Result, action
from queuedeck.services.serializers import StrictSerializer
from queuedeck.sql import storable

MAX_RULES = 200
MAX_SILENCE_MS = 30 * 86_400_000
HOUR_MS = 3_600_000


class ThresholdField(fields.UnionField):
    """What text means depends on the condition, so `apply` reads it."""

    schemas = ({"type": "number", "minimum": 0}, {"type": "string"})

    def to_internal_value(self, data: Any) -> Any:
        data = exactjson.plain(data)  # 0.50 comes as it was spelled.
        if type(data) not in (int, float, str):
            self.refuse("must be a number")
        return data


class RuleChangesSerializer(StrictSerializer):
    name = fields.CharField(required=False, max_length=100, help_text="The title of its messages.")
    when = fields.ChoiceField(required=False, choices=tuple(CONDITIONS))
    above = ThresholdField(
        required=False,
        help_text="For a condition with a value: a count, milliseconds, or a share from 0 to 1.",
    )
    for_ms = fields.MillisecondsField(
        required=False, label="For (ms)", help_text="How long it must hold before the alert fires."
    )
    queue = fields.CharField(
        required=False, max_length=255, help_text="A queue's name, in which * stands for any text."
    )
    exclude = fields.NamesField(required=False, help_text="Patterns of queues to leave out.")
    channels = fields.NamesField(
        required=False, help_text="Names from ALERT_CHANNELS. Null is all of them, and [] is none."
    )
    enabled = fields.BooleanField(help_text="A rule that is off raises no alerts.")

    def get_fields(self) -> dict[str, Any]:
        found = super().get_fields()
        found["enabled"].default = empty  # Left out, it stays as it is.
        return found


class NewRuleSerializer(RuleChangesSerializer):
    name = fields.CharField(max_length=100, help_text="The title of its messages.")
    when = fields.ChoiceField(choices=tuple(CONDITIONS))


def apply(caller: Caller, rule: AlertRule, changes: Mapping[str, Any]) -> AlertRule:
    """Checks the changes and puts them on the rule, which is not saved. Null is the default."""
    if changes.get("when", rule.when) != rule.when:
        rule.above = None  # It was in another unit.
    for name, value in changes.items():
        default = AlertRule._meta.get_field(name).get_default()  # type: ignore[union-attr]
        setattr(rule, name, default if value is None else value)
    if not (condition := CONDITIONS.get(rule.when)):
        raise InvalidArgument("when", f"when must be one of {', '.join(CONDITIONS)}.")
    rule.above = _threshold(condition, rule.above)
    rule.name, rule.queue = storable(rule.name.strip(), 100), storable(rule.queue)
    rule.exclude = [storable(pattern) for pattern in rule.exclude]
    if not condition.per_queue and (rule.queue != EVERY_QUEUE or rule.exclude):
        raise InvalidArgument("queue", "queue must be *, since this is about Redis as a whole.")
    configured = get_config().alert_channels
    for name in changes.get("channels") or ():
        if name not in configured:
            known = ", ".join(configured) or "none"
            raise InvalidArgument("channels", f"There is no channel {name!r}. There are: {known}.")
    _require_rights(caller, rule.queue)
    return rule


def _threshold(condition: Condition, given: float | str | None) -> float | None:
    if not (unit := condition.unit):
        if given:
            raise InvalidArgument("above", "above must be left out: this condition has no value.")
        return None
    wrong = InvalidArgument("above", f"above must be {unit.wanted}.")
    try:
        value = unit.parse(given.strip()) if isinstance(given, str) else given
    except InvalidInput:
        raise wrong from None
    if value is None or not 0 <= value < unit.below:
        raise wrong
    return value


def _require_rights(caller: Caller, pattern: str) -> None:
    if not queries.manages(caller, pattern):
        raise Forbidden("This is about queues whose alerts you may not manage.")


def _own_rule(call: Call) -> AlertRule:
    rule = queries.open_rule(call.caller, call.target)
    _require_rights(call.caller, rule.queue)
    return rule


def _save(call: Call, rule: AlertRule, verb: str, changed: list[str] | None = None) -> Result:
    if not rule.name:
        raise InvalidArgument("name", "name is required.")
    rule.save(update_fields=changed)
    message = f"{verb} the rule “{rule}”: {describe(rule)}.{'' if rule.enabled else ' It is off.'}"
    return Result(message, queries.rule_view(call.caller, rule), target=str(rule.pk))


RULE_FORM = Form(
    form_class="alerts.Rule",
    shown=["name", "when", "above", "for_ms", "queue", "exclude", "channels", "enabled"],
    halves=["above", "for_ms", "queue", "exclude"],
    watched=["when", "above", "for_ms", "queue", "exclude"],
    labels={
        "name": ("Name", ""),
        "above": ("Above", "Such as 1000, 5m or 25%."),
        "for_ms": ("For at least", ""),
        "queue": ("Queues", "* stands for any text, as in billing-*."),
        "enabled": ("The rule is on", ""),
    },
    intro="",
    submit_label="Save rule",
)


@action(
    label="New rule",
    past="created",
    subject="rule",
    states=(),
    permission=Permission.ALERTS,
    serializer=NewRuleSerializer,
    form=RULE_FORM,
    icon="plus",
)
def create_alert_rule(call: Call, **values: Any) -> Result:
    """Add an alert rule."""
    if all_rules().count() >= MAX_RULES:
        raise LimitExceeded(
            f"There can be at most {MAX_RULES} rules. A pattern covers many queues."
        )
    rule = apply(call.caller, AlertRule(), values)
    # As after a request that was sent twice. Each copy would page everyone.
    for other in all_rules().filter(name=rule.name, queue=rule.queue):
        if all(getattr(other, name) == getattr(rule, name) for name in RULE_FORM.shown or ()):
            raise WrongState(f"The rule “{other}” exists already, just like this.")
    return _save(call, rule, "Created")


@action(
    label="Edit",
    past="edited",
    subject="rule",
    permission=Permission.ALERTS,
    serializer=RuleChangesSerializer,
    form=RULE_FORM,
    icon="edit",
)
def edit_alert_rule(call: Call, **changes: Any) -> Result:
    """Change an alert rule. What is left out stays as it is."""
    return _save(call, apply(call.caller, _own_rule(call), changes), "Saved", [*changes, "above"])


@action(
    label="Delete",
    past="deleted",
    subject="rule",
    permission=Permission.ALERTS,
    confirm=lambda call: f"Delete the rule “{_own_rule(call)}”? Its alerts will resolve.",
    destructive=True,
    form=Form(),
    icon="delete",
)
def delete_alert_rule(call: Call) -> Result:
    """Delete an alert rule. Its alerts resolve."""
    rule = _own_rule(call)
    all_rules().filter(pk=rule.pk).update(deleted=True)
    return Result(f"Deleted the rule “{rule}”.")


@dataclass(frozen=True)
class Trial:
    sent: list[str]
    failed: dict[str, str]  # Why, by channel.


@action(
    label="Test",
    past="tested",
    subject="rule",
    permission=Permission.ALERTS,
    form=Form(form_class="alerts.Trial", submit_label="Send a test"),
    icon="arrow",
)
def test_alert_rule(call: Call) -> Result:
    """Send a test message to each of the rule's channels now."""
    rule = _own_rule(call)
    message = messages.trial(rule, call.caller.name)
    errors = {name: channels.send(name, message) for name in channels_of(rule)}
    trial = Trial(
        [n for n in errors if not errors[n]], {n: why for n, why in errors.items() if why}
    )
    said = [f"Sent a test to {', '.join(trial.sent)}."] if trial.sent else []
    said += [f"It did not reach {name}: {why}" for name, why in trial.failed.items()]
    return Result(" ".join(said) or "Nothing was sent, since the rule has no channel.", trial)


class SilenceSerializer(StrictSerializer):
    for_ms = fields.MillisecondsField(
        default=HOUR_MS, label="For (ms)", help_text="At most 30 days. Give 0 to end the silence."
    )

    def validate_for_ms(self, for_ms: int) -> int:
        if for_ms > MAX_SILENCE_MS:
            self.declared["for_ms"].refuse("must be at most 30 days")
        return for_ms


def _silence(what: str, for_ms: int) -> tuple[datetime | None, str]:
    if not for_ms:
        return None, f"Ended the silence of {what}."
    until = datetime.now(UTC) + timedelta(milliseconds=for_ms)
    return until, f"Silenced {what} for {describe_duration(for_ms)}."


@action(
    label="Silence",
    past="silenced",
    subject="rule",
    permission=Permission.ALERTS,
    serializer=SilenceSerializer,
    form=Form(form_class="alerts.Silence"),
    icon="silence",
)
def silence_alert_rule(call: Call, for_ms: int) -> Result:
    """Keep a rule's alerts from paging anyone for a while. They still show in the console."""
    rule = _own_rule(call)
    rule.silenced_until, message = _silence(f"the rule “{rule}”", for_ms)
    rule.save(update_fields=["silenced_until"])
    return Result(message, queries.rule_view(call.caller, rule))


@action(
    label="Silence",
    past="silenced",
    subject="alert",
    permission=Permission.ALERTS,
    serializer=SilenceSerializer,
    form=Form(form_class="alerts.Silence"),
    icon="silence",
)
def silence_alert(call: Call, for_ms: int) -> Result:
    """Keep an alert from paging anyone for a while, even if it resolves and comes back."""
    alert = queries.open_alert(call.caller, call.target)
    _require_rights(call.caller, alert.queue or EVERY_QUEUE)
    if for_ms and alert.status != Alert.Status.FIRING:
        raise WrongState("The alert has resolved already.")
    until, message = _silence(f"“{alert.rule}”", for_ms)
    # Its earlier alerts too, since the next would take over a silence that was left on one.
    same = Alert.objects.filter(fingerprint=alert.fingerprint)
    same.exclude(resolved_at__isnull=False, silenced_until=None).update(
        silenced_until=until, silenced_by=storable(call.caller.name)
    )
    if alert.queue:
        audit.record_part(call.entry, alert.queue, message)
    return Result(message, queries.get_alert(call.caller, call.target))
