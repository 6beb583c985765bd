"""Producers and the console need nothing of Unix. Windows is only simulated: see windows.py."""

import asyncio
import os
import sys
import tomllib
from io import StringIO

import pytest
from django.conf import settings
from django.contrib.auth.models import User
from django.core.management import CommandError, call_command, get_commands, load_command_class
from django.db import transaction
from django.test import Client
from packaging.requirements import Requirement

from queuecore import AsyncQueue
from queuedeck.jobs import get_queue
from tests.api.client import Api
from tests.hosts.test_bare_user import PAGES
from tests.queuedeck.site.programs import run
from tests.queuedeck.tasks import settings as project
from tests.support import ROOT


async def add_from_asyncio():
    url, prefix = settings.QUEUEDECK["REDIS_URL"], settings.QUEUEDECK["PREFIX"]
    async with AsyncQueue("mail", url, prefix=prefix) as queue:
        await queue.add("n")


def use_a_project():
    from tests.queuedeck.tasks.shop.tasks import note

    assert not hasattr(os, "fork")
    call_command("check", deploy=True)
    call_command("migrate", verbosity=0)
    for name, app in get_commands().items():
        load_command_class(app, name)

    get_queue("mail").add("n")
    asyncio.run(add_from_asyncio())
    with transaction.atomic():
        result = note.enqueue("hello")
    assert note.get_result(result.id).args == ["hello"]

    call_command("queuedeck_token", "robot", "--role=admin", stdout=(secret := StringIO()))
    api = Api(Client(headers={"Authorization": f"Bearer {secret.getvalue().strip()}"}))
    cancel = {"action": "cancel", "queue": "mail", "state": "waiting"}
    assert api.post("/operations", cancel, 202)["changed"] == 2
    call_command("queuedeck_duties", once=True)
    with pytest.raises(CommandError, match="On Windows, use WSL"):
        call_command("queuedeck_worker", burst=True)
    browser = Client()
    browser.force_login(User.objects.create_superuser("boss"))
    for page in (*PAGES, "workers", "schedulers", "metrics", "admin/queuedeck/job/"):
        assert browser.get(f"/{page}").status_code == 200, page


def test_a_project_starts_adds_jobs_and_serves_the_console(in_project, new_database):
    in_project(
        use_a_project,
        first="tests.hosts.windows",
        DATABASES={"default": new_database},
        INSTALLED_APPS=project.INSTALLED_APPS,
        TASKS=project.TASKS,
    )


def test_the_standalone_site_says_what_it_needs():
    code = "import tests.hosts.windows, queuedeck.cli; queuedeck.cli.main()"
    assert "WSL" in run(sys.executable, "-c", code, "serve", cwd=ROOT, ok=False).stderr


def test_pip_does_not_ask_for_uvloop():
    needed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    [uvloop] = [one for one in map(Requirement, needed) if one.name == "uvloop"]
    wanted = [uvloop.marker.evaluate({"sys_platform": name}) for name in ("win32", "linux")]
    assert wanted == [False, True]
