"""An application before and after its upgrade. `RELEASE` says which Queuedeck it runs on."""

import os
import time
from pathlib import Path
from uuid import UUID

import django

from queuecore.worker import current_job
from queuedeck.jobs import handler, schedule
from queuedeck.tasks import job_options
from tests.chaos.ledger import Ledger

if django.VERSION >= (6, 0):
    from django.tasks import task
else:
    from django_tasks import task

RELEASE = os.environ["RELEASE"]
ledger = Ledger(Path.cwd())


def note(key, **facts):
    ledger.write("ran", key=key, release=RELEASE, **facts)


@task
@job_options(attempts=2, backoff=0.1)
def bill(key: str, order: UUID):
    note(key, order=type(order).__name__)


@handler("shared", name="work", concurrency=10)
def work(job):
    if job.attempts_made < job.data.get("failures", 0):
        raise RuntimeError("Not yet")
    time.sleep(job.data.get("sleep", 0))
    note(job.data["key"])


@task
def tick():
    ledger.write("ticked", id=current_job().id, release=RELEASE)


schedule("tick", tick, every=1)

if RELEASE == "new":

    @handler("shared", name="workflow")
    def workflow(job):
        key = job.data["key"]
        job.step("first", note, f"{key} step")
        job.wait_for("go")
        job.wait("rest", 0.2)
        child = {"name": "work", "data": {"key": f"{key} child"}}
        job.wait_for_children("parts", [child])
        note(key)
