from datetime import timedelta
from decimal import Decimal
from smtplib import SMTPException
from unittest.mock import patch

from django.contrib.auth.models import User
from django.core import mail
from django.test import TestCase

from orders.models import Order
from orders.tasks import book_open_orders, send_receipt
from queuedeck.testing import capture_jobs


class OrderTests(TestCase):
    def setUp(self):
        self.jobs = self.enterContext(capture_jobs())
        self.client.post("/", {"email": "customer@example.com"})
        self.order = Order.objects.get()

    def subjects(self):
        return [message.subject for message in mail.outbox]

    def test_the_receipt_comes_now_and_the_request_for_a_review_later(self):
        job = self.jobs.assert_task(send_receipt, self.order.pk)
        self.assertEqual(job.headers, self.jobs[1].headers)

        self.assertEqual(self.jobs.run(within=0), [{"sent_to": "customer@example.com"}])
        self.assertTrue(Order.objects.get().receipt_sent)
        self.jobs.run()
        self.assertEqual(self.subjects(), ["Your receipt", "How was your order?"])

    def test_a_customer_can_decline_the_review(self):
        self.client.post("/decline-review")
        self.jobs.run()
        self.assertEqual(self.subjects(), ["Your receipt"])

    def test_an_order_needs_attention_when_the_mail_server_stays_away(self):
        with patch("orders.tasks.send_mail", side_effect=SMTPException), self.assertLogs():
            self.jobs.run(raise_errors=False)
        self.assertEqual(self.jobs[0].attempts_made, 12)
        self.assertTrue(Order.objects.get().needs_attention)

    def order_on_invoice(self):
        self.client.post("/", {"email": "firm@example.com", "on_invoice": "on"})
        self.jobs.run(within=0)
        return Order.objects.get(on_invoice=True)

    def test_an_order_on_invoice_is_shipped_once_it_is_approved(self):
        order = self.order_on_invoice()
        self.client.force_login(User.objects.create(username="staff", is_staff=True))
        self.client.post(f"/approve/{order.pk}")
        self.assertEqual(self.jobs.run(within=0), ["shipped"])
        self.assertEqual(self.subjects().count("We are checking your order"), 1)

    def test_it_is_declined_after_three_days(self):
        self.order_on_invoice()
        self.assertEqual(self.jobs.run(within=timedelta(days=4)), ["declined"])

    def test_an_order_is_booked_once(self):
        book_open_orders.enqueue()
        book_open_orders.enqueue()
        self.assertEqual(self.jobs.run(within=0)[1:], [1, 1, Decimal("20.00")])
        self.assertTrue(Order.objects.get().booked)
