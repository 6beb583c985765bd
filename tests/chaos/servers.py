"""The Redis of a run: one server behind a proxy, a pair under Sentinel, or a cluster.

Each has a `url`, its `primary`, the `node_options` with which worker.js connects, and the names of
the `tracks` of faults that only it can have.
"""

import os
import signal
from subprocess import run

from tests.chaos.workload import PREFIX, now_ms
from tests.support.proxy import Proxy
from tests.support.redis_server import RedisServer, server_program
from tests.support.topologies import Cluster, Sentinels, ask

# Long enough that a busy machine causes no failover that the ledger does not know of.
DOWN_AFTER_MS = 3000
LAG_SECONDS = 0.3


class Servers:
    password = proxy = None

    def client(self):
        return self.primary.client(socket_timeout=60, password=self.password)


class Single(Servers):
    tracks = ("Redis", "network", "task workers")

    def __init__(self, stage):
        self._stage = stage
        server = RedisServer(appendonly="yes", appendfsync="always", aof_load_truncated="no")
        self.primary = stage.enter_context(server)
        self.proxy = stage.enter_context(Proxy(self.primary.port))
        self.url, self.node_options = self.proxy.url, {"port": self.proxy.port}

    def restart(self):
        """As the manual says, for a Redis that may have been killed in the middle of a write."""
        try:
            self.primary.start()
        except RuntimeError as error:
            assert "Unexpected end of file" in str(error), error
            self._stage.ledger.write("fault", name="Redis killed in the middle of a write")
            last = max(self.primary.directory.glob("*/*.incr.aof"), key=os.path.getmtime)
            fix = ["redis-check-aof", "--fix", last]
            run(fix, executable=server_program(), input=b"y", capture_output=True, check=True)
            self.primary.start()


class Replicated(Servers):
    def __init__(self, stage):
        self._stage = stage

    def crash(self):
        """Kills the primary while its replica is behind, so that acknowledged writes are lost."""
        since = self._stage.until(self._caught_up)
        self.replica.process.send_signal(signal.SIGSTOP)
        self._ask(self.primary, "CLIENT", "KILL", "TYPE", "replica")
        self._stage.rest(LAG_SECONDS)
        self.primary.kill()
        self._stage.ledger.write("unreplicated", since=since)
        self.replica.process.send_signal(signal.SIGCONT)
        self._await_promotion()
        self.replica.start()
        self._rejoin()
        self._stage.until(self._caught_up)

    def _await_promotion(self):
        self._stage.until(lambda: self._ask(self.replica, "ROLE")[0] == "master")
        self.primary, self.replica = self.replica, self.primary

    def _rejoin(self):
        """A node of a cluster finds its new primary by itself."""

    def _caught_up(self):
        """A time before which the replica has every write, if it answers."""
        since = now_ms()
        with self.client() as client:
            probe = client.pipeline(False).incr(f"{PREFIX}-probe").wait(1, 500)
            return probe.execute(raise_on_error=False)[1] == 1 and since

    def _ask(self, server, *command):
        return ask(server, *command, password=self.password)


class UnderSentinel(Replicated):
    tracks = ("Sentinel",)
    password = Sentinels.PASSWORD

    def __init__(self, stage):
        super().__init__(stage)
        self._servers = servers = stage.enter_context(Sentinels(DOWN_AFTER_MS))
        self.primary, self.replica = servers.primary, servers.replica
        self.url = f"{servers.url}&wait_replicas=1"
        self.node_options = {
            "sentinels": [{"host": "127.0.0.1", "port": servers.sentinel.port}],
            "name": "jobs",
            "password": self.password,
            "sentinelPassword": servers.OWN_PASSWORD,
        }

    def _await_promotion(self):
        """Sentinel names the old primary a little longer, which must not be back by then."""
        super()._await_promotion()
        self._stage.until(lambda: self._servers.primary_port() == self.primary.port)

    def _rejoin(self):
        """Sentinel would do this too, some ten seconds later."""
        self._ask(self.replica, "REPLICAOF", "127.0.0.1", self.primary.port)


class Clustered(Replicated):
    tracks = ("cluster",)

    def __init__(self, stage):
        super().__init__(stage)
        settings = {"cluster_node_timeout": DOWN_AFTER_MS, "cluster_replica_validity_factor": 0}
        cluster = stage.enter_context(Cluster(**settings))
        self.primary = cluster.owner(PREFIX)
        self.replica = cluster.add_replica(self.primary)
        self.url = f"{cluster.url}?wait_replicas=1"
        self.node_options = {"cluster": [node.port for node in cluster.nodes]}

    def hand_over(self):
        """A planned failover, which may lose nothing."""
        self._ask(self.replica, "CLUSTER", "FAILOVER")
        self._await_promotion()
        self._stage.until(lambda: self._ask(self.replica, "ROLE")[0] == "slave")
        self._stage.until(self._caught_up)


TOPOLOGIES = {"single": Single, "sentinel": UnderSentinel, "cluster": Clustered}
