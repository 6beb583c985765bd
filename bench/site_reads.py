"""Runs inside a site, for `bench.scale`: what its reads cost with much in Redis."""

import json
import time
from unittest.mock import patch

import redis
from django.contrib.auth.models import User
from django.core.management import call_command
from django.test import Client, override_settings

from bench.stage import QUEUE, cpu_seconds
from queuecore import ops
from queuecore.ops.inspect.server import discover_queues
from queuecore.transport.pool import ConnectionPool
from queuedeck.auth.access import Caller
from queuedeck.conf import get_config
from queuedeck.connections import get_connection, get_queue
from queuedeck.services.failures.groups import failure_groups
from queuedeck.services.known_queues import REST_PER_SECOND, known_queues
from queuedeck.services.transfer.export import export_jobs
from tests.support import wait_until

PLAIN_STATIC_FILES = "django.contrib.staticfiles.storage.StaticFilesStorage"
ADD_KEYS = "for n = ARGV[1], ARGV[2] do redis.call('HSET', 'bull:other:' .. n, 'name', 'job') end"


def _traffic(server, client, path):
    """The round trips of a request, and its KB to and from Redis."""

    def transferred():
        stats = server.info("stats")
        return stats["total_net_input_bytes"] + stats["total_net_output_bytes"]

    assert client.get(path).status_code == 200
    first, before = transferred(), transferred()
    with (
        patch.object(known_queues(), "_is_due", return_value=False),
        patch.object(
            ConnectionPool, "_obey", autospec=True, side_effect=ConnectionPool._obey
        ) as send,
    ):
        client.get(path)
    return send.call_count, (transferred() - before - (before - first)) / 1000


def _pages(server, schedulers):
    client = Client(SERVER_NAME="localhost")
    client.force_login(User.objects.create_superuser("bench"))
    for who, path in {"parent": "books/jobs/book", "child": "pages/jobs/page-7"}.items():
        trips, _ = _traffic(server, client, f"/queues/{path}")
        yield f"A job's page in a flow, the {who}'s", "round trips", 10, trips

    queue, made = get_queue("scheduled"), 0
    for count in (schedulers // 10, schedulers):
        for number in range(made, count):
            queue.upsert_job_scheduler(f"customer-{number}", "0 3 * * *")
        made = count
        known_queues().remember(queue.name)
        for title, path in {"The Schedulers page": "/schedulers", "`/metrics`": "/metrics"}.items():
            trips, size = _traffic(server, client, path)
            yield f"{title}, with {count:,} schedulers", "round trips", None, trips
            yield f"{title}, with {count:,} schedulers, to and from Redis", "KB", None, size


def _failures():
    caller, total = Caller.system(), get_queue(QUEUE).counts()["failed"]
    began = time.perf_counter()
    while not failure_groups(caller, QUEUE).complete:
        pass
    yield f"Group {total:,} failures", "s", 2, time.perf_counter() - began
    began = time.perf_counter()
    chunks = export_jobs(caller, queue=QUEUE, state="failed").chunks
    assert sum(chunk.count(b"\n") for chunk in chunks) == total
    yield f"Export {total:,} failures", "s", 2, time.perf_counter() - began


def _discovery(server, keys):
    for first in range(server.dbsize(), keys, 10_000):
        server.eval(ADD_KEYS, 0, first, min(first + 10_000, keys) - 1)
    used, began = cpu_seconds(server), time.perf_counter()
    ops.run(get_connection(), discover_queues)
    cycle = (time.perf_counter() - began) * (1 + REST_PER_SECOND)
    title = f"Finding queues in {server.dbsize():,} keys while nobody looks"
    yield title, "% of Redis", 1, 100 * (cpu_seconds(server) - used) / cycle
    yield "One such scan and its rest", "s", None, cycle


@override_settings(STORAGES={"staticfiles": {"BACKEND": PLAIN_STATIC_FILES}})
def measure(schedulers, keys):
    """Prints each row's title, unit, bound and figure."""
    call_command("migrate", verbosity=0)
    server = redis.Redis.from_url(get_config().redis_url)
    wait_until(known_queues().names)
    print(json.dumps([*_failures(), *_pages(server, schedulers), *_discovery(server, keys)]))
