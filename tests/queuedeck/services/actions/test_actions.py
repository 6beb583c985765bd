from datetime import UTC, datetime, timedelta

import pytest
from django.db import DatabaseError

from queuecore import InvalidInput, LimitExceeded, NotFound, Queue, RawJson, WrongState, ops
from queuecore.commands import COMMANDS
from queuecore.ops.inspect.status import exists
from queuedeck.duties import Turn, audit_retention, retention
from queuedeck.errors import NotRecorded
from queuedeck.models import AuditedJob, AuditEntry
from queuedeck.services.actions import all_actions, ask_first, get_action, perform
from queuedeck.services.forms import Subject
from queuedeck.services.queries.audit import list_audit
from queuedeck.services.queries.job_detail import get_job
from queuedeck.services.queries.pauses import paused_by
from queuedeck.sql import storable
from tests.forms import FORMS
from tests.queuecore.ops.helpers import claim, fail_next, fill, finish_all, nonzero_counts


@pytest.fixture
def do(caller):
    return lambda name, /, target="", **arguments: perform(caller, name, "jobs", target, arguments)


def test_a_job_through_its_life(do, caller, queue):
    job = do("add_job", name="mail", data={"n": 1}, delay_ms=60_000, attempts=2, job_id="a/7").value
    assert (job.id, job.state, job.attempts) == ("a/7", "delayed", 2)
    moved = do("reschedule_job", "a/7", run_at="2099-01-01T09:00:00+01:00").value
    assert moved.run_at == datetime(2099, 1, 1, 8, tzinfo=UTC)
    assert do("promote_job", "a/7").value.state == "waiting"
    assert do("prioritize_job", "a/7", priority="5").value.priority == 5
    fail_next(queue)
    assert get_job(caller, "jobs", "a/7").failures[0].error == "trace of boom"
    assert do("retry_job", "a/7").value.state == "prioritized"
    assert do("cancel_job", "a/7", reason="wrong customer").value.state == "cancelled"
    copy = do("duplicate_job", "a/7").value
    assert (copy.state, copy.priority, copy.attempts, copy.name) == ("prioritized", 5, 2, "mail")

    history = get_job(caller, "jobs", "a/7").history
    assert [entry.past.split()[0] for entry in history] == [
        *("duplicated", "cancelled", "retried", "changed", "promoted", "rescheduled", "added")
    ]
    entry = history[1]
    assert (entry.actor, entry.interface, entry.count) == ("boss", "api", 1)
    assert (entry.outcome, entry.reason) == ("done", "wrong customer")
    do("delete_job", "a/7")
    assert queue.get_job("a/7") is None


@pytest.mark.parametrize(
    ("name", "target", "arguments", "error", "words"),
    [
        ("retry_job", "9", {}, NotFound, "no job '9'"),
        ("retry_job", "1", {}, WrongState, "waiting"),
        ("delete_job", "meta", {}, InvalidInput, "queue's own keys"),
        ("reschedule_job", "1", {}, InvalidInput, "either run_at or delay_ms"),
        ("reschedule_job", "1", {"run_at": "2099-01-01T09:00"}, InvalidInput, "offset"),
        ("reschedule_job", "1", {"delay_ms": True}, InvalidInput, "whole number"),
        ("reschedule_job", "1", {"delay_ms": 10**30}, InvalidInput, "at most"),
        ("edit_job", "1", {"data": RawJson("{oops")}, InvalidInput, "line 1 column 2"),
        ("edit_job", "1", {"data": RawJson("[NaN]")}, InvalidInput, "NaN"),
        ("edit_job", "1", {"data": RawJson("[" * 9999)}, LimitExceeded, "MAX_NESTING"),
        ("clean_queue", "", {"state": "waiting", "grace": 5}, InvalidInput, "Unknown argument"),
        ("clean_queue", "", {"state": ["failed"]}, InvalidInput, "one of"),
        ("add_job", "", {"name": "n", "job_id": "2"}, InvalidInput, "integer"),
        ("add_job", "", {"name": "n", "opts": {"repeat": {}}}, InvalidInput, "upsertJobScheduler"),
        ("add_jobs", "", {"jobs": [{"name": "n"}, {}]}, InvalidInput, "Item 1: name"),
        ("add_jobs", "", {"jobs": [{"name": "n"}] * 10_001}, LimitExceeded, "MAX_REQUEST_JOBS"),
        ("save_scheduler", "s", {"pattern": "61 * * * *"}, InvalidInput, "61"),
        ("save_scheduler", "s", {"pattern": "* * * * *", "tz": "Mars"}, InvalidInput, "Mars"),
        ("pause_scheduler", "s", {}, NotFound, "no scheduler"),
        ("set_rate_limit", "", {"max": 5}, InvalidInput, "both"),
        ("run_command", "", {"message": {"cmd": "removeRepeatable"}}, InvalidInput, "Scheduler"),
    ],
)
def test_bad_input_names_its_cause_and_changes_nothing(
    do, queue, raw, name, target, arguments, error, words
):
    queue.add("n", {"a": 1})
    before = raw.hgetall(ops.ref(queue).key("1")), raw.hgetall(ops.ref(queue).meta), queue.counts()
    with pytest.raises(error, match=words):
        do(name, target, **arguments)
    assert (
        raw.hgetall(ops.ref(queue).key("1")),
        raw.hgetall(ops.ref(queue).meta),
        queue.counts(),
    ) == before
    assert not AuditEntry.objects.exclude(outcome="refused").exists()


