"""Workflows under capture_jobs."""

from contextlib import suppress
from datetime import timedelta
from importlib import import_module

import pytest
from django.db import transaction

from queuecore import InvalidStep, SignalTimeout
from queuedeck.tasks import signal
from queuedeck.testing import capture_jobs

pytestmark = pytest.mark.django_db


@pytest.fixture
def flows(shop):
    return import_module("tests.queuedeck.tasks.shop.workflows")


@pytest.mark.parametrize("name", ["approve", "approve_async"])
def test_a_task_stays_suspended_until_the_test_signals_it(flows, name):
    with capture_jobs() as jobs:
        result = getattr(flows, name).enqueue(21)
        with suppress(KeyError), transaction.atomic():
            signal(result, "approved", "rolled back")
            raise KeyError
        assert jobs.run() == []
        assert jobs[0].waiting_for.signals == ("approved",)
        signal(result, "approved", "yes")
        assert jobs.run() == [[42, "yes"]]


def test_a_timeout_passes_when_the_test_lets_that_much_time_pass(flows):
    with capture_jobs() as jobs:
        flows.approve.enqueue(21)
        assert jobs.run(within=timedelta(minutes=59)) == []
        with pytest.raises(SignalTimeout):
            jobs.run(within=timedelta(hours=2))


def test_children_and_waits_run_in_memory(flows):
    with capture_jobs() as jobs:
        flows.gather.enqueue()
        assert jobs.run()[-1] == [["a"], ["b"]]


def test_a_step_inside_the_task_s_own_transaction_is_refused_as_on_a_worker(flows):
    with capture_jobs() as jobs:
        flows.reserve.enqueue(False)
        assert jobs.run() == ["reserved"]
        flows.reserve.enqueue(True)
        with pytest.raises(InvalidStep, match="inside atomic"):
            jobs.run()
