"""Models with no table. They carry the permissions and give the admin its entries."""

from typing import Any

from django.db import models

from queuedeck.permissions import Permission


class NoRows(models.Manager[Any]):
    """Keeps `dumpdata` and other tools that walk every model away from the missing table."""

    def get_queryset(self) -> models.QuerySet[Any]:
        return super().get_queryset().none()


class InRedis(models.Model):
    objects = NoRows()
    place: Any = ""  # Which one it is; set by the admin.

    class Meta:
        abstract = True
        managed = False
        base_manager_name = "objects"  # The one that `dumpdata --all` uses.
        default_permissions = ()

    def __str__(self) -> str:
        return str(self.place)


class Queue(InRedis):
    class Meta(InRedis.Meta):
        permissions = tuple((kind.value, f"Can {kind.description}") for kind in Permission)


class Job(InRedis):
    pass


class Group(InRedis):
    class Meta(InRedis.Meta):
        verbose_name = "job group"  # The admin has the groups of users too.


class Scheduler(InRedis):
    pass


class Worker(InRedis):
    pass
