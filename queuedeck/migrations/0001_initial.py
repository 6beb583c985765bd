import uuid
from typing import Any

import django.db.models.deletion
import django.db.models.functions.datetime
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

from queuedeck.models.fields import ExactCharField

# MySQL cannot roll back a failed migration, so this one can be run again over what it left.
OUTBOX = "queuedeck_outboxentry"
SHORT_LIVED = ("dutylease", "loginfailure", "queuescan")
LASTING = (  # Each comes before those that it refers to.
    *("token", "sample", "samplemark", "queuescope"),
    *("operationchunk", "operation", "auditedjob", "auditentry"),
)


def drop_leftovers(apps: Any, editor: Any) -> None:
    """Drops the tables of an earlier attempt, unless they hold something worth keeping."""
    existing = editor.connection.introspection.table_names()
    left = [name for name in (*LASTING, *SHORT_LIVED) if f"queuedeck_{name}" in existing]
    with editor.connection.cursor() as cursor:
        for name in set(left) & set(LASTING):
            cursor.execute(f"SELECT 1 FROM queuedeck_{name} LIMIT 1")
            if cursor.fetchone():
                return
    for name in left:
        editor.execute(f"DROP TABLE queuedeck_{name}")


class CreateOutbox(migrations.CreateModel):
    """Keeps the table of an earlier attempt, as jobs may be waiting in it."""

    def database_forwards(
        self, app_label: str, editor: Any, from_state: Any, to_state: Any
    ) -> None:
        if editor.collect_sql or OUTBOX not in editor.connection.introspection.table_names():
            super().database_forwards(app_label, editor, from_state, to_state)


