"""A pause is put down to the one who made it, and to nobody else."""

import pytest
from django.urls import reverse

from queuedeck.actions import perform
from queuedeck.models import AuditEntry
from queuedeck.reads.pauses import paused_by
from queuedeck.templatetags.queuedeck_links import link
from tests.pages.helpers import said

MANY_BANDS = {f"band-{number}": 10 for number in range(12)}


@pytest.fixture(params=["small meta", "large meta"])
def origin(request, queue, raw, caller):
    """Redis stores a large hash in no order, so both kinds are tried."""
    queue.add("n")
    if request.param == "large meta":
        queue.set_bands(MANY_BANDS)
        assert raw.object("encoding", queue.meta) in ("hashtable", b"hashtable")
    return lambda: (pause := paused_by(caller, ["jobs"]).get("jobs")) and pause.origin


def test_the_first_of_two_pauses_holds(origin, caller, operator, caller_for, queue, node):
    perform(caller_for(operator), "pause_queue", "jobs", reason="deploy")
    again = perform(caller, "pause_queue", "jobs", reason="me too")
    queue.pause()
    node.queue("jobs").pause()
    assert (origin(), again.message) == ("by ops: deploy", "jobs was paused already.")
    queue.resume()
    perform(caller, "pause_queue", "jobs")
    assert origin() == "by boss"


@pytest.mark.parametrize("client", ["python", "node", "node5"])
def test_a_resume_and_pause_from_outside_is_noticed(origin, caller, queue, client, request):
    outside = queue if client == "python" else request.getfixturevalue(client).queue("jobs")
    perform(caller, "pause_queue", "jobs", reason="deploy")
    outside.resume()
    outside.pause()
    assert origin() == "outside the console"
    perform(caller, "pause_queue", "jobs", reason="me too")
    assert origin() == "outside the console"


def test_a_trimmed_event_stream_blames_nobody(origin, caller, queue, raw, node):
    perform(caller, "pause_queue", "jobs")
    raw.xtrim(queue.key("events"), 0, approximate=False)
    is_large = bool(queue.get_bands())
    assert origin() == (None if is_large else "by boss")
    node.queue("jobs").resume()
    node.queue("jobs").pause()
    raw.xtrim(queue.key("events"), 0, approximate=False)
    assert origin() == (None if is_large else "outside the console")


def test_a_command_pauses_in_its_callers_name(origin, caller):
    perform(caller, "run_command", "jobs", arguments={"message": {"cmd": "pause"}})
    assert origin() == "by boss"


def test_a_pause_from_before_tags_is_not_called_an_outsiders(origin, queue):
    queue.pause()
    assert origin() == "outside the console"
    for actor in ("ann", "bob"):
        AuditEntry.objects.create(actor=actor, action="pause_queue", queue="jobs", outcome="done")
    # As the released version did it: an entry, and at the same moment a pause with no tag.
    AuditEntry.objects.update(at=queue.read_events()[-1].time)
    assert origin() == "by ann"
    queue.resume()
    queue.pause()
    assert origin() is None


def test_rest_says_who_paused(queue, operator, caller, session_client):
    queue.add("n")
    web = session_client(operator)
    assert web.get("/api/v1/queues/jobs").json()["pause"] is None
    perform(caller, "pause_queue", "jobs", reason="deploy")
    pause = web.get("/api/v1/queues/jobs").json()["pause"]
    assert (pause["actor"], pause["reason"]) == ("boss", "deploy")
    assert web.get("/api/v1/queues").json()["results"][0]["pause"] == pause


def test_pages_and_the_admin_say_so(queue, administrator, session_client):
    queue.pause()
    web = session_client(administrator)
    admin = reverse("admin:queuedeck_queue_change", args=["jobs"])
    for url in (link("queue", "jobs"), admin, link("overview")):
        assert "outside the console" in said(web.get(url)), url
