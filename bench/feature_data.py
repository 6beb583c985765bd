"""What `bench.features` works on. Every amount follows from `n`, which is 1,000 at the usual size.

The shapes are awkward on purpose: long ids, nested data in several scripts, one group with half
the jobs beside many with one, and names with ids in them.
"""

import io
import json
import time
from contextlib import contextmanager, redirect_stdout, suppress
from datetime import timedelta
from functools import cache
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

import requests
from django.contrib.auth.models import Group, User
from django.db import transaction
from django.db.models import F
from django.utils import timezone

from bench import history
from queuecore import DoNotRetry, Worker, ops
from queuecore.model.attempt_reports import KEY, dump_report
from queuedeck import jobs as declarations
from queuedeck.connections import get_queue
from queuedeck.duties import Turn, find_duties, job_types
from queuedeck.models import AuditEntry, QueueScope
from queuedeck.models.access import AccessSnapshot
from queuedeck.models.alerts import Alert, AlertRule
from queuedeck.models.job_types import AttemptMark
from queuedeck.models.outbox import OutboxEntry
from queuedeck.services.access_log.recording import take_first_snapshots
from queuedeck.services.known_queues import remember
from queuedeck.tasks.compat import framework
from queuedeck.worker.schedules import ScheduleSync
from tests.queuedeck.site.programs import QUEUEDECK, Program
from tests.support import free_port, wait_until

JOB_NAMES = 200
HEALTH_PORT = free_port()
READY_URL = f"http://127.0.0.1:{HEALTH_PORT}/ready"
SLEEPER = """
import asyncio
from queuecore import Worker

async def sleep(job):
    await asyncio.sleep(3600)

worker = Worker({url!r}, grace=0.1)
worker.register({queue!r}, sleep, concurrency={slots})
"""


@framework.task
def resize(number: int, label: str = "") -> int:
    return number


def items(count, **options):
    for number in range(count):
        lines = [{"sku": f"ü-{number}-{line}", "price": line + 0.5} for line in range(4)]
        yield {
            "name": f"sync-{number % 7}",
            "data": {"customer": {"id": number, "name": "Zoë 顧客"}, "lines": lines},
            **{key: value(number) if callable(value) else value for key, value in options.items()},
        }


def tenant(number):
    return f"tenant-{number}" if number % 2 else "big"


def long_id(number):
    return f"order-{number:032x}"


def grouped(stage, queue, n):
    queue.add_bulk(items(n, group=tenant, priority=lambda number: number % 3, job_id=long_id))


def failed(stage, queue, n):
    queue.add_bulk(items(n, group=tenant))
    stage.fill(0, "failed", queue)


