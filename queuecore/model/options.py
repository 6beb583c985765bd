"""Job options: from Python's or BullMQ's spelling to the stored one, checked in one place."""

from collections.abc import Callable, Mapping
from datetime import timedelta
from difflib import get_close_matches
from typing import Any

from queuecore.errors import InvalidInput
from queuecore.model.integers import whole
from queuecore.model.names import check_custom_id, check_job_id, check_text
from queuecore.model.parsing import parse_integer
from queuecore.model.times import MAX_DURATION_MS, from_ms, instant_ms, timestamp_ms, to_ms

MAX_PRIORITY = 2_097_151
PRIORITIES = {"highest": 10, "high": 20, "medium": 30, "normal": 40, "low": 50, "lowest": 60}
FAILURE_FLAGS = {
    "fail_parent": "fpof",
    "continue_parent": "cpof",
    "ignore": "idof",
    "remove_dependency": "rdof",
}
_LONG_NAMES = {
    "kl": "keepLogs",
    "de": "deduplication",
    "fpof": "failParentOnFailure",
    "cpof": "continueParentOnFailure",
    "idof": "ignoreDependencyOnFailure",
    "rdof": "removeDependencyOnFailure",
}
_SHORT_NAMES = {long: short for short, long in _LONG_NAMES.items()}
# Python's name for each stored option.
_PYTHON_NAMES = {
    "attempts": "attempts",
    "backoff": "backoff",
    "delay": "delay",
    "run_at": "runAt",
    "priority": "priority",
    "band": "band",
    "lifo": "lifo",
    "job_id": "jobId",
    "timeout": "timeout",
    "remove_on_complete": "removeOnComplete",
    "remove_on_fail": "removeOnFail",
    "result_ttl": "resultTtl",
    "keep_logs": "kl",
    "stack_trace_limit": "stackTraceLimit",
    "size_limit": "sizeLimit",
    "deduplication": "de",
}
OPTION_NAMES = (*_PYTHON_NAMES, "on_failure", "opts")


def check_priority(priority: object, what: str = "priority") -> int:
    if not isinstance(priority, str):
        return whole(priority, what, 0, MAX_PRIORITY)
    if (name := priority.strip().lower()) not in PRIORITIES:
        raise InvalidInput(
            f"{what} must be a number or one of {', '.join(PRIORITIES)}, not {priority!r:.40}."
        )
    return PRIORITIES[name]


def parse_priority(text: str) -> int | str:
    """A typed number, or a name in lower case. The name is kept, since it sets more than that."""
    if any(map(str.isdigit, text)):
        return check_priority(parse_integer(text))
    check_priority(text)
    return text.strip().lower()


def _ms(value: object, what: str) -> int:
    if isinstance(value, float) and 0 <= value <= MAX_DURATION_MS:
        value = round(value)
    return whole(value, what, 0, MAX_DURATION_MS)


def _flag(value: object, what: str) -> bool:
    if not isinstance(value, bool):
        raise InvalidInput(f"{what} must be true or false.")
    return value


def _mapping(value: object, what: str, *keys: str) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise InvalidInput(f"{what} must be an object, not {type(value).__name__}.")
    if keys and (unknown := [key for key in value if key not in keys]):
        raise InvalidInput(f"{what} takes {', '.join(keys)}, not {unknown[0]!r:.40}.")
    return {key: item for key, item in value.items() if item is not None}


def _backoff(value: object, what: str) -> dict[str, Any]:
    given = value if isinstance(value, Mapping) else {"type": "fixed", "delay": value}
    backoff = {"type": "fixed", **_mapping(given, what, "type", "delay", "jitter")}
    check_text(backoff["type"], f"{what} type")
    if "delay" in backoff:
        backoff["delay"] = _ms(backoff["delay"], f"{what} delay")
    jitter = backoff.get("jitter", 0)
    if isinstance(jitter, bool) or not isinstance(jitter, int | float) or not 0 <= jitter <= 1:
        raise InvalidInput(f"{what} jitter must be a number from 0 to 1.")
    return backoff


def _retention(value: object, what: str) -> Any:
    if not isinstance(value, Mapping):
        return value if isinstance(value, bool) else whole(value, what)
    rule = _mapping(value, what, "count", "age", "limit")
    for name in ("count", "limit"):
        if name in rule:
            rule[name] = whole(rule[name], f"{what} {name}")
    if "age" in rule:
        ms = to_ms(rule["age"], f"{what} age")
        rule["age"] = ms / 1000 if ms % 1000 else ms // 1000
    return rule


def _deduplication(value: object, what: str) -> dict[str, Any]:
    modes = ("extend", "replace", "keepLastIfActive", "reschedule")
    rule = _mapping({"id": value} if isinstance(value, str) else value, what, "id", "ttl", *modes)
    check_text(rule.get("id", ""), f"{what} id")
    if "ttl" in rule:
        rule["ttl"] = _ms(rule["ttl"], f"{what} ttl")
    for mode in modes:
        _flag(rule.get(mode, False), f"{what} {mode}")
    return rule


