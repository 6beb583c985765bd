"""The list of schedulers: last runs, the filter, and what it costs."""

from collections import Counter

import pytest

from queuecore import Worker, ops
from queuecore.ops.schedulers import surveying
from queuedeck.services.queries.schedulers import list_schedulers
from queuedeck.templatetags.queuedeck_links import link
from tests.api.client import Api
from tests.queuedeck.services.queries.helpers import now_ms
from tests.support import wait_until


def handler(job):
    if job.name == "bad":
        raise ValueError(f"No access with {job.data['password']}")


@pytest.fixture
def ran(queue, redis_url, prefix):
    """Schedulers whose first run has ended, and one whose has not come."""
    secret = {"password": "hunter2"}
    queue.upsert_job_scheduler("good", every=3600)
    queue.upsert_job_scheduler("broken", every=3600, name="bad", data=secret)
    queue.upsert_job_scheduler("tidy", every=3600, remove_on_complete=True)
    queue.upsert_job_scheduler("gone", every=3600, name="bad", data=secret, remove_on_fail=True)
    queue.upsert_job_scheduler("Straße", pattern="0 0 1 1 *")
    worker = Worker(redis_url, prefix=prefix)
    worker.register("jobs", handler)
    worker.run(burst=True)


def outcomes(caller, **wanted):
    rows = list_schedulers(caller, **wanted).items
    return {row.id: row.last_run and row.last_run.outcome for row in rows}


def test_the_last_outcome_is_known_also_of_a_run_that_was_not_kept(caller, queue, ran):
    assert outcomes(caller) == {
        "good": "completed",
        "broken": "failed",
        "tidy": "completed",
        "gone": "failed",
        "Straße": None,
    }
    [broken] = list_schedulers(caller, q="broken").items
    assert "No access" in broken.last_run.error and "hunter2" not in broken.last_run.error
    queue.clean("failed")
    assert outcomes(caller, q="broken") == {"broken": "unknown"}


def test_the_last_run_of_a_node_worker(caller, queue, node):
    queue.upsert_job_scheduler("tick", every=3600)
    worker = node.queue("jobs").worker("fail")
    wait_until(lambda: outcomes(caller) == {"tick": "failed"})
    worker.close(force=True)


def test_the_filter_in_every_interface(ran, queue, administrator, session_client, token_client):
    queue.pause_job_scheduler("good")
    api, web = Api(token_client(administrator)), session_client(administrator)
    for q, status, expected in [
        ("", "failed", ["broken", "gone"]),
        ("BAD", "", ["broken", "gone"]),
        ("strasse", "", ["Straße"]),
        ("o", "paused", ["good"]),
        ("nothing", "", []),
    ]:
        rows = api.get(f"/schedulers?q={q}&status={status}")["results"]
        page = web.get(link("schedulers", q=q, status=status)).context["schedulers"]
        admin = web.get("/admin/queuedeck/scheduler/", {"q": q, "health": status}).context["cl"]
        assert [row["id"] for row in rows] == [row.id for row in page] == expected
        assert [row.view.id for row in admin.result_list] == expected


def store_schedulers(raw, queue, count):
    key, due = ops.ref(queue).key, now_ms() + 3_600_000
    with raw.pipeline(transaction=False) as pipe:
        pipe.hset(key("meta"), "opts.maxLenEvents", 10000)
        for number in range(count):
            name, at = f"s{number:05}", due + number * 7919 % count
            pipe.zadd(key("repeat"), {name: at})
            pipe.hset(key(f"repeat:{name}"), mapping={"name": "job", "every": 60000, "ic": 1})
            pipe.zadd(key("delayed"), {f"repeat:{name}:{at}": at * 4096})
        pipe.execute()


def test_pages_and_filters_miss_none_across_slices(caller, raw, queue, monkeypatch):
    monkeypatch.setattr(surveying, "SLICE_IDS", 40)
    monkeypatch.setattr(surveying, "SLICE_HASHES", 40)
    store_schedulers(raw, queue, 130)
    for q in ("", "1"):
        ids, cursor = [], None
        while page := list_schedulers(caller, cursor=cursor, limit=17, q=q):
            ids += [row.id for row in page.items]
            if not (cursor := page.next):
                break
        assert ids == [name for n in range(130) if q in (name := f"s{n:05}")]


def test_ten_times_the_schedulers_send_no_more(caller, raw, connection):
    def sent(name, count):
        store_schedulers(raw, queue := connection.queue(name), count)
        list_schedulers(caller, name, limit=50)  # Loads the scripts.
        before = raw.info("stats")["total_net_output_bytes"]
        list_schedulers(caller, name, limit=50)
        assert ops.run(queue, surveying.count_by_health, count) == {"ok": count}
        return raw.info("stats")["total_net_output_bytes"] - before

    assert sent("many", 3000) < 1.1 * sent("some", 300)


def test_the_count_by_health_agrees_with_each_scheduler(raw, queue, ran):
    queue.pause_job_scheduler("good")
    queue.upsert_job_scheduler("once", every=60, limit=1)
    queue.cancel_job(queue.get_job_scheduler("once").pending_job_id)
    raw.delete(ops.ref(queue).key(lost := queue.get_job_scheduler("tidy").pending_job_id))
    raw.zrem(ops.ref(queue).key("delayed"), lost)
    key, due = ops.ref(queue).key, now_ms() - 3_600_000
    raw.zadd(key("repeat"), {"broken": due})
    raw.hset(key(f"repeat:broken:{due}"), "timestamp", due)
    raw.lpush(key("wait"), f"repeat:broken:{due}")
    expected = {"ok": 2, "paused": 1, "ended": 1, "lost": 1, "overdue": 1}
    assert Counter(one.health for one in queue.all_job_schedulers()) == expected
    assert ops.run(queue, surveying.count_by_health, 6) == expected
