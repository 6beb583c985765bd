"""Tasks that wait, and signals inside a transaction."""

from contextlib import suppress
from importlib import import_module

import pytest
from django.db import transaction

from queuecore import InvalidInput
from queuedeck.jobs import get_queue
from queuedeck.models.outbox import OutboxEntry
from queuedeck.tasks import compat, signal
from tests.queuedeck.tasks.test_outbox import Undo, commit_without_relay, sweep

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def flows(shop):
    return import_module("tests.queuedeck.tasks.shop.workflows")


def unread(job_id):
    return get_queue("default").get_job(job_id).fields.get("ext.unreadSignals")


@pytest.mark.parametrize("name", ["approve", "approve_async"])
def test_a_task_gets_only_the_signal_that_commits(flows, work, name):
    ended = []

    def note_end(task_result, **_):
        ended.append(task_result.status)

    compat.signals.task_finished.connect(note_end)
    result = getattr(flows, name).enqueue(21)
    work()
    with suppress(Undo), transaction.atomic():
        signal(result, "approved", "rolled back")
        raise Undo
    with transaction.atomic():
        signal(result.id, "approved", "committed")
        work()
        result.refresh()
        assert not (result.is_finished or ended)
    work()
    result.refresh()
    assert (result.return_value, ended) == ([42, "committed"], ["SUCCESSFUL"])


def test_a_signal_follows_its_job_through_the_outbox_and_arrives_once(shop):
    queue = get_queue("default")
    job = commit_without_relay(lambda: queue.add("order"))
    with transaction.atomic():
        queue.signal(job.id, "go")
    [_, row] = OutboxEntry.objects.order_by("pk")
    assert "waits for job" in row.error
    sweep()
    row.save()  # As if a second relay had read it too.
    sweep()
    assert (unread(job.id), OutboxEntry.objects.count()) == ("1", 0)


def test_a_signal_that_no_job_can_take_is_logged_and_holds_nothing_up(shop, caplog):
    queue = get_queue("default")
    with transaction.atomic():
        with pytest.raises(InvalidInput):
            queue.signal("gone", "go", object())
        queue.signal("gone", "go")
        job = queue.add("order")
        queue.signal(job.id, "go")
    assert "The signal 'go' was not sent: There is no job 'gone'" in caplog.text
    assert (unread(job.id), OutboxEntry.objects.count()) == ("1", 0)


def test_a_step_may_hold_a_transaction_but_not_be_inside_one(flows, work):
    outside, inside = flows.reserve.enqueue(False), flows.reserve.enqueue(True)
    work()
    outside.refresh()
    inside.refresh()
    assert outside.return_value == "reserved"
    assert "'reserve' is inside atomic()" in inside.errors[0].traceback
