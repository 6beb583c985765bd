"""Gives the groups that exist the permissions that their roles have gained."""

from typing import Any

from django.db import migrations, router

GAINED = {
    "alerts": ("Can manage alert rules and silence alerts", ("operator", "admin")),
    "signal": ("Can send signals to jobs", ("operator", "admin")),
    "team": ("Can manage the team", ("admin",)),
}


def grant(apps: Any, schema_editor: Any) -> None:
    using = schema_editor.connection.alias
    group, permission = apps.get_model("auth", "Group"), apps.get_model("auth", "Permission")
    if not router.allow_migrate_model(using, group):
        return
    permissions = permission.objects.using(using)
    view = permissions.filter(content_type__app_label="queuedeck", codename="view").first()
    if view is None:
        return  # A new database gets its groups after the last migration.
    for codename, (name, roles) in GAINED.items():
        gained, _ = permissions.get_or_create(
            {"name": name}, codename=codename, content_type_id=view.content_type_id
        )
        names = [f"Queuedeck {role}" for role in roles]
        links = group.permissions.through.objects.using(using)
        for pk in group.objects.using(using).filter(name__in=names).values_list("pk", flat=True):
            links.get_or_create(group_id=pk, permission_id=gained.pk)


class Migration(migrations.Migration):
    dependencies = [
        ("auth", "0012_alter_user_first_name_max_length"),
        ("queuedeck", "0007_alerts_and_team"),
    ]

    operations = [migrations.RunPython(grant, migrations.RunPython.noop)]
