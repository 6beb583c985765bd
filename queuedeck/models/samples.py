"""What the charts are drawn from."""

from django.db import models

from queuedeck.models.base import PrimaryModel
from queuedeck.models.fields import ExactCharField


class Sample(PrimaryModel):
    """One queue's activity in one bucket of time. A null is unknown, which is not zero."""

    queue = ExactCharField(max_length=255, help_text="Empty for the sum over all queues.")
    step = models.PositiveIntegerField(help_text="The bucket's length in seconds.")
    start = models.BigIntegerField(help_text="Unix seconds.")
    completed = models.FloatField(null=True)
    completed_ms = models.PositiveIntegerField(default=0, help_text="The time that count covers.")
    failed = models.FloatField(null=True)
    failed_ms = models.PositiveIntegerField(default=0)
    backlog = models.BigIntegerField(null=True, help_text="Ready jobs at the last look.")
    waits = models.TextField(blank=True, help_text="A histogram; see queuecore.histogram.")
    runs = models.TextField(blank=True)
    partial = models.BooleanField(default=False, help_text="A sum that lacks some queues.")

    class Meta:
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(fields=["queue", "step", "start"], name="queuedeck_one_sample")
        ]
        indexes = [models.Index(fields=["step", "start"])]

    def __str__(self) -> str:
        return f"{self.queue or 'All queues'} at {self.start}"


class SampleMark(PrimaryModel):
    """How far one queue has been sampled."""

    queue = ExactCharField(max_length=255, unique=True)
    time = models.BigIntegerField(help_text="Unix ms, by Redis's clock.")
    mark = models.TextField(help_text="A queuecore.activity.Mark, as JSON.")
    backlogs = models.JSONField(default=list, help_text="The last few [Unix ms, ready jobs].")

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.queue
