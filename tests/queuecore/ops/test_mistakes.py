"""Calls as a newcomer might spell them either work, or say what is wrong and change nothing."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from queuecore import InvalidInput, Limits, RawJson, ops
from queuecore.ops.inspect.reading import read_jobs
from tests.queuecore.ops.helpers import fill, finish_all, nonzero_counts


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda q: q.change_jobs("delete", "12"), "ids must be a list, not str"),
        (lambda q: q.change_jobs("delete", None), "ids must be a list"),
        (lambda q: q.change_jobs(["delete"], ["1"]), "action must be one of"),
        (lambda q: q.recover("12"), "ids must be a list"),
        (lambda q: ops.run(q, read_jobs, "12"), "ids must be a list"),
        (lambda q: q.get_jobs(5), "states must be a list"),
        (lambda q: q.list_jobs("waiting", field_bytes="1k"), "field_bytes must be a whole"),
        (lambda q: q.get_children("1", limit="5"), "limit must be a whole"),
        (lambda q: q.get_counts_per_priority(1), "priorities must be a list"),
        (lambda q: q.add("x", RawJson(b"{}")), "RawJson takes text, not bytes"),
        (lambda q: q.add_flow({"name": "x", 1: 2}), "names of options must be text"),
        (lambda q: q.create_job({1: 2}), "names of options must be text"),
        (lambda q: q.create_job({"opts": 5}), "opts must be an object"),
        (lambda q: q.create_job({"retryMax": 5}), "Did you mean retry_max"),
        (lambda q: q.create_job(retry_delay="5"), "retry_delay must be a timedelta"),
        (lambda q: q.create_job({"job_id": "a"}, 3), "cannot share one job_id"),
        (lambda q: Limits(page_rows="5"), "page_rows must be a whole"),
    ],
)
def test_a_mistake_is_named(queue, call, message):
    fill(queue, 12)
    with pytest.raises(InvalidInput, match=message):
        call(queue)
    assert nonzero_counts(queue) == {"waiting": 12}


def test_a_draft_takes_its_options_as_keywords(queue):
    assert queue.create_job(priority="high").priority == "high"
    assert [draft.retry_max for draft in queue.create_job(2, retry_max=1)] == [1, 1]
    assert queue.create_job(job_id="mine", opts=None).id == "mine"


def test_bands_can_be_copied_from_another_queue(queue, connection):
    queue.set_bands({"vip": 10, "free": 20})
    connection.queue("other").set_bands(queue.get_bands())
    assert connection.queue("other").get_bands() == queue.get_bands()


def test_the_two_passes_of_a_repeated_hour_are_different_times(queue):
    first = datetime(2040, 10, 28, 2, 30, tzinfo=ZoneInfo("Europe/Berlin"))
    early, late = (queue.add("x", run_at=first.replace(fold=fold)) for fold in (0, 1))
    assert (late.run_at - early.run_at).total_seconds() == 3600


def test_a_priority_name_given_to_a_waiting_job_is_ahead_of_later_plain_jobs(queue):
    queue.change_priority(queue.add("urgent").id, "high")
    queue.add("plain")
    assert finish_all(queue) == ["urgent", "plain"]
