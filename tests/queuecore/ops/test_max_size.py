"""A queue's maximum size, on every path that adds."""

import pickle
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from queuecore import InvalidInput, QueueFull, ops
from queuecore.model.states import UNFINISHED
from queuecore.ops.produce.adding import add_bulk, add_entries
from queuecore.ops.produce.flow_adding import add_flow
from queuecore.ops.produce.importing import ImportedJob, import_jobs
from queuecore.ops.produce.plans import make_entries
from tests.queuecore.ops.helpers import (
    claim,
    complete_next,
    fail_next,
    fill,
    finish_all,
    keys_of,
    watched,
)


def size(queue):
    return sum(count for state, count in queue.counts().items() if state in UNFINISHED)


def jobs(count, **options):
    return [{"name": str(n), **options} for n in range(count)]


PATHS = {
    "add": lambda queue: queue.add("job"),
    "delayed": lambda queue: queue.add("job", delay=60),
    "prioritized": lambda queue: queue.add("job", priority=3),
    "own id": lambda queue: queue.add("job", job_id="new"),
    "deduplicated": lambda queue: queue.add("job", deduplication="new"),
    "bulk": lambda queue: queue.add_bulk(jobs(2)),
    "long bulk": lambda queue: queue.add_bulk(jobs(1001), "key"),
    "draft": lambda queue: queue.add_job(queue.create_job()),
    "flow": lambda queue: queue.add_flow({"name": "a", "children": jobs(1)}),
    "import": lambda queue: ops.run(queue, import_jobs, [ImportedJob("jobs", {"name": "a"})]),
    "command": lambda queue: queue.command({"cmd": "add", "jobData": {}}),
}


@pytest.mark.parametrize("path", PATHS)
def test_a_full_queue_refuses_every_add_and_changes_nothing(queue, raw, path):
    queue.set_max_size(2)
    fill(queue, 2)
    before = keys_of(raw, queue), raw.get(ops.ref(queue).key("id"))
    with pytest.raises(QueueFull, match="jobs is full: its maximum size is 2") as raised:
        PATHS[path](queue)
    error = pickle.loads(pickle.dumps(raised.value))
    assert (error.queue, error.group, error.max_size, error.stored) == ("jobs", None, 2, [])
    assert (keys_of(raw, queue), raw.get(ops.ref(queue).key("id"))) == before
    queue.set_max_size(None)
    PATHS[path](queue)
    assert size(queue) > 2


def test_every_unfinished_job_takes_room_and_no_finished_one(queue):
    queue.set_max_size(5)
    fill(queue, 3)
    complete_next(queue), fail_next(queue), claim(queue)
    queue.add("later", delay=60)
    queue.add("ranked", priority=2)
    queue.pause()
    queue.add_flow({"name": "parent", "children": jobs(1)})
    assert queue.status().max_size == size(queue) == 5
    with pytest.raises(QueueFull):
        queue.add("one more")


def test_racing_producers_never_pass_the_limit(queue):
    def produce(seed):
        chance, stored = random.Random(seed), 0
        for count in [*(chance.randint(1, 7) for _ in range(6)), *[1] * 7]:
            with suppress(QueueFull):
                stored += len(queue.add_bulk(jobs(count)))
        return stored

    queue.set_max_size(100)
    with ThreadPoolExecutor(16) as pool:
        assert sum(pool.map(produce, range(16))) == size(queue) == 100


def test_a_duplicate_needs_no_room(queue):
    queue.set_max_size(3)
    queue.add_bulk(jobs(4, job_id="one") + jobs(4, deduplication="two"))
    debounced = {"deduplication": {"id": "three", "replace": True}, "delay": 60}
    queue.add("old", **debounced)
    assert queue.add("again", job_id="one").state is None
    assert queue.add("again", deduplication="two").state is None
    assert queue.add("new", **debounced).state == "delayed"
    assert size(queue) == 3


@pytest.mark.parametrize("count", [20, 2500])
def test_a_bulk_add_that_does_not_fit_stores_nothing(queue, count):
    queue.set_max_size(count)
    queue.add("first")
    with pytest.raises(QueueFull, match=f"room for {count - 1:,} of {count:,} new jobs"):
        queue.add_bulk(jobs(count), "key")
    assert size(queue) == 1
    complete_next(queue)
    ids = [job.id for job in queue.add_bulk(jobs(count), "key")]
    assert [job.id for job in queue.add_bulk(jobs(count), "key")] == ids
    assert size(queue) == count


def overtaken(queue, steps):
    """Runs the steps while another producer takes one place after their first 1,000 jobs."""

    def take_a_place(*_):
        if size(queue) == 1000:
            queue.add("other", delay=60)

    with pytest.raises(QueueFull, match="first 1000 of 1500 jobs were stored") as raised:
        watched(queue, steps, take_a_place)
    return raised.value


def test_a_long_add_that_is_overtaken_says_what_it_stored(queue):
    queue.set_max_size(1500)
    error = overtaken(queue, add_bulk(ops.ref(queue), jobs(1500), "key"))
    assert [job.name for job in error.stored] == finish_all(queue) == [*map(str, range(1000))]
    queue.add_bulk(jobs(1500), "key")
    assert finish_all(queue) == [*map(str, range(1000, 1500))]


def test_a_long_flow_that_is_overtaken_can_be_completed(queue):
    queue.set_max_size(1500)
    tree = {"name": "root", "job_id": "root", "children": jobs(1499, remove_on_complete=True)}
    assert "job_id 'root'" in str(overtaken(queue, add_flow(ops.ref(queue), tree)))
    assert len(finish_all(queue)) == 999
    queue.set_max_size(502)
    queue.add_flow(tree)
    assert finish_all(queue) == [*map(str, range(999, 1499)), "root"]


@pytest.mark.parametrize("count", [2, 1200])
def test_one_full_queue_refuses_a_whole_flow_or_import(connection, queue, count):
    small = connection.queue("small")
    small.set_max_size(1)
    with pytest.raises(QueueFull, match="queue small has room for 1 of 2"):
        queue.add_flow({"name": "root", "children": jobs(count) + jobs(2, queue="small")})
    lines = [ImportedJob(name, {"name": "a"}) for name in ["jobs"] * count + ["small"] * 2]
    with pytest.raises(QueueFull, match="queue small has room for 1 of 2"):
        ops.run(queue, import_jobs, lines)
    assert size(queue) == size(small) == 0


def test_filling_gets_many_jobs_through_a_small_queue_once_each(queue):
    queue.set_max_size(450)
    entries, names = make_entries(ops.ref(queue), jobs(1300, remove_on_complete=True)), []
    for stored in (450, 900):
        with pytest.raises(QueueFull) as raised:
            ops.run(queue, add_entries, entries, "key", fill=True)
        assert (len(raised.value.stored), size(queue)) == (stored, 450)
        names += finish_all(queue)
    assert len(ops.run(queue, add_entries, entries, "key", fill=True)) == 1300
    assert names + finish_all(queue) == [*map(str, range(1300))]


def test_schedules_and_retries_are_never_refused(queue):
    queue.set_max_size(1)
    queue.add("fails")
    failed = fail_next(queue)
    queue.add("fills")
    queue.retry_job(failed.id)
    queue.upsert_job_scheduler("tick", every=60)
    assert size(queue) == 3
    with pytest.raises(QueueFull):
        queue.run_job_scheduler("tick")


@pytest.mark.parametrize("bad", [0, -1, 1.5, "10", True])
def test_a_maximum_size_is_a_whole_number_above_zero(queue, bad):
    with pytest.raises(InvalidInput, match="max_size"):
        queue.set_max_size(bad)
