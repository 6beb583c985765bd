"""The details of command messages. The duels compare their results with BullMQ's."""

import asyncio
import json
import re
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from prometheus_client.parser import text_string_to_metric_families

from queuecore import AsyncQueue, Queue, ops
from queuecore.commands import COMMANDS
from queuecore.errors import InvalidInput, QueueError, RedisRefused, WrongState
from queuecore.ops.inspect.status import exists
from tests.queuecore.ops.helpers import claim, complete_next, fail_next, fill, nonzero_counts
from tests.support import ROOT
from tests.support.redis_server import RedisServer


@pytest.fixture
def send(queue):
    return lambda cmd, **arguments: queue.command({"cmd": cmd, **arguments})["payload"]


def test_the_manual_lists_all_43_commands_with_their_arguments():
    manual = (ROOT / "docs" / "reference" / "commands.md").read_text()
    rows = re.findall(r"^\| `(\w+)` \|([^|]*)\|[^|]*\| (\w+) \|$", manual, re.MULTILINE)
    listed = {name: (set(re.findall(r"`(\w+)`", cell)), kind) for name, cell, kind in rows}
    assert listed == {name: (set(c.arguments), c.kind) for name, c in COMMANDS.items()}
    assert len(listed) == 43


def test_the_reply_is_the_message_with_a_new_payload(queue):
    message = {"cmd": "add", "payload": {"n": 1}, "topic": "kept"}
    reply = queue.command(message)
    assert (reply["topic"], reply["payload"]["data"]) == ("kept", {"n": 1})
    assert message["payload"] == {"n": 1}


def test_commands_can_be_awaited(redis_url, prefix):
    async def add_and_count():
        async with AsyncQueue("jobs", redis_url, prefix) as queue:
            await queue.command({"cmd": "add"})
            return await queue.command({"cmd": "getJobCounts", "types": ["waiting"]})

    assert asyncio.run(add_and_count())["payload"] == {"waiting": 1}


@pytest.mark.parametrize(
    ("arguments", "data"),
    [
        ({"jobData": {"a": 1}, "payload": {"b": 2}}, {"a": 1}),
        ({"jobData": 0, "payload": {"b": 2}}, 0),
        ({"payload": [9007199254740993]}, [9007199254740993]),
        ({"jobData": None}, None),
        ({}, {}),
    ],
)
def test_add_takes_job_data_or_else_the_payload(send, arguments, data):
    job = send("add", **arguments)
    assert job["data"] == send("getJob", jobId=job["id"])["data"] == data


def test_a_series_of_delayed_jobs(send):
    options = [{"delay": delay, "removeOnComplete": True} for delay in (300_000, 100_000, 200_000)]
    jobs = send("addBulk", payload=[{"name": "x", "data": {}, "opts": opts} for opts in options])
    assert [job["delay"] for job in jobs] == [300_000, 100_000, 200_000]
    assert [job["id"] for job in send("getDelayed")] == ["2", "3", "1"]


def test_an_exact_time(send, queue):
    later = send("add", jobopts={"run_at": "2090-01-01T09:00:00+11:00"})
    past = send("add", jobopts={"run_at": "2020-01-01T00:00:00Z"})
    assert queue.get_job(later["id"]).run_at == datetime(2089, 12, 31, 22, tzinfo=UTC)
    assert send("getJobState", jobId=past["id"]) == "waiting"


