"""Refusing a change to a queue's setting that was made on a stale reading of it.

One version covers all the settings, with a part for each, so that changing one setting does not
conflict with changing another.
"""

from queuecore.errors import Conflict
from queuecore.model import jsontext
from queuecore.model.keys import QueueRef
from queuecore.model.names import check_text
from queuecore.model.queue_settings import SETTINGS, version_part
from queuecore.transport.steps import Steps, command

STALE = -1  # The reply of a script whose expected fields differ.


def expected_fields(queue: QueueRef, setting: str, version: str | None) -> Steps[str]:
    """For include/expected.lua, which compares them again in the step that changes them."""
    if version is None:
        return "{}"
    parts = dict(zip(SETTINGS, check_text(version, "version").split("."), strict=False))
    names = SETTINGS[setting]
    meta = dict(zip(names, (yield from command(queue, "HMGET", queue.meta, *names)), strict=True))
    if parts.get(setting) != version_part(meta, setting):
        raise stale_setting(queue, setting)
    return jsontext.dump_text({name: value or False for name, value in meta.items()})


def stale_setting(queue: QueueRef, setting: str) -> Conflict:
    return Conflict(
        f"Someone has changed the {setting} of {queue.name} since you read the queue, so nothing "
        "was saved. Open it again, and repeat your edit."
    )
