import json
import threading
import time

import pytest
from django.core.exceptions import ImproperlyConfigured
from django.core.management import call_command
from django.views.debug import ExceptionReporter
from prometheus_client.parser import text_string_to_metric_families

from queuecore import (
    InvalidInput,
    LimitExceeded,
    QueueNotFound,
    RedisUnavailable,
    Worker,
    ops,
)
from queuecore.ops.consume import outcomes
from queuecore.ops.inspect.server import discover_queues
from queuedeck.conf import get_config
from queuedeck.duties import Turn, discovery
from queuedeck.errors import Forbidden
from queuedeck.services import known_queues
from queuedeck.services.actions import perform
from queuedeck.services.queries.flows import flow_tree
from queuedeck.services.queries.health import redis_health
from queuedeck.services.queries.job_detail import get_job, job_logs
from queuedeck.services.queries.jobs import list_jobs
from queuedeck.services.queries.leases import list_leases
from queuedeck.services.queries.queues import get_queue_view, list_queues
from queuedeck.services.queries.schedule_preview import preview_schedule
from queuedeck.services.queries.schedulers import list_schedulers
from queuedeck.services.queries.workers import list_workers
from tests.queuecore.ops.helpers import claim, fill, finish, finish_all
from tests.support import wait_until
from tests.support.redis_server import RedisServer


def names(caller):
    return [view.name for view in list_queues(caller).items]


def walk(read, *arguments, **filters):
    rows, cursor = [], None
    while True:
        page = read(*arguments, cursor=cursor, **filters)
        rows += page.items
        if not (cursor := page.next):
            return rows


def test_a_new_queue_is_found_by_name_at_once_and_then_listed(caller, connection):
    assert names(caller) == []
    connection.queue("a").add("n")
    assert get_queue_view(caller, "a").counts["waiting"] == 1
    assert names(caller) == ["a"]
    connection.queue("b").add("n")
    wait_until(lambda: names(caller) == ["a", "b"])
    connection.queue("a").obliterate()
    assert names(caller) == ["b"]
    with pytest.raises(QueueNotFound):
        list_jobs(caller, "a", "failed")


def test_a_slow_scan_runs_outside_the_request(caller, queue, monkeypatch):
    def slow(keyspace):
        release.wait(60)
        return discover_queues(keyspace)

    queue.add("n")
    release = threading.Event()
    monkeypatch.setattr(known_queues, "MAX_WAIT", 0.01)
    monkeypatch.setattr(known_queues, "discover_queues", slow)
    page = list_queues(caller)
    assert (page.items, page.discovering) == ([], True)
    release.set()
    wait_until(lambda: names(caller) == ["jobs"])


def test_the_duty_shares_a_slow_scan_with_other_processes(deck, caller, queue, monkeypatch):
    def find_none(keyspace):
        yield from ()
        return []

    queue.add("n")
    monkeypatch.setattr(known_queues, "QUICK_SCAN", 0)
    discovery.run(Turn())
    deck()  # Forgets what this process knew.
    monkeypatch.setattr(known_queues, "discover_queues", find_none)
    assert names(caller) == ["jobs"]


@pytest.mark.parametrize("limit", [1, 4, 5, 50])
def test_paging_over_all_queues_and_states_gives_each_job_once(caller, connection, limit):
    for name in ("a", "b"):
        queue = connection.queue(name)
        fill(queue, 3)
        finish_all(queue, failing=True)
        fill(queue, 4)
        fill(queue, 1, delay=60)
    rows = walk(list_jobs, caller, limit=limit)
    assert [row.state for row in rows] == ["failed"] * 6 + ["waiting"] * 8 + ["delayed"] * 2
    for name in "ab":
        assert [row.id for row in rows if row.queue == name] == [*"32145678"]


def test_a_cursor_outlives_its_queue(caller, connection):
    for name in "ab":
        fill(connection.queue(name), 3)
    first = list_jobs(caller, limit=2)
    connection.queue("a").obliterate()
    rows = [row for row in first.items if row.queue == "b"]
    rows += list_jobs(caller, cursor=first.next).items
    assert [(row.queue, row.id) for row in rows] == [("b", job_id) for job_id in "123"]


def test_bad_paging_is_refused(caller, queue):
    queue.add("n")
    for read in (list_jobs, list_leases, list_schedulers):
        for cursor in ("x", "é", "W10", "WyJ3YWl0aW5nIiwgImpvYnMiLCAieCJd"):
            with pytest.raises(InvalidInput, match="cursor"):
                read(caller, cursor=cursor)
        with pytest.raises(LimitExceeded, match="MAX_PAGE_ROWS"):
            read(caller, limit=1001)


