"""What the ORM leaves to us: compiling a query once, and values that a database cannot hold."""

import hashlib
import re
from collections.abc import Callable
from datetime import datetime
from typing import Any

from django.conf import settings
from django.db import connections, router
from django.db.models import QuerySet
from django.db.models.expressions import RawSQL
from django.utils import timezone

PLACEHOLDER = "<value {}>"
UNSTORABLE = re.compile(r"[\x00\ud800-\udfff]")  # PostgreSQL takes neither.


class Prepared:
    """A query with a few values. Building its SQL takes several times as long as running it."""

    def __init__(self, build: Callable[..., QuerySet[Any, Any]]) -> None:
        self._build = build
        self._compiled: dict[str, tuple[str, tuple[Any, ...]]] = {}

    def rows(self, using: str, *values: Any) -> list[tuple[Any, ...]]:
        with connections[using].cursor() as cursor:
            cursor.execute(*self._statement(using, *values))
            return list(cursor.fetchall())

    def first(self, model: Any, value: Any) -> Any:
        # Not a replica: it could lag behind a revocation.
        using = router.db_for_write(model)
        return next(
            iter(model._base_manager.raw(*self._statement(using, value), using=using)), None
        )

    def _statement(self, using: str, *values: Any) -> tuple[str, list[Any]]:
        given = {PLACEHOLDER.format(index): value for index, value in enumerate(values)}
        if using not in self._compiled:
            query = self._build(*(RawSQL("%s", [name]) for name in given)).query
            self._compiled[using] = query.get_compiler(using).as_sql()
        sql, params = self._compiled[using]
        return sql, [given.get(param, param) for param in params]


def to_database(moment: datetime) -> datetime:
    return moment if settings.USE_TZ else timezone.make_naive(moment)


def from_database(moment: datetime) -> datetime:
    return timezone.make_aware(moment) if timezone.is_naive(moment) else moment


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
