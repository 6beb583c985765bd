"""A user's program, for mypy alone. It is never run."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Any, assert_type

from django_tasks import TaskResult, task

from queuecore import AsyncQueue, Connection, Draft, Job, Page, Queue, RunningJob, Worker
from queuedeck.jobs import get_queue, handler, schedule
from queuedeck.tasks import call, chain, enqueue_many, fan_out, job_options


@dataclass
class Report:
    day: str
    pages: int


worker = Worker()


@worker.handler("reports", validate=Report, concurrency=4)
def render(job: RunningJob[Report]) -> int:
    return job.data.pages + 1


@worker.handler("plain", isolation="process")
async def plain(job: RunningJob) -> None:
    assert_type(job.data, Any)


worker.register("days", lambda job: job.data.day.upper(), validate=Report)
worker.register("numbers", lambda job: assert_type(job.data, int), validate=lambda raw: int(raw))


@worker.handler("totals", batch=500, linger=0.05, validate=Report)
def total(jobs: list[RunningJob[Report]]) -> None: ...


@handler("events", batch=100)
async def store(jobs: list[RunningJob]) -> None: ...


@handler("parcels", validate=Report, timeout=60)
def ship(parcel: RunningJob[Report]) -> None: ...


@job_options(attempts=5, backoff={"type": "exponential", "delay": 10})
def sync() -> None: ...


schedule("nightly", "reports", pattern="0 3 * * *", data={"day": "today"})


@task
@job_options(retry_on=[OSError], unique=lambda day: day, expires=300)
def publish(day: date, copies: int = 1) -> Report:
    return Report(str(day), copies)


def enqueue(today: date) -> None:
    assert_type(call(publish, today).options(job_id="render").enqueue(), TaskResult[Report])
    assert_type(enqueue_many(call(publish, today, copies=n) for n in [1]), list[TaskResult[Report]])
    editions = fan_out(call(publish, copies=copies).options(delay=1) for copies in [1, 2])
    chain(call(publish, today), editions).then(call(publish, 3)).on_failure(call(publish)).enqueue()


def produce(emails: Queue) -> None:
    job = emails.add("welcome", {"user": 7}, attempts=3, delay=timedelta(seconds=10))
    emails.add("urgent", priority="high", run_at=datetime.now(UTC))
    emails.add_bulk([{"name": "welcome", "data": n, "keep_logs": 5} for n in range(3)])
    emails.add_flow({"name": "zip", "children": [{"name": "page", "on_failure": "ignore"}]})
    emails.upsert_job_scheduler("refresh", every=600, tz="Europe/Berlin")
    get_queue("parcels").add("ship", job_id=job.id)
    draft = emails.create_job({"priority": "low"}, retry_max=1)
    draft.recipient = "user-7@example.com"
    assert_type(emails.create_job(3), list[Draft])
    emails.add_job(draft)


def operate(connection: Connection, emails: Queue) -> None:
    page = emails.list_jobs("failed", limit=10)
    assert_type(page, Page[Job])
    emails.change_jobs("retry", [job.id for job in page.items])
    print(emails.counts()["waiting"], emails.status().paused)
    if (found := emails.get_job("7")) and found.state == "completed":
        print(found.result)
    for one in connection.list_workers(["emails"]):
        emails.control_worker(one.id, "pause")


async def produce_later(emails: AsyncQueue) -> str:
    await get_queue("parcels").aadd("ship", lifo=True)
    async for event in emails.events():
        print(event.name)
    return (await emails.add("welcome", deduplication={"id": "w", "ttl": 60})).id
