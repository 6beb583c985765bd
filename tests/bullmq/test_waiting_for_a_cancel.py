"""BullMQ's waitUntilFinished looks once in `completed` and `failed`, then follows the events."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.bullmq.versions import NODE
from tests.support import wait_until
from tests.support.node import NodeError

pytestmark = pytest.mark.parametrize("package", NODE)


def test_a_wait_that_has_begun_rejects(peer, package, queue):
    job = queue.add("x")
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(peer(package).queue("jobs").wait_until_finished, job.id, 30_000)

        def cancel_again():
            """Until the wait has begun, a cancel goes unheard."""
            queue.cancel_job(job.id)
            queue.retry_job(job.id)
            return waiting.done()

        wait_until(cancel_again, interval=0.05)
    with pytest.raises(NodeError, match="(?i)cancel"):
        waiting.result()


def test_a_later_wait_hears_nothing(peer, package, queue):
    """Only a place in `failed` could tell it, and BullMQ's retry-all would then revive the job."""
    job = queue.add("x")
    queue.cancel_job(job.id)
    with pytest.raises(NodeError, match="timed out"):
        peer(package).queue("jobs").wait_until_finished(job.id, 50)
