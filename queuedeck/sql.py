"""What the ORM leaves to us: which database, upserts, and unstorable values."""

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from django.contrib.auth import get_user_model
from django.db import connections, router, transaction
from django.db.models import Model, QuerySet

UNSTORABLE = re.compile(r"[\x00\ud800-\udfff]")  # PostgreSQL takes neither.


def database_alias() -> str:
    """The database of Queuedeck's tables. They refer to users, so it is where users are written."""
    return router.db_for_write(get_user_model())


def is_configured(alias: str) -> bool:
    """False for a "default" that the project has left empty."""
    return bool(connections[alias].settings_dict["ENGINE"] != "django.db.backends.dummy")


@contextmanager
def atomic() -> Iterator[None]:
    """A transaction on that database. Django's own `atomic()` is always on "default"."""
    alias = database_alias()
    is_outermost = transaction.get_autocommit(alias)
    with transaction.atomic(using=alias):
        if is_outermost and connections[alias].vendor == "sqlite":
            # Once it has read, SQLite fails at once beside another writer. Before, it waits.
            with connections[alias].cursor() as cursor:
                cursor.execute("DELETE FROM queuedeck_dutylease WHERE 0")
        yield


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


def users() -> QuerySet[Any]:
    return get_user_model()._default_manager.using(database_alias())
