"""A soak's producer. Ids, keys and groups never repeat, so whatever is kept for each will grow."""

import itertools
import time
from decimal import Decimal
from uuid import uuid4

import django

QUEUES = ("default", "events", "tenants", "flows", "unserved")
KEEP_SECONDS = 60
BEAT = 0.5  # Fast enough to fill the bounded caches within the first third of 30 minutes.


def main():
    django.setup()
    from django.db import transaction

    from queuecore.model.states import FINISHED
    from queuedeck.jobs import get_queue
    from queuedeck.tasks import call, cancel, enqueue_many, signal
    from tests.chaos.soak import project

    for name, state in itertools.product(QUEUES, FINISHED):
        get_queue(name).set_retention(state, age=KEEP_SECONDS)
    _, events, tenants, flows, unserved = map(get_queue, QUEUES)
    events.set_max_size(10_000)
    tenants.set_group_limits(concurrency=2, rate=(5, 1))
    tenants.set_group_limits("ordered", ordered=True)

    began = time.monotonic()
    for beat in itertools.count():
        with transaction.atomic():
            project.total.enqueue([project.Line(uuid4(), Decimal("2.50"))])
            enqueue_many(call(project.sync, beat) for _ in range(2))
        events.add_bulk([{"name": "event", "data": 5 * beat + n} for n in range(5)])
        for group in (f"tenant-{beat}", "ordered"):
            tenants.add("sync", int(beat % 5 == 0), group=group, attempts=2, backoff=0.2)
        tenants.add(f"name-{beat % 3}", 0, priority=2, deduplication={"id": str(beat), "ttl": 5})
        if beat % 3 == 0:
            project.flaky.enqueue(beat)
            cancel(call(project.sync, -beat - 1).options(delay=60).enqueue())
            flows.add("book")
            flows.add_flow({"name": "sum", "children": [{"name": "part", "delay": 1}]})
            with transaction.atomic():
                waiting = project.fulfil.enqueue()
                if beat % 2:
                    signal(waiting, "approved", idempotency_key=str(beat))
        if beat % 20 == 0:
            project.overdue.enqueue()
            project.isolated.enqueue()
            tenants.pause_job_name("name-1")
        elif beat % 20 == 6:
            tenants.resume_job_name("name-1")
        # Its alert fires and resolves, again and again.
        if beat % 240 == 0:
            unserved.add("stranded")
        elif beat % 240 == 60:
            unserved.drain()
        time.sleep(max(began + (beat + 1) * BEAT - time.monotonic(), 0))


if __name__ == "__main__":
    main()
