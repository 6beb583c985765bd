"""What a new job takes in REST, forms, flows and imports: a field for each of `JobOptions`."""

from collections.abc import Callable, Iterator, Mapping
from datetime import timedelta
from functools import partial
from typing import Any

from drf_spectacular.utils import extend_schema_field

from queuecore import RawJson
from queuecore.errors import InvalidInput
from queuecore.model.options import FAILURE_FLAGS, OPTIONS, Kind
from queuedeck import exactjson
from queuedeck.auth.access import Permission
from queuedeck.connections import sibling_name
from queuedeck.errors import InvalidArgument
from queuedeck.services import fields
from queuedeck.services.catalogue import Call
from queuedeck.services.masking import MASK, masks_a_secret, rules_for
from queuedeck.services.serializers import StrictSerializer

FLOW_DEPTH = 50


class KeepRuleSerializer(StrictSerializer):
    count = fields.IntegerField(default=None)
    age_ms = fields.MillisecondsField(default=None)


class RemovalField(fields.UnionField):
    """True or false, a count, or a rule."""

    schemas = ({"type": "boolean"}, {"type": "integer", "minimum": 0}, KeepRuleSerializer)

    def to_internal_value(self, data: Any) -> Any:
        if isinstance(data, str) and data.lower() in ("true", "false"):
            return data.lower() == "true"
        if isinstance(data, bool):
            return data
        if isinstance(data, str) and data.lstrip().startswith("{"):
            data = RawJson(data)  # A form or a spreadsheet gives an object as its JSON text.
        kind = KeepRuleSerializer if isinstance(data, Mapping | RawJson) else fields.IntegerField
        return fields.named(kind, self.display_name).run_validation(data)


class DeduplicationSerializer(StrictSerializer):
    id = fields.CharField()
    ttl_ms = fields.MillisecondsField(default=None)
    extend = fields.BooleanField()
    replace = fields.BooleanField()
    keep_last_if_active = fields.BooleanField()
    reschedule = fields.BooleanField()


class DeduplicationField(fields.UnionField):
    """An id, or a rule."""

    audited = False  # The id is often made from the job's data.
    schemas = ({"type": "string"}, DeduplicationSerializer)

    def to_internal_value(self, data: Any) -> Any:
        rule = {"id": data} if isinstance(data, str) else data
        return fields.named(DeduplicationSerializer, self.display_name).run_validation(rule)


@extend_schema_field({"type": "number", "minimum": 0, "maximum": 1})
class ShareField(fields.Field):
    def to_internal_value(self, data: Any) -> Any:
        try:
            number = exactjson.plain(
                RawJson(data.replace(",", ".")) if isinstance(data, str) else data
            )
        except InvalidInput:
            number = None
        if type(number) not in (int, float) or not 0 <= number <= 1:
            self.refuse("must be a number from 0 to 1, such as 0.5")
        return number


FIELD_CLASSES: dict[Kind, Callable[..., fields.Field]] = {
    "backoff": fields.MillisecondsField,
    "count": fields.IntegerField,
    "deduplication": DeduplicationField,
    "duration": fields.MillisecondsField,
    "flag": fields.BooleanField,
    "group": fields.CharField,
    "headers": fields.DictField,
    "instant": fields.DateTimeField,
    "job_id": fields.CharField,
    "on_failure": partial(fields.ChoiceField, choices=tuple(FAILURE_FLAGS)),
    "opts": fields.DictField,
    "priority": fields.PriorityField,
    "retention": RemovalField,
    "text": fields.CharField,
}


def option_field(name: str, help_text: str = "") -> fields.Field:
    option = OPTIONS[name]
    settings: dict[str, Any] = {} if option.kind == "flag" else {"default": None}
    if option.minimum:
        settings["min_value"] = option.minimum
    if FIELD_CLASSES[option.kind] is fields.MillisecondsField:
        settings["label"] = f"{option.label or name.replace('_', ' ').capitalize()} (ms)"
    elif option.label:
        settings["label"] = option.label
    return FIELD_CLASSES[option.kind](help_text=help_text or option.help, **settings)


