"""How each Redis is doing."""

from collections.abc import Iterator
from dataclasses import dataclass

from queuecore import ops
from queuecore.errors import QueueError, RedisUnavailable
from queuecore.ops.inspect.server import ServerInfo, server_info
from queuedeck.auth.access import Caller, Permission
from queuedeck.conf import get_config
from queuedeck.connections import all_connections
from queuedeck.services.known_queues import known_queues

NEARLY_FULL = 0.9
# INFO does not say whether snapshots are taken, and hosted servers refuse CONFIG.
PERSISTENCE_RISK = "has snapshots only, or no persistence."
PERSISTENCE_ADVICE = (
    "A crash loses every job added since the last snapshot, if there is one. Set appendonly to "
    "yes, or accept that loss by turning off Queuedeck's PERSISTENCE_WARNING."
)


@dataclass(frozen=True)
class RedisHealth:
    alias: str
    address: str  # Without the password.
    prefix: str
    up: bool
    error: str | None
    info: ServerInfo | None
    warnings: tuple[str, ...]  # Each names its fix.


def redis_health(caller: Caller, wait: bool = True) -> list[RedisHealth]:
    """One row for each connection. Without `wait`, one that was down is not waited for again."""
    caller.require(Permission.VIEW)
    rows = []
    connections = all_connections()
    for alias, connection in connections.items():
        info, problem = None, None
        known = known_queues(alias)
        try:
            if len(connections) > 1 or not wait:
                known.fail_if_down()
            info = ops.run(connection, server_info)
        except RedisUnavailable as error:
            known.error, problem = error, str(error)
        except QueueError as error:
            problem = str(error)
        warnings = tuple(_warnings(info)) if info else ()
        address, prefix = str(ops.client(connection).address), connection.prefix
        rows.append(RedisHealth(alias, address, prefix, not problem, problem, info, warnings))
    return rows


def lacks_persistence(info: ServerInfo) -> bool:
    return info.persistence == "snapshots" and get_config().persistence_warning


def _warnings(info: ServerInfo) -> Iterator[str]:
    if info.eviction_policy not in (None, "noeviction"):
        yield (
            f"Redis has maxmemory-policy {info.eviction_policy}, so it may drop jobs or leases "
            "when it is full. Set maxmemory-policy to noeviction."
        )
    if info.max_memory and (used := (info.used_memory or 0) / info.max_memory) >= NEARLY_FULL:
        yield (
            f"Redis uses {used:.0%} of its memory limit, and refuses new jobs when it is full. "
            "Clean finished jobs, set a retention policy or raise maxmemory."
        )
