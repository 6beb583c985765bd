import threading

import pytest

from queuecore import Worker
from tests.support import wait_until


@pytest.fixture
def running(redis_url, prefix, queue, api):
    queue.add("first")
    worker = Worker(redis_url, prefix=prefix, name="box-1")
    worker.register("jobs", lambda job: "done", concurrency=2, attempts=3)
    thread = threading.Thread(target=worker.run)
    thread.start()
    yield thread
    worker.stop()
    thread.join()


def test_a_worker_is_listed_and_obeys(api, running):
    [worker] = wait_until(lambda: api.get("/workers", queue="jobs")["results"])
    assert (worker["name"], worker["queues"], worker["concurrency"]) == ("box-1", ["jobs"], 2)
    assert worker["loads"][0]["handlers"][0]["attempts"] == 3
    url = worker["url"]

    def shows(**fields):
        wait_until(lambda: fields.items() <= api.get(url).items(), interval=0.05)

    api.put(f"{url}/concurrency", {"concurrency": 5, "queue": "jobs"}, 202)
    api.post(f"{url}/pause", status=202)
    shows(state="paused", concurrency=5)
    api.post(f"{url}/resume", status=202)
    shows(state="running")
    api.post(f"{url}/stop", status=202)
    wait_until(lambda: not running.is_alive())
    api.get(url, 404)


def test_a_node_worker_is_listed_but_cannot_be_controlled(api, node):
    node.queue("jobs").add("first", {})
    node.queue("jobs").worker("complete")
    [worker] = wait_until(lambda: api.get("/workers", queue="jobs")["results"], interval=0.05)
    assert (worker["kind"], worker["actions"]) == ("bullmq", [])
    assert "BullMQ" in api.post(f"{worker['url']}/pause", status=400)["detail"]
