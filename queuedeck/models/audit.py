import json
from collections.abc import Iterable

from django.conf import settings
from django.db import models
from django.utils import timezone

from queuedeck.models.base import PrimaryModel
from queuedeck.models.fields import ExactCharField, ExactTextField, InstantField
from queuedeck.sql import is_row_id


class AuditEntry(PrimaryModel):
    """One action: written before its effect and completed after it."""

    class Outcome(models.TextChoices):
        STARTED = "started"  # Still running, or its process died: it may have taken effect.
        DONE = "done"
        DENIED = "denied"  # The caller lacked the right.
        REFUSED = "refused"  # Bad input or the wrong state.
        FAILED = "failed"  # Broke midway: it may have taken effect.

    at = InstantField("time", default=timezone.now, db_index=True)
    # The name is kept apart from the user, so that it outlasts the account.
    actor = models.CharField(max_length=255, db_index=True)
    user = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.SET_NULL, null=True, blank=True, related_name="+"
    )
    interface = models.CharField(max_length=20)
    action = models.CharField(max_length=64, db_index=True)
    queue = ExactCharField(max_length=255, blank=True)
    subject = models.CharField(max_length=20, blank=True)
    target = ExactCharField(max_length=255, blank=True)
    arguments = models.JSONField(default=dict, blank=True)
    count = models.BigIntegerField("jobs", null=True, blank=True)
    outcome = models.CharField(max_length=10, choices=Outcome, default=Outcome.STARTED)
    detail = models.TextField(blank=True)
    reason = models.TextField(blank=True)
    # An action across queues has a part for each, since some readers see only that queue.
    part_of = models.ForeignKey("self", models.CASCADE, null=True, blank=True, related_name="parts")

    class Meta:
        verbose_name = "audit entry"
        verbose_name_plural = "audit log"
        default_permissions = ()
        ordering = ("-id",)
        indexes = (
            models.Index(fields=["queue", "subject", "target"]),
            models.Index(fields=["queue", "action"]),
        )

    def __str__(self) -> str:
        return f"{self.action} by {self.actor}"


class AuditedJob(PrimaryModel):
    """Puts an action on several jobs into the history of each."""

    entry = models.ForeignKey(AuditEntry, models.CASCADE, related_name="jobs")
    queue = ExactCharField(max_length=255)
    job_id = ExactCharField(max_length=255)

    class Meta:
        default_permissions = ()
        indexes = (models.Index(fields=["queue", "job_id"]),)


class AuditedJobBatch(PrimaryModel):
    """As AuditedJob, for up to a thousand jobs in one row: an action may change millions."""

    entry = models.ForeignKey(AuditEntry, models.CASCADE, related_name="job_batches")
    queue = ExactCharField(max_length=255)
    # The range of the ids' numbers, which spares most rows from being searched.
    lowest = models.BigIntegerField()
    highest = models.BigIntegerField()
    job_ids = ExactTextField()

    class Meta:
        default_permissions = ()
        indexes = (models.Index(fields=["queue", "highest", "lowest"]),)

    @staticmethod
    def number(job_id: str) -> int:
        return int(job_id) if is_row_id(job_id) else -1

    @staticmethod
    def pack(job_ids: Iterable[str]) -> str:
        """A line for each, so that the text for one id is found in the text for many."""
        return "\n" + "".join(f"{json.dumps(job_id)}\n" for job_id in job_ids)


class AuditedUser(PrimaryModel):
    """Names a user whose access an entry changed. The name outlasts the account."""

    entry = models.ForeignKey(AuditEntry, models.CASCADE, related_name="users")
    name = models.CharField(max_length=255, db_index=True)

    class Meta:
        default_permissions = ()
