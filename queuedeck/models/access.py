from django.db import models

from queuedeck.models.base import PrimaryModel


class AccessSnapshot(PrimaryModel):
    """A user, group, scope or token as the audit log last knew it. A difference is a change."""

    pk = models.CompositePrimaryKey("subject", "key")
    subject = models.CharField(max_length=20)
    key = models.CharField(max_length=255, help_text="Its primary key, as text.")
    state = models.JSONField()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"Snapshot of {self.subject} {self.key}"
