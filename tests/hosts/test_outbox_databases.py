"""A commit on any of a project's databases keeps its jobs, whatever the routers say."""

import shutil

import pytest
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management import call_command
from django.db import connections, transaction

from queuedeck.enqueue import outbox
from queuedeck.jobs import get_queue
from queuedeck.models.outbox import OutboxEntry


class OnlyContentTypesInOrders:
    def allow_migrate(self, db, app_label, **hints):
        return app_label == "contenttypes" if db == "orders" else None


def crash_after_a_commit():
    call_command("migrate", verbosity=0)
    queue = get_queue("mail")
    with (
        pytest.raises(ImproperlyConfigured, match="--database orders"),
        transaction.atomic("orders"),
    ):
        queue.add("refused")
    call_command("migrate", database="orders", verbosity=0)
    with transaction.atomic("orders"):
        job = queue.add("kept")
        connections["orders"].run_on_commit.clear()
    shutil.copy(settings.DATABASES["orders"]["NAME"], settings.DATABASES["replica"]["NAME"])
    assert queue.get_job(job.id) is None
    outbox.SWEEP_AFTER *= 0
    outbox.sweep()
    assert [one.name for one in queue.get_jobs(["waiting"])] == ["kept"]
    assert [OutboxEntry.objects.using(alias).count() for alias in ("orders", "replica")] == [0, 1]


@pytest.mark.parametrize("routers", [[], [f"{__name__}.OnlyContentTypesInOrders"]])
def test_a_job_survives_a_crash_after_a_commit_on_a_further_database(in_project, tmp_path, routers):
    databases = {
        alias: {"ENGINE": "django.db.backends.sqlite3", "NAME": str(tmp_path / alias)}
        for alias in ("default", "orders", "replica")
    }
    in_project(crash_after_a_commit, DATABASES=databases, DATABASE_ROUTERS=routers)
