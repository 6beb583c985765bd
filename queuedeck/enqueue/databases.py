"""Which databases have an outbox, and which of them a job's entry goes to.

By default every database does. A sweep, though, visits only those that have taken an entry, so that
it never writes to a replica or waits for a database that has nothing to do with jobs.
"""

from typing import Any

from django import db
from django.apps import apps
from django.core.exceptions import ImproperlyConfigured
from django.core.signals import setting_changed
from django.dispatch import receiver

from queuedeck.conf import get_config
from queuedeck.models.outbox import OutboxDatabase, OutboxEntry
from queuedeck.sql import is_configured

_registered: set[str] = set()


def swept() -> list[str]:
    aliases = _always_swept()
    others = [alias for alias in db.connections if alias not in aliases and is_configured(alias)]
    if others and get_config().outbox_databases is None:
        aliases += OutboxDatabase.objects.filter(alias__in=others).values_list("alias", flat=True)
    return aliases


def open_transaction() -> Any:
    """A database on which this thread is in a transaction, or None."""
    found = [
        one
        for one in db.connections.all(initialized_only=True)
        if one.in_atomic_block or (one.connection is not None and not one.autocommit)
    ]
    if len(found) > 1:
        preferred = _always_swept()
        found.sort(key=lambda one: one.alias not in preferred)
    return found[0] if found else None


def other_transactions(database: Any) -> list[Any]:
    """The further databases in an `atomic()` block. With autocommit off, no commit can be seen."""
    if not _commits_on_exit(database):
        return []
    opened = db.connections.all(initialized_only=True)
    return [one for one in opened if one is not database and _commits_on_exit(one)]


def _commits_on_exit(database: Any) -> bool:
    return bool(database.in_atomic_block and database.commit_on_exit)


def prepare(database: Any) -> bool:
    """Sees to it that an entry in this database will be swept. False if the settings forbid one."""
    if database.alias in _registered or database.alias in _always_swept():
        return True
    if get_config().outbox_databases is not None:
        return False
    if not _has_table(database):
        raise ImproperlyConfigured(
            f"The database {database.alias!r} has no outbox table, so a crash just after this "
            f"transaction could lose the job. Run: manage.py migrate --database {database.alias}"
        )
    OutboxDatabase.objects.bulk_create(
        [OutboxDatabase(alias=database.alias)], ignore_conflicts=True
    )
    if not db.connections[OutboxDatabase.objects.db].in_atomic_block:  # Or it may be rolled back.
        _registered.add(database.alias)
    return True


def create_table(using: str, **_: Any) -> None:
    """After `migrate`, on a database from which a router keeps Queuedeck's migrations."""
    chosen, database = get_config().outbox_databases, db.connections[using]
    if db.router.allow_migrate_model(using, OutboxEntry) or not (chosen is None or using in chosen):
        return
    has_data = any(db.router.allow_migrate_model(using, model) for model in apps.get_models())
    if has_data and not _has_table(database):
        with database.schema_editor() as editor:
            editor.create_model(OutboxEntry)


def _always_swept() -> list[str]:
    if (chosen := get_config().outbox_databases) is not None:
        return list(chosen)
    return [
        alias
        for alias in dict.fromkeys((db.DEFAULT_DB_ALIAS, db.router.db_for_write(OutboxEntry)))
        if is_configured(alias) and db.router.allow_migrate_model(alias, OutboxEntry)
    ]


def _has_table(database: Any) -> bool:
    return OutboxEntry._meta.db_table in database.introspection.table_names()


@receiver(setting_changed)
def _forget_registered(**_: Any) -> None:
    _registered.clear()
