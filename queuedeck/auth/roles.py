"""The ready groups: one for each role."""

from typing import Any

from django.apps import AppConfig
from django.contrib.auth import get_user_model
from django.contrib.auth import models as auth
from django.contrib.auth.management import create_permissions
from django.db import router

from queuedeck.permissions import ROLES
from queuedeck.sql import database_alias


def group_name(role: str) -> str:
    return f"Queuedeck {role}"


def users_have_groups() -> bool:
    return issubclass(get_user_model(), auth.PermissionsMixin)


def set_role(user: Any, role: str) -> bool:
    """Put the user in this role's group and out of the other two. False if they were so already."""
    using = database_alias()
    wanted = _role_group(role, using)
    held = set(user.groups.using(using).filter(name__in=map(group_name, ROLES)))
    user.groups.add(wanted)  # First, since both groups may have scopes.
    user.groups.remove(*held - {wanted})
    return held != {wanted}


def create_groups(app_config: AppConfig, using: str, apps: Any) -> None:
    """Runs after `migrate`. A group that exists is left as its owners edited it."""
    try:
        apps.get_model("auth", "Group")
        apps.get_model("queuedeck", "Queue")
    except LookupError:
        return  # Migrated only in part.
    if router.allow_migrate_model(using, auth.Group):
        # Django's own handler runs after this one if we come first in INSTALLED_APPS.
        create_permissions(app_config, verbosity=0, using=using, apps=apps)
        for role in ROLES:
            _role_group(role, using)


def _role_group(role: str, using: str) -> auth.Group:
    group, created = auth.Group.objects.using(using).get_or_create(name=group_name(role))
    if created:
        ours = auth.Permission.objects.using(using).filter(content_type__app_label="queuedeck")
        group.permissions.set(ours.filter(codename__in=ROLES[role]))
    return group
