"""What one commit costs, and what becomes of the ids that it gave out."""

from contextlib import suppress

import pytest
from django.db import connection as database
from django.db import transaction
from django.test.utils import CaptureQueriesContext

from queuecore import ops
from queuecore.model import workflow
from queuecore.ops.produce.adding import add_entries
from queuecore.ops.produce.saved_calls import load_call
from queuedeck.enqueue import outbox
from queuedeck.jobs import get_queue
from queuedeck.models.outbox import OutboxEntry
from queuedeck.services.actions import perform
from tests.queuedeck.tasks.test_outbox import Undo, commit_without_relay, sweep, total

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture
def queue(shop):
    return get_queue("default")


def waiting(queue):
    return [job.data for job in queue.list_jobs("waiting", limit=1000).items]


def script_calls(raw):
    return raw.info("commandstats")["cmdstat_evalsha"]["calls"]


def test_400_enqueues_are_one_script_and_one_delete(shop, queue, raw):
    queue.add("loads the script")
    before = script_calls(raw)
    with CaptureQueriesContext(database) as queries, transaction.atomic():
        for number in range(400):
            shop.note.enqueue(number)
    verbs = [query["sql"].split()[0] for query in queries]
    assert [verbs.count(verb) for verb in ("INSERT", "SELECT", "DELETE")] == [400, 1, 1]
    assert script_calls(raw) - before == 1
    assert (total(queue), OutboxEntry.objects.count()) == (401, 0)
    lives = [raw.ttl(key) for key in raw.keys(f"{queue.prefix}:*:ext:once-*")]
    assert -1 not in lives and max(lives, default=0) <= 60


def test_a_rolled_back_job_is_left_out_even_if_its_callback_lives_on(queue):
    with transaction.atomic():
        queue.add("job", 1)
        with suppress(Undo), transaction.atomic():
            queue.add("job", 2)
            callbacks = list(database.run_on_commit)
            raise Undo
        queue.add_bulk([{"name": "job", "data": 3}, {"name": "job", "data": 4}], "key")
        queue.add("job", 5)
    assert (waiting(queue), len(callbacks)) == ([1, 3, 4, 5], 2)


def test_a_later_callback_finds_the_jobs_in_redis(queue):
    seen = []
    with transaction.atomic():
        queue.add("job")
        transaction.on_commit(lambda: seen.append(total(queue)))
    assert seen == [1]


def test_a_child_follows_its_parent_into_another_queue(queue):
    other = get_queue("other")
    with transaction.atomic():
        other.add("first")
        parent = queue.add_flow({"name": "parent", "children": [{"name": "child"}]}).job
        other.add("late", opts={"parent": {"id": parent.id, "queue": f"{queue.prefix}:default"}})
    assert (total(queue), total(other), OutboxEntry.objects.count()) == (2, 2, 0)


def test_a_sweep_adds_only_what_a_crashed_relay_did_not(queue):
    jobs = commit_without_relay(lambda: [queue.add("job", number) for number in range(6)])
    rows = list(OutboxEntry.objects.order_by("pk"))
    outbox.relay_rows(OutboxEntry.objects.filter(pk__in=[rows[1].pk, rows[2].pk]))
    call = load_call(rows[4].call)  # As the release before this one relays a row.
    ops.run(queue, add_entries, call.entries, str(rows[4].key), call.fingerprint)
    for number in (1, 2, 4):
        queue.remove_job(jobs[number].id)
        rows[number].save()
    sweep()
    assert (waiting(queue), OutboxEntry.objects.count()) == ([0, 3, 5], 0)


def test_large_jobs_of_one_commit_keep_their_order(queue):
    with transaction.atomic():
        for number, size in enumerate([600_000, 1, 1_200_000, 600_000]):
            queue.add(str(number), "x" * size)
    assert [job.name for job in queue.list_jobs("waiting").items] == list("0123")


def test_entries_wait_for_room_in_order_and_none_is_dropped(queue, caplog):
    queue.set_max_size(3)
    with transaction.atomic():
        for number in range(4):
            queue.add("job", number)
        queue.add_bulk([{"name": "job", "data": number} for number in range(4, 11)])
        queue.add("job", 11)
    assert "is full" in outbox.backlog().error
    arrived = []
    for _ in range(4):
        arrived += waiting(queue)
        queue.drain()
        sweep()
    assert (arrived, OutboxEntry.objects.count()) == (list(range(12)), 0)
    assert [record.levelname for record in caplog.records] == ["WARNING"]


@pytest.mark.parametrize(("held", "stuck"), [({"group": "acme"}, 99), ({"band": "vip"}, 100)])
def test_a_full_group_or_unknown_band_holds_up_no_other_and_costs_little(queue, raw, held, stuck):
    queue.set_group_limits("acme", max_size=1)
    queue.add("loads the script")
    before = script_calls(raw)
    with transaction.atomic():
        for number in range(200):
            queue.add("job", number, **({} if number % 2 else held))
    assert script_calls(raw) - before < 30
    assert (total(queue), outbox.backlog().count) == (201 - stuck, stuck)


@pytest.mark.parametrize("is_swept", [False, True])
def test_a_signal_passes_the_entries_that_wait_for_room(queue, is_swept):
    waiter = queue.add("job")
    queue.set_max_size(1)

    def enqueue():
        queue.add("late")
        queue.signal(waiter.id, "approved")

    if is_swept:
        commit_without_relay(enqueue)
        sweep()
    else:
        transaction.atomic(enqueue)()
    assert [row.jobs for row in OutboxEntry.objects.all()] == [1]


def test_a_corrupt_entry_holds_up_no_other(queue):
    commit_without_relay(lambda: [queue.add("job", number) for number in range(2)])
    OutboxEntry.objects.filter(pk=OutboxEntry.objects.order_by("pk")[0].pk).update(call="{")
    sweep()
    assert (waiting(queue), "corrupt" in outbox.backlog().error) == ([1], True)


def test_the_id_of_a_deduplicated_add_leads_to_the_job_that_stands_for_it(queue):
    first = queue.add("job", 1, deduplication="d")
    with transaction.atomic():
        jobs = [queue.add("job", 2, deduplication=rule) for rule in "dee"]
        given = [job.id for job in jobs]
    assert [job.id for job in jobs] == [first.id, given[1], given[1]]
    assert [queue.get_job(job_id).id for job_id in given] == [job.id for job in jobs]
    assert queue.get_job_state(given[0]) == "waiting"


def test_every_action_on_that_id_reaches_the_job_that_stands_for_it(queue, caller):
    first = queue.add("job", deduplication="d")
    with transaction.atomic():
        given = queue.add("job", deduplication="d").id
        queue.signal(given, "go")
    assert any(name.startswith(workflow.SIGNAL) for name in queue.get_job(first.id).fields)
    assert queue.update_data(given, 5).data == 5
    assert queue.add_job_log(given, "line") == queue.get_job_logs(given).count == 1
    assert queue.cancel_job(given).state == "cancelled"
    perform(caller, "retry_job", "default", given)
    assert queue.get_job_state(first.id) == "waiting"
    queue.remove_job(given)
    assert queue.get_job(first.id) is None


def test_it_does_so_after_a_sweep_too_and_goes_with_the_queue(queue, raw):
    first = queue.add("job", deduplication="d")
    late = commit_without_relay(lambda: queue.add("job", deduplication="d"))
    sweep()
    assert queue.get_job(late.id).id == first.id
    queue.obliterate()
    assert not raw.exists(f"{queue.prefix}:default:ext:stand-ins")
