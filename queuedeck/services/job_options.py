"""What a new job takes, declared once for REST, forms, flows and imports."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from drf_spectacular.utils import extend_schema_field

from queuecore import RawJson
from queuecore.errors import InvalidInput
from queuedeck import exactjson
from queuedeck.auth.access import Permission
from queuedeck.errors import InvalidArgument
from queuedeck.services import fields
from queuedeck.services.catalogue import Call
from queuedeck.services.masking import MASK, masks_a_secret, rules_for
from queuedeck.services.queries.summaries import sibling_name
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


KEEP = "true removes the job. A count, or an object of count and age_ms, says which to keep."


class JobSerializer(StrictSerializer):
    name = fields.CharField(help_text="Tells a worker which handler to run.")
    data = fields.JSONField(default=RawJson("{}"), takes_null=True, help_text="Any JSON.")  # type: ignore[assignment]
    job_id = fields.CharField(
        default=None,
        label="Job id",
        help_text="Your own id. If a job has it already, nothing is added.",
    )
    deduplication = DeduplicationField(
        default=None, help_text="An id. While a job with it is unfinished, nothing is added."
    )
    delay_ms = fields.MillisecondsField(
        default=None, label="Delay (ms)", help_text="How long to wait before it is ready."
    )
    run_at = fields.DateTimeField(default=None, help_text="Or when it is ready.")
    priority = fields.PriorityField(
        default=None, help_text="1 is the most urgent. Or a name from highest to lowest."
    )
    band = fields.CharField(default=None, help_text="One of the queue's priority bands.")
    attempts = fields.IntegerField(
        default=None, min_value=1, help_text="How often to try it in all."
    )
    timeout_ms = fields.MillisecondsField(
        default=None, min_value=1, label="Timeout (ms)", help_text="How long an attempt may run."
    )
    backoff_ms = fields.MillisecondsField(
        default=None, label="Backoff (ms)", help_text="The wait before a further attempt."
    )
    backoff_type = fields.ChoiceField(
        choices=("fixed", "exponential"), default=None, help_text="Fixed unless stated."
    )
    backoff_jitter = ShareField(
        default=None, help_text="The share of the backoff that is left to chance, from 0 to 1."
    )
    result_ttl_ms = fields.MillisecondsField(
        default=None, label="Result TTL (ms)", help_text="Delete it so long after it completes."
    )
    remove_on_complete = RemovalField(default=None, help_text=KEEP)
    remove_on_fail = RemovalField(default=None, help_text=KEEP)
    keep_logs = fields.IntegerField(default=None, help_text="How many log lines to keep.")
    stack_trace_limit = fields.IntegerField(default=None, help_text="How many traces to keep.")
    size_limit = fields.IntegerField(
        default=None, help_text="Refuse the job if its data has more bytes."
    )
    lifo = fields.BooleanField(label="To the front", help_text="Put it at the front of the queue.")
    opts = fields.DictField(
        default=None, label="More options", help_text="Any further options, in BullMQ's spelling."
    )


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
    item = _in_python({name: job[name] for name in JobSerializer.shared().declared})
    if not item["lifo"]:
        del item["lifo"]
    rule = {
        name: item.pop(f"backoff_{name}")
        for name in ("type", "jitter")
        if f"backoff_{name}" in item
    }
    if "backoff" in item:
        item["backoff"] = {"type": "fixed", "delay": item["backoff"], **rule}
    elif rule:
        raise InvalidArgument("backoff_ms", f"backoff_{next(iter(rule))} needs backoff_ms.")
    for name in ("remove_on_complete", "remove_on_fail"):
        if isinstance(item.get(name), Mapping):
            item[name] = _in_python(item[name])
    if "deduplication" in item:
        given = _in_python(item["deduplication"])
        item["deduplication"] = {name: value for name, value in given.items() if value is not False}
    return item


def _in_python(values: Mapping[str, Any]) -> dict[str, Any]:
    """Python's names have no unit, and take a timedelta."""
    return {
        name.removesuffix("_ms"): timedelta(milliseconds=value) if name.endswith("_ms") else value
        for name, value in values.items()
        if value is not None
    }
