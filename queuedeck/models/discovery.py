from django.db import models

from queuedeck.models.base import PrimaryModel
from queuedeck.models.fields import QueueNamesField


class QueueScan(PrimaryModel):
    """The last scan of one connection for queues, so that other processes need not repeat it."""

    source = models.CharField(max_length=64, unique=True)
    names = QueueNamesField(default=list)
    started = models.FloatField(help_text="Unix time")
    seconds = models.FloatField()

    class Meta:
        default_permissions = ()
