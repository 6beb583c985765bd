"""Fields that behave alike on every database, and with either value of USE_TZ."""

from datetime import UTC, datetime, tzinfo
from typing import TYPE_CHECKING, Any

from django.conf import settings
from django.db import models
from django.db.models import lookups
from django.utils import timezone

if TYPE_CHECKING:
    CharField = models.CharField[str, str]
    TextField = models.TextField[str, str]
    DateTimeField = models.DateTimeField[Any, Any]
else:
    from django.db.models import CharField, DateTimeField, TextField


def _exact_collation(connection: Any) -> str:
    """MySQL's usual collations ignore case and accents, and some ignore trailing spaces."""
    if connection.vendor != "mysql":
        return ""
    return f" COLLATE {'utf8mb4_nopad_bin' if connection.mysql_is_mariadb else 'utf8mb4_0900_bin'}"


class ExactCharField(CharField):
    """For names and ids from Redis, where "Mail" and "mail" are two queues."""

    def db_type(self, connection: Any) -> str:
        return f"{super().db_type(connection)}{_exact_collation(connection)}"


class ExactTextField(TextField):
    """As ExactCharField, for a name of any length. MySQL cannot index it."""

    def db_type(self, connection: Any) -> str:
        return f"{super().db_type(connection)}{_exact_collation(connection)}"


class _IgnoringCase(lookups.BuiltinLookup):
    """On MySQL, Django leaves case to the column's collation."""

    def process_lhs(self, compiler: Any, connection: Any, lhs: Any = None) -> Any:
        return _lowered(connection, *super().process_lhs(compiler, connection, lhs))

    def process_rhs(self, compiler: Any, connection: Any) -> Any:
        return _lowered(connection, *super().process_rhs(compiler, connection))


def _lowered(connection: Any, sql: str, params: Any) -> tuple[str, Any]:
    return f"LOWER({sql})" if connection.vendor == "mysql" else sql, params


for _lookup in (lookups.IExact, lookups.IContains, lookups.IStartsWith, lookups.IEndsWith):
    for _field in (ExactCharField, ExactTextField):
        _field.register_lookup(type(_lookup.__name__, (_IgnoringCase, _lookup), {}))


# A queue's name may hold a NUL, which PostgreSQL refuses, but never two colons in a row.
STORED_NUL = "::0"


class QueueNameField(ExactTextField):
    """A name by which the queue is opened again, so it is kept whole."""

    def get_prep_value(self, value: Any) -> Any:
        return _replaced(super().get_prep_value(value), "\0", STORED_NUL)

    def from_db_value(self, value: Any, expression: Any, connection: Any) -> Any:
        return _replaced(value, STORED_NUL, "\0")


class QueueNamesField(models.JSONField):
    """A list of such names."""

    def get_prep_value(self, value: Any) -> Any:
        return _replaced(super().get_prep_value(value), "\0", STORED_NUL)

    def from_db_value(self, value: Any, expression: Any, connection: Any) -> Any:
        return _replaced(super().from_db_value(value, expression, connection), STORED_NUL, "\0")


def _replaced(value: Any, old: str, new: str) -> Any:
    if isinstance(value, list):
        return [_replaced(item, old, new) for item in value]
    return value.replace(old, new) if isinstance(value, str) else value


class InstantField(DateTimeField):
    """Takes and gives aware times, also with USE_TZ = False. A naive one is in TIME_ZONE."""

    def column_zone(self) -> tzinfo:
        """The zone of the stored time, if neither the column nor Django keeps track of one."""
        return timezone.get_default_timezone()

    def deconstruct(self) -> Any:
        # The column is an ordinary one, so migrations need not know of this class.
        name, _, args, options = super().deconstruct()
        return name, "django.db.models.DateTimeField", args, options

    def pre_save(self, model_instance: models.Model, add: bool) -> Any:
        value = _aware(super().pre_save(model_instance, add), timezone.get_default_timezone())
        setattr(model_instance, self.attname, value)
        return value

    def get_db_prep_value(self, value: Any, connection: Any, prepared: bool = False) -> Any:
        value = value if prepared else self.get_prep_value(value)
        value = _aware(value, timezone.get_default_timezone())
        if isinstance(value, datetime) and not settings.USE_TZ and not _has_zones(connection):
            value = timezone.make_naive(value, self.column_zone())
        return super().get_db_prep_value(value, connection, prepared=True)

    def from_db_value(self, value: Any, expression: Any, connection: Any) -> Any:
        zone = timezone.get_default_timezone() if _has_zones(connection) else self.column_zone()
        return _aware(value, zone)


class UtcInstantField(InstantField):
    """For a time that decides what happens to jobs: a local hour repeats when clocks go back."""

    def column_zone(self) -> tzinfo:
        return UTC


def _has_zones(connection: Any) -> bool:
    return bool(connection.features.supports_timezones)


def _aware(value: Any, zone: tzinfo) -> Any:
    is_naive = isinstance(value, datetime) and timezone.is_naive(value)
    return timezone.make_aware(value, zone) if is_naive else value
