"""The forms of alert rules and silences."""

from collections.abc import Iterator
from typing import Any

from django import forms

from queuecore.model.parsing import describe_duration
from queuecore.model.times import MINUTE_MS
from queuedeck.conf import get_config
from queuedeck.models.alerts import AlertRule
from queuedeck.services.actions.alerts import apply
from queuedeck.services.alerts import queries
from queuedeck.services.alerts.conditions import CONDITIONS
from queuedeck.services.alerts.preview import RulePreview, preview_rule
from queuedeck.services.alerts.rules import EVERY_QUEUE, channels_of
from queuedeck.services.forms import fields
from queuedeck.services.forms.base import ActionForm
from queuedeck.wording import counted


class ConditionSelect(forms.Select):
    """Marks each option, so that the style sheet can hide the fields it has no use for."""

    def create_option(self, name: str, value: Any, *args: Any, **options: Any) -> dict[str, Any]:
        option, condition = super().create_option(name, value, *args, **options), CONDITIONS[value]
        option["attrs"]["data-no-value"] = not condition.unit
        option["attrs"]["data-no-queue"] = not condition.per_queue
        return option


class Rule(ActionForm):
    when = forms.ChoiceField(
        choices=[(name, one.label) for name, one in CONDITIONS.items()], widget=ConditionSelect
    )
    exclude = fields.NamesField(label="Except", help_text="Patterns, separated by commas.")
    channels = forms.MultipleChoiceField(
        label="Send to", required=False, widget=forms.CheckboxSelectMultiple({"class": "ticks"})
    )

    def adjust(self) -> None:
        self.fields["name"].required = True
        choice: Any = self.fields["channels"]
        choice.choices = [(name, name) for name in get_config().alert_channels]
        if not choice.choices:
            choice.help_text = "No channels are in ALERT_CHANNELS, so alerts show only here."

    def title(self) -> str:
        return "Edit alert rule" if self.target else "New alert rule"

    def current_values(self) -> dict[str, Any]:
        if self.target:
            rule = queries.open_rule(self.caller, self.target)
        else:
            pattern = next(iter(self.caller.grants.patterns), EVERY_QUEUE)
            rule = AlertRule(when="backlog", queue=pattern, for_ms=5 * MINUTE_MS)
        unit = CONDITIONS[rule.when].unit if rule.when in CONDITIONS else None
        view = queries.rule_view(self.caller, rule)
        return {name: getattr(view, name) for name in self.layout.shown or ()} | {
            "above": unit.show(rule.above) if unit and rule.above is not None else "",
            "channels": channels_of(rule),
        }

    def arguments(self) -> dict[str, Any]:
        values: dict[str, Any] = {
            name: value if value != "" else None for name, value in super().arguments().items()
        }
        if len(values.get("channels", ())) == len(get_config().alert_channels):
            values["channels"] = None  # So that a channel which is added later gets them too.
        condition = CONDITIONS[values["when"]]
        # The form hides the fields that the condition has no use for.
        if not condition.unit:
            values["above"] = None
        if not condition.per_queue:
            values["queue"] = values["exclude"] = None
        return values

    def preview(self) -> dict[str, Any]:
        values: dict[str, Any] = {name: self.arguments().get(name) for name in self.layout.watched}
        condition = CONDITIONS[values["when"]]
        if condition.unit and values["above"] is None:
            return {"summary": f"Give {condition.unit.wanted} to see when it would have fired."}
        found = preview_rule(self.caller, apply(self.caller, AlertRule(), values))
        if condition.per_queue and not found.queues:
            return {"warning": "It covers no queue that is running now."}
        runs = [
            (f"{one.queue or 'Redis'}, for {_minutes(one.lasted.total_seconds())}", one.fired_at)
            for one in found.latest
        ]
        return {"summary": " ".join(_sentences(found)), "runs": runs}


def _minutes(seconds: float) -> str:
    return describe_duration(max(round(seconds / 60), 1) * MINUTE_MS)


def _sentences(found: RulePreview) -> Iterator[str]:
    names = list(dict.fromkeys(breach.queue or "Redis" for breach in found.holds_for))
    more = " and more" * (found.holding > len(found.holds_for))
    yield f"It holds now for {', '.join(names)}{more}." if names else "It does not hold now."
    fired = f"have fired {counted(found.times_fired, 'time')}" if found.times_fired else ""
    source = "the charts" if found.replayed_from == "charts" else "earlier alerts"
    if found.queues_replayed < found.queues:
        source += f" of {found.queues_replayed} of its {found.queues:,} queues"
    yield f"Going by {source}, it would {fired or 'not have fired'} in the last day."


class Trial(ActionForm):
    def title(self) -> str:
        return f"Test the rule “{queries.open_rule(self.caller, self.target)}”"

    def intro(self) -> str:
        if names := channels_of(queries.open_rule(self.caller, self.target)):
            return f"A message that is marked as a test goes to {', '.join(names)} now."
        return "The rule has no channel, so its alerts show only in the console."


class Silence(ActionForm):
    def title(self) -> str:
        if self.action.subject == "rule":
            return f"Silence the rule “{queries.open_rule(self.caller, self.target)}”"
        alert = queries.open_alert(self.caller, self.target)
        return f"Silence “{alert.rule}”" + (f" in {alert.queue}" if alert.queue else "")
