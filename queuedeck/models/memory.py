"""Samples of what takes Redis's memory."""

from django.db import models

from queuedeck.models.base import PrimaryModel
from queuedeck.models.fields import ExactCharField


class QueueMemory(PrimaryModel):
    """The size of one queue's jobs when they were last sampled."""

    queue = ExactCharField(max_length=255, unique=True)
    time = models.BigIntegerField(help_text="Unix ms.")
    states = models.JSONField(help_text="For each state: [jobs, bytes for each job].")
    other_bytes = models.BigIntegerField(help_text="Its events and the like.")

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.queue


class RedisMemory(PrimaryModel):
    """How much memory one Redis has used lately."""

    alias = ExactCharField(max_length=255, unique=True)
    history = models.JSONField(help_text="[Unix seconds, bytes in use], oldest first.")

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.alias
