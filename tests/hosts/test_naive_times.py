"""With USE_TZ = False, every time is still the right instant and says its offset."""

import re
from datetime import UTC, datetime, timedelta
from io import StringIO

import pytest
from django.core.management import call_command
from django.utils import timezone

from queuedeck.models import Token
from queuedeck.models.operations import Operation
from tests.api.client import Api
from tests.queuecore.ops.helpers import fail_next

TIME = re.compile(r'"(\d{4}-\d\d-\d\dT[^"]*)"')


@pytest.fixture(autouse=True)
def naive(db, settings):
    settings.USE_TZ, settings.TIME_ZONE = False, "America/New_York"


def test_every_time_in_an_answer_is_the_present_with_an_offset(api, queue):
    queue.add("n")
    fail_next(queue)
    retry = {"action": "retry", "queue": "jobs", "state": "failed"}
    answers = [api.send("POST", "/operations", retry), api.send("POST", "/tokens", {})]
    api.delete(f"/tokens/{Token.objects.first().pk}")
    lists = ("/operations", "/audit", "/tokens", "/queues/jobs/jobs/1")
    for answer in (*answers, *(api.send("GET", url) for url in lists)):
        times = [datetime.fromisoformat(text) for text in TIME.findall(answer.text)]
        assert times and all(abs(datetime.now(UTC) - at) < timedelta(minutes=10) for at in times)
    assert queue.counts()["waiting"] == 1


@pytest.mark.parametrize("at", ["2040-11-04T05:30:00+00:00", "2040-11-04T06:30:00+00:00"])
def test_a_bulk_reschedule_into_either_pass_of_a_repeated_hour(api, queue, at):
    job = queue.add("n")
    body = {"action": "reschedule", "queue": "jobs", "state": "waiting", "run_at": at}
    assert api.post("/operations", body, 202)["changed"] == 1
    assert queue.get_job(job.id).run_at == datetime.fromisoformat(at)


def test_the_zone_that_a_user_chose_moves_nothing_that_is_stored(api, queue):
    queue.add("n")
    soon = datetime.now(UTC).replace(microsecond=0) + timedelta(hours=1)
    with timezone.override("Asia/Tokyo"):
        api.post("/tokens", {"name": "short", "expires_at": soon.isoformat()}, 201)
        api.post("/operations", {"action": "cancel", "queue": "jobs", "state": "waiting"}, 202)
        assert api.get("/audit", before=soon.isoformat(), action="bulk_cancel")["results"]
        assert not api.get("/audit", after=soon.isoformat())["results"]
    assert Token.objects.get(name="short").expires_at == soon
    assert Operation.objects.get().as_of < soon


def test_a_token_lasts_until_its_time(deck, administrator, client):
    def status(minutes):
        _, secret = Token.issue(administrator, "", datetime.now(UTC) + timedelta(minutes=minutes))
        headers = {"Authorization": f"Bearer {secret}"}
        return Api(client).send("GET", "/tokens", headers=headers).status_code

    assert (status(10), status(-10)) == (200, 401)
    call_command("queuedeck_token", "robot", "--days=2", stdout=StringIO())
    left = Token.objects.get(name="command line").expires_at - datetime.now(UTC)
    assert round(left / timedelta(hours=1)) == 48