def _parent(value: object, what: str) -> dict[str, str]:
    parent = _mapping(value, what, "id", "queue")
    queue = check_text(parent.get("queue", ""), f"{what} queue")
    if ":" not in queue:
        raise InvalidInput(f"{what} queue must have its prefix, as in 'bull:{queue}'.")
    return {"id": check_job_id(parent.get("id", "")), "queue": queue}


_CHECKS: dict[str, Callable[[Any, str], Any]] = {
    **dict.fromkeys(("attempts", "kl", "stackTraceLimit", "sizeLimit"), whole),
    **dict.fromkeys(("delay", "timeout", "resultTtl"), _ms),
    **dict.fromkeys(("lifo", *FAILURE_FLAGS.values()), _flag),
    **dict.fromkeys(("removeOnComplete", "removeOnFail"), _retention),
    "runAt": timestamp_ms,
    "timestamp": lambda value, what: timestamp_ms(value, what, long_ago=True),
    "backoff": _backoff,
    "priority": check_priority,
    "band": check_text,
    "jobId": lambda value, _: check_custom_id(value),
    "de": _deduplication,
    "parent": _parent,
}


def _from_python(name: str, value: Any) -> Any:
    """Python gives durations in seconds, where the stored form has milliseconds."""
    if name in ("delay", "timeout", "result_ttl"):
        return to_ms(value, name)
    if name == "run_at":
        return from_ms(instant_ms(value, name))  # Unlike in `opts`, a number is refused.
    if name == "backoff":
        if isinstance(value, int | float | timedelta):
            return to_ms(value, name)
        backoff = _mapping(value, name)
        if backoff.get("type", "fixed") not in ("fixed", "exponential"):
            raise InvalidInput("backoff type must be fixed or exponential.")
        return {**backoff, "delay": to_ms(backoff.get("delay"), "backoff delay")}
    if name == "deduplication" and isinstance(value, Mapping):
        rule = _mapping(value, name)
        if "ttl" in rule:
            rule["ttl"] = to_ms(rule["ttl"], "deduplication ttl")
        if "keep_last_if_active" in rule:
            rule["keepLastIfActive"] = rule.pop("keep_last_if_active")
        return rule
    return value


def unknown_option(name: object, known: tuple[str, ...] = OPTION_NAMES) -> InvalidInput:
    if name == "repeat":
        return InvalidInput(
            "The repeat option is not supported. Use upsertJobScheduler "
            "(upsert_job_scheduler in Python) for a repeating job."
        )
    close = get_close_matches(str(name), known, 1)
    hint = f"Did you mean {close[0]}?" if close else f"The options are {', '.join(known)}."
    return InvalidInput(f"Unknown job option {name!r:.40}. {hint}")


def to_stored(**options: Any) -> dict[str, Any]:
    """`opts` holds options in BullMQ's spelling. Keys that we do not know are kept there."""
    stored: dict[str, Any] = {}
    given = options.pop("opts", None)
    for name, value in _mapping({} if given is None else given, "opts").items():
        if name == "repeat":
            raise unknown_option(name)
        key = "runAt" if name == "run_at" else _SHORT_NAMES.get(name, name)
        stored[key] = _CHECKS[key](value, name) if key in _CHECKS else value
    for name, value in options.items():
        if name not in OPTION_NAMES:
            raise unknown_option(name)
        if value is None:
            continue
        if name != "on_failure":
            key = _PYTHON_NAMES[name]
            stored[key] = _CHECKS[key](_from_python(name, value), name)
        elif isinstance(value, str) and value in FAILURE_FLAGS:
            stored[FAILURE_FLAGS[value]] = True
        else:
            raise InvalidInput(f"on_failure must be one of {', '.join(FAILURE_FLAGS)}.")
    if stored.get("delay") and "runAt" in stored:
        raise InvalidInput("Give either delay or run_at, not both.")
    if sum(stored.get(flag, False) for flag in FAILURE_FLAGS.values()) > 1:
        raise InvalidInput("A job can have only one of the options for what its failure means.")
    if "de" in stored and "parent" in stored:
        raise InvalidInput("A child cannot be deduplicated: its parent would wait for it forever.")
    stored.setdefault("attempts", 0)
    return stored


def check_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """As to_stored, for a mapping whose keys may be anything."""
    if not all(isinstance(name, str) for name in options):
        raise InvalidInput("The names of options must be text.")
    return to_stored(**options)


def long_names(stored: Mapping[str, Any]) -> dict[str, Any]:
    """The options as BullMQ's clients show them."""
    return {_LONG_NAMES.get(name, name): value for name, value in stored.items()}