def test_a_queue_says_why_it_is_not_moving(caller, queue):
    def reasons():
        return [blocker.code for blocker in get_queue_view(caller, "jobs").blockers]

    queue.add("n", delay=60)
    assert reasons() == []
    fill(queue, 2)
    queue.set_global_concurrency(1)
    claim(queue)
    queue.rate_limit(60)
    queue.pause()
    assert reasons() == ["paused", "rate_limited", "at_concurrency", "no_workers"]


def test_a_job_shows_each_attempt_and_its_log(caller, queue):
    queue.add("n", attempts=3)
    python = 'Traceback (most recent call last):\n  File "a.py", line 1\n    f()\nKeyError: 7\n'
    for trace, retry_in in ((python, 0), ("Error: refused\n    at f (a.js:1:1)", None)):
        finish(queue, outcomes.failed(claim(queue)[0], "boom", trace, retry_in))
    queue.add_job_log("1", [str(n) for n in range(250)])
    job = get_job(caller, "jobs", "1")
    assert [(a.number, a.error) for a in job.failures] == [
        (1, "KeyError: 7"),
        (2, "Error: refused"),
    ]
    assert (job.timeline[0].event, job.timeline[-1].event) == ("created", "failed")
    assert (job.logs.start, job.logs.lines[0], job.logs.count) == (50, "50", 250)
    assert job_logs(caller, "jobs", "1", 10, 2).lines == ["10", "11"]


def test_a_wide_flow_is_cut_but_shows_the_job_asked_for(caller, queue):
    children = [{"name": "c", "job_id": f"c{n:03}"} for n in range(120)]
    queue.add_flow({"name": "top", "children": children})
    root = flow_tree(caller, "jobs", "c119")
    assert (root.job.name, len(root.children) + root.more) == ("top", 120)
    assert root.more and "c119" in [node.job.id for node in root.children]
    assert flow_tree(caller, "jobs", queue.add("alone").id) is None


def test_leases_put_expired_first_and_flag_a_hung_handler(caller, queue, raw):
    fill(queue, 3)
    claim(queue, 3)
    raw.delete(ops.ref(queue).key("3:lock"))
    raw.hset(ops.ref(queue).key("2"), "processedOn", int(time.time() - 3600) * 1000)
    leases = walk(list_leases, caller, limit=2)
    assert [(row.job_id, row.expired, row.long_running) for row in leases] == [
        ("3", True, False),
        ("2", False, True),
        ("1", False, False),
    ]
    assert "recover_leases" in leases[0].actions


def test_schedulers_page_by_queue_and_id(deck, caller, connection):
    deck(MAX_PAGE_ROWS=2)
    wanted = [(name, scheduler) for name in "ab" for scheduler in "xyz"]
    for name, scheduler in wanted:
        connection.queue(name).upsert_job_scheduler(scheduler, every=120)
    rows = walk(list_schedulers, caller)
    assert [(row.queue, row.id) for row in rows] == wanted
    assert rows[0].description == "Every 2 minutes"
    assert {run.minute for run in preview_schedule(pattern="15 * * * *").next_runs} == {15}


def test_workers_are_scoped_and_obey(caller, caller_for, make_user, redis_url, prefix, connection):
    worker = Worker(redis_url, prefix=prefix)
    for name in ("a", "b"):
        connection.queue(name).add("n", delay=600)
        worker.register(name, lambda job: None)
    thread = threading.Thread(target=worker.run)
    thread.start()
    try:
        wait_until(lambda: [row.queues for row in list_workers(caller).items] == [["a", "b"]])
        limited = caller_for(make_user("admin", queues=["a"]))
        [seen] = list_workers(limited).items
        assert (seen.queues, seen.queue_count) == (["a"], 1)
        assert seen.actions == ("set_worker_concurrency",)
        with pytest.raises(Forbidden):
            perform(limited, "stop_worker", target=seen.id)
        perform(limited, "set_worker_concurrency", target=seen.id, arguments={"concurrency": 7})
        perform(caller, "pause_worker", target=seen.id)
        wait_until(lambda: list_workers(limited).items[0].concurrency == 7)
        wait_until(lambda: "resume_worker" in list_workers(caller, "b").items[0].actions)
        perform(caller, "stop_worker", target=seen.id)
        wait_until(lambda: not thread.is_alive())
    finally:
        worker.stop(0)
        thread.join()


