"""What this caller may do."""

from dataclasses import dataclass

from queuedeck.auth.access import Caller, Permission
from queuedeck.conf import get_config
from queuedeck.services.catalogue import all_actions

LIMITS = ("max_data_bytes", "max_nesting", "max_request_jobs", "max_request_bytes", "max_page_rows")


@dataclass(frozen=True)
class Capabilities:
    user: str
    read_only: bool
    permissions: list[str]
    actions: list[str]
    queue_patterns: list[str]  # Empty means every queue.
    limits: dict[str, int]


def capabilities(caller: Caller, queue: str | None = None) -> Capabilities:
    """In general, or in one queue. A host's hook may still refuse a single job."""
    caller.require(Permission.VIEW, queue)
    config = get_config()
    allowed = [kind for kind in Permission if caller.may(kind, queue)]
    return Capabilities(
        user=caller.name,
        read_only=config.read_only,
        permissions=[kind.value for kind in allowed],
        actions=sorted(
            name
            for name, action in all_actions().items()
            if action.permission in allowed and not (config.read_only and action.subject == "token")
        ),
        queue_patterns=sorted(caller.grants.patterns),
        limits={name: getattr(config, name) for name in LIMITS},
    )
