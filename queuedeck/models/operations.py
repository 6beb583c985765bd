"""Bulk operations and open questions, with the ids of the jobs that each is about."""

from django.conf import settings
from django.db import models
from django.db.models.functions import Lower
from django.utils import timezone

from queuedeck.models.base import PrimaryModel
from queuedeck.models.fields import (
    ExactCharField,
    InstantField,
    QueueNameField,
    QueueNamesField,
    UtcInstantField,
)


class Operation(PrimaryModel):
    """One bulk action. It first records which jobs match, then changes exactly those."""

    class Status(models.TextChoices):
        RUNNING = "running"
        DONE = "done"
        STOPPED = "stopped"
        FAILED = "failed"

    class Phase(models.TextChoices):
        MATCHING = "matching"
        CHANGING = "changing"

    action = models.CharField(max_length=20)
    queue = QueueNameField(blank=True, help_text="Empty if it spans several queues.")
    queues = QueueNamesField(default=list, help_text="Every queue that it covers.")
    state = models.CharField(max_length=20, blank=True)
    q = models.TextField(blank=True)
    zone = models.CharField(max_length=100, default="UTC")
    as_of = UtcInstantField(help_text="Jobs that arrived later are left alone.")
    run_at = UtcInstantField(null=True)
    spread_ms = models.BigIntegerField(default=0)
    priority = models.JSONField(null=True)
    # A column that is added later has a `db_default`, or the last release could insert no row.
    # This one is an expression, because MySQL takes no plain default for text.
    destination = QueueNameField(
        blank=True, default="", db_default=Lower(models.Value("")), help_text="Of a move."
    )

    user = models.ForeignKey(
        settings.AUTH_USER_MODEL, null=True, on_delete=models.SET_NULL, related_name="+"
    )
    by_system = models.BooleanField(default=False)
    actor = models.TextField()
    interface = models.CharField(max_length=20)
    audit_entry_id = models.BigIntegerField(null=True)

    status = models.CharField(max_length=10, choices=Status, default=Status.RUNNING, db_index=True)
    phase = models.CharField(max_length=10, choices=Phase, default=Phase.MATCHING)
    cursor = models.TextField(blank=True, help_text="Where matching goes on.")
    scan_percent = models.PositiveSmallIntegerField(default=0)
    total = models.BigIntegerField(default=0)
    changed = models.BigIntegerField(default=0)
    skipped = models.BigIntegerField(default=0)
    reasons = models.JSONField(default=dict, help_text="How many were skipped, by reason.")
    descendants = models.JSONField(
        default=dict,
        db_default={},
        help_text="How many of the changed jobs went with an ancestor, by queue.",
    )
    error = models.TextField(blank=True)
    created_at = InstantField(default=timezone.now)
    finished_at = InstantField(null=True)

    stop_requested = models.BooleanField(default=False)
    holder = models.CharField(max_length=32, blank=True)
    held_until = models.DateTimeField(null=True)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"{self.action} in {self.queue or 'several queues'}"

    @property
    def percent(self) -> int:
        """How far the present phase has come."""
        if self.status == self.Status.DONE:
            return 100
        if self.phase == self.Phase.MATCHING:
            return self.scan_percent
        return 100 * (self.changed + self.skipped) // max(self.total, 1)


class Confirmation(PrimaryModel):
    """A question that was asked before an action, and the jobs that it counted."""

    token = models.CharField(max_length=32, unique=True)
    scope = models.CharField(max_length=64, help_text="A digest of who asked about what.")
    actor = ExactCharField(max_length=255)
    created_at = UtcInstantField(default=timezone.now, db_index=True)

    queues = QueueNamesField(default=list)
    as_of = UtcInstantField(null=True)
    cursor = models.TextField(blank=True, help_text="Where counting goes on.")
    steps = models.PositiveIntegerField(default=0)
    scan_percent = models.PositiveSmallIntegerField(default=0)
    total = models.BigIntegerField(default=0)
    facts = models.JSONField(default=dict, help_text="What else the question said.")

    is_complete = models.BooleanField(default=False)
    is_outdated = models.BooleanField(default=False, help_text="Its answer was refused.")
    is_repeated = models.BooleanField(default=False, help_text="It replaces an outdated one.")

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"Confirmation {self.pk}"


class OperationChunk(PrimaryModel):
    """Up to a thousand matched ids of one queue. The row goes once they have been dealt with."""

    # One or the other. An operation takes over the chunks of its confirmation.
    operation = models.ForeignKey(Operation, models.CASCADE, null=True, related_name="chunks")
    confirmation = models.ForeignKey(Confirmation, models.CASCADE, null=True, related_name="chunks")
    position = models.BigIntegerField()
    queue = QueueNameField()
    state = models.CharField(max_length=20, blank=True)
    ids = models.TextField(help_text="A JSON array, as text: jsonb refuses some ids.")
    members = models.TextField(
        default="", db_default="", help_text="Those of the ids that are in flows."
    )
    trees = models.TextField(
        default="", db_default="", help_text="The descendants that go with each, by its id."
    )
    latest_ms = models.BigIntegerField(help_text="None of these jobs finished later.")
    # Set before Redis is asked. If it is found set, some of the jobs may have been changed.
    begun = models.BooleanField(default=False)

    class Meta:
        default_permissions = ()
        indexes = [models.Index(fields=["operation", "position"])]

    def __str__(self) -> str:
        return f"Chunk {self.position} of operation {self.operation_id}"