@pytest.mark.parametrize(
    ("cmd", "arguments", "cause"),
    [
        ("add", {"jobopts": {"repeat": {"every": 5}}}, "upsertJobScheduler"),
        ("add", {"repeat": {"every": 5}}, "upsertJobScheduler"),
        ("addBulk", {"payload": [{"name": "a", "opts": {"repeat": {}}}]}, "upsertJobScheduler"),
        ("addBulk", {"payload": [{"name": "a"}, {"name": "b", "opts": {"delay": -1}}]}, "Item 1"),
        ("addBulk", {"payload": [{"name": "a"}, {"name": "b", "delay": 5}]}, "Item 1.*'delay'"),
        ("addBulk", {"payload": {"name": "a"}}, "must be a list"),
        ("add", {"jobopts": {"run_at": "2090-01-01T09:00:00"}}, "no UTC offset"),
        ("add", {"jobopts": {"jobId": "meta"}}, "own keys"),
        ("add", {"jobOpts": {"delay": 5}}, "does not read 'jobOpts'"),
        ("add", {"data": {"n": 1}}, "does not read 'data'"),
        ("getRepeatableJobs", {}, "Use getJobSchedulers\\."),
        ("getRepeatableJobByKey", {}, "Use getJobScheduler\\."),
        ("removeRepeatable", {}, "Use removeJobScheduler"),
        ("removeRepeatableByKey", {}, "Use removeJobScheduler"),
        ("getjob", {}, "Did you mean getJob\\?"),
        (None, {}, "name in cmd"),
        ("getJob", {}, "getJob needs jobId"),
        ("removeJob", {"jobId": "meta"}, "own keys"),
        ("changeDelay", {"jobId": "1", "delay": "soon"}, "delay \\(in ms\\)"),
        ("clean", {"grace_ms": 60_000}, "does not read 'grace_ms'"),
        ("clean", {"grace": 0, "type": "failed"}, "in state"),
        ("clean", {"state": "paused"}, "no paused state"),
        ("drain", {"delayed": "false"}, "true or false"),
        ("getJobs", {"types": ["done"]}, "must be one of"),
        ("setGlobalRateLimit", {"max": 5}, "needs duration"),
        ("upsertJobScheduler", {"schedulerId": "s", "repeat": {"cron": "* * * * *"}}, "pattern"),
        ("upsertJobScheduler", {"schedulerId": "s", "repeat": {"pattern": "61 * * * *"}}, "minute"),
        ("upsertJobScheduler", {"schedulerId": "s", "repeat": {"every": 5, "tz": "Mars"}}, "zone"),
    ],
)
def test_a_bad_message_names_its_cause_and_creates_nothing(send, queue, cmd, arguments, cause):
    with pytest.raises(InvalidInput, match=cause):
        send(cmd, **arguments)
    assert not ops.run(queue, exists)


def test_a_paused_queues_jobs_count_as_waiting(send):
    send("add")
    assert send("pause") is True and send("isPaused") is True
    assert "paused" not in send("getJobCounts")
    assert send("getJobCounts", types=["waiting", "paused"]) == {"waiting": 1}


def test_cancelled_jobs_are_there_when_asked_for(send, queue):
    queue.cancel_job(send("add")["id"])
    assert send("getJobs") == []
    assert send("getJobCounts", types="cancelled") == {"cancelled": 1}
    with pytest.raises(WrongState):
        send("retryJob", jobId="1")
    assert send("retryJob", jobId="1", state="cancelled")["id"] == "1"


@pytest.mark.parametrize("wrap", [dict, lambda limit: {"payload": limit}], ids=["flat", "payload"])
def test_both_forms_of_a_rate_limit(send, wrap):
    assert send("setGlobalRateLimit", **wrap({"max": 5, "duration": 1500})) == 2
    assert send("getGlobalRateLimit") == {"max": 5, "duration": 1500}


def test_schedulers_are_found_by_exact_id(send):
    send("upsertJobScheduler", schedulerId="daily-eu", repeat={"pattern": "0 9 * * *"})
    assert send("getJobScheduler", schedulerId="daily") is None
    assert send("removeJobScheduler", schedulerId="daily*") is False
    assert send("getJobScheduler", schedulerId="daily-eu")["tz"] == "UTC"


def test_stop_and_remove_all_jobs_leaves_only_running_ones(send, queue):
    fill(queue, 2500)
    complete_next(queue), fail_next(queue), claim(queue), queue.cancel_job("9")
    queue.add_flow({"name": "parent", "children": [{"name": "child", "priority": 1}]})
    queue.upsert_job_scheduler("s", pattern="@yearly")
    assert send("stopAndRemoveAllJobs") == {"removed": 2502, "schedulers": 1, "active": 1}
    assert nonzero_counts(queue) == {"active": 1}


def test_unreadable_data_affects_only_its_row(send, queue, raw):
    fill(queue, 2)
    raw.hset(ops.ref(queue).key("1"), "data", "NaN")
    corrupt, sound = send("getJobs", asc=True)
    assert corrupt["data"] is None and "not valid JSON" in corrupt["problem"]
    assert sound["data"] == {"n": 1}