def families(stage, queue, n):
    """Parents of nine children."""
    for parent in items(n // 10):
        queue.add_flow({**parent, "children": list(items(9))})


def empty(stage, queue, n):
    queue.resume()


@cache
def import_file(n):
    jobs = items(n, job_id=long_id, priority=lambda number: number % 3, attempts=3)
    return "".join(f"{json.dumps(job)}\n" for job in jobs).encode()


def run_jobs(queue, handler):
    worker = Worker(str(ops.client(queue).address))
    worker.register(queue.name, handler, concurrency=200)
    worker.run(burst=True)


async def wait_for_approval(job):
    number = job.data["customer"]["id"]
    await job.wait_for(f"paid-{number}" if number % 10 == 0 else "approved", timeout=86_400)


def suspended(stage, queue, n):
    queue.add_bulk(items(n))
    run_jobs(queue, wait_for_approval)


def stepped(stage, queue, n):
    """Job 1 has failed after its steps."""

    def handler(job):
        for item in items(min(n // 10, 1000)):
            job.step(f"part-{item['data']['customer']['id']}", dict, item)
        raise DoNotRetry("The bank refused.")

    queue.add("import")
    run_jobs(queue, handler)


def signalled(stage, queue, n):
    """Job 1 has room for one more unread signal at the larger size."""
    queue.add("listen", delay=86_400)
    for number in range(min(n // 10, 1000) - 1):
        queue.signal("1", "tick", {"number": number})


def stuck(stage, queue, n):
    """Outbox entries that no relay has sent."""
    with suppress(InterruptedError), transaction.atomic():
        for item in items(n):
            declarations.get_queue(queue.name).add(**item)
        rows = list(OutboxEntry.objects.filter(queue=queue.name))
        raise InterruptedError
    for row in rows:
        row.pk, row.created_at = None, timezone.now() - timedelta(hours=1)
    OutboxEntry.objects.bulk_create(rows)
    queue.resume()


@contextmanager
def busy_worker(stage, queue, n):
    """A worker with probes, whose every slot has a job that never ends."""
    queue.add_bulk(items(n // 10))
    with TemporaryDirectory() as folder, redirect_stdout(io.StringIO()):  # For its log.
        code = SLEEPER.format(url=stage.server.url, queue=queue.name, slots=n // 10)
        Path(folder, "sleeper.py").write_text(code)
        flags = ("--health-host", "127.0.0.1", "--health-port", HEALTH_PORT, "--data-dir", folder)
        with Program(*QUEUEDECK, "worker", "sleeper", *flags, cwd=folder) as worker:
            wait_until(lambda: queue.counts()["active"] == n // 10, message=worker.output)
            wait_until(lambda: requests.get(READY_URL).ok)
            yield


def probe(queue, n):
    for _ in range(100):
        requests.get(READY_URL).raise_for_status()


def declare(queue, n):
    declarations.schedules.clear()
    for number in range(n // 10):
        declarations.schedule(f"report-{number}", queue.name, pattern=f"{number % 60} 3 * * 1-5")
    ScheduleSync([queue.name])()


def busy_names(stage, queue, n):
    """A worker's report from each queue of the fleet, in which all its names were active."""
    random = Random(1)
    report = dump_report({f"shop.tasks.task_{k}": history.stats(random) for k in range(JOB_NAMES)})
    for name in _fleet(n):
        stage.redis.xadd(ops.ref(get_queue(name)).key(KEY), {"names": report})


def run_duty(name):
    return lambda queue, n: find_duties()[name].run(Turn())


def count_names(queue, n):
    """As many passes as it takes, since each stops after a few seconds."""
    marks, turn, began = AttemptMark.objects.filter(queue__in=_fleet(n)), Turn(), time.time()
    marks.update(time=F("time") - job_types.OVERDUE_MS)
    while marks.filter(time__gte=began * 1000).count() < len(_fleet(n)):
        job_types.run(turn)


def _fleet(n):
    return [f"queue-{number:03}" for number in range(n // 20)]


def _records(n):
    now, names = timezone.now(), _fleet(n)
    users = User.objects.bulk_create(User(username=f"member-{k}") for k in range(n // 10))
    Group.objects.filter(name__icontains="operator").get().user_set.add(*users)
    QueueScope.objects.bulk_create(QueueScope(user=user, pattern="queue-0*") for user in users)
    AccessSnapshot.objects.all().delete()
    take_first_snapshots()  # Or the first change would record all those members too.
    AuditEntry.objects.bulk_create(
        AuditEntry(
            actor=f"member-{k % len(users)}",
            action="retry_job",
            queue=names[k % len(names)],
            subject="job",
            target=str(k),
            outcome="done",
        )
        for k in range(10 * n)
    )
    rules = AlertRule.objects.bulk_create(
        AlertRule(name=f"Backlog {k}", when="backlog", above=0, queue=f"queue-{k:02}*")
        for k in range(max(n // 200, 1))
    )
    times = dict.fromkeys(("since", "updated_at", "fired_at", "clear_since", "resolved_at"), now)
    Alert.objects.bulk_create(
        Alert(rule=rules[k % len(rules)], when="backlog", queue=name, status="resolved", **times)
        for k, name in enumerate(names * 20)
    )


def fill(stage, n):
    """The queues and rows that the features share."""
    for name in _fleet(n):
        failed(stage, get_queue(name), 4)
        get_queue(name).add_bulk([*items(4, group=tenant), *items(1, delay=86_400)])
    grouped(stage, get_queue("tenants"), 10 * n)
    families(stage, get_queue("families"), n)
    suspended(stage, get_queue("waits"), n)
    get_queue("waits").add_bulk(items(4 * n, delay=3600))
    stepped(stage, get_queue("steps"), n)
    stuck(stage, get_queue("stuck"), n)
    declare(get_queue("declared"), n)
    parts = [{"name": "part", "children": list(items(n // 20))} for _ in range(20)]
    get_queue("flows").add_flow({"name": "book", "job_id": "wide", "children": parts})
    deep = {"name": "stage", "job_id": "deep"}
    for _ in range(min(n // 100, 90)):
        deep = {"name": "stage", "children": [deep, *items(3)]}
    get_queue("flows").add_flow(deep)
    for name in (*_fleet(n), "tenants", "families", "waits", "steps", "stuck", "declared", "flows"):
        remember(name)
    _records(n)
