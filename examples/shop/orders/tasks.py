import logging
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from smtplib import SMTPException
from uuid import UUID

import django
from django.core.mail import send_mail
from django.dispatch import receiver
from django.utils import timezone

from orders.models import Order
from queuecore import SignalTimeout
from queuedeck.jobs import schedule
from queuedeck.tasks import call, current_job, enqueue_many, job_options

if django.VERSION >= (6, 0):
    from django.tasks import signals, task
else:
    from django_tasks import signals, task

logger = logging.getLogger(__name__)

# A mail server that is away is worth another try. A bug in our code is not.
mail_retries = job_options(
    attempts=12,
    retry_on=[SMTPException, OSError],
    backoff={"type": "exponential", "delay": 10, "max": 600},
    timeout=60,
)


@task(priority=10)
@mail_retries
def send_receipt(order_id: int):
    order = Order.objects.get(pk=order_id)
    send_mail("Your receipt", f"You paid {order.total}.", None, [order.email])
    Order.objects.filter(pk=order_id).update(receipt_sent=True)
    return {"sent_to": order.email}


@receiver(signals.task_finished)
def flag_missing_receipt(task_result, **_):
    """Also called if the task was cancelled, or its process was killed."""
    if task_result.task.func is send_receipt.func and task_result.status == "FAILED":
        Order.objects.filter(pk=task_result.args[0]).update(needs_attention=True)


@task(priority=-10)
@mail_retries
@job_options(expires=timedelta(days=2))  # After a long outage, it is better left unsent.
def ask_for_review(email: str):
    send_mail("How was your order?", "Tell us what you think.", None, [email])


@task
@mail_retries
def ship_on_invoice(order_id: int) -> str:
    """It runs from the top after the wait, and after a crash. No step's mail is sent twice then."""
    job, order = current_job(), Order.objects.get(pk=order_id)

    def tell(subject):
        return send_mail(subject, f"Order {order.reference}", None, [order.email])

    job.step("acknowledge", tell, "We are checking your order")
    try:
        job.wait_for("approved", timeout=timedelta(days=3))
        outcome = "shipped"
    except SignalTimeout:
        outcome = "declined"
    job.step("close", Order.objects.filter(pk=order_id).update, approval="")
    job.step("announce", tell, f"Your order was {outcome}")
    return outcome


@dataclass
class Booking:
    reference: UUID
    amount: Decimal
    day: date


@task
@job_options(unique=lambda booking: booking.reference, attempts=5, backoff=60)
def book(booking: Booking) -> Decimal:
    logger.info("A real shop would now book %s on %s.", booking.amount, booking.day)
    Order.objects.filter(reference=booking.reference).update(booked=True)
    return booking.amount


@task
@job_options(aliases=["orders.tasks.count_orders"])  # Its name in the last release.
def book_open_orders() -> int:
    orders, today = Order.objects.filter(booked=False), timezone.localdate()
    results = enqueue_many(call(book, Booking(one.reference, one.total, today)) for one in orders)
    current_job().log(f"{len(results)} orders are to be booked.")
    return len(results)


schedule("book-open-orders", book_open_orders, pattern="0 6 * * *", overlap="skip")
