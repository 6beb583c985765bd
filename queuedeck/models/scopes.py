from django.conf import settings
from django.db import models
from django.db.models import Q

from queuedeck.models.base import PrimaryModel


class QueueScope(PrimaryModel):
    """Limits a user, or a group's members, to some queues. With no scope, a user sees all."""

    # No queue has an empty name. It keeps a user limited who has lost their last real scope.
    NO_QUEUE = ""

    user = models.ForeignKey(
        settings.AUTH_USER_MODEL,
        models.CASCADE,
        null=True,
        blank=True,
        related_name="queue_scopes",
    )
    group = models.ForeignKey(
        "auth.Group", models.CASCADE, null=True, blank=True, related_name="queue_scopes"
    )
    pattern = models.CharField(
        max_length=255, help_text="A queue name, in which * stands for any text: billing-*"
    )

    class Meta:
        constraints = (
            models.CheckConstraint(
                name="queuedeck_scope_has_one_owner",
                condition=Q(user__isnull=True, group__isnull=False)
                | Q(user__isnull=False, group__isnull=True),
                violation_error_message="Choose either a user or a group.",
            ),
        )

    def __str__(self) -> str:
        return f"{self.user or self.group}: {self.pattern or 'no queue'}"
