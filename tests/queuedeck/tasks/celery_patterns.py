"""Runs the Celery snippets of "Moving from Celery". Its process has Celery on the import path."""

import logging
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import celery
from celery import exceptions, signals
from celery.contrib.testing.worker import start_worker
from celery.result import AsyncResult
from celery.schedules import crontab
from celery_singleton import Singleton
from django.conf import settings
from orders import tasks as moved

from tests.support import wait_until

URL = settings.QUEUEDECK["REDIS_URL"]
ORDER = uuid4()
app = celery.Celery(broker=URL, backend=URL)
app.conf.broker_transport_options = {"polling_interval": 0.05}
app.set_default()

# What the snippets take for granted.
names = {
    **vars(exceptions),
    **vars(signals),
    **{name: getattr(celery, name) for name in ("chain", "chord", "group", "shared_task")},
    "__name__": "orders.tasks",
    "app": app,
    "AsyncResult": AsyncResult,
    "crontab": crontab,
    "Singleton": Singleton,
    "forward": moved.forward,
    "logger": logging.getLogger(__name__),
    "order_id": ORDER,
    "order_ids": [ORDER] * 3,
    "text": "abc",
    "texts": ["a", "bc", "def"],
    "tomorrow": datetime.now(UTC) + timedelta(days=1),
}
succeeded = []


@signals.task_success.connect
def note_success(sender, result, **_):
    succeeded.append((sender.name.rpartition(".")[2], result))


def run_all(snippets):
    calling, getting, retrying, limiting, scheduling, chaining, rate, hooks, forwarding = snippets
    for one in ("count", "double", "add_up", "report"):
        names[one] = app.task(getattr(moved, one).func)
    for snippet in (calling, retrying, limiting, scheduling, f"{rate}def mail(): ...", hooks):
        exec(snippet, names)
    assert names["mail"].rate_limit == "100/m"
    held = names["poll"].delay("sport")
    assert names["poll"].delay("sport").id == held.id
    for entry in app.conf.beat_schedule.values():
        app.send_task(entry["task"], entry["args"])
    exec(chaining, names)
    blocked, foreign = map(names["charge"].delay, ("blocked", "foreign"))
    assert names["charge"].apply(["good"]).successful()  # Without its backoff.

    with start_worker(app, perform_ping_check=False) as worker:
        exec(getting, names | {"task_id": names["send"].delay(ORDER).id})
        wanted = {("export", None), ("poll", None), ("double", 6), ("add_up", 6)}
        wait_until(lambda: wanted <= set(succeeded))
        assert succeeded.count(("send", None)) == 6  # The two with a later time are waiting.
        assert (foreign.state, blocked.successful()) == ("RETRY", False)

        # The forwarding task takes the old name, as after a deploy, and a caller still uses that.
        del app.tasks["orders.tasks.send"]
        exec(forwarding, names)
        worker.consumer.update_strategies()
        queued = app.send_task("orders.tasks.send", [ORDER])
        queued.get(timeout=60)
        assert moved.wait_for(moved.send.get_result(f"default:{queued.id}")) == ORDER
        print("Every snippet ran.")
