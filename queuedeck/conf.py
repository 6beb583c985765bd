"""The `QUEUEDECK` setting. Each field of `Config`, in capitals, is one of its keys."""

import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from difflib import get_close_matches
from functools import cache
from typing import Any

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.signals import setting_changed
from django.dispatch import receiver
from django.utils.module_loading import import_string

from queuecore.errors import InvalidInput
from queuecore.model.middleware import check_middleware, for_adding
from queuecore.model.parsing import parse_duration, parse_integer
from queuedeck.hidden_urls import hide_urls
from queuedeck.permissions import ROLES

MIB = 1024 * 1024
CHANNEL_NAME = re.compile(r"[\w.-]{1,100}")
HOOKS = ("authorize", "mask")
SWITCHES = {"1": True, "true": True, "yes": True, "on": True}
SWITCHES |= {"0": False, "false": False, "no": False, "off": False}


@dataclass(frozen=True)
class Config:
    # Kept out of repr, and so out of debug pages and error reports: URLs hold passwords.
    redis_url: str = field(default="redis://localhost:6379/0", repr=False)
    prefix: str = "bull"
    connections: Mapping[str, Mapping[str, str]] = field(default_factory=dict, repr=False)
    redis_timeout: float = 5.0
    redis_retry_for: float = 2.0

    middleware: Sequence[Any] = ()  # Instances, classes or dotted paths. See get_middleware.
    trace_url: str = ""

    read_only: bool = False
    authorize: Callable[[Any, str, str | None, Any], bool] | None = None
    mask: Callable[[str, str], Iterable[str] | None] | None = None
    secret_keys: Sequence[str] = ()
    outbox_databases: Sequence[str] | None = None  # See enqueue/databases.py.
    admin_sites: Sequence[str] = ("django.contrib.admin.site",)

    max_data_bytes: int = 16 * MIB
    max_nesting: int = 200
    max_request_jobs: int = 10_000
    max_request_bytes: int = 64 * MIB
    max_page_rows: int = 1000
    max_metric_names: int = 100

    audit_retention_days: int = 365
    long_running_seconds: float = 600.0
    persistence_warning: bool = True

    alert_channels: Mapping[str, str] = field(default_factory=dict, repr=False)
    alert_watchdog_url: str = field(default="", repr=False)
    console_url: str = ""

    oidc_issuer: str = ""
    oidc_client_id: str = ""
    oidc_client_secret: str = field(default="", repr=False)
    oidc_scopes: str = "openid profile email"
    oidc_groups_claim: str = "groups"
    oidc_token_days: int = 30
    oidc_roles: Mapping[str, str] = field(default_factory=dict)


@cache
def get_config() -> Config:
    """The setting, with `QUEUEDECK_<KEY>` from the environment for any plain key it omits."""
    given = dict(getattr(settings, "QUEUEDECK", {}))
    defaults = Config()
    known = {entry.name.upper(): entry.name for entry in fields(Config)}
    for key in given.keys() - known.keys():
        close = get_close_matches(str(key).upper(), known, n=1)
        hint = f" Did you mean {close[0]!r}?" if close else ""
        raise ImproperlyConfigured(f"QUEUEDECK has no key {key!r}.{hint}")

    values = {}
    for key, name in known.items():
        default = getattr(defaults, name)
        if key in given:
            values[name] = _checked(key, given[key], default)
        elif isinstance(default, str | int | float) and (text := os.getenv(f"QUEUEDECK_{key}")):
            values[name] = _checked(key, _from_text(key, text, default), default)
    _check_connections(values.get("connections", {}))
    config = Config(**values)
    _check_channels(config)
    _check_urls(config)
    _check_oidc(config)
    return config


@cache
def get_middleware() -> tuple[object, ...]:
    """One instance of each for the process. They may import models, so they are loaded late."""
    try:
        given = get_config().middleware
        return check_middleware([import_string(m) if isinstance(m, str) else m for m in given])
    except (ImportError, InvalidInput) as error:
        raise ImproperlyConfigured(f"QUEUEDECK['MIDDLEWARE']: {error}") from error


@cache
def get_adding_middleware() -> tuple[object, ...]:
    return for_adding(get_middleware())


