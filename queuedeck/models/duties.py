"""Who holds each background duty."""

from django.db import models

from queuedeck.models.base import PrimaryModel


class DutyLease(PrimaryModel):
    """One row per duty. Times are the database's, so the holders' clocks need not agree."""

    name = models.CharField(max_length=100, primary_key=True)
    holder = models.CharField(max_length=300, blank=True)
    held_until = models.DateTimeField()
    error = models.TextField(blank=True, help_text="Why the last run failed, if it did.")

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.name
