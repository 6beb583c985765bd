"""What a new job takes, declared once for REST, forms, flows and imports."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from queuecore import RawJson
from queuecore.errors import InvalidInput
from queuedeck import exactjson
from queuedeck.auth.access import Permission
from queuedeck.errors import InvalidArgument
from queuedeck.services.arguments import (
    Argument,
    Boolean,
    Choice,
    Instant,
    Integer,
    Json,
    Milliseconds,
    Object,
    Priority,
    Text,
)
from queuedeck.services.catalogue import Call
from queuedeck.services.masking import MASK, masks_a_secret, rules_for
from queuedeck.services.queries.summaries import sibling_name

FLOW_DEPTH = 50
MODES = ("extend", "replace", "keep_last_if_active", "reschedule")
RULE = (Integer("count"), Milliseconds("age_ms"))
DEDUPLICATION = (Text("id", required=True), Milliseconds("ttl_ms"), *map(Boolean, MODES))


def _typed_object(value: Any) -> Any:
    """A form or a spreadsheet gives an object as its JSON text."""
    return RawJson(value) if isinstance(value, str) and value.lstrip().startswith("{") else value


@dataclass(frozen=True)
class Removal(Argument):
    def clean(self, value: Any) -> Any:
        if isinstance(value, str) and value.lower() in ("true", "false"):
            return value.lower() == "true"
        if isinstance(value, bool):
            return value
        if not isinstance(value := _typed_object(value), Mapping | RawJson):
            return Integer(self.name).clean(value)
        return Object(self.name, fields=RULE).clean(value)

    def schema(self) -> dict[str, Any]:
        rule = Object(self.name, fields=RULE).schema()
        forms = [{"type": "boolean"}, {"type": "integer", "minimum": 0}, rule]
        return {"anyOf": forms, "description": self.help}


@dataclass(frozen=True, kw_only=True)
class Deduplication(Argument):
    audited: bool = False  # The id is often made from the job's data.

    def clean(self, value: Any) -> dict[str, Any]:
        rule = {"id": value} if isinstance(value, str) else value
        return Object(self.name, fields=DEDUPLICATION).clean(rule)

    def schema(self) -> dict[str, Any]:
        rule = Object(self.name, fields=DEDUPLICATION).schema()
        return {"anyOf": [{"type": "string"}, rule], "description": self.help}


@dataclass(frozen=True)
class Share(Argument):
    json_type = {"type": "number", "minimum": 0, "maximum": 1}

    def clean(self, value: Any) -> float:
        try:
            number = exactjson.plain(
                RawJson(value.replace(",", ".")) if isinstance(value, str) else value
            )
        except InvalidInput:
            number = None
        if type(number) not in (int, float) or not 0 <= number <= 1:
            raise self.invalid("must be a number from 0 to 1, such as 0.5")
        return number  # type: ignore[no-any-return]


KEEP = "true removes the job. A count, or an object of count and age_ms, says which to keep."
JOB = (
    Text("name", "Tells a worker which handler to run.", required=True),
    Json("data", "Any JSON.", default=RawJson("{}"), takes_null=True),
    Text("job_id", "Your own id. If a job has it already, nothing is added.", label="Job id"),
    Deduplication("deduplication", "An id. While a job with it is unfinished, nothing is added."),
    Milliseconds("delay_ms", "How long to wait before it is ready.", label="Delay (ms)"),
    Instant("run_at", "Or when it is ready."),
    Priority("priority", "1 is the most urgent. Or a name from highest to lowest."),
    Text("band", "One of the queue's priority bands."),
    Integer("attempts", "How often to try it in all.", minimum=1),
    Milliseconds("timeout_ms", "How long an attempt may run.", minimum=1, label="Timeout (ms)"),
    Milliseconds("backoff_ms", "The wait before a further attempt.", label="Backoff (ms)"),
    Choice("backoff_type", "Fixed unless stated.", choices=("fixed", "exponential")),
    Share("backoff_jitter", "The share of the backoff that is left to chance, from 0 to 1."),
    Milliseconds("result_ttl_ms", "Delete it so long after it completes.", label="Result TTL (ms)"),
    Removal("remove_on_complete", KEEP),
    Removal("remove_on_fail", KEEP),
    Integer("keep_logs", "How many log lines to keep."),
    Integer("stack_trace_limit", "How many traces to keep."),
    Integer("size_limit", "Refuse the job if its data has more bytes."),
    Boolean("lifo", "Put it at the front of the queue.", label="To the front"),
    Object("opts", "Any further options, in BullMQ's spelling.", label="More options"),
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
    item = _in_python({argument.name: job[argument.name] for argument in JOB})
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
