"""Several real servers on loopback: a replica, Sentinel, a cluster, and TLS."""

import subprocess
from contextlib import ExitStack, contextmanager

import redis
from redis.crc import key_slot

from tests.support import find_program, free_port, wait_until
from tests.support.redis_server import RedisServer

SLOTS = 16_384


def ask(server, *command, password=None):
    """One command's raw reply."""
    link = redis.Connection(
        "127.0.0.1", server.port, password=password, protocol=2, decode_responses=True
    )
    try:
        link.send_command(*command)
        return link.read_response()
    finally:
        link.disconnect()


@contextmanager
def replicated(password=None):
    """A primary, and a replica that is in step with it."""
    settings = {"repl_diskless_sync_delay": 0}
    if password:
        settings |= {"requirepass": password, "masterauth": password}
    with (
        RedisServer(**settings) as primary,
        RedisServer(replicaof=f"127.0.0.1 {primary.port}", **settings) as replica,
        primary.client(password=password) as client,
    ):
        # The stream of writes starts only with the replica's first acknowledgement.
        wait_until(lambda: client.pipeline(False).incr("probe").wait(1, 100).execute()[1])
        yield primary, replica


class Sentinels(ExitStack):
    """A primary, its replica, and one Sentinel. The servers and Sentinel each have a password."""

    PASSWORD, OWN_PASSWORD = "data-secret", "sentinel-secret"

    def __init__(self, down_after_ms):
        super().__init__()
        self._down_after_ms = down_after_ms

    def __enter__(self):
        with ExitStack() as stack:
            self.primary, self.replica = stack.enter_context(replicated(self.PASSWORD))
            config = [
                f"sentinel monitor jobs 127.0.0.1 {self.primary.port} 1",
                f"sentinel auth-pass jobs {self.PASSWORD}",
                f"sentinel down-after-milliseconds jobs {self._down_after_ms}",
                "sentinel failover-timeout jobs 3000",
                f"requirepass {self.OWN_PASSWORD}",
            ]
            self.sentinel = stack.enter_context(
                RedisServer(config=config, arguments=["--sentinel"])
            )
            wait_until(self._replica_is_fit)
            self.push(stack.pop_all())
        return self

    @property
    def url(self):
        place = f"127.0.0.1:{self.sentinel.port}/jobs"
        return f"redis+sentinel://:{self.PASSWORD}@{place}?sentinel_password={self.OWN_PASSWORD}"

    def ask(self, *command):
        return ask(self.sentinel, "SENTINEL", *command, password=self.OWN_PASSWORD)

    def primary_port(self):
        return int(self.ask("GET-MASTER-ADDR-BY-NAME", "jobs")[1])

    def _replica_is_fit(self):
        views = [dict(zip(v[::2], v[1::2], strict=True)) for v in self.ask("REPLICAS", "jobs")]
        return any(v["flags"] == "slave" and v["master-link-status"] == "ok" for v in views)


class Cluster(ExitStack):
    """Three primaries, each with a third of the slots. Keywords are settings for every node."""

    def __init__(self, **settings):
        super().__init__()
        self._settings = {"cluster_enabled": "yes", "repl_diskless_sync_delay": 0, **settings}

    def __enter__(self):
        with ExitStack() as stack:
            buses = [free_port() for _ in range(3)]
            self.nodes = [
                stack.enter_context(RedisServer(cluster_port=bus, **self._settings))
                for bus in buses
            ]
            for n, node in enumerate(self.nodes):
                ask(node, "CLUSTER", "SET-CONFIG-EPOCH", n + 1)
                ask(node, "CLUSTER", "ADDSLOTSRANGE", SLOTS * n // 3, SLOTS * (n + 1) // 3 - 1)
            for n, node in enumerate(self.nodes):
                ask(node, "CLUSTER", "MEET", "127.0.0.1", self.nodes[n - 1].port, buses[n - 1])
            wait_until(lambda: all("state:ok" in ask(n, "CLUSTER", "INFO") for n in self.nodes))
            self.push(stack.pop_all())
        return self

    @property
    def url(self):
        """Names one node, so that a client has to find the others."""
        return f"redis+cluster://127.0.0.1:{self.nodes[0].port}"

    def owner(self, key):
        slot = key_slot(key.encode())
        ranges = ask(self.nodes[0], "CLUSTER", "SLOTS")
        port = next(primary[1] for first, last, primary, *_ in ranges if first <= slot <= last)
        return next(node for node in self.nodes if node.port == port)

    def add_replica(self, primary):
        """One that is in step with it, and that every node would vote for."""
        bus, primary_id = free_port(), ask(primary, "CLUSTER", "MYID")
        replica = self.enter_context(RedisServer(cluster_port=bus, **self._settings))
        for node in self.nodes:
            ask(node, "CLUSTER", "MEET", "127.0.0.1", replica.port, bus)
        wait_until(lambda: "state:ok" in ask(replica, "CLUSTER", "INFO"))
        ask(replica, "CLUSTER", "REPLICATE", primary_id)
        views = lambda: (ask(n, "CLUSTER", "REPLICAS", primary_id) for n in self.nodes)  # noqa: E731
        wait_until(lambda: all(f":{replica.port}@" in "".join(view) for view in views()))
        wait_until(lambda: "master_link_status:up" in ask(replica, "INFO", "replication"))
        return replica

    def migrate(self, key, batch=100):
        """Move a key's slot to the next node as redis-cli does. Yields after each batch of keys."""
        slot, source = key_slot(key.encode()), self.owner(key)
        target = self.nodes[self.nodes.index(source) - 1]
        source_id, target_id = (ask(node, "CLUSTER", "MYID") for node in (source, target))
        ask(target, "CLUSTER", "SETSLOT", slot, "IMPORTING", source_id)
        ask(source, "CLUSTER", "SETSLOT", slot, "MIGRATING", target_id)
        while keys := ask(source, "CLUSTER", "GETKEYSINSLOT", slot, batch):
            ask(source, "MIGRATE", "127.0.0.1", target.port, "", 0, 30_000, "KEYS", *keys)
            yield
        for node in dict.fromkeys([target, source, *self.nodes]):
            ask(node, "CLUSTER", "SETSLOT", slot, "NODE", target_id)


def make_certificate(directory, name):
    """A self-signed certificate for 127.0.0.1, and its key."""
    certificate, key = directory / f"{name}.crt", directory / f"{name}.key"
    request = "req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1"
    subject = ["-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"]
    files = ["-out", certificate, "-keyout", key]
    command = [find_program("openssl"), *request.split(), *subject, *files]
    subprocess.run(command, check=True, capture_output=True)
    return certificate, key
