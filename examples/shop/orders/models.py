import uuid

from django.db import models


class Order(models.Model):
    reference = models.UUIDField(default=uuid.uuid4, editable=False)
    email = models.EmailField()
    total = models.DecimalField(max_digits=8, decimal_places=2, default=20)
    receipt_sent = models.BooleanField(default=False)
    booked = models.BooleanField(default=False)
    # The id of the result of the task that will ask for a review.
    review_request = models.CharField(max_length=64, blank=True)
    on_invoice = models.BooleanField(default=False)
    # The id of the result of the task that waits for its approval, until it has one.
    approval = models.CharField(max_length=64, blank=True)
    # Set when the receipt could not be sent at all.
    needs_attention = models.BooleanField(default=False)
