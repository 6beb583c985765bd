"""BullMQ's workers send no heartbeat. They show only as named connections in CLIENT LIST."""

import base64
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from queuecore.model.keys import Keyspace
from queuecore.transport.steps import Request, Steps

_Fields = dict[str, str]


class WorkerClient(NamedTuple):
    id: str
    queue: str
    name: str
    host: str
    age: int  # Seconds.


def worker_clients(keyspace: Keyspace, names: list[str]) -> Steps[list[WorkerClient]]:
    """One connection for each worker of these queues. None if CLIENT is denied."""
    if not names:
        return []
    ask = [("CLIENT", "INFO"), ("CLIENT", "LIST", "TYPE", "normal")]
    found: list[tuple[str, WorkerClient]] = []
    for node, (own, listing) in enumerate((yield Request(ask, everywhere=True, keep_errors=True))):
        if isinstance(own, str) and isinstance(listing, str):
            here = _fields(own)
            workers = _workers_in(listing, f"{keyspace.prefix}:", here["db"], names, node)
            found += [(here["laddr"], worker) for worker in workers]
    if found and keyspace.is_cluster:
        # A worker also connects, under the same name, to nodes that do not have its queue.
        queues = list({worker.queue for _, worker in found})
        routes = [keyspace.ref(name).base for name in queues]
        replies = yield Request([("CLIENT", "INFO")] * len(queues), routes)
        owners = {name: _fields(own)["laddr"] for name, own in zip(queues, replies, strict=True)}
        found = [(node, worker) for node, worker in found if node == owners[worker.queue]]
    return [worker for _, worker in found]


def lists_every_worker(keyspace: Keyspace) -> Steps[bool]:
    """Not if CLIENT LIST is denied, nor on a cluster, where older workers take no name."""
    if keyspace.is_cluster:
        return False
    (listing,) = yield Request([("CLIENT", "LIST", "TYPE", "master")], keep_errors=True)
    return isinstance(listing, str)


def _workers_in(
    listing: str, name_start: str, database: str, queues: list[str], node: int
) -> Iterator[WorkerClient]:
    groups = defaultdict[tuple[str, str], list[_Fields]](list)
    for line in listing.splitlines():
        if f" name={name_start}" in line and f" db={database} " in line:
            client = _fields(line)
            groups[client["addr"].rpartition(":")[0], client["name"]].append(client)
    # Node spells a queue's name in base64, and Python as it is.
    spellings = {name: name for name in queues} | {_in_base64(name): name for name in queues}
    for (host, full_name), clients in groups.items():
        spelled, _, name = full_name.removeprefix(name_start).partition(":w:")
        if (queue := spellings.get(spelled)) is not None:
            for client in _one_per_python_worker(clients) if spelled == queue else clients:
                yield WorkerClient(f"{node}-{client['id']}", queue, name, host, int(client["age"]))


def _one_per_python_worker(clients: list[_Fields]) -> list[_Fields]:
    """A Python worker names a whole pool of connections, and keeps one only to wait for jobs.

    The last command on that one is the wait or, if it has never had to wait, its naming.
    """
    waiting = [client for client in clients if client["cmd"].startswith(("bzpopmin", "client"))]
    return waiting or [min(clients, key=lambda client: int(client["id"]))]


@lru_cache(maxsize=4096)
def _in_base64(name: str) -> str:
    return base64.b64encode(name.encode()).decode()


def _fields(line: str) -> _Fields:
    return {key: value for key, _, value in (pair.partition("=") for pair in line.split())}
