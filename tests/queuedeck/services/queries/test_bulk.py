import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest
from django.db import connection as database
from django.db.models.functions import Now

from queuecore import ops
from queuecore.errors import InvalidInput, NotFound, RedisUnavailable, WrongState
from queuecore.ops.inspect.listing import list_ids
from queuedeck.auth.roles import set_role
from queuedeck.duties import Turn, operations
from queuedeck.errors import Forbidden, ReadOnly
from queuedeck.models import AuditEntry
from queuedeck.models.operations import Operation, OperationChunk
from queuedeck.services.actions import ask_first, perform
from queuedeck.services.bulk import changing, runner, snapshot
from queuedeck.services.bulk.operations import get_operation, list_operations
from queuedeck.services.failures.groups import failure_groups
from queuedeck.services.known_queues import KnownQueues
from queuedeck.services.queries import matching
from queuedeck.services.queries.search import count_jobs
from tests.queuecore.ops.helpers import claim, fill, finish_all, nonzero_counts
from tests.queuedeck.services.queries.helpers import bulk, failures, finished, now_ms, store
from tests.support import ROOT, wait_until


@pytest.fixture
def stepwise(monkeypatch):
    """Each turn takes one step of ten jobs, and no thread follows, as the test never commits."""
    monkeypatch.setattr(runner, "INLINE_SECONDS", 0)
    monkeypatch.setattr(snapshot, "STEP_SECONDS", 0)
    monkeypatch.setattr(matching, "SLICE_IDS", 10)


def begin(caller, action="retry", queue="jobs", **arguments):
    return perform(caller, f"bulk_{action}", queue, arguments=arguments).value


def change_one_chunk(operation):
    while not operation.changed:
        runner.take_turn(operation.pk, 0)
        operation.refresh_from_db()


def test_the_confirmation_says_three_and_seven_remain(caller, raw, queue):
    store(raw, queue, failures(7, "timeout") | failures(3, "smtp down", "s"))
    arguments = {"state": "failed", "q": "smtp"}
    question = ask_first(caller, "bulk_delete", "jobs", arguments=arguments)
    assert question.text.startswith("Delete 3 failed jobs matching “smtp” in jobs?")
    operation = bulk(
        caller, "delete", reason="noise", confirmation=question.confirmation, **arguments
    )
    assert (operation.status, operation.changed, operation.percent) == ("done", 3, 100)
    assert nonzero_counts(queue) == {"failed": 7}
    entry = AuditEntry.objects.get()
    assert (entry.action, entry.outcome, entry.count) == ("bulk_delete", "done", 3)
    assert (entry.reason, entry.detail, entry.jobs.count()) == ("noise", "Deleted 3 jobs.", 3)
    assert not OperationChunk.objects.exists()


def test_jobs_that_always_fail_are_each_retried_once(caller, node, queue, stepwise):
    fill(queue, 50)
    worker = node.queue("jobs").worker("fail", concurrency=10)
    wait_until(lambda: queue.counts()["failed"] == 50)
    assert bulk(caller, "retry").changed == 50
    wait_until(lambda: nonzero_counts(queue) == {"failed": 50})
    worker.close()
    assert {job.attempts_started for job in queue.get_jobs("failed")} == {2}


def test_arrivals_after_the_count_are_spared(caller, raw, queue):
    old = fill(queue, 3)
    store(raw, queue, failures(2, "boom"))
    counted = count_jobs(caller, queue="jobs", state="waiting", action="delete")
    wait_until(lambda: now_ms() > counted.as_of.timestamp() * 1000 + 1)
    fill(queue, 4)
    queue.retry_job("f0")
    assert (
        bulk(caller, "delete", state="waiting", as_of=counted.as_of).changed == counted.count == 3
    )
    assert nonzero_counts(queue) == {"waiting": 5, "failed": 1}
    assert queue.get_job(old[0].id) is None


