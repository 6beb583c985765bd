"""Records a change in the same transaction as the ORM makes it."""

import logging
from typing import Any

from django.apps import AppConfig, apps
from django.contrib.auth import get_user_model
from django.contrib.auth.models import Group, Permission
from django.db import Error as DatabaseError
from django.db.models import Model, QuerySet, signals

from queuedeck.access_log import recording
from queuedeck.access_log.states import user_fields
from queuedeck.errors import NotRecorded
from queuedeck.models import QueueScope, Token
from queuedeck.roles import create_groups, users_have_groups
from queuedeck.sql import atomic, database_alias

logger = logging.getLogger("queuedeck.audit")

MAX_COMPARED_SINGLY = 20  # For more users than this, one comparison of everybody costs less.


def connect(app_config: AppConfig) -> None:
    signals.post_migrate.connect(_migrated, app_config)
    user: Any = get_user_model()
    for model in apps.get_models():
        if issubclass(model, user | Group | QueueScope | Token):  # Proxies send as themselves.
            signals.pre_save.connect(_saving, model)
            signals.post_save.connect(_saved, model)
            signals.pre_delete.connect(_deleting, model)
            signals.post_delete.connect(_deleting, model)
    of_users = [user.groups, user.user_permissions] if users_have_groups() else []
    for field in (Group.permissions, *of_users):
        signals.m2m_changed.connect(_relating, field.through)


def _migrated(app_config: AppConfig, using: str, apps: Any = apps, **_: Any) -> None:
    with recording.postponed():
        create_groups(app_config, using, apps)
    try:
        apps.get_model("queuedeck", "AccessSnapshot")
    except LookupError:
        return  # Migrated only in part.
    if using == database_alias():
        recording.take_first_snapshots()


def _saving(instance: Model, using: str, raw: bool, update_fields: Any, **_: Any) -> None:
    matters = not raw and _is_watched(using) and _save_matters(instance, update_fields)
    vars(instance)["_queuedeck_audited"] = matters
    if matters and (isinstance(instance, QueueScope) or not instance._state.adding):
        _compare(instance, is_before=True)


def _saved(instance: Model, **_: Any) -> None:
    if vars(instance).pop("_queuedeck_audited", False):
        _compare(instance)


def _save_matters(instance: Any, update_fields: Any) -> bool:
    """Most users of a project have nothing to do with queues, and their saves must stay cheap."""
    if isinstance(instance, Group):
        return not instance._state.adding
    if not isinstance(instance, get_user_model()):
        return True
    fields = {name: getattr(instance, name) for name in user_fields()}
    if instance._state.adding:
        return bool(fields.get("is_staff") or fields.get("is_superuser"))
    if update_fields is not None and update_fields.isdisjoint(fields):
        return False
    stored = type(instance)._base_manager.using(database_alias()).filter(pk=instance.pk)
    return bool(stored.values(*fields).first() != fields)


def _deleting(instance: Model, using: str, origin: Any, signal: Any, **_: Any) -> None:
    # What goes with its user or group is recorded with that, once all of it has gone.
    with_owner = isinstance(instance, QueueScope | Token) and not issubclass(
        getattr(origin, "model", type(origin)), QueueScope | Token
    )
    if with_owner or not _is_watched(using):
        return
    # A queryset signals for all its rows before it deletes any, so one look at everything will do.
    notes = vars(origin) if isinstance(origin, QuerySet) else {}
    if signal is signals.post_delete:
        notes.pop("_queuedeck_compared", None)
        _compare(instance, deleted=True)
    elif not notes.get("_queuedeck_compared"):
        notes["_queuedeck_compared"] = _compare(instance, is_before=True, deleted=True)


def _relating(
    instance: Model, action: str, model: type[Model], pk_set: Any, using: str, **_: Any
) -> None:
    if _is_watched(using) and pk_set != set():
        are_few = 0 < len(pk_set or ()) <= MAX_COMPARED_SINGLY
        singly = are_few and issubclass(model, get_user_model())
        for changed in [model(pk=pk) for pk in pk_set] if singly else [instance]:
            _compare(changed, is_before=action.startswith("pre_"))


def _is_watched(using: str) -> bool:
    return using == database_alias() and not recording.is_postponed()


def _compare(instance: Model, is_before: bool = False, deleted: bool = False) -> bool:
    """What differs even before the change was done by someone else, so it is recorded apart.

    Returns whether it compared everything, and not only this row.
    """
    actor = recording.unknown_actor() if is_before else recording.current_actor()
    key = str(instance.pk)
    try:
        with atomic():
            if isinstance(instance, Token):
                recording.record_subject(actor, "token", key)
                recording.record_subject(recording.unknown_actor(), "user", str(instance.user_id))
            elif isinstance(instance, Group | Permission | QueueScope):
                recording.record_all(actor)
                return True
            elif not deleted:
                recording.record_subject(actor, "user", key)
            elif recording.has_snapshot("user", key):
                recording.record_all(actor)
                return True
    except (DatabaseError, NotRecorded):
        # As before `migrate`. The project's own write must not fail, and the duty will find it.
        logger.exception("Could not record a change to %s %s", instance._meta.verbose_name, key)
    return False
