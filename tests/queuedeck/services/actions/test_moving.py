"""Moving jobs through each interface, and who may."""

import re
from datetime import timedelta

import pytest
from django.urls import reverse
from django.utils import timezone

from queuecore.errors import NotFound, RedisUnavailable, WrongState
from queuecore.ops.manage import moving
from queuedeck.errors import Forbidden, InvalidArgument
from queuedeck.models import AuditEntry
from queuedeck.models.operations import Operation
from queuedeck.services.actions import ask_first, perform
from queuedeck.services.bulk.operations import get_operation
from queuedeck.services.queries.job_detail import get_job
from tests.api.client import Api
from tests.dashboard.helpers import submit
from tests.queuedeck.admin.test_admin import act, answer
from tests.queuedeck.services.queries.helpers import bulk, failures, store


def names(queue):
    return [job.name for job in queue.get_jobs(ascending=True)]


@pytest.fixture
def other(connection):
    return connection.queue("other")


def test_a_search_moves_to_another_connection_with_a_history_on_both_sides(
    deck, caller, raw, queue, prefix
):
    deck(CONNECTIONS={"far": {"PREFIX": f"{prefix}far"}})
    store(raw, queue, failures(1200, "no handler") | failures(1, "smtp", "s"))
    arguments = {"to": "far:mail", "state": "failed", "q": "handler"}
    question = ask_first(caller, "bulk_move", "jobs", "", arguments)
    assert (
        "1,200 failed jobs matching “handler” in jobs to far:mail, which is a new" in question.text
    )
    done = bulk(caller, "move", confirmation=question.confirmation, **arguments)
    assert (done.changed, done.skipped, queue.status().counts["failed"]) == (1200, 0, 1)
    assert get_job(caller, "far:mail", "f7").state == "failed"
    assert dict(AuditEntry.objects.values_list("queue", "count")) == {
        "jobs": 1200,
        "far:mail": 1200,
    }


def test_a_confirmation_holds_for_its_destination_only(caller, queue):
    queue.add("a")
    token = ask_first(caller, "bulk_move", "jobs", "", {"to": "other"}).confirmation
    with pytest.raises(InvalidArgument, match="another"):
        bulk(caller, "move", to="third", confirmation=token)


def test_all_queues_are_gathered_in_one(caller, queue, other):
    queue.add("a")
    other.add("b")
    done = bulk(caller, "move", None, to="other")
    assert (done.total, names(other)) == (1, ["b", "a"])


def test_rest_the_pages_and_the_admin(token_client, session_client, administrator, queue, other):
    other.add("first")
    for name in "abcde":
        queue.add(name)
    api, web = Api(token_client(administrator)), session_client(administrator)
    moved = api.expect(200, "POST", "/queues/jobs/jobs/1/move", {"to": "other"})
    assert (moved["queue"], moved["id"], moved["name"]) == ("other", "2", "a")
    body = {"action": "move", "queue": "jobs", "ids": ["2"], "to": "other"}
    assert api.expect(202, "POST", "/operations", body)["destination"] == "other"
    dialog = submit(web, "move_job", "jobs", "3", to="other")
    assert "Move job 3 to other?" in dialog.text
    asked = re.search(r'name="asked" value="(.*?)"', dialog.text)[1]
    submit(web, "move_job", "jobs", "3", to="other", asked=asked)
    page = act(web, "job", "move_job", ("jobs", "4"), ("jobs", "5"))
    asked = answer(web, page, to="other")
    assert "Move 2 selected jobs in jobs to other?" in asked.text
    answer(web, asked, to="other")
    assert names(other) == ["first", *"abcde"]


def test_the_destination_must_be_the_callers_too(make_user, caller_for, deck, queue):
    queue.add("a")
    limited = caller_for(make_user("admin", queues=["jobs"]))
    for name, target in (("move_job", "1"), ("bulk_move", "")):
        with pytest.raises(NotFound):
            perform(limited, name, "jobs", target, {"to": "hidden"})
        with pytest.raises(InvalidArgument, match="another queue"):
            perform(limited, name, "jobs", target, {"to": "jobs"})
    assert names(queue) == ["a"]


def test_the_log_names_the_destination_only_to_those_who_see_it(
    make_user, session_client, administrator, caller, queue
):
    queue.add_bulk([{"name": "a"}, {"name": "b"}])
    perform(caller, "move_job", "jobs", "1", {"to": "payroll"})
    bulk(caller, "move", to="payroll")
    limited = make_user("admin", queues=["jobs"])
    type(limited).objects.update(is_staff=True)
    entries = AuditEntry.objects.filter(queue="jobs")
    in_admin = [reverse("admin:queuedeck_auditentry_change", args=[one.pk]) for one in entries]
    for address in ("/audit", "/api/v1/audit", *in_admin):
        assert "payroll" in session_client(administrator).get(address).text
        answer = session_client(limited).get(address)
        assert answer.status_code == 200 and "payroll" not in answer.text


def test_moving_is_no_way_round_a_queues_masking(make_user, caller_for, deck, queue):
    deck(MASK=lambda queue, name: ["iban"] * (queue == "jobs"))
    deck(AUTHORIZE=lambda user, permission, queue, job: permission != "reveal")
    queue.add("a", {"iban": "DE1"})
    with pytest.raises(Forbidden, match="reveal"):
        perform(caller_for(make_user("admin")), "move_job", "jobs", "1", {"to": "other"})


def test_a_refusal_leaves_no_operation(caller, queue, other):
    other.add("there", job_id="x")
    queue.add("here", job_id="x")
    with pytest.raises(WrongState, match="id of a job in the destination"):
        perform(caller, "move_job", "jobs", "x", {"to": "other"})
    assert not Operation.objects.exists()


@pytest.mark.parametrize("is_single", [True, False])
def test_a_move_that_an_outage_cut_short_is_finished_even_after_a_stop(
    caller, queue, other, monkeypatch, is_single
):
    def down(*_):
        raise RedisUnavailable("The destination is away.")

    queue.add("a")
    with monkeypatch.context() as patch:
        patch.setattr(moving, "_take", down)
        if is_single:
            with pytest.raises(RedisUnavailable, match="goes on as operation"):
                perform(caller, "move_job", "jobs", "1", {"to": "other"})
        else:
            perform(caller, "bulk_move", "jobs", "", {"to": "other", "state": "waiting"})
        assert "being moved" in queue.get_job("1").note
        perform(caller, "stop_operation", None, Operation.objects.get().pk)
    Operation.objects.update(held_until=timezone.now() - timedelta(days=1))
    assert get_operation(caller, Operation.objects.get().pk).changed == 1
    assert (names(queue), other.get_job("1").state) == ([], "waiting")
