import json
import sys
from importlib import import_module

import pytest
from django.db import connection as database

from queuedeck.enqueue import outbox
from queuedeck.tasks.registry import discover
from queuedeck.worker.building import build_worker, choose
from queuedeck.worker.declarations import find_handlers
from tests.queuedeck.site.programs import Program
from tests.queuedeck.tasks import settings as project
from tests.support import ROOT


@pytest.fixture
def shop(deck, settings):
    """The module of tasks, on our backend."""
    settings.TASKS = project.TASKS
    settings.INSTALLED_APPS = project.INSTALLED_APPS
    discover.cache_clear()
    discover()
    outbox._resting_until.clear()
    tasks = sys.modules["tests.queuedeck.tasks.shop.tasks"]
    tasks.calls.clear()
    return tasks


@pytest.fixture
def work(shop):
    """Runs a worker in this process until nothing is ready."""
    return lambda: build_worker(choose(find_handlers(slots=1), ())).run(burst=True)


@pytest.fixture
def manage(shop, settings):
    """Starts a management command in a process of its own, on this test's database and Redis."""

    def start(*arguments, variables=None, **overrides):
        keys = ("ENGINE", "NAME", "USER", "HOST", "PORT", "OPTIONS")
        used = {key: database.settings_dict[key] for key in keys} | overrides
        return Program(
            *(sys.executable, "-m", "django", *arguments),
            cwd=ROOT,
            DJANGO_SETTINGS_MODULE=project.__name__,
            TEST_DATABASE=json.dumps(used),
            TEST_QUEUEDECK=json.dumps(settings.QUEUEDECK),
            **(variables or {}),
        )

    return start


@pytest.fixture
def typed(shop):
    """The module of annotated tasks."""
    module = import_module("tests.queuedeck.tasks.shop.typed")
    module.received.clear()
    return module
