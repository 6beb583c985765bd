from datetime import timedelta

import pytest
from django.core.management import call_command
from django.db import OperationalError
from django.db.models.functions import Now

from queuedeck.duties import Duty, find_duties, status
from queuedeck.duties.runner import DutyRunner
from queuedeck.duties.status import due_duties, missed_duties
from queuedeck.models.duties import DutyLease
from queuedeck.services.duty_leases import Leases
from tests.support import wait_until

pytestmark = pytest.mark.django_db(transaction=True)


def recording(runs, label):
    return {"sweep": Duty(lambda turn: runs.append(label), every=0.01, missed="Not swept.")}


def test_one_holder_at_a_time_and_a_handover_when_it_stops():
    runs = []
    first = DutyRunner(recording(runs, "first"), lease=60).__enter__()
    wait_until(lambda: runs)
    with DutyRunner(recording(runs, "second"), lease=0.5) as second:
        wait_until(lambda: len(runs) > 30)
        assert second.run_once() == {}
        assert set(runs) == {"first"}
        first.__exit__()
        wait_until(lambda: "second" in runs)
    assert runs == sorted(runs)


def test_a_dead_holder_is_replaced_and_cannot_come_back():
    dead, alive = Leases(["sweep"], 60), Leases(["sweep"], 60)
    assert (dead.take(), alive.take()) == ({"sweep"}, set())
    DutyLease.objects.update(held_until=Now())
    wait_until(alive.take)
    assert dead.take() == set()


@pytest.mark.parametrize(
    ("holder", "is_taken"),
    [("10.0.0.9:41:ab", True), ("0.0.9 web:41:ab", True), ("10.0.0 web:41:ab", False)],
)
def test_the_newest_release_holds_a_duty_once_the_former_lease_has_run_out(holder, is_taken):
    DutyLease.objects.create(name="sweep", holder=holder, held_until=Now() + timedelta(days=1))
    leases = Leases(["sweep"], 3600)
    assert [leases.take() for _ in range(3)] == [set()] * 3
    assert DutyLease.objects.get().holder == (leases.holder if is_taken else holder)

    DutyLease.objects.update(holder=holder)
    brief = Leases(["sweep"], 0)
    assert [brief.take() for _ in range(3)][-1] == ({"sweep"} if is_taken else set())


def test_a_long_run_learns_that_it_has_lost_the_duty():
    steps = []

    def run(turn):
        steps.append("began")
        wait_until(lambda: not turn.held())
        steps.append("gave up")

    with DutyRunner({"long": Duty(run, every=60, missed="")}, lease=1):
        wait_until(lambda: steps)
        DutyLease.objects.update(holder="another", held_until=Now() + timedelta(days=1))
        wait_until(lambda: "gave up" in steps)


def test_pages_learn_what_is_neglected_and_what_fails(monkeypatch, caplog):
    broken = [True]

    def run(turn):
        if broken:
            raise KeyError("a-hidden-queue")

    duties = {"charts": Duty(run, every=0.01, missed="No charts.")}
    monkeypatch.setattr(status, "find_duties", lambda: duties)
    assert missed_duties() == [("charts", "No charts.", "")]
    with DutyRunner():
        error = wait_until(lambda: "".join(one.error for one in missed_duties()))
        assert "KeyError" in error and "a-hidden-queue" not in error
        broken.clear()
        wait_until(lambda: not missed_duties())
    assert caplog.text.count("The duty charts failed") == 1


def test_a_failure_that_cannot_be_stored_is_still_logged_once(monkeypatch, caplog):
    runs = []

    def fail(*_):
        runs.append(True)
        raise OperationalError("The database is away.")

    monkeypatch.setattr(Leases, "report", fail)
    with DutyRunner({"charts": Duty(fail, every=0.01, missed="No charts.")}):
        wait_until(lambda: len(runs) > 6)
    assert caplog.text.count("The duty charts failed") == 1


def test_the_command_runs_every_duty_that_is_found(deck):
    assert {"outbox", "retention", "discovery"} <= find_duties().keys()
    call_command("queuedeck_duties", "--once")
    assert missed_duties() == []


def test_duties_that_change_queues_rest_in_read_only_mode(deck):
    deck(READ_ONLY=True)
    assert "retention" not in due_duties()
    assert "discovery" in due_duties()
