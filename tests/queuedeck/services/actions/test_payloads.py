"""Payloads stay exact, and secrets stay in Redis."""

import json

import pytest

from queuecore import InvalidInput, QueueError, RawJson, ops
from queuecore.ops.consume import outcomes
from queuecore.ops.inspect.status import exists
from queuedeck import exactjson
from queuedeck.models import AuditEntry
from queuedeck.services.actions import perform
from queuedeck.services.masking import MASK
from queuedeck.services.queries.job_detail import get_job, job_logs
from queuedeck.services.queries.jobs import list_jobs
from queuedeck.services.queries.schedulers import get_scheduler, list_schedulers
from queuedeck.services.queries.summaries import WITHHELD
from tests.queuecore.ops.helpers import claim, fail_next, finish
from tests.support.progress import update_progress

SECRET = "hunter2-xyz"


@pytest.fixture
def leaky(queue):
    """A failed job that has spilled its secret everywhere."""
    queue.add("login", {"auth": {"password": SECRET}, "user": "ann"})
    queue.add_job_log("1", f"trying {SECRET}")
    ops.run(queue, update_progress, "1", {"token": "other-secret", "step": f"sent {SECRET}"})
    return fail_next(queue, f"denied for {SECRET}")


def command(caller, **message):
    return perform(caller, "run_command", "jobs", arguments={"message": message}).value


def audit_text():
    return repr(list(AuditEntry.objects.values()))


def test_viewing_and_saving_keeps_every_digit(caller, queue):
    text = '{"id":9007199254740993,"b":1.10,"a":[],"e":1e3,"z":"é\\ud83d"}'
    queue.add("n", RawJson(text))
    shown = exactjson.pretty(get_job(caller, "jobs", "1").data.text)
    assert '"id": 9007199254740993' in shown
    perform(caller, "edit_job", "jobs", "1", {"data": RawJson(shown)})
    perform(caller, "duplicate_job", "jobs", "1")
    perform(caller, "add_job", "jobs", arguments={"name": "n", "data": exactjson.parse(text)})
    command(caller, cmd="add", jobData=exactjson.parse(text))
    assert [queue.get_job(job_id).data_text for job_id in "1234"] == [text] * 4
    assert text in exactjson.render(command(caller, cmd="getJob", jobId="1"))


def test_no_read_shows_the_secret(caller, leaky):
    detail = get_job(caller, "jobs", "1")
    answers = [
        detail,
        list_jobs(caller),
        list_jobs(caller, q="denied"),
        job_logs(caller, "jobs", "1"),
        command(caller, cmd="getJob", jobId="1"),
        command(caller, cmd="getJobs"),
        command(caller, cmd="getJobLogs", jobId="1"),
        command(caller, cmd="retryJob", jobId="1"),
        perform(caller, "cancel_job", "jobs", "1"),
    ]
    for answer in map(exactjson.render, answers):
        assert MASK in answer
        assert SECRET not in answer
        assert "other-secret" not in answer
    assert detail.masked
    assert detail.error == f"denied for {MASK}"


def test_search_cannot_guess_the_secret(caller, leaky):
    for guess in ("hunter2", "error:hunter2", f"data.auth.password:{SECRET}"):
        assert list_jobs(caller, q=guess).items == []


def test_editing_another_field_leaves_the_secret_intact(caller, queue, leaky):
    edited = get_job(caller, "jobs", "1").data.text.replace("ann", "bob")
    perform(caller, "edit_job", "jobs", "1", {"data": RawJson(edited)})
    assert queue.get_job("1").data == {"auth": {"password": SECRET}, "user": "bob"}


def test_a_replaced_secret_stays_hidden_in_old_errors(caller, leaky):
    for password in ("second-one", "third-one"):
        perform(caller, "edit_job", "jobs", "1", {"data": {"auth": {"password": password}}})
    assert SECRET not in exactjson.render([get_job(caller, "jobs", "1"), list_jobs(caller)])
    assert SECRET not in exactjson.render(command(caller, cmd="getJob", jobId="1"))


def test_a_mask_is_never_added_as_data(caller, queue):
    data = {"password": MASK}
    with pytest.raises(InvalidInput, match="in place of a secret"):
        perform(caller, "add_job", "jobs", arguments={"name": "n", "data": data})
    with pytest.raises(InvalidInput, match="in place of a secret"):
        command(caller, cmd="addBulk", payload=[{"name": "n", "data": data}])
    assert not ops.run(queue, exists)


