import hashlib
import secrets
from datetime import UTC, datetime
from typing import Any

from django.conf import settings
from django.db import models
from django.utils import timezone

from queuedeck.models.base import PrimaryModel
from queuedeck.models.fields import InstantField


class Token(PrimaryModel):
    """An API token. It acts as its user; only its hash is stored."""

    user = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.CASCADE, related_name="queuedeck_tokens"
    )
    name = models.CharField(max_length=100, blank=True)
    digest = models.CharField(max_length=64, unique=True, editable=False)
    hint = models.CharField("starts with", max_length=12, editable=False)
    created_at = InstantField(default=timezone.now, editable=False)
    expires_at = InstantField(null=True, blank=True)
    revoked_at = InstantField(null=True, blank=True, editable=False)
    last_used_at = InstantField(null=True, blank=True, editable=False)

    class Meta:
        default_permissions = ()
        ordering = ("-id",)

    def __str__(self) -> str:
        return self.name or f"{self.hint}…"

    @property
    def status(self) -> str:
        if self.revoked_at:
            return "revoked"
        return "expired" if self.expires_at and self.expires_at <= datetime.now(UTC) else "active"

    @staticmethod
    def hash(secret: str) -> str:
        # 256 random bits cannot be guessed, so a slow password hash would add only delay.
        return hashlib.sha256(secret.encode(errors="replace")).hexdigest()

    @classmethod
    def issue(
        cls, user: Any, name: str = "", expires_at: datetime | None = None
    ) -> tuple["Token", str]:
        """A new token and its secret, which cannot be had again."""
        secret = f"qd_{secrets.token_urlsafe(32)}"
        token = cls.objects.create(
            user=user, name=name, expires_at=expires_at, digest=cls.hash(secret), hint=secret[:9]
        )
        return token, secret
