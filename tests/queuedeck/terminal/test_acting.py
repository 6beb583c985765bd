import getpass
import json
import signal
from types import SimpleNamespace

import pytest

from queuedeck.auth.access import Caller
from queuedeck.management.terminal import operations
from queuedeck.models import AuditEntry
from queuedeck.models.operations import Operation
from queuedeck.services.actions import ask_first, perform
from queuedeck.services.bulk import runner
from tests.queuedeck.services.queries.helpers import failures, store
from tests.queuedeck.site.programs import QUEUEDECK, run
from tests.queuedeck.terminal.conftest import Screen


@pytest.fixture
def failed(cli, raw, queue):
    store(raw, queue, failures(3, "smtp 421") | failures(2, "bad zip", "z"))
    return lambda: queue.status().counts["failed"]


def test_a_retry_is_audited_as_the_system_with_the_login(cli, failed, monkeypatch):
    monkeypatch.delenv("SUDO_USER", raising=False)
    ran = cli("retry --queue jobs --state failed -q error:smtp --yes --reason 'It is back'")
    assert (ran.out, failed()) == ("Retried 3 jobs.\n", 2)
    entry = AuditEntry.objects.get()
    assert (entry.actor, entry.interface, entry.count) == ("system", "cli", 3)
    assert (entry.reason, entry.arguments["os_user"]) == ("It is back", getpass.getuser())


@pytest.mark.parametrize(
    ("line", "action", "arguments"),
    [
        ("delete --queue jobs --state failed", "bulk_delete", {"state": "failed"}),
        ("clean jobs --state failed", "clean_queue", {"state": "failed"}),
    ],
)
def test_it_asks_as_the_pages_do_and_takes_only_what_it_counted(
    cli, failed, raw, queue, line, action, arguments
):
    question = ask_first(Caller.system(), action, "jobs", "", arguments).text
    for answer in ("", "\n", "no\n"):
        ran = cli(line, answer, ok=False)
        assert ran.err.startswith(question) and "Nothing was changed" in ran.error
    assert (failed(), AuditEntry.objects.count()) == (5, 0)

    def agree_late():
        store(raw, queue, failures(1, "new", "late"))
        return "y\n"

    cli(line, SimpleNamespace(readline=agree_late))
    assert [job.id for job in queue.get_jobs()] == ["late0"]


def test_obliterate_wants_the_name_typed(cli, failed):
    assert "Type the queue's name" in cli("obliterate jobs", "y\n", ok=False).err
    assert failed() == 5
    cli("obliterate jobs", "jobs\n")
    assert failed() == 0


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("delete --state failed", "--all-queues"),
        ("delete --queue jobs", "--state"),
        ("delete --queue '' --state failed", "is empty"),
        ("delete --queue jobs --state failed -q ''", "is empty"),
        ("delete --queue jobs --stat failed", "unrecognized"),
        ("clean jobs --state failed --grace 60", "needs a unit"),
        ("clean jobs others --state failed", "takes QUEUE"),
        ("import jobs --content missing.csv", "cannot read"),
    ],
)
def test_a_slip_changes_nothing(cli, failed, line, cause):
    assert cause in cli(f"{line} --yes", ok=False).error
    assert failed() == 5


def test_read_only_mode_holds_here_too(cli, deck, failed):
    deck(READ_ONLY=True)
    assert "read-only" in cli("delete --all-queues --state all --yes", ok=False).error
    assert failed() == 5


def test_arguments_of_every_kind(cli, queue, tmp_path):
    (file := tmp_path / "data.json").write_text('{"n": 1.10}')
    added = cli(f"add jobs --name mail --data @{file} --delay 2h --priority 3 --lifo --json")
    assert '"data":{"n":1.10}' in added.out and added.json["state"] == "delayed"
    assert len(cli("""add-jobs jobs --jobs '[{"name":"a"}]' --json""").json["results"]) == 1
    assert cli("""run-command jobs --message '{"cmd":"isPaused"}' --json""").json == {
        "payload": False
    }
    assert cli("cancel --queue jobs --ids 1 2 --yes --json").json["changed"] == 2
    (file := tmp_path / "jobs.jsonl").write_text(cli("export --queue jobs").out)
    assert cli(f"import copy --content {file} --yes --json").json["count"] == 2
    assert cli("save-scheduler --queue jobs tick --every 1h --json").json["every_ms"] == 3_600_000
    assert cli("clean jobs --state cancelled -y --json").json["removed"] == 2
    assert cli("delete-scheduler jobs tick -y --json").out == ""


def test_a_new_token_is_shown(cli, viewer):
    assert "secret:" in cli("create-token --user viewer --name deploy").out


def test_long_work_shows_its_progress(cli, raw, queue):
    store(raw, queue, failures(1200, "no"))
    assert "1,200 jobs so far" in cli("clean jobs --state failed -y", stream=Screen).err


@pytest.mark.parametrize("is_interrupted", [False, True])
def test_it_waits_for_an_operation_and_ctrl_c_stops_that(
    cli, raw, queue, monkeypatch, is_interrupted
):
    def sleep(seconds):
        if is_interrupted:
            signal.raise_signal(signal.SIGINT)

    # One chunk in each turn. In the test's transaction, each look at the operation takes a turn.
    monkeypatch.setattr(runner, "INLINE_SECONDS", 0)
    monkeypatch.setattr(operations, "time", SimpleNamespace(sleep=sleep))
    store(raw, queue, failures(3000, "no"))
    ran = cli("retry --queue jobs -y", ok=not is_interrupted, stream=Screen)
    assert "Retried 1,000 of 3,000 jobs so far. 33%" in ran.err
    expected = ("stopped", 2000) if is_interrupted else ("done", 0)
    assert (Operation.objects.get().status, queue.status().counts["failed"]) == expected


def test_an_abandoned_operation_is_seen_to_its_end(cli, raw, queue, monkeypatch):
    monkeypatch.setattr(runner, "INLINE_SECONDS", 0)
    store(raw, queue, failures(3000, "no"))
    begun = perform(Caller.system(), "bulk_retry", "jobs").value
    ran = cli(f"operation {begun.pk} --json")
    assert "resumes it" in ran.err
    assert (begun.changed, ran.json["changed"], ran.json["status"]) == (0, 3000, "done")


@pytest.mark.parametrize("verb", ["cancel", "delete", "clean", "move --to other"])
def test_ready_means_waiting_and_prioritized(cli, queue, verb):
    for options in ({}, {"priority": 2}, {"group": "acme"}, {"delay": 60}):
        queue.add("job", **options)
    assert cli("count --state ready --json").json["count"] == 3
    cli(f"{verb} --queue jobs --state ready --yes")
    assert [job.id for job in queue.get_jobs(["ready", "delayed"])] == ["4"]


def test_the_script_needs_no_server(tmp_path, redis_url, prefix, raw, queue):
    store(raw, queue, failures(2, "smtp"))
    site = {"QUEUEDECK_DATA_DIR": tmp_path, "QUEUEDECK_REDIS_URL": redis_url}
    done = run(
        *QUEUEDECK, "retry", "--queue=jobs", "--json", "--prefix", prefix, input="y\n", **site
    )
    assert json.loads(done.stdout)["changed"] == 2
    # Its operations would be resumed on the wrong queues.
    other = run(*QUEUEDECK, "pause", "jobs", "--prefix", "other", ok=False, **site)
    assert "another Redis" in other.stderr
