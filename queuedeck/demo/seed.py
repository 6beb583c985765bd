"""Fills the demo's Redis, so that every page has something to show from the first second."""

import logging
from datetime import UTC, datetime, timedelta
from random import Random
from typing import Any

from queuecore import Connection, FlowJob, ops
from queuecore.ops.consume.claims import exchange
from queuecore.worker import Worker
from queuedeck.auth.access import Caller
from queuedeck.connections import connection_settings
from queuedeck.demo import handlers, orders, past, past_figures, traffic
from queuedeck.demo.traffic import KEEP, STREAMS
from queuedeck.services.actions import perform
from queuedeck.services.queries.memory import PILE_JOBS

PAST_JOBS = {"emails": 1000, "webhooks": 600, "payments": 300, "media": 150, "reports": 40}
PAST_JOBS |= {"catalog": 100}


def seed(connection: Connection) -> None:
    random = Random(1)
    _run_past_jobs(connection, random)
    past.backdate_jobs(connection, random)
    _add_backlogs(connection, random)
    _add_delayed(connection, random)
    _add_flow(connection)
    _add_schedules(connection)
    connection.queue("media").add_bulk([traffic.long_job(random, resume_at=140)])
    past.backdate_pause()
    past.fill_charts(connection, random)
    past_figures.fill_job_types(connection, random)
    past_figures.fill_memory(connection)


def _run_past_jobs(connection: Connection, random: Random) -> None:
    """With the real handlers, so that errors and traces are real too."""
    for name, count in PAST_JOBS.items():
        connection.queue(name).add_bulk(traffic.jobs(name, count, random))
    # With no retention, so that they pile up.
    kept = [STREAMS["search-index"].make(random) for _ in range(PILE_JOBS)]
    connection.queue("search-index").add_bulk(kept)
    url, _ = connection_settings()[""]
    worker = Worker(url, prefix=connection.prefix, name="web-1:earlier")
    handlers.register_web(worker)
    handlers.register_batch(worker)
    orders.register(worker)
    orders.add_orders(connection, random)
    log = logging.getLogger("queuecore.worker")
    handlers.take_time, log.disabled = False, True
    try:
        if worker.run(burst=True) != "drained":
            raise SystemExit(0)  # The worker took the Ctrl-C.
    finally:
        handlers.take_time, log.disabled = True, False


def _add_backlogs(connection: Connection, random: Random) -> None:
    def waiting_since(items: list[FlowJob], minutes: float) -> list[FlowJob]:
        now, step = datetime.now(UTC), timedelta(minutes=minutes / len(items))
        times = (now - step * (len(items) - number) for number in range(len(items)))
        return [{**item, "opts": {"timestamp": at}} for item, at in zip(items, times, strict=True)]

    connection.queue("search-index").add_bulk(
        waiting_since(traffic.jobs("search-index", 240, random), 40)
    )
    _operate("pause_queue", "search-index", reason="The search cluster is being upgraded.")
    _operate("set_rate_limit", "webhooks", arguments={"max": 50, "duration_ms": 1000})
    _operate("set_concurrency", "payments", arguments={"concurrency": 4})

    catalog = connection.queue("catalog")
    flood: list[FlowJob] = [
        {**item, "group": traffic.NOISY_SELLER} for item in traffic.jobs("catalog", 2400, random)
    ]
    catalog.add_bulk(waiting_since(flood, 15) + traffic.jobs("catalog", 200, random))

    # No worker serves this queue, so none recovers the job that its last one left behind.
    exports = connection.queue("exports")
    exports.set_bands([("pro", 1000), ("free", 1000)])
    exports.add_bulk(waiting_since(traffic.jobs("exports", 14, random), 25))
    ops.run(exports, exchange, [], 1, 1, "exporter-1:gone")
    connection.queue("media").add_bulk(traffic.jobs("media", 30, random))


def _add_delayed(connection: Connection, random: Random) -> None:
    def later(queue: str, name: str, count: int, max_hours: int) -> list[Any]:
        items: list[FlowJob] = [
            {**item, "name": name, "delay": random.randint(300, max_hours * 3600)}
            for item in traffic.jobs(queue, count, random)
        ]
        return connection.queue(queue).add_bulk(items)

    later("payments", "renew", 45, max_hours=24 * 14)
    for job in later("emails", "trial-ending", 60, max_hours=72)[:2]:
        _operate("cancel_job", "emails", target=job.id, reason="The customer has upgraded.")


def _add_flow(connection: Connection) -> None:
    def region(name: str, delay: timedelta | None = None) -> FlowJob:
        parts: list[FlowJob] = [
            {"name": f"sum-{part}", "data": {"region": name}} for part in ("sales", "refunds")
        ]
        parts[-1]["delay"] = delay
        return {"name": "regional-totals", "data": {"region": name}, "children": parts}

    regions = [region("europe"), region("asia"), region("americas", delay=timedelta(hours=3))]
    connection.queue("reports").add_flow({"name": "month-end-close", "children": regions})


def _add_schedules(connection: Connection) -> None:
    reports, emails = connection.queue("reports"), connection.queue("emails")
    digest: dict[str, Any] = {"to": "subscribers@example.com", "locale": "en"}
    reports.upsert_job_scheduler("stock-levels", every=30, **KEEP)
    reports.upsert_job_scheduler("exchange-rates", "*/5 * * * *", **KEEP)
    reports.upsert_job_scheduler("daily-sales", "30 6 * * 1-5", tz="Europe/Berlin", **KEEP)
    reports.upsert_job_scheduler("tax-summary", "0 2 1 * *", tz="Europe/Berlin", **KEEP)
    emails.upsert_job_scheduler("digest", "0 9 * * 1", tz="America/New_York", data=digest, **KEEP)
    _operate("pause_scheduler", "reports", target="tax-summary", reason="New rates are pending.")


def _operate(action: str, queue: str, **details: Any) -> None:
    perform(Caller.system("cli"), action, queue, **details)