def test_an_action_on_a_missing_queue_does_not_create_it(do, queue):
    with pytest.raises(NotFound, match="no queue 'jobs'"):
        do("pause_queue")
    assert not ops.run(queue, exists)


def test_a_repeated_idempotency_key_adds_nothing(do, caller_for, make_user, queue):
    jobs = [{"name": "a"}, {"name": "b", "data": None}]
    first, again = (do("add_jobs", jobs=jobs, idempotency_key="k").value for _ in range(2))
    assert [row.id for row in first] == [row.id for row in again]
    assert queue.get_job(first[1].id).data_text == "null"
    other = caller_for(make_user("admin"))
    perform(other, "add_jobs", "jobs", arguments={"jobs": jobs, "idempotency_key": "k"})
    assert queue.counts()["waiting"] == 4


def test_a_taken_id_counts_as_no_job(do):
    do("add_job", name="first", job_id="x")
    result = do("add_job", name="second", job_id="x")
    assert (result.count, result.value.name) == (0, "first")


def test_a_flow_is_recorded_in_each_of_its_queues(do):
    children = [{"name": "b", "queue": "parts", "on_failure": "ignore"}, {"name": "c"}]
    root = do("add_flow", flow={"name": "a", "children": children}).value
    assert root.job.state == "waiting-children"
    assert [node.job.queue for node in root.children] == ["parts", "jobs"]
    assert dict(AuditEntry.objects.values_list("queue", "count")) == {"jobs": 2, "parts": 1}


def test_confirmations_name_the_queue_and_the_count(do, caller, queue):
    fill(queue, 3)
    finish_all(queue, failing=True)
    fill(queue, 2)
    fill(queue, 4, delay=60)

    def ask(name, **arguments):
        return ask_first(caller, name, "jobs", "", arguments).text

    assert "3 failed jobs from jobs" in ask("clean_queue", state="failed")
    assert "0 failed jobs" in ask("clean_queue", state="failed", grace_ms=3_600_000)
    assert "6 waiting and delayed jobs from jobs" in ask("drain_queue", delayed=True)
    assert "jobs with its 9 jobs" in ask("obliterate_queue")
    assert "deletes 2 of the failed" in ask("set_retention", state="failed", count=1)
    assert not AuditEntry.objects.exists()

    assert do("clean_queue", state="failed", limit=1).count == 1
    assert do("drain_queue").count == 2
    assert nonzero_counts(queue) == {"failed": 2, "delayed": 4}
    assert do("obliterate_queue").count == 6
    assert not ops.run(queue, exists)


def test_every_destructive_action_asks_first():
    assert [a.name for a in all_actions().values() if a.destructive and not a.confirm] == []


def test_queue_settings_are_set_and_removed(do, queue):
    queue.add("n")
    assert do("set_concurrency", concurrency=3).value.concurrency == 3
    assert do("set_concurrency").value.concurrency is None
    assert do("set_rate_limit", max=5, duration_ms=1500).message.endswith(
        "5 in 1 second 500 milliseconds."
    )
    assert do("hold_queue", duration_ms=60_000).value.blockers[0].code == "rate_limited"
    assert do("lift_rate_limit").value.rate_limited_for is None
    assert do("set_rate_limit").value.rate_limit is None
    assert do("set_default_priority", priority="low").value.default_priority == 50
    assert do("set_default_priority").value.default_priority is None
    assert do("set_bands", bands=[{"name": "vip", "bandwidth": 10}]).value.bands == ["vip"]
    assert do("set_bands").value.bands == []


def test_the_duty_applies_a_retention_policy(do, queue):
    fill(queue, 5)
    finish_all(queue)
    do("set_retention", state="completed", count=2)
    retention.run(Turn())
    assert nonzero_counts(queue) == {"completed": 2}


