"""A checked job that is ready to send, with the plan that tells add.lua what to do with it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from itertools import repeat
from typing import Any, TypeAlias

from queuecore.errors import InvalidInput, LimitExceeded
from queuecore.model.jsontext import byte_size, dump_text, encode_ahead
from queuecore.model.keys import Limits, QueueRef
from queuecore.model.names import check_custom_id, check_group, check_text
from queuecore.model.options import FAILURE_FLAGS
from queuecore.model.stored_options import check_options

# name, data, opts and plan: the script's four arguments for a job.
Entry: TypeAlias = tuple[str, str, str, str]
_OPTS_LIMITS = Limits(data_bytes=64 << 10)


class ImpliedPriority(str):
    """A priority name that the user did not choose, so a banded queue need not refuse it."""


@dataclass(frozen=True, slots=True)
class Prepared:
    opts: str
    plan: str
    size_limit: int


def plan_for(stored: Mapping[str, Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """`options` are as the user gave them, which shows whether the priority was a name."""
    keys = {"id": "jobId", "at": "runAt", "priority": "priority", "timestamp": "timestamp"}
    plan = {name: stored[key] for name, key in keys.items() if key in stored}
    plan |= {key: stored[key] for key in ("delay", "lifo", "band", "group") if stored.get(key)}
    priority = options.get("priority") or (options.get("opts") or {}).get("priority")
    if isinstance(priority, str):
        plan["named"] = "implied" if isinstance(priority, ImpliedPriority) else "given"
    if "de" in stored:
        plan["dedup"] = {name: value for name, value in stored["de"].items() if value}
    if parent := stored.get("parent"):
        flags = {flag: True for flag in FAILURE_FLAGS.values() if stored.get(flag)}
        link = dump_text({"id": parent["id"], "queueKey": parent["queue"], **flags})
        plan["parent"] = {"key": f"{parent['queue']}:{parent['id']}", "json": link}
    return plan


def dump_opts(stored: Mapping[str, Any]) -> str:
    return dump_text(stored, "The options", _OPTS_LIMITS)


def prepared(stored: Mapping[str, Any], plan: Mapping[str, Any]) -> Prepared:
    return Prepared(dump_opts(stored), dump_text(plan) if plan else "", stored.get("sizeLimit", 0))


def _prepare(options: Mapping[str, Any]) -> Prepared:
    stored = check_options(options)
    return prepared(stored, plan_for(stored, options))


@lru_cache(maxsize=256, typed=True)
def _prepare_cached(**options: Any) -> Prepared:
    return _prepare(options)


def prepare(options: dict[str, Any]) -> Prepared:
    """Producers repeat the same options, but for the id and group, so the work is remembered."""
    job_id = group = None
    if "opts" not in options:
        job_id, group = options.pop("job_id", None), options.pop("group", None)
    try:
        # The two passes of a repeated hour compare as equal, so the second is never remembered.
        is_second_pass = "run_at" in options and getattr(options["run_at"], "fold", False)
        shared = _prepare(options) if is_second_pass else _prepare_cached(**options)
    except TypeError:
        shared = _prepare(options)
    if group is not None:
        shared = _with_text(shared, "group", "group", check_group(group, "group"))
    return shared if job_id is None else _with_text(shared, "jobId", "id", check_custom_id(job_id))


def _with_text(shared: Prepared, opts_key: str, plan_key: str, text: str) -> Prepared:
    quoted = dump_text(text)
    start = f"{shared.plan[:-1]}," if shared.plan else "{"
    opts = f'{shared.opts[:-1]},"{opts_key}":{quoted}}}'
    return Prepared(opts, f'{start}"{plan_key}":{quoted}}}', shared.size_limit)


PLAIN = _prepare({})


def make_entry(
    queue: QueueRef, name: object, data: Any, how: Prepared, encoded: str | None = None
) -> Entry:
    text = "{}" if data is None else dump_text(data, "The data", queue.limits, encoded)
    if how.size_limit and byte_size(text) > how.size_limit:
        raise LimitExceeded(
            f"The data takes {byte_size(text):,} bytes, over its size limit of {how.size_limit:,}."
        )
    return check_text(name, "A job name", empty=True), text, how.opts, how.plan


def at_item(error: InvalidInput, index: int) -> InvalidInput:
    named = type(error)(f"Item {index}: {error}")
    named.index = index
    return named


def split_item(item: object) -> tuple[object, Any, dict[str, Any]]:
    """The name, data and options of one job of a batch."""
    if type(item) is not dict and not isinstance(item, Mapping):
        raise InvalidInput(f"A job must be an object with a name, not {type(item).__name__}.")
    options = dict(item)
    if "name" not in options:
        raise InvalidInput("A job needs a name.")
    return options.pop("name"), options.pop("data", None), options


def make_entries(queue: QueueRef, items: Iterable[Mapping[str, Any]]) -> list[Entry]:
    if isinstance(items, str | Mapping) or not isinstance(items, Iterable):
        raise InvalidInput("The jobs must be a list.")
    entries: list[Entry] = []
    checked_name, limits = "", queue.limits
    texts: Iterable[str | None] = repeat(None)
    if isinstance(items, list):  # An iterator may yield one object many times, changed in between.
        texts = encode_ahead(
            [item.get("data") if isinstance(item, (dict, Mapping)) else None for item in items]
        )
    for item, encoded in zip(items, texts, strict=False):
        try:
            # Most batches repeat one name, with data and no options.
            if (
                type(item) is dict
                and len(item) == 2
                and item.get("name") == checked_name
                and (data := item.get("data")) is not None
            ):
                text = dump_text(data, "The data", limits, encoded)
                entries.append((checked_name, text, PLAIN.opts, ""))
            else:
                name, data, options = split_item(item)
                how = prepare(options) if options else PLAIN
                entries.append(make_entry(queue, name, data, how, encoded))
                checked_name = entries[-1][0]
        except InvalidInput as error:
            raise at_item(error, len(entries)) from None
    return entries
