"""Large queues. Work per call is judged by what a call changes, never by the clock."""

import random

import pytest

from queuecore import LimitExceeded, ops
from queuecore.ops.consume.leases import queue_leases
from queuecore.ops.manage.cleaning import clean
from tests.queuecore.ops.helpers import claim, complete_next, fill, finish_all, nonzero_counts


def test_cleaning_200_000_jobs_takes_many_small_calls(queue):
    queue.add_bulk([{"name": "x", "data": None}] * 200_000)
    slices = []
    assert ops.run(queue, clean, "waiting", found=lambda ids: slices.append(len(ids))) == 200_000
    assert max(slices) <= 1000
    assert nonzero_counts(queue) == {}


def test_trimming_is_capped_per_finish(queue, raw):
    raw.zadd(ops.ref(queue).key("completed"), {f"old-{n}": n for n in range(50_000)})
    queue.add("x", remove_on_complete=10)
    complete_next(queue)
    assert 49_000 < queue.counts()["completed"] < 50_000


def test_a_listing_without_a_range_is_refused_rather_than_cut(queue, raw):
    raw.zadd(ops.ref(queue).key("failed"), {str(n): n for n in range(100_000)})
    with pytest.raises(LimitExceeded, match="100,000 rows, over the limit of 1,000"):
        queue.get_jobs("failed")
    with pytest.raises(LimitExceeded, match="limit of 1,000"):
        queue.list_jobs("failed", limit=1001)


def test_10_000_jobs_are_recovered_and_retried_at_once(queue, raw):
    ids = [job.id for job in fill(queue, 10_000)]
    while claim(queue, 500):
        pass
    raw.delete(*(ops.ref(queue).key(f"{job_id}:lock") for job_id in ids))
    assert len(queue.recover().requeued) == 10_000
    assert finish_all(queue, failing=True) == [str(n) for n in range(10_000)]
    assert queue.change_jobs("retry", ids).changed == ids
    assert nonzero_counts(queue) == {"waiting": 10_000}


def test_jobs_deep_in_a_long_list_are_found(queue):
    ids = [job.id for job in fill(queue, 20_000)]
    chosen = random.Random(1).sample(ids, 700)
    changes = queue.change_jobs("cancel", [*chosen, "absent"])
    assert (changes.changed, list(changes.skipped)) == (chosen, ["absent"])
    spared = sorted(set(ids) - set(chosen), key=int)
    assert queue.reschedule_job(spared.pop(15_000), delay=60).state == "delayed"
    assert finish_all(queue) == [str(int(job_id) - 1) for job_id in spared]


def test_the_leases_of_many_queues_are_all_listed(connection):
    running = {"idle": 0, "few": 3, "many": 2500}
    for name, count in running.items():
        queue = connection.queue(name)
        fill(queue, count)
        while claim(queue, 500):
            pass
    leases = ops.run(connection, queue_leases, running)
    assert {name: len(found) for name, found in leases.items()} == running
    assert [lease.name for lease in leases["few"]] == ["0", "1", "2"]
