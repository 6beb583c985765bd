"""The shop's job handlers."""

import asyncio
import random
import zlib
from typing import Any

from queuecore.worker import DoNotRetry, RunningJob, Worker
from queuedeck.demo import services

# Off while the past is being filled in.
take_time = True


async def work(typical_seconds: float) -> None:
    if take_time:
        await asyncio.sleep(typical_seconds * random.lognormvariate(0, 0.5))


def outage(job: RunningJob, lasting: float, passing: float) -> bool:
    """Some jobs meet an outage on every attempt, others on the first only.

    It is always over by the time an operator retries the job.
    """
    luck = zlib.crc32(job.data_text.encode()) / 2**32
    return job.attempt <= (job.attempts if luck < lasting else luck < lasting + passing)


async def send_email(job: RunningJob) -> Any:
    job.log(f"Rendering {job.name} for locale {job.data['locale']}")
    body = services.render(job.data["locale"])
    await work(0.4)
    services.send_mail(job.data["to"], outage(job, lasting=0.07, passing=0.05))
    return {"message_id": f"<{job.id}@mail.example.com>", "bytes": 2048 + len(body)}


async def deliver_webhook(job: RunningJob) -> Any:
    job.log(f"POST {job.data['url']} (attempt {job.attempt})")
    await work(0.7)
    return {"status": services.post(job.data["url"], outage(job, lasting=0.08, passing=0.12))}


async def take_payment(job: RunningJob) -> Any:
    await work(1.2)
    order, card = job.data["order"], job.data["card"]["last4"]
    try:
        return services.charge(order, card, outage(job, lasting=0.02, passing=0.06))
    except services.CardDeclined as error:
        raise DoNotRetry(str(error)) from error


async def make_thumbnails(job: RunningJob) -> Any:
    width, height = services.image_size(job.data["bytes"])
    for done, size in enumerate(job.data["sizes"], 1):
        await work(0.8)
        job.update_progress(100 * done // len(job.data["sizes"]))
        job.log(f"Wrote {size}x{size * height // width}")
    return {"files": len(job.data["sizes"])}


def transcode(job: RunningJob) -> Any:
    segments = job.data["segments"]
    for done in range(job.data.get("resume_at", 0) + 1, segments + 1):
        job.log(f"Encoded segment {done} of {segments} at {random.randint(24, 31)} fps")
        job.update_progress(100 * done // segments)
        job.sleep(3)
    return {"playlist": job.data["source"].replace(".mov", ".m3u8")}


async def build_report(job: RunningJob) -> Any:
    await work(2.5)
    return {"rows": random.randint(200, 90_000)}


async def update_index(job: RunningJob) -> Any:
    await work(0.2)
    return {"indexed": job.data["product"]}


async def sync_listing(job: RunningJob) -> Any:
    await work(3)
    return {"listed": job.data["product"]}


def register_web(worker: Worker) -> None:
    worker.register("emails", send_email, concurrency=10)
    worker.register("webhooks", deliver_webhook, concurrency=10)
    worker.register("payments", take_payment, concurrency=4)


def register_batch(worker: Worker) -> None:
    worker.register("media", make_thumbnails, name="thumbnails", concurrency=4)
    worker.register("media", transcode, name="transcode")
    worker.register("catalog", sync_listing, concurrency=8)
    worker.register("reports", build_report, concurrency=2)
    worker.register("search-index", update_index, concurrency=4)
