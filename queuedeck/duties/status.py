"""Which duties are not being done."""

from typing import NamedTuple

from django.db.models.functions import Now

from queuedeck.conf import get_config
from queuedeck.duties import Duty, find_duties
from queuedeck.models.duties import DutyLease


class MissedDuty(NamedTuple):
    name: str
    message: str
    error: str  # Empty if the duty has no holder.


def due_duties() -> dict[str, Duty]:
    """The duties that these settings call for."""
    read_only = get_config().read_only
    return {
        name: duty
        for name, duty in find_duties().items()
        if not (read_only and duty.changes_queues)
    }


def missed_duties() -> list[MissedDuty]:
    """Those that nobody holds, and those whose last run failed."""
    errors = dict(DutyLease.objects.filter(held_until__gte=Now()).values_list("name", "error"))
    return [
        MissedDuty(name, duty.missed, errors.get(name, ""))
        for name, duty in due_duties().items()
        if errors.get(name) != ""
    ]
