"""System checks."""

from collections.abc import Iterator
from typing import Any

from django.conf import settings
from django.contrib.auth import get_user_model
from django.core import checks
from django.core.checks import CheckMessage, Error, Warning
from django.core.exceptions import ImproperlyConfigured
from django.db import connections, router

from queuecore import Connection, ops
from queuecore.errors import InvalidInput, QueueError, UnsupportedServer
from queuecore.ops.inspect.server import loads_truncated_logs, server_info
from queuedeck.conf import get_config, get_middleware
from queuedeck.connections import all_connections, connection_settings, get_queue
from queuedeck.models import AuditEntry
from queuedeck.services.addresses import console_url, is_standalone
from queuedeck.services.alerts import channels
from queuedeck.services.queries.health import (
    PERSISTENCE_ADVICE,
    PERSISTENCE_RISK,
    lacks_persistence,
)
from queuedeck.sql import database_alias, is_configured

EVICTS = "queuedeck.E011"


@checks.register("queuedeck")
def check_settings(**_: Any) -> list[CheckMessage]:
    try:
        all_connections()
        get_middleware()
        return list(_settings_problems())
    except (ImproperlyConfigured, ImportError, QueueError) as error:
        return [Error(str(error), id="queuedeck.E001")]


def _settings_problems() -> Iterator[CheckMessage]:
    from queuedeck.worker.declarations import task_backends

    for alias in get_config().outbox_databases or ():
        if alias not in settings.DATABASES:
            message = f"QUEUEDECK['OUTBOX_DATABASES'] names {alias!r}, which is not in DATABASES."
            yield Error(message, id="queuedeck.E002")
    for backend in task_backends():
        where = f"TASKS[{backend.alias!r}]"
        if backend.connection not in connection_settings():
            message = f"{where} names the unknown connection {backend.connection!r}."
            yield Error(message, hint="Add it to QUEUEDECK['CONNECTIONS'].", id="queuedeck.E003")
        for name in backend.queues:
            if not name or ":" in name:
                message = f"{where} has the queue {name!r}. A name cannot be empty or hold ':'."
                yield Error(message, id="queuedeck.E004")


@checks.register("queuedeck")
def check_project(**_: Any) -> list[CheckMessage]:
    found: list[CheckMessage] = []
    users = get_user_model()
    for alias in filter(is_configured, connections):
        has_ours, has_users = (router.allow_migrate_model(alias, of) for of in (AuditEntry, users))
        if has_ours != has_users and (has_ours or alias == database_alias()):
            message = f"Queuedeck's tables refer to users, but the routers part them on {alias!r}."
            hint = "Put 'queuedeck.routers.WithUsers' first in DATABASE_ROUTERS."
            found.append(Warning(message, hint, id="queuedeck.W005"))
    if not hasattr(users, "has_perm"):
        message = f"{users._meta.label} has no has_perm(), so nobody may use Queuedeck's console."
        hint = "Add PermissionsMixin, or a has_perm() that answers for 'queuedeck.view' and so on."
        found.append(Warning(message, hint, id="queuedeck.W006"))
    return found


@checks.register("queuedeck")
def check_alerts(**_: Any) -> list[CheckMessage]:
    if check_settings() or not (urls := get_config().alert_channels):
        return []
    found: list[CheckMessage] = [
        Error(f"Apprise cannot read the URL of the alert channel {name!r}.", id="queuedeck.E013")
        for name, url in urls.items()
        if not channels.is_valid(url)
    ]
    if not is_standalone() and not console_url():
        message = "Alerts will have no links, since the console's address is not known."
        found.append(Warning(message, "Set QUEUEDECK['CONSOLE_URL'].", id="queuedeck.W013"))
    return found


@checks.register("queuedeck")
def check_declarations(**_: Any) -> list[CheckMessage]:
    """Loads what a worker would, since a bad declaration would otherwise show only at its start."""
    from queuedeck import jobs
    from queuedeck.tasks.registry import by_name, discover

    if check_settings():
        return []
    try:
        discover()
        by_name()
    except (ImproperlyConfigured, InvalidInput) as error:
        return [Error(str(error), id="queuedeck.E007")]
    except Exception as error:  # It may need a table, so it must not stop `migrate`.
        message = (
            f"An app's tasks or jobs module cannot be imported, so no worker starts: {error!r}"
        )
        return [Warning(message, id="queuedeck.W007")]
    found: list[CheckMessage] = []
    for (queue, scheduler_id), declared in jobs.schedules.items():
        try:
            get_queue(queue)
        except QueueError as error:
            message = f"The schedule {scheduler_id!r} in {declared.module} is not valid. {error}"
            found.append(Error(message, id="queuedeck.E007"))
    return found


@checks.register("queuedeck", "redis")
def check_redis(**_: Any) -> list[CheckMessage]:
    """Runs before most commands, so it stops none of them and hardly waits for Redis."""
    found = _redis_problems(timeout=0.3)
    return [Warning(one.msg, one.hint, id="queuedeck.W011") for one in found if one.id == EVICTS]


@checks.register("queuedeck", "redis", deploy=True)
def check_redis_for_deployment(**_: Any) -> list[CheckMessage]:
    return list(_redis_problems(timeout=5, deploy=True))


def _redis_problems(timeout: float, deploy: bool = False) -> Iterator[CheckMessage]:
    if check_settings():
        return
    for url in dict.fromkeys(url for url, _ in connection_settings().values()):
        with Connection(url, retry_for=0, timeout=timeout) as redis:
            try:
                info = ops.run(redis, server_info)
                has_log = deploy and info.persistence == "aof"
                replays_halves = has_log and ops.run(redis, loads_truncated_logs)
            except UnsupportedServer as error:
                yield Error(str(error), id="queuedeck.E010")
            except QueueError as error:
                yield Warning(str(error), id="queuedeck.W010")
            else:
                if lacks_persistence(info):
                    message = f"Redis at {ops.client(redis).address} {PERSISTENCE_RISK}"
                    yield Warning(message, PERSISTENCE_ADVICE, id="queuedeck.W012")
                if replays_halves:
                    yield Warning(
                        f"Redis at {ops.client(redis).address} has aof-load-truncated yes, so "
                        "after two crashes it can replay half a script, and lose jobs.",
                        hint="Set aof-load-truncated to no.",
                        id="queuedeck.W014",
                    )
                if (policy := info.eviction_policy) not in (None, "noeviction"):
                    yield Error(
                        f"Redis at {ops.client(redis).address} has maxmemory-policy {policy}, "
                        "so it will delete jobs or their locks when it fills up.",
                        hint="Set maxmemory-policy to noeviction.",
                        id=EVICTS,
                    )
