"""System checks."""

from collections.abc import Iterator
from typing import Any

from django.conf import settings
from django.core import checks
from django.core.checks import CheckMessage, Error, Warning
from django.core.exceptions import ImproperlyConfigured

from queuecore.errors import QueueError, UnsupportedServer
from queuedeck.conf import get_config
from queuedeck.connections import all_connections, connection_settings


@checks.register("queuedeck")
def check_settings(**_: Any) -> list[CheckMessage]:
    try:
        all_connections()
        return list(_settings_problems())
    except (ImproperlyConfigured, ImportError, QueueError) as error:
        return [Error(str(error), id="queuedeck.E001")]


def _settings_problems() -> Iterator[CheckMessage]:
    from queuedeck.discovery import task_backends

    for alias in get_config().outbox_databases:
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


@checks.register("queuedeck", "redis", deploy=True)
def check_redis(**_: Any) -> list[CheckMessage]:
    """Only under `check --deploy`: an ordinary command must not wait for Redis."""
    return [] if check_settings() else list(redis_problems())


def redis_problems() -> Iterator[CheckMessage]:
    for redis in all_connections().values():
        try:
            redis.ping()
            policy = redis.server_info().eviction_policy
        except UnsupportedServer as error:
            yield Error(str(error), id="queuedeck.E010")
        except QueueError as error:
            yield Warning(str(error), id="queuedeck.W010")
        else:
            if policy not in (None, "noeviction"):
                yield Error(
                    f"Redis at {redis.address} has maxmemory-policy {policy}, "
                    "so it will delete jobs or their locks when it fills up.",
                    hint="Set maxmemory-policy to noeviction.",
                    id="queuedeck.E011",
                )