class IndexedText(models.TextField):
    """MySQL cannot index text. The next migration makes this a varchar on every database."""

    def db_type(self, connection: Any) -> str | None:
        if connection.vendor == "mysql":
            return ExactCharField(max_length=255).db_type(connection)
        return super().db_type(connection)


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("auth", "0012_alter_user_first_name_max_length"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.RunPython(drop_leftovers, migrations.RunPython.noop, atomic=False),
        migrations.CreateModel(
            name="Job",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
            ],
            options={
                "abstract": False,
                "managed": False,
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Queue",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
            ],
            options={
                "permissions": (
                    ("view", "Can view queues, jobs and the audit log"),
                    ("retry", "Can retry jobs and recover expired leases"),
                    ("cancel", "Can cancel jobs"),
                    ("reschedule", "Can reschedule jobs"),
                    ("promote", "Can promote delayed jobs"),
                    ("pause", "Can pause and resume queues"),
                    ("clean", "Can clean finished jobs"),
                    ("add", "Can add jobs"),
                    ("edit", "Can edit jobs"),
                    ("prioritize", "Can change the priority of jobs"),
                    ("delete", "Can delete jobs"),
                    ("drain", "Can drain queues and clean unfinished jobs"),
                    ("limits", "Can change the limits and settings of queues"),
                    ("schedulers", "Can manage schedulers"),
                    ("workers", "Can control workers"),
                    ("obliterate", "Can obliterate queues"),
                    ("reveal", "Can reveal masked values"),
                    ("tokens", "Can list and revoke other users' tokens"),
                ),
                "abstract": False,
                "managed": False,
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Scheduler",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
            ],
            options={
                "abstract": False,
                "managed": False,
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Worker",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
            ],
            options={
                "abstract": False,
                "managed": False,
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="DutyLease",
            fields=[
                ("name", models.CharField(max_length=100, primary_key=True, serialize=False)),
                ("holder", models.CharField(blank=True, max_length=300)),
                ("held_until", models.DateTimeField()),
                (
                    "error",
                    models.TextField(blank=True, help_text="Why the last run failed, if it did."),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="LoginFailure",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("account", models.CharField(db_index=True, max_length=64)),
                ("source", models.CharField(max_length=64)),
                ("at", models.DateTimeField(auto_now_add=True, db_index=True)),
            ],
            options={
                "default_permissions": (),
            },
        ),
        CreateOutbox(
            name="OutboxEntry",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("key", models.UUIDField(default=uuid.uuid4, editable=False)),
                ("queue", models.TextField()),
                ("call", models.TextField(help_text="The arguments, as JSON.")),
                ("jobs", models.PositiveIntegerField()),
                (
                    "created_at",
                    models.DateTimeField(db_default=django.db.models.functions.datetime.Now()),
                ),
                ("retry_at", models.DateTimeField(null=True)),
                (
                    "error",
                    models.TextField(blank=True, help_text="Why the last relay failed, if it did."),
                ),
            ],
            options={
                "verbose_name_plural": "outbox entries",
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="QueueScan",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("source", models.CharField(max_length=64, unique=True)),
                ("names", models.JSONField(default=list)),
                ("started", models.FloatField(help_text="Unix time")),
                ("seconds", models.FloatField()),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="SampleMark",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("queue", IndexedText(unique=True)),
                ("time", models.BigIntegerField(help_text="Unix ms, by Redis's clock.")),
                ("mark", models.TextField(help_text="A queuecore.activity.Mark, as JSON.")),
                (
                    "backlogs",
                    models.JSONField(default=list, help_text="The last few [Unix ms, ready jobs]."),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="AuditEntry",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "at",
                    models.DateTimeField(
                        db_index=True, default=django.utils.timezone.now, verbose_name="time"
                    ),
                ),
                ("actor", models.CharField(db_index=True, max_length=255)),
                ("interface", models.CharField(max_length=20)),
                ("action", models.CharField(db_index=True, max_length=64)),
                ("queue", models.CharField(blank=True, max_length=255)),
                ("subject", models.CharField(blank=True, max_length=20)),
                ("target", models.CharField(blank=True, max_length=255)),
                ("arguments", models.JSONField(blank=True, default=dict)),
                ("count", models.BigIntegerField(blank=True, null=True, verbose_name="jobs")),
                (
                    "outcome",
                    models.CharField(
                        choices=[
                            ("started", "Started"),
                            ("done", "Done"),
                            ("denied", "Denied"),
                            ("refused", "Refused"),
                            ("failed", "Failed"),
                        ],
                        default="started",
                        max_length=10,
                    ),
                ),
                ("detail", models.TextField(blank=True)),
                ("reason", models.TextField(blank=True)),
                (
                    "user",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "verbose_name": "audit entry",
                "verbose_name_plural": "audit log",
                "ordering": ("-id",),
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="AuditedJob",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("queue", models.CharField(max_length=255)),
                ("job_id", models.CharField(max_length=255)),
                (
                    "entry",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="jobs",
                        to="queuedeck.auditentry",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="Operation",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("action", models.CharField(max_length=20)),
                (
                    "queue",
                    models.TextField(blank=True, help_text="Empty if it spans several queues."),
                ),
                ("queues", models.JSONField(default=list, help_text="Every queue that it covers.")),
                ("state", models.CharField(blank=True, max_length=20)),
                ("q", models.TextField(blank=True)),
                ("zone", models.CharField(default="UTC", max_length=100)),
                (
                    "as_of",
                    models.DateTimeField(help_text="Jobs that arrived later are left alone."),
                ),
                ("run_at", models.DateTimeField(null=True)),
                ("spread_ms", models.BigIntegerField(default=0)),
                ("priority", models.JSONField(null=True)),
                ("by_system", models.BooleanField(default=False)),
                ("actor", models.TextField()),
                ("interface", models.CharField(max_length=20)),
                ("audit_entry_id", models.BigIntegerField(null=True)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("running", "Running"),
                            ("done", "Done"),
                            ("stopped", "Stopped"),
                            ("failed", "Failed"),
                        ],
                        db_index=True,
                        default="running",
                        max_length=10,
                    ),
                ),
                (
                    "phase",
                    models.CharField(
                        choices=[("matching", "Matching"), ("changing", "Changing")],
                        default="matching",
                        max_length=10,
                    ),
                ),
                ("cursor", models.TextField(blank=True, help_text="Where matching goes on.")),
                ("scan_percent", models.PositiveSmallIntegerField(default=0)),
                ("total", models.BigIntegerField(default=0)),
                ("changed", models.BigIntegerField(default=0)),
                ("skipped", models.BigIntegerField(default=0)),
                (
                    "reasons",
                    models.JSONField(default=dict, help_text="How many were skipped, by reason."),
                ),
                ("error", models.TextField(blank=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("finished_at", models.DateTimeField(null=True)),
                ("stop_requested", models.BooleanField(default=False)),
                ("holder", models.CharField(blank=True, max_length=32)),
                ("held_until", models.DateTimeField(null=True)),
                (
                    "user",
                    models.ForeignKey(
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="OperationChunk",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("position", models.BigIntegerField()),
                ("queue", models.TextField()),
                ("state", models.CharField(blank=True, max_length=20)),
                (
                    "ids",
                    models.TextField(help_text="A JSON array, as text: jsonb refuses some ids."),
                ),
                (
                    "latest_ms",
                    models.BigIntegerField(help_text="None of these jobs finished later."),
                ),
                ("begun", models.BooleanField(default=False)),
                (
                    "operation",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="chunks",
                        to="queuedeck.operation",
                    ),
                ),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="QueueScope",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                (
                    "pattern",
                    models.CharField(
                        help_text="A queue name, in which * stands for any text: billing-*",
                        max_length=255,
                    ),
                ),
                (
                    "group",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="queue_scopes",
                        to="auth.group",
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="queue_scopes",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Sample",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("queue", IndexedText(help_text="Empty for the sum over all queues.")),
                ("step", models.PositiveIntegerField(help_text="The bucket's length in seconds.")),
                ("start", models.BigIntegerField(help_text="Unix seconds.")),
                ("completed", models.FloatField(null=True)),
                (
                    "completed_ms",
                    models.PositiveIntegerField(default=0, help_text="The time that count covers."),
                ),
                ("failed", models.FloatField(null=True)),
                ("failed_ms", models.PositiveIntegerField(default=0)),
                (
                    "backlog",
                    models.BigIntegerField(help_text="Ready jobs at the last look.", null=True),
                ),
                (
                    "waits",
                    models.TextField(blank=True, help_text="A histogram; see queuecore.histogram."),
                ),
                ("runs", models.TextField(blank=True)),
                (
                    "partial",
                    models.BooleanField(default=False, help_text="A sum that lacks some queues."),
                ),
            ],
            options={
                "default_permissions": (),
                "indexes": [
                    models.Index(fields=["step", "start"], name="queuedeck_s_step_cdee55_idx")
                ],
                "constraints": [
                    models.UniqueConstraint(
                        fields=("queue", "step", "start"), name="queuedeck_one_sample"
                    )
                ],
            },
        ),
        migrations.CreateModel(
            name="Token",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("name", models.CharField(blank=True, max_length=100)),
                ("digest", models.CharField(editable=False, max_length=64, unique=True)),
                (
                    "hint",
                    models.CharField(editable=False, max_length=12, verbose_name="starts with"),
                ),
                (
                    "created_at",
                    models.DateTimeField(default=django.utils.timezone.now, editable=False),
                ),
                ("expires_at", models.DateTimeField(blank=True, null=True)),
                ("revoked_at", models.DateTimeField(blank=True, editable=False, null=True)),
                ("last_used_at", models.DateTimeField(blank=True, editable=False, null=True)),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="queuedeck_tokens",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "ordering": ("-id",),
                "default_permissions": (),
            },
        ),
        migrations.AddIndex(
            model_name="auditentry",
            index=models.Index(
                fields=["queue", "subject", "target"], name="queuedeck_a_queue_817094_idx"
            ),
        ),
        migrations.AddIndex(
            model_name="auditentry",
            index=models.Index(fields=["queue", "action"], name="queuedeck_a_queue_c3e969_idx"),
        ),
        migrations.AddIndex(
            model_name="auditedjob",
            index=models.Index(fields=["queue", "job_id"], name="queuedeck_a_queue_276c0b_idx"),
        ),
        migrations.AddIndex(
            model_name="operationchunk",
            index=models.Index(
                fields=["operation", "position"], name="queuedeck_o_operati_2acb83_idx"
            ),
        ),
        migrations.AddConstraint(
            model_name="queuescope",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("group__isnull", False), ("user__isnull", True)),
                    models.Q(("group__isnull", True), ("user__isnull", False)),
                    _connector="OR",
                ),
                name="queuedeck_scope_has_one_owner",
                violation_error_message="Choose either a user or a group.",
            ),
        ),
    ]
