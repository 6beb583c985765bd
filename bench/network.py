"""A Redis that is some way off, and one worker on thousands of its queues."""

import time
from contextlib import contextmanager
from statistics import median

from bench import peers
from bench.report import Row
from queuecore import Connection, ops
from queuecore.ops.inspect.server import ping
from tests.support import wait_until


@contextmanager
def distant(stage, delay_ms):
    """Yields a port that leads to Redis, and its measured round trip in words."""
    with stage.start(peers.node("latency.js"), "relay", delay=delay_ms) as result:
        port, trips = result()["port"], []
        with Connection(f"redis://127.0.0.1:{port}") as connection:
            for _ in range(50):
                start = time.perf_counter()
                ops.run(connection, ping)
                trips.append(time.perf_counter() - start)
        yield port, f"Redis {median(trips) * 1000:.1f} ms away"


def measure(stage, runs, size):
    queues, connection = size(5000), stage.connection
    with distant(stage, 20) as (port, away):
        cpu = Row(f"One worker on {queues:,} idle queues, {away}: its CPU", "% of a core", most=10)
        redis = Row("Redis's CPU for that", "% of a core")
        start = Row("Add to start there, the slowest of 100", "ms", most=100)
        lost = Row("Leases lost when 1,500 of those queues each run a job for two leases", "jobs")
        for _ in range(runs):
            stage.clear()
            settings = {"jobs": 100, "queues": queues, "port": port, "idle": 20, "lease": 5}
            with stage.start(peers.python("ours.py"), "many_queues", **settings) as result:
                last = [f"q{queues - 1}"]
                wait_until(lambda: connection.list_workers(last), 60)  # noqa: B023
                result()
                used = stage.cpu_seconds()
                cpu.add("ours", 100 * result()["cpu"] / settings["idle"])
                redis.add("ours", 100 * (stage.cpu_seconds() - used) / settings["idle"])
                for number in range(settings["jobs"]):
                    time.sleep(0.05)
                    data = {"sent": time.monotonic()}
                    connection.queue(f"q{number * 487 % queues}").add("timed", data)
                start.add("ours", max(result()["delays"]) * 1000)
                busy = [connection.queue(f"q{number}") for number in range(min(1500, queues))]
                ids = [queue.add("long").id for queue in busy]
                time.sleep(2 * settings["lease"])
                wait_until(lambda: busy[-1].get_job_state(ids[-1]) == "completed", 120)  # noqa: B023
                ended = [queue.get_job(id) for queue, id in zip(busy, ids, strict=True)]
                lost.add("ours", sum(job.attempts_started != 1 for job in ended))
    return [cpu, redis, start, lost]