def test_jobs_that_moved_on_are_skipped_with_the_reason(caller, raw, queue, stepwise):
    store(raw, queue, failures(10, "boom"))
    operation = begin(caller)
    assert (operation.phase, operation.total, operation.changed) == ("changing", 10, 0)
    wait_until(lambda: now_ms() > operation.as_of.timestamp() * 1000 + 1)
    queue.retry_job("f0")
    finish_all(queue, failing=True)
    queue.remove_job("f1")
    queue.remove_job("f2")
    operation = finished(caller, operation)
    assert (operation.changed, operation.skipped) == (7, 3)
    assert operation.reasons == {
        "The job has run again in the meantime.": 1,
        "There is no such job any more.": 2,
    }


def test_a_worker_clock_that_runs_ahead_hides_no_job(caller, raw, queue):
    store(raw, queue, failures(4, "boom"), at=now_ms() + 3_600_000)
    assert bulk(caller, "retry", ids=["f0"]).changed == 1
    assert bulk(caller, "retry").changed == 3


def test_a_retry_keeps_priorities_and_order_and_revives_only_failures(caller, raw, queue, stepwise):
    store(raw, queue, failures(25, "boom") | failures(1, "boom", "p", priority=7))
    store(raw, queue, {"done": {}}, "completed")
    queue.cancel_job(queue.add("unwanted").id)
    assert count_jobs(caller, action="retry").count == bulk(caller, "retry").changed == 26
    assert ops.run(queue, list_ids, "waiting").items == [f"f{n}" for n in range(25)]
    assert [job.priority for job in queue.get_jobs("prioritized")] == [7]
    assert bulk(caller, "retry", state="completed").changed == 1


def test_retries_are_spread_evenly_across_chunks(caller, raw, queue, stepwise):
    store(raw, queue, failures(30, "boom"))
    operation = bulk(caller, "retry", spread_ms=30 * 60_000)
    due = [queue.get_job(f"f{n}").run_at - operation.run_at for n in range(1, 30)]
    assert [round(time / timedelta(minutes=1), 3) for time in due] == list(range(1, 30))


def test_reschedule_promote_prioritize_and_cancel(caller, queue):
    fill(queue, 6)
    nine = datetime(2040, 1, 1, 9, tzinfo=UTC)
    assert bulk(caller, "reschedule", q="data.n:<4", run_at=nine).changed == 4
    assert {job.run_at for job in queue.get_jobs("delayed")} == {nine}
    assert bulk(caller, "promote", q="data.n:0").changed == 1
    assert bulk(caller, "prioritize", state="waiting", priority="high").changed == 3
    assert [job.priority for job in queue.get_jobs("prioritized")] == [20] * 3
    assert bulk(caller, "reschedule", state="prioritized", q="name:4", delay_ms=9000).changed == 1
    claim(queue)
    assert nonzero_counts(queue) == {"delayed": 4, "prioritized": 1, "active": 1}
    assert bulk(caller, "cancel").changed == 6
    assert nonzero_counts(queue) == {"cancelled": 6}


def test_ticked_rows_of_several_queues(caller, raw, connection):
    for name in ("a", "b"):
        store(raw, connection.queue(name), failures(3, "boom"))
    jobs = [("a", "f0"), ("b", "f1"), ("b", "f1"), ("b", "gone"), ("b", "meta")]
    operation = bulk(caller, "delete", None, jobs=jobs)
    assert (operation.total, operation.changed, operation.skipped) == (4, 2, 2)
    assert ops.run(connection.queue("b"), list_ids, "failed").items == ["f2", "f0"]


@pytest.mark.parametrize(
    ("action", "arguments", "message"),
    [
        ("delete", {"ids": []}, "No job is selected"),
        ("delete", {"ids": ["f0"], "q": "x"}, "only one of"),
        ("delete", {"jobs": [["other", "f0"]]}, "pairs"),
        ("delete", {"q": "nmae:x"}, "not a qualifier"),
        ("delete", {"q": "after:2030-01-01", "zone": "Mars"}, "time zone"),
        ("promote", {"state": "failed"}, "Cannot promote"),
        ("reschedule", {}, "run_at or delay_ms"),
        ("prioritize", {"priority": "soon"}, "priority must be"),
    ],
)
def test_bad_input_starts_nothing(caller, raw, queue, action, arguments, message):
    store(raw, queue, failures(2, "boom"))
    with pytest.raises(InvalidInput, match=message):
        begin(caller, action, **arguments)
    assert not Operation.objects.exists()


