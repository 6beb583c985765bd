"""Moving jobs: its permission, and where an operation moves them to."""

from typing import Any

from django.db import migrations, models, router
from django.db.models.functions import Lower

import queuedeck.models.fields


def grant(apps: Any, schema_editor: Any) -> None:
    """The admin role has every permission, and its group may exist already."""
    using = schema_editor.connection.alias
    group, permission = apps.get_model("auth", "Group"), apps.get_model("auth", "Permission")
    if not router.allow_migrate_model(using, group):
        return
    permissions = permission.objects.using(using)
    for view in permissions.filter(content_type__app_label="queuedeck", codename="view"):
        name = {"name": "Can move jobs to other queues"}
        move, _ = permissions.get_or_create(
            name, codename="move", content_type_id=view.content_type_id
        )
        links = group.permissions.through.objects.using(using)
        for admins in group.objects.using(using).filter(name="Queuedeck admin"):
            links.get_or_create(group_id=admins.pk, permission_id=move.pk)


class Migration(migrations.Migration):
    dependencies = [
        ("queuedeck", "0010_outbox_databases"),
    ]

    operations = [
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
                    ("move", "Can move jobs to other queues"),
                    ("delete", "Can delete jobs"),
                    ("drain", "Can drain queues and clean unfinished jobs"),
                    ("limits", "Can change the limits and settings of queues"),
                    ("schedulers", "Can manage schedulers"),
                    ("workers", "Can control workers"),
                    ("obliterate", "Can obliterate queues"),
                    ("reveal", "Can reveal masked values"),
                    ("tokens", "Can list and revoke other users' tokens"),
                    ("alerts", "Can manage alert rules and silence alerts"),
                    ("team", "Can manage the team"),
                ),
            },
        ),
        migrations.AddField(
            model_name="operation",
            name="destination",
            field=queuedeck.models.fields.QueueNameField(
                blank=True, db_default=Lower(models.Value("")), default="", help_text="Of a move."
            ),
        ),
        migrations.RunPython(grant, migrations.RunPython.noop),
    ]
