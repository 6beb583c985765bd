"""The settings that BullMQ keeps in a scheduler's newest run, and not in its hash.

Options come from the run whenever the queue object had defaults. An old-style repeatable, made by
BullMQ 5's `add` with `repeat`, keeps its data and limit there too. One made by 5.7 has no hash.
"""

import re
from collections.abc import Mapping
from hashlib import md5
from typing import Any

from queuecore.model import jsontext
from queuecore.model.integers import stored_number

# How BullMQ 5.7 lists one. The last part is the pattern or the interval.
_DESCRIPTIVE_ID = re.compile(
    r"(?P<name>.*):(?P<jobId>[^:]*):(?P<endDate>\d*):(?P<tz>[^:]*):(?P<rule>[^:]+)", re.DOTALL
)
_OWN_TO_A_RUN = ("jobId", "repeatJobKey", "timestamp", "delay", "repeat", "prevMillis")
_TIMING = ("pattern", "every", "tz", "startDate", "endDate", "limit")


def _md5(text: str) -> str:
    return md5(text.encode(errors="replace"), usedforsecurity=False).hexdigest()


def likely_run_prefix(scheduler_id: str) -> str:
    """How BullMQ 5.7 starts the ids of its runs unless given a `key`. Empty for any other id."""
    if scheduler_id.count(":") < 4 or not (parts := _DESCRIPTIVE_ID.fullmatch(scheduler_id)):
        return ""
    return "repeat:" + _md5(parts["name"] + parts["jobId"] + _md5(scheduler_id))


def lag(extras: Mapping[str, Any], every: int | None) -> int:
    """With `immediately`, an old-style interval's runs are named by slot but start this late."""
    return (stored_number(extras.get("offset")) or 0) % every if every else 0


def inherited_fields(
    scheduler_id: str,
    stored: Mapping[str, str],
    run_id: str,
    run: Mapping[str, str],
    run_opts: Mapping[str, Any],
) -> dict[str, str]:
    """What the hash would need, to say all that the next run takes from this one."""
    found: dict[str, str] = {}
    if "name" not in stored and (parts := _DESCRIPTIVE_ID.fullmatch(scheduler_id)):
        found = {"name": parts["name"], "ext.runPrefix": run_id.rpartition(":")[0]}
        if not run_opts:
            found |= {name: parts[name] for name in ("endDate", "tz") if parts[name]}
            found["every" if parts["rule"].isdigit() else "pattern"] = parts["rule"]
    made_on, saved_on = map(stored_number, (run_opts.get("timestamp"), stored.get("ext.savedOn")))
    # A run from before our last save has older settings than the hash.
    if run_opts and (made_on or 0) >= (saved_on or 0):
        found |= _from_run(stored, run, run_opts)
    return {name: value for name, value in found.items() if stored.get(name) != value}


def _from_run(
    stored: Mapping[str, str], run: Mapping[str, str], run_opts: Mapping[str, Any]
) -> dict[str, str]:
    found = {name: run[name] for name in ("name", "data") if name in run}
    opts = {name: value for name, value in run_opts.items() if name not in _OWN_TO_A_RUN}
    if not opts.get("attempts"):
        opts.pop("attempts", None)
    if opts != jsontext.load_object(stored.get("opts")):
        found["opts"] = jsontext.dump_text(opts)
    repeat = run_opts.get("repeat")
    if isinstance(repeat, dict):
        missing = (name for name in _TIMING if name == "limit" or name not in stored)
        found |= {name: str(repeat[name]) for name in missing if repeat.get(name)}
        if "ic" not in stored:
            extras = {name: repeat[name] for name in repeat if name not in (*_TIMING, "count")}
            found["ext.repeat"] = jsontext.dump_text(extras)
    return found