def test_stop(caller, caller_for, viewer, raw, queue, stepwise):
    store(raw, queue, failures(30, "boom"))
    operation = begin(caller)
    change_one_chunk(operation)
    with pytest.raises(Forbidden):
        perform(caller_for(viewer), "stop_operation", target=operation.pk)
    stopped = perform(caller, "stop_operation", target=operation.pk).value
    assert (stopped.status, stopped.changed, queue.counts()["failed"]) == ("stopped", 10, 20)
    entry = AuditEntry.objects.get(action="bulk_retry")
    assert (entry.count, entry.detail) == (10, "Retried 10 of 30 jobs, then stopped.")
    with pytest.raises(WrongState):
        perform(caller, "stop_operation", target=operation.pk)


def test_access(deck, caller, caller_for, operator, make_user, raw, connection):
    for name in ("mail", "billing"):
        store(raw, connection.queue(name), failures(2, "boom"))
    limited = caller_for(make_user("operator", queues=["mail"]))
    with pytest.raises(Forbidden):
        begin(caller_for(operator), "delete", "mail")
    with pytest.raises(NotFound):
        begin(limited, queue=None, jobs=[("billing", "f0")])
    own = bulk(limited, "retry", None)
    assert (own.changed, connection.queue("billing").counts()["failed"]) == (2, 2)
    wider = bulk(caller, "retry", None)
    assert list_operations(limited).items == [own]
    assert list_operations(caller, cursor=list_operations(caller, limit=1).next).items == [own]
    with pytest.raises(NotFound):
        get_operation(limited, wider.pk)
    deck(READ_ONLY=True)
    with pytest.raises(ReadOnly):
        begin(caller, queue="mail")


def test_a_parent_is_not_deleted_with_children_that_are_not_the_callers(
    caller_for, make_user, queue
):
    queue.add_flow({"name": "parent", "children": [{"name": "child", "queue": "billing"}]})
    queue.add("plain")
    operation = bulk(caller_for(make_user("admin", queues=["jobs"])), "delete")
    assert (operation.changed, operation.skipped) == (1, 2)  # The parent and its child.
    assert nonzero_counts(queue) == {"waiting-children": 1}


def test_the_hook_is_asked_about_each_job(deck, caller, raw, queue):
    store(raw, queue, failures(3, "boom") | {"kept": {}, "hidden": {}})
    refused = {("retry", "kept"), ("view", "hidden")}
    deck(AUTHORIZE=lambda user, action, queue, job: not job or (action, job.id) not in refused)
    operation = bulk(caller, "retry")
    assert (operation.total, operation.changed, operation.skipped) == (4, 3, 1)
    assert bulk(caller, "retry", ids=["kept", "hidden"]).changed == 0


@pytest.mark.parametrize(
    "lose", [lambda user: set_role(user, "viewer"), lambda user: user.delete()]
)
def test_it_ends_when_its_user_loses_the_right(
    caller, caller_for, operator, raw, queue, stepwise, lose
):
    store(raw, queue, failures(30, "boom"))
    operation = begin(caller_for(operator))
    change_one_chunk(operation)
    lose(operator)
    assert (finished(caller, operation).status, queue.counts()["failed"]) == ("failed", 20)
    assert AuditEntry.objects.get(action="bulk_retry").outcome == "failed"


