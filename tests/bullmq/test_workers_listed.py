"""Each worker is listed exactly once, whoever made it."""

import pytest

from queuecore import ops
from queuecore.ops.consume import workers
from queuedeck.services.queries.workers import list_workers
from tests.bullmq.helpers import beat
from tests.bullmq.versions import ALL, PYTHON
from tests.queuecore.ops.helpers import fill
from tests.support import wait_until


def listed(queue):
    return ops.client(queue).run(workers.list_workers(ops.client(queue), [queue.name]))


@pytest.mark.parametrize("package", ALL)
def test_idle_workers(peer, package, queue, raw):
    for _ in range(3):
        peer(package).queue("jobs").worker("echo")
    wait_until(
        lambda: (
            sum(c["cmd"] == "bzpopmin" for c in raw.client_list() if queue.prefix in c["name"]) == 3
        )
    )
    assert len(listed(queue)) == 3


@pytest.mark.parametrize("backlog", [3, 30], ids=["with free slots", "full from the start"])
@pytest.mark.parametrize("package", PYTHON)
def test_a_python_worker_with_a_pool_of_connections(peer, package, queue, raw, backlog):
    fill(queue, backlog)
    worker = peer(package).queue("jobs").worker("hold", concurrency=10)
    wait_until(lambda: len(worker.ran()) == min(backlog, 10))
    assert sum(queue.prefix in client["name"] for client in raw.client_list()) > 2
    assert len(listed(queue)) == 1


def test_our_worker_on_a_queue_with_no_job_yet(queue, caller):
    beat(queue)
    assert [worker.queues for worker in list_workers(caller).items] == [["jobs"]]