def _option_fields() -> Iterator[tuple[str, fields.Field]]:
    for name, option in OPTIONS.items():
        if option.kind != "on_failure":  # Only a child in a flow takes that.
            field = option_field(name)
            yield f"{name}_ms" if isinstance(field, fields.MillisecondsField) else name, field
        if option.kind == "backoff":
            kinds, help_text = ("fixed", "exponential"), "Fixed unless stated."
            yield (
                "backoff_type",
                fields.ChoiceField(choices=kinds, default=None, help_text=help_text),
            )
            help_text = "The share of the backoff that is left to chance, from 0 to 1."
            yield "backoff_jitter", ShareField(default=None, help_text=help_text)
            help_text = "Where an exponential backoff stops growing. An hour unless stated."
            yield (
                "backoff_max_ms",
                fields.MillisecondsField(
                    default=None, label="Backoff max (ms)", help_text=help_text
                ),
            )


class JobSerializer(StrictSerializer):
    name = fields.CharField(help_text="Tells a worker which handler to run.")
    data = fields.JSONField(default=RawJson("{}"), takes_null=True, help_text="Any JSON.")  # type: ignore[assignment]

    def get_fields(self) -> dict[str, Any]:
        name, data, *of_subclass = super().get_fields().items()
        return dict([name, data, *_option_fields(), *of_subclass])


_FLAGS = [name for name, option in OPTIONS.items() if option.kind == "flag"]
_RETENTIONS = [name for name, option in OPTIONS.items() if option.kind == "retention"]


def check_new_job(call: Call, queue: str, name: Any, data: Any, opts: Any) -> None:
    """What every way of adding a job must refuse."""
    if isinstance(data, RawJson) and MASK in data.text:
        rules = rules_for(queue, name if isinstance(name, str) else "")
        if masks_a_secret(data.text, rules):
            raise InvalidArgument(
                "data", f"data holds {MASK} in place of a secret. Type it, or duplicate the job."
            )
    if isinstance(opts, Mapping) and isinstance(parent := opts.get("parent"), Mapping):
        # This makes a job in that queue wait for the new one.
        prefix, _, own = str(parent.get("queue")).rpartition(":")
        if prefix != (ours := call.queue.prefix):
            raise InvalidArgument("opts", f"The parent's queue must be given as '{ours}:NAME'.")
        call.caller.require(Permission.ADD, sibling_name(queue, own))


def for_queue(call: Call, queue: str, job: Mapping[str, Any]) -> dict[str, Any]:
    """A job's arguments as the queue takes them."""
    check_new_job(call, queue, job["name"], job["data"], job["opts"])
    item = in_python({name: job[name] for name in JobSerializer.shared().declared})
    for name in _FLAGS:
        if not item[name]:
            del item[name]
    rule = {
        name: item.pop(f"backoff_{name}")
        for name in ("type", "jitter", "max")
        if f"backoff_{name}" in item
    }
    if "backoff" in item:
        item["backoff"] = {"type": "fixed", "delay": item["backoff"], **rule}
    elif rule:
        raise InvalidArgument("backoff_ms", f"backoff_{next(iter(rule))} needs backoff_ms.")
    for name in _RETENTIONS:
        if isinstance(item.get(name), Mapping):
            item[name] = in_python(item[name])
    if "deduplication" in item:
        given = in_python(item["deduplication"])
        item["deduplication"] = {name: value for name, value in given.items() if value is not False}
    return item


def in_python(values: Mapping[str, Any]) -> dict[str, Any]:
    """Python's names have no unit, and take a timedelta."""
    return {
        name.removesuffix("_ms"): timedelta(milliseconds=value) if name.endswith("_ms") else value
        for name, value in values.items()
        if value is not None
    }
