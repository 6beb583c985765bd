"""What the writers and the readers of the stream `ext:attempts` agree on."""

from collections.abc import Mapping
from functools import lru_cache

from queuecore.model import jsontext
from queuecore.model.attempt_stats import AttemptStats, ByName, cap_names
from queuecore.model.integers import stored_number
from queuecore.model.jsontext import dump_ascii

KEY = "ext:attempts"


def dump_report(stats: ByName) -> str:
    rows = {name: own.dump() for name, own in cap_names(stats, set()).items()}
    return dump_ascii(rows)


def load_report(text: str) -> ByName:
    """Empty for one that cannot be read."""
    try:
        return {name: AttemptStats.load(row) for name, row in jsontext.load_object(text).items()}
    except (ValueError, LookupError, TypeError, AttributeError):
        return {}


def ready_ms(fields: Mapping[str, str]) -> int | None:
    """When a job first became ready. For a retry, that is not recorded."""
    if fields.get("ats", "1") != "1":
        return None
    if "ext.readyOn" in fields:
        return stored_number(fields["ext.readyOn"])
    created = stored_number(fields.get("timestamp"))
    return created and created + _delay_ms(fields.get("opts"))


@lru_cache(maxsize=256)
def _delay_ms(opts: str | None) -> int:
    return stored_number(jsontext.load_object(opts).get("delay")) or 0
