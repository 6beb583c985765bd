import threading
from contextlib import contextmanager

import pytest
from django.utils import timezone

from queuecore import RawJson, Worker, ops
from queuecore.ops.consume import outcomes
from queuedeck.auth.access import Caller
from queuedeck.duties import Turn, find_duties
from queuedeck.models.alerts import Alert
from queuedeck.services.actions import perform
from queuedeck.services.queries.workers import list_workers
from queuedeck.templatetags.queuedeck_links import link
from tests.queuecore.ops.helpers import claim, complete_next, fail_next, finish
from tests.support import wait_until
from tests.support.progress import update_progress

MARKUP = '<img src=x onerror="alert(1)">'


@pytest.fixture
def web(session_client, administrator):
    """A test client, signed in with the admin role."""
    return session_client(administrator)


@pytest.fixture
def console(signed_in, administrator):
    """A browser page, signed in with the admin role."""
    return signed_in(administrator)


@pytest.fixture
def running(redis_url, prefix):
    """`with running(queue_name, handler):` a real worker, in a thread."""

    @contextmanager
    def run(name, handler, **options):
        worker = Worker(redis_url, prefix=prefix, name="web-1", grace=1)
        worker.register(name, handler, **options)
        thread = threading.Thread(target=worker.run)
        thread.start()
        try:
            wait_until(lambda: list_workers(Caller.system()).items)
            yield worker
        finally:
            worker.stop()
            thread.join()

    return run


def _suspend_a_job(queue, redis_url):
    def order(job):
        job.step(MARKUP, dict, note=MARKUP, password="hunter2-secret")
        job.wait_for(MARKUP, timeout=3600)

    job, worker = queue.add("order"), Worker(redis_url, prefix=queue.prefix)
    queue.signal(job.id, "unread", MARKUP)
    worker.register(queue.name, order)
    thread = threading.Thread(
        target=worker.run, kwargs={"burst": True}
    )  # Not on Playwright's loop.
    thread.start()
    thread.join()
    return job


@pytest.fixture
def every_page(deck, connection, caller, redis_url, running):
    """The address of each kind of page, with something on it. Markup is wherever users write."""
    queue = connection.queue("mail")
    data = RawJson('{"id":9007199254740993,"auth":{"password":"hunter2-secret"},"a":"<img src=x>"}')
    failed = queue.add(MARKUP, data, attempts=2)
    queue.add_job_log(failed.id, MARKUP)
    fail_next(queue, MARKUP)
    queue.add("done")
    complete_next(queue, {"sent": MARKUP})
    queue.add("abandoned")
    claim(queue, lease_ms=1)
    active = queue.add("busy")
    claim(queue)
    ops.run(queue, update_progress, active.id, 40)
    flow = queue.add_flow({"name": "parent", "children": [{"name": MARKUP}, {"name": "second"}]})
    finish(queue, outcomes.completed(claim(queue)[0], None))
    queue.add("later", delay=3600, priority=3)
    queue.upsert_job_scheduler(MARKUP, "0 9 * * *", tz="Europe/Berlin", data={"token": "hunter2"})
    perform(caller, "pause_queue", "mail", reason=MARKUP)
    perform(caller, "set_bands", "mail", arguments={"bands": [{"name": MARKUP, "bandwidth": 9}]})
    perform(caller, "bulk_promote", "mail", arguments={"q": MARKUP})
    perform(caller, "create_token", arguments={"name": MARKUP})
    connection.queue(MARKUP).add("other", delay=3600)
    suspended = _suspend_a_job(connection.queue("orders"), redis_url)
    queue.set_group_limits(MARKUP, concurrency=2, rate=(100, 60), max_size=1000)
    rule = {"name": MARKUP, "when": "expired_leases", "above": 0, "exclude": [MARKUP]}
    saved = perform(caller, "create_alert_rule", arguments=rule).value
    times = dict.fromkeys(("since", "updated_at", "fired_at"), timezone.now())
    words = {"queue": MARKUP, "summary": MARKUP, "detail": MARKUP}
    alert = Alert.objects.create(rule_id=saved.id, status="firing", **times, **words)
    perform(caller, "create_invitation", arguments={"name": MARKUP, "queues": [MARKUP]})
    with running(MARKUP, lambda job: None) as worker:
        for name, duty in find_duties().items():
            if name in ("samples", "job_types", "memory"):
                duty.run(Turn())
        yield [
            *map(link, ("overview", "jobs", "failures", "leases", "schedulers", "workers")),
            *map(link, ("charts", "audit", "operations", "tokens")),
            link("jobs", queue="mail", q="img"),
            *map(link, ("job_types", "memory")),
            link("job_type", "mail", MARKUP),
            *map(link, ("alerts", "alert_rules", "team")),
            link("alert", alert.pk),
            link("queue", "mail"),
            link("groups", "mail"),
            link("job", "mail", failed.id),
            link("job", "mail", flow.job.id),
            link("job", "orders", suspended.id),
            link("waits"),
            link("scheduler", "mail", MARKUP),
            link("worker", worker.id),
        ]
