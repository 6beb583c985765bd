"""The tasks that a project has declared. A job's name is looked up here, and never imported."""

import sys
from collections.abc import Sequence
from functools import cache
from typing import Any

from django.apps import apps
from django.core.exceptions import ImproperlyConfigured
from django.utils.module_loading import autodiscover_modules

from queuedeck.tasks import compat
from queuedeck.tasks.options import declared_options

MODULES = ("tasks", "jobs")

declared: dict[str, Any] = {}


@cache
def discover() -> None:
    """Import the `tasks` and `jobs` modules of every installed app."""
    autodiscover_modules(*MODULES)
    # A task that was declared for another backend can still be sent here with `using`.
    for name in (f"{app.name}.{module}" for app in apps.get_app_configs() for module in MODULES):
        for value in vars(sys.modules[name]).values() if name in sys.modules else ():
            if issubclass(type(value), compat.base.Task):
                declared.setdefault(value.module_path, value)


def aliases_of(task: Any) -> Sequence[str]:
    return declared_options(task).get("aliases", ())  # type: ignore[no-any-return]


def by_name() -> dict[str, Any]:
    """Every task, under its path and its aliases. Raises if two have one name."""
    named = dict(declared)
    for task in list(named.values()):
        for alias in aliases_of(task):
            if (other := named.setdefault(alias, task)) is not task:
                raise ImproperlyConfigured(
                    f"The alias {alias!r} of {task.module_path} also names {other.module_path}."
                )
    return named


def find_task(name: str) -> Any:
    if name in declared:
        return declared[name]
    discover()  # A web process may not have imported the task's module yet.
    return by_name().get(name)
