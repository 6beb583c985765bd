"""A queue of classic Bull is recognised, named as unsupported, and never changed."""

from contextlib import closing

import pytest
from django.db import transaction

from queuecore import Connection, UnsupportedQueue, Worker, ops
from queuecore.ops.inspect.status import exists
from queuedeck.duties import Turn, find_duties
from queuedeck.models.operations import Operation
from queuedeck.services.actions import perform
from queuedeck.services.known_queues import queue_names
from tests.api.entrances import all_entrances
from tests.api.permissions import READ_ONLY
from tests.api.world import QUEUE, build_world
from tests.bullmq.moves import HOUR
from tests.bullmq.stored import Stored
from tests.bullmq.versions import ALL
from tests.queuecore.ops.helpers import claim, fail_next
from tests.queuecore.transport.helpers import working
from tests.support import wait_until
from tests.support.redis_server import RedisServer

NAMED = "belongs to classic Bull"
LARGE = "x" * (2 << 20)


def fill_classic(bull, name):
    """With the job ids that the entrances act on."""
    theirs = bull.queue(name)
    theirs.add({"error": "no"}, {"jobId": "broken"})
    theirs.worker("obey")
    wait_until(theirs.getFailedCount)
    bull.close()
    theirs.add({}, {"jobId": "ready"})
    theirs.add({}, {"jobId": "later", "delay": HOUR})
    theirs.add({}, {"repeat": {"cron": "0 9 1 * *"}})
    return theirs


@pytest.fixture
def theirs(peer):
    return fill_classic(peer("bull"), "jobs")


def dump(raw, queue):
    keys = Stored(raw, ops.ref(queue).base).keys
    keys.pop("stalled-check", None)  # Bull's own, which expires.
    return keys, raw.exists(ops.ref(queue).key("ext:receipts"))


@pytest.fixture
def unchanged(theirs, raw, queue):
    before = dump(raw, queue)
    yield
    assert dump(raw, queue) == before


CHANGES = {
    "add": lambda q: q.add("x"),
    "add large": lambda q: q.add("x", LARGE),
    "add many": lambda q: q.add_bulk([{"name": "x"}] * 3000),
    "claim": claim,
    "retry": lambda q: q.retry_job("broken"),
    "retry all": lambda q: q.retry_jobs(),
    "cancel": lambda q: q.cancel_job("ready"),
    "remove": lambda q: q.remove_job("ready"),
    "promote all": lambda q: q.promote_jobs(),
    "edit": lambda q: q.update_data("ready", 1),
    "edit large": lambda q: q.update_data("ready", LARGE),
    "log": lambda q: q.add_job_log("ready", "line"),
    "pause": lambda q: q.pause(),
    "resume": lambda q: q.resume(),
    "hold": lambda q: q.rate_limit(5),
    "set concurrency": lambda q: q.set_global_concurrency(1),
    "set retention": lambda q: q.set_retention("failed", count=0),
    "clean": lambda q: q.clean("failed"),
    "drain": lambda q: q.drain(),
    "obliterate": lambda q: q.obliterate(force=True),
    "schedule": lambda q: q.upsert_job_scheduler("s", every=60),
}


def test_python_refuses_every_change(unchanged, queue, subtests):
    assert queue.status().classic
    for name, change in CHANGES.items():
        with subtests.test(name), pytest.raises(UnsupportedQueue, match=f"jobs {NAMED}"):
            change(queue)


@pytest.mark.parametrize("width", [1, 3000])
def test_a_flow_that_reaches_into_it_adds_nothing(unchanged, connection, width):
    home = connection.queue("home")
    children = [*[{"name": "child"}] * width, {"name": "stray", "queue": "jobs"}]
    with pytest.raises(UnsupportedQueue):
        home.add_flow({"name": "parent", "children": children})
    assert not ops.run(home, exists)


def test_a_worker_says_so_and_serves_its_other_queues(
    unchanged, connection, redis_url, prefix, caplog
):
    other = connection.queue("other")
    with working(redis_url, prefix, "jobs", "other") as runs:
        assert other.wait_for_result(other.add("x", 7).id, 30) == 7
        wait_until(lambda: NAMED in caplog.text)
    assert runs == [("other", "1")]


def test_a_burst_worker_fails(unchanged, redis_url, prefix):
    worker = Worker(redis_url, prefix=prefix)
    worker.register("jobs", print)
    with pytest.raises(UnsupportedQueue):
        worker.run(burst=True)


def test_duties_pass_it_by(unchanged, deck):
    assert queue_names() == ["jobs"]
    for duty in find_duties().values():
        duty.run(Turn())


def test_a_bulk_operation_on_all_queues_skips_it(unchanged, connection, caller):
    other = connection.queue("other")
    other.add("x")
    fail_next(other)
    perform(caller, "bulk_retry", arguments={"state": "failed"})
    wait_until(lambda: Operation.objects.get().status == "done")
    operation = Operation.objects.get()
    assert (operation.changed, operation.skipped) == (1, 1) and NAMED in str(operation.reasons)


@pytest.mark.parametrize("paused", [False, True])
def test_every_interface_names_it(theirs, administrator, session_client, token_client, paused):
    if paused:
        theirs.pause()
    view = token_client(administrator).get("/api/v1/queues/jobs").json()
    assert [blocker["code"] for blocker in view["blockers"]] == ["unsupported"]
    browser = session_client(administrator)
    for url in ("/queues/jobs", "/queues/jobs/jobs/broken", "/admin/queuedeck/queue/jobs/change/"):
        assert NAMED in browser.get(url).text, url
    assert ">Unsupported</span>" in browser.get("/").text
    refusal = token_client(administrator).post("/api/v1/queues/jobs/jobs/broken/retry")
    assert (refusal.status_code, refusal.json()["code"]) == (409, "unsupported_queue")


def test_no_entrance_changes_it(
    peer, deck, prefix, administrator, token_client, session_client, subtests
):
    token, session = token_client(administrator), session_client(administrator)
    with (
        RedisServer() as server,
        server.client() as raw,
        closing(Connection(server.url, prefix=prefix)) as connection,
    ):
        deck(REDIS_URL=server.url)
        world = build_world(connection, raw, administrator)
        raw.flushall()
        fill_classic(peer("bull").at(server.url), QUEUE)
        peer("bull").close()
        before = dump(raw, queue := connection.queue(QUEUE))
        for entrance in all_entrances(world):
            with subtests.test(str(entrance)), transaction.atomic():
                response = entrance.enter(token if entrance.front == "api" else session)
                response.getvalue()
                transaction.set_rollback(True)
                assert response.status_code < 500 and dump(raw, queue) == before
                if (
                    f"/api/v1/queues/{QUEUE}" in entrance.url
                    and entrance.permission not in READ_ONLY
                    and "/outbox" not in entrance.url  # Its entries are rows in SQL.
                ):
                    assert response.status_code >= 400


def test_a_paused_one_with_no_job_yet_is_recognised(peer, queue):
    peer("bull").queue("jobs").pause()
    assert queue.status().classic


@pytest.mark.parametrize("package", ALL)
def test_no_bullmq_queue_is_taken_for_one(peer, package, connection, raw):
    bullmq = peer(package)
    bullmq.queue("added", skipMetasUpdate=True).add("x", {})
    child = {"name": "c", "queueName": "child", "data": {}}
    bullmq.flows.add({"name": "p", "queueName": "parent", "data": {}, "children": [child]})
    for queue in map(connection.queue, ("added", "parent", "child")):
        raw.delete(ops.ref(queue).key("events"))  # As operators do, to free memory.
        assert not queue.status().classic
