"""System checks."""

from collections.abc import Iterator
from typing import Any

from django.conf import settings
from django.core import checks
from django.core.checks import CheckMessage, Error, Warning
from django.core.exceptions import ImproperlyConfigured

from queuecore import Connection
from queuecore.errors import QueueError, UnsupportedServer
from queuedeck.conf import get_config
from queuedeck.connections import all_connections, connection_settings

EVICTS = "queuedeck.E011"


@checks.register("queuedeck")
def check_settings(**_: Any) -> list[CheckMessage]:
    try:
        all_connections()
        return list(_settings_problems())
    except (ImproperlyConfigured, ImportError, QueueError) as error:
        return [Error(str(error), id="queuedeck.E001")]


def _settings_problems() -> Iterator[CheckMessage]:
    from queuedeck.worker.declarations import task_backends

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


@checks.register("queuedeck", "redis")
def check_redis(**_: Any) -> list[CheckMessage]:
    """Runs before most commands, so it stops none of them and hardly waits for Redis."""
    found = _redis_problems(timeout=0.3)
    return [Warning(one.msg, one.hint, id="queuedeck.W011") for one in found if one.id == EVICTS]


@checks.register("queuedeck", "redis", deploy=True)
def check_redis_for_deployment(**_: Any) -> list[CheckMessage]:
    return list(_redis_problems(timeout=5))


def _redis_problems(timeout: float) -> Iterator[CheckMessage]:
    if check_settings():
        return
    for url in dict.fromkeys(url for url, _ in connection_settings().values()):
        with Connection(url, retry_for=0, timeout=timeout) as redis:
            try:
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
                        id=EVICTS,
                    )
