"""Checks job options, and turns them into the form in which BullMQ stores them."""

from collections.abc import Callable, Mapping
from datetime import timedelta
from difflib import get_close_matches
from typing import (
    Any,
)

from queuecore.errors import InvalidInput
from queuecore.model.backoff import for_attempts
from queuecore.model.integers import whole
from queuecore.model.jsontext import dump_text
from queuecore.model.names import check_custom_id, check_group, check_job_id, check_text
from queuecore.model.options import FAILURE_FLAGS, OPTION_NAMES, OPTIONS, Kind, check_priority
from queuecore.model.times import (
    MAX_DURATION_MS,
    from_ms,
    instant_ms,
    timestamp_ms,
    to_ms,
)

_LONG_NAMES = {
    **{option.key: option.long_name for option in OPTIONS.values() if option.long_name},
    "fpof": "failParentOnFailure",
    "cpof": "continueParentOnFailure",
    "idof": "ignoreDependencyOnFailure",
    "rdof": "removeDependencyOnFailure",
}
_SHORT_NAMES = {long: short for short, long in _LONG_NAMES.items()} | {"run_at": "runAt"}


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


def check_headers(value: object, what: str) -> dict[str, Any]:
    headers = _mapping(value, what)
    for name, item in headers.items():
        check_text(name, "A header's name")
        if type(item) is not str:
            dump_text(item, f"The header {name!r}")
    return headers


def _backoff(value: object, what: str) -> dict[str, Any]:
    given = value if isinstance(value, Mapping) else {"type": "fixed", "delay": value}
    backoff = {"type": "fixed", **_mapping(given, what, "type", "delay", "jitter", "max")}
    check_text(backoff["type"], f"{what} type")
    if "delay" in backoff:
        backoff["delay"] = _ms(backoff["delay"], f"{what} delay")
    if "max" in backoff:
        backoff["max"] = _ms(backoff["max"], f"{what} max")
        if backoff["max"] < backoff.get("delay", 0):
            raise InvalidInput(f"{what} max cannot be shorter than its delay.")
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


def _group(value: object, what: str) -> str:
    """Clients of BullMQ's paid edition write it as {"id": ...}."""
    return check_group(
        _mapping(value, what, "id").get("id") if type(value) is dict else value, what
    )


def _parent(value: object, what: str) -> dict[str, str]:
    parent = _mapping(value, what, "id", "queue")
    queue = check_text(parent.get("queue", ""), f"{what} queue")
    if ":" not in queue:
        raise InvalidInput(f"{what} queue must have its prefix, as in 'bull:{queue}'.")
    return {"id": check_job_id(parent.get("id", "")), "queue": queue}


_CHECKS_BY_KIND: dict[Kind, Callable[[Any, str], Any]] = {
    "backoff": _backoff,
    "count": whole,
    "deduplication": _deduplication,
    "duration": _ms,
    "flag": _flag,
    "group": _group,
    "headers": check_headers,
    "instant": timestamp_ms,
    "job_id": lambda value, _: check_custom_id(value),
    "priority": check_priority,
    "retention": _retention,
    "text": check_text,
}
# By stored key. The last three can be given only in BullMQ's spelling.
_CHECKS: dict[str, Callable[[Any, str], Any]] = {
    **{option.key: _CHECKS_BY_KIND[option.kind] for option in OPTIONS.values() if option.key},
    **dict.fromkeys(FAILURE_FLAGS.values(), _flag),
    "timestamp": lambda value, what: timestamp_ms(value, what, long_ago=True),
    "parent": _parent,
}


def _from_python(kind: Kind, name: str, value: Any) -> Any:
    """Python gives durations in seconds, where the stored form has milliseconds."""
    if kind == "duration":
        return to_ms(value, name)
    if kind == "instant":
        return from_ms(instant_ms(value, name))  # Unlike in `opts`, a number is refused.
    if kind == "backoff":
        if isinstance(value, int | float | timedelta):
            return to_ms(value, name)
        backoff = _mapping(value, name)
        if backoff.get("type", "fixed") not in ("fixed", "exponential"):
            raise InvalidInput("backoff type must be fixed or exponential.")
        if "max" in backoff:
            backoff["max"] = to_ms(backoff["max"], "backoff max")
        return {**backoff, "delay": to_ms(backoff.get("delay"), "backoff delay")}
    if kind == "deduplication" and isinstance(value, Mapping):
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
        key = _SHORT_NAMES.get(name, name)
        stored[key] = _CHECKS[key](value, name) if key in _CHECKS else value
    for name, value in options.items():
        if (option := OPTIONS.get(name)) is None:
            raise unknown_option(name)
        if value is None:
            continue
        if key := option.key:
            stored[key] = _CHECKS[key](_from_python(option.kind, name, value), name)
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
    if options.get("backoff") is not None:  # In BullMQ's spelling it means what it does there.
        stored["backoff"] = for_attempts(stored["backoff"], stored["attempts"])
    return stored


def check_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """As to_stored, for a mapping whose keys may be anything."""
    if not all(isinstance(name, str) for name in options):
        raise InvalidInput("The names of options must be text.")
    return to_stored(**options)


def long_names(stored: Mapping[str, Any]) -> dict[str, Any]:
    """The options as BullMQ's clients show them."""
    return {_LONG_NAMES.get(name, name): value for name, value in stored.items()}
