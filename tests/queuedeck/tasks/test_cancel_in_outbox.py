"""Cancelling a job that has not reached Redis yet."""

from contextlib import suppress

import pytest
from django.db import transaction

from queuecore import ops
from queuecore.errors import WrongState
from queuecore.ops.produce.replaying import replay
from queuecore.ops.produce.saved_calls import load_call
from queuedeck.enqueue.relay import Relay
from queuedeck.jobs import get_queue
from queuedeck.models.outbox import OutboxEntry
from queuedeck.tasks import call, cancel, chain, enqueue_many
from tests.queuecore.ops.helpers import claim
from tests.queuedeck.tasks.test_outbox import Undo, commit_without_relay, sweep
from tests.support.redis_server import RedisServer

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def queue(shop):
    return get_queue("default")


def states(queue, *results):
    return [queue.get_job_state(result.id.partition(":")[2]) for result in results]


def test_a_task_is_cancelled_in_the_transaction_that_enqueued_it(shop, queue):
    with transaction.atomic():
        results = enqueue_many(call(shop.note, number) for number in range(3))
        assert [cancel(results[n]) for n in (0, 2, 0)] == [True, True, False]
        results[0].refresh()
        assert results[0].status == "FAILED"
    assert states(queue, *results) == ["cancelled", "prioritized", "cancelled"]
    assert not OutboxEntry.objects.exists()
    assert queue.retry_job(results[0].id.partition(":")[2]).state == "prioritized"


def test_a_savepoint_takes_its_cancel_with_it(queue):
    with transaction.atomic():
        job = queue.add("job")
        with suppress(Undo), transaction.atomic():
            assert queue.cancel_job(job.id).state == "cancelled"
            with pytest.raises(WrongState, match="cancelled already"):
                queue.cancel_job(job.id)
            raise Undo
    assert queue.get_job_state(job.id) == "waiting"


def test_the_key_of_a_cancelled_unique_task_is_free_for_the_next(shop, queue):
    once = call(shop.note, 1).options(unique=True)
    with transaction.atomic():
        cancel(first := once.enqueue())
        second = once.enqueue()
    assert states(queue, first, second) == ["cancelled", "prioritized"]


@pytest.mark.parametrize("is_committed", [False, True])
def test_no_worker_can_take_a_flow_between_its_add_and_its_cancel(
    typed, queue, monkeypatch, is_committed
):
    taken, act_on = [], Relay._act_on
    monkeypatch.setattr(Relay, "_act_on", lambda *args: taken.extend(claim(queue)) or act_on(*args))
    flow = chain(call(typed.add, 1, 2), call(typed.add, 3))
    if is_committed:
        assert cancel(result := commit_without_relay(flow.enqueue))
        sweep()
    else:
        with transaction.atomic():
            assert cancel(result := flow.enqueue())
    assert (taken, states(queue, result), claim(queue)) == ([], ["cancelled"], [])
    assert not queue.counts()["delayed"] and not OutboxEntry.objects.exists()


def test_a_task_in_the_outbox_is_cancelled_while_redis_is_down(shop, settings):
    result, working = commit_without_relay(lambda: shop.note.enqueue(1)), settings.QUEUEDECK
    with RedisServer(unix=True) as gone:
        settings.QUEUEDECK = {**working, "REDIS_URL": gone.url}
    assert cancel(result)
    settings.QUEUEDECK = working
    sweep()
    assert states(get_queue("default"), result) == ["cancelled"]


def test_a_relay_that_read_the_entry_before_the_cancel_does_not_undo_it(shop, queue):
    result = commit_without_relay(lambda: shop.note.enqueue(1))
    row = OutboxEntry.objects.get()
    assert cancel(result)
    ops.run(queue, replay, {str(row.key): load_call(row.call)})
    row.delete()
    sweep()
    assert states(queue, result) == ["cancelled"]
