"""Runs inside a site, for `bench.scale`: all the duties together, on many idle queues."""

import json
import time
from dataclasses import replace
from functools import partial
from math import inf
from unittest.mock import patch

import redis
from django.core.management import call_command
from django.db.models import Min

from bench.stage import cpu_seconds
from queuedeck.conf import get_config
from queuedeck.connections import get_queue
from queuedeck.duties import Turn, find_duties, memory, samples
from queuedeck.duties.runner import DutyRunner
from queuedeck.duties.status import missed_duties
from queuedeck.models.alerts import Alert
from queuedeck.models.job_types import AttemptMark
from queuedeck.models.samples import Sample, SampleMark
from queuedeck.services.known_queues import queue_names
from tests.support import wait_until

SECONDS = 60  # Idle queues are written once a minute.


def _warmed(queues):
    """The duties once they have met every queue, without the waits between their first runs."""
    duties = find_duties()
    memories = {name: {} for name in duties}

    def resume(name, turn):
        duties[name].run(replace(turn, memory=memories[name]))

    def run_all():
        for name in duties:
            resume(name, Turn())

    with patch.object(samples, "BACKFILL_SECONDS", inf), patch.object(memory, "WORK_SECONDS", inf):
        for _ in range(3):  # It takes three looks to find a queue idle.
            run_all()
    while AttemptMark.objects.count() < queues:
        resume("job_types", Turn())
    run_all()
    return {name: replace(duty, run=partial(resume, name)) for name, duty in duties.items()}


def watch(queues):
    """Prints "ready", and then the figures."""
    call_command("migrate", verbosity=0)
    wait_until(lambda: len(queue_names()) == queues)
    server = redis.Redis.from_url(get_config().redis_url)
    with DutyRunner(_warmed(queues)):
        time.sleep(1)
        print("ready", flush=True)
        ours, theirs = time.process_time(), cpu_seconds(server)
        time.sleep(SECONDS)
        figures = {
            "cpu": 100 * (time.process_time() - ours) / SECONDS,
            "redis": 100 * (cpu_seconds(server) - theirs) / SECONDS,
            "lag": time.time() - SampleMark.objects.aggregate(at=Min("time"))["at"] / 1000,
        }
        assert not missed_duties()

        name, began = queue_names()[-1], time.monotonic()
        get_queue(name).add("job")
        charted = Sample.objects.filter(queue=name, backlog=1)
        alerted = Alert.objects.filter(queue=name)
        wait_until(lambda: charted.exists() and alerted.exists(), interval=0.1)
        print(json.dumps(figures | {"noticed": time.monotonic() - began}), flush=True)
