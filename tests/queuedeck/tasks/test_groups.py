"""A task's group, on each path that enqueues it."""

from importlib import import_module
from uuid import UUID

import pytest
from django.db import transaction

from queuecore import QueueFull
from queuedeck import jobs
from queuedeck.jobs import get_queue, schedule
from queuedeck.tasks import call, enqueue_many

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def tenants(shop):
    return import_module("tests.queuedeck.tasks.shop.tenants")


def backlogs():
    return {group.name: group.backlog for group in get_queue("default").get_groups()}


def test_the_group_is_fixed_or_comes_from_the_arguments(tenants):
    tenants.report.enqueue()
    tenants.sync.enqueue(UUID(int=1))
    tenants.sync.enqueue(None)
    enqueue_many(call(tenants.sync, tenant=7, full=full) for full in (True, False))
    call(tenants.sync, 7).options(group="other").enqueue()
    with transaction.atomic():
        tenants.sync.enqueue(8)
    assert backlogs() == {"reports": 1, str(UUID(int=1)): 1, "7": 2, "other": 1, "8": 1}
    assert get_queue("default").counts()["prioritized"] == 7


def test_a_full_group_refuses_only_its_own_tasks(tenants):
    get_queue("default").set_group_limits(max_size=1)
    tenants.sync.enqueue(1)
    with pytest.raises(QueueFull):
        tenants.sync.enqueue(1)
    with transaction.atomic():
        tenants.sync.enqueue(1)
    with transaction.atomic():
        tenants.sync.enqueue(2)
    assert backlogs() == {"1": 1, "2": 1}


def test_a_schedule_has_its_tasks_group(tenants, monkeypatch):
    monkeypatch.setattr(jobs, "schedules", {})
    schedule("hourly", tenants.sync, args=[7], every=3600)
    assert jobs.schedules["default", "hourly"].definition.opts["group"] == "7"
