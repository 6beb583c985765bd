import json
import re

import pytest

from queuedeck.management.terminal.catalogue import all_commands
from tests.queuedeck.services.queries.helpers import failures, store
from tests.queuedeck.terminal.conftest import Screen

HOSTILE = "\x1b]0;owned\x07\x1b[2J\x9b31m\rfake\nrow\u202e"


@pytest.fixture
def busy(cli, raw, queue):
    store(raw, queue, failures(3, "smtp 421 for user {n}"))
    queue.add("mail", {"to": "a@example.com", "password": "hunter2"})
    queue.add("report", priority=3)
    queue.upsert_job_scheduler("nightly", every=3600)


def test_status_has_the_counts_and_says_what_holds_a_queue_back(cli, busy):
    cli("pause jobs --reason Upgrade")
    shown = cli("status").out.splitlines()
    assert shown[0].split()[:5] == ["QUEUE", "READY", "ACTIVE", "DELAYED", "FAILED"]
    name, ready, active, delayed, failed, *_ = shown[1].split()
    assert (name, int(ready) + int(delayed), active, failed) == ("jobs", 3, "0", "3")
    assert "paused" in shown[1].lower()


def test_every_list_prints_as_a_table_and_as_json(cli, busy):
    cli("retry --queue jobs --ids f0 --yes")
    for name, command in all_commands().items():
        if command.name.startswith("list_") and set(command.places) <= {"queue"}:
            line = f"{name} {'jobs' * len(command.places)}"
            assert len(cli(line).rows) == len(cli(f"{line} --json").json["results"]), name


@pytest.mark.parametrize(
    ("line", "path"),
    [
        ("jobs --state ready --limit 1", "jobs?state=ready&limit=1"),
        ("jobs --queue jobs -q 'f1 OR f2'", "jobs?queue=jobs&q=f1 OR f2"),
        ("job jobs 1", "queues/jobs/jobs/1"),
        ("failures", "failures"),
        ("schedulers", "schedulers"),
    ],
)
def test_json_is_what_rest_answers(cli, busy, administrator, token_client, line, path):
    def plain(text):
        return json.loads(re.sub(r'cursor=[^"]+|"trend":\[.*?\],|http://testserver', "", text))

    root = cli("queue jobs --json").json["url"].removesuffix("queues/jobs")
    answer = token_client(administrator).get(root + path)
    assert plain(cli(f"{line} --json").out) == plain(answer.content.decode())


def test_memory_has_a_second_table_for_each_redis(cli, busy):
    queues, forecasts = cli("memory").out.split("Each Redis:")
    assert "jobs" in queues and re.search(r"FULL IN\ndefault +[\d.,]+ [KMG]iB", forecasts)


def test_secrets_are_masked_until_an_audited_reveal(cli, busy):
    for line in ("jobs", "job jobs 1", "job jobs 1 --json", "export"):
        assert "a@example.com" in cli(line).out and "hunter2" not in cli(line).out
    assert "hunter2" in cli("reveal-job jobs 1").out
    assert "hunter2" in cli("export-revealed --queue jobs").out
    assert [row["action"] for row in cli("audit --json").json["results"]] == [
        "export_revealed",
        "reveal_job",
    ]


def test_a_search_goes_on_until_it_has_its_rows(cli, raw, queue, monkeypatch):
    monkeypatch.setattr("queuedeck.api.views.jobs.SEARCH_SECONDS", 0)
    monkeypatch.setattr("queuedeck.services.queries.matching.SLICE_IDS", 10)
    store(raw, queue, failures(5, "rare", "r") | failures(60, "common"))
    assert len(cli("jobs -q rare --limit 3").rows) == 3
    assert cli("count -q rare --json").json["count"] == 5
    assert "--all" in cli("jobs").err
    assert len(cli("jobs --all").rows) == len(cli("jobs --all --json").json["results"]) == 65
    assert "Reading jobs…" in cli("jobs -q rare", stream=Screen).err


@pytest.mark.parametrize("stream", [None, Screen])
def test_what_a_job_holds_cannot_drive_the_terminal(cli, raw, queue, stream):
    job = {"name": HOSTILE, "data": json.dumps({HOSTILE: HOSTILE}, ensure_ascii=False)}
    store(raw, queue, failures(1, HOSTILE, trace=HOSTILE, **job))
    options = {"stream": stream} if stream else {}
    lines = ["jobs", "jobs --json", "job jobs f0", "failures", f"pause jobs --reason '{HOSTILE}'"]
    lines += ["status", "audit", f"retry --queue jobs -q '\"{HOSTILE}\"' --yes"]
    for line in lines + ["export --format csv"] * bool(stream):
        ran = cli(line, **options)
        assert not re.search("[\x00-\t\x0b-\x1f\x7f-\x9f\u202e]", ran.out + ran.err), line
    assert len(cli("jobs").rows) == 1
    assert cli("jobs --json").json["results"][0]["name"] == HOSTILE


def test_wide_letters_keep_the_columns_straight(cli, queue):
    queue.add("送信")
    queue.add("mail")
    wide, narrow = cli("jobs").out.splitlines()[1:]
    assert wide.index("waiting") + 2 == narrow.index("waiting")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("statsu", "Did you mean status"),
        ("job jobs", "takes QUEUE ID"),
        ("job jobs 9", "no job '9'"),
        ("jobs --state done", "must be one of"),
        ("jobs --limit ten", "limit"),
        ("jobs -q 'a OR'", "a term on each side"),
    ],
)
def test_mistakes_are_named(cli, busy, line, cause):
    assert cause in cli(line, ok=False).error


def test_an_error_as_json_has_the_code_that_rest_gives(cli):
    assert cli("queue nowhere --json", ok=False).json["code"] == "not_found"
