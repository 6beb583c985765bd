"""Django 6's tasks framework, or its backport on 5.2, under one set of names."""

import logging
from importlib import import_module
from typing import Any

import django

PACKAGE = "django.tasks" if django.VERSION >= (6, 0) else "django_tasks"

framework: Any = import_module(PACKAGE)
base: Any = import_module(f"{PACKAGE}.base")
exceptions: Any = import_module(f"{PACKAGE}.exceptions")
signals: Any = import_module(f"{PACKAGE}.signals")

BaseTaskBackend: Any = import_module(f"{PACKAGE}.backends.base").BaseTaskBackend
normalize_json: Any = base.normalize_json

task_log = logging.getLogger(PACKAGE)


def has_receivers(signal: Any) -> bool:
    """Beside the one that each signal has from the start: Django's, which only logs."""
    return len(signal.receivers) > 1


def set_return_value(result: Any, value: Any) -> None:
    """A `TaskResult` takes no argument for it. Django's own backends set it in this way."""
    object.__setattr__(result, "_return_value", value)
