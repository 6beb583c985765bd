"""Refusing a change to a queue's setting that was made on a stale reading of it.

One version covers all the settings, with a part for each, so that changing one setting does not
conflict with changing another.
"""

from collections.abc import Mapping
from zlib import crc32

from queuecore.errors import Conflict
from queuecore.model import jsontext
from queuecore.model.integers import MAX_SAFE
from queuecore.model.keys import QueueRef
from queuecore.model.names import check_text
from queuecore.model.states import FINISHED
from queuecore.transport.steps import Steps, command

# The fields of `meta` that make up each setting.
SETTINGS = {
    "concurrency": ("concurrency",),
    "rate limit": ("max", "duration"),
    "default priority": ("ext.defaultPriority",),
    "bands": ("ext.bands",),
    **{f"retention of {state} jobs": (f"ext.retention.{state}",) for state in FINISHED},
}
STALE = -1  # The reply of a script whose expected fields differ.
NO_SETTINGS = "." * (len(SETTINGS) - 1)


def settings_version(meta: Mapping[str, str | None]) -> str:
    return ".".join(_part(meta, setting) for setting in SETTINGS)


def expected_fields(queue: QueueRef, setting: str, version: str | None) -> Steps[str]:
    """For include/expected.lua, which compares them again in the step that changes them."""
    if version is None:
        return "{}"
    parts = dict(zip(SETTINGS, check_text(version, "version").split("."), strict=False))
    names = SETTINGS[setting]
    meta = dict(zip(names, (yield from command(queue, "HMGET", queue.meta, *names)), strict=True))
    if parts.get(setting) != _part(meta, setting):
        raise stale_setting(queue, setting)
    return jsontext.dump_text({name: value or False for name, value in meta.items()})


def stale_setting(queue: QueueRef, setting: str) -> Conflict:
    return Conflict(
        f"Someone has changed the {setting} of {queue.name} since you read the queue, so nothing "
        "was saved. Open it again, and repeat your edit."
    )


def _part(meta: Mapping[str, str | None], setting: str) -> str:
    values = [meta.get(name) or "" for name in SETTINGS[setting]]
    # A hold stands in a maximum for BullMQ's workers, which is no setting.
    if not values[0] or setting == "rate limit" and values[0] == str(MAX_SAFE):
        return ""
    return f"{crc32(' '.join(values).encode()):x}"
