"""Orders as workflows: a large one waits for approval, and is then picked item by item."""

from datetime import timedelta
from random import Random
from typing import Any

from queuecore import Connection, DoNotRetry, RunningJob, SignalTimeout, Worker
from queuedeck.demo import handlers, traffic

QUEUE = "orders"
APPROVAL_FROM_CENTS = 100_000
EMPTY_SHELF = "SKU-10117"


async def fulfil(job: RunningJob) -> Any:
    order = job.data
    await job.step("reserve-stock", _reserve, order)
    charge = await job.step("charge-card", _charge, order)
    if order["cents"] >= APPROVAL_FROM_CENTS:
        try:
            await job.wait_for("approved", timeout=timedelta(days=3))
        except SignalTimeout:
            return await job.step("refund", dict, refunded=charge["id"])
    items: list[Any] = [
        {"name": "pick-item", "data": {"product": f"SKU-{10_000 + n}"}, **traffic.KEEP}
        for n in range(order["items"])
    ]
    await job.wait_for_children("pick", items)
    return await job.step("book-courier", _book_courier, order)


async def _reserve(order: dict[str, Any]) -> Any:
    await handlers.work(0.3)
    return {"warehouse": "north", "items": order["items"]}


async def _charge(order: dict[str, Any]) -> Any:
    await handlers.work(1.2)
    return {"id": f"ch_{order['order']}", "client_secret": f"cs_demo_{order['order'] ** 3:x}"}


async def _book_courier(order: dict[str, Any]) -> Any:
    await handlers.work(0.7)
    return {"tracking": f"PKG{order['order']}"}


async def pick_item(job: RunningJob) -> Any:
    await handlers.work(0.5)
    if job.data["product"] == EMPTY_SHELF and job.attempt == 1:
        raise DoNotRetry(f"The shelf of {EMPTY_SHELF} is empty.")
    return {"picked": job.data["product"]}


def register(worker: Worker) -> None:
    worker.register(QUEUE, fulfil, name="fulfil-order", concurrency=10)
    worker.register(QUEUE, pick_item, name="pick-item")


def add_orders(connection: Connection, random: Random) -> None:
    """Five will wait for approval. Two have it, and one of those will meet the empty shelf."""
    queue = connection.queue(QUEUE)
    for number, items in enumerate([2, 1, 3, 120, 12, 9, 30, 14, 8, 22]):
        order = 600_001 + number
        data = {"order": order, "customer": traffic.customer(random), "items": items}
        job = queue.add("fulfil-order", data | {"cents": items * 14_900}, job_id=f"order-{order}")
        if items in (120, 12):
            queue.signal(job.id, "approved", {"by": "finance"})