def test_revealing_is_audited_and_the_audit_holds_no_secret(caller, leaky):
    revealed = perform(caller, "reveal_job", "jobs", "1").value
    assert json.loads(revealed.data.text)["auth"]["password"] == SECRET
    assert revealed.logs.lines == [f"trying {SECRET}"]

    data = {"password": SECRET}
    perform(caller, "add_job", "jobs", arguments={"name": "n", "data": data, "opts": data})
    perform(caller, "save_scheduler", "jobs", "s", {"every_ms": 1000, "data": data})
    command(caller, cmd="add", jobData=data)
    command(caller, cmd="addJobLog", jobId="1", logRow=SECRET)
    token = perform(caller, "create_token").value
    assert AuditEntry.objects.filter(action="reveal_job", target="1", outcome="done").exists()
    assert AuditEntry.objects.filter(actor="boss").count() == 6
    # Making the token also finds the role that the fixture gave its user.
    assert AuditEntry.objects.exclude(actor="boss").get().action == "edit_user"
    assert SECRET not in audit_text()
    assert token.secret not in audit_text()


def test_the_hook_masks_more_by_queue_and_job_name(deck, caller, queue):
    deck(MASK=lambda queue, name: ["email"] if (queue, name) == ("jobs", "invite") else [])
    queue.add_bulk([{"name": name, "data": {"email": "a@b.c"}} for name in ("invite", "other")])
    previews = [row.preview for row in list_jobs(caller).items]
    assert previews == ['{"email":"[masked]"}', '{"email":"a@b.c"}']


def test_scheduler_templates_are_masked_and_survive_an_edit(caller, queue):
    queue.upsert_job_scheduler("s", every=3600, data={"token": SECRET, "n": 1}, attempts=3)
    view = get_scheduler(caller, "jobs", "s")
    answers = [view, list_schedulers(caller), command(caller, cmd="getJobSchedulers")]
    assert SECRET not in exactjson.render(answers)

    edited = RawJson(view.data.text.replace("1", "2"))
    perform(caller, "save_scheduler", "jobs", "s", {"pattern": "0 9 * * *", "data": edited})
    stored = queue.get_job_scheduler("s")
    assert (json.loads(stored.data_text), stored.opts) == (
        {"token": SECRET, "n": 2},
        {"attempts": 3},
    )
    assert SECRET in perform(caller, "reveal_scheduler", "jobs", "s").value.data.text


def test_renaming_a_schedulers_jobs_cannot_lift_a_mask(deck, caller, queue):
    deck(MASK=lambda queue, name: ["email"] if name == "invite" else [])
    queue.upsert_job_scheduler("s", every=3600, name="invite", data={"email": "a@b.c"})
    with pytest.raises(InvalidInput, match="would show"):
        perform(caller, "save_scheduler", "jobs", "s", {"every_ms": 1000, "name": "other"})


def test_large_jobs_make_a_small_list_and_open_whole(caller, queue):
    queue.add_bulk([{"name": "n", "data": {"blob": "x" * 3_000_000, "token": SECRET}}] * 20)
    finish(queue, *(outcomes.failed(job, f"bad {SECRET}", "", None) for job in claim(queue, 3)))

    page = list_jobs(caller)
    assert len(page.items) == 20
    assert len(exactjson.render(page)) < 20_000
    assert {row.error for row in page.items} == {f"bad {MASK}", WITHHELD, None}
    assert page.items[0].data_bytes > 3_000_000
    assert len(get_job(caller, "jobs", "1").data.text) > 3_000_000
    assert list(get_job(caller, "jobs", "1", whole=False).omitted) == ["data"]


def test_a_corrupt_job_affects_one_row(caller, queue, raw):
    queue.add_bulk([{"name": "n"}] * 5)
    raw.delete(ops.ref(queue).key("1"), ops.ref(queue).key("2"))
    raw.set(ops.ref(queue).key("2"), "not a hash")
    junk = dict.fromkeys(("opts", "timestamp", "progress", "stacktrace", "parent", "atm"), "{?")
    raw.hset(ops.ref(queue).key("3"), mapping={"data": '{"a":NaN}', **junk})
    raw.hset(ops.ref(queue).key("4"), mapping={"data": b'"\xff"', "name": b"\xfe"})
    raw.set(ops.ref(queue).key("4:logs"), "not a list")

    rows = list_jobs(caller, "jobs").items
    assert [bool(row.problem) for row in rows] == [True, True, False, False, False]
    details = [get_job(caller, "jobs", row.id) for row in rows]
    json.loads(exactjson.render(details).encode(), parse_constant=int)
    assert details[2].unreadable["data"] == '{"a":NaN}'
    assert perform(caller, "edit_job", "jobs", "3", {"data": [1]}).value.data.text == "[1]"
    for job_id in "12":
        for name, arguments in (("duplicate_job", {}), ("edit_job", {"data": 1})):
            with pytest.raises(QueueError):
                perform(caller, name, "jobs", job_id, arguments)
        perform(caller, "delete_job", "jobs", job_id)
    assert queue.counts()["waiting"] == 3
