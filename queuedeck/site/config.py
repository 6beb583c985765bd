"""Turns the environment and the --config file into Django settings."""

import hashlib
import os
import tomllib
from pathlib import Path
from typing import Any, NamedTuple

import dj_database_url
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured

from queuecore.errors import InvalidInput
from queuecore.model.parsing import parse_integer
from queuedeck.conf import Config
from queuedeck.site.datadir import DataDir
from queuedeck.site.proxy import PublicUrl


class Site(NamedTuple):
    data: DataDir
    public_url: PublicUrl | None
    private_redis: bool


def standalone_site() -> Site | None:
    """None in a host project."""
    return getattr(settings, "QUEUEDECK_SITE", None)


def read_site(options: dict[str, Any]) -> Site:
    public = os.getenv("QUEUEDECK_PUBLIC_URL")
    return Site(
        DataDir.from_environment(),
        PublicUrl.parse(public) if public else None,
        private_redis=not (os.getenv("QUEUEDECK_REDIS_URL") or "REDIS_URL" in options),
    )


def read_config() -> dict[str, Any]:
    """The `QUEUEDECK` setting: the file's keys, except those that a flag or variable gives."""
    name = os.environ.get("QUEUEDECK_CONFIG")
    try:
        found = _upper(tomllib.loads(Path(name).read_text("utf-8-sig"))) if name else {}
    except (OSError, ValueError) as error:
        raise ImproperlyConfigured(f"Cannot read the settings in {name}: {error}") from None
    if isinstance(found.get("CONNECTIONS"), dict):
        found["CONNECTIONS"] = {alias: _upper(one) for alias, one in found["CONNECTIONS"].items()}
    return {key: value for key, value in found.items() if not os.getenv(f"QUEUEDECK_{key}")}


def _upper(table: Any) -> Any:
    return {key.upper(): value for key, value in table.items()} if type(table) is dict else table


def database(data: DataDir) -> dict[str, Any]:
    chosen: dict[str, Any] = {"ENGINE": "django.db.backends.sqlite3", "NAME": data.database}
    if url := os.environ.get("DATABASE_URL"):
        try:
            chosen = {**dj_database_url.parse(url), "CONN_HEALTH_CHECKS": True}
        except ValueError:
            raise ImproperlyConfigured(
                "DATABASE_URL must look like postgres://user:password@host/name, "
                "with special characters percent-encoded."
            ) from None
    if chosen["ENGINE"].endswith("sqlite3"):
        chosen["OPTIONS"] = {
            "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL",
            # A transaction that takes the write lock only later fails instead of waiting for it.
            "transaction_mode": "IMMEDIATE",
            "timeout": 20,
        }
    return {**chosen, "CONN_MAX_AGE": None}


def site_id(secret_key: str) -> str:
    return hashlib.sha256(f"cookie name {secret_key}".encode()).hexdigest()[:6]


def request_bytes(options: dict[str, Any]) -> int:
    """Django's cap on a request body, which must not be below ours."""
    given = str(os.getenv("QUEUEDECK_MAX_REQUEST_BYTES") or options.get("MAX_REQUEST_BYTES"))
    try:
        return parse_integer(given)
    except InvalidInput:  # It is not set, or `get_config` will refuse it.
        return Config.max_request_bytes
