"""Job options in the API's spelling that the actions take only inside BullMQ's `opts`."""

from dataclasses import dataclass
from typing import Any

from queuecore.errors import InvalidInput
from queuedeck import exactjson
from queuedeck.actions.adding import FLOW_DEPTH
from queuedeck.actions.arguments import Argument, Boolean, Integer, Milliseconds, Object, Text
from queuedeck.api.bodies import as_object

RULE = Object("rule", fields=[Integer("count"), Milliseconds("age_ms")])
MODES = {
    "extend": "extend",
    "replace": "replace",
    "keep_last_if_active": "keepLastIfActive",
    "reschedule": "reschedule",
}
DEDUPLICATION = Object(
    "deduplication",
    fields=[Text("id", required=True), Milliseconds("ttl_ms"), *map(Boolean, MODES)],
)


@dataclass(frozen=True)
class Removal(Argument):
    def clean(self, value: Any) -> Any:
        if isinstance(value, bool):
            return value
        if not isinstance(value, dict):
            return Integer(self.name).clean(value)
        rule = RULE.clean(value)
        age = None if rule["age_ms"] is None else rule["age_ms"] / 1000
        return {"count": rule["count"], "age": age}

    def schema(self) -> dict[str, Any]:
        forms = [{"type": "boolean"}, {"type": "integer", "minimum": 0}, RULE.schema()]
        return {"anyOf": forms, "description": self.help}


@dataclass(frozen=True)
class Deduplication(Argument):
    def clean(self, value: Any) -> dict[str, Any]:
        rule = DEDUPLICATION.clean({"id": value} if isinstance(value, str) else value)
        modes = {stored: True for name, stored in MODES.items() if rule[name]}
        return {"id": rule["id"], "ttl": rule["ttl_ms"], **modes}

    def schema(self) -> dict[str, Any]:
        return {"anyOf": [{"type": "string"}, DEDUPLICATION.schema()], "description": self.help}


@dataclass(frozen=True)
class Jitter(Argument):
    json_type = {"type": "number", "minimum": 0, "maximum": 1}

    def clean(self, value: Any) -> Any:
        return exactjson.plain(value)  # The queue checks the range.


KEEP = "true removes the job. A count, or `count` and `age_ms`, says which such jobs to keep."
# By their names in `opts`.
OPTIONS: dict[str, Argument] = {
    "deduplication": Deduplication("deduplication", "An id, or an object with the id and modes."),
    "removeOnComplete": Removal("remove_on_complete", KEEP),
    "removeOnFail": Removal("remove_on_fail", KEEP),
    "resultTtl": Milliseconds("result_ttl_ms", "Delete this job so long after it completes."),
    "keepLogs": Integer("keep_logs", "How many log lines to keep."),
    "stackTraceLimit": Integer("stack_trace_limit", "How many traces to keep."),
    "sizeLimit": Integer("size_limit", "Refuse the job if its data has more bytes."),
    "backoff": Jitter("backoff_jitter", "The share of backoff_ms that is left to chance."),
}
NAMES = {option.name for option in OPTIONS.values()}
BACKOFF_DELAY = Milliseconds("backoff_ms", required=True)


def job_arguments(given: Any) -> dict[str, Any]:
    """A job as the actions take it."""
    job = as_object(given, "A job")
    if NAMES.isdisjoint(job):
        return job
    rest = {name: value for name, value in job.items() if name not in NAMES}
    moved = {
        stored: option.clean(job[option.name])
        for stored, option in OPTIONS.items()
        if job.get(option.name) is not None
    }
    if "backoff" in moved:
        if job.get("backoff_ms") is None:
            raise InvalidInput("backoff_jitter needs backoff_ms.")
        kind, delay = rest.pop("backoff_type", None) or "fixed", rest.pop("backoff_ms")
        if kind not in ("fixed", "exponential"):
            raise InvalidInput("backoff_type must be one of fixed, exponential.")
        jitter = moved["backoff"]
        moved["backoff"] = {"type": kind, "delay": BACKOFF_DELAY.clean(delay), "jitter": jitter}
    opts = {} if job.get("opts") is None else as_object(job["opts"], "opts")
    return {**rest, "opts": {**opts, **moved}}


def list_arguments(jobs: list[Any]) -> list[dict[str, Any]]:
    translated = []
    for index, job in enumerate(jobs):
        try:
            translated.append(job_arguments(job))
        except InvalidInput as error:
            raise InvalidInput(f"Item {index}: {error}") from None
    return translated


def flow_arguments(given: Any, depth: int = 1) -> dict[str, Any]:
    node = job_arguments(given)
    if not isinstance(node.get("children"), list) or depth > FLOW_DEPTH:
        return node  # The action refuses what is wrong with it.
    return {**node, "children": [flow_arguments(child, depth + 1) for child in node["children"]]}
