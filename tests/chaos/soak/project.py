"""The tasks and handlers of a soak. Between them they use every feature."""

import logging
import time
from dataclasses import dataclass
from decimal import Decimal
from uuid import UUID

import django
from django.contrib.auth import get_user_model
from django.dispatch import receiver

from queuecore import SignalTimeout
from queuedeck.jobs import handler, schedule
from queuedeck.tasks import current_job, job_options

if django.VERSION >= (6, 0):
    from django.tasks import signals, task
else:
    from django_tasks import signals, task

logger = logging.getLogger(__name__)


@dataclass
class Line:
    order: UUID
    price: Decimal


@task
@job_options(result_ttl=30, capture_logs=True, timeout=30)
def total(lines: list[Line]) -> Decimal:
    logger.warning("There are %d users.", get_user_model().objects.count())
    current_job().update_progress(50)
    return sum(line.price for line in lines)


@task
@job_options(unique=True, expires=20)
async def sync(number: int): ...


@task
@job_options(attempts=2, retry_on=[ConnectionError], backoff=0.5)
def flaky(number: int):
    raise ConnectionError(f"Host {number} is away")


@task
@job_options(timeout=0.2)
def overdue():
    for _ in range(100):
        time.sleep(0.05)


@task
@job_options(isolation="process")
def isolated(): ...


@task
def fulfil():
    job = current_job()
    job.step("charge", lambda: "charged")
    try:
        job.wait_for("approved", timeout=5)
    except SignalTimeout:
        job.wait("cool-off", 1)


@task
def tick(): ...


schedule("tick", tick, every=5, overlap="skip")


@receiver(signals.task_finished)
def note_finished(task_result, **_): ...


@handler("events", batch=20, linger=0.5)
def store(jobs):
    return [ValueError("unreadable") if job.data % 25 == 0 else job.data for job in jobs]


@handler("tenants", concurrency=4)
async def serve(job):
    if job.attempts_made < job.data:
        raise RuntimeError("busy")


@handler("flows", concurrency=4)
def render(job):
    if job.name == "book":
        return job.wait_for_children("pages", [{"name": "page", "data": n} for n in range(2)])
    return job.data
