"""The base of the models that have a table."""

from typing import Any, ClassVar, Self, TypeVar

from django.db import models

from queuedeck.sql import database_alias

M = TypeVar("M", bound=models.Model)


class PrimaryManager(models.Manager[M]):
    """Never reads a replica, which could lag behind a lease, a stop request or a revocation."""

    def get_queryset(self) -> models.QuerySet[M]:
        return super().get_queryset().using(self._db or database_alias())


class PrimaryModel(models.Model):
    """Read and written on `database_alias()`, whatever the project's routers say."""

    objects: ClassVar[PrimaryManager[Self]] = PrimaryManager()

    class Meta:
        abstract = True
        base_manager_name = "objects"

    def save(self, *, using: str | None = None, **options: Any) -> None:
        super().save(using=using or database_alias(), **options)

    def delete(self, using: Any = None, keep_parents: bool = False) -> Any:
        return super().delete(using or database_alias(), keep_parents)
