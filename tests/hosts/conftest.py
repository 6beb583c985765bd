import json
import sys
import uuid

import pytest
from django.db import connection as database

from tests.api.client import Api
from tests.queuedeck.site.programs import run
from tests.support import ROOT


@pytest.fixture
def api(token_client, administrator):
    return Api(token_client(administrator))


@pytest.fixture
def new_database(transactional_db, tmp_path):
    """The entry for DATABASES of an empty database, on the server that this run uses."""
    entry = {key: database.settings_dict[key] for key in ("ENGINE", "USER", "HOST", "PORT")}
    if database.vendor == "sqlite":
        yield {**entry, "NAME": str(tmp_path / "new.sqlite3")}
        return
    name = f"d{uuid.uuid4().hex}"
    with database.cursor() as cursor:
        cursor.execute(f"CREATE DATABASE {name}")
        yield {**entry, "NAME": name}
        cursor.execute(f"DROP DATABASE {name}")


@pytest.fixture
def in_project(redis_url, prefix):
    """`in_project(function, SETTING=...)` calls it in a process with those settings.

    `first` names a module to import before anything else.
    """

    def call(function, first="sys", **settings):
        code = (
            f"import {first}, django, importlib, sys; django.setup(); "
            "getattr(importlib.import_module(sys.argv[1]), sys.argv[2])()"
        )
        settings = {"QUEUEDECK": {"REDIS_URL": redis_url, "PREFIX": prefix}, **settings}
        run(
            *(sys.executable, "-c", code, function.__module__, function.__name__),
            cwd=ROOT,
            DJANGO_SETTINGS_MODULE="tests.settings",
            TEST_SETTINGS=json.dumps(settings),
        )

    return call