def test_it_waits_out_an_outage(caller, raw, queue, stepwise, monkeypatch):
    def down(*args, **kwargs):
        raise RedisUnavailable

    store(raw, queue, failures(10, "boom"))
    operation = begin(caller)
    with monkeypatch.context() as outage:
        outage.setattr(changing, "change_jobs", down)
        waiting = get_operation(caller, operation.pk)
    assert (waiting.status, waiting.error) == ("running", "Redis cannot be reached.")
    operation = finished(caller, operation)
    assert (operation.status, operation.changed, operation.error) == ("done", 10, "")


def test_an_operation_on_all_queues_never_leaves_some_out(deck, caller, raw, queue, tmp_path):
    store(raw, queue, failures(3, "boom"))
    deck(CONNECTIONS={"eu": {"REDIS_URL": f"unix://{tmp_path}/none.sock"}}, REDIS_RETRY_FOR=0)
    with pytest.raises(RedisUnavailable, match="one queue at a time"):
        begin(caller, queue=None)
    assert nonzero_counts(queue) == {"failed": 3}
    assert bulk(caller, "retry").changed == 3


def test_nothing_passes_for_whole_during_the_first_scan(caller, raw, queue, monkeypatch):
    store(raw, queue, failures(3, "boom"))
    monkeypatch.setattr(KnownQueues, "discovering", True)
    with pytest.raises(RedisUnavailable, match="scan for queues"):
        begin(caller, queue=None)
    assert not failure_groups(caller).complete
    assert failure_groups(caller, "jobs").complete


def test_a_holder_that_lost_its_lease_writes_no_more(caller, raw, queue, stepwise, monkeypatch):
    def overtaken(*args, **kwargs):
        assert runner.take_turn(operation.pk, 60) is None
        Operation.objects.update(holder="another")
        return changing.change_chunk(*args, **kwargs)

    store(raw, queue, failures(10, "boom"))
    operation = begin(caller)
    monkeypatch.setattr(runner, "change_chunk", overtaken)
    assert runner.take_turn(operation.pk, 60) is None
    assert Operation.objects.values_list("status", "changed").get() == ("running", 0)


@pytest.mark.django_db(transaction=True)
def test_it_goes_on_after_its_request_with_no_duty(caller, raw, queue, stepwise):
    store(raw, queue, failures(100, "boom"))
    assert begin(caller).status == "running"
    wait_until(Operation.objects.filter(status="done", changed=100).exists)
    assert nonzero_counts(queue) == {"waiting": 100}


DIES_AFTER_A_CHANGE = """
import os, signal, sys, django
from django.conf import settings
settings.DATABASES["default"]["NAME"], url, prefix, operation = sys.argv[1:]
settings.QUEUEDECK = {"REDIS_URL": url, "PREFIX": prefix}
django.setup()
from queuedeck.services.bulk import runner
change_chunk = runner.change_chunk
def die(*args, **kwargs):
    change_chunk(*args, **kwargs)
    os.kill(os.getpid(), signal.SIGKILL)
runner.change_chunk = die
runner.take_turn(int(operation), 60)
"""


@pytest.mark.django_db(transaction=True)
def test_it_resumes_after_a_kill_and_retries_no_job_twice(
    caller, raw, queue, redis_url, prefix, stepwise, monkeypatch
):
    store(raw, queue, failures(30, "boom"))
    monkeypatch.setattr(runner, "start", lambda operation_id: None)
    operation = begin(caller)
    change_one_chunk(operation)
    arguments = [database.settings_dict["NAME"], redis_url, prefix, str(operation.pk)]
    child = subprocess.run([sys.executable, "-c", DIES_AFTER_A_CHANGE, *arguments], cwd=ROOT)
    assert child.returncode == -9
    assert len(finish_all(queue, failing=True)) == 20

    Operation.objects.update(held_until=Now() - timedelta(seconds=1))
    operations.run(Turn())
    operation.refresh_from_db()
    assert (operation.status, operation.changed) == ("done", 30)
    assert (operation.skipped, operation.reasons) == (0, {})
    assert not raw.exists(ops.ref(queue).key("ext:batches"))
    assert ops.run(queue, list_ids, "waiting").items == [f"f{n}" for n in range(20, 30)]
