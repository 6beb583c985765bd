"""Attempts by job name. A row holds all the names of a queue, or there would be millions."""

from django.db import models

from queuedeck.models.base import PrimaryModel
from queuedeck.models.fields import ExactCharField


class AttemptBucket(PrimaryModel):
    """One queue's attempts in one bucket of time."""

    queue = ExactCharField(max_length=255)
    step = models.PositiveIntegerField(help_text="The bucket's length in seconds.")
    start = models.BigIntegerField(help_text="Unix seconds.")
    completed = models.BigIntegerField()
    failed = models.BigIntegerField()
    retried = models.BigIntegerField()
    stats = models.TextField(help_text="JSON: the AttemptStats of each name.")

    class Meta:
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(
                fields=["queue", "step", "start"], name="queuedeck_one_attempt_bucket"
            )
        ]
        indexes = [models.Index(fields=["step", "start"])]

    def __str__(self) -> str:
        return f"{self.queue} at {self.start}"


class AttemptWindow(PrimaryModel):
    """The sum of one queue's buckets over a period.

    From `name` to `trend`, each column is a JSON list with an item for each name. A page sorts
    all queues' names by reading one column.
    """

    queue = ExactCharField(max_length=255)
    step = models.PositiveIntegerField(help_text="That of its buckets.")
    start = models.BigIntegerField(help_text="Unix seconds at which its oldest bucket starts.")
    name = models.TextField()
    rate = models.TextField()
    failure_rate = models.TextField()
    completed = models.TextField()
    failed = models.TextField()
    retried = models.TextField()
    wait_p50 = models.TextField()
    wait_p95 = models.TextField()
    run_p50 = models.TextField()
    run_p95 = models.TextField()
    sampled = models.TextField()
    trend = models.TextField()
    stats = models.TextField(help_text="JSON: the AttemptStats of each name.")

    class Meta:
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(fields=["step", "queue"], name="queuedeck_one_attempt_window")
        ]

    def __str__(self) -> str:
        return f"{self.queue} since {self.start}"


class AttemptMark(PrimaryModel):
    """How far one queue's attempts have been counted."""

    queue = ExactCharField(max_length=255, unique=True)
    revision = models.BigIntegerField(default=0, help_text="Keeps two processes from both adding.")
    time = models.BigIntegerField(default=0, help_text="Unix ms of the last look.")
    since = models.BigIntegerField(null=True, help_text="Unix seconds of the first attempt.")
    position = models.TextField(default="{}", help_text="A Position, as JSON.")
    totals = models.TextField(default="{}", help_text="JSON: each name's AttemptStats, all time.")

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.queue
