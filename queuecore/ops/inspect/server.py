"""Operations on the server rather than on one queue."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

from queuecore.errors import InvalidInput
from queuecore.model.integers import stored_number
from queuecore.model.keys import Keyspace
from queuecore.model.times import Duration, to_ms
from queuecore.transport.steps import Command, Request, Steps, pairs

# About a millisecond. While a scan runs, every other call waits behind one slice.
SCAN_SLICE = 2000


@dataclass(frozen=True, slots=True)
class ServerInfo:
    """A cluster's primaries added up. None stands for what the Redis user may not read."""

    name: str
    version: str
    used_memory: int | None
    max_memory: int | None
    eviction_policy: str | None
    persistence: str | None  # "aof", or "snapshots" when at most RDB files are written
    clients: int | None
    uptime: timedelta | None


def ping(keyspace: Keyspace) -> Steps[bool]:
    """True, or an error that says what is wrong."""
    yield Request([("PING",)], everywhere=True)
    return True


def server_info(keyspace: Keyspace) -> Steps[ServerInfo]:
    sections = ("INFO", "server", "memory", "persistence", "clients")
    nodes = yield Request([("HELLO", "2"), sections], everywhere=True, keep_errors=True)
    hello = pairs(nodes[0][0])
    infos = [
        dict(line.split(":", 1) for line in text.splitlines() if ":" in line)
        for _, text in nodes
        if isinstance(text, str)
    ]
    name, version = hello["server"].capitalize(), hello["version"]
    if not infos:
        return ServerInfo(name, version, None, None, None, None, None, None)

    def total(field: str) -> int:
        return sum(stored_number(info.get(field)) or 0 for info in infos)

    policies = {info.get("maxmemory_policy", "noeviction") for info in infos}
    return ServerInfo(
        name,
        version,
        used_memory=total("used_memory"),
        max_memory=total("maxmemory") or None,
        eviction_policy=min(policies - {"noeviction"}, default="noeviction"),
        persistence="aof" if total("aof_enabled") == len(infos) else "snapshots",
        clients=total("connected_clients"),
        uptime=timedelta(seconds=total("uptime_in_seconds") // len(infos)),
    )


def loads_truncated_logs(keyspace: Keyspace) -> Steps[bool]:
    """Whether a node has `aof-load-truncated yes`. False if the Redis user may not ask."""
    ask = ("CONFIG", "GET", "aof-load-truncated")
    nodes = yield Request([ask], everywhere=True, keep_errors=True)
    return any(reply == [ask[2], "yes"] for (reply,) in nodes)


def discover_queues(keyspace: Keyspace) -> Steps[list[str]]:
    """BullMQ keeps no registry, so this scans every key, in slices. Keep it out of requests."""
    start = f"{keyspace.prefix}:"
    # One pattern for the tails `meta` and `id`, since classic Bull's queues have only the second.
    pattern = re.sub(r"[][*?\\]", r"\\\g<0>", start) + "*[ti][ad]"
    names = set()
    for node in range(len((yield Request([("PING",)], everywhere=True)))):
        cursor = None
        while cursor != "0":
            scan = ("SCAN", cursor or "0", "MATCH", pattern, "COUNT", SCAN_SLICE)
            ((cursor, keys),) = yield Request([scan], node=node)
            parts = (key.removeprefix(start).rpartition(":") for key in keys)
            names |= {name for name, _, tail in parts if tail in ("meta", "id")}
    return sorted(name for name in names if _is_usable(keyspace, name))


def count_keys() -> Steps[int]:
    """How many keys a scan for queues has to look at."""
    sizes = yield Request([("DBSIZE",)], everywhere=True)
    return sum(size for (size,) in sizes)


def _is_usable(keyspace: Keyspace, name: str) -> bool:
    """The pattern also matches longer prefixes, and a job's keys."""
    try:
        keyspace.ref(name)
    except InvalidInput:
        return False
    return True


def wait_for_marker(
    keyspace: Keyspace, queue_names: Sequence[str], timeout: Duration
) -> Steps[str | None]:
    """Blocks until one of the queues may have work, and names it. On a cluster: one hash tag."""
    markers = {keyspace.ref(name).key("marker"): name for name in queue_names}
    seconds = max(to_ms(timeout), 1) / 1000
    wait: Command = ("BZPOPMIN", *markers, seconds)
    (popped,) = yield Request([wait], next(iter(markers)), blocks=seconds)
    return markers[popped[0]] if popped else None
