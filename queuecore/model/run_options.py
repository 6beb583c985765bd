"""The options that a worker needs for every job. Jobs mostly share a text, which is read once."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from queuecore.model import jsontext
from queuecore.model.integers import stored_number
from queuecore.model.times import MAX_DURATION_MS


class Removal(NamedTuple):
    """A `removeOnComplete` or `removeOnFail`, under the names that finish.lua reads."""

    discard: bool | None = None
    keep_count: int | None = None
    keep_age: int | None = None  # In ms.

    def as_plan(self) -> dict[str, Any]:
        return {name: value for name, value in self._asdict().items() if value is not None}


class RunOptions(NamedTuple):
    timeout_ms: int  # 0 for none.
    kept_log_lines: int  # 0 for all.
    result_ttl_ms: int | None
    on_complete: Removal
    expires_ms: int = 0  # 0 for never.


_KEEP_ALL = Removal()
_MAX_CACHED_TEXT = 4096
_DEFAULTS = RunOptions(0, 0, None, _KEEP_ALL)
_ANY_NAME = re.compile('"(?:timeout|kl|resultTtl|removeOnComplete|expires)"')


def removal(opts: Mapping[str, Any], option: str) -> Removal:
    rule = opts.get(option)
    if rule is None or rule is False:
        return _KEEP_ALL
    rule = rule if isinstance(rule, dict) else {"count": 0 if rule is True else rule}
    count, age = stored_number(rule.get("count")), rule.get("age")
    if count == 0:
        return Removal(discard=True)
    keep_count = count if count and count > 0 else None
    if isinstance(age, int | float) and 0 <= age * 1000 <= MAX_DURATION_MS:
        return Removal(None, keep_count, round(age * 1000))
    return Removal(None, keep_count)


def _not_negative(stored: object) -> int | None:
    number = None if stored is None else stored_number(stored)
    return number and max(number, 0)


@lru_cache(maxsize=2048)  # A custom id makes a text unique, so it must outlast the jobs in hand.
def run_options(text: str | None) -> RunOptions:
    if text and len(text) > _MAX_CACHED_TEXT:
        run_options.cache_clear()  # Headers can fill 64 KiB, and the cache would keep every text.
    if not (text and _ANY_NAME.search(text)):
        return _DEFAULTS
    opts = jsontext.load_object(text)
    ttl = _not_negative(opts.get("resultTtl"))
    return RunOptions(
        _not_negative(opts.get("timeout")) or 0,
        _not_negative(opts.get("kl")) or 0,
        ttl and min(ttl, MAX_DURATION_MS),
        removal(opts, "removeOnComplete"),
        _not_negative(opts.get("expires")) or 0,
    )
