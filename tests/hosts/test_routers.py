"""The routers of Django's guide, each as it stands there. The matrix runs more under them."""

import shutil
from io import StringIO

import pytest
from django.conf import settings
from django.contrib.auth.models import User
from django.core.checks import run_checks
from django.core.management import call_command
from django.db import transaction
from django.test import Client

from queuedeck.duties.runner import DutyRunner
from queuedeck.jobs import get_queue
from queuedeck.models import Token
from queuedeck.models.outbox import OutboxEntry
from tests.api.client import Api
from tests.hosts import routers
from tests.queuecore.ops.helpers import fail_next
from tests.support import wait_until


def use_everything():
    """Nothing that is written from here on reaches the replica."""
    for alias in ("primary", "accounts"):
        call_command("migrate", database=alias, verbosity=0)
    shutil.copy(settings.DATABASES["primary"]["NAME"], settings.DATABASES["replica"]["NAME"])

    for role in ("admin", "viewer", "admin"):
        call_command("queuedeck_token", "robot", f"--role={role}", stdout=(secret := StringIO()))
    api = Api(Client(headers={"Authorization": f"Bearer {secret.getvalue().strip()}"}))
    queue = get_queue("mail")
    with transaction.atomic("primary"):
        job = queue.add("n")
        assert OutboxEntry.objects.using("primary").count() == 1
    fail_next(queue)
    started = api.post("/operations", {"action": "retry", "queue": "mail", "state": "failed"}, 202)
    wait_until(lambda: api.get(started["url"])["status"] == "done")
    assert queue.counts()["waiting"] == 1
    history = api.get(f"/queues/mail/jobs/{job.id}")["history"]
    assert [entry["action"] for entry in history] == ["bulk_retry"]
    assert len(api.get("/audit", action="set_role")["results"]) == 3
    assert not any(DutyRunner().run_once().values())
    wait_until(lambda: DutyRunner().run_once() and api.get("/charts", queue="mail")["backlog"])
    api.delete(f"/tokens/{Token.objects.first().pk}")
    api.get("/queues", 401)


@pytest.mark.parametrize("names", [["PrimaryAndReplica"], ["Accounts", "PrimaryAndReplica"]])
def test_a_replica_that_lags_and_an_empty_default(in_project, tmp_path, names):
    paths = [f"{routers.__name__}.{name}" for name in names]
    in_project(use_everything, DATABASES=routers.databases(tmp_path), DATABASE_ROUTERS=paths)


class KeepsQueuedeckOut:
    def allow_migrate(self, db, app_label, **hints):
        return False if app_label == "queuedeck" else None


class KeepsUsersOut:
    def allow_migrate(self, db, app_label, **hints):
        return False if app_label == User._meta.app_label else None


@pytest.mark.parametrize("router", [KeepsQueuedeckOut(), KeepsUsersOut()])
def test_a_router_that_parts_the_tables_from_the_users_is_named(settings, router):
    def found():
        return [one.id for one in run_checks(tags=["queuedeck"])]

    settings.DATABASE_ROUTERS = [router]
    assert found() == ["queuedeck.W005"]
    settings.DATABASE_ROUTERS = ["queuedeck.routers.WithUsers", router]
    assert found() == []