def test_version_and_metrics_match_bullmqs(send, queue, node):
    def samples(text):
        return [
            sample for family in text_string_to_metric_families(text) for sample in family.samples
        ]

    theirs = node.queue(queue.name)
    theirs.addBulk([{"name": "x", "data": {}}] * 3)
    complete_next(queue)
    assert samples(send("exportPrometheusMetrics")) == samples(theirs.exportPrometheusMetrics())
    assert send("getVersion") == "bullmq:6.9.0"


def test_a_queues_name_stays_text_in_metrics(connection):
    name = 'a"} 1\nb\\'
    text = connection.queue(name).command({"cmd": "exportPrometheusMetrics"})["payload"]
    families = text_string_to_metric_families(text)
    assert {sample.labels["queue"] for family in families for sample in family.samples} == {name}


SOUND = {
    "jobId": "1",
    "jobName": "x",
    "jobData": {},
    "jobopts": {},
    "payload": [{"name": "x"}],
    "types": ["waiting"],
    "start": 0,
    "end": -1,
    "asc": True,
    "state": "failed",
    "opts": {},
    "delay": 1000,
    "priority": 1,
    "lifo": False,
    "priorities": [1],
    "deduplicationId": "d",
    "schedulerId": "s",
    "repeat": {"every": 1000},
    "template": {},
    "delayed": False,
    "grace": 0,
    "limit": 0,
    "concurrency": 1,
    "max": 1,
    "duration": 1000,
    "maxJobs": 1,
    "logRow": "line",
    "keepLogs": 1,
}
INNER_NAMES = [
    *("pattern", "every", "tz", "startDate", "endDate", "limit", "immediately", "offset", "name"),
    *("data", "opts", "state", "timestamp", "delay", "priority", "jobId", "backoff", "parent"),
    *("deduplication", "removeOnComplete", "run_at", "band", "id", "ttl", "age", "max", "type"),
]
ODD_VALUES = [
    *(None, True, False, 0, -1, 1.5, 2**53, 10**30, 1e308, float("nan"), float("inf"), [], {}),
    *("", "1", "meta", "high", "\ud83d", "\0", "x" * 2000, "@daily", "2030-01-01", [[]], [None]),
    *(2**53 - 1, "0001-01-01T00:00:00+14:00", "9999-12-31T23:59:59Z", "../UTC"),
]
values = st.recursive(
    st.sampled_from(ODD_VALUES) | st.integers() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(INNER_NAMES), inner, max_size=2)
    ),
    max_leaves=4,
)


def sound_message(command):
    return {"cmd": command.name, **{name: SOUND[name] for name in command.arguments}}


def answer(queue, message):
    """A reply is strict JSON, and a refusal is ours: never a crash, here or inside Redis."""
    try:
        json.dumps(queue.command(message)["payload"], allow_nan=False)
    except QueueError as error:
        assert not isinstance(error, RedisRefused), message


def odd_messages(command):
    message = sound_message(command)
    for name in command.arguments:
        yield from ({**message, name: value} for value in ODD_VALUES)
    for name in {"jobopts", "repeat", "template", "opts"} & set(command.arguments):
        for inner in INNER_NAMES:
            yield from ({**message, name: {**SOUND[name], inner: value}} for value in ODD_VALUES)


@pytest.mark.parametrize("name", [name for name, command in COMMANDS.items() if command.arguments])
def test_each_odd_value_in_each_argument(queue, name):
    queue.add("x", delay=3600)
    for message in odd_messages(COMMANDS[name]):
        answer(queue, message)


@settings(max_examples=400)
@given(st.sampled_from([command for command in COMMANDS.values() if command.arguments]), st.data())
def test_any_message_is_answered_or_refused(queue, command, data):
    changes = data.draw(st.dictionaries(st.sampled_from(command.arguments), values, min_size=1))
    answer(queue, sound_message(command) | changes)


def test_commands_that_only_read_change_no_key(node):
    with RedisServer() as server, server.client() as client, Queue("jobs", server.url) as queue:
        theirs = node.at(server.url, "bull").queue("jobs")
        theirs.add("x", {}, {"deduplication": {"id": "d"}})
        theirs.upsertJobScheduler("s", {"every": 3_600_000})
        node.close()
        writes = client.info("persistence")["rdb_changes_since_last_save"]
        for command in COMMANDS.values():
            if not command.writes:
                queue.command(sound_message(command))
        assert client.info("persistence")["rdb_changes_since_last_save"] == writes
