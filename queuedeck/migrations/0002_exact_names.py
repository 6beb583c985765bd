from django.db import migrations

import queuedeck.models.fields


class Migration(migrations.Migration):
    dependencies = [
        ("queuedeck", "0001_initial"),
    ]

    operations = [
        migrations.AlterModelOptions(
            name="job",
            options={"base_manager_name": "objects", "default_permissions": (), "managed": False},
        ),
        migrations.AlterModelOptions(
            name="queue",
            options={
                "base_manager_name": "objects",
                "default_permissions": (),
                "managed": False,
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
            },
        ),
        migrations.AlterModelOptions(
            name="scheduler",
            options={"base_manager_name": "objects", "default_permissions": (), "managed": False},
        ),
        migrations.AlterModelOptions(
            name="worker",
            options={"base_manager_name": "objects", "default_permissions": (), "managed": False},
        ),
        migrations.AlterField(
            model_name="auditedjob",
            name="job_id",
            field=queuedeck.models.fields.ExactCharField(max_length=255),
        ),
        migrations.AlterField(
            model_name="auditedjob",
            name="queue",
            field=queuedeck.models.fields.ExactCharField(max_length=255),
        ),
        migrations.AlterField(
            model_name="auditentry",
            name="queue",
            field=queuedeck.models.fields.ExactCharField(blank=True, max_length=255),
        ),
        migrations.AlterField(
            model_name="auditentry",
            name="target",
            field=queuedeck.models.fields.ExactCharField(blank=True, max_length=255),
        ),
        migrations.AlterField(
            model_name="outboxentry",
            name="queue",
            field=queuedeck.models.fields.ExactTextField(),
        ),
        migrations.AlterField(
            model_name="sample",
            name="queue",
            field=queuedeck.models.fields.ExactCharField(
                help_text="Empty for the sum over all queues.", max_length=255
            ),
        ),
        migrations.AlterField(
            model_name="samplemark",
            name="queue",
            field=queuedeck.models.fields.ExactCharField(max_length=255, unique=True),
        ),
    ]
