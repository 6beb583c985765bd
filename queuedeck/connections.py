"""The configured Redis connections.

The main one has the alias "". A queue on any other is known everywhere as "alias:name", which is
unambiguous because a queue's own name cannot hold a colon. Nothing here checks access.
"""

import threading
from collections.abc import Mapping
from typing import Any, TypeVar

from django.core.signals import setting_changed
from django.dispatch import receiver

from queuecore import Connection, Limits, Queue, ops
from queuecore.errors import QueueNotFound
from queuedeck.conf import get_adding_middleware, get_config

T = TypeVar("T")

_lock = threading.Lock()
_connections: dict[str, Connection] = {}


def connection_settings() -> dict[str, tuple[str, str]]:
    """The URL and prefix of each alias."""
    config = get_config()
    further = {
        alias: (entry.get("REDIS_URL", config.redis_url), entry.get("PREFIX", config.prefix))
        for alias, entry in config.connections.items()
    }
    return {"": (config.redis_url, config.prefix), **further}


def get_limits() -> Limits:
    config = get_config()
    return Limits(
        data_bytes=config.max_data_bytes, nesting=config.max_nesting, page_rows=config.max_page_rows
    )


def all_connections() -> dict[str, Connection]:
    with _lock:
        if not _connections:
            config = get_config()
            made = {
                alias: Connection(
                    url,
                    prefix=prefix,
                    limits=get_limits(),
                    retry_for=config.redis_retry_for,
                    timeout=config.redis_timeout,
                )
                for alias, (url, prefix) in connection_settings().items()
            }
            _connections.update(made)
        return dict(_connections)


def get_connection(alias: str = "") -> Connection:
    try:
        return all_connections()[alias]
    except KeyError:
        raise QueueNotFound(
            f"There is no connection {alias!r}, and a queue's own name cannot contain ':'."
        ) from None


def split_name(name: str) -> tuple[str, str]:
    """The alias and the queue's own name."""
    alias, _, own = name.partition(":")
    # ":mail" must not become a second spelling of "mail", or it would slip past access rules.
    return (alias, own) if alias and own else ("", name)


def join_name(alias: str, name: str) -> str:
    return f"{alias}:{name}" if alias else name


def sibling_name(queue: str, own_name: str) -> str:
    """The full name of another queue on the same connection."""
    return join_name(split_name(queue)[0], own_name)


def by_alias(values: Mapping[str, T]) -> dict[str, dict[str, T]]:
    """What is given by queues' full names, by connection and then by their own names."""
    grouped: dict[str, dict[str, T]] = {}
    for name, value in values.items():
        alias, own = split_name(name)
        grouped.setdefault(alias, {})[own] = value
    return grouped


def get_queue(name: str) -> Queue:
    alias, own = split_name(name)
    queue = get_connection(alias).queue(own)
    ops.ref(queue).middleware = get_adding_middleware()
    return queue


@receiver(setting_changed)
def _close_connections(setting: str, **_: Any) -> None:
    if setting == "QUEUEDECK":
        with _lock:
            while _connections:
                _connections.popitem()[1].close()
