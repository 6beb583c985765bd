"""A commit on any of a project's databases keeps its jobs, whatever the routers say."""

import shutil
from contextlib import suppress
from itertools import permutations

import pytest
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management import call_command
from django.db import connections, transaction
from django.test import TestCase

from queuedeck.enqueue import outbox
from queuedeck.enqueue.producer import find_job
from queuedeck.jobs import get_queue
from queuedeck.models.outbox import OutboxEntry
from queuedeck.testing import capture_jobs
from tests.queuecore.ops.helpers import claim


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


def in_two_transactions():
    for alias in ("default", "orders"):
        call_command("migrate", database=alias, verbosity=0)
    queue = get_queue("mail")
    outbox.SWEEP_AFTER *= 0

    def play(name, outer, inner, fails=None, before=lambda: None):
        with suppress(KeyError), transaction.atomic(outer):
            with suppress(KeyError), transaction.atomic(inner):
                before()
                job = queue.add(name)
                assert find_job("mail", job.id)
                if fails == inner:
                    raise KeyError
            assert name not in [one.name for one in queue.get_jobs(["waiting"])]
            if fails == outer:
                raise KeyError

    def play_all():
        for outer, inner in permutations(("default", "orders")):
            for fails in (None, outer, inner):
                play(f"{fails} fails in {outer}", outer, inner, fails)

    committed = ["None fails in default", "None fails in orders"]
    play_all()
    assert sorted(one.name for one in queue.get_jobs(["waiting"])) == committed
    outbox.sweep()
    assert queue.counts()["waiting"] == 2
    [in_doubt] = OutboxEntry.objects.all()
    assert "orders fails in orders" in in_doubt.call and "on 'orders'" in in_doubt.error
    assert outbox.backlog().error == in_doubt.error
    in_doubt.delete()

    # Django skips the callbacks after one that raises, although the transaction has committed.
    play("kept", "default", "orders", before=lambda: transaction.on_commit({}.popitem, "orders"))
    outbox.relay_rows(OutboxEntry.objects.all())
    assert queue.counts()["waiting"] == 3

    queue.drain()
    with transaction.atomic():
        queue.add("first")
        with transaction.atomic("orders"):
            queue.add("second")
        queue.add("third")
    assert [one.name for one in claim(queue, 3)] == ["first", "second", "third"]

    with transaction.atomic("orders"), transaction.atomic():
        with TestCase.captureOnCommitCallbacks(execute=True):
            job = queue.add("in a test")
        assert queue.get_job(job.id)

    with capture_jobs() as captured:
        for fails in ("orders", None):
            with transaction.atomic(), suppress(KeyError), transaction.atomic("orders"):
                get_queue("mail").add(f"{fails} fails")
                {None: 0}[fails]
        assert [one.name for one in captured] == ["None fails"]


def test_a_job_follows_every_open_transaction(in_project, tmp_path):
    databases = {
        alias: {"ENGINE": "django.db.backends.sqlite3", "NAME": str(tmp_path / alias)}
        for alias in ("default", "orders")
    }
    in_project(in_two_transactions, DATABASES=databases)
