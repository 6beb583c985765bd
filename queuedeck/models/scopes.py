from django.conf import settings
from django.core.exceptions import ValidationError
from django.db import models
from django.db.models import Q

from queuedeck.models.base import PrimaryModel

ONE_OWNER = "Choose either a user or a group."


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
                # It may have none: on MySQL, Django clears the owner before deleting both.
                condition=Q(user__isnull=True) | Q(group__isnull=True),
                violation_error_message=ONE_OWNER,
            ),
        )

    def __str__(self) -> str:
        return f"{self.user or self.group}: {self.pattern or 'no queue'}"

    def clean(self) -> None:
        if self.user_id is None and self.group_id is None:
            raise ValidationError(ONE_OWNER)
