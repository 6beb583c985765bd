"""Invitations, and what the team page knows of a user beyond their groups and scopes."""

from django.conf import settings
from django.db import models
from django.utils import timezone

from queuedeck.models.base import PrimaryModel
from queuedeck.models.fields import UtcInstantField


class Invitation(PrimaryModel):
    """A link that gives one person a role. Only its hash is stored, and it goes once it is used."""

    name = models.CharField(max_length=150)
    role = models.CharField(max_length=20)
    queues = models.JSONField(default=list, help_text="Patterns. Empty for every queue.")
    digest = models.CharField(max_length=64, unique=True)
    invited_by = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.CASCADE, null=True, related_name="+"
    )
    created_at = UtcInstantField(default=timezone.now)
    expires_at = UtcInstantField()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.name


class Membership(PrimaryModel):
    user = models.OneToOneField(
        settings.AUTH_USER_MODEL, models.CASCADE, related_name="queuedeck_membership"
    )
    identity = models.CharField(
        max_length=64, null=True, unique=True, help_text="A hash of the OpenID issuer and subject."
    )
    role_from_provider = models.BooleanField(default=False)
    suspended_role = models.CharField(
        max_length=20, blank=True, help_text="The role that reactivation gives back."
    )

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"Membership of {self.user}"
