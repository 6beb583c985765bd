"""Alert rules, the alerts that they raise, and the messages about those."""

from django.db import models
from django.utils import timezone

from queuedeck.models.base import PrimaryModel
from queuedeck.models.fields import ExactCharField, QueueNameField, UtcInstantField


class AlertRule(PrimaryModel):
    name = models.CharField(max_length=100)
    queue = ExactCharField(max_length=255, default="*", help_text="A pattern.")
    exclude = models.JSONField(default=list, help_text="Patterns of queues to leave out.")
    when = models.CharField(max_length=50, help_text="The name of a condition.")
    above = models.FloatField(null=True)
    for_ms = models.BigIntegerField(default=0)
    channels = models.JSONField(null=True, help_text="Null for every channel.")
    enabled = models.BooleanField(default=True)
    silenced_until = UtcInstantField(null=True)
    created_at = UtcInstantField(default=timezone.now)
    # A deleted rule keeps its row, for its alerts and so that a default does not come back.
    deleted = models.BooleanField(default=False)
    default_for = models.CharField(max_length=50, null=True, unique=True)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.name


class Alert(PrimaryModel):
    """One stretch of time in which a rule's condition holds for one thing."""

    class Status(models.TextChoices):
        PENDING = "pending"  # It has not yet held for the rule's `for_ms`.
        FIRING = "firing"
        RESOLVED = "resolved"

    rule = models.ForeignKey(AlertRule, models.CASCADE, related_name="alerts")
    when = models.CharField(max_length=50)
    queue = QueueNameField(blank=True, help_text="Empty for an alert about Redis itself.")
    fingerprint = models.CharField(max_length=64, db_index=True)
    # The fingerprint until it resolves. Two processes can therefore not raise one alert twice.
    open_fingerprint = models.CharField(max_length=64, null=True, unique=True)
    status = models.CharField(max_length=10, choices=Status, default=Status.PENDING)
    value = models.FloatField(null=True)
    summary = models.TextField()
    detail = models.TextField(blank=True, help_text="Masked text from a job.")
    path = models.TextField(help_text="Of the page with the jobs, from the console's root.")
    since = UtcInstantField()
    updated_at = UtcInstantField()
    fired_at = UtcInstantField(null=True)
    clear_since = UtcInstantField(null=True)
    resolved_at = UtcInstantField(null=True, db_index=True)
    resolution = models.CharField(max_length=200, blank=True)
    flaps = models.PositiveIntegerField(default=0, help_text="How often it came straight back.")
    silenced_until = UtcInstantField(null=True)
    silenced_by = models.CharField(max_length=255, blank=True)

    class Meta:
        default_permissions = ()
        indexes = [models.Index(fields=["status", "id"])]

    def __str__(self) -> str:
        return self.summary


class AlertMessage(PrimaryModel):
    """What one channel is told when one alert fires, or when it resolves."""

    class Status(models.TextChoices):
        WAITING = "waiting"
        SENT = "sent"
        FAILED = "failed"

    alert = models.ForeignKey(Alert, models.CASCADE, related_name="messages")
    channel = ExactCharField(max_length=100)
    kind = models.CharField(max_length=10, choices=Alert.Status)
    status = models.CharField(max_length=10, choices=Status, default=Status.WAITING, db_index=True)
    created_at = UtcInstantField()
    due_at = UtcInstantField()
    sent_at = UtcInstantField(null=True)
    attempts = models.PositiveIntegerField(default=0)
    claim = models.CharField(max_length=32, blank=True, help_text="Who is sending it.")
    error = models.TextField(blank=True)

    class Meta:
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(
                fields=["alert", "channel", "kind"], name="queuedeck_one_alert_message"
            )
        ]

    def __str__(self) -> str:
        return f"{self.kind} to {self.channel}"


class KnownCause(PrimaryModel):
    """A cause of failure that a queue has had."""

    fingerprint = models.CharField(max_length=64, unique=True)
    queue = QueueNameField()
    key = models.CharField(max_length=32)
    text = models.TextField(help_text="Masked.")
    is_new = models.BooleanField(help_text="False if it is older than the watch for new causes.")
    first_ms = models.BigIntegerField(db_index=True)
    last_ms = models.BigIntegerField()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.text
