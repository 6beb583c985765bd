"""Users, as the command line makes them."""

from argparse import ArgumentParser
from itertools import count
from typing import Any

from django.contrib.auth import get_user_model
from django.contrib.auth.models import User
from django.core.management.base import CommandError

from queuedeck.auth.access import Caller
from queuedeck.auth.roles import set_role, users_have_groups
from queuedeck.permissions import ROLES
from queuedeck.services import audit
from queuedeck.services.access_log.recording import acting_as
from queuedeck.services.team.accounts import new_user
from queuedeck.sql import atomic, database_alias


def add_role_argument(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--role", choices=list(ROLES), help="Replaces the user's role. A new user's is viewer."
    )


def owner() -> User:
    """The standalone site's first superuser, created if there is none."""
    with atomic(), acting_as(Caller.system()):
        if found := User.objects.filter(is_superuser=True, is_active=True).order_by("pk").first():
            return found
        # Never promote a user who happens to be called admin: their tokens would gain every right.
        names = (f"admin{number if number > 1 else ''}" for number in count(1))
        name = next(name for name in names if not User.objects.filter(username=name).exists())
        return User.objects.create_superuser(name, email="", password=None)


def user_with_role(name: str, role: str | None, staff: bool) -> Any:
    """The user of this name, created if need be. A new one is a viewer unless `role` is given."""
    model: Any = get_user_model()
    with atomic(), acting_as(Caller.system(), records="user"):
        try:
            user = model._default_manager.db_manager(database_alias()).get_by_natural_key(name)
        except model.DoesNotExist:
            user, role = None, role or "viewer"
        if role and not users_have_groups():
            raise CommandError(
                f"Roles are groups, and the user model {model._meta.label} has no "
                "PermissionsMixin. Name a user who exists, and leave out --role: "
                "the model's has_perm() decides what they may do."
            )
        user = user or _create(name, staff)
        if not user.is_active:
            raise CommandError(f"The user {name} is deactivated.")
        if role not in (None, "admin") and user.is_superuser:
            raise CommandError(f"{name} is a superuser and cannot be a mere {role}. Name another.")
        if role and set_role(user, role):
            detail = f"{name} has the role {role}."
            audit.record(Caller.system(), "set_role", "user", name, detail, [name], role=role)
    return user


def _create(name: str, staff: bool) -> Any:
    user = new_user(name)
    if staff:
        user.is_staff = True
    user.save()
    return user
