"""What the ORM leaves to us: which database, compiling a query once, and unstorable values."""

import hashlib
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from django.contrib.auth import get_user_model
from django.db import connections, router, transaction
from django.db.models import Model, QuerySet
from django.db.models.expressions import RawSQL

PLACEHOLDER = "<value {}>"
UNSTORABLE = re.compile(r"[\x00\ud800-\udfff]")  # PostgreSQL takes neither.


def database_alias() -> str:
    """The database of Queuedeck's tables. They refer to users, so it is where users are written."""
    return router.db_for_write(get_user_model())


def is_configured(alias: str) -> bool:
    """False for a "default" that the project has left empty."""
    return bool(connections[alias].settings_dict["ENGINE"] != "django.db.backends.dummy")


def atomic() -> transaction.Atomic:
    """A transaction on that database. Django's own `atomic()` is always on "default"."""
    return transaction.atomic(using=database_alias())


def on_commit(callback: Callable[[], object]) -> None:
    transaction.on_commit(callback, using=database_alias())


def upsert(
    model: type[Model], rows: Iterable[Any], unique: Sequence[str], update: Sequence[str]
) -> None:
    """Insert the rows. One whose `unique` fields are taken updates the row that has them."""
    # MySQL cannot be told which unique key is meant, and takes any.
    takes_key = connections[database_alias()].features.supports_update_conflicts_with_target
    model._default_manager.bulk_create(
        rows,
        batch_size=1000,
        update_conflicts=True,
        unique_fields=unique if takes_key else None,
        update_fields=update,
    )


class Prepared:
    """A query with a few values. Building its SQL takes several times as long as running it."""

    def __init__(self, build: Callable[..., QuerySet[Any, Any]]) -> None:
        self._build = build
        self._compiled: dict[str, tuple[str, tuple[Any, ...]]] = {}

    def rows(self, *values: Any) -> list[tuple[Any, ...]]:
        using = database_alias()
        with connections[using].cursor() as cursor:
            cursor.execute(*self._statement(using, *values))
            return list(cursor.fetchall())

    def first(self, model: Any, value: Any) -> Any:
        using = database_alias()
        return next(
            iter(model._base_manager.raw(*self._statement(using, value), using=using)), None
        )

    def _statement(self, using: str, *values: Any) -> tuple[str, list[Any]]:
        given = {PLACEHOLDER.format(index): value for index, value in enumerate(values)}
        if using not in self._compiled:
            query = self._build(*(RawSQL("%s", [name]) for name in given)).query
            self._compiled[using] = query.get_compiler(using).as_sql()
        sql, params = self._compiled[using]
        return sql, [given.get(one, one) if isinstance(one, str) else one for one in params]


def storable(text: str, length: int = 255) -> str:
    """The text as a column holds it. Distinct names stay distinct."""
    clean = UNSTORABLE.sub("\ufffd", text)
    if clean == text and len(text) <= length:
        return text
    digest = hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:12]
    return f"{clean[: length - 13]}…{digest}"


def is_row_id(text: str) -> bool:
    """Whether it is a number that a primary key could hold."""
    return text.isascii() and text.isdigit() and len(text) < 19
