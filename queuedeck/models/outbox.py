"""Jobs that a transaction has promised and Redis has not yet confirmed."""

import uuid

from django.db import models
from django.db.models.functions import Now

from queuedeck.models.base import PrimaryModel
from queuedeck.models.fields import QueueNameField


class OutboxEntry(models.Model):
    """One call that adds jobs. It commits with the caller's transaction and goes once relayed."""

    # Makes a second relay harmless. Unlike the row's id, it is never used again after a rollback.
    key = models.UUIDField(default=uuid.uuid4, editable=False)
    queue = QueueNameField()
    call = models.TextField(help_text="The arguments, as JSON.")
    jobs = models.PositiveIntegerField()
    created_at = models.DateTimeField(db_default=Now())
    retry_at = models.DateTimeField(null=True)
    error = models.TextField(blank=True, help_text="Why the last relay failed, if it did.")

    class Meta:
        default_permissions = ()
        verbose_name_plural = "outbox entries"

    def __str__(self) -> str:
        return f"{self.jobs} for {self.queue}"


class OutboxDatabase(PrimaryModel):
    """A further database that has taken an entry, and that sweeps therefore visit."""

    alias = models.CharField(max_length=100, unique=True)

    class Meta:
        default_permissions = ()
