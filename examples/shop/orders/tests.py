from django.test import TestCase

from orders.models import Order
from orders.tasks import send_receipt
from queuedeck.testing import capture_jobs


class OrderTests(TestCase):
    def test_an_order_gets_its_receipt(self):
        with capture_jobs() as jobs:
            self.client.post("/", {"email": "customer@example.com"})
        order = Order.objects.get()
        jobs.assert_task(send_receipt, order.pk)

        self.assertEqual(jobs.run(), [{"sent_to": "customer@example.com"}])
        order.refresh_from_db()
        self.assertTrue(order.receipt_sent)
