"""`get_result` gives back the times that `enqueue` had."""

from datetime import UTC, datetime, timedelta

import pytest
from django.db import transaction
from django.utils import timezone

from queuedeck.jobs import get_queue
from queuedeck.testing import capture_jobs

pytestmark = pytest.mark.django_db(transaction=True)


@pytest.fixture(params=[True, False], ids=["aware", "naive"], autouse=True)
def use_tz(request, settings, shop):
    settings.USE_TZ, settings.TIME_ZONE = request.param, "Asia/Kolkata"


def times(result):
    return result.enqueued_at, result.task.run_after


def in_an_hour():
    return timezone.now().replace(microsecond=123_456) + timedelta(hours=1)


def test_they_stay_the_same_until_the_task_has_run(shop, work):
    later, before = in_an_hour(), timezone.now() - timedelta(seconds=1)
    result = shop.note.using(run_after=later).enqueue("later")
    assert before <= result.enqueued_at <= timezone.now()
    assert times(shop.note.get_result(result.id)) == (result.enqueued_at, later)

    get_queue("default").promote_job(result.id.partition(":")[2])
    work()
    found = shop.note.get_result(result.id)
    assert found.is_finished and times(found) == (result.enqueued_at, later)


@pytest.mark.parametrize("is_deferred", [False, True])
def test_they_are_the_same_in_the_outbox_and_after_it(shop, is_deferred):
    later = in_an_hour() if is_deferred else None
    with transaction.atomic():
        result = shop.note.using(run_after=later).enqueue("held")
        assert result.enqueued_at
        assert times(shop.note.get_result(result.id)) == (result.enqueued_at, later)
    assert times(shop.note.get_result(result.id)) == (result.enqueued_at, later)


def test_they_are_the_same_for_captured_jobs(shop):
    with capture_jobs():
        result = shop.note.using(run_after=in_an_hour()).enqueue("captured")
        assert times(shop.note.get_result(result.id)) == times(result)


@pytest.mark.parametrize("opts", [{}, {"taskTimes": 5}, {"taskTimes": {"runAfter": "soon"}}])
def test_a_task_added_as_a_plain_job_has_its_run_at(shop, opts):
    at = datetime(2040, 1, 1, tzinfo=UTC)
    job = get_queue("default").add(shop.note.module_path, {"args": ["x"]}, run_at=at, opts=opts)
    assert shop.note.get_result(f"default:{job.id}").task.run_after.astimezone(UTC) == at
