import logging

import django

from orders.models import Order
from queuedeck.jobs import schedule
from queuedeck.tasks import job_options

if django.VERSION >= (6, 0):
    from django.tasks import task
else:
    from django_tasks import task

logger = logging.getLogger(__name__)


@task(priority=10)
@job_options(attempts=5, backoff={"type": "exponential", "delay": 10}, timeout=60)
def send_receipt(order_id):
    order = Order.objects.get(pk=order_id)
    logger.info("A real shop would now write to %s.", order.email)
    order.receipt_sent = True
    order.save()
    return {"sent_to": order.email}


@task
def count_orders():
    return Order.objects.count()


schedule("count-orders", count_orders, pattern="0 6 * * *")
