"""The faults. Each track plays all of its own in every round, and the tracks run side by side."""

import itertools
import signal
from random import Random

from tests.chaos.workload import LEASE_MS

# Past the lease, and past the next look for abandoned jobs.
FREEZE_SECONDS = 2.2 * LEASE_MS / 1000
ROUND_SECONDS = 10


class Faults:
    def __init__(self, stage, track):
        self.stage, self.track, self.random = stage, track, stage.dice(track)

    def play(self, rounds, is_all_added):
        """Goes on past the last round for as long as the producers need."""
        faults = list(TRACKS[self.track].items())
        for done in itertools.count():
            for name, fault in self.random.sample(faults, len(faults)):
                if done >= rounds and is_all_added():
                    return
                self.stage.rest(self.random.uniform(0.5, 2))
                self.stage.ledger.write("fault", name=name)
                fault(self)

    def restart(self, workers, how):
        worker = self.random.choice(workers)
        worker.end(how)
        self.stage.rest(self.random.uniform(0, 0.5))
        worker.start()

    def freeze(self, workers):
        worker = self.random.choice(workers)
        worker.send(signal.SIGSTOP)
        self.stage.rest(FREEZE_SECONDS)
        worker.send(signal.SIGCONT)

    def kill_redis(self):
        self.stage.redis.primary.kill()
        # Sometimes for longer than a client resends.
        self.stage.rest(self.random.uniform(0, 3))
        self.stage.redis.restart()

    def fill_redis(self):
        with self.stage.redis.client() as client:
            client.config_set("maxmemory", client.info("memory")["used_memory"] // 2)
            self.stage.rest(1.5)
            client.config_set("maxmemory", 0)

    def flush_scripts(self):
        with self.stage.redis.client() as client:
            client.script_flush()

    def drop_replies(self):
        """One in ten, and the first add's whatever the dice say."""
        # Dice of its own, since the traffic decides how often they are thrown.
        dice, adds = Random(self.random.random()), itertools.count()
        self.stage.proxy.drop_reply = lambda command: (
            (b"job" in command and next(adds) == 0) or dice.random() < 0.1
        )
        self.stage.rest(2)
        self.stage.proxy.drop_reply = lambda command: False

    def kill_clients(self):
        with self.stage.redis.client() as client:
            client.client_kill_filter(_type="normal")


WORKER_TRACKS = {
    "our workers": {
        "worker killed": lambda f: f.restart(f.stage.ours, signal.SIGKILL),
        "worker terminated": lambda f: f.restart(f.stage.ours, signal.SIGTERM),
        "worker frozen": lambda f: f.freeze(f.stage.ours),
    },
    "supervised workers": {
        "supervisor terminated": lambda f: f.restart(f.stage.supervisors, signal.SIGTERM),
        "supervisor interrupted": lambda f: f.restart(f.stage.supervisors, signal.SIGINT),
    },
    "Node's workers": {
        "Node worker killed": lambda f: f.restart(f.stage.nodes, signal.SIGKILL),
        "Node worker frozen": lambda f: f.freeze(f.stage.nodes),
    },
}
_FAILOVER = {
    "primary killed ahead of its replica": lambda f: f.stage.redis.crash(),
    "Redis full": Faults.fill_redis,
    "scripts flushed": Faults.flush_scripts,
    "connections cut": Faults.kill_clients,
}
TRACKS = {
    **WORKER_TRACKS,
    "Sentinel": _FAILOVER,
    "cluster": {**_FAILOVER, "planned failover": lambda f: f.stage.redis.hand_over()},
    "task workers": {
        "task worker killed": lambda f: f.restart(f.stage.task_workers, signal.SIGKILL),
        "task worker frozen": lambda f: f.freeze(f.stage.task_workers),
    },
    "Redis": {
        "Redis killed": Faults.kill_redis,
        "Redis full": Faults.fill_redis,
        "scripts flushed": Faults.flush_scripts,
    },
    "network": {
        "connections cut": lambda f: f.stage.proxy.cut(),
        "replies dropped": Faults.drop_replies,
    },
}
