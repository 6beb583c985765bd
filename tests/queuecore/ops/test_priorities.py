import os
import uuid
from datetime import timedelta

import pytest

from queuecore import InvalidInput, ops
from queuecore.ops.inspect.status import exists
from tests.queuecore.ops.helpers import complete_next, finish_all

TIERS = [("vip", 1000), ("pro", 1000), ("basic", 1000), ("free", 5000)]


def test_bands_give_out_their_own_ranges(queue, connection):
    queue.set_bands(TIERS)
    producer = connection.queue("jobs")
    assert producer.add("x", band="vip").priority == 1
    assert producer.add("x", band="pro", priority=2, attempts=4).priority == 1001
    assert producer.add("x", band="pro", delay=60, job_id="kept").state == "delayed"
    assert producer.add("no band").priority == 3001
    assert [(b.name, b.offset, b.count) for b in queue.get_bands()] == [
        ("vip", 0, 1),
        ("pro", 1000, 1),
        ("basic", 2000, 0),
        ("free", 3000, 1),
    ]


def test_what_a_banded_queue_refuses(queue):
    with pytest.raises(InvalidInput, match="2,097,151"):
        queue.set_bands([("a", 2_097_151), ("b", 1)])
    queue.set_bands(TIERS)
    with pytest.raises(InvalidInput, match="no band 'gold'"):
        queue.add("x", band="gold")
    with pytest.raises(InvalidInput, match="has bands"):
        queue.add("x", priority="high")
    with pytest.raises(InvalidInput, match="has bands"):
        queue.add_job(queue.create_job({"priority": "high"}))
    (draft,) = queue.add_job(queue.create_job())
    assert queue.get_job(draft.id).priority == 3001


def test_a_band_wraps_only_once_it_is_empty(queue):
    queue.set_bands([("narrow", 3)])
    assert [job.priority for job in queue.add_bulk([{"name": n} for n in "abcd"])] == [1, 2, 3, 3]
    complete_next(queue)
    assert queue.add("e").priority == 3
    assert finish_all(queue) == list("bcde")
    assert queue.add("f").priority == 1


def test_the_first_named_priority_makes_plain_jobs_normal(queue):
    queue.add("numbered", priority=30)
    assert queue.status().default_priority is None
    queue.add("low", priority="low")
    queue.add("plain")
    queue.add("high", priority="high")
    queue.add("lifo", lifo=True)
    assert finish_all(queue) == ["lifo", "high", "numbered", "plain", "low"]


def test_a_draft_exists_only_once_it_is_added(queue):
    draft = queue.create_job()
    assert uuid.UUID(draft.id)
    defaults = (draft.status, draft.priority, draft.timeout, draft.retry_delay, draft.retry_max)
    assert defaults == ("created", "normal", 300, 600, 3)
    draft.recipient = "user-7@example.com"
    assert not ops.run(queue, exists)

    (saved,) = queue.add_job(draft.set_payload([1]))
    assert (saved.status, saved.recipient) == ("waiting", "user-7@example.com")
    assert f":{os.getpid()}:" in saved.queue_id
    job = queue.get_job(draft.id)
    assert job.data == {"recipient": "user-7@example.com", "payload": [1]}
    assert (job.attempts, job.priority, job.timeout) == (4, 40, timedelta(seconds=300))
    assert job.opts["backoff"] == {"type": "fixed", "delay": 600_000}


def test_drafts_in_batches(queue):
    assert len(queue.create_job(1)) == 1
    drafts = queue.create_job({"priority": "high"}, 3)
    assert [queue.get_job(d.id).priority for d in queue.add_job(drafts)] == [20, 20, 20]
    for count in (0, -1, 1.5, True):
        with pytest.raises(InvalidInput, match="integer above 0"):
            queue.create_job({}, count)


def test_a_band_of_delayed_jobs_stays_first_in_first_out(queue):
    queue.set_bands({"only": 2})
    for name in "abcde":
        queue.add(name, run_at="2040-01-01T00:00Z")
    queue.promote_jobs()
    assert finish_all(queue) == list("abcde")
