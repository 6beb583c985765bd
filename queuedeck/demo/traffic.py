"""The jobs that the shop adds, and how often."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from random import Random
from typing import Any, NamedTuple

from queuecore import Backoff, Connection, FlowJob, PriorityName, QueueFull, TemplateOptions, ops
from queuecore.ops.inspect.status import queue_statuses

KEEP: TemplateOptions = {"remove_on_complete": 500, "remove_on_fail": 400}
PRIORITIES: dict[str, PriorityName] = {"password-reset": "highest", "newsletter": "low"}
# Nothing more is added to a queue with this many unfinished jobs, so that pausing it is harmless.
BACKLOG = 600
NOISY_SELLER = "megamart"
SELLERS = ("atlas-books", "birch-home", "cobalt-cycles", "dune-outdoor", "elm-toys", "fig-foods")


def customer(random: Random) -> dict[str, Any]:
    return {"id": random.randint(1000, 1400), "plan": random.choice(["free", "free", "pro"])}


def secret(random: Random, kind: str) -> str:
    return f"{kind}_demo_{random.getrandbits(80):020x}"


def email(random: Random) -> FlowJob:
    name = random.choices(["receipt", "welcome", "password-reset", "newsletter"], [5, 2, 1, 3])[0]
    buyer = customer(random)
    domain = "closed.example.com" if random.random() < 0.02 else "example.com"
    data: dict[str, Any] = {
        "to": f"customer-{buyer['id']}@{domain}",
        "customer": buyer,
        "locale": random.choices(["en", "de", "fr", "pt-BR"], [70, 17, 12, 1])[0],
    }
    if name == "password-reset":
        data["reset_token"] = secret(random, "reset")
    elif name == "receipt":
        data["order"] = random.randint(500_000, 599_999)
    priority = PRIORITIES.get(name, "normal")
    return {"name": name, "data": data, "priority": priority, "attempts": 3}


def webhook(random: Random) -> FlowJob:
    name = random.choice(["order.created", "order.paid", "order.shipped", "refund.issued"])
    data = {
        "url": f"https://{random.choice(['crm', 'crm', 'shipping', 'erp'])}.example.com/hooks",
        "event_id": 2**60 + random.getrandbits(40),
        "customer": customer(random),
        "auth": {"signing_secret": secret(random, "hook")},
    }
    return {"name": name, "data": data, "attempts": 4, "timeout": 30}


def payment(random: Random) -> FlowJob:
    data = {
        "order": random.randint(500_000, 599_999),
        "customer": customer(random),
        "amount": {"cents": random.randint(5, 400) * 100 - 1, "currency": "EUR"},
        "card": {"last4": random.choices(["4242", "4444", "0002"], [60, 36, 4])[0]},
        "api_key": secret(random, "key"),
    }
    return {"name": random.choice(["charge", "charge", "renew"]), "data": data, "attempts": 3}


def thumbnails(random: Random) -> FlowJob:
    data = {
        "source": f"uploads/{random.getrandbits(48):012x}.jpg",
        "bytes": 0 if random.random() < 0.04 else random.randint(200_000, 9_000_000),
        "sizes": [160, 640, 1280],
    }
    return {"name": "thumbnails", "data": data}


def report(random: Random) -> FlowJob:
    return {"name": "customer-statement", "data": {"customer": customer(random)}}


def reindex(random: Random) -> FlowJob:
    return {"name": "reindex-product", "data": {"product": f"SKU-{random.randint(10_000, 99_999)}"}}


def export(random: Random) -> FlowJob:
    buyer = customer(random)
    data = {"customer": buyer, "format": "csv"}
    return {"name": "export-orders", "data": data, "band": buyer["plan"]}


def catalog_sync(random: Random) -> FlowJob:
    """One seller uploads far more than all the others together."""
    seller = NOISY_SELLER if random.random() < 0.85 else random.choice(SELLERS)
    return {**reindex(random), "name": "sync-listing", "group": seller}


class Stream(NamedTuple):
    make: Callable[[Random], FlowJob]
    per_minute: float
    seconds: float  # That a job typically takes.
    backlog: int = BACKLOG


STREAMS = {
    "emails": Stream(email, 90, 0.4),
    "webhooks": Stream(webhook, 60, 0.7),
    "payments": Stream(payment, 24, 1.2),
    "media": Stream(thumbnails, 20, 2.4),
    "reports": Stream(report, 4, 2.5),
    "search-index": Stream(reindex, 6, 0.2),
    "catalog": Stream(catalog_sync, 150, 3, backlog=5000),
    "exports": Stream(export, 0.5, 20),
}


def jobs(queue: str, count: int, random: Random) -> list[FlowJob]:
    return [{**STREAMS[queue].make(random), **KEEP} for _ in range(count)]


def busyness(unix_seconds: float) -> float:
    """About 1, rising and falling over the day and from minute to minute."""
    turn = unix_seconds * math.tau
    return (1 + 0.4 * math.sin(turn / 86_400)) * (1 + 0.2 * math.sin(turn / 1300))


def long_job(random: Random, resume_at: int = 0) -> FlowJob:
    source = f"uploads/{random.getrandbits(48):012x}.mov"
    data = {"source": source, "segments": 400, "resume_at": resume_at}
    job: FlowJob = {"name": "transcode", "data": data, "deduplication": "transcode"}
    return {**job, **KEEP}


def add_traffic(connection: Connection, random: Random) -> None:
    """One second's worth."""
    statuses = ops.run(connection, queue_statuses, list(STREAMS))
    backoff: Backoff = {"type": "exponential", "delay": 5, "jitter": 0.3}
    for name, stream in STREAMS.items():
        counts = statuses[name].counts if name in statuses else {}
        if (
            sum(counts.get(state, 0) for state in ("waiting", "prioritized", "delayed"))
            >= stream.backlog
        ):
            continue
        chance = stream.per_minute * busyness(time.time()) / 60 / 10
        arrivals = sum(random.random() < chance for _ in range(10))
        items: list[FlowJob] = [
            {**stream.make(random), **KEEP, "backoff": backoff} for _ in range(arrivals)
        ]
        for item in items:
            _offer(connection, name, item)
    if random.random() < 1 / 60:
        # Deduplicated, so there is only ever one.
        _offer(connection, "media", long_job(random))


def _offer(connection: Connection, queue: str, item: FlowJob) -> None:
    with suppress(QueueFull):  # A visitor has set a maximum size.
        connection.queue(queue).add_bulk([item])
