"""A database of version 0.1.0 upgrades whole, and a `migrate` that broke off can be run again."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest
from django.apps import apps
from django.contrib.auth.models import Permission
from django.core.management import call_command
from django.core.management.color import no_style
from django.db import OperationalError, ProgrammingError, connection, transaction
from django.db.migrations.loader import MigrationLoader
from django.db.models import NOT_PROVIDED
from django.test import Client

from queuedeck.duties import Turn, samples
from queuedeck.enqueue import outbox
from queuedeck.jobs import get_queue
from queuedeck.models.operations import OperationChunk
from queuedeck.models.outbox import OutboxEntry
from queuedeck.models.samples import SampleMark
from tests.api.client import Api
from tests.support import wait_until

FIRST = ("queuedeck", "0001_initial")


def migrate(*target):
    call_command("migrate", *target, verbosity=0)


def released_models():
    state = MigrationLoader(None).project_state(FIRST)
    models = state.apps.get_models(include_auto_created=True)
    return [model for model in models if model._meta.managed]


def copy_released_rows():
    """For the other databases: the first migration makes the tables that it made then."""
    migrate(*FIRST)
    call_command("flush", interactive=False, inhibit_post_migrate=True, verbosity=0)
    with connection.constraint_checks_disabled(), transaction.atomic():
        for model in released_models():
            for row in model.objects.using("released"):
                row.save_base(using="default", raw=True, force_insert=True)
    with connection.cursor() as cursor:
        for statement in connection.ops.sequence_reset_sql(no_style(), released_models()):
            cursor.execute(statement)


def insert_as_the_first_release():
    """Its processes run on after `migrate`, and know nothing of new columns."""
    for old in released_models():
        known = {field.attname for field in old._meta.fields}
        for field in apps.get_model(old._meta.label)._meta.fields:
            assert field.attname in known or field.null or field.db_default is not NOT_PROVIDED, (
                field
            )
    models = {model._meta.model_name: model for model in released_models()}
    operation = models["operation"].objects.using("released").first()
    operation.pk = None
    operation.save_base(using="default", raw=True)
    models["operationchunk"].objects.create(operation=operation, position=0, latest_ms=0)
    chunk = OperationChunk.objects.get(operation=operation.pk)
    assert (chunk.trees, chunk.operation.destination, chunk.operation.descendants) == ("", "", {})


def upgrade():
    if connection.vendor != "sqlite":
        copy_released_rows()
    migrate()
    for old in released_models():
        new = apps.get_model(old._meta.label)
        columns = [field.attname for field in old._meta.fields]
        before = list(old.objects.using("released").values(*columns))
        assert before or old._meta.model_name in ("queuescan", "user_user_permissions"), old
        after = list(new.objects.values(*columns))
        assert [row for row in before if row not in after] == [], old

    gained = Permission.objects.filter(codename__in=("alerts", "team"))
    assert sorted(gained.values_list("codename", "group__name")) == [
        ("alerts", "Queuedeck admin"),
        ("alerts", "Queuedeck operator"),
        ("team", "Queuedeck admin"),
    ]
    api = Api(Client(headers={"Authorization": "Bearer qd_released"}))
    queue = get_queue("mail")
    before_it = {"timestamp": datetime(2020, 1, 1, tzinfo=UTC)}  # The operation spares newer jobs.
    queue.add("later", job_id="later-1", run_at=datetime(2080, 1, 1, tzinfo=UTC), opts=before_it)
    get_queue("hidden").add("n")
    api.get("/queues/hidden", 404)
    history = api.get("/audit", queue="mail", job_id="Order-1")["results"]
    assert [entry["action"] for entry in history] == ["retry_job"]
    # What was under way goes on.
    wait_until(lambda: api.get("/operations/2")["status"] == "done")
    assert queue.get_job("later-1").run_at == datetime(2090, 1, 1, 9, tzinfo=UTC)
    OutboxEntry.objects.update(created_at=datetime(2020, 1, 1, tzinfo=UTC))
    outbox.sweep()
    assert queue.get_job("promised-1").data == {"order": 7}
    wait_until(lambda: samples.run(Turn()) or SampleMark.objects.filter(queue="hidden").exists())
    insert_as_the_first_release()
    call_command("makemigrations", "queuedeck", check=True, dry_run=True)


def test_a_database_of_the_first_release_upgrades_whole(in_project, new_database, tmp_path):
    released = {"ENGINE": "django.db.backends.sqlite3", "NAME": str(tmp_path / "released")}
    for entry in (released, new_database):
        if entry["ENGINE"].endswith("sqlite3"):
            with closing(sqlite3.connect(entry["NAME"])) as file:
                file.executescript(Path(__file__).with_name("released.sql").read_text("utf-8"))
    in_project(upgrade, DATABASES={"default": new_database, "released": released})


def migrate_again():
    migrate(*FIRST)
    models = {model._meta.model_name: model for model in released_models()}
    models["outboxentry"].objects.create(queue="mail", call="[]", jobs=3)
    models["loginfailure"].objects.create(account="a", source="b")
    entry = models["auditentry"].objects.create(actor="ops")
    call_command("migrate", "queuedeck", "zero", fake=True, verbosity=0)

    # Not a broken first run, then, and nothing may be dropped.
    with pytest.raises((OperationalError, ProgrammingError), match="already exists"):
        migrate()
    assert models["auditentry"].objects.exists() and models["loginfailure"].objects.exists()

    entry.delete()
    with connection.schema_editor() as editor:  # The first release stopped before these on MySQL.
        for name in ("token", "sample", "samplemark"):
            editor.delete_model(models[name])
    migrate()
    assert OutboxEntry.objects.get().jobs == 3
    for model in apps.get_app_config("queuedeck").get_models():
        model.objects.count()


def test_a_migrate_that_broke_off_can_be_run_again(in_project, new_database):
    in_project(migrate_again, DATABASES={"default": new_database})