def test_recovering_takes_only_expired_leases(do, queue, raw):
    fill(queue, 2)
    claim(queue, 2)
    raw.delete(ops.ref(queue).key("2:lock"))
    assert do("recover_leases").count == 1
    assert [queue.get_job_state(job_id) for job_id in "12"] == ["active", "waiting"]


def test_a_scheduler_through_its_life(do, queue, raw):
    view = do("save_scheduler", "s", pattern="0 9 * * *", tz="Europe/Berlin", name="report").value
    assert (view.health, len(view.next_runs)) == ("ok", 5)
    assert do("pause_scheduler", "s").value.actions.count("resume_scheduler") == 1
    pending = do("resume_scheduler", "s").value.pending_job_id
    raw.zrem(ops.ref(queue).key("delayed"), pending)
    raw.delete(ops.ref(queue).key(pending))
    assert queue.get_job_scheduler("s").health == "lost"
    assert do("repair_scheduler", "s").value.health == "ok"
    assert do("run_scheduler", "s").value.name == "report"
    do("delete_scheduler", "s")
    assert nonzero_counts(queue) == {"waiting": 1}


def test_the_entry_is_written_before_the_effect(do, queue, monkeypatch):
    def crash(self):
        assert AuditEntry.objects.get().outcome == "started"
        raise RuntimeError("secret words")

    queue.add("n")
    monkeypatch.setattr(Queue, "resume", crash)
    with pytest.raises(RuntimeError):
        do("resume_queue")
    assert AuditEntry.objects.values_list("outcome", "detail").get() == (
        "failed",
        "Unexpected RuntimeError.",
    )


def test_nothing_changes_if_it_cannot_be_recorded(do, queue, monkeypatch):
    def refuse(*args, **kwargs):
        raise DatabaseError

    queue.add("n")
    monkeypatch.setattr(AuditEntry, "save", refuse)
    with pytest.raises(NotRecorded):
        do("pause_queue")
    assert not queue.is_paused()


def test_who_paused_a_queue_is_known_through_any_interface(do, caller, queue):
    queue.add("n")
    do("run_command", message={"cmd": "pause"}, reason="database upgrade")
    entry = paused_by(caller, ["jobs"])["jobs"]
    assert (entry.actor, entry.reason) == ("boss", "database upgrade")
    do("resume_queue")
    assert paused_by(caller, ["jobs"]) == {}


def test_commands_that_write_are_recorded_with_their_count(do, queue):
    assert len(COMMANDS) == 43
    do("run_command", message={"cmd": "addBulk", "payload": [{"name": "n"}] * 3})
    assert do("run_command", message={"cmd": "getJobCounts"}).value["waiting"] == 3
    do("run_command", message={"cmd": "removeJob", "jobId": 1})
    assert do("run_command", message={"cmd": "drain"}).value is True
    assert list(AuditEntry.objects.values_list("action", "target", "count")) == [
        ("drain_queue", "", 2),
        ("delete_job", "1", 1),
        ("add_jobs", "", 3),
    ]


def test_the_log_pages_filters_and_expires(do, caller, queue):
    for _ in range(5):
        do("add_job", name="n")
    first = list_audit(caller, limit=3)
    do("pause_queue")
    second = list_audit(caller, cursor=first.next)
    assert (len(first.items), len(second.items), second.next) == (3, 2, None)
    assert [entry.action for entry in list_audit(caller, job_id="2").items] == ["add_job"]
    assert list_audit(caller, actor="nobody\0").items == []

    AuditEntry.objects.filter(action="add_job").update(at=datetime.now(UTC) - timedelta(days=366))
    audit_retention.run(Turn())
    assert (AuditEntry.objects.get().action, AuditedJob.objects.count()) == ("pause_queue", 0)


def test_long_and_odd_names_stay_apart_in_the_log():
    names = ["x" * 300, "x" * 301, "a\0", "a\ud800", "a\ufffd"]
    stored = {storable(name) for name in names}
    assert len(stored) == len(names)
    assert all(len(text) <= 255 and b"\0" not in text.encode() for text in stored)


def test_a_derived_form_feeds_its_action(caller, queue, rf):
    typed = {"name": "n", "data": '{"a": 1.0}', "run_at": "2099-01-01T09:00", "priority": "7"}
    form = FORMS["add_job"](Subject(rf.get("/"), caller, get_action("add_job"), "jobs", ""), typed)
    assert form.is_valid()
    job = form.perform().value
    assert (job.data.text, job.priority, job.run_at.year) == ('{"a":1.0}', 7, 2099)
