"""A queue whose ready jobs are not starting says why, in every interface."""

import pytest
from prometheus_client.parser import text_string_to_metric_families

from queuecore import ops
from queuedeck.services.queries.queues import get_queue_view
from tests.bullmq.helpers import beat
from tests.bullmq.moves import HOUR
from tests.queuecore.ops.helpers import claim, complete_next, fill
from tests.support import wait_until


@pytest.fixture
def let_a_minute_pass(raw, queue):
    """Moves every time that the queue has stored into the past."""

    def rewind():
        for key in raw.scan_iter(f"{ops.ref(queue).base}*", count=10_000, _type="hash"):
            for field in {"timestamp", "processedOn"}.intersection(raw.hkeys(key)):
                raw.hincrby(key, field, -60_000)
        for job_id in raw.zrange(ops.ref(queue).key("completed"), 0, -1):
            raw.zincrby(ops.ref(queue).key("completed"), -60_000, job_id)
        raw.xtrim(ops.ref(queue).key("events"), 0, approximate=False)

    return rewind


@pytest.fixture
def shown(administrator, session_client, token_client):
    """Checks that all interfaces give one reason, and returns the queue as REST has it."""
    browser, program = session_client(administrator), token_client(administrator)

    def check(code, label):
        view = program.get("/api/v1/queues/jobs").json()
        assert [blocker["code"] for blocker in view["blockers"]] == [code]
        for url in ("/", "/queues/jobs"):
            page = browser.get(url, follow=True).text
            assert f">{label}</span>" in page and ">Running</span>" not in page
        listing = browser.get(f"/admin/queuedeck/queue/?status={code}").text
        assert f'data-state="{code.replace("_", " ")}"' in listing
        families = text_string_to_metric_families(program.get("/metrics").text)
        (blocked,) = (family for family in families if family.name == "queuedeck_queue_blocked")
        assert [sample.labels for sample in blocked.samples] == [{"queue": "jobs", "reason": code}]
        return view

    return check


def codes(caller):
    return [blocker.code for blocker in get_queue_view(caller, "jobs").blockers]


@pytest.mark.parametrize("package", ["bullmq5.7", "bullmq"])
def test_a_node_workers_own_limiter_shows_with_its_time_left(peer, package, queue, shown):
    fill(queue, 5)
    peer(package).queue("jobs").worker(limiter={"max": 2, "duration": HOUR})
    wait_until(lambda: queue.counts()["completed"] == 2)
    view = shown("rate_limited", "Rate limited")
    assert HOUR / 2 < view["rate_limited_for_ms"] <= HOUR
    assert "own limiter" in view["blockers"][0]["message"]


def test_a_node_worker_that_paused_itself_is_not_moving(node, queue, shown, let_a_minute_pass):
    fill(queue, 5)
    worker = node.queue("jobs").worker("hold")
    wait_until(worker.ran)
    worker.pause()
    worker.release()
    wait_until(lambda: queue.counts()["completed"])
    let_a_minute_pass()
    assert shown("not_moving", "Not moving")["workers"] == 1


def test_long_jobs_on_a_node_worker_raise_no_alarm(node, queue, shown, let_a_minute_pass):
    fill(queue, 5)
    node.queue("jobs").worker("hold", concurrency=2)
    wait_until(lambda: queue.counts()["active"] == 2)
    let_a_minute_pass()
    assert "all busy" in shown("workers_busy", "Workers busy")["blockers"][0]["message"]


def test_jobs_whose_worker_died_do_not_count_as_busy(node, queue, raw, caller, let_a_minute_pass):
    worker = node.queue("jobs").worker(autorun=False)
    fill(queue, 2)
    raw.delete(ops.ref(queue).key(f"{claim(queue)[0].id}:lock"))
    let_a_minute_pass()
    assert codes(caller) == ["not_moving"] and worker.ran() == []


@pytest.mark.parametrize(
    ("concurrency", "process", "code"),
    [
        (1, {}, "workers_busy"),
        (2, {}, "not_moving"),
        (2, {"max_concurrency": 1}, "workers_busy"),
        (2, {"max_concurrency": 2, "queue_count": 2}, "not_moving"),
    ],
)
def test_our_worker_is_busy_unless_it_has_a_free_slot(
    queue, caller, let_a_minute_pass, concurrency, process, code
):
    fill(queue, 3)
    claim(queue)
    let_a_minute_pass()
    beat(queue, 1, concurrency, **process)
    assert codes(caller) == [code]


SIGNS_OF_LIFE = {
    "a start": claim,
    "an end that keeps no job": complete_next,
    "a resume": lambda queue: (queue.pause(), queue.resume()),
}


@pytest.mark.parametrize("sign", SIGNS_OF_LIFE)
def test_an_old_backlog_that_moves_is_running(queue, let_a_minute_pass, sign):
    fill(queue, 3, remove_on_complete=True)
    let_a_minute_pass()
    queue.add("an arrival is no movement")
    assert queue.status().standstill
    SIGNS_OF_LIFE[sign](queue)
    queue.add("a later event")
    assert not queue.status().standstill


def test_a_hold_that_old_workers_ignore_says_so(peer, queue, caller):
    peer("bullmq5.12").queue("jobs").worker()
    queue.rate_limit(3600)
    assert not queue.status().hold_ignored
    wait_until(lambda: queue.add("x") and queue.status().hold_ignored)
    assert codes(caller) == ["hold_ignored", "rate_limited"]
    queue.remove_rate_limit_key()
    assert not queue.status().hold_ignored


def test_a_queue_with_no_ready_job_is_never_at_a_standstill(queue, let_a_minute_pass):
    queue.add("later", delay=3600)
    queue.add("long")
    claim(queue)
    let_a_minute_pass()
    assert not queue.status().standstill


def test_delayed_jobs_that_nobody_promotes_are_not_moving(node, queue, raw, caller):
    node.queue("jobs").worker(autorun=False)
    job = queue.add("x", delay=3600)
    raw.zincrby(ops.ref(queue).key("delayed"), -2 * HOUR * 4096, job.id)
    assert codes(caller) == ["not_moving"]


def test_a_working_node_worker_that_cannot_be_listed_is_not_missing(
    node, queue, raw, redis_url, prefix, deck, caller, let_a_minute_pass
):
    """Some hosted servers have no CLIENT LIST."""
    raw.execute_command("ACL", "SETUSER", prefix, "on", ">secret", "~*", "+@all", "-client")
    deck(REDIS_URL=redis_url.replace("://", f"://{prefix}:secret@"))
    fill(queue, 3)
    assert codes(caller) == ["no_workers"]
    wait_until(node.queue("jobs").worker("hold").ran)
    assert codes(caller) == []
    let_a_minute_pass()
    assert codes(caller) == ["workers_busy"]
