from contextlib import suppress

import pytest
from django.db import transaction

from queuedeck.jobs import get_queue
from queuedeck.testing import capture_jobs


@pytest.fixture
def jobs(shop, deck, tmp_path):
    deck(REDIS_URL=f"unix://{tmp_path}/none")
    with capture_jobs() as captured:
        yield captured


def test_asserting_on_what_was_enqueued(shop, jobs):
    shop.note.enqueue("a", times=2)
    get_queue("parcels").add("ship", {"order": 7}, delay=60)
    assert (len(jobs), jobs[1].opts["delay"], shop.calls) == (2, 60_000, [])
    jobs.assert_task(shop.note, "a", times=2)
    jobs.assert_job("parcels", "ship", {"order": 7})
    with pytest.raises(AssertionError, match=r'found 0(.|\n)*"times":2'):
        jobs.assert_task(shop.note, "a")


def test_a_rolled_back_job_is_not_there(shop, jobs):
    with suppress(KeyError), transaction.atomic():
        shop.note.enqueue("undone")
        raise KeyError
    assert (list(jobs), jobs.run()) == ([], [])


def test_running_inline_follows_the_jobs_that_jobs_add(shop, jobs):
    shop.chain.enqueue()
    result = shop.note_later.enqueue("async")
    assert jobs.run() == [None, "async", ["chained"], "shipped 7"]
    assert jobs.run() == []
    result.refresh()
    assert result.return_value == "async"


def test_children_run_before_their_parent(shop, jobs):
    child = {"name": "ship", "queue": "parcels", "data": {"order": 1}}
    parent = {"name": shop.note.module_path, "data": {"args": ["last"]}, "children": [child]}
    get_queue("default").add_flow(parent)
    assert jobs.run() == ["shipped 1", ["last"]]


def test_a_failure_is_raised(shop, jobs):
    result = shop.flaky.enqueue(1)
    with pytest.raises(shop.OutOfStock):
        jobs.run()
    result.refresh()
    assert result.errors[0].exception_class is shop.OutOfStock
