"""The tasks that a project has declared. A job's name is looked up here, and never imported."""

import sys
from functools import cache
from typing import Any

from django.apps import apps
from django.utils.module_loading import autodiscover_modules

from queuedeck.tasks import compat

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


def find_task(path: str) -> Any:
    if path not in declared:
        discover()  # A web process may not have imported the task's module yet.
    return declared.get(path)