def _from_text(key: str, text: str, default: str | float) -> Any:
    try:
        if isinstance(default, bool):
            return SWITCHES[text.lower()]
        if isinstance(default, float):  # Each of these is a number of seconds.
            return parse_duration(text, "s") / 1000
        return parse_integer(text) if isinstance(default, int) else text
    except (KeyError, InvalidInput) as error:
        cause = error if isinstance(error, InvalidInput) else f"{text!r} is not."
        raise ImproperlyConfigured(
            f"QUEUEDECK_{key} must be a value like {default!r}. {cause}"
        ) from None


def _checked(key: str, value: Any, default: Any) -> Any:
    if key.lower() in HOOKS:
        value = import_string(value) if isinstance(value, str) else value
        valid, wanted = value is None or callable(value), "a function or its dotted path"
    elif key == "MIDDLEWARE":
        valid, wanted = isinstance(value, list | tuple), "a list of classes or their dotted paths"
    elif key == "TRACE_URL":
        is_url = isinstance(value, str) and value.startswith(("http://", "https://", "/"))
        valid = value == "" or is_url and "{trace_id}" in value
        wanted = "an http or https URL with {trace_id} in it"
    elif isinstance(default, bool):
        valid, wanted = isinstance(value, bool), "True or False"
    elif isinstance(default, int):
        valid, wanted = type(value) is int and value >= 0, "a whole number, 0 or more"
    elif isinstance(default, float):
        valid, wanted = type(value) in (int, float) and value >= 0, "a number, 0 or more"
    elif isinstance(default, str):
        valid, wanted = isinstance(value, str) and bool(value), "text"
    elif isinstance(default, tuple) or key == "OUTBOX_DATABASES":
        valid = isinstance(value, list | tuple) and all(isinstance(item, str) for item in value)
        wanted = "a list of strings"
    else:
        valid, wanted = isinstance(value, Mapping), "a dict"
    if not valid:
        raise ImproperlyConfigured(f"QUEUEDECK[{key!r}] must be {wanted}.")
    return value


def _check_connections(connections: Mapping[str, Any]) -> None:
    for alias, entry in connections.items():
        if not isinstance(alias, str) or not alias or ":" in alias:
            raise ImproperlyConfigured(f"The connection alias {alias!r} must be text with no ':'.")
        if not isinstance(entry, Mapping) or not entry or entry.keys() - {"REDIS_URL", "PREFIX"}:
            raise ImproperlyConfigured(
                f"QUEUEDECK['CONNECTIONS'][{alias!r}] must be a dict of REDIS_URL, PREFIX or both."
            )


def _check_channels(config: Config) -> None:
    for name, url in config.alert_channels.items():
        if (
            not isinstance(name, str)
            or not CHANNEL_NAME.fullmatch(name)
            or not isinstance(url, str)
        ):
            raise ImproperlyConfigured(
                "QUEUEDECK['ALERT_CHANNELS'] must map names such as 'on-call' to Apprise URLs."
            )


def _check_urls(config: Config) -> None:
    for name in ("alert_watchdog_url", "console_url", "oidc_issuer"):
        if (url := getattr(config, name)) and not re.fullmatch(r"https?://[^\s/]\S*", url):
            raise ImproperlyConfigured(f"QUEUEDECK[{name.upper()!r}] must be an http(s) URL.")


def _check_oidc(config: Config) -> None:
    if bool(config.oidc_issuer) != bool(config.oidc_client_id):
        raise ImproperlyConfigured("Give OIDC_ISSUER and OIDC_CLIENT_ID together.")
    if not config.oidc_token_days:
        raise ImproperlyConfigured("QUEUEDECK['OIDC_TOKEN_DAYS'] must be 1 or more.")
    for group, role in config.oidc_roles.items():
        if role not in list(ROLES):
            raise ImproperlyConfigured(
                f"QUEUEDECK['OIDC_ROLES'][{group!r}] must be one of {', '.join(ROLES)}."
            )


@receiver(setting_changed)
def _forget_config(setting: str, **_: Any) -> None:
    if setting == "QUEUEDECK":
        get_config.cache_clear()
        get_middleware.cache_clear()
        get_adding_middleware.cache_clear()
        hide_urls()