def test_one_connection_going_down_leaves_the_others(deck, caller, queue, prefix, client):
    queue.add("main")
    with RedisServer(config=["maxmemory-policy volatile-lru"]) as server:
        deck(CONNECTIONS={"eu": {"REDIS_URL": server.url}, "old": {"PREFIX": f"{prefix}x"}})
        for name in ("eu:jobs", "old:jobs"):
            assert perform(caller, "add_job", name, arguments={"name": name}).value.queue == name
        assert [row.name for row in list_jobs(caller).items] == ["main", "eu:jobs", "old:jobs"]
        assert "noeviction" in redis_health(caller)[1].warnings[0]

        server.kill()
        for _ in range(2):
            page = list_queues(caller)
            assert [view.name for view in page.items] == ["jobs", "old:jobs"]
            assert list(page.problems) == ["eu"]
        assert [row.up for row in redis_health(caller)] == [True, False, True]
        assert client.get("/healthz").status_code == 200
        with pytest.raises(RedisUnavailable):
            get_queue_view(caller, "eu:jobs")

        server.start()
        wait_until(lambda: not list_queues(caller).problems)


def test_redis_being_down_is_not_taken_for_no_queues(deck, caller, tmp_path, token_client, client):
    deck(REDIS_URL=f"unix://:pw-7f3a@{tmp_path}/none.sock")
    with pytest.raises(RedisUnavailable) as error:
        list_queues(caller)
    assert "pw-7f3a" not in str(error.value)
    assert token_client(caller.user).get("/metrics").status_code == 503
    answer = client.get("/healthz")
    assert (answer.status_code, answer.json()) == (503, {"status": "down"})


def test_metrics(connection, raw, client, token_client, staff, make_user):
    odd = connection.queue('a"b\\\n')
    fill(odd, 2)
    finish_all(odd)
    fill(odd, 2)
    raw.delete(ops.ref(odd).key(f"{claim(odd)[0].id}:lock"))
    odd.upsert_job_scheduler("s", pattern="0 0 1 1 *")
    odd.pause()
    connection.queue("hidden").add("n")

    assert client.get("/metrics").status_code == 401
    assert token_client(staff).get("/metrics").status_code == 403
    text = token_client(make_user("viewer", queues=["a*"])).get("/metrics").text
    assert "hidden" not in text
    values = {
        (sample.name, sample.labels.get("state")): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
        if sample.labels.get("queue") == odd.name
    }
    assert values.pop(("queuedeck_oldest_job_age_seconds", None)) >= 0
    assert {key: value for key, value in values.items() if value} == {
        ("bullmq_job_count", "waiting"): 1,
        ("bullmq_job_count", "active"): 1,
        ("bullmq_job_count", "delayed"): 1,
        ("bullmq_job_count", "completed"): 2,
        ("bullmq_job_completed_total", None): 2,
        ("queuedeck_expired_leases", None): 1,
        ("queuedeck_queue_paused", None): 1,
        ("queuedeck_queue_blocked", None): 1,
    }
    assert {("queuedeck_workers", None), ("queuedeck_overdue_schedulers", None)} <= values.keys()


def test_settings_fall_back_to_the_environment(settings, monkeypatch):
    monkeypatch.setenv("QUEUEDECK_READ_ONLY", "true")
    monkeypatch.setenv("QUEUEDECK_PREFIX", "theirs")
    settings.QUEUEDECK = {"PREFIX": "ours"}
    assert (get_config().read_only, get_config().prefix) == (True, "ours")


def test_error_reports_hold_no_redis_password(settings):
    url = "unix://:pw-7f3a@/none"
    settings.QUEUEDECK = {"REDIS_URL": url, "CONNECTIONS": {"eu": {"REDIS_URL": url}}}
    report = ExceptionReporter(None, ValueError, ValueError(), None)
    for text in (report.get_traceback_text(), report.get_traceback_html(), repr(get_config())):
        assert "pw-7f3a" not in text
    assert get_config().redis_url == url


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"READONLY": True}, "Did you mean 'READ_ONLY'"),
        ({"READ_ONLY": "no"}, "True or False"),
        ({"SECRET_KEYS": "email"}, "list of strings"),
        ({"CONNECTIONS": {"a:b": {"PREFIX": "x"}}}, "no ':'"),
        ({"CONNECTIONS": {"eu": {"URL": "x"}}}, "REDIS_URL"),
    ],
)
def test_a_bad_setting_is_named(settings, given, words):
    settings.QUEUEDECK = given
    with pytest.raises(ImproperlyConfigured, match=words):
        get_config()


def test_models_without_tables_do_not_break_dumpdata(db, capsys):
    call_command("dumpdata", "queuedeck")
    dumped = {row["model"] for row in json.loads(capsys.readouterr().out)}
    assert dumped == {"queuedeck.accesssnapshot", "queuedeck.alertrule"}  # What `migrate` made.
