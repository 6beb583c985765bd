"""Queues, jobs, schedulers, workers, the audit log and tokens in the host's Django admin."""

from django.contrib.admin import AdminSite
from django.utils.module_loading import import_string

from queuedeck.admin.attribution import attribute_changes
from queuedeck.admin.groups import GroupAdmin
from queuedeck.admin.jobs import JobAdmin
from queuedeck.admin.outbox import OutboxAdmin
from queuedeck.admin.queues import QueueAdmin
from queuedeck.admin.records import AuditAdmin, QueueScopeAdmin, TokenAdmin
from queuedeck.admin.schedulers import SchedulerAdmin
from queuedeck.admin.workers import WorkerAdmin
from queuedeck.conf import get_config
from queuedeck.models import AuditEntry, QueueScope, Token, in_redis
from queuedeck.models.outbox import OutboxEntry

ADMINS = {
    in_redis.Queue: QueueAdmin,
    in_redis.Job: JobAdmin,
    in_redis.Group: GroupAdmin,
    in_redis.Scheduler: SchedulerAdmin,
    in_redis.Worker: WorkerAdmin,
    OutboxEntry: OutboxAdmin,
    AuditEntry: AuditAdmin,
    Token: TokenAdmin,
    QueueScope: QueueScopeAdmin,
}


def register(site: AdminSite) -> None:
    """Add Queuedeck to an admin site. Those in ADMIN_SITES have it already."""
    for model, model_admin in ADMINS.items():
        if not site.is_registered(model):
            site.register(model, model_admin)
    attribute_changes(site)


for _path in get_config().admin_sites:
    register(import_string(_path))
